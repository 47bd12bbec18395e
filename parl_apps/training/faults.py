"""What would make a user's method silently learn something other than what its code says.

Each function gives a message for every such fault that it finds, after a dry run's updates or between them.
"""

import inspect
from collections.abc import Iterator
from contextlib import suppress
from types import CodeType
from typing import Any

import cloudpickle
import numpy as np

from parl_apps.envs.contract import EnvSpec, Floats
from parl_apps.errors import near_miss
from parl_apps.nets.weights import load_weights
from parl_apps.runtime.backend import paddle
from parl_apps.tasks.base.contract import Behaviour, has_scores, opening_step
from parl_apps.tasks.base.learner import Learner
from parl_apps.tasks.base.state import members, own_attributes

_HOOKS = ("values", "loss", "critic_loss", "actor_loss", "learn")
_OF_OTHER_LIBRARIES = ("predict", "sample", "gradient", "policy_loss", "value_loss")


def _some(names: list[str]) -> str:
    return names[0] + (f" and {len(names) - 1} more" if len(names) > 1 else "")


def _parameters_of(value: Any) -> list[paddle.Tensor]:
    if isinstance(value, paddle.nn.Layer):
        return value.parameters()
    return [value] if isinstance(value, paddle.Tensor) and hasattr(value, "trainable") else []


def unregistered_layers(learner: Learner) -> Iterator[str]:
    layers = learner.alg.layers() | learner.layers()
    known = {id(parameter) for layer in layers.values() for parameter in layer.parameters()}
    for layer in layers.values():
        for path, value in members(own_attributes(layer)):
            is_layer = isinstance(value, paddle.nn.Layer)
            if any(id(parameter) not in known for parameter in _parameters_of(value)):
                mend = "nn.LayerList or nn.LayerDict" if is_layer else "nn.ParameterList"
                yield (
                    f"{type(layer).__name__}.{path} lies in a plain list, dict or object, where it is "
                    f"neither trained nor saved; use {mend}"
                )


def idle_hooks(learner: Learner) -> Iterator[str]:
    """Methods that look like hooks, but that neither the stock code nor the user's own calls."""
    classes = {holder: [k for k in type(holder).__mro__ if _is_users(k)] for holder in (learner.alg, learner)}
    methods = [inspect.unwrap(f) for kinds in classes.values() for k in kinds for f in vars(k).values()]
    codes = [method.__code__ for method in methods if inspect.isfunction(method)]
    for holder, kinds in classes.items():
        stock = next(kind for kind in type(holder).__mro__ if kind not in kinds)
        hooks = [name for name in _HOOKS if any(name in vars(k) for k in stock.__mro__ if _is_ours(k))]
        for name in sorted({name for kind in kinds for name in vars(kind)}.difference(hooks)):
            is_like_a_hook = name in ("predict", "sample")
            if holder is learner.alg and hooks:
                is_like_a_hook = name in (*_HOOKS, *_OF_OTHER_LIBRARIES) or bool(near_miss(name, hooks))
            is_called = any(name in _names_in(code) for code in codes if code.co_name != name)
            if is_like_a_hook and inspect.isfunction(getattr(type(holder), name)) and not is_called:
                mend = f"the methods to override are {', '.join(hooks)}"
                if name in ("predict", "sample"):
                    mend = "actors hold the model alone, so change that, or write a task's own Behaviour"
                yield f"{type(holder).__name__}.{name} would never run; {mend}"


def _names_in(code: CodeType) -> set[str]:
    """Comprehensions and lambdas have code of their own."""
    inner = (_names_in(constant) for constant in code.co_consts if inspect.iscode(constant))
    return set(code.co_names).union(*inner)


def _is_ours(kind: type) -> bool:
    return kind.__module__.startswith("parl_apps.")


def _is_users(kind: type) -> bool:
    return kind.__module__.partition(".")[0] not in ("parl_apps", "parl", "builtins")


def unread_fields(learner: Learner) -> Iterator[str]:
    for name in learner.unread_fields:
        yield (
            f"batch.{name} is assigned, but nothing reads it afterwards; "
            "assign one of the batch's own fields, in `values`, before calling super().values(batch)"
        )


def untrained_weights(learner: Learner, is_stock_task: bool) -> Iterator[str]:
    """A task of one's own may hold networks that it updates by hand, or only now and then."""
    networks = list(learner.networks().values())
    reached = {id(n.online.parameters[name]) for n in networks for name in n.optimizer.ever_reached}
    owned = {id(parameter) for network in networks for parameter in network.online.parameters.values()}
    for path, part in members({**vars(learner), **vars(learner.alg)}):
        if isinstance(part, paddle.optimizer.Optimizer):
            yield f"no checkpoint can hold Paddle's optimiser, {path}; use nets.Trainable"
        if networks and any(id(p) not in owned and p.grad is not None for p in _parameters_of(part)):
            yield (
                f"the loss depends on {path}, which nothing trains or saves; put it in a layer given to "
                "self.also_train(...) or to nets.Trainable, or use it under paddle.no_grad()"
            )
    meant = [network.layer for network in networks if is_stock_task or network.optimizer.steps]
    for layer in [learner.model, *meant] if is_stock_task else meant:
        missed = [
            name for name, p in layer.named_parameters() if not p.stop_gradient and id(p) not in reached
        ]
        if missed:
            yield (
                f"no gradient reaches {_some(missed)} in {type(layer).__name__}; compute the loss from "
                "them by Paddle's operations, or freeze them by setting stop_gradient to True"
            )


def unsaved_state(learner: Learner) -> dict[str, Any]:
    """Each attribute that no checkpoint can hold, and a fingerprint to show whether learning changes it."""

    def fingerprint(value: Any) -> Any:
        try:
            return cloudpickle.dumps(value)
        except Exception:  # an open file has nothing to resume, but a generator does
            return object() if inspect.isgenerator(value) else None

    found = learner.alg.unsaved_attributes() | learner.unsaved_attributes()
    return {
        f"{path} (a {type(value).__name__})": (value, fingerprint(value)) for path, value in found.items()
    }


def lost_state(before: dict[str, Any], after: dict[str, Any]) -> Iterator[str]:
    """What an update makes anew, such as a distribution that `forward` keeps for the loss, is no state."""
    kept = [name for name in before.keys() & after.keys() if before[name][0] is after[name][0]]
    if changed := sorted(name for name in kept if before[name][1] != after[name][1]):
        yield (
            f"{_some(changed)} changes in training, but no checkpoint can hold it; keep numbers, arrays, "
            "tensors or a NumPy Generator, alone or in lists, dicts and plain objects"
        )


def _scores(behaviour: Behaviour, spec: EnvSpec, obs_ENO: Floats) -> Floats:
    memory_ENM = np.zeros((*obs_ENO.shape[:2], behaviour.memory_size), np.float32)
    step = opening_step(spec, obs_ENO)
    paddle.seed(0)  # for a network that draws noise
    if not has_scores(behaviour):
        return behaviour.act(step, memory_ENM, np.random.default_rng(0), None)[0]
    with paddle.no_grad():
        return behaviour.scores(paddle.to_tensor(obs_ENO), step, memory_ENM).numpy()


def _observations(spec: EnvSpec, seed: int) -> Floats:
    return np.random.default_rng(seed).random((2, spec.n_agents, *spec.obs_shape), np.float32)


def _differ(one: Floats, other: Floats) -> bool:
    return not np.allclose(one, other, rtol=0, atol=1e-4 * np.abs(other).max(), equal_nan=True)


def is_repeatable(behaviour: Behaviour, spec: EnvSpec) -> bool:
    """The next two compare one pass with another."""
    obs_ENO = _observations(spec, 0)
    return not _differ(_scores(behaviour, spec, obs_ENO), _scores(behaviour, spec, obs_ENO))


def state_that_actors_lack(learner: Learner, actor: Behaviour) -> Iterator[str]:
    """Actors and policy files get weights and buffers alone, so an `actor` that has those must act alike.

    A number that learning changes is also tried at a value that a long run could give it.
    """
    spec, obs_ENO = learner.spec, _observations(learner.spec, 0)
    mend = "but actors and policy files get only weights and buffers; keep it in one, by register_buffer"
    load_weights(actor.model, learner.acting_weights())
    expected = _scores(actor, spec, obs_ENO)
    ours, theirs = (behaviour.model.sublayers(include_self=True) for behaviour in (learner.behaviour, actor))
    twins, layers = dict(zip(map(id, ours), theirs, strict=False)), learner.alg.layers()
    for path, value in learner.alg.changed_attributes().items():
        holder, _, name = path.rpartition(".")
        if type(value) in (int, float) and (twin := twins.get(id(layers.get(holder)))) is not None:
            first = getattr(twin, name, value)
            setattr(twin, name, 1000 * value + 1000)
            far = expected
            with suppress(Exception):  # it may have bounds, as a dropout's rate has
                far = _scores(actor, spec, obs_ENO)
            setattr(twin, name, first)
            if _differ(far, expected):
                yield f"{path} changes in training and changes the actions, {mend}"
    if _differ(_scores(learner.behaviour, spec, obs_ENO), expected):
        yield f"an attribute of the acting network or of its Behaviour changes in training, {mend}"


def crossed_teams(behaviour: Behaviour, spec: EnvSpec, groups: Any, remembers: bool) -> Iterator[str]:
    """Agents may hear their teammates, and no one else."""
    obs_ENO, other_ENO = _observations(spec, 0), _observations(spec, 1)
    scores_ENA = _scores(behaviour, spec, obs_ENO)

    def hears(listeners: list[int], changed_EN: Any) -> bool:
        changed_ENO = obs_ENO.copy()
        changed_ENO[changed_EN] = other_ENO[changed_EN]
        return _differ(_scores(behaviour, spec, changed_ENO)[0, listeners], scores_ENA[0, listeners])

    everyone = list(range(spec.n_agents))
    if hears(everyone, 1):
        yield "one game's values depend on another's rows; mix rows only within each spec.n_agents of them"
    for group in map(list, groups):
        rivals = [n for n in everyone if spec.side_N[n : n + 1] != spec.side_N[group[0] : group[0] + 1]]
        if rivals and hears(group, (0, rivals)):
            yield "an agent's values depend on its rivals' rows; mix only those of one side in spec.side_N"
        others = [n for n in everyone if n not in group]
        if remembers and others and hears(group, (0, others)):
            yield "a recurrent network may mix only the rows of agents that share its weights, in spec.groups"
