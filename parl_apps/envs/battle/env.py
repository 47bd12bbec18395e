"""The battle simulator as a batched environment: the first army, against its opponents."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from parl_apps.envs.battle.battles import Battles
from parl_apps.envs.battle.compiled import entry
from parl_apps.envs.battle.fitted import Fitted
from parl_apps.envs.battle.heuristic import AttackNearest
from parl_apps.envs.battle.opponents.contract import Commander, Stock
from parl_apps.envs.battle.rivals import RivalEnv
from parl_apps.envs.battle.scene import battle_poses, battle_stage
from parl_apps.envs.contract import Array, Flags, Floats, Seeds, Snapshot, Step
from parl_apps.envs.opponents import OWN_PREFIX, STOCK, in_words
from parl_apps.envs.scene import Stage
from parl_apps.envs.settings import GameSettings
from parl_apps.envs.simulator import uniform
from parl_apps.errors import RunError

_log = logging.getLogger(__name__)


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
        opponents: Sequence[Commander] = (),
        shares: Sequence[float] | None = None,
    ) -> None:
        """`game` gives the battles' settings, and a map file's content as a run stored it.

        Unless `opponents` are given, or `game` names only the stock AI, it cannot be played before `face`.
        """
        name = f"battle:{map_name}"
        game = (game or GameSettings(env=name)).model_copy(
            update={"env": name, "max_episode_steps": max_steps}
        )
        self.battles = battles = Battles(game, n_envs, fitted)
        self.layout, self.units_EU = battles.layouts[0], battles.units_EU
        labels = [opponent.name for opponent in opponents] or game.opponent_labels
        self.spec = replace(
            battles.specs[0],
            title=f"{battles.specs[0].title}, against {in_words(labels)}",
            obeys_seeds=not any(label.startswith(OWN_PREFIX) for label in labels),
        )
        self.face(opponents or [Stock()] * (game.opponent == (STOCK,)), shares)

    def face(self, opponents: Sequence[Commander], shares: Sequence[float] | None = None) -> None:
        """Call before the first reset. Each episode draws one from its seed, in proportion to `shares`."""
        n_envs, share_K = len(self.units_EU), np.array(shares or [1] * len(opponents), float)
        self.opponents, self._edge_K = tuple(opponents), share_K.cumsum() / share_K.sum()
        self._name_K = np.array([opponent.name for opponent in opponents], object)
        self._commanding = [each for each in enumerate(opponents) if not isinstance(each[1], Stock)]
        self.drawn_E = np.zeros(n_envs, np.int64)
        """Each slot's opponent."""
        self._by_agents_K2 = np.array([(True, opponent.by_agents) for opponent in opponents])
        self._hides_K = np.array([getattr(opponent, "hides_state", False) for opponent in opponents], bool)
        memory_size = max((opponent.memory_size for opponent in opponents), default=0)
        self._memory_ENM = np.zeros((n_envs, self.layout.n_enemies, memory_size), np.float32)
        n_kept = self.layout.limit * self._hides_K.any()
        self._past_ETN = np.zeros((n_envs, n_kept, self.layout.n_allies), np.uint8)
        """Our actions so far, where an opponent keeps state that only playing them again can rebuild."""

    def _now(self) -> Step:
        if len(self.opponents) == 1:
            return self.battles.steps[0]
        return Step(**vars(self.battles.steps[0]) | {"opponent_E": self._name_K.take(self.drawn_E).tolist()})

    def reset(self, which_E: Flags, seed_E: Seeds) -> Step:
        if not self.opponents:
            raise RunError(f"{self.spec.title} was opened without its opponents, which `open_game` brings")
        which_E = np.array(which_E, bool).reshape(len(self.drawn_E))
        seed_E = np.array(seed_E, np.uint64).reshape(len(self.drawn_E))
        if len(self.opponents) > 1:
            _draw_opponents(which_E, seed_E, self._edge_K, self.drawn_E)
        for kept in self._kept().values():
            kept[which_E] = 0
        self.battles.reset(which_E, seed_E, self._by_agents_K2.take(self.drawn_E, 0))
        return self._now()

    def step(self, action_EN: Array) -> Step:
        self.battles.act(0, action_EN)
        return self._advance()

    def step_unchecked(self, action_EN: Array) -> Step:
        """For a caller that has just checked the live slots' actions against their masks."""
        self.battles.action_EU[:, : self.layout.n_allies] = action_EN
        return self._advance()

    def _advance(self) -> Step:
        battles, live_E = self.battles, self.battles.live_E
        if self._past_ETN.size:
            slot_R = np.flatnonzero(live_E)
            action_RN = battles.action_EU[slot_R, : self.layout.n_allies]
            self._past_ETN[slot_R, battles.battles_E["steps"][slot_R]] = action_RN
        for number, opponent in self._commanding:
            if np.count_nonzero(chosen_E := live_E & (self.drawn_E == number)):  # quicker than any()
                opponent.command(battles, 1, chosen_E, self._memory_ENM[..., : opponent.memory_size])
        battles.advance(live_E)
        return self._now()

    def observe(self) -> Step:
        """Look at every slot anew, after `units_EU` was changed."""
        self.battles.observe()
        return self._now()

    def close(self) -> None:
        """There is nothing to release."""

    def heuristic(self, within_masks: bool = False) -> AttackNearest:
        return AttackNearest(self.battles, 0, within_masks)

    def draw(self, slot: int) -> NDArray[np.uint8]:
        return self.battles.draw(slot, in_words([self.opponents[self.drawn_E[slot]].name]))

    def _kept(self) -> Snapshot:
        arrays: Snapshot = {"opponents_memory_ENM": self._memory_ENM, "past_ETN": self._past_ETN}
        return {name: array for name, array in arrays.items() if array.size}

    def stage(self, slot: int) -> Stage:
        return battle_stage(self.battles, slot)

    def poses(self, slot: int) -> Floats:
        return battle_poses(self.battles, slot)

    def snapshot(self) -> Snapshot:
        return self.battles.snapshot() | {name: array.copy() for name, array in self._kept().items()}

    def _take(self, snapshot: Snapshot) -> None:
        self.battles.restore(snapshot)
        for name, array in self._kept().items():
            array[...] = snapshot[name]
        if len(self.opponents) > 1:
            seed_E = self.battles.battles_E["seed"].copy()
            _draw_opponents(np.ones(len(seed_E), bool), seed_E, self._edge_K, self.drawn_E)

    def restore(self, snapshot: Snapshot) -> Step:
        if not self._past_ETN.size:
            self._take(snapshot)
            return self._now()
        then_E, then_ETN = self.battles.battles_E.copy(), self._past_ETN.copy()
        self._take(snapshot)
        now_E = self.battles.battles_E
        is_lived_E = (then_E["seed"] == now_E["seed"]) & (then_E["steps"] == now_E["steps"])
        is_lived_E &= (then_ETN == self._past_ETN).all((1, 2))
        is_begun_E = self.battles.live_E & (now_E["steps"] > 0)
        if (unlived_E := is_begun_E & self._hides_K[self.drawn_E] & ~is_lived_E).any():
            self._play_again(unlived_E)
            self._take(snapshot)
        return self._now()

    def _play_again(self, which_E: Flags) -> None:
        """From their starts, each so late that all arrive together. The other slots are left in disorder."""
        battles, past_ETN, enforced = self.battles, self._past_ETN.copy(), self.battles.enforce_masks
        seed_E, steps_E = (battles.battles_E[name].copy() for name in ("seed", "steps"))
        state_ES, every_E = battles.steps[0].state_ES.copy(), np.arange(len(which_E))
        battles.battles_E["terminated"], battles.enforce_masks = True, False
        try:
            for n_left in range(steps_E[which_E].max(), 0, -1):
                self.reset(which_E & (steps_E == n_left), seed_E)
                self.step(past_ETN[every_E, np.maximum(steps_E - n_left, 0)])
        finally:
            battles.enforce_masks = enforced
        strayed_E = which_E & (battles.steps[0].state_ES != state_ES).any(1)
        for drawn in np.unique(self.drawn_E[strayed_E]):
            _log.warning(
                "%s did not play its unfinished battles again as before, so they go on otherwise than they "
                "would have. Let its reset() forget all, and draw its chance from random or np.random",
                self.opponents[drawn].name,
            )


def make(argument: str, n_envs: int, game: GameSettings, training: bool) -> BattleEnv | RivalEnv:
    if game.plays_both_armies:
        return RivalEnv(game, n_envs)
    return BattleEnv(argument, n_envs, game.max_episode_steps, game)
