"""The one door through which stored settings come: a config.yaml's, a policy file's and a checkpoint's."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from parl_apps.runs.files import check_version

RUN_VERSION = 2
"""Of the three formats that hold a run's settings."""


def _implied_by_version_1(task: str | None, env: str) -> dict[str, Any]:
    """Settings that version 1 lacked, at the values that give its behaviour, as JSON would hold them.

    `env` is the game's name. It is empty, and `task` None, where a hand-written file does not say.
    """
    implied: dict[str, Any] = {}
    if env.lower().startswith(("gym:", "pettingzoo:", "python:")):
        implied["input_layout"] = 1
    if env.lower().startswith("battle:"):
        implied["battle_rules"] = [1]
    return implied


def current_settings(
    task: str | None, settings: Mapping[str, Any], version: object, path: Path
) -> dict[str, Any]:
    """`settings` as this release would have written them. What the file itself says always holds."""
    if check_version(version, path, newest=RUN_VERSION) == RUN_VERSION:
        return dict(settings)
    implied = _implied_by_version_1(task, str(settings.get("env", "")))
    if "final_episodes" in settings:  # Only a run's own record holds every setting, this one among them.
        implied["lr_anneal_steps"] = None
        if str(settings.get("obs_noise", 0)) not in ("0", "0.0"):
            implied["test_with_noise"] = False
        if task == "qmix":
            implied["agent"] = "flat"
    return {**implied, **settings}


def state_from_version_1(state: Mapping[str, Any], path: Path) -> dict[str, Any]:
    """A checkpoint's content as this release would have written it."""
    settings = state["settings"]
    # It does not name its task, but each of the three had settings of its own.
    task = "qmix" if "mixer" in settings else "ddpg" if "noise_theta" in settings else "dqn"
    kept = {name: state[name] for name in ("run", "rng")}
    return {
        **kept,
        "settings": current_settings(task, settings, 1, path),
        "learner": _learner_of_version_1(state),
    }


def _learner_of_version_1(state: Mapping[str, Any]) -> dict[str, Any]:
    """It held the networks and the buffer apart, and the learner's counts with the run's."""
    networks: dict[str, dict[str, Any]] = {}
    for key, array in state["agent"].items():
        network, _, name = key.partition(".")
        networks.setdefault("network" if network in ("qmix", "q") else network, {})[name] = array
    if "actor" in networks:
        copies = int(networks["actor"]["steps"])
    else:
        copies = state["run"]["updates"] // state["settings"]["update_target_interval"]
    algorithm = {"parts": networks, "data": {"target_update_count": copies}}
    return {
        "parts": {"alg": algorithm, "replay": state["replay"]},
        "data": {name: state["run"][name] for name in ("updates", "replayed_transitions")},
    }
