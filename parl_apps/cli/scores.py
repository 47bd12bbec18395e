"""A policy's scores as text."""

from typing import Any


def score_table(result: dict[str, Any]) -> str:
    noise = f" under noise of {result['obs_noise']:g}" if result["obs_noise"] else ""
    lines = [f"{result['game']}\n{result['episodes']:,} fresh episodes{noise}, with 95% intervals:"]
    for measure in (name.removesuffix("_ci95") for name in result if name.endswith("_ci95")):
        style = ".1%" if measure.endswith("_rate") else ".2f"
        interval = result[f"{measure}_ci95"]
        span = f"  ({interval[0]:{style}} to {interval[1]:{style}})" if interval else ""
        lines.append(f"  {measure.replace('_', ' '):18}{result[measure]:9{style}}{span}")
    return "\n".join(lines)
