"""The battle simulator as a batched environment: the first army, against its opponents."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from parl_apps.envs.battle.battles import Battles
from parl_apps.envs.battle.compiled import entry
from parl_apps.envs.battle.fitted import Fitted
from parl_apps.envs.battle.heuristic import AttackNearest
from parl_apps.envs.battle.opponents.contract import Commander, Stock
from parl_apps.envs.contract import Array, Flags, Seeds, Snapshot, Step
from parl_apps.envs.settings import GameSettings
from parl_apps.envs.simulator import uniform


@entry
def _draw_opponents(which_E: Array, seed_E: Array, edge_K: Array, drawn_E: Array) -> None:
    for env in range(len(drawn_E)):
        if which_E[env]:
            share, drawn_E[env] = uniform(seed_E[env], 0), 0  # A battle's own draws begin at 1.
            while drawn_E[env] < len(edge_K) - 1 and share >= edge_K[drawn_E[env]]:
                drawn_E[env] += 1


class BattleEnv:
    def __init__(
        self,
        map_name: str,
        n_envs: int,
        max_steps: int | None = None,
        game: GameSettings | None = None,
        fitted: Fitted | None = None,
        opponents: Sequence[Commander] = (Stock(),),
        shares: Sequence[float] | None = None,
    ) -> None:
        """`game` gives the battles' settings, and a map file's content as a run stored it.

        Each episode draws one of `opponents` from its seed, in proportion to `shares`.
        """
        name = f"battle:{map_name}"
        game = (game or GameSettings(env=name)).model_copy(
            update={"env": name, "max_episode_steps": max_steps}
        )
        self.battles = battles = Battles(game, n_envs, fitted)
        self.spec, self.layout, self.units_EU = battles.specs[0], battles.layouts[0], battles.units_EU
        self.face(opponents, shares)

    def face(self, opponents: Sequence[Commander], shares: Sequence[float] | None = None) -> None:
        """Call before the first reset."""
        n_envs, share_K = len(self.units_EU), np.array(shares or [1] * len(opponents), float)
        self.opponents, self._edge_K = tuple(opponents), share_K.cumsum() / share_K.sum()
        self.drawn_E = np.zeros(n_envs, np.int64)
        """Each slot's opponent."""
        self._by_agents_K2 = np.array([(True, opponent.by_agents) for opponent in opponents])
        memory_size = max(opponent.memory_size for opponent in opponents)
        self._memory_ENM = np.zeros((n_envs, self.layout.n_enemies, memory_size), np.float32)

    def reset(self, which_E: Flags, seed_E: Seeds) -> Step:
        which_E = np.array(which_E, bool).reshape(len(self.drawn_E))
        seed_E = np.array(seed_E, np.uint64).reshape(len(self.drawn_E))
        if len(self.opponents) > 1:
            _draw_opponents(which_E, seed_E, self._edge_K, self.drawn_E)
        self._memory_ENM[which_E] = 0
        self.battles.reset(which_E, seed_E, self._by_agents_K2[self.drawn_E])
        return self.battles.steps[0]

    def step(self, action_EN: Array) -> Step:
        battles = self.battles
        battles.act(0, action_EN)
        for number, opponent in enumerate(self.opponents):
            if (
                not isinstance(opponent, Stock)
                and (chosen_E := battles.live_E & (self.drawn_E == number)).any()
            ):
                opponent.command(battles, 1, chosen_E, self._memory_ENM[..., : opponent.memory_size])
        battles.advance()
        return battles.steps[0]

    def observe(self) -> Step:
        """Look at every slot anew, after `units_EU` was changed."""
        self.battles.observe()
        return self.battles.steps[0]

    def close(self) -> None:
        """There is nothing to release."""

    def heuristic(self, within_masks: bool = False) -> AttackNearest:
        return AttackNearest(self.battles, 0, within_masks)

    def draw(self, slot: int) -> NDArray[np.uint8]:
        return self.battles.draw(slot)

    def snapshot(self) -> Snapshot:
        memory = {"opponents_memory_ENM": self._memory_ENM.copy()} if self._memory_ENM.size else {}
        return self.battles.snapshot() | memory

    def restore(self, snapshot: Snapshot) -> Step:
        self.battles.restore(snapshot)
        if self._memory_ENM.size:
            self._memory_ENM[...] = snapshot["opponents_memory_ENM"]
        if len(self.opponents) > 1:
            seed_E = self.battles.battles_E["seed"].copy()
            _draw_opponents(np.ones(len(seed_E), bool), seed_E, self._edge_K, self.drawn_E)
        return self.battles.steps[0]


def make(argument: str, n_envs: int, game: GameSettings, training: bool) -> BattleEnv:
    return BattleEnv(argument, n_envs, game.max_episode_steps, game)
