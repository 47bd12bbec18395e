"""The policy that a zip names, as its own `predict(obs, deterministic=True)` plays it."""

import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from parl_apps.envs.contract import Array, EnvSpec, Snapshot
from parl_apps.errors import UserError
from parl_apps.interop.sb3.archive import Space, class_name, spaces_in, unquoted
from parl_apps.interop.sb3.scaling import Statistics, statistics_for
from parl_apps.interop.weights.chain import NATURE, as_imported, chain_weights
from parl_apps.interop.weights.contract import ACTIVATIONS, Chain, FileSettings, ImportedWeights, Part
from parl_apps.interop.weights.file import WeightsFile
from parl_apps.interop.weights.order import Layer, in_numbered_order, layers_of


@dataclass(frozen=True)
class _Form:
    """Where a family of policies keeps what acts, and its defaults."""

    extractor: str
    layers: tuple[str, ...]
    activation: str = "ReLU"
    squashes: bool = False


_ACTOR_CRITIC = _Form(
    "features_extractor", ("mlp_extractor.shared_net", "mlp_extractor.policy_net", "action_net"), "Tanh"
)
_ACTOR = _Form("actor.features_extractor", ("actor.latent_pi", "actor.mu"), squashes=True)
_QUANTILES = _Form("quantile_net.features_extractor", ("quantile_net.quantile_net",))
_FORMS = {
    "stable_baselines3.common.policies": _ACTOR_CRITIC,  # A2C, PPO and TRPO
    "stable_baselines3.dqn.policies": _Form("q_net.features_extractor", ("q_net.q_net",)),
    "stable_baselines3.sac.policies": _ACTOR,
    "stable_baselines3.td3.policies": _ACTOR,  # and DDPG
    "sb3_contrib.ars.policies": _Form("features_extractor", ("action_net",), squashes=True),
    "sb3_contrib.common.maskable.policies": _ACTOR_CRITIC,
    "sb3_contrib.qrdqn.policies": _QUANTILES,
    "sb3_contrib.tqc.policies": _ACTOR,
}
_NOT_BUILT = {
    "sb3_contrib.common.recurrent.policies": "RecurrentPPO's, whose LSTM is not built here",
    "sb3_contrib.crossq.policies": "CrossQ's, whose batch renormalisation is not built here",
}
_EXTRACTORS = [
    f"stable_baselines3.common.torch_layers.{name}"
    for name in ("FlattenExtractor", "NatureCNN", "CombinedExtractor")
]


def _form(settings: dict[str, Any]) -> _Form:
    module = settings["policy_class"]["__module__"]
    if module not in _FORMS:
        what = _NOT_BUILT.get(module, f"a class of its own, from {module[:80]}, whose code is never run")
        raise UserError(f"its policy is {what}")
    options, form = settings["policy_kwargs"], _FORMS[module]
    if (extractor := class_name(options.get("features_extractor_class", _EXTRACTORS[0]))) not in _EXTRACTORS:
        raise UserError(f"it has its own features extractor, {extractor}, whose code is never run")
    if form is _ACTOR_CRITIC and options.get("squash_output") and not settings.get("use_sde"):
        raise UserError("it has squash_output without use_sde, which Stable-Baselines3 no longer plays")
    squashes = form.squashes and not unquoted(settings["policy_class"]).callee.endswith(".ARSLinearPolicy")
    return replace(form, squashes=options.get("squash_output", squashes))


def _activation(name: str, told: str) -> str:
    known = {f"torch.nn.modules.activation.{each.replace('_', '')}": each for each in ACTIVATIONS}
    if (activation := known.get(name.lower())) is None:
        raise UserError(f"its activation is {name}, and only {', '.join(ACTIVATIONS)} are built here")
    if told not in ("auto", activation):
        raise UserError(f"it names its activation, {activation}, so leave --activation out")
    return activation


def _layers(arrays: Snapshot, *containers: str) -> list[Layer]:
    within = ({k: a for k, a in arrays.items() if k.startswith(f"{name}.")} for name in containers)
    return [layer for each in within for layer in in_numbered_order(layers_of(each))]


def _check_actions(space: Space, spec: EnvSpec) -> None:
    if space.bounds is not None:
        low, high = (bound.ravel() for bound in space.bounds)
        same_size = spec.action_bounds is not None and len(low) == spec.n_actions
        if same_size and np.allclose([low, high], np.array(spec.action_bounds), rtol=1e-6, atol=0):
            return
        theirs = f"from {low[:4].tolist()} to {high[:4].tolist()}"
    else:
        if spec.discrete and space.counts == (spec.choice_counts or (spec.n_actions,)):
            return
        theirs = ""
    if spec.action_bounds:
        ours = f"{spec.n_actions} from {list(spec.action_bounds[0][:4])} to {list(spec.action_bounds[1][:4])}"
    else:
        ours = f"choices among {list(spec.choice_counts or (spec.n_actions,))}"
    restrict = spec.pixels and space.kind == "Discrete" and space.size < spec.n_actions
    mend = f"give --restrict-actions {space.size} or" if restrict else "give"
    raise UserError(
        f"its actions are {f'{space} {theirs}'.strip()}, but the game's are {ours}; {mend} the game that it"
        " was trained on, with its wrappers"
    )


def _channels_last(spaces: dict[str, Space], spec: EnvSpec) -> list[bool]:
    """For each part, whether the game gives it so. A zip's own pictures have their channels first."""
    first, *others = spaces.values()
    shapes = dict(spec.obs_parts or [("", spec.obs_shape)])
    if sum(space.size for space in spaces.values()) == math.prod(spec.obs_shape):
        # Flattened by a wrapper as it is here, or a team's, whose shapes are not kept.
        is_flat = (len(first.shape) == 1 and first.kind == "Box") or not (spec.obs_parts or first.is_picture)
        if "" in spaces and not others and not spec.pixels and is_flat:
            return [False]
        if list(shapes) == list(spaces):
            pairs = list(zip(spaces.values(), shapes.values(), strict=True))
            turned = [space.shape != shape for space, shape in pairs]
            if all(
                space.shape == shape or (space.is_picture and space.shape == (shape[-1:] + shape[:-1]))
                for space, shape in pairs
            ):
                return turned
    theirs = ", ".join(f"{key[:40]} {space}".strip() for key, space in spaces.items())
    ours = ", ".join(f"{key} {list(shape or spec.obs_shape)}".strip() for key, shape in shapes.items())
    raise UserError(
        f"its observations are {theirs}, but the game's are {ours}; give the game that it was trained on,"
        " with its wrappers, such as a stack of frames"
    )


def _scoring(last: Layer, space: Space, n_quantiles: int) -> Layer:
    """The last layer, made to give one score for each of the game's actions."""
    rows = np.column_stack([last.weight, last.bias])
    if n_quantiles:
        rows = rows.reshape(n_quantiles, space.size, -1).mean(axis=0, dtype=np.float64)
    elif space.kind in ("MultiDiscrete", "MultiBinary"):
        if len(rows) == len(space.counts):  # A bit is set where its one logit is above zero.
            rows = np.stack([0 * rows, rows], axis=1).reshape(2 * len(rows), -1)
        # The best sum of one logit from each choice is the best of each.
        picks = np.indices(space.counts).reshape(len(space.counts), -1)
        heads = np.split(rows.astype(np.float64), np.cumsum(space.counts)[:-1])
        rows = np.sum([head[pick] for head, pick in zip(heads, picks, strict=True)], axis=0)
    return Layer(last.name, rows[:, :-1], rows[:, -1])


def _scaling_weights(statistics: Statistics, key: str, space: Space) -> dict[str, Array]:
    mean, spread = statistics.mean_and_spread[key]
    if mean.shape != space.shape or space.bounds is None:
        raise UserError(f"{statistics.path} scales observations of {list(mean.shape)}, but its are {space}")
    return {"mean": mean.astype(np.float64), "spread": spread.astype(np.float64)}


def _front(
    found: WeightsFile, form: _Form, spaces: dict[str, Space], statistics: Statistics | None, spec: EnvSpec
) -> tuple[tuple[Part, ...], Snapshot]:
    """What turns each part of an observation into features, and its weights."""
    extractor, scaled = form.extractor, statistics.mean_and_spread if statistics else {}
    if any(key.startswith("pi_features_extractor.") for key in found.arrays):
        extractor = "pi_features_extractor"
    if statistics and not scaled.keys() <= spaces.keys():
        raise UserError(f"{statistics.path} scales other observations than those that it was trained on")
    divides = found.settings["policy_kwargs"].get("normalize_images", True)
    parts, weights = list[Part](), Snapshot()
    for index, ((key, space), turned) in enumerate(
        zip(spaces.items(), _channels_last(spaces, spec), strict=True)
    ):
        own = f"{extractor}.extractors.{key}" if key else extractor
        cnn = _layers(found.arrays, f"{own}.cnn", f"{own}.linear")
        arrays = {f"cnn.{name}": array for name, array in chain_weights(cnn).items()}
        if statistics and key in scaled:
            arrays |= _scaling_weights(statistics, key, space)
        weights |= {f"parts.{index}.{name}": array for name, array in arrays.items()}
        parts.append(
            Part(
                shape=space.shape if space.bounds else (space.size,),
                channels_last=turned,
                divisor=(255 if divides and space.is_picture else 1) / (255 if spec.pixels else 1),
                limit=statistics.limit if statistics and key in scaled else None,
                cnn=Chain("relu", NATURE) if cnn else None,
            )
        )
    return tuple(parts), weights


def _imported(found: WeightsFile, path: Path, spec: EnvSpec, told: FileSettings) -> ImportedWeights:
    settings, arrays = found.settings, found.arrays
    form, options = _form(settings), settings["policy_kwargs"]
    named = options.get("activation_fn", f"torch.nn.modules.activation.{form.activation}")
    activation = _activation(class_name(named), told.activation)
    spaces, (actions,) = (
        spaces_in(settings["observation_space"]),
        spaces_in(settings["action_space"]).values(),
    )
    _channels_last(spaces, spec)
    _check_actions(actions, spec)
    statistics = statistics_for(path, settings, spaces, told)
    parts, weights = _front(found, form, spaces, statistics, spec)
    *hidden, last = _layers(arrays, *form.layers)
    n_quantiles = last.n_outputs // actions.size if form.layers == _QUANTILES.layers else 0
    layers = [*hidden, _scoring(last, actions, n_quantiles)]
    # With gSDE, SAC and TQC clip the mean before they squash it.
    clips = form.layers == _ACTOR.layers and settings.get("use_sde")
    limit = options.get("clip_mean", 2.0) if clips else 0
    chain = Chain(activation if hidden else "relu", (), form.squashes, limit if limit > 0 else None, parts)
    reading = f"{unquoted(settings['policy_class']).callee} with {activation}, on "
    is_scaled = statistics is not None and bool(statistics.mean_and_spread)
    reading += f"observations scaled by {statistics.path}" if statistics and is_scaled else "raw observations"

    # The simplest form is the one that a stock task may have too.
    if not any(part.channels_last or part.divisor != 1 or part.limit is not None for part in parts):
        if not weights and not spec.pixels:
            chain = replace(chain, parts=())
        elif weights and spec.pixels and chain.activation == "relu":
            extractor = "pi_" * any(key.startswith("pi_") for key in arrays) + form.extractor
            layers = _layers(arrays, f"{extractor}.cnn", f"{extractor}.linear") + layers
            chain, weights = replace(chain, convolutions=NATURE, parts=()), {}
    imported = as_imported(chain, weights | chain_weights(layers), spec, reading)
    return replace(imported, statistics=statistics.path if statistics else None)


def import_policy(found: WeightsFile, path: Path, spec: EnvSpec, told: FileSettings) -> ImportedWeights:
    if told.squash != "auto":
        raise UserError("it says whether its actions are squashed, so leave --squash out")
    try:
        return _imported(found, path, spec, told)
    except UserError:
        raise
    except Exception as error:  # Settings that were cut or edited may fail in any way.
        cause = f"{type(error).__name__}: {str(error)[:80]}"
        raise UserError(f"its settings are not as Stable-Baselines3 saves them ({cause})") from None
