"""A policy's scores as text."""

from typing import Any

from parl_apps.config.threat import in_words
from parl_apps.report.text import aligned
from parl_apps.runs.summary import measures_in
from parl_apps.training.scoreboard import describe_score, score_style


def _title(result: dict[str, Any]) -> str:
    noise = f" under noise of {result['obs_noise']:g}" if result["obs_noise"] else ""
    if smoothing := result.get("smoothing"):
        noise = f" of the policy smoothed with sigma {smoothing['sigma']:g}{noise}"
    rewards = "".join(f", {name} {value}" for name, value in result.get("reward_options", {}).items())
    attack = f"Under attack: {in_words(result['attack'])}\n" if "attack" in result else ""
    episodes = f"{result['episodes']:,} fresh episodes{noise}"
    if "losing_lines" in result:
        episodes = f"{result['episodes']:,} losing lines of {result['losing_lines']} (no fair sample){noise}"
    return f"{result['game']}{rewards}\n{attack}{episodes}, with 95% intervals:"


def _mean_and_span(result: dict[str, Any], measure: str) -> list[str]:
    mean, interval = result[measure], result[f"{measure}_ci95"]
    style = score_style(measure) if 0 <= mean <= 1 else ".2f"  # a game's own "rate" may be no share
    span = f"({interval[0]:{style}} to {interval[1]:{style}})" if interval else ""
    if count := result.get(f"{measure}_episodes"):
        span += f"  in the {count:,} that gave it"
    return [f"{mean:{style}}", span.strip()]


def score_table(result: dict[str, Any]) -> str:
    rows = [[measure.replace("_", " "), *_mean_and_span(result, measure)] for measure in measures_in(result)]
    parts = _win_rates("on each map", result.get("by_map", {}))
    parts += _win_rates("against each opponent", result.get("by_opponent", {}))
    return f"{_title(result)}\n{aligned(rows, right=[1])}{parts}"


def attack_table(result: dict[str, Any]) -> str:
    headline, is_capped = result["headline"], result["attack"].get("budget_norm") != "linf"
    rows = [["", headline.replace("_", " "), "", "spent" * is_capped]]
    learned = f"an attacker trained for {result['attacker_steps']:,} steps"
    for name, scores in (
        ("no attack", result["unattacked"]),
        ("random attacks", result["random"]),
        (learned, result),
    ):
        spent = f"{scores['attack']['mean_spent']:.3g}" if is_capped and "attack" in scores else ""
        rows.append([name, *_mean_and_span(scores, headline), spent])
    return f"{_title(result)}\n{aligned(rows, right=[1, 3])}"


def _win_rates(heading: str, by_name: dict[str, dict[str, Any]]) -> str:
    rows = [
        [
            name,
            f"{scores['win_rate']:.1%}",
            "({:.1%} to {:.1%})".format(*scores["win_rate_ci95"]),
            f"in {scores['episodes']:,} episode{'s' * (scores['episodes'] > 1)}",
        ]
        for name, scores in by_name.items()
    ]
    return f"\nThe win rate {heading}:\n{aligned(rows, right=[1])}" if rows else ""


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
