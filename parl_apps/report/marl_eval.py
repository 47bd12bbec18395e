"""The JSON that marl-eval reads: environment > task > algorithm > run > step."""

from typing import Any

import numpy as np

from parl_apps.envs.contract import Array
from parl_apps.report.games import Comparison
from parl_apps.report.run import Policy, Run, Warn
from parl_apps.report.statistics import NOTICEABLY_LONGER, shared_points


def _record(run: Run, measures: dict[str, str], step_X: Array, policy: Policy) -> dict[str, Any]:
    scores = {name: np.interp(step_X, *run.curve(run.axis, measure)) for name, measure in measures.items()}
    steps = {
        f"step_{i + 1}": {"step_count": int(step), **{name: [score_X[i]] for name, score_X in scores.items()}}
        for i, step in enumerate(step_X)
    }
    final = {
        name: [score.value] for name, measure in measures.items() if (score := run.score(policy, measure))
    }
    return {**steps, "absolute_metrics": final}


def marl_eval_json(suite: Comparison, warn: Warn) -> dict[str, Any]:
    """marl-eval needs as many runs, and the same steps, for every algorithm and task; the rest is cut."""
    groups = [runs for game in suite.games for runs in game.counted.values()]
    n_runs = min(map(len, groups))
    steps = [run.columns[run.axis] for runs in groups for run in runs[:n_runs]]
    step_X, end = shared_points(steps), min(x[-1] for x in steps)
    cuts = []
    if n_runs < max(map(len, groups)):
        cuts.append(f"the first {n_runs} run(s) of each algorithm")
    if max(x[-1] for x in steps) > NOTICEABLY_LONGER * end:
        cuts.append(f"the first {end:,.0f} steps")
    if cuts:
        warn(f"marl-eval needs runs alike, so its file for {suite.name} holds only {' and '.join(cuts)}")

    # Its absolute metrics are those of the best policy found in training (Gorsane et al., 2022).
    policy: Policy = "best" if all("final" in run.summary for runs in groups for run in runs) else "last"
    if policy == "last":
        warn(
            f"marl-eval's absolute_metrics are meant to be the best policy's, but not every run has one, so "
            f"its file for {suite.name} holds the last policy's there"
        )
    headlines = {game.measure for game in suite.games}
    shared = ["mean_return", *(headlines if len(headlines) == 1 else ())]
    shared = [measure for measure in shared if all(run.has(measure) for runs in groups for run in runs)]
    measures = {measure.removeprefix("mean_"): measure for measure in shared}  # marl-eval adds `mean_` itself
    tasks = {
        game.name.removeprefix(f"{game.family}:"): {
            suite.marked(algorithm).replace(",", ""): {
                f"run_{i + 1}": _record(run, measures, step_X, policy) for i, run in enumerate(runs[:n_runs])
            }
            for algorithm, runs in game.counted.items()
        }
        for game in suite.games
    }
    return {suite.games[0].family: tasks}
