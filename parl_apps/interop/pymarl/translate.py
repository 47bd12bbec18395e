"""A whole file of theirs, as a task's settings."""

from collections.abc import Callable, Mapping
from typing import Any

from parl_apps.errors import UserError, near_miss
from parl_apps.interop.pymarl import games, ppo, q_learning
from parl_apps.interop.pymarl.projects import KEYS
from parl_apps.interop.pymarl.reading import Reading, shown
from parl_apps.settings import spelled_as_field

_LEARNERS: dict[str, tuple[str, Callable[[Reading, str], None]]] = dict.fromkeys(
    q_learning.LEARNERS, ("qmix", q_learning.read_q_learner)
)
"""Their learner -> our task, and what reads its keys."""
BOOKKEEPING = (
    *("name", "label", "repeat_id", "hypergroup", "local_results_path", "buffer_cpu_only", "__doc__"),
    *("log_interval", "runner_log_interval", "learner_log_interval", "use_tensorboard"),
    *("use_wandb", "wandb_team", "wandb_project", "wandb_mode", "wandb_save_model"),
    *("save_model", "save_model_interval", "evaluate", "render", "load_step", "save_replay"),
)


def our_names(settings: Any) -> set[str]:
    return {*settings.model_fields, *settings.aliases, *settings.shorthands}


def task_for(keys: Mapping[str, Any]) -> str:
    learner = str(keys.get("learner", "q_learner"))
    if learner == "ppo_learner":
        raise ppo.refusal(keys)
    if learner not in _LEARNERS:
        raise UserError(
            f"cannot honour learner: {shown(learner)} (only {', '.join(_LEARNERS)} are here); "
            "docs/own-method.md shows how to add an algorithm"
        )
    return _LEARNERS[learner][0]


def is_foreign(values: Mapping[str, Any], task_name: str, settings: Any) -> bool:
    """For a task that has no counterpart there, only a learner is a sure sign."""
    marks = KEYS.intersection(map(spelled_as_field, values)) - our_names(settings)
    if all(task != task_name for task, _ in _LEARNERS.values()):
        return "learner" in marks
    return bool(marks) or values.get("env") in games.NAMES


def translate(keys: Mapping[str, Any], task_name: str, settings: Any, flags: Mapping[str, Any]) -> Reading:
    """`flags` are named by field. Any setting of ours may stand among the keys, and holds."""
    if (meant := task_for(keys)) != task_name:
        raise UserError(f"it holds settings for {meant}, not for {task_name}")
    file = Reading(keys, flags)
    if "batch_size" in flags:  # it also decides when they begin to learn
        file.written["batch_size"] = flags["batch_size"]
    env = games.read_game(file, flags.get("env"), settings.model_fields["env"].default)
    file.copy("seed", steps="t_max", test_steps="test_interval", test_episodes="test_nepisode")
    if file.get("use_cuda", True) is False:
        file.give("use_cuda", device="cpu")
    file.require("run", "default")
    file.require("checkpoint_path", None, mend="start from their agent.th with --init-from, or `eval` it")
    _LEARNERS[file.get("learner")][1](file, env)
    file.ignore(*BOOKKEEPING)
    ours = our_names(settings)
    for key in file.unread:
        if key in ours:
            file.give(key, **settings.by_field_name({key: file.written[key]}))
        elif meant_key := near_miss(key, [*KEYS, *ours]):
            file.refuse(key, f"did you mean {meant_key!r}?")
        else:
            file.refuse(key, f"not a key of {file.project.name}'s own {file.get('learner')}")
    file.check()
    return file
