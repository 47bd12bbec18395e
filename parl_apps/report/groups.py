"""Which runs may be averaged, and which games may be pooled."""

import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np

from parl_apps.envs.contract import Array, is_rate
from parl_apps.envs.settings import GameSettings
from parl_apps.errors import unknown_name
from parl_apps.report.records import Run, Warn
from parl_apps.report.statistics import Estimate, interquartile_mean, probability_of_improvement
from parl_apps.tasks.lookup import method_name

_COSMETIC = ("no_graphics", "sc2_replay_dir")
ALGORITHMS = ("QMIX", "VDN", "IQL", "DDPG", "TD3", "DQN")


def _shown(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, sort_keys=True, ensure_ascii=False)


def measure_label(measure: str) -> str:
    return measure.removeprefix("mean_").replace("_", " ")


@dataclass(eq=False)
class Game:
    name: str
    """The `--env` value, and any options that make it another game."""
    options: dict[str, Any]
    runs: dict[str, list[Run]] = field(default_factory=dict)
    """By algorithm, unfinished and repeated ones too."""
    counted: dict[str, list[Run]] = field(default_factory=dict)
    """Those that enter the statistics."""
    baselines: dict[str, dict[str, Any]] = field(default_factory=dict)

    @property
    def _example(self) -> Run:
        return max((run for runs in self.runs.values() for run in runs), key=lambda run: bool(run.summary))

    @property
    def measure(self) -> str:
        return self._example.headline

    @property
    def is_rate(self) -> bool:
        return is_rate(self.measure)

    @property
    def title(self) -> str:
        if not self._example.summary:
            return self.name
        return str(self._example.summary["final"]["game"]) + self.name.removeprefix(self.options["env"])

    @property
    def family(self) -> str:
        """`battle`, `smac`, `tennis`, `unity`...: a simulator and its real game never share one."""
        prefix, _, argument = str(self.options["env"]).partition(":")
        # These two can name anything, so only the games of one package belong together.
        return f"{prefix}:{re.split('[.:]', argument)[0]}" if prefix in ("pettingzoo", "python") else prefix

    def scores(self, algorithm: str) -> Array:
        return np.array([run.summary["final"][self.measure] for run in self.counted[algorithm]], float)

    def normalised_scores(self, algorithm: str) -> Array:
        """0 and 1 are the worst and the best that any run reached, as in marl-eval. A rate is unchanged."""
        if self.is_rate:
            return self.scores(algorithm)
        seen = [run.curve("env_steps", self.measure)[1] for runs in self.counted.values() for run in runs]
        everything = np.concatenate([*seen, *map(self.scores, self.counted)])
        return (self.scores(algorithm) - everything.min()) / (np.ptp(everything) or 1)


@dataclass(eq=False)
class Comparison:
    """The same algorithms on one game, or on several of one family."""

    name: str
    games: list[Game]

    @property
    def algorithms(self) -> list[str]:
        return list(self.games[0].counted)

    @property
    def is_rate(self) -> bool:
        return all(game.is_rate for game in self.games)

    @property
    def title(self) -> str:
        first = self.games[0]
        return first.title if len(self.games) == 1 else f"{len(self.games)} games, such as {first.title}"

    @property
    def measure(self) -> str:
        return self.games[0].measure if self.is_rate or len(self.games) == 1 else "normalised_score"

    def _sample(self, algorithm: str) -> list[Array]:
        scores = Game.scores if len(self.games) == 1 else Game.normalised_scores
        return [scores(game, algorithm) for game in self.games]

    @cached_property
    def interquartile_means(self) -> dict[str, Estimate]:
        return {
            name: interquartile_mean(self._sample(name), is_rate=self.is_rate) for name in self.algorithms
        }

    @cached_property
    def improvements(self) -> dict[tuple[str, str], Estimate]:
        return {
            (ours, theirs): probability_of_improvement(self._sample(ours), self._sample(theirs))
            for ours, theirs in combinations(self.algorithms, 2)
        }


def _game_of(run: Run) -> Game:
    options = {
        name: run.settings[name]
        for name, default in GameSettings(env="").model_dump(mode="json").items()
        if name not in _COSMETIC and run.settings[name] != default
    }
    changes = "".join(f", {name}={_shown(value)}" for name, value in options.items() if name != "env")
    return Game(options["env"] + changes, options)


def _algorithm_of(run: Run, by: Sequence[str]) -> str:
    settings = run.settings
    name = method_name(run.task, settings)
    return " ".join([name, *(f"{key}={_shown(settings[key])}" for key in by if key in settings)])


def algorithm_order(names: Iterable[str]) -> list[str]:
    rank = {name: place for place, name in enumerate(ALGORITHMS)}
    return sorted(set(names), key=lambda name: (rank.get(name.split()[0], len(rank)), name))


def _runs_that_count(label: str, runs: Sequence[Run], warn: Warn) -> list[Run]:
    if unfinished := [run.name for run in runs if not run.summary]:
        warn(
            f"{label}: {len(unfinished)} of {len(runs)} runs are unfinished and left out of the statistics "
            f"({', '.join(unfinished)}); `resume` finishes them"
        )
    counted: list[Run] = []
    finished = [run for run in runs if run.summary]
    values = {
        name: list(dict.fromkeys(_shown(run.settings[name]) for run in finished))
        for name in runs[0].settings
        if name not in (*_COSMETIC, "seed")
    }
    differing = [name for name, seen in values.items() if len(seen) > 1]
    for run in finished:
        seed = run.settings["seed"]
        same_seed = [other for other in counted if other.settings["seed"] == seed]
        twins = [o for o in same_seed if all(o.settings[name] == run.settings[name] for name in differing)]
        if twins:
            warn(
                f"{label}: {run.name} repeats seed {seed} and the settings of {twins[0].name}; it is left out"
            )
            continue
        if same_seed:
            warn(
                f"{label}: {run.name} repeats seed {seed} of {same_seed[0].name}, so they are not independent"
            )
        counted.append(run)
    if differing:
        listed = "; ".join(f"{name}: {', '.join(values[name])}" for name in differing)
        warn(
            f"{label}: the runs differ in more than their seed ({listed}), yet are averaged together; "
            f"`--by {' '.join(differing)}` keeps them apart"
        )
    return counted


def group_runs(runs: Sequence[Run], by: Sequence[str], warn: Warn) -> list[Game]:
    """By game, then by algorithm and by the settings that `by` names."""
    known = {name for run in runs for name in run.settings}
    by = [name.lower().replace("-", "_") for name in by]
    if unknown := [name for name in by if name not in known]:
        raise unknown_name("setting", unknown[0], known)
    games: dict[str, Game] = {}
    for run in sorted(runs, key=lambda run: run.settings["seed"]):
        game = _game_of(run)
        games.setdefault(game.name, game).runs.setdefault(_algorithm_of(run, by), []).append(run)
    for game in games.values():
        game.runs = {name: game.runs[name] for name in algorithm_order(game.runs)}
        for name, group in game.runs.items():
            if counted := _runs_that_count(f"{name} on {game.name}", group, warn):
                game.counted[name] = counted
        budgets = {name: max(run.settings["steps"] for run in group) for name, group in game.counted.items()}
        if "steps" not in by and len(set(budgets.values())) > 1:
            listed = "; ".join(f"{name}: {steps:,}" for name, steps in budgets.items())
            warn(f"{game.name}: the algorithms were given unequal --steps ({listed})")
    return [games[name] for name in sorted(games)]


def suites(games: Sequence[Game]) -> list[Comparison]:
    """Games go together if they are of one family and the same algorithms have finished on them."""
    together: dict[tuple[str, tuple[str, ...]], list[Game]] = {}
    for game in games:
        if game.counted:
            together.setdefault((game.family, tuple(game.counted)), []).append(game)
    families = [family for family, _ in together]
    return [
        Comparison(family if families.count(family) == 1 else f"{family} ({' '.join(algorithms)})", members)
        for (family, algorithms), members in together.items()
    ]
