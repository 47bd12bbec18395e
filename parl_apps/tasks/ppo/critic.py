"""The critic of PPO and its kin: what it reads, the advantages that it gives, and its loss.

A view is what it judges from: one for the whole team, or one for each agent. `V` counts its values of a view.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from parl_apps.envs.contract import Array, EnvSpec, Flags, Floats
from parl_apps.nets.any_map_values import AnyMapCritic
from parl_apps.nets.batch import Batch
from parl_apps.nets.inputs import Inputs
from parl_apps.nets.losses import value_loss
from parl_apps.nets.moments import Moments
from parl_apps.nets.returns import advantages
from parl_apps.nets.tensors import as_array
from parl_apps.replay.sequences import Packed, Sequences
from parl_apps.replay.trajectory import Trajectory
from parl_apps.runtime.backend import paddle, parl
from parl_apps.tasks.ppo.network import Network


def packed_fields(packed: Packed, hidden_RNH: Floats, **arrays: Array) -> dict[str, Any]:
    """A batch's fields, an agent a row, from the rows that `packed` names in each `[rows, agents, ...]`."""

    def taken(array: Array, row_R: Array) -> Array:
        return array.take(row_R, axis=0).reshape(-1, *array.shape[2:])

    return {
        "first_row_T": packed.first_row_T * hidden_RNH.shape[1],
        "hidden_QH": taken(hidden_RNH, packed.start_Q) if hidden_RNH.shape[2] else None,
        **{name: taken(array, packed.row_R) for name, array in arrays.items()},
    }


@dataclass(frozen=True)
class Assessed:
    """A round as a critic saw it, before learning from it."""

    advantage_TEN: Floats
    """By GAE, and 0 where not `known_TE`."""
    return_TEN: Floats
    target_TEN: Floats
    """The returns on the scale of the critic's outputs."""
    known_TE: Flags
    """An action was taken, and the next row holds its outcome."""

    @property
    def explained_variance(self) -> float:
        """Of the returns, by the values. It is NaN where they do not vary."""
        if not self.known_TE.any():
            return np.nan
        left, spread = (x[self.known_TE].var(axis=0).sum() for x in (self.advantage_TEN, self.return_TEN))
        return float(1 - left / spread) if spread else np.nan


def assessed(
    rows: Trajectory,
    output_TEN: Floats,
    returns: Moments,
    *,
    gamma: float,
    gae_lambda: float,
    continuing_episode: bool,
) -> Assessed:
    """From a critic's outputs for a round and the row that follows it. `returns` scales them, and learns."""
    known_TE = ~rows.closing_TE[:-1] & ~rows.opening_TE[1:]
    mean_N, std_N = returns.mean_and_std()
    value_TEN = mean_N + std_N * output_TEN
    ended_TE = rows.terminated_TE if continuing_episode else rows.closing_TE
    advantage_TEN = advantages(
        rows.reward_TEN[:-1], value_TEN, known_TE, ended_TE, gamma=gamma, gae_lambda=gae_lambda
    )
    return_TEN = value_TEN[:-1] + advantage_TEN
    returns.observe(return_TEN[known_TE][:, : len(mean_N)])  # One scale may serve a whole team.
    mean_N, std_N = returns.mean_and_std()
    return Assessed(advantage_TEN, return_TEN, (return_TEN - mean_N) / std_N, known_TE)


@dataclass(frozen=True)
class Judged(Assessed):
    _sequences: Sequences
    _by_group: list[dict[str, Floats]]

    def minibatches(self, count: int, rng: np.random.Generator) -> Iterator[Batch]:
        """One pass over the round, for `Critic.loss`: `count` batches for each group's network."""
        for group, arrays in enumerate(self._by_group):
            for packed in self._sequences.minibatches(count, rng):
                yield Batch(group=group, **packed_fields(packed, **arrays))


class Critic(parl.Model):
    """Either one network that gives all agents' values from the state, or one for each group, which gives
    one agent's from what that agent is shown. The keywords are `ppo`'s settings of those names.

    With `unit_types`, the first kind fits any battle of those units.
    """

    def __init__(
        self,
        spec: EnvSpec,
        *,
        central: bool = True,
        agent_specific_state: bool = False,
        hidden_sizes: Sequence[int] = (64,),
        recurrent: bool = False,
        layer_norm: bool = False,
        normalize_obs: bool = False,
        normalize_values: bool = True,
        obs_agent_id: bool = True,
        obs_last_action: bool = False,
        clean_critic: bool = True,
        unit_types: Sequence[str] = (),
        rng: np.random.Generator | None = None,
    ) -> None:
        super().__init__()
        central = central and (spec.n_agents > 1 or bool(unit_types))
        self._inputs, self._is_clean = Inputs.of_groups(spec, obs_last_action, obs_agent_id), clean_critic
        self.n_shared = (spec.state_size or spec.n_agents * spec.obs_shape[0]) * central
        self.per_agent = not central or agent_specific_state or not spec.state_size
        self._groups = spec.groups if self.per_agent else ((0,),)
        n_inputs = self.n_shared + self._inputs.size * self.per_agent
        sizes = (n_inputs, *hidden_sizes, 1) if self.per_agent else _team_sizes(hidden_sizes, spec)
        options: dict[str, Any] = {"recurrent": recurrent and self.per_agent, "layer_norm": layer_norm}
        rng = rng or np.random.default_rng(paddle.randint(2**30).item())
        fits_any_map = bool(unit_types) and not self.per_agent
        self.networks = paddle.nn.LayerList(
            [AnyMapCritic(spec, unit_types, sizes[-2], rng)]
            if fits_any_map
            else [Network(sizes, **options, gain=1.0, rng=rng) for _ in self._groups]
        )
        self.scaled = Moments(n_inputs, active=normalize_obs and not fits_any_map)
        self.returns = Moments(1 if fits_any_map else spec.n_agents, active=normalize_values)
        self.memory_SH: Floats | None = None
        """Its hidden state at the next round's first row, for each view of each game."""

    def forward(self, batch: Batch) -> tuple[paddle.Tensor, Any]:
        """Scaled values, `[B, V]`, and the hidden states."""
        return self.networks[batch.group](batch.input_BI, batch.hidden_QH, batch.array("first_row_T"))

    def loss(self, batch: Batch, *, clip_range: float | None = None) -> paddle.Tensor:
        return value_loss(self(batch)[0], batch.value_BV, batch.return_BV, clip_range=clip_range)

    def judge(
        self,
        trajectory: Trajectory,
        *,
        gamma: float,
        gae_lambda: float,
        chunk_length: int = 16,
        continuing_episode: bool = True,
        last_action_RN: Array | None = None,
    ) -> Judged:
        """Call once for each round, in order. `last_action_RN` is for `obs_last_action`, and takes in the
        row that follows the round."""
        rows = trajectory.with_following()
        view_RNI = self._views(rows, last_action_RN)
        view_BI = view_RNI.reshape(-1, view_RNI.shape[2])
        scaled_RNI = self.scaled.applied(view_BI).reshape(view_RNI.shape)
        self.scaled.observe(view_BI)

        output_RNV, hidden_RNH = self._outputs(scaled_RNI, rows.opening_TE)
        found = assessed(
            rows,
            output_RNV.reshape(rows.reward_TEN.shape),
            self.returns,
            gamma=gamma,
            gae_lambda=gae_lambda,
            continuing_episode=continuing_episode,
        )
        arrays = {
            "hidden_RNH": hidden_RNH,
            "input_BI": scaled_RNI,
            "value_BV": output_RNV,
            "return_BV": found.target_TEN.reshape(-1, *output_RNV.shape[1:]),
        }
        by_group = [
            {name: self._of(group, array) for name, array in arrays.items()} for group in self._groups
        ]
        sequences = Sequences.cut(
            trajectory.opening_TE, found.known_TE, chunk_length if hidden_RNH.size else 1
        )
        return Judged(**vars(found), _sequences=sequences, _by_group=by_group)

    def _of(self, group: Sequence[int], array_RN: Floats) -> Floats:
        return array_RN if len(self._groups) == 1 else array_RN.take(group, axis=1)

    def _views(self, rows: Trajectory, last_action_RN: Array | None) -> Floats:
        spec = self._inputs.spec
        obs_TENO = rows.true_obs_TENO if self._is_clean and rows.true_obs_TENO is not None else rows.obs_TENO
        obs_RNO = obs_TENO.reshape(-1, *obs_TENO.shape[2:])
        shared_R1S = (rows.state_TES if spec.state_size else obs_RNO).reshape(len(obs_RNO), 1, -1)
        if not self.per_agent:
            return shared_R1S
        if self._inputs.last_action and last_action_RN is None:
            raise ValueError("a critic with obs_last_action must be given last_action_RN")
        own_RNI = self._inputs.rows(obs_RNO, last_action_RN).reshape(*obs_RNO.shape[:2], -1)
        if not self.n_shared:
            return own_RNI
        # A dead agent's critic sees only that it is dead, and learns one value for that.
        free_RN1 = rows.has_choice_TEN.reshape(-1, spec.n_agents, 1)
        return np.concatenate([shared_R1S * free_RN1, own_RNI], axis=2)

    def _outputs(self, view_RNI: Floats, opening_TE: Flags) -> tuple[Floats, Floats]:
        """Its values at every row, and its hidden state before each."""
        (n_rows, n_views, _), n_games, size = (
            view_RNI.shape,
            opening_TE.shape[1],
            self.networks[0].hidden_size,
        )
        output_RNV = np.empty((n_rows, n_views, self._inputs.spec.n_agents // n_views), np.float32)
        hidden_RNH = np.zeros((n_rows + n_games, n_views, size), np.float32)
        if self.memory_SH is not None:
            hidden_RNH[:n_games] = (
                self.memory_SH.reshape(n_games, n_views, size) * ~opening_TE[0, :, None, None]
            )
        start_RNH = hidden_RNH.copy()
        packed = Sequences.cut(opening_TE, np.ones_like(opening_TE), len(opening_TE) if size else 1).packed()
        for i, group in enumerate(self._groups):
            fields = packed_fields(packed, self._of(group, start_RNH), input_BI=self._of(group, view_RNI))
            with paddle.no_grad():
                output_BV, hidden_BH = self(Batch(group=i, **fields))
            row_R1, shape = packed.row_R[:, None], (n_rows, len(group), -1)
            output_RNV[row_R1, group] = as_array(output_BV).reshape(shape)
            if size:
                hidden_RNH[row_R1 + n_games, group] = as_array(hidden_BH).reshape(shape)
        hidden_RNH = hidden_RNH[:n_rows] * ~opening_TE.reshape(-1, 1, 1)
        self.memory_SH = hidden_RNH[-n_games:].reshape(n_games * n_views, size).copy()
        return output_RNV, hidden_RNH


def _team_sizes(hidden_sizes: Sequence[int], spec: EnvSpec) -> tuple[int, ...]:
    """It runs once a step, not once an agent, so it can afford twice the width and two layers at least."""
    widths = [2 * width for width in hidden_sizes]
    return spec.state_size, *widths, *widths[: len(widths) == 1], spec.n_agents
