"""Which runs may be averaged, and which games may be pooled."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np

from parl_apps.envs.contract import Array, is_rate
from parl_apps.envs.settings import GameSettings
from parl_apps.errors import UserError, unknown_name
from parl_apps.report import rules
from parl_apps.report.records import some_of
from parl_apps.report.run import Policy, Run, Warn
from parl_apps.report.statistics import Curve, Estimate, interquartile_mean, probability_of_improvement

_COSMETIC = ("no_graphics", "sc2_replay_dir")
_UNNAMED = ("env", "sides", "facts")
ALGORITHMS = ("QMIX", "VDN", "IQL", "QPLEX", "MAPPO", "IPPO", "PPO", "DDPG", "TD3", "DQN", "MADDPG")
_ARENAS = {
    "battle": "simulator",
    "smac": "StarCraft II",
    "smacv2": "StarCraft II",
    "sacred-smaclite": "SMAClite",
}


def _shown(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, sort_keys=True, ensure_ascii=False)


def measure_label(measure: str) -> str:
    return measure.removeprefix("mean_").replace("_", " ")


@dataclass(eq=False)
class Game:
    name: str
    """The `--env` value, and any options that make it another game."""
    options: dict[str, Any]
    noise: float = 0.0
    """On the observations of the episodes that were scored."""
    side: str | None = None
    """Of rivals, the one whose return is the score."""
    label: str | None = None
    """The user's name for it."""
    runs: dict[str, list[Run]] = field(default_factory=dict)
    """By algorithm, unfinished and repeated ones too."""
    counted: dict[str, list[Run]] = field(default_factory=dict)
    """Those that enter the statistics."""
    baselines: dict[str, dict[str, Any]] = field(default_factory=dict)

    @cached_property
    def all_runs(self) -> list[Run]:
        return [run for runs in self.runs.values() for run in runs]

    @cached_property
    def own_metrics(self) -> dict[str, dict[str, list[Curve]]]:
        """What users' own classes reported: by metric, then by algorithm, a curve for each run."""
        found: dict[str, dict[str, list[Curve]]] = {}
        for algorithm, runs in self.runs.items():
            for run in runs:
                for metric, curve in run.own_metrics.items():
                    found.setdefault(metric, {}).setdefault(algorithm, []).append(curve)
        return dict(sorted(found.items()))

    @cached_property
    def measure(self) -> str:
        """A fork's runs may lack the win rate that the others have."""
        if self.side:
            return f"{self.side}_return"
        headline = max(self.all_runs, key=lambda run: bool(run.summary)).headline
        return headline if all(run.has(headline) for run in self.all_runs) else "mean_return"

    @property
    def is_rate(self) -> bool:
        return is_rate(self.measure)

    @property
    def shown_name(self) -> str:
        return self.label or self.name

    @property
    def title(self) -> str:
        known = next((run.game_title for run in self.all_runs if run.game_title), self.options["env"])
        return self.label or rules.titled(known, self.rules_versions) + self.name.removeprefix(
            self.options["env"]
        )

    @property
    def arena(self) -> str | None:
        """What a battle is fought in."""
        return _ARENAS.get(self.family)

    @property
    def rules_versions(self) -> set[int]:
        return rules.versions_of(self.all_runs)

    @property
    def family(self) -> str:
        """`battle`, `smac`, `tennis`, `unity`...: a simulator and its real game never share one."""
        prefix, _, argument = str(self.options["env"]).partition(":")
        # These two can name anything, so only the games of one package belong together.
        return f"{prefix}:{re.split('[.:]', argument)[0]}" if prefix in ("pettingzoo", "python") else prefix

    def scores(self, algorithm: str, policy: Policy = "best") -> Array:
        """Empty unless every run that counts has such a score."""
        found = [run.score(policy, self.measure) for run in self.counted.get(algorithm, [])]
        return np.array([score.value for score in found if score] if all(found) else [], float)

    def normalised_scores(self, algorithm: str, policy: Policy) -> Array:
        """0 and 1 are the worst and the best that any run reached, as in marl-eval. A rate is unchanged."""
        if self.is_rate:
            return self.scores(algorithm, policy)
        seen = [run.curve("env_steps", self.measure)[1] for runs in self.counted.values() for run in runs]
        everything = np.concatenate([*seen, *(self.scores(name, policy) for name in self.counted)])
        return (self.scores(algorithm, policy) - everything.min()) / (np.ptp(everything) or 1)


@dataclass(eq=False)
class Comparison:
    """The same algorithms on one game, or on several of one family."""

    name: str
    games: list[Game]
    policy: Policy = "best"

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
        return [scores(game, algorithm, self.policy) for game in self.games]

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


def _games_of(run: Run, versions: dict[str, list[Any]]) -> list[Game]:
    """One, or where agents are rivals one for each side. `versions` gathers each map file's contents."""
    options = {
        name: run.settings[name]
        for name, default in GameSettings(env="").model_dump(mode="json").items()
        if name not in _COSMETIC and run.settings[name] != default
    }
    name = options["env"] + "".join(f", {k}={_shown(v)}" for k, v in options.items() if k not in _UNNAMED)
    if content := run.settings["facts"]["map_content"]:
        known = versions.setdefault(options["env"], [])
        known += [content] * (content not in known)
        name += f", map version {known.index(content) + 1}" * (content != known[0])
    noise = run.settings["obs_noise"] if run.settings.get("test_with_noise") else 0.0
    name += f", under noise of {noise:g}" * bool(noise)
    sides = [found[1] for column in run.columns if (found := re.fullmatch("eval_(.+)_return", column))]
    if len(sides) < 2 or len(options.get("sides", ())) < 2:
        return [Game(name, options, noise)]
    return [Game(f"{name}, side {side}", options, noise, side) for side in sides]


def _algorithm_of(run: Run, by: Sequence[str]) -> str:
    settings = run.settings
    return " ".join(
        [run.label or run.method, *(f"{key}={_shown(settings[key])}" for key in by if key in settings)]
    )


def _stock_order(names: Iterable[str]) -> list[str]:
    rank = {name: place for place, name in enumerate(ALGORITHMS)}
    return sorted(set(names), key=lambda name: (rank.get(name.split()[0], len(rank)), name))


def _runs_that_count(label: str, runs: Sequence[Run], warn: Warn) -> list[Run]:
    if unfinished := [run for run in runs if not run.summary]:
        mend = (
            "they hold no summary.json, and `resume` finishes them"
            if unfinished[0].task
            else "`--up-to STEPS` counts those that got that far"
        )
        warn(
            f"{label}: {len(unfinished)} of {len(runs)} runs are unfinished and left out of the statistics "
            f"({some_of([run.name for run in unfinished])}); {mend}"
        )
    counted: list[Run] = []
    finished = [run for run in runs if run.summary]
    values = {
        name: list(dict.fromkeys(_shown(run.settings.get(name)) for run in finished))
        for name in {name: None for run in finished for name in run.settings}
        if name not in (*_COSMETIC, "seed", "provenance")
    }
    differing = [name for name, seen in values.items() if len(seen) > 1]
    for run in finished:
        seed = run.settings["seed"]
        same_seed = [other for other in counted if other.settings["seed"] == seed]
        twins = [
            o for o in same_seed if all(o.settings.get(name) == run.settings.get(name) for name in differing)
        ]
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
        listed = "; ".join(f"{name}: {some_of(values[name])}" for name in differing)
        warn(
            f"{label}: the runs differ in more than their seed ({listed}), yet are averaged together; "
            f"`--by {' '.join(differing)}` keeps them apart"
        )
    return counted


def group_runs(
    runs: Sequence[Run], by: Sequence[str], warn: Warn, rename: Mapping[str, str] | None = None
) -> list[Game]:
    """By game, then by algorithm and by the settings that `by` names. Labels keep the order given."""
    known = {name for run in runs for name in run.settings}
    by = [name.lower().replace("-", "_") for name in by]
    if unknown := [name for name in by if name not in known]:
        raise unknown_name("setting", unknown[0], known)
    rename, names = rename or {}, {run: _algorithm_of(run, by) for run in runs}
    labelled = [name for run, name in names.items() if run.label]
    order = dict.fromkeys(rename.get(name, name) for name in [*labelled, *_stock_order(names.values())])
    games: dict[str, Game] = {}
    versions: dict[str, list[Any]] = {}
    for run in sorted(runs, key=lambda run: str(run.settings["seed"]).zfill(20)):
        name = rename.get(names[run], names[run])
        for game in _games_of(run, versions):
            games.setdefault(game.name, game).runs.setdefault(name, []).append(run)
    for old in rename:
        if old not in games and old not in names.values():
            raise unknown_name("algorithm or game", old, [*names.values(), *games])
    for game in games.values():
        game.label = rename.get(game.name)
        game.runs = {name: game.runs[name] for name in order if name in game.runs}
        if lacking := [run.name for run in game.all_runs if not run.has(game.measure)]:
            raise UserError(
                f"{some_of(lacking)} logged no return, and other runs of {game.name} nothing else"
            )
        for name, group in game.runs.items():
            if counted := _runs_that_count(f"{name} on {game.name}", group, warn):
                game.counted[name] = counted
        budgets = {name: max(run.settings["steps"] for run in group) for name, group in game.counted.items()}
        if "steps" not in by and len(set(budgets.values())) > 1:
            listed = "; ".join(f"{name}: {steps:,}" for name, steps in budgets.items())
            warn(f"{game.name}: the algorithms were given unequal --steps ({listed})")
    return [games[name] for name in sorted(games)]


def suites(games: Sequence[Game], policy: Policy = "best") -> list[Comparison]:
    """Games go together if they are of one family and the same algorithms have finished on them."""
    together: dict[tuple[str, tuple[str, ...]], list[Game]] = {}
    for game in games:
        if game.counted and not game.side:  # one side's gain is the other's loss
            together.setdefault((game.family, tuple(game.counted)), []).append(game)
    families = [family for family, _ in together]
    return [
        Comparison(
            family if families.count(family) == 1 else f"{family} ({' '.join(algorithms)})", members, policy
        )
        for (family, algorithms), members in together.items()
    ]


def same_maps(games: Sequence[Game]) -> dict[str, list[Game]]:
    """By map, the battles that were fought in more than one arena. They share a figure, and no statistic."""
    by_map: dict[tuple[str, str], list[Game]] = {}
    for game in games:
        if game.arena:
            by_map.setdefault((game.options["env"].partition(":")[2].lower(), game.measure), []).append(game)
    shared = (group for group in by_map.values() if len({game.arena for game in group}) > 1)
    return {group[0].options["env"].partition(":")[2]: group for group in shared}
