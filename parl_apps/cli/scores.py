"""A policy's scores as text."""

from typing import Any

from parl_apps.report.text import aligned
from parl_apps.runs.summary import measures_in
from parl_apps.training.scoreboard import describe_score, score_style


def score_table(result: dict[str, Any]) -> str:
    noise = f" under noise of {result['obs_noise']:g}" if result["obs_noise"] else ""
    if smoothing := result.get("smoothing"):
        noise = f" of the policy smoothed with sigma {smoothing['sigma']:g}{noise}"
    rewards = "".join(f", {name} {value}" for name, value in result.get("reward_options", {}).items())
    title = f"{result['game']}{rewards}\n{result['episodes']:,} fresh episodes{noise}, with 95% intervals:"
    rows = []
    for measure in measures_in(result):
        mean, interval = result[measure], result[f"{measure}_ci95"]
        style = score_style(measure) if 0 <= mean <= 1 else ".2f"  # a game's own "rate" may be no share
        span = f"({interval[0]:{style}} to {interval[1]:{style}})" if interval else ""
        if count := result.get(f"{measure}_episodes"):
            span += f"  in the {count:,} that gave it"
        rows.append([measure.replace("_", " "), f"{mean:{style}}", span.strip()])
    return f"{title}\n{aligned(rows, right=[1])}{_against_each(result.get('by_opponent', {}))}"


def _against_each(by_opponent: dict[str, dict[str, Any]]) -> str:
    rows = [
        [
            name,
            f"{scores['win_rate']:.1%}",
            "({:.1%} to {:.1%})".format(*scores["win_rate_ci95"]),
            f"in {scores['episodes']:,} episode{'s' * (scores['episodes'] > 1)}",
        ]
        for name, scores in by_opponent.items()
    ]
    return f"\nThe win rate against each opponent:\n{aligned(rows, right=[1])}" if rows else ""


def last_score(summary: dict[str, Any]) -> str:
    return describe_score(summary["headline"], summary["last"][summary["headline"]])


def seed_table(summaries: list[dict[str, Any]]) -> str:
    lines = [summaries[0]["final"]["game"]]
    for summary in summaries:
        score = describe_score(summary["headline"], summary["final"][summary["headline"]])
        last = f"; the last policy's {last_score(summary)}" if summary["last"] else ""
        after = (
            f"{summary['updates']:,} updates"
            if "data" in summary
            else f"{summary['env_steps']:,} steps{last}"
        )
        lines.append(f"  seed {summary['seed']}: {score} after {after}")
    return "\n".join(lines)
