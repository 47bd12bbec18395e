"""QMIX's agent as PyMARL's `agent.th` holds it: the same network under the same names."""

import numpy as np

from parl_apps.envs.contract import Snapshot
from parl_apps.errors import UserError


def agent_shapes(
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


def swap_layout(arrays: Snapshot) -> Snapshot:
    """A linear layer is [outputs, inputs] in PyTorch and [inputs, outputs] in Paddle. Their GRUs agree."""
    return {
        key: np.ascontiguousarray(array.T if key.endswith(".weight") else array, np.float32)
        for key, array in arrays.items()
    }


def export_arrays(weights: Snapshot) -> Snapshot:
    """PyMARL's keys and shapes, from the state dict of a QMIX model or of its agent network alone."""
    agent = {
        key.removeprefix("agent."): array for key, array in weights.items() if not key.startswith("mixer.")
    }
    keys = agent_shapes(0, 0, 0, use_rnn="rnn.weight" not in agent, use_layer_norm="layer_norm.bias" in agent)
    if set(agent) != set(keys):
        raise UserError(
            "only the stock QMIX agent has PyMARL's form; this run trained another network, as "
            "the presets of hard maps do. Train with --agent flat, or use --format paddle"
        )
    return swap_layout({key: agent[key] for key in keys})
