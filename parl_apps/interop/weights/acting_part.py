"""Of all the arrays in a checkpoint, those that choose the actions."""

import re
from collections import defaultdict

from parl_apps.envs.contract import EnvSpec, Snapshot

_ONLY_FOR_LEARNING = {"critic", "critics", "target", "tgt", "old", "mixer", "qmixer", "optimizer", "optim"}
_STATE_VALUE = {"value", "val", "v", "vf"}
_NOISY_MEANS = {"weight_mu": "weight", "bias_mu": "bias", "u_w": "weight", "u_b": "bias"}
_NOISE = re.compile(r"(weight|bias)_(sig|sigma|epsilon)|s_[wb]")
_OF_ONE_AGENT = re.compile(r"(\D*)(\d{1,4})\.(.+\..+)")


def words_of(name: str) -> set[str]:
    return set(re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))


def layer_of(key: str) -> str:
    return key.rpartition(".")[0]


def _without_noise(arrays: Snapshot) -> Snapshot:
    """Noisy layers are played at their mean weights."""
    means = {}
    for key, array in arrays.items():
        layer, dot, kind = key.rpartition(".")
        if not _NOISE.fullmatch(kind):
            means[layer + dot + _NOISY_MEANS.get(kind, kind)] = array
    return means


def _upright(arrays: Snapshot) -> Snapshot:
    """Paddle's `[inputs, outputs]` may come in any kind of file; the biases show it."""
    dense = {key: array for key, array in arrays.items() if key.endswith(".weight") and array.ndim == 2}
    sides = [(array.shape, arrays.get(f"{layer_of(key)}.bias")) for key, array in dense.items()]
    fits = [all(bias is None or bias.size == shape[axis] for shape, bias in sides) for axis in (0, 1)]
    return arrays | {key: array.T for key, array in dense.items()} if fits == [False, True] else arrays


def _is_beside_the_action(key: str, spec: EnvSpec, squashes: bool) -> bool:
    words = words_of(key)
    if words & _ONLY_FOR_LEARNING or key.endswith("log_alpha"):
        return True
    if spec.discrete:
        return False
    # A Gaussian's mean is played. A spread that is no layer marks PPO or gSDE, which tanh would misplay.
    spread = bool(words_of(layer_of(key) if squashes else key) & {"std", "logstd"})
    return spread or bool(words & {"q", "qf"}) or key.endswith(("action_scale", "action_bias"))


def state_value_keys(arrays: Snapshot) -> list[str]:
    """An actor-critic's second head, or a duelling network's, which cannot change the best action."""
    keys = [key for key in arrays if words_of(layer_of(key)) & _STATE_VALUE]
    return keys if any(arrays[key].ndim == 2 and 1 in arrays[key].shape for key in keys) else []


def acting_arrays(arrays: Snapshot, spec: EnvSpec, *, squashes: bool) -> tuple[Snapshot, list[str]]:
    """The arrays that act, and the names of the parts that were left out."""
    arrays = _without_noise(arrays)
    unused = {
        *state_value_keys(arrays),
        *(key for key in arrays if _is_beside_the_action(key, spec, squashes)),
    }
    if len(unused) == len(arrays) and all("target" in key for key in arrays):
        unused = set()  # a target network alone plays as well as any
    kept = {key: array for key, array in arrays.items() if key not in unused}
    kept_parts = {key.partition(".")[0] for key in kept}
    names = (
        layer_of(key) if key.partition(".")[0] in kept_parts else key.partition(".")[0]
        for key in arrays
        if key in unused
    )
    return _upright(kept), list(dict.fromkeys(names))


def one_for_each_agent(arrays: Snapshot) -> list[Snapshot]:
    """Networks of one shape under numbered names, such as EPyMARL's `agents.0`; else nothing."""
    matches = [match for key in arrays if (match := _OF_ONE_AGENT.fullmatch(key))]
    if len(matches) < len(arrays) or len({match[1] for match in matches}) != 1:
        return []
    numbered: dict[int, Snapshot] = defaultdict(dict)
    for match in matches:
        numbered[int(match[2])][match[3]] = arrays[match[0]]
    networks = [numbered[number] for number in sorted(numbered)]
    shapes = [{key: array.shape for key, array in network.items()} for network in networks]
    return networks if len(networks) > 1 and all(each == shapes[0] for each in shapes) else []
