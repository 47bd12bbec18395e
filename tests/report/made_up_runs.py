"""Run folders whose scores are chosen, so that a report's figures are known on paper."""

import csv
import json

import numpy as np

from parl_apps.report.groups import group_runs
from parl_apps.report.records import find_runs
from parl_apps.runs.folder import RunFolder
from parl_apps.tasks.base.lookup import find_task


def write_run(path, score, *, task="qmix", steps=(0, 100, 200), curve=None, finished=True, **settings):
    """By default the evaluations rise in a straight line to `score`, and a step takes a tenth of a second."""
    settings = find_task(task).settings.parse({"final_episodes": 8, **settings}).model_dump(mode="json")
    measure = "win_rate" if task == "qmix" else "mean_return"
    run = RunFolder(path)
    run.checkpoints.mkdir(parents=True)
    run.write_config(task, settings)
    rows = [
        {"env_steps": x, "wall_seconds": x / 10, "eval_reward": y}
        | ({"eval_win_rate": y} if task == "qmix" else {})
        for x, y in zip(steps, np.linspace(0, score, len(steps)) if curve is None else curve, strict=True)
    ]
    (path / "metrics.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    if finished:
        final = {"game": f"Title of {settings['env']}", "episodes": 8, "obs_noise": 0.0}
        final |= {"mean_return": score, measure: score}
        summary = {"format_version": 1, "env_steps": steps[-1], "wall_seconds": steps[-1] / 10}
        summary |= {"task": task, "env": settings["env"], "seed": settings["seed"]}
        summary |= {"episodes": 1, "updates": 1, "best_env_steps": 0}
        summary |= {"solved_at": None, "headline": measure, "final": final | {f"{measure}_ci95": None}}
        run.summary.write_text(json.dumps(summary))
    return run


def write_diverged(path, **settings):
    run = write_run(path, 0.1, finished=False, **settings)
    run.divergence.write_text(json.dumps({"format_version": 1, "env_steps": 250, "updates": 9}))


def write_seeds(path, scores, **settings):
    for seed, score in enumerate(scores):
        write_run(path / f"seed-{seed}", score, seed=seed, **settings)


def grouped(*sources, by=()):
    """The games, and the warnings as one text."""
    warnings = []
    games = group_runs(find_runs(sources, warnings.append), by, warnings.append)
    return games, "\n".join(warnings)


def read_csv(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))
