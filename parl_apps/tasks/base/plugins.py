"""Building a task's parts, a user's own among them, with one clear message for each that does not fit."""

import inspect
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from parl_apps import user_code
from parl_apps.envs.contract import EnvSpec
from parl_apps.errors import UserError
from parl_apps.runtime.backend import paddle
from parl_apps.tasks.base.checks import accepts, check_signature, describe
from parl_apps.tasks.base.contract import Behaviour, Task
from parl_apps.tasks.base.learner import Learner


def seed_paddle(*numbers: int) -> None:
    """Dropout and the like draw from Paddle's own generator, which no checkpoint holds."""
    paddle.seed(int(np.random.SeedSequence(numbers).generate_state(1)[0]))


def own_layer(field: str, settings: Any, spec: EnvSpec, needs: Sequence[str] = ()) -> Any:
    """The user's class that `field` names, built as `Class(spec)` or `Class(spec, settings)`; else None."""
    name = getattr(settings, field)
    if field not in settings.own_code:
        if field == "model" and name is not None:
            user_code.find(name, paddle.nn.Layer)  # says what a name must look like
        return None
    owner, build = f"{field} {name}", user_code.find(name, paddle.nn.Layer)
    parameters = list(inspect.signature(build).parameters.values())
    takes_settings = len(parameters) > 1 and parameters[1].name == "settings"
    if not takes_settings and not accepts(build, "spec"):
        given = ", ".join(parameter.name for parameter in parameters)
        raise UserError(f"{owner}: __init__ must take (spec) or (spec, settings), but takes ({given})")
    if takes_settings:
        check_signature(owner, "__init__", build, "spec", "settings")
    paddle.seed(settings.seed + (field != "model"))
    if getattr(build, "__init__", None) is paddle.nn.Layer.__init__:
        layer = build()  # it has no __init__ of its own, and Paddle's would take the spec for a name
    else:
        layer = build(spec, settings) if takes_settings else build(spec)
    if not isinstance(layer, paddle.nn.Layer):
        raise UserError(f"{owner} must give a parl.Model, not a {type(layer).__name__}")
    if missing := [attribute for attribute in needs if not hasattr(layer, attribute)]:
        raise UserError(f"{owner} lacks {', '.join(missing)}; docs/own-method.md lists what it needs")
    return layer


def make_algorithm(stock: Any, model: paddle.nn.Layer, settings: Any, spec: EnvSpec) -> Any:
    """The stock Algorithm, or the subclass that the settings name."""
    if settings.algorithm is None:
        return stock(model, settings, spec)
    owner, kind = f"algorithm {settings.algorithm}", user_code.find(settings.algorithm, stock)
    if not (isinstance(kind, type) and issubclass(kind, stock)):
        raise UserError(f"{owner} must be a subclass of api.{stock.__name__}")
    check_signature(owner, "__init__", kind, "model", "settings", "spec")
    paddle.seed(settings.seed + 2)
    algorithm = kind(model, settings, spec)
    if not hasattr(algorithm, "_added"):
        raise UserError(f"{owner}: __init__ must call super().__init__(model, settings, spec)")
    for method, function in inspect.getmembers(stock, inspect.isfunction):
        if method.startswith("_") or method in ("predict", "sample") or getattr(kind, method) is function:
            continue
        check_signature(
            owner, method, getattr(algorithm, method), *list(inspect.signature(function).parameters)[1:]
        )
    return algorithm


def _built(task: Task, part: str, kind: Any, settings: Any, spec: EnvSpec) -> Any:
    check_signature(f"task {task.name}", part, getattr(task, part), "settings", "spec")
    paddle.seed(settings.seed)
    built = getattr(task, part)(settings, spec)
    if not isinstance(built, kind):
        raise UserError(f"task {task.name}: {part} must give an api.{part}, not {describe(built)}")
    if not isinstance(getattr(built, "model", None), paddle.nn.Layer):
        mend = "set self.model to its network" if kind is Behaviour else "call super().__init__"
        raise UserError(f"task {task.name}: its {part} must {mend}")
    built.model.eval()
    return built


def make_behaviour(task: Task, settings: Any, spec: EnvSpec) -> Behaviour:
    return _built(task, "Behaviour", Behaviour, settings, spec)


def count_weights(task: Task, settings: Any, spec: EnvSpec) -> int:
    """Of the acting network."""
    return sum(math.prod(each.shape) for each in make_behaviour(task, settings, spec).model.parameters())


def make_learner(task: Task, settings: Any, spec: EnvSpec) -> Any:
    """First weights depend on the settings' seed alone."""
    learner = _built(task, "Learner", Learner, settings, spec)
    learner.note_beginning()
    learner.alg.note_beginning()
    return learner
