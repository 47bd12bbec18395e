"""A model's forward and backward pass by Paddle's autograd: for any layers, on any device."""

from itertools import pairwise

from parl_apps.envs.contract import Array, Floats
from parl_apps.nets.optimizer import Optimizer
from parl_apps.runtime.backend import paddle
from parl_apps.tasks.qmix.model import QMIXModel


class PlainPass:
    """Call `unroll`, `mix` and, given an optimiser, `backward`, in that order. `B` is `R * N` rows."""

    def __init__(self, model: QMIXModel, optimizer: Optimizer | None = None) -> None:
        self._model, self._optimizer = model, optimizer

    def step(self, input_BI: Floats, hidden_BH: Floats) -> tuple[Floats, Floats]:
        """The agent network's values and next hidden state."""
        with paddle.no_grad():
            q_BA, next_BH = self._model.agent(paddle.to_tensor(input_BI), paddle.to_tensor(hidden_BH))
        return q_BA.numpy(), next_BH.numpy()

    def unroll(self, input_BI: Floats, first_row_T: Array) -> Floats:
        """Each agent's action values over whole episodes, whose steps begin at the rows `first_row_T`."""
        inputs = paddle.to_tensor(input_BI)
        hidden = paddle.zeros([int(first_row_T[1]), self._model.agent.hidden_size])
        values = []
        with paddle.set_grad_enabled(self._optimizer is not None):
            for start, stop in pairwise(first_row_T.tolist()):
                q, hidden = self._model.agent(inputs[start:stop], hidden[: stop - start])
                values.append(q)
            self._q_BA = paddle.concat(values)
        return self._q_BA.numpy()

    def mix(self, action_RN: Array, state_RS: Floats) -> Floats:
        """The team's value of these actions."""
        with paddle.set_grad_enabled(self._optimizer is not None):
            chosen_BA = paddle.nn.functional.one_hot(paddle.to_tensor(action_RN.ravel()), self._q_BA.shape[1])
            q_RN = (self._q_BA * chosen_BA).sum(1).reshape(action_RN.shape)
            self._team_q_RV = self._model.mixer(q_RN, paddle.to_tensor(state_RS.copy()))
        return self._team_q_RV.numpy()

    def backward(self, gradient_RV: Floats) -> None:
        """Fill the optimiser's gradient, given the loss's gradient by the team's values."""
        assert self._optimizer is not None
        self._optimizer.backward((self._team_q_RV * paddle.to_tensor(gradient_RV)).sum())
