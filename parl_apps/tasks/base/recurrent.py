"""An agent's network, a user's own included, behind one signature: a step at a time, or packed episodes."""

import inspect
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from parl_apps.envs.contract import Array, Floats
from parl_apps.errors import UserError
from parl_apps.nets.autograd import is_bare
from parl_apps.nets.recurrent_agent import RecurrentAgent
from parl_apps.nets.tensors import as_array, as_tensor
from parl_apps.runtime.backend import paddle
from parl_apps.tasks.base.checks import check_forward, describe, shaped
from parl_apps.tasks.base.talking import Hearing


class AgentCall:
    """A network whose `hidden_size` is 0 may be given None for its hidden state, and return that."""

    def __init__(self, owner: str, agent: paddle.nn.Layer, n_outputs: int, hearing: Hearing) -> None:
        self._owner, self._agent, self._n_outputs, self._hearing = owner, agent, n_outputs, hearing
        asked_for = inspect.signature(agent.forward).parameters
        self._takes_episodes, self.listens = "first_row_T" in asked_for, "hears_BN" in asked_for
        keywords = ["first_row_T"] * self._takes_episodes + ["hears_BN"] * self.listens
        check_forward(owner, agent, "inputs", "hidden", keywords=keywords)

    def hears(self, obs_RNO: Floats, mask_RNA: Array) -> paddle.Tensor | None:
        """`hears_BN`, if the network asks for it."""
        return as_tensor(self._hearing(obs_RNO, mask_RNA)) if self.listens else None

    def __call__(
        self, input_BI: paddle.Tensor, hidden_BH: Any, first_row_T: Array | None = None, hears_BN: Any = None
    ) -> tuple[paddle.Tensor, Any]:
        if first_row_T is None or hidden_BH is None or self._takes_episodes:
            return self._checked(input_BI, hidden_BH, first_row_T, hears_BN)
        return self._by_steps(input_BI, hidden_BH, first_row_T, hears_BN)

    def step(self, input_BI: Floats, hidden_BH: Floats, hears_BN: Any) -> Sequence[Floats]:
        """For acting: from arrays to arrays, with no gradient."""
        if is_bare(self._agent, RecurrentAgent) and (outputs := self._agent.step_arrays(input_BI, hidden_BH)):
            return outputs
        with paddle.no_grad():
            return [as_array(x) for x in self(as_tensor(input_BI), as_tensor(hidden_BH), None, hears_BN)]

    def traced(
        self, input_BI: paddle.Tensor, hidden_BH: Any, first_row_T: Array | None = None, hears_BN: Any = None
    ) -> Any:
        """Unchecked, for when shapes are not known."""
        packing = {"first_row_T": first_row_T} if self._takes_episodes else {}
        hearing = {"hears_BN": hears_BN} if self.listens else {}
        return self._agent(input_BI, hidden_BH, **packing, **hearing)

    def exported_shapes(self, n_inputs: int) -> dict[str, tuple[int, ...]]:
        n_heard = self._hearing.spec.n_agents * self.listens
        sizes = {"inputs": n_inputs, "hidden": self._agent.hidden_size, "hears": n_heard}
        return {name: (size,) for name, size in sizes.items() if size}

    def exported_arguments(self, second: Any, third: Any) -> tuple[Any, Any]:
        """The hidden state and `hears_BN`, from what follows an exported model's first input."""
        return (second, third) if self._agent.hidden_size else (None, second)

    def _checked(self, input_BI: paddle.Tensor, hidden_BH: Any, *others: Any) -> Any:
        outputs, owner, n_rows = self.traced(input_BI, hidden_BH, *others), self._owner, input_BI.shape[0]
        if not (isinstance(outputs, tuple | list) and len(outputs) == 2):
            raise UserError(
                f"{owner}: forward must return (values, hidden), but returned {describe(outputs)}"
            )
        output_BA = shaped(owner, "forward", outputs[0], "[rows, actions] first", n_rows, self._n_outputs)
        if hidden_BH is None:
            return output_BA, None
        shape = n_rows, hidden_BH.shape[1]
        return output_BA, shaped(owner, "forward", outputs[1], "[rows, hidden_size] second", *shape)

    def _by_steps(self, input_BI: paddle.Tensor, hidden_BH: Any, first_row_T: Array, hears_BN: Any) -> Any:
        outputs = []
        for start, stop in pairwise(first_row_T.tolist()):
            heard = None if hears_BN is None else hears_BN[start:stop]
            outputs.append(self._checked(input_BI[start:stop], hidden_BH[: stop - start], None, heard))
            hidden_BH = outputs[-1][1]
        return tuple(map(paddle.concat, zip(*outputs, strict=True)))

    def faults(self, n_agents: int, n_inputs: int, rng: np.random.Generator) -> Iterator[str]:
        """Agents act a step at a time, so a network that computes otherwise over episodes learns in vain."""
        if not (self._agent.hidden_size and self._takes_episodes):
            return
        first_row_T = n_agents * np.array([0, 2, 4, 5])
        input_BI = paddle.to_tensor(rng.standard_normal((first_row_T[-1], n_inputs), np.float32))
        start_BH = paddle.zeros([2 * n_agents, self._agent.hidden_size])
        arguments = input_BI, start_BH, first_row_T, paddle.ones([len(input_BI), n_agents])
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
