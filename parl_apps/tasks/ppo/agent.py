"""PPO's Agent: drawing actions, and turning a round into minibatches."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from parl_apps.envs.contract import Array, EnvSpec, Flags, Floats, Step
from parl_apps.nets.batch import Batch
from parl_apps.nets.bounded import ActionBounds, Bounded
from parl_apps.nets.tensors import as_array, as_tensor
from parl_apps.replay.sequences import Packed, Sequences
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

Updates = Iterator[tuple[Callable[[Batch], Metrics], Batch]]
"""A round's optimiser steps in order: the Algorithm's method for each, and its minibatch."""


class _Exported(paddle.nn.Layer):
    def __init__(self, actor: Actor, bounds: ActionBounds | None) -> None:
        super().__init__()
        self.actor, self.bounded = actor, None if bounds is None else Bounded(paddle.nn.Identity(), bounds)

    def forward(self, inputs: paddle.Tensor, second: Any = None, third: Any = None) -> Any:
        hidden, hears_BN = self.actor.policies[0].call.exported_arguments(second, third)
        output_BA, hidden = self.actor(inputs, hidden, hears_BN, checked=False)
        output_BA = output_BA if self.bounded is None else self.bounded(output_BA)
        return output_BA if hidden is None else (output_BA, hidden)


class PPOBehaviour(Behaviour):
    """An agent's memory is its hidden state, then its last action if that is an input: a choice plus one."""

    def __init__(self, settings: PPOSettings, spec: EnvSpec, model: Any = None) -> None:
        self.model = model or Actor(settings, spec, np.random.default_rng(settings.seed))
        self._spec, self._bounds = spec, None if spec.discrete else ActionBounds(spec)
        n_last = 1 if spec.discrete else spec.n_actions
        self.memory_size = self.model.hidden_size + n_last * settings.obs_last_action

    def last_actions(self, memory_RNM: Floats) -> Array:
        last_RNA = memory_RNM[..., self.model.hidden_size :]
        return last_RNA.astype(np.int64) - 1 if self._spec.discrete else last_RNA

    def having_taken(self, action_EN: Array, memory_ENM: Floats) -> Floats:
        if self.memory_size == (size := self.model.hidden_size):
            return memory_ENM
        last_ENA = self._bounds.to_unit(action_EN) if self._bounds else action_EN[..., None] + 1
        return np.concatenate([memory_ENM[..., :size], last_ENA], axis=2, dtype=np.float32)

    def inputs(self, obs_RNO: Floats, memory_RNM: Floats) -> Floats:
        return self.model.inputs.rows(obs_RNO, self.last_actions(memory_RNM))

    def _forward(self, input_BI: paddle.Tensor, step: Step, memory_ENM: Floats) -> tuple[paddle.Tensor, Any]:
        size = self.model.hidden_size
        hears_BN = self.model.policies[0].call.hears(step.obs_ENO, step.mask_ENA)
        hidden_BH = as_tensor(memory_ENM[..., :size].reshape(-1, size)) if size else None
        return self.model(input_BI, hidden_BH, hears_BN)

    def scores(self, obs_ENO: paddle.Tensor, step: Step, memory_ENM: Floats) -> paddle.Tensor:
        input_BI = with_gradient(obs_ENO, self.inputs(step.obs_ENO, memory_ENM))
        output_ENA = self._forward(input_BI, step, memory_ENM)[0].reshape(step.mask_ENA.shape)
        return output_ENA if self._spec.discrete else output_ENA.clip(-1, 1)

    def act(
        self, step: Step, memory_ENM: Floats, rng: np.random.Generator, exploration: float | None
    ) -> tuple[Array, Floats, Extras]:
        with paddle.no_grad():
            input_BI = as_tensor(self.inputs(step.obs_ENO, memory_ENM))
            output_BA, hidden_BH = self._forward(input_BI, step, memory_ENM)
        output_ENA = as_array(output_BA).reshape(step.mask_ENA.shape)
        action_EN, last_ENA, extras = self.draw(
            output_ENA, step.mask_ENA, None if exploration is None else rng
        )
        next_ENM, size = np.empty_like(memory_ENM), self.model.hidden_size
        if size:
            next_ENM[..., :size] = as_array(hidden_BH).reshape(*memory_ENM.shape[:2], size)
        if self.memory_size > size:
            next_ENM[..., size:] = last_ENA
        return action_EN, next_ENM, {**extras, "memory": memory_ENM}

    def draw(
        self,
        output_ENA: Floats,
        mask_ENA: Flags,
        rng: np.random.Generator | None,
        agents: slice = slice(None),
    ) -> tuple[Array, Array, Extras]:
        """For the agents whose outputs these are: their actions, what they remember of those, and extras."""
        if self._bounds is None:
            return self._choose(output_ENA, mask_ENA[:, agents], rng)
        return self._steer(output_ENA, mask_ENA[:, agents], rng, agents)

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
        self, mean_ENA: Floats, mask_ENA: Flags, rng: np.random.Generator | None, agents: slice
    ) -> tuple[Array, Array, Extras]:
        assert self._bounds is not None
        unit_ENA, extras = mean_ENA, {}
        if rng is not None:
            log_std_NA = self.model.log_std_NA()[agents]
            noise_ENA = rng.standard_normal(mean_ENA.shape, np.float32)
            unit_ENA = np.add(mean_ENA, np.exp(log_std_NA) * noise_ENA)
            surprise_ENA = noise_ENA**2 / 2 + log_std_NA + np.float32(np.log(2 * np.pi) / 2)
            extras = {"unit": unit_ENA, "log_prob": -(surprise_ENA * mask_ENA).sum(axis=2)}
        return self._bounds.from_unit(unit_ENA), unit_ENA.clip(-1, 1), extras

    def for_inference(self, spec: EnvSpec) -> tuple[paddle.nn.Layer, dict[str, tuple[int, ...]]]:
        shapes = self.model.policies[0].call.exported_shapes(self.model.inputs.size)
        return _Exported(self.model, self._bounds), shapes


def by_row(array_TE: Array) -> Array:
    return array_TE.reshape(len(array_TE) * array_TE.shape[1], *array_TE.shape[2:])


def policy_arrays(
    trajectory: Trajectory, advantage_TEN: Floats, wanted_TEN: Flags, agents: Any = slice(None)
) -> dict[str, Array]:
    """What `policy_loss` reads of these agents, by row. Advantages are standardised over the wanted ones."""
    standard_TEN, extras = np.zeros_like(advantage_TEN), trajectory.extras
    if len(own := advantage_TEN[wanted_TEN]):
        standard_TEN[wanted_TEN] = (own - own.mean()) / (own.std() + np.float32(1e-8))
    arrays = {
        "mask_BA": trajectory.mask_TENA,
        "action_BA": extras.get("unit", trajectory.chosen_TEN),
        "log_prob_B": extras["log_prob"],
        "advantage_B": standard_TEN,
        "share_B": wanted_TEN,
    }
    arrays = {name: np.ascontiguousarray(by_row(array)[:, agents]) for name, array in arrays.items()}
    if "unit" not in extras:
        one_hot_AA = np.eye(trajectory.mask_TENA.shape[3], dtype=np.float32)
        arrays["action_BA"] = one_hot_AA.take(arrays["action_BA"], axis=0)
    return arrays


@dataclass(frozen=True)
class Turn:
    """What one group's weights learn from in a round. Each array is `[rows, agents, ...]`."""

    group: int
    sequences: Sequences
    hidden_RNH: Floats
    arrays: dict[str, Array]

    def batch(self, packed: Packed) -> Batch:
        fields = packed_fields(packed, self.hidden_RNH, **self.arrays)
        fields["share_B"] = fields["share_B"] / np.float32(fields["share_B"].sum())
        return Batch(group=self.group, **fields)

    def minibatches(self, count: int, rng: np.random.Generator) -> Iterator[Batch]:
        """One pass."""
        return map(self.batch, self.sequences.minibatches(count, rng))


@dataclass(frozen=True)
class Round:
    trajectory: Trajectory
    judged: Judged
    given: dict[str, Array]
    """What the actor's networks read, by row."""


class PolicyLearner(OnPolicyLearner):
    """What PPO, HAPPO and MAT share."""

    behaviour: PPOBehaviour

    def __init__(self, behaviour: PPOBehaviour, settings: PPOSettings, spec: EnvSpec, algorithm: Any) -> None:
        super().__init__(behaviour, settings, spec, algorithm)
        self.lag = settings.weight_lag

    def _memories(self, trajectory: Trajectory) -> Floats:
        """At each row of the round, and at the one that follows."""
        assert trajectory.following is not None and trajectory.following.first_memory_ENM is not None
        return np.concatenate([by_row(trajectory.extras["memory"]), trajectory.following.first_memory_ENM])

    def _made(self, updates: Updates, trajectory: Trajectory) -> Metrics:
        """Makes each update before asking for the next. Gives the mean of all that they report."""
        reported = defaultdict(list)
        for learn, batch in updates:
            for name, value in learn(batch).items():
                reported[name].append(value)
            self._note_unread(batch)
        metrics = {name: float(np.mean(values)) for name, values in reported.items()}
        if not self._still_acts(trajectory):  # The actors would meet that before the next loss does.
            metrics["train_loss"] = np.nan
        return metrics

    def _still_acts(self, trajectory: Trajectory) -> bool:
        obs_ENO, memory_ENM = trajectory.obs_TENO[-1], trajectory.extras["memory"][-1]
        with paddle.no_grad(), np.errstate(invalid="ignore"):
            scores = self.behaviour.scores(as_tensor(obs_ENO), opening_step(self.spec, obs_ENO), memory_ENM)
        return bool(np.isfinite(scores.numpy()).all())


class PPOAgent(PolicyLearner):
    alg: PPO

    def __init__(self, settings: PPOSettings, spec: EnvSpec) -> None:
        algorithm = make_algorithm(PPO, PPOModel(settings, spec), settings, spec)
        super().__init__(PPOBehaviour(settings, spec, algorithm.model.actor), settings, spec, algorithm)

    def learn(self, trajectory: Trajectory, rng: np.random.Generator) -> Metrics:
        settings, actor = self.settings, self.model.actor
        judged = self.model.critic.judge(
            trajectory,
            gamma=settings.gamma,
            gae_lambda=settings.gae_lambda,
            chunk_length=settings.chunk_length,
            continuing_episode=settings.continuing_episode,
            last_action_RN=self.behaviour.last_actions(self._memories(trajectory)),
        )
        obs_RNO = by_row(trajectory.obs_TENO)
        input_BI = self.behaviour.inputs(obs_RNO, by_row(trajectory.extras["memory"]))
        given = {"input_BI": actor.scaled.applied(input_BI)}
        if (hears_BN := actor.policies[0].call.hears(obs_RNO, by_row(trajectory.mask_TENA))) is not None:
            given["hears_BN"] = as_array(hears_BN)
        given = {name: x.reshape(*obs_RNO.shape[:2], -1) for name, x in given.items()}
        metrics = self._made(self._updates(Round(trajectory, judged, given), rng), trajectory)
        actor.scaled.observe(input_BI)
        return metrics | {"train_explained_variance": judged.explained_variance}

    def _updates(self, played: Round, rng: np.random.Generator) -> Updates:
        count = self.settings.minibatches
        turns = [self._turn(group, members, played) for group, members in enumerate(self.model.actor.groups)]
        for _ in range(self.settings.epochs):
            for turn in turns:
                yield from ((self.alg.learn, batch) for batch in turn.minibatches(count, rng))
            yield from ((self.alg.learn_values, batch) for batch in played.judged.minibatches(count, rng))

    def _turn(self, group: int, learners: Sequence[int], played: Round) -> Turn:
        """Agents with no choice are in it with no weight. So are the other agents, wherever a network or a
        user's loss could read them."""
        trajectory, actor, n_agents = played.trajectory, self.model.actor, self.spec.n_agents
        is_learner_N = np.isin(np.arange(n_agents), learners)
        wanted_TEN = trajectory.has_choice_TEN & played.judged.known_TE[..., None] & is_learner_N
        is_whole = actor.mixes_rows or self.settings.algorithm or len(learners) == n_agents
        agents = slice(None) if is_whole else list(learners)
        arrays = {name: np.ascontiguousarray(array[:, agents]) for name, array in played.given.items()}
        arrays |= policy_arrays(trajectory, played.judged.advantage_TEN, wanted_TEN, agents)
        hidden_RNH = np.ascontiguousarray(by_row(trajectory.extras["memory"])[:, agents, : actor.hidden_size])
        length = self.settings.chunk_length if actor.hidden_size else 1
        sequences = Sequences.cut(trajectory.opening_TE, wanted_TEN.max(axis=2), length)
        return Turn(group, sequences, hidden_RNH, arrays)

    def faults(self, rng: np.random.Generator) -> Iterator[str]:
        actor = self.model.actor
        return actor.policies[0].call.faults(self.spec.n_agents, actor.inputs.size, rng)
