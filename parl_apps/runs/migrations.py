"""The one door through which stored data comes. No other file knows that there were older releases.

Each format has one function for each step from a version to the next, and a file takes all that it lacks.
"""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from parl_apps.runs.files import check_version
from parl_apps.settings import read_yaml

RUN_VERSION = 3
"""Of the three formats that hold a run's settings: config.yaml, the policy file and the checkpoint."""
CERTIFICATE_VERSION = 3
SWEEP_VERSION = 2
RECORDING_VERSION = 1
UNVERSIONED = 2
"""What a hand-written settings file is read as. It may hold lines that were copied from a run of then."""

Stored = dict[str, Any]
_OF_A_WHOLE_RECORD = {"env", "env_args", "max_episode_steps", "sc2_replay_dir", "steps", "init_from"}
_PRESETS_SPANS = ("None", "null", "120000", "800000", "1400000", "2000000", "3000000")


def _steps_due(steps: Sequence[Callable[..., Stored]], version: object, path: Path) -> Sequence[Any]:
    return steps[check_version(version, path, newest=len(steps) + 1) - 1 :]


# Settings. From config.yaml every value is text, and `task` is None where a hand-written file does not say.


def current_settings(task: str | None, settings: Mapping[str, Any], version: object, path: Path) -> Stored:
    current = dict(settings)
    for step in _steps_due((_settings_1_to_2, _settings_2_to_3), version, path):
        current = step(task, current)
    return current


def _settings_1_to_2(task: str | None, settings: Stored) -> Stored:
    """Settings that it lacked get the values that give its behaviour. What the file itself says holds."""
    env, implied = str(settings.get("env", "")).lower(), dict[str, Any]()
    if env.startswith(("gym:", "pettingzoo:", "python:")):
        implied["input_layout"] = 1
    if env.startswith("battle:"):
        implied["battle_rules"] = [1]
    if "final_episodes" in settings:  # Only a run's own record holds every setting, this one among them.
        implied["lr_anneal_steps"] = None
        if str(settings.get("obs_noise", 0)) not in ("0", "0.0"):
            implied["test_with_noise"] = False
        if task == "qmix":
            implied["agent"] = "flat"
    renamed = {
        "clip_grad_norm": "grad_clip",
        "eps": "exploration_start",
        "min_eps": "min_exploration",
        "eps_decay": "exploration_decay_per_update",
    }
    return implied | {renamed.get(name, name): value for name, value in settings.items()}


def _settings_2_to_3(task: str | None, settings: Stored) -> Stored:
    """The run's facts stood among its settings, and DDPG stored `deterministic` beside the device."""
    names = [name for name in ("battle_rules", "map_content", "input_layout") if name in settings]
    facts = {name: settings.pop(name) for name in names}
    is_a_record = {"qplex_heads", "sc2_replay_dir", "init_from"} <= settings.keys()
    if is_a_record and settings.get("mixer") == "qplex":  # which then meant our variant
        settings["mixer"] = "qplex-exp"
    if task == "ddpg":
        if str(settings.pop("deterministic", False)).lower() in ("true", "yes", "on", "1"):
            settings["device"] = "cpu"
        if str(facts.get("input_layout")) == "1" and settings.get("obs_agent_id") in (None, "null"):
            settings["obs_agent_id"] = False
    if settings.keys() >= _OF_A_WHOLE_RECORD:
        _rename_side_mean(settings)
        settings.setdefault("provenance", _provenance_of(settings))
        settings.setdefault("init_plain", settings["init_from"] not in (None, "null"))
    return settings | ({"facts": facts} if facts else {})


def _rename_side_mean(settings: Stored) -> None:
    """Its score took the place of `mean_return`."""
    if "mean" in settings.get("sides", ()):
        settings["sides"] = ["mean_side" if side == "mean" else side for side in settings["sides"]]


def _provenance_of(settings: Stored) -> Stored:
    """It did not say what was given, but a span was if it is neither a preset's nor the run's length."""
    game = {name: settings[name] for name in ("env", "env_args", "max_episode_steps")}
    derived = {name: settings[name] for name in ("success_threshold", "sides", "court") if name in settings}
    span = settings.get("lr_anneal_steps")
    if str(span) not in (*_PRESETS_SPANS, str(settings["steps"])):
        return {"given": ["lr_anneal_steps"], "derived": derived, "game": game}
    return {"derived": derived | {"lr_anneal_steps": span}, "game": game}


# Recordings


def current_recorded_game(game_settings: Mapping[str, Any], version: object, path: Path) -> Stored:
    """In those of the first release, the facts stood among the game's settings."""
    check_version(version, path, newest=RECORDING_VERSION)
    return _settings_2_to_3(None, dict(game_settings))


# Policy files


def current_policy_header(header: Stored, checksum: str, path: Path) -> Stored:
    """`checksum` is that of the file as it stands."""
    version = header["format_version"]
    settings = current_settings(header["task"], header["settings"], version, path)
    lacked = {"checksum": checksum} if version == 1 else {}
    return lacked | header | {"settings": settings}


# Checkpoints


def current_checkpoint(state: Mapping[str, Any], version: object, path: Path) -> Stored:
    current = dict(state)
    for step in _steps_due((_checkpoint_1_to_2, _checkpoint_2_to_3), version, path):
        current = step(current, path)
    return current


def _task_of(settings: Stored) -> str | None:
    """A checkpoint does not name its task, but the two that steps ask about have settings of their own."""
    if {"noise_theta", "deterministic"} <= settings.keys():
        return "ddpg"
    return "qmix" if "mixer" in settings else None


def _checkpoint_1_to_2(state: Stored, path: Path) -> Stored:
    """It held the networks and the buffer apart, and the learner's counts with the run's."""
    networks: dict[str, Stored] = {}
    for key, array in state["agent"].items():
        network, _, name = key.partition(".")
        networks.setdefault("network" if network in ("qmix", "q") else network, {})[name] = array
    if "actor" in networks:
        copies = int(networks["actor"]["steps"])
    else:
        copies = state["run"]["updates"] // state["settings"]["update_target_interval"]
    networks = {name: arrays | {"no_buffers": True} for name, arrays in networks.items()}
    algorithm = {"parts": networks, "data": {"target_update_count": copies}, "tensors": {}}
    learner = {
        "parts": {"alg": algorithm, "replay": state["replay"]},
        "data": {name: state["run"][name] for name in ("updates", "replayed_transitions")},
        "tensors": {},
    }
    if state["settings"]["env"].startswith(("gym:", "python:", "atari:")):
        for games in filter(None, state["run"]["games"]):  # Games in mid-play had no masks.
            games["env"]["mask"] = np.ones((len(games["env"]["obs"]), 1, 1), bool)
    settings = _settings_1_to_2(_task_of(state["settings"]), state["settings"]) | _settled_since(path)
    return {"run": state["run"], "rng": state["rng"], "settings": settings, "learner": learner}


def _settled_since(checkpoint: Path) -> Stored:
    """Version 1 left these two open. A resume writes them to config.yaml before it saves a checkpoint."""
    path = checkpoint.parents[1] / "config.yaml"
    config = read_yaml(path) if path.is_file() else {}
    held = config | config.get("facts", {})
    return {name: held[name] for name in ("map_content", "court") if name in held}


def _checkpoint_2_to_3(state: Stored, path: Path) -> Stored:
    """It told which of two forms of the update ran, and PPO's critic kept its memory with the Learner."""
    for name in ("update_form", "episode_log_bytes"):
        state["run"].pop(name, None)
    data, algorithm = state["learner"]["data"], state["learner"]["parts"]["alg"]
    algorithm["parts"].pop("fusion", None)
    if "_critic_hidden_SH" in data:
        algorithm["data"]["model.critic.memory_SH"] = data.pop("_critic_hidden_SH")
    # Where no step limit was stated, an episode was cut at the length that is now only set aside for it.
    state["cuts_open_episodes"] = not state["settings"].get("max_episode_steps")
    return state | {"settings": _settings_2_to_3(_task_of(state["settings"]), state["settings"])}


# Sweeps


def current_sweep(record: Stored, path: Path) -> Stored:
    version = check_version(record.get("format_version"), path, newest=SWEEP_VERSION)
    return {"first_version": version} | record | {"format_version": SWEEP_VERSION}


def as_the_sweep_meant(record: Stored, given: Stored, wanted: Stored, begun: Stored) -> Stored:
    """Flags that keep a cell as it began, where the same words in the sweep's file mean otherwise today."""
    if record["first_version"] != 1:
        return {}
    flags: Stored = {}
    if (wanted.get("mixer"), begun.get("mixer")) == ("qplex", "qplex-exp"):
        flags["mixer"] = "qplex-exp"
    if begun.get("sides") and not wanted.get("sides"):  # they were found by random play
        flags["sides"] = begun["sides"]
    name = "continuing_episode"  # PPO lacked it, and ppo-mappo now sets it
    if "gae_lambda" in begun and name not in given and wanted.get(name) != begun.get(name):
        flags[name] = begun[name]
    return flags


# Certificates


def current_certificate(content: Stored, path: Path) -> Stored:
    for step in _steps_due((_certificate_1_to_2, _certificate_2_to_3), content["format_version"], path):
        content = step(content, path)
    return content


def _certificate_1_to_2(content: Stored, path: Path) -> Stored:
    """Its confidence covered every radius. It kept no weights, and their run may have moved or gone on."""
    game, policy, folder = content["game"], content["policy"], path.parent.resolve()
    game["options"] = _settings_1_to_2(None, {"env": game["env"], **game["options"]})
    del game["options"]["env"]
    if content["method"] == "loact":
        for result in content["results"]:
            for episode in result.get("episodes", ()):
                episode["certified_steps"] = len(episode["radii"])
    if policy["task"]:
        source = Path(policy["source"]).expanduser()
        runs = (source, folder / "policy", folder.parent.parent)
        saved = [run / "checkpoints" / f"{name}.safetensors" for run in runs for name in ("latest", "best")]
        policy["places"] = [*saved, source]
    return content


def _certificate_2_to_3(content: Stored, path: Path) -> Stored:
    _rename_side_mean(content["game"]["options"])
    content["game"]["options"] = _settings_2_to_3(None, content["game"]["options"])
    # Another project's file was read by its arrays' names, with the usual values for the rest.
    content["policy"]["reading"] = content["policy"].get("reading", {}) | {"assumed": True}
    return content
