"""Calling an agent's network, a user's own included, a step at a time or over packed episodes."""

import inspect
from itertools import pairwise
from typing import Any

import numpy as np

from parl_apps.envs.contract import Array
from parl_apps.errors import UserError
from parl_apps.runtime.backend import paddle
from parl_apps.tasks.base.plugins import check_forward, describe, shaped


class AgentCall:
    """A network whose `hidden_size` is 0 may be given None for its hidden state, and return that."""

    def __init__(self, owner: str, agent: paddle.nn.Layer, n_outputs: int) -> None:
        self._owner, self._agent, self._n_outputs = owner, agent, n_outputs
        self.takes_episodes = "first_row_T" in inspect.signature(agent.forward).parameters
        check_forward(owner, agent, "inputs", "hidden", keywords=["first_row_T"] * self.takes_episodes)

    def traced(self, input_BI: paddle.Tensor, hidden_BH: Any, first_row_T: Array | None = None) -> Any:
        """Unchecked, for when shapes are not known."""
        packing = {"first_row_T": first_row_T} if self.takes_episodes else {}
        return self._agent(input_BI, hidden_BH, **packing)

    def __call__(
        self, input_BI: paddle.Tensor, hidden_BH: Any, first_row_T: Array | None = None
    ) -> tuple[paddle.Tensor, Any]:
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

    def unroll(
        self, input_BI: paddle.Tensor, hidden_BH: Any, first_row_T: Array, *, by_steps: bool = False
    ) -> tuple[paddle.Tensor, Any]:
        if hidden_BH is None or (self.takes_episodes and not by_steps):
            return self(input_BI, hidden_BH, first_row_T)
        outputs = []
        for start, stop in pairwise(first_row_T.tolist()):
            outputs.append(self(input_BI[start:stop], hidden_BH[: stop - start]))
            hidden_BH = outputs[-1][1]
        output_BA, hidden_BH = map(paddle.concat, zip(*outputs, strict=True))
        return output_BA, hidden_BH

    def check_episodes_equal_steps(self, input_BI: paddle.Tensor, first_row_T: Array) -> None:
        """Agents act a step at a time, so a network that computes otherwise over episodes learns in vain."""
        hidden_BH = paddle.zeros([int(first_row_T[1]), self._agent.hidden_size])
        with paddle.no_grad():
            whole, stepped = (
                self.unroll(input_BI, hidden_BH, first_row_T, by_steps=by_steps)[0].numpy()
                for by_steps in (False, True)
            )
        if not np.allclose(whole, stepped, rtol=1e-2, atol=1e-3 * np.abs(stepped).max(), equal_nan=True):
            raise UserError(
                f"{self._owner}: forward gives other values for whole episodes than a step at a time; "
                "carry the hidden state only through nets.GRU, or drop the argument first_row_T"
            )
