"""Both armies of a battle as one game of rivals: the first army's agents, and then the second's."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from parl_apps.envs.battle.battles import Battles
from parl_apps.envs.battle.evidence import caveat
from parl_apps.envs.battle.heuristic import AttackNearest
from parl_apps.envs.battle.reward import check_scale
from parl_apps.envs.battle.scene import battle_poses, battle_stage
from parl_apps.envs.contract import Array, EnvSpec, Flags, Floats, Seeds, Snapshot, Step
from parl_apps.envs.opponents import RIVAL, SIDES, in_words
from parl_apps.envs.scene import Stage
from parl_apps.envs.settings import GameSettings


def joined_spec(first: EnvSpec, second: EnvSpec) -> EnvSpec:
    """The shorter observation and mask end in zeros, and the state is the two armies' joined."""
    ranges = first.return_range and second.return_range and (*first.return_range, *second.return_range)
    return replace(
        first,
        title=f"{first.title}, against {in_words([RIVAL])}",
        n_agents=first.n_agents + second.n_agents,
        obs_shape=max(first.obs_shape, second.obs_shape),
        n_actions=max(first.n_actions, second.n_actions),
        state_size=first.state_size + second.state_size,
        headline=f"{SIDES[0]}_win_rate",
        return_range=ranges and (min(ranges), max(ranges)),
        side_N=(SIDES[0],) * first.n_agents + (SIDES[1],) * second.n_agents,
        entities=None,
        hint=caveat(first.name.partition(":")[2]),
    )


@dataclass(frozen=True)
class _BothHeuristics:
    battles: Battles
    memory_size = AttackNearest.memory_size
    reads_true_state = True

    def act(self, step: Step, memory_ENM: Floats, rng: np.random.Generator) -> tuple[Array, Floats]:
        answers = [
            AttackNearest(self.battles, army).act(self.battles.steps[army], memory_ENM[:, agents], rng)
            for army, agents in enumerate(self.battles.armies)
        ]
        action_EN, memory_ENM = (np.concatenate(pair, axis=1) for pair in zip(*answers, strict=True))
        return action_EN, memory_ENM


class RivalEnv:
    """Each army sees, acts and is paid as it would be alone on the first army's side."""

    def __init__(self, game: GameSettings, n_envs: int) -> None:
        self.battles = battles = Battles(game, n_envs)
        check_scale(battles.frailest(0), battles.reward)
        self.spec = spec = joined_spec(*battles.specs)
        self._obs_ENO = np.zeros((n_envs, spec.n_agents, *spec.obs_shape), np.float32)
        self._mask_ENA = np.zeros((n_envs, spec.n_agents, spec.n_actions), bool)
        self._return_2E = np.zeros((2, n_envs))

    def _now(self) -> Step:
        teams: Sequence[Step] = self.battles.steps
        for team, agents in zip(teams, self.battles.armies, strict=True):
            self._obs_ENO[:, agents, : team.obs_ENO.shape[2]] = team.obs_ENO
            self._mask_ENA[:, agents, : team.mask_ENA.shape[2]] = team.mask_ENA
        wins = {
            f"{side}_win_rate": team.measures["win_rate"] for side, team in zip(SIDES, teams, strict=True)
        }
        return replace(
            teams[0],
            obs_ENO=self._obs_ENO,
            state_ES=np.hstack([team.state_ES for team in teams]),
            mask_ENA=self._mask_ENA,
            reward_EN=np.hstack([team.reward_EN for team in teams]),
            measures=wins | {f"{side}_return": self._return_2E[army] for army, side in enumerate(SIDES)},
        )

    def reset(self, which_E: Flags, seed_E: Seeds) -> Step:
        which_E = np.array(which_E, bool)
        self.battles.reset(which_E, seed_E, (True, True))
        self._return_2E[:, which_E] = 0
        return self._now()

    def step(self, action_EN: Array) -> Step:
        battles = self.battles
        for army, own_EN in enumerate(np.split(np.asarray(action_EN), [battles.armies[1].start], axis=1)):
            battles.act(army, own_EN)
        battles.advance()
        self._return_2E += [team.reward_EN[:, 0] for team in battles.steps]
        return self._now()

    def close(self) -> None:
        """There is nothing to release."""

    def heuristic(self) -> _BothHeuristics:
        return _BothHeuristics(self.battles)

    def draw(self, slot: int) -> NDArray[np.uint8]:
        return self.battles.draw(slot, in_words([RIVAL]))

    def stage(self, slot: int) -> Stage:
        return battle_stage(self.battles, slot, as_rivals=True)

    def poses(self, slot: int) -> Floats:
        return battle_poses(self.battles, slot, as_rivals=True)

    def snapshot(self) -> Snapshot:
        return self.battles.snapshot() | {"return_2E": self._return_2E.copy()}

    def restore(self, snapshot: Snapshot) -> Step:
        self.battles.restore(snapshot)
        self._return_2E[...] = snapshot["return_2E"]
        return self._now()
