"""PPO's Agent: drawing actions, and turning a round into minibatches."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from parl_apps.envs.contract import Array, EnvSpec, Flags, Floats, Step
from parl_apps.nets.batch import Batch
from parl_apps.nets.bounded import ActionBounds, Bounded
from parl_apps.nets.tensors import as_array, as_tensor
from parl_apps.replay.sequences import Sequences
from parl_apps.replay.trajectory import Trajectory
from parl_apps.runtime.backend import paddle
from parl_apps.tasks.base.contract import Behaviour, Extras, opening_step
from parl_apps.tasks.base.learner import OnPolicyLearner
from parl_apps.tasks.base.metrics import Metrics
from parl_apps.tasks.base.plugins import make_algorithm
from parl_apps.tasks.base.recurrent import with_gradient
from parl_apps.tasks.ppo.algorithm import PPO
from parl_apps.tasks.ppo.critic import Judged, packed_fields
from parl_apps.tasks.ppo.model import Actor, PPOModel
from parl_apps.tasks.ppo.settings import PPOSettings

_Pass = Callable[[int, np.random.Generator], Iterator[Batch]]
"""Gives so many minibatches, which together hold a round once."""


class _Exported(paddle.nn.Layer):
    def __init__(self, actor: Actor, bounds: ActionBounds | None) -> None:
        super().__init__()
        self.actor, self.bounded = actor, None if bounds is None else Bounded(paddle.nn.Identity(), bounds)

    def forward(self, inputs: paddle.Tensor, hidden: Any = None) -> Any:
        output_BA, hidden = self.actor(inputs, hidden, checked=False)
        output_BA = output_BA if self.bounded is None else self.bounded(output_BA)
        return output_BA if hidden is None else (output_BA, hidden)


class PPOBehaviour(Behaviour):
    """An agent's memory is its hidden state, then its last action if that is an input: a choice plus one."""

    model: Actor

    def __init__(self, settings: PPOSettings, spec: EnvSpec, model: Actor | None = None) -> None:
        self.model = model or Actor(settings, spec, np.random.default_rng(settings.seed))
        self._spec, self._bounds = spec, None if spec.discrete else ActionBounds(spec)
        n_last = 1 if spec.discrete else spec.n_actions
        self.memory_size = self.model.hidden_size + n_last * settings.obs_last_action

    def last_actions(self, memory_RNM: Floats) -> Array:
        last_RNA = memory_RNM[..., self.model.hidden_size :]
        return last_RNA.astype(np.int64) - 1 if self._spec.discrete else last_RNA

    def inputs(self, obs_RNO: Floats, memory_RNM: Floats) -> Floats:
        return self.model.inputs.rows(obs_RNO, self.last_actions(memory_RNM))

    def _forward(self, input_BI: paddle.Tensor, memory_ENM: Floats) -> tuple[paddle.Tensor, Any]:
        size = self.model.hidden_size
        return self.model(input_BI, as_tensor(memory_ENM[..., :size].reshape(-1, size)) if size else None)

    def scores(self, obs_ENO: paddle.Tensor, step: Step, memory_ENM: Floats) -> paddle.Tensor:
        input_BI = with_gradient(obs_ENO, self.inputs(step.obs_ENO, memory_ENM))
        output_ENA = self._forward(input_BI, memory_ENM)[0].reshape(step.mask_ENA.shape)
        return output_ENA if self._spec.discrete else output_ENA.clip(-1, 1)

    def act(
        self, step: Step, memory_ENM: Floats, rng: np.random.Generator, exploration: float | None
    ) -> tuple[Array, Floats, Extras]:
        with paddle.no_grad():
            output_BA, hidden_BH = self._forward(as_tensor(self.inputs(step.obs_ENO, memory_ENM)), memory_ENM)
        output_ENA = as_array(output_BA).reshape(step.mask_ENA.shape)
        draw = self._choose if self._bounds is None else self._steer
        action_EN, last_ENA, extras = draw(output_ENA, step.mask_ENA, None if exploration is None else rng)
        next_ENM, size = np.empty_like(memory_ENM), self.model.hidden_size
        if size:
            next_ENM[..., :size] = as_array(hidden_BH).reshape(*memory_ENM.shape[:2], size)
        if self.memory_size > size:
            next_ENM[..., size:] = last_ENA
        return action_EN, next_ENM, {**extras, "memory": memory_ENM}

    def _choose(
        self, logit_ENA: Floats, mask_ENA: Flags, rng: np.random.Generator | None
    ) -> tuple[Array, Array, Extras]:
        # With actions on the first axis, NumPy works along long rows.
        logit_AB = np.where(mask_ENA, logit_ENA, -np.inf).reshape(-1, mask_ENA.shape[2]).T.copy()
        shape, extras = mask_ENA.shape[:2], {}
        if rng is None:
            action_B = logit_AB.argmax(axis=0)
        else:
            logit_AB -= logit_AB.max(axis=0)
            total_AB = np.exp(logit_AB).cumsum(axis=0, dtype=np.float64)
            action_B = (total_AB <= rng.random(total_AB.shape[1]) * total_AB[-1]).sum(axis=0)
            log_prob_B = logit_AB[action_B, np.arange(len(action_B))] - np.log(total_AB[-1])
            extras["log_prob"] = log_prob_B.astype(np.float32).reshape(shape)
        return action_B.reshape(shape), action_B.reshape(*shape, 1) + 1, extras

    def _steer(
        self, mean_ENA: Floats, mask_ENA: Flags, rng: np.random.Generator | None
    ) -> tuple[Array, Array, Extras]:
        assert self._bounds is not None
        unit_ENA, extras = mean_ENA, {}
        if rng is not None:
            log_std_NA = np.empty(mean_ENA.shape[1:], np.float32)
            for group, policy in zip(self._spec.groups, self.model.policies, strict=True):
                log_std_NA[list(group)] = policy.log_std_A.numpy()
            noise_ENA = rng.standard_normal(mean_ENA.shape, np.float32)
            unit_ENA = np.add(mean_ENA, np.exp(log_std_NA) * noise_ENA)
            surprise_ENA = noise_ENA**2 / 2 + log_std_NA + np.float32(np.log(2 * np.pi) / 2)
            extras = {"unit": unit_ENA, "log_prob": -(surprise_ENA * mask_ENA).sum(axis=2)}
        return self._bounds.from_unit(unit_ENA), unit_ENA.clip(-1, 1), extras

    def for_inference(self, spec: EnvSpec) -> tuple[paddle.nn.Layer, dict[str, tuple[int, ...]]]:
        shapes = {"inputs": (self.model.inputs.size,), "hidden": (self.model.hidden_size,)}
        return _Exported(self.model, self._bounds), {
            name: shape for name, shape in shapes.items() if shape[0]
        }


class PPOAgent(OnPolicyLearner):
    alg: PPO
    behaviour: PPOBehaviour

    def __init__(self, settings: PPOSettings, spec: EnvSpec) -> None:
        algorithm = make_algorithm(PPO, PPOModel(settings, spec), settings, spec)
        super().__init__(PPOBehaviour(settings, spec, algorithm.model.actor), settings, spec, algorithm)
        self.lag = settings.weight_lag

    def learn(self, trajectory: Trajectory, rng: np.random.Generator) -> Metrics:
        settings, actor = self.settings, self.model.actor
        memory_RNM = _by_row(trajectory.extras["memory"])
        assert trajectory.following is not None and trajectory.following.first_memory_ENM is not None
        memories = memory_RNM, trajectory.following.first_memory_ENM
        judged = self.model.critic.judge(
            trajectory,
            gamma=settings.gamma,
            gae_lambda=settings.gae_lambda,
            chunk_length=settings.chunk_length,
            continuing_episode=settings.continuing_episode,
            last_action_RN=np.concatenate([self.behaviour.last_actions(memory) for memory in memories]),
        )
        input_BI = self.behaviour.inputs(_by_row(trajectory.obs_TENO), memory_RNM)
        scaled_RNI = actor.scaled.applied(input_BI).reshape(*memory_RNM.shape[:2], -1)
        groups = range(len(self.spec.groups))
        passes = [
            (self.alg.learn, self._policy_pass(group, trajectory, scaled_RNI, judged)) for group in groups
        ]
        passes.append((self.alg.learn_values, judged.minibatches))

        reported = defaultdict(list)
        for _ in range(settings.epochs):
            for learn, minibatches in passes:
                for batch in minibatches(settings.minibatches, rng):
                    for name, value in learn(batch).items():
                        reported[name].append(value)
                    self._note_unread(batch)
        metrics = {name: float(np.mean(values)) for name, values in reported.items()}

        if not self._still_acts(trajectory):  # The actors would meet that before the next loss does.
            metrics["train_loss"] = np.nan
        actor.scaled.observe(input_BI)
        return metrics | {"train_explained_variance": judged.explained_variance}

    def _policy_pass(self, group: int, trajectory: Trajectory, input_RNI: Floats, judged: Judged) -> _Pass:
        """A batch holds whole teams. Agents with no choice, and other groups', are in it with no weight."""
        spec, extras, size = self.spec, trajectory.extras, self.model.actor.hidden_size
        is_member_N = np.isin(np.arange(spec.n_agents), spec.groups[group])
        wanted_TEN = trajectory.has_choice_TEN & judged.known_TE[..., None] & is_member_N
        advantage_TEN = np.zeros_like(judged.advantage_TEN)
        if len(own := judged.advantage_TEN[wanted_TEN]):
            advantage_TEN[wanted_TEN] = (own - own.mean()) / (own.std() + np.float32(1e-8))
        one_hot_AA = np.eye(spec.n_actions, dtype=np.float32)
        arrays = {
            "mask_BA": trajectory.mask_TENA,
            "action_BA": one_hot_AA.take(trajectory.action_TEN, axis=0) if spec.discrete else extras["unit"],
            "log_prob_B": extras["log_prob"],
            "advantage_B": advantage_TEN,
            "share_B": wanted_TEN,
        }
        arrays = {"input_BI": input_RNI, **{name: _by_row(array) for name, array in arrays.items()}}
        hidden_RNH = np.ascontiguousarray(_by_row(extras["memory"])[..., :size])
        length = self.settings.chunk_length if size else 1
        sequences = Sequences.cut(trajectory.opening_TE, wanted_TEN.max(axis=2), length)

        def minibatches(count: int, rng: np.random.Generator) -> Iterator[Batch]:
            for packed in sequences.minibatches(count, rng):
                fields = packed_fields(packed, hidden_RNH, **arrays)
                fields["share_B"] = fields["share_B"] / np.float32(fields["share_B"].sum())
                yield Batch(group=group, **fields)

        return minibatches

    def _still_acts(self, trajectory: Trajectory) -> bool:
        obs_ENO, memory_ENM = trajectory.obs_TENO[-1], trajectory.extras["memory"][-1]
        with paddle.no_grad():
            scores = self.behaviour.scores(as_tensor(obs_ENO), opening_step(self.spec, obs_ENO), memory_ENM)
        return bool(np.isfinite(scores.numpy()).all())

    def faults(self, rng: np.random.Generator) -> Iterator[str]:
        actor = self.model.actor
        return actor.policies[0].call.faults(self.spec.n_agents, actor.inputs.size, rng)


def _by_row(array_TE: Array) -> Array:
    return array_TE.reshape(len(array_TE) * array_TE.shape[1], *array_TE.shape[2:])
