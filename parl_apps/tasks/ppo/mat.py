"""MAT (Wen et al., 2022): PPO on a transformer, whose agents choose in turn and see the earlier choices."""

from dataclasses import dataclass

import numpy as np

from parl_apps.envs.contract import Array, EnvSpec, Floats, Step
from parl_apps.errors import UserError
from parl_apps.nets.batch import Batch
from parl_apps.nets.losses import value_loss
from parl_apps.nets.tensors import as_array, as_tensor
from parl_apps.nets.trainable import Trainable, training_mode
from parl_apps.replay.sequences import Sequences
from parl_apps.replay.trajectory import Trajectory
from parl_apps.runtime.backend import paddle
from parl_apps.tasks.base.algorithm import Algorithm, Loss
from parl_apps.tasks.base.contract import Extras
from parl_apps.tasks.base.metrics import Metrics
from parl_apps.tasks.base.plugins import make_algorithm
from parl_apps.tasks.base.recurrent import with_gradient
from parl_apps.tasks.ppo.agent import PolicyLearner, PPOBehaviour, Turn, Updates, by_row, policy_arrays
from parl_apps.tasks.ppo.algorithm import Values, likelihood, policy_loss
from parl_apps.tasks.ppo.critic import assessed
from parl_apps.tasks.ppo.settings import PPOSettings
from parl_apps.tasks.ppo.transformer import MATModel, Transformer


class MATBehaviour(PPOBehaviour):
    def __init__(self, settings: PPOSettings, spec: EnvSpec, model: Transformer | None = None) -> None:
        model = model or Transformer(settings, spec, np.random.default_rng(settings.seed))
        super().__init__(settings, spec, model)

    def _in_turn(
        self, code_BH: paddle.Tensor, step: Step, rng: np.random.Generator | None
    ) -> tuple[Floats, list[tuple[Array, Array, Extras]]]:
        """The actions as the decoder reads them, and each agent's draw."""
        n_games, n_agents, n_actions = step.mask_ENA.shape
        action_ENA, draws = np.zeros((n_games, n_agents, n_actions), np.float32), []
        code_ENH = as_array(code_BH).reshape(n_games, n_agents, -1)
        for n in range(n_agents):
            own, so_far_BH = slice(n, n + 1), code_ENH[:, : n + 1].reshape(n_games * (n + 1), -1)
            with paddle.no_grad():
                output_BA = as_array(self.model.decode(as_tensor(so_far_BH), action_ENA[:, : n + 1]))
            draws.append(self.draw(output_BA[n :: n + 1, None], step.mask_ENA, rng, own))
            action, last, _ = draws[-1]
            if self._spec.discrete:
                action_ENA[:, own] = action[..., None] == np.arange(n_actions)
            else:
                action_ENA[:, own] = last * step.mask_ENA[:, own]
        return action_ENA, draws

    def act(
        self, step: Step, memory_ENM: Floats, rng: np.random.Generator, exploration: float | None
    ) -> tuple[Array, Floats, Extras]:
        with paddle.no_grad():
            code_BH = self.model.encode(self.model.scaled(as_tensor(self.inputs(step.obs_ENO, memory_ENM))))
        _, draws = self._in_turn(code_BH, step, None if exploration is None else rng)
        actions, lasts, extras = zip(*draws, strict=True)
        joined = {name: np.concatenate([each[name] for each in extras], axis=1) for name in extras[0]}
        next_ENM = np.concatenate(lasts, axis=1, dtype=np.float32)[..., : self.memory_size]
        return np.concatenate(actions, axis=1), next_ENM, {**joined, "memory": memory_ENM}

    def scores(self, obs_ENO: paddle.Tensor, step: Step, memory_ENM: Floats) -> paddle.Tensor:
        """Each agent's, after the earlier ones have taken their best."""
        input_BI = with_gradient(obs_ENO, self.inputs(step.obs_ENO, memory_ENM))
        code_BH = self.model.encode(self.model.scaled(input_BI))
        action_ENA, _ = self._in_turn(code_BH, step, None)
        output_ENA = self.model.decode(code_BH, action_ENA).reshape(step.mask_ENA.shape)
        return output_ENA if self._spec.discrete else output_ENA.clip(-1, 1)

    def for_inference(self, spec: EnvSpec) -> tuple[paddle.nn.Layer, dict[str, tuple[int, ...]]]:
        raise UserError(
            "MAT's agents choose one after another, which an exported model cannot do; "
            "play it with api.load_policy"
        )


@dataclass(slots=True)
class MATValues(Values):
    value_BV: paddle.Tensor


class MAT(Algorithm):
    """One loss trains the policy and the critic, since they share the encoder."""

    spec: EnvSpec

    def __init__(self, model: MATModel, settings: PPOSettings, spec: EnvSpec) -> None:
        super().__init__(model, settings, spec)
        self.network = Trainable(model, settings)

    def values(self, batch: Batch) -> MATValues:
        actor, spec = self.model.actor, self.spec
        action_BA = batch.array("action_BA").clip(-1, 1) * batch.array("mask_BA")  # as the game took them
        with training_mode(self.model):
            code_BH = actor.encode(batch.input_BI)
            output_BA = actor.decode(code_BH, action_BA.reshape(-1, spec.n_agents, spec.n_actions))
            value_BV = self.model.critic(code_BH)
        return MATValues(output_BA, *likelihood(output_BA, actor, batch, spec), value_BV)

    def loss(self, batch: Batch, values: MATValues) -> Loss:
        loss, metrics = policy_loss(batch, values, self.settings)
        clip_range = self.settings.value_clip_range
        critic_loss = value_loss(values.value_BV, batch.value_BV, batch.return_BV, clip_range=clip_range)
        return loss + critic_loss, metrics | {"critic_loss": critic_loss}

    def learn(self, batch: Batch) -> Metrics:
        return self._minimize(self.loss(batch, self.values(batch)), self.network)


class MATAgent(PolicyLearner):
    alg: MAT

    def __init__(self, settings: PPOSettings, spec: EnvSpec) -> None:
        algorithm = make_algorithm(MAT, MATModel(settings, spec), settings, spec)
        super().__init__(MATBehaviour(settings, spec, algorithm.model.actor), settings, spec, algorithm)

    def learn(self, trajectory: Trajectory, rng: np.random.Generator) -> Metrics:
        settings, model, rows = self.settings, self.model, trajectory.with_following()
        input_BI = self.behaviour.inputs(by_row(rows.obs_TENO), self._memories(trajectory))
        scaled_BI = model.actor.scaled.applied(input_BI)
        with paddle.no_grad():
            output_TEN = as_array(model.critic(model.actor.encode(as_tensor(scaled_BI))))
        output_TEN = output_TEN.reshape(rows.reward_TEN.shape)
        how = settings.model_dump(include={"gamma", "gae_lambda", "continuing_episode"})
        found = assessed(rows, output_TEN, model.returns, **how)

        wanted_TEN = trajectory.has_choice_TEN & found.known_TE[..., None]
        arrays = policy_arrays(trajectory, found.advantage_TEN, wanted_TEN) | {
            "input_BI": scaled_BI.reshape(-1, self.spec.n_agents, scaled_BI.shape[1]),
            "value_BV": by_row(output_TEN)[..., None],
            "return_BV": by_row(found.target_TEN)[..., None],
        }
        no_memory_RNH = by_row(output_TEN)[..., None][..., :0]
        turn = Turn(0, Sequences.cut(trajectory.opening_TE, wanted_TEN.max(axis=2), 1), no_memory_RNH, arrays)

        def updates() -> Updates:
            for _ in range(settings.epochs):
                yield from ((self.alg.learn, batch) for batch in turn.minibatches(settings.minibatches, rng))

        metrics = self._made(updates(), trajectory)
        model.actor.scaled.observe(input_BI[: wanted_TEN.size])
        return metrics | {"train_explained_variance": found.explained_variance}
