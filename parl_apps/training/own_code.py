"""The user's code behind a run, and whether it is still what the run was trained with."""

from pathlib import Path

from parl_apps.config.schema import TrainSettings
from parl_apps.envs.lookup import is_python_game, names_code
from parl_apps.envs.opponents import OWN_PREFIX, networks
from parl_apps.errors import UserError
from parl_apps.runs.code_checksums import checksum

History = dict[str, tuple[str, ...]]


def _names(task: str, settings: TrainSettings) -> dict[str, str]:
    names = settings.own_code | ({"task": task} if ":" in task else {})
    if is_python_game(settings.env) and names_code(settings.env):
        names["env"] = settings.env.partition(":")[2]
    code = [name.removeprefix(OWN_PREFIX) for name in settings.opponent if name.startswith(OWN_PREFIX)]
    for each in networks.keys() & settings.facts.opponents.values():
        code += networks[each].code
    return names | {f"opponent {name}": name for name in sorted(code)}


def with_todays_code(task: str, settings: TrainSettings) -> History:
    """`facts.code`, which ends with the checksums of now. Call it once the game has been opened."""
    history = dict(settings.facts.code)
    for field, name in _names(task, settings).items():
        if (today := checksum(name)) and history.get(field, ())[-1:] != (today,):
            history[field] = (*history.get(field, ()), today)
    return history


def check_code_is_kept(run: Path, task: str, then: TrainSettings, now: TrainSettings) -> None:
    for field, name in _names(task, then).items():
        old, new = then.facts.code.get(field), now.facts.code.get(field)
        if old and new and old[-1] != new[-1]:
            raise UserError(
                f"the code of {name}, or of a module that it imports, has changed since {run} began; undo "
                "the edit, train into a new folder, or add --allow-code-change to go on across it"
            )
