"""PPO's Agent: drawing actions, and turning a round into minibatches. `S` counts streams."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from parl_apps.envs.contract import Array, EnvSpec, Flags, Floats, Step
from parl_apps.nets.bounded import ActionBounds, Bounded
from parl_apps.nets.returns import advantages
from parl_apps.nets.tensors import Tensors, as_tensor
from parl_apps.replay.sequences import Packed, Sequences
from parl_apps.replay.trajectory import Trajectory
from parl_apps.runtime.backend import paddle
from parl_apps.tasks.base.contract import Behaviour, Extras, opening_step
from parl_apps.tasks.base.learner import OnPolicyLearner
from parl_apps.tasks.base.metrics import Metrics
from parl_apps.tasks.base.plugins import make_algorithm
from parl_apps.tasks.ppo.algorithm import PPO, Batch, CriticBatch, PolicyBatch
from parl_apps.tasks.ppo.model import Actor, PPOModel
from parl_apps.tasks.ppo.settings import PPOSettings

_Source = tuple[Sequences, Callable[[Packed], Any]]
"""What one network learns from, and how some of it becomes a minibatch."""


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

    def inputs(self, obs_RNO: Floats, memory_RNM: Floats) -> Floats:
        last_RNA = memory_RNM[..., self.model.hidden_size :]
        return self.model.inputs.rows(
            obs_RNO, last_RNA.astype(np.int64) - 1 if self._spec.discrete else last_RNA
        )

    def _forward(self, input_BI: paddle.Tensor, memory_ENM: Floats) -> tuple[paddle.Tensor, Any]:
        size = self.model.hidden_size
        return self.model(input_BI, as_tensor(memory_ENM[..., :size].reshape(-1, size)) if size else None)

    def scores(self, obs_ENO: paddle.Tensor, step: Step, memory_ENM: Floats) -> paddle.Tensor:
        input_BI = obs_ENO.flatten(0, 1)
        if self.model.inputs.size > obs_ENO.shape[2]:
            rest_BI = self.inputs(step.obs_ENO, memory_ENM)[:, obs_ENO.shape[2] :]
            input_BI = paddle.concat([input_BI, paddle.to_tensor(rest_BI.copy())], axis=1)
        output_ENA = self._forward(input_BI, memory_ENM)[0].reshape(step.mask_ENA.shape)
        return output_ENA if self._spec.discrete else output_ENA.clip(-1, 1)

    def act(
        self, step: Step, memory_ENM: Floats, rng: np.random.Generator, exploration: float | None
    ) -> tuple[Array, Floats, Extras]:
        with paddle.no_grad():
            output_BA, hidden_BH = self._forward(as_tensor(self.inputs(step.obs_ENO, memory_ENM)), memory_ENM)
        output_ENA = output_BA.numpy().reshape(step.mask_ENA.shape)
        draw = self._choose if self._bounds is None else self._steer
        action_EN, last_ENA, extras = draw(output_ENA, step.mask_ENA, None if exploration is None else rng)
        next_ENM, size = np.empty_like(memory_ENM), self.model.hidden_size
        if size:
            next_ENM[..., :size] = hidden_BH.numpy().reshape(*memory_ENM.shape[:2], size)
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
        self.lag, critic = settings.weight_lag, self.model.critic
        n_views = spec.n_agents if critic.per_agent else 1
        self._critic_groups = spec.groups if critic.per_agent else ((0,),)
        self._critic_hidden_SH = np.zeros((settings.n_slots * n_views, critic.hidden_size), np.float32)

    def learn(self, trajectory: Trajectory, rng: np.random.Generator) -> Metrics:
        settings, model, rows = self.settings, self.model, trajectory.with_following()
        known_TE = ~trajectory.closing_TE & ~rows.opening_TE[1:]
        free_TEN = rows.mask_TENA.sum(axis=3) > self.spec.discrete
        input_BI, view_BI = self._inputs(rows, trajectory, free_TEN)
        scaled_BI, scaled_view_BI = model.actor.scaled.applied(input_BI), model.critic.scaled.applied(view_BI)

        output_BV, hidden_BH = self._judge(scaled_view_BI, rows.opening_TE)
        mean_N, std_N = model.critic.returns.mean_and_std()
        value_TEN = mean_N + std_N * output_BV.reshape(free_TEN.shape)
        discounts = {"gamma": settings.gamma, "gae_lambda": settings.gae_lambda}
        advantage_TEN = advantages(
            trajectory.reward_TEN, value_TEN, known_TE, rows.terminated_TE, **discounts
        )
        return_TEN = value_TEN[:-1] + advantage_TEN
        model.critic.returns.observe(return_TEN[known_TE])
        mean_N, std_N = model.critic.returns.mean_and_std()
        target_BV = ((return_TEN - mean_N) / std_N).reshape(-1, output_BV.shape[1])

        sources = [
            self._policy_source(
                group, trajectory, scaled_BI, advantage_TEN, free_TEN[:-1] & known_TE[..., None]
            )
            for group in range(len(self.spec.groups))
        ]
        for group, members in enumerate(self._critic_groups):
            wanted_TES = known_TE[..., None] & self._among(members, len(output_BV) // rows.opening_TE.size)
            sequences = self._cut(trajectory.opening_TE, wanted_TES, model.critic.hidden_size)
            arrays = scaled_view_BI, output_BV, target_BV
            sources.append((sequences, self._batcher(CriticBatch, group, hidden_BH, *arrays)))
        metrics = self._run_epochs(sources, rng)

        if not self._still_acts(trajectory):  # The actors would meet that before the next loss does.
            metrics["train_loss"] = np.nan
        model.actor.scaled.observe(input_BI[: advantage_TEN.size])
        model.critic.scaled.observe(view_BI)
        unexplained_N, spread_N = (x_TEN[known_TE].var(axis=0) for x_TEN in (advantage_TEN, return_TEN))
        if known_TE.any() and spread_N.any():
            metrics["train_explained_variance"] = float(1 - unexplained_N.sum() / spread_N.sum())
        return metrics

    def _still_acts(self, trajectory: Trajectory) -> bool:
        obs_ENO, memory_ENM = trajectory.obs_TENO[-1], trajectory.extras["memory"][-1]
        with paddle.no_grad():
            scores = self.behaviour.scores(as_tensor(obs_ENO), opening_step(self.spec, obs_ENO), memory_ENM)
        return bool(np.isfinite(scores.numpy()).all())

    def rehearse(self, trajectory: Trajectory, rng: np.random.Generator) -> Metrics | None:
        if self.model.actor.hidden_size:
            input_BI = paddle.to_tensor(rng.standard_normal((5, self.model.actor.inputs.size), np.float32))
            self.model.actor.calls[0].check_episodes_equal_steps(input_BI, np.array([0, 2, 4, 5]))
        return super().rehearse(trajectory, rng)

    def _inputs(self, rows: Trajectory, trajectory: Trajectory, free_TEN: Flags) -> tuple[Floats, Floats]:
        """The actor's and the critic's, for the round and the row that follows it."""
        critic, (n_rows, n_games, n_agents) = self.model.critic, free_TEN.shape
        assert trajectory.following is not None and trajectory.following.first_memory_ENM is not None
        memory_TENM = np.concatenate(
            [trajectory.extras["memory"], trajectory.following.first_memory_ENM[None]]
        )
        memory_RNM = memory_TENM.reshape(n_rows * n_games, n_agents, memory_TENM.shape[3])
        obs_RNO = rows.obs_TENO.reshape(n_rows * n_games, n_agents, -1)
        own_BI = input_BI = self.behaviour.inputs(obs_RNO, memory_RNM)
        if self.settings.clean_critic and rows.true_obs_TENO is not None and critic.per_agent:
            obs_RNO = rows.true_obs_TENO.reshape(obs_RNO.shape)
            own_BI = self.behaviour.inputs(obs_RNO, memory_RNM)
        if not critic.n_shared:
            return input_BI, own_BI
        shared_RS = (rows.state_TES if self.spec.state_size else obs_RNO).reshape(len(obs_RNO), -1)
        if not critic.per_agent:
            return input_BI, shared_RS
        # A dead agent's critic sees only that it is dead, and learns one value for that.
        shared_BS = (shared_RS[:, None] * free_TEN.reshape(-1, n_agents, 1)).reshape(len(input_BI), -1)
        return input_BI, np.concatenate([shared_BS, own_BI], axis=1)

    def _judge(self, view_BI: Floats, opening_TE: Flags) -> tuple[Floats, Floats]:
        """The critic's outputs at every row, and its hidden state before each."""
        critic, n_streams = self.model.critic, len(self._critic_hidden_SH)
        n_views, size = n_streams // opening_TE.shape[1], critic.hidden_size
        output_BV = np.empty((len(view_BI), self.spec.n_agents // n_views), np.float32)
        hidden_BH = np.zeros((len(view_BI) + n_streams, size), np.float32)
        opening_B = opening_TE.repeat(n_views)
        hidden_BH[:n_streams] = self._critic_hidden_SH * ~opening_B[:n_streams, None]
        for group, members in enumerate(self._critic_groups):
            wanted_TES = np.broadcast_to(self._among(members, n_views), (*opening_TE.shape, n_views))
            packed = self._cut(opening_TE, wanted_TES, size, whole=True).packed()
            start_QH = np.zeros((len(packed.start_Q), size), np.float32)
            first_Q = packed.start_Q < n_streams
            start_QH[first_Q] = hidden_BH[packed.start_Q[first_Q]]
            batch = Batch(
                group, packed.first_row_T, start_QH if size else None, view_BI.take(packed.row_B, 0)
            )
            with paddle.no_grad():
                output, after = self.alg.judged(Tensors(batch))
            output_BV[packed.row_B] = output.numpy()
            if size:
                hidden_BH[packed.row_B + n_streams] = after.numpy()
        hidden_BH = hidden_BH[:-n_streams] * ~opening_B[:, None]
        self._critic_hidden_SH = hidden_BH[-n_streams:].copy()
        return output_BV, hidden_BH

    @staticmethod
    def _among(members: Sequence[int], n_agents: int) -> Flags:
        return np.isin(np.arange(n_agents), members)

    def _cut(self, opening_TE: Flags, wanted_TEN: Flags, hidden_size: int, whole: bool = False) -> Sequences:
        n_rows, _, n_agents = wanted_TEN.shape
        length = (n_rows if whole else self.settings.chunk_length) if hidden_size else 1
        starts_TE = opening_TE | (np.arange(n_rows) % length == 0)[:, None]
        return Sequences.cut(starts_TE.repeat(n_agents, axis=1), wanted_TEN.reshape(n_rows, -1))

    @staticmethod
    def _batcher(kind: Any, group: int, hidden_BH: Floats, *arrays: Array) -> Callable[[Packed], Any]:
        def batch(packed: Packed) -> Any:
            hidden_QH = hidden_BH[packed.start_Q] if hidden_BH.shape[1] else None
            return kind(group, packed.first_row_T, hidden_QH, *(a.take(packed.row_B, axis=0) for a in arrays))

        return batch

    def _policy_source(
        self, group: int, trajectory: Trajectory, input_BI: Floats, advantage_TEN: Floats, free_TEN: Flags
    ) -> _Source:
        """Rows after an agent's last choice, as after its death, are left out."""
        spec, extras, size = self.spec, trajectory.extras, self.model.actor.hidden_size
        wanted_TEN = free_TEN & self._among(spec.groups[group], spec.n_agents)
        if wanted_TEN.any():
            own = advantage_TEN[wanted_TEN]
            advantage_TEN = (advantage_TEN - own.mean()) / (own.std() + np.float32(1e-8))
        action_TENA = (
            trajectory.action_TEN[..., None] == np.arange(spec.n_actions) if spec.discrete else extras["unit"]
        )
        per_row: tuple[Array, ...] = (
            trajectory.mask_TENA,
            action_TENA,
            extras["log_prob"],
            advantage_TEN,
            wanted_TEN,
        )
        hidden_BH, *arrays = (a.reshape(wanted_TEN.size, *a.shape[3:]) for a in (extras["memory"], *per_row))

        rows = self._batcher(PolicyBatch, group, hidden_BH[:, :size], input_BI, *arrays)

        def batcher(packed: Packed) -> PolicyBatch:
            batch = rows(packed)
            return replace(batch, share_B=batch.share_B / np.float32(batch.share_B.sum()))

        return self._cut(trajectory.opening_TE, wanted_TEN, size), batcher

    def _run_epochs(self, sources: Sequence[_Source], rng: np.random.Generator) -> Metrics:
        reported = defaultdict(list)
        for _ in range(self.settings.epochs):
            for sequences, batcher in sources:
                for packed in sequences.minibatches(self.settings.minibatches, rng):
                    for name, value in self.alg.learn(batcher(packed)).items():
                        reported[name].append(value)
        return {name: float(np.mean(values)) for name, values in reported.items()}
