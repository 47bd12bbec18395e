"""An agent's network, a user's own included, behind one signature: a step at a time, or packed episodes."""

import inspect
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from parl_apps.envs.contract import Array, Floats
from parl_apps.errors import UserError
from parl_apps.nets.tensors import as_tensor
from parl_apps.runtime.backend import paddle
from parl_apps.tasks.base.checks import check_forward, describe, shaped


class AgentCall:
    """A network whose `hidden_size` is 0 may be given None for its hidden state, and return that."""

    def __init__(self, owner: str, agent: paddle.nn.Layer, n_outputs: int) -> None:
        self._owner, self._agent, self._n_outputs = owner, agent, n_outputs
        self._takes_episodes = "first_row_T" in inspect.signature(agent.forward).parameters
        check_forward(owner, agent, "inputs", "hidden", keywords=["first_row_T"] * self._takes_episodes)

    def __call__(
        self, input_BI: paddle.Tensor, hidden_BH: Any, first_row_T: Array | None = None
    ) -> tuple[paddle.Tensor, Any]:
        if first_row_T is None or hidden_BH is None or self._takes_episodes:
            return self._checked(input_BI, hidden_BH, first_row_T)
        return self._by_steps(input_BI, hidden_BH, first_row_T)

    def traced(self, input_BI: paddle.Tensor, hidden_BH: Any, first_row_T: Array | None = None) -> Any:
        """Unchecked, for when shapes are not known."""
        packing = {"first_row_T": first_row_T} if self._takes_episodes else {}
        return self._agent(input_BI, hidden_BH, **packing)

    def _checked(self, input_BI: paddle.Tensor, hidden_BH: Any, first_row_T: Array | None) -> Any:
        outputs, owner, n_rows = self.traced(input_BI, hidden_BH, first_row_T), self._owner, input_BI.shape[0]
        if not (isinstance(outputs, tuple | list) and len(outputs) == 2):
            raise UserError(
                f"{owner}: forward must return (values, hidden), but returned {describe(outputs)}"
            )
        output_BA = shaped(owner, "forward", outputs[0], "[rows, actions] first", n_rows, self._n_outputs)
        if hidden_BH is None:
            return output_BA, None
        shape = n_rows, hidden_BH.shape[1]
        return output_BA, shaped(owner, "forward", outputs[1], "[rows, hidden_size] second", *shape)

    def _by_steps(self, input_BI: paddle.Tensor, hidden_BH: paddle.Tensor, first_row_T: Array) -> Any:
        outputs = []
        for start, stop in pairwise(first_row_T.tolist()):
            outputs.append(self._checked(input_BI[start:stop], hidden_BH[: stop - start], None))
            hidden_BH = outputs[-1][1]
        return tuple(map(paddle.concat, zip(*outputs, strict=True)))

    def faults(self, n_agents: int, n_inputs: int, rng: np.random.Generator) -> Iterator[str]:
        """Agents act a step at a time, so a network that computes otherwise over episodes learns in vain."""
        if not (self._agent.hidden_size and self._takes_episodes):
            return
        first_row_T = n_agents * np.array([0, 2, 4, 5])
        input_BI = paddle.to_tensor(rng.standard_normal((first_row_T[-1], n_inputs), np.float32))
        arguments = input_BI, paddle.zeros([2 * n_agents, self._agent.hidden_size]), first_row_T
        with paddle.no_grad():
            whole, stepped = self(*arguments)[0].numpy(), self._by_steps(*arguments)[0].numpy()
            if not np.array_equal(whole, self(*arguments)[0].numpy()):
                return  # It draws noise, so no two passes can be compared.
        if not np.allclose(whole, stepped, rtol=1e-2, atol=1e-3 * np.abs(stepped).max(), equal_nan=True):
            yield (
                "forward gives other values for whole episodes than a step at a time; "
                "carry the hidden state only through nets.GRU, or drop the argument first_row_T"
            )


def with_gradient(obs_RNO: paddle.Tensor, input_BI: Floats) -> paddle.Tensor:
    """Input rows in which these observations stand for those that they were made from."""
    obs_BO, rest_BI = obs_RNO.flatten(0, 1), input_BI[:, obs_RNO.shape[2] :]
    return paddle.concat([obs_BO, as_tensor(rest_BI)], axis=1) if rest_BI.size else obs_BO
