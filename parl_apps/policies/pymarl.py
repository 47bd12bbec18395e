"""Agents to and from PyMARL, whose `agent.th` holds the same network under the same names."""

import numpy as np

from parl_apps.envs.contract import EnvSpec, Snapshot
from parl_apps.errors import UserError
from parl_apps.policies.imported import ImportedWeights
from parl_apps.tasks.inputs import Inputs

# PyTorch stores a linear layer as [outputs, inputs] and Paddle as [inputs, outputs]. Their GRUs agree.
_TRANSPOSED = ("fc1.weight", "fc2.weight")


def _shapes(n_inputs: int, hidden: int, n_actions: int) -> dict[str, tuple[int, ...]]:
    return {
        "fc1.weight": (hidden, n_inputs),
        "fc1.bias": (hidden,),
        "rnn.weight_ih": (3 * hidden, hidden),
        "rnn.weight_hh": (3 * hidden, hidden),
        "rnn.bias_ih": (3 * hidden,),
        "rnn.bias_hh": (3 * hidden,),
        "fc2.weight": (n_actions, hidden),
        "fc2.bias": (n_actions,),
    }


_KEYS = tuple(_shapes(0, 0, 0))


def _swap_layout(arrays: Snapshot) -> Snapshot:
    return {
        k: np.ascontiguousarray(arrays[k].T if k in _TRANSPOSED else arrays[k], np.float32) for k in _KEYS
    }


def import_weights(arrays: Snapshot, spec: EnvSpec, layout: str | None) -> ImportedWeights | None:
    """A PyMARL agent in our terms, or None if the arrays are something else."""
    if "rnn.weight_hh" not in arrays:
        return None
    if missing := sorted(set(_KEYS).difference(arrays)):
        raise UserError(f"this is not a whole PyMARL agent: it lacks {', '.join(missing)}")
    if extra := sorted(set(arrays).difference(_KEYS)):
        raise UserError(f"this is not PyMARL's standard agent: it also has {', '.join(extra)}")
    hidden = arrays["fc1.bias"].size
    for key, shape in _shapes(
        Inputs(spec, last_action=True, agent_id=True).size, hidden, spec.n_actions
    ).items():
        if arrays[key].shape != shape:
            raise UserError(
                f"this PyMARL agent does not fit {spec.name}: {key} is {list(arrays[key].shape)} but must be "
                f"{list(shape)}, for {spec.obs_shape[0]} observations, {spec.n_actions} actions and "
                f"{spec.n_agents} agents; give the map it was trained on, with last action and id as inputs"
            )
    return ImportedWeights({"rnn_hidden_dim": hidden}, _swap_layout(arrays))


def export_arrays(weights: Snapshot) -> Snapshot:
    """PyMARL's keys and shapes, from the state dict of a QMIX model or of its agent network alone."""
    agent = {
        key.removeprefix("agent."): array for key, array in weights.items() if not key.startswith("mixer.")
    }
    if set(agent) != set(_KEYS):
        raise UserError("only the stock QMIX agent has PyMARL's form; this run trained a model of your own")
    return _swap_layout(agent)
