"""What a report compares: a game with its runs, and the games that may be pooled."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import combinations, permutations
from typing import Any

import numpy as np

from parl_apps.envs.contract import Array, is_rate
from parl_apps.envs.opponents import STOCK, in_words
from parl_apps.envs.several_maps import in_short
from parl_apps.report import rules
from parl_apps.report.run import Policy, Run
from parl_apps.report.statistics import Curve, Estimate, interquartile_mean, probability_of_improvement

ALGORITHMS = (
    *("QMIX", "VDN", "IQL", "QPLEX", "MAPPO", "IPPO", "PPO"),
    *("DDPG", "TD3", "DQN", "MADDPG", "HAPPO", "MAT"),
)
ZOO = "zoo"
"""Among a game's baselines, the shipped team for its map."""
_STOCK = in_words([STOCK])
_ARENAS = {
    "battle": "simulator",
    "smac": "StarCraft II",
    "smacv2": "StarCraft II",
    "sacred-smaclite": "SMAClite",
}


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
    """Of rivals, the one that is scored."""
    opponent: str = ""
    """In a simulated battle, words that no other opponent of the report has."""
    label: str | None = None
    """The user's name for it."""
    chosen_measure: str | None = None
    runs: dict[str, list[Run]] = field(default_factory=dict)
    """By algorithm, unfinished and repeated ones too."""
    counted: dict[str, list[Run]] = field(default_factory=dict)
    """Those that enter the statistics."""
    diverged: dict[str, int] = field(default_factory=dict)
    """By algorithm, how many runs ended with no policy to score."""
    baselines: dict[str, dict[str, Any]] = field(default_factory=dict)

    @cached_property
    def all_runs(self) -> list[Run]:
        return [run for runs in self.runs.values() for run in runs]

    @property
    def axis(self) -> str:
        """Each dataset makes another game, so all its runs count alike."""
        return self.all_runs[0].axis

    @property
    def unit(self) -> str:
        return self.all_runs[0].unit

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
            return f"{self.side}_{'win_rate' if self.opponent and not self.chosen_measure else 'return'}"
        if self.chosen_measure:
            return self.chosen_measure
        headline = max(self.all_runs, key=lambda run: bool(run.summary)).headline
        if not all(run.has(headline) for run in self.all_runs):
            return "mean_return"
        # Games that nobody can win are often given SMAC's flag of a win, to suit PyMARL.
        is_never_won = not any(run.curve(run.axis, headline)[1].any() for run in self.all_runs)
        is_no_battle = headline == "win_rate" and not self.arena
        has_returns = all(run.has("mean_return") for run in self.all_runs)
        return "mean_return" if is_no_battle and is_never_won and has_returns else headline

    @property
    def is_rate(self) -> bool:
        return is_rate(self.measure)

    @property
    def shown_name(self) -> str:
        return self.label or self.name

    @property
    def title(self) -> str:
        env = in_short(self.options["env"])
        known = next((run.game_title for run in self.all_runs if run.game_title), env)
        known = known.partition(", against ")[0] if self.opponent else known
        rest = self.name.removeprefix(env) + f", against {_STOCK}" * (self.opponent == _STOCK)
        return self.label or rules.titled(known, self.rules_versions) + rest

    @property
    def against(self) -> str:
        """For a name, which leaves the stock AI unsaid."""
        return "" if self.opponent in ("", _STOCK) else f", against {self.opponent}"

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
        seen = [run.curve(run.axis, self.measure)[1] for runs in self.counted.values() for run in runs]
        everything = np.concatenate([*seen, *(self.scores(name, policy) for name in self.counted)])
        return (self.scores(algorithm, policy) - everything.min()) / (np.ptp(everything) or 1)


@dataclass(eq=False)
class Comparison:
    """The same algorithms on one game, or on several of one family."""

    name: str
    games: list[Game]
    policy: Policy = "best"
    focus: str | None = None
    """The algorithm that is set against each of the others; with none, all pairs are compared."""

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

    def diverged(self, algorithm: str) -> int:
        return sum(game.diverged.get(algorithm, 0) for game in self.games)

    def n_counted(self, algorithm: str) -> int:
        return sum(len(game.counted.get(algorithm, ())) for game in self.games)

    def divergence(self, algorithm: str) -> str:
        """In words, which are none if no run diverged."""
        n = self.diverged(algorithm)
        return f"{n} of {n + self.n_counted(algorithm)} diverged" if n else ""

    def marked(self, algorithm: str) -> str:
        """Its name, for where there is no column to count divergences in."""
        return f"{algorithm} [{words}]" if (words := self.divergence(algorithm)) else algorithm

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
        pairs = permutations(self.algorithms, 2) if self.focus else combinations(self.algorithms, 2)
        return {
            (ours, theirs): probability_of_improvement(self._sample(ours), self._sample(theirs))
            for ours, theirs in pairs
            if self.focus in (None, ours)
        }


def suites(games: Sequence[Game], policy: Policy = "best") -> list[Comparison]:
    """Games go together if they share a family, an opponent and the algorithms that have finished on them."""
    together: dict[tuple[str, tuple[str, ...]], list[Game]] = {}
    for game in games:
        if game.counted and not game.side:  # one side's gain is the other's loss
            family = game.family + game.against + ", offline" * (game.axis == "updates")
            together.setdefault((family, tuple(game.counted)), []).append(game)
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
        # The real game has only its own AI.
        if game.arena and not game.against and game.axis == "env_steps":
            by_map.setdefault((game.options["env"].partition(":")[2].lower(), game.measure), []).append(game)
    shared = (group for group in by_map.values() if len({game.arena for game in group}) > 1)
    return {group[0].options["env"].partition(":")[2]: group for group in shared}
