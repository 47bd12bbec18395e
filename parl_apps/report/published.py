"""Whether a run had its method's published settings, which its label then says."""

from collections.abc import Mapping
from functools import cache
from typing import Any

from parl_apps.config.presets import read_layers
from parl_apps.envs.settings import GameSettings
from parl_apps.interop.pymarl.translate import translate
from parl_apps.tasks.base.lookup import find_task, method_name

_EPYMARL = "EPyMARL's qmix.yaml"
_MARKS = {
    "qmix": {
        "qmix-pymarl": "PyMARL settings",
        "qmix-pymarl2": "PyMARL2 settings",
        "qmix-qplex": "published settings",
        _EPYMARL: "EPyMARL settings",
    },
    "ppo": {"ppo-mappo": "published settings"},
}
_ON_OTHER_MAPS: dict[str, dict[str, tuple[Any, ...]]] = {
    "qmix-pymarl2": {"td_lambda": (0.3,), "exploration_steps": (500_000,)},
    "ppo-mappo": {"epochs": (5, 10), "clip_range": (0.05,), "minibatches": (2,), "recurrent": (False,)},
}
"""Values that the authors take on some maps."""
_NO_MATTER = {
    *GameSettings.model_fields,
    *("seed", "steps", "episodes", "success_threshold", "score", "stop_when_solved", "device", "provenance"),
    *("test_steps", "test_episodes", "test_with_noise", "final_episodes", "keep_policies"),
    *("offline", "updates", "test_updates", "conservatism", "advantage_temperature"),  # idle with no dataset
    *("model", "algorithm", "critic"),  # the method's name tells these
    *("replay_memory_mb", "env_steps_per_update", "state_last_action", "reward_scalarisation"),
}


@cache
def _published(task_name: str, source: str) -> dict[str, Any]:
    task, values = find_task(task_name), dict[str, Any]()
    if source == _EPYMARL:  # a file with no learner is read as edits to that project's own
        values = translate({"use_rnn": False}, task_name, task.settings, {}).settings
    for layer in () if values else read_layers(task, source).values():
        values |= task.settings.by_field_name(layer)
    return dict(task.settings.parse(values).model_dump(mode="json", exclude=_NO_MATTER))


def _follows(settings: Mapping[str, Any], task: str, source: str) -> bool:
    published, others = dict(_published(task, source)), _ON_OTHER_MAPS.get(source, {})
    if published.get("mixer") == "qmix":  # these projects give all their mixers the same settings
        del published["mixer"]
    if settings.get("mixer") != "qplex":
        published.pop("qplex_layers", None)
    values = {**settings, "actors": max(1, settings["actors"])}
    return all(values[name] in (value, *others.get(name, ())) for name, value in published.items())


def method_label(task: str, settings: Mapping[str, Any]) -> str:
    """`settings` are as JSON holds them. Only the team methods have published settings here."""
    name = method_name(task, settings)
    if task not in _MARKS or (task == "ppo" and not settings["critic"]):
        return name
    marks = (mark for source, mark in _MARKS[task].items() if _follows(settings, task, source))
    return f"{name} ({next(marks, 'tuned')})"
