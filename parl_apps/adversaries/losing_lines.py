"""`--losing-lines CERTIFICATE`: half of the team's training episodes begin as one that it was found to lose.

Such an episode has that line's start and its forced actions. The rest keep the team from fitting those alone.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from parl_apps.adversaries.contract import Plain, Population, Sparring
from parl_apps.config.threat import AdversarySettings
from parl_apps.envs.contract import Array, BatchEnv, EnvSpec, Flags, Floats, Seeds, Snapshot, Step
from parl_apps.replay.trajectory import CHOSEN
from parl_apps.rollout.collector import Explore
from parl_apps.rollout.episodes import Episode
from parl_apps.tasks.base.contract import Extras, Greedy, Task
from parl_apps.threats.forcing import force
from parl_apps.threats.lines import LosingLines, as_table, due

_NO_LINE = -1


class _Restarted:
    """The game, in which an episode's seed also draws its line. All else is the game's own."""

    seed_L: Seeds

    def __init__(self, env: BatchEnv, n_envs: int) -> None:
        self._env, self.spec = env, env.spec
        self.line_E, self.steps_E = np.full(n_envs, _NO_LINE), np.zeros(n_envs, np.int64)
        # Abilities are found by `isinstance`. The Sparring keeps what this adds to the game's state.
        vars(self).update(
            {name: getattr(env, name) for name in ("snapshot", "restore") if hasattr(env, name)}
        )

    def reset(self, which_E: Flags, seed_E: Seeds) -> Step:
        drawn_E = (seed_E % np.uint64(2 * len(self.seed_L))).astype(np.int64)
        line_E = np.where(drawn_E < len(self.seed_L), drawn_E, _NO_LINE)
        self.line_E, self.steps_E = np.where(which_E, line_E, self.line_E), self.steps_E * ~which_E
        return self._env.reset(which_E, np.where(line_E == _NO_LINE, seed_E, self.seed_L[line_E]))

    def step(self, action_EN: Array) -> Step:
        self.steps_E = self.steps_E + 1
        return self._env.step(action_EN)

    def close(self) -> None:
        self._env.close()


class _Forcing(Sparring):
    def game(self, env: BatchEnv) -> BatchEnv:
        self._game = _Restarted(env, self.settings.envs_per_actor)
        return self._game

    def begin(
        self, briefing: Plain, kept: Plain | None, explore: Explore, rng: np.random.Generator
    ) -> Explore:
        game, table_LK3, team = self._game, briefing["forced"], Greedy(self.team)
        game.seed_L = briefing["seeds"]
        if kept:
            game.line_E, game.steps_E = kept["line"], kept["steps"]

        def forced(step: Step, memory_ENM: Floats) -> tuple[Array, Floats, Extras]:
            chosen_EN, memory_ENM, extras = explore(step, memory_ENM)
            forced_EN = due(table_LK3[game.line_E], game.steps_E, step.mask_ENA)
            return *force(team, chosen_EN, memory_ENM, forced_EN), {CHOSEN: chosen_EN} | extras

        return forced

    def finish(self, n_rows: int, rng: np.random.Generator) -> tuple[Any, Plain]:
        return None, {"line": self._game.line_E, "steps": self._game.steps_E}


def _as_arrays(lines: LosingLines) -> Plain:
    table_LK3 = as_table([*lines.forced, ()], max(1, *map(len, lines.forced)))  # The last is no line.
    return {"seeds": np.array(lines.seeds, np.uint64), "forced": table_LK3}


class KnownLosses(Population):
    """It learns nothing. The checkpoint holds the lines, so that a run goes on with those it began with."""

    name, Sparring = "losing_lines", _Forcing

    def __init__(self, task: Task, settings: Any, spec: EnvSpec) -> None:
        super().__init__(task, settings, spec)
        self._lines = _as_arrays(LosingLines.read(settings.losing_lines, spec))

    @classmethod
    def is_asked_for(cls, settings: Any) -> bool:
        is_offline = settings.dataset_in(vars(settings))
        return isinstance(settings, AdversarySettings) and bool(settings.losing_lines) and not is_offline

    @classmethod
    def checked_bytes(cls, task: Task, settings: Any, spec: EnvSpec) -> int:
        lines = LosingLines.read(settings.losing_lines, spec)
        lines.warn_of_another_game(spec)
        return sum(array.nbytes for array in _as_arrays(lines).values())

    def briefing(self) -> Plain:
        return self._lines

    def absorb(
        self, reports: Sequence[Any], episodes: Sequence[Episode], team: Snapshot, env_steps: int
    ) -> None:
        """The lines stay as they are."""

    def snapshot(self) -> Plain:
        return self._lines

    def restore(self, snapshot: Plain) -> None:
        self._lines = snapshot
