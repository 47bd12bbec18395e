"""A command line in PyMARL's manner is answered with ours. Running it would mean guessing the game."""

import shlex
from collections.abc import Sequence
from typing import Any

from parl_apps.config.presets import config_file
from parl_apps.errors import UserError
from parl_apps.interop.pymarl.projects import KEYS
from parl_apps.interop.pymarl.reading import flat, shown, typed
from parl_apps.interop.pymarl.translate import is_foreign, our_names, task_for, translate
from parl_apps.runs.folder import read_config
from parl_apps.settings import spelled_as_field
from parl_apps.tasks.base.lookup import find_task

_PYMARL = ["qmix", "--config", "qmix-pymarl"]
_THEIR_CONFIGS = {
    "qmix": _PYMARL,
    "vdn": [*_PYMARL, "--mixer", "vdn"],
    "iql": [*_PYMARL, "--mixer", "none"],
    "qplex": ["qmix", "--config", "qmix-pymarl2", "--mixer", "qplex"],
}
"""What their `--config=NAME` comes to."""
_OTHER_SPELLINGS = {"map": "env_args.map_name", "map_name": "env_args.map_name", "env_config": "env"}


def _sorted_out(arguments: Sequence[str], ours: set[str]) -> tuple[dict[str, Any], str | None, list[str]]:
    """Their keys, the `--config`, and the remaining words."""
    theirs: dict[str, Any] = {}
    config, rest, words, after_with = None, list[str](), list(arguments), False
    while words:
        word = words.pop(0)
        name, equals, value = word.removeprefix("--").partition("=")
        name, is_flag = spelled_as_field(name), word.startswith("--")
        is_theirs = name in _OTHER_SPELLINGS or name.startswith("env_args.") or name in KEYS - ours
        if is_flag and not equals and (is_theirs or name == "config"):
            value = words.pop(0) if words and not words[0].startswith("--") else "true"
        if is_flag and name == "config":
            config = value
        elif is_theirs if is_flag else after_with and equals:
            theirs[_OTHER_SPELLINGS.get(name, name)] = typed(value)
        elif word == "with" and words and "=" in words[0]:
            after_with = True
        else:
            rest.append(word)
    return theirs, config, rest


def _flags(theirs: dict[str, Any], from_file: dict[str, Any], settings: Any) -> list[str]:
    keys = from_file | theirs
    file, words = translate(keys, task_for(keys), settings, {}), []
    for name, sources in file.sources.items():
        value = file.settings[name]
        if value is not None and not theirs.keys().isdisjoint(sources):
            values = [f"{k}={v}" for k, v in value.items()] if isinstance(value, dict) else [shown(value)]
            words += ["--" + name.replace("_", "-"), *values]
    return words


def answer_pymarls_habits(task: str, arguments: Sequence[str], settings: Any = None) -> None:
    """Raises the equivalent command, if these arguments have anything of theirs."""
    settings = settings or find_task(task).settings
    theirs, config, rest = _sorted_out(arguments, our_names(settings))
    is_their_name = config in _THEIR_CONFIGS and not config_file(config).is_file()
    if not (theirs or is_their_name) or (task not in ("qmix", "ppo") and not is_their_name):
        return
    if theirs.get("checkpoint_path"):
        raise UserError(
            "for checkpoint_path, score an agent.th with `eval FILE --env GAME`, train on from it with "
            "--init-from FILE, or go on with a run of ours by `resume RUN`"
        )
    command, from_file = [task], {}
    if is_their_name:
        command = _THEIR_CONFIGS[str(config)]
    elif config is not None:
        if not config_file(config).is_file():
            raise UserError(
                f"there is no file {config}; give --config the path of that algorithm's YAML file"
            )
        command, values = [task, "--config", config], read_config(config_file(config))[1]
        from_file = flat(values) if is_foreign(values, task, settings) else {}
    rest = rest[1:] if rest and rest[0].endswith("main.py") else rest
    flags = _flags(theirs, from_file, find_task(task_for(from_file | theirs)).settings)
    named = {spelled_as_field(word[2:]) for word in flags if word.startswith("--")}
    if command[0] == "ppo" and not named <= our_names(settings):
        return  # a Q-learner's setting, which is as unknown as any other
    equivalent = shlex.join([*command, *flags, *rest])
    real = next((word for word in flags if word.startswith(("smac:", "smacv2:"))), None)
    other = (
        real
        and f"\nThat plays the real StarCraft II; --env battle:{real.partition(':')[2]} is the simulator."
    )
    raise UserError(f"that is PyMARL's way to say it; here the command is:\n  {equivalent}{other or ''}")
