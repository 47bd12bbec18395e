"""The agents of PyMARL, PyMARL2, EPyMARL and PARL's QMIX example: `fc1`, `rnn`, `fc2`, and variations.

The flat agent of `qmix` is the same network under the same names.
"""

import numpy as np

from parl_apps.envs.contract import EnvSpec, Snapshot
from parl_apps.errors import UserError
from parl_apps.interop.weights.contract import FileSettings, ImportedWeights, Unsaid
from parl_apps.interop.weights.order import some


def _shapes(
    n_inputs: int, hidden: int, n_actions: int, *, use_rnn: bool, use_layer_norm: bool
) -> dict[str, tuple[int, ...]]:
    shapes: dict[str, tuple[int, ...]] = {"fc1.weight": (hidden, n_inputs), "fc1.bias": (hidden,)}
    if use_rnn:
        shapes |= {f"rnn.weight_{side}": (3 * hidden, hidden) for side in ("ih", "hh")}
        shapes |= {f"rnn.bias_{side}": (3 * hidden,) for side in ("ih", "hh")}
    else:
        shapes |= {"rnn.weight": (hidden, hidden), "rnn.bias": (hidden,)}
    shapes |= {"fc2.weight": (n_actions, hidden), "fc2.bias": (n_actions,)}
    return shapes | ({"layer_norm.weight": (hidden,), "layer_norm.bias": (hidden,)} if use_layer_norm else {})


def _swap_layout(arrays: Snapshot) -> Snapshot:
    """A linear layer is [outputs, inputs] in PyTorch and [inputs, outputs] in Paddle. Their GRUs agree."""
    return {
        key: np.ascontiguousarray(array.T if key.endswith(".weight") else array, np.float32)
        for key, array in arrays.items()
    }


def export_arrays(weights: Snapshot) -> Snapshot:
    """PyMARL's keys and shapes, from the state dict of a QMIX model or of its agent network alone."""
    others = ("mixer.", "critic.")
    agent = {
        key.removeprefix("agent."): array for key, array in weights.items() if not key.startswith(others)
    }
    keys = _shapes(0, 0, 0, use_rnn="rnn.weight" not in agent, use_layer_norm="layer_norm.bias" in agent)
    if set(agent) != set(keys):
        raise UserError(
            "only the stock QMIX agent has PyMARL's form; this run trained another network, as "
            "some presets do. Train with --agent flat, or use --format paddle"
        )
    return _swap_layout({key: agent[key] for key in keys})


def _under_pymarl_s_names(arrays: Snapshot, spec: EnvSpec) -> Snapshot | None:
    first = next((key for key in arrays if f".{key}".endswith(".fc1.weight")), None)
    if first is None:
        return None
    named = {key.removeprefix(first.removesuffix("fc1.weight")): array for key, array in arrays.items()}
    shapes = {key: array.shape for key, array in named.items()}
    if len(named) < len(arrays):
        return None
    if "rnn.weight_hh" in named or "rnn.weight" in named:
        if shapes.get("fc3.bias") == (1,) and shapes.get("fc2.bias") == (spec.n_actions,):  # a state's value
            return {key: array for key, array in named.items() if not key.startswith("fc3.")}
        return named
    # PyMARL2's feed-forward agent is EPyMARL's under other names. On bare observations it is a plain MLP.
    hidden, n_inputs = (*shapes["fc1.weight"], 0, 0)[:2]
    is_alike = shapes.get("fc2.weight") == (hidden, hidden) and len(named) == 6 and "fc3.weight" in named
    if is_alike and spec.n_agents > 1 and any(map(any, _inputs_that_fit(n_inputs, spec))):
        return {key.replace("fc2", "rnn").replace("fc3", "fc2"): array for key, array in named.items()}
    return None


def _inputs_that_fit(n_inputs: int, spec: EnvSpec) -> list[tuple[bool, bool]]:
    """Each is whether the last action, and whether the id, follows the observation."""
    return [
        (last_action, agent_id)
        for last_action in (True, False)
        for agent_id in (True, False)
        if spec.obs_shape[0] + last_action * spec.n_actions + agent_id * spec.n_agents == n_inputs
    ]


def _inputs(n_inputs: int, spec: EnvSpec, obs_last_action: bool | None) -> tuple[bool, bool]:
    fitting = [each for each in _inputs_that_fit(n_inputs, spec) if obs_last_action in (None, each[0])]
    if not fitting:
        given = "" if obs_last_action is None else f", with --obs-last-action {str(obs_last_action).lower()}"
        raise UserError(
            f"the agent reads {n_inputs} values, which the game's {spec.obs_shape[0]} observations do not"
            f" make with or without its last action ({spec.n_actions}) and id ({spec.n_agents}){given};"
            " give the game that it was trained on"
        )
    if len(fitting) > 1:
        raise UserError(
            f"the agent's last {spec.n_agents} inputs may be its id or its last action; give"
            " --obs-last-action false (as is usual in EPyMARL) or true"
        )
    return fitting[0]


def import_agent(
    arrays: Snapshot, spec: EnvSpec, told: FileSettings, agent: int | None = None
) -> ImportedWeights | None:
    """None if the arrays are something else. A network of one `agent` alone gets its id as a constant."""
    if (named := _under_pymarl_s_names(arrays, spec)) is None:
        return None
    if not spec.discrete or spec.pixels:
        raise UserError("a PyMARL agent reads vectors and has discrete actions, which this game does not")
    use_rnn, use_layer_norm = "rnn.weight" not in named, "layer_norm.weight" in named
    hidden, n_inputs = (*named["fc1.weight"].shape, 0, 0)[:2]
    shapes = _shapes(n_inputs, hidden, spec.n_actions, use_rnn=use_rnn, use_layer_norm=use_layer_norm)
    if missing := [key for key in shapes if key not in named]:
        raise UserError(f"this is not a whole PyMARL agent: it lacks {some(missing)}")
    if extra := [key for key in named if key not in shapes]:
        raise UserError(f"this is no PyMARL agent that is known here: it also has {some(extra)}")
    last_action, agent_id = _inputs(n_inputs, spec, told.obs_last_action)
    for key, shape in shapes.items():
        if named[key].shape != shape:
            raise UserError(
                f"{key} is {list(named[key].shape)} but must be {list(shape)}, for {hidden} units and the"
                f" game's {spec.n_actions} actions; give the game that it was trained on"
            )
    if told.activation not in ("auto", "relu"):
        raise UserError("it has the form of a PyMARL agent, which is built here with ReLU alone")
    # Only those projects' own names, in a game of the kind that they play, say whose it is.
    if told.activation == "auto" and not (spec.n_agents > 1 and any("rnn." in key for key in arrays)):
        raise Unsaid(
            "it has the form of a PyMARL agent, but may be another; if it is one, give --activation relu"
        )
    inputs = ["observation", *["last action"] * last_action, *["id"] * agent_id]
    reading = (
        f"a PyMARL agent with {'a' if use_rnn else 'no'} GRU{' and a layer norm' * use_layer_norm},"
        f" which reads its {', '.join(inputs)}"
    )
    weights = _swap_layout(named)
    if agent is not None and agent_id:
        weight_IH, first_id = weights["fc1.weight"], n_inputs - spec.n_agents
        weights |= {
            "fc1.weight": weight_IH[:first_id],
            "fc1.bias": weights["fc1.bias"] + weight_IH[first_id + agent],
        }
        agent_id = False
    settings = {"rnn_hidden_dim": hidden, "use_rnn": use_rnn, "use_layer_norm": use_layer_norm}
    settings |= {"obs_last_action": last_action, "obs_agent_id": agent_id, "agent": "flat"}
    return ImportedWeights(weights, reading, "qmix", settings)
