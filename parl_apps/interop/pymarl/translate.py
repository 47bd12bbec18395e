"""A whole file of theirs, as a task's settings."""

from collections.abc import Mapping
from typing import Any

from parl_apps.errors import UserError, near_miss
from parl_apps.interop.pymarl import games
from parl_apps.interop.pymarl.projects import KEYS
from parl_apps.interop.pymarl.q_learning import LEARNERS, read_q_learner
from parl_apps.interop.pymarl.reading import Reading, shown
from parl_apps.settings import spelled_as_field

TASK = "qmix"
"""The one task that has their learners."""
BOOKKEEPING = (
    *("name", "label", "repeat_id", "hypergroup", "local_results_path", "buffer_cpu_only", "__doc__"),
    *("log_interval", "runner_log_interval", "learner_log_interval", "use_tensorboard"),
    *("use_wandb", "wandb_team", "wandb_project", "wandb_mode", "wandb_save_model"),
    *("save_model", "save_model_interval", "evaluate", "render", "load_step", "save_replay"),
)
_ALSO_OURS = ("buffer_size",)
"""Keys of theirs that are second names of settings here, and so do not mark a file."""


def task_for(keys: Mapping[str, Any]) -> str:
    learner = str(keys.get("learner", "q_learner"))
    if learner == "ppo_learner":
        raise UserError(
            "cannot honour learner: ppo_learner, which is another algorithm than the `ppo` here; "
            "docs/migrating.md gives the nearest flag of `ppo` for each of its keys"
        )
    if learner not in LEARNERS:
        raise UserError(
            f"cannot honour learner: {shown(learner)} (only {', '.join(LEARNERS)} are here); "
            "docs/own-method.md shows how to add an algorithm"
        )
    return TASK


def is_foreign(values: Mapping[str, Any], task_name: str, settings: Any) -> bool:
    """For a task that has no counterpart there, only a learner is a sure sign."""
    marks = KEYS.intersection(map(spelled_as_field, values)) - {*settings.model_fields, *_ALSO_OURS}
    if task_name != TASK:
        return "learner" in marks
    return bool(marks) or values.get("env") in games.NAMES


def translate(keys: Mapping[str, Any], task_name: str, settings: Any, flags: Mapping[str, Any]) -> Reading:
    """`flags` are named by field. Any setting of ours may stand among the keys, and holds."""
    if task_for(keys) != task_name:
        raise UserError(f"it holds settings for {TASK}, not for {task_name}")
    file = Reading(keys, flags)
    if "batch_size" in flags:  # it also decides when they begin to learn
        file.written["batch_size"] = flags["batch_size"]
    env = games.read_game(file, flags.get("env"), settings.model_fields["env"].default)
    file.copy("seed", steps="t_max", test_steps="test_interval", test_episodes="test_nepisode")
    if file.get("use_cuda", True) is False:
        file.give("use_cuda", device="cpu")
    file.require("run", "default")
    file.require("checkpoint_path", None, mend="start from their agent.th with --init-from, or `eval` it")
    read_q_learner(file, env)
    file.ignore(*BOOKKEEPING)
    for key in file.unread:
        try:
            file.give(key, **settings.by_field_name({key: file.written[key]}))
        except UserError:
            meant = near_miss(key, [*KEYS, *settings.model_fields])
            unknown = f"not a key of {file.project.name}'s own {file.get('learner')}"
            file.refuse(key, f"did you mean {meant!r}?" if meant else unknown)
    file.check()
    return file
