"""The battle simulator as a batched environment: one army, against its opponents."""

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
from parl_apps.envs.battle.reward import check_scale
from parl_apps.envs.battle.rivals import RivalEnv
from parl_apps.envs.battle.scene import battle_poses, battle_stage
from parl_apps.envs.contract import Array, Flags, Floats, Seeds, Snapshot, Step
from parl_apps.envs.opponents import OWN_PREFIX, RIVAL, STOCK, in_words
from parl_apps.envs.scene import Stage
from parl_apps.envs.settings import GameSettings
from parl_apps.envs.simulator import uniform
from parl_apps.errors import RunError, UserError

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
        self.army = army = game.own_army
        check_scale(battles.frailest(1 - army), battles.reward)
        self.layout, self.units_EU = battles.layouts[army], battles.units_EU
        labels = [opponent.name for opponent in opponents] or game.opponent_labels
        self.spec = replace(
            battles.specs[army],
            title=f"{battles.specs[army].title}{', as its enemies' * army}, against {in_words(labels)}",
            obeys_seeds=not any(label.startswith(OWN_PREFIX) for label in labels),
        )
        self.face(opponents or [Stock()] * (game.opponent == (STOCK,)), shares)

    def face(self, opponents: Sequence[Commander], shares: Sequence[float] | None = None) -> None:
        """Call before the first reset. Each episode draws one from its seed, in proportion to `shares`."""
        n_envs, self.opponents = len(self.units_EU), tuple(opponents)
        self.draw_by(shares or [1] * len(opponents))
        self._name_K = np.array([opponent.name for opponent in opponents], object)
        self._commanding = [each for each in enumerate(opponents) if not isinstance(each[1], Stock)]
        self.drawn_E = np.zeros(n_envs, np.int64)
        """Each slot's opponent."""
        self._by_agents_K2 = np.array([(True, each.by_agents)[:: 1 - 2 * self.army] for each in opponents])
        self._hides_K = np.array([getattr(opponent, "hides_state", False) for opponent in opponents], bool)
        memory_size = max((opponent.memory_size for opponent in opponents), default=0)
        self._memory_ENM = np.zeros((n_envs, self.layout.n_enemies, memory_size), np.float32)
        n_kept = self.layout.limit * self._hides_K.any()
        self._past_ETN = np.zeros((n_envs, n_kept, self.layout.n_allies), np.uint8)
        """Our actions so far, where an opponent keeps state that only playing them again can rebuild."""

    def draw_by(self, shares: Sequence[float]) -> None:
        """The battles that have begun keep their opponents."""
        total_K = np.cumsum(shares, dtype=float)
        self._edge_K = total_K / total_K[-1:]

    def _now(self) -> Step:
        own = self.battles.steps[self.army]
        if len(self.opponents) == 1:
            return own
        return Step(**vars(own) | {"opponent_E": self._name_K.take(self.drawn_E).tolist()})

    def reset(self, which_E: Flags, seed_E: Seeds) -> Step:
        if not self.opponents:
            raise RunError(f"{self.spec.title} was opened without its opponents, which `open_game` brings")
        which_E = np.array(which_E, bool).reshape(len(self.drawn_E))
        seed_E = np.array(seed_E, np.uint64).reshape(len(self.drawn_E))
        if len(self.opponents) > 1:
            _draw_opponents(which_E, seed_E, self._edge_K, self.drawn_E)
        return self._start(which_E, seed_E)

    def _start(self, which_E: Flags, seed_E: Seeds) -> Step:
        self._memory_ENM[which_E] = self._past_ETN[which_E] = 0
        self.battles.reset(which_E, seed_E, self._by_agents_K2.take(self.drawn_E, 0))
        return self._now()

    def step(self, action_EN: Array) -> Step:
        self.battles.act(self.army, action_EN)
        return self._advance()

    def step_unchecked(self, action_EN: Array) -> Step:
        """For a caller that has just checked the live slots' actions against their masks."""
        self.battles.action_EU[:, self.battles.armies[self.army]] = action_EN
        return self._advance()

    def _advance(self) -> Step:
        battles, live_E = self.battles, self.battles.live_E
        if self._past_ETN.size:
            slot_R = np.flatnonzero(live_E)
            action_RN = battles.action_EU[slot_R, battles.armies[self.army]]
            self._past_ETN[slot_R, battles.battles_E["steps"][slot_R]] = action_RN
        for number, opponent in self._commanding:
            if np.count_nonzero(chosen_E := live_E & (self.drawn_E == number)):  # quicker than any()
                memory_ENM = self._memory_ENM[..., : opponent.memory_size]
                opponent.command(battles, 1 - self.army, chosen_E, memory_ENM)
        battles.advance(live_E)
        return self._now()

    def observe(self) -> Step:
        """Look at every slot anew, after `units_EU` was changed."""
        self.battles.observe()
        return self._now()

    def close(self) -> None:
        """There is nothing to release."""

    def heuristic(self, within_masks: bool = False) -> AttackNearest:
        return AttackNearest(self.battles, self.army, within_masks)

    def draw(self, slot: int) -> NDArray[np.uint8]:
        return self.battles.draw(slot, in_words([self.opponents[self.drawn_E[slot]].name]), self.army)

    def _kept(self) -> Snapshot:
        arrays: Snapshot = {"opponents_memory_ENM": self._memory_ENM, "past_ETN": self._past_ETN}
        arrays |= {"drawn_E": self.drawn_E} if len(self.opponents) > 1 else {}
        return {name: array for name, array in arrays.items() if array.size}

    def stage(self, slot: int) -> Stage:
        return battle_stage(self.battles, slot, self.army)

    def poses(self, slot: int) -> Floats:
        return battle_poses(self.battles, slot, self.army)

    def snapshot(self) -> Snapshot:
        return self.battles.snapshot() | {name: array.copy() for name, array in self._kept().items()}

    def _take(self, snapshot: Snapshot) -> None:
        self.battles.restore(snapshot)
        for name, array in self._kept().items():
            array[...] = snapshot[name]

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
        state_ES, every_E = battles.steps[self.army].state_ES.copy(), np.arange(len(which_E))
        battles.battles_E["terminated"], battles.enforce_masks = True, False
        try:
            for n_left in range(steps_E[which_E].max(), 0, -1):
                self._start(which_E & (steps_E == n_left), seed_E)
                self.step(past_ETN[every_E, np.maximum(steps_E - n_left, 0)])
        finally:
            battles.enforce_masks = enforced
        strayed_E = which_E & (battles.steps[self.army].state_ES != state_ES).any(1)
        for drawn in np.unique(self.drawn_E[strayed_E]):
            _log.warning(
                "%s did not play its unfinished battles again as before, so they go on otherwise than they "
                "would have. Let its reset() forget all, and draw its chance from random or np.random",
                self.opponents[drawn].name,
            )


def make(argument: str, n_envs: int, game: GameSettings, training: bool) -> BattleEnv | RivalEnv:
    if game.plays_both_armies:
        if game.own_army:
            raise UserError(f"--army has no effect with --opponent {RIVAL}, which plays both; take it out")
        return RivalEnv(game, n_envs)
    return BattleEnv(argument, n_envs, game.max_episode_steps, game)
