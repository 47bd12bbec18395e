"""Tune QMIX on the simulator's 2s3z with Optuna, which stops poor trials early. First: pip install optuna"""

import itertools
import tempfile
from typing import Any

import optuna

from parl_apps import api

FIXED = {"env": "battle:2s3z", "steps": 40_000, "test_steps": 5000, "stop_when_solved": False, "actors": 0}


def objective(trial: optuna.Trial, **changes: Any) -> float:
    # Optuna compares trials only at equal steps, and the runs' own `env_steps` differ by a few.
    evaluations = itertools.count()

    def prune_if_behind(row: dict[str, float]) -> None:
        trial.report(row["eval_reward"], step=next(evaluations))
        if trial.should_prune():
            raise optuna.TrialPruned  # This ends the run, and passes through api.train.

    tried = {
        "lr": trial.suggest_float("lr", 1e-4, 3e-2, log=True),
        "td_lambda": trial.suggest_float("td_lambda", 0.0, 0.9),
    }
    with tempfile.TemporaryDirectory() as folder:
        # A seed for each trial, so that the search cannot fit itself to one.
        settings = FIXED | tried | {"seed": 1000 + trial.number} | changes
        summary = api.train("qmix", output=folder, callback=prune_if_behind, **settings)
    return summary["last"]["mean_return"]


if __name__ == "__main__":
    study = optuna.create_study(
        direction="maximize",
        sampler=optuna.samplers.TPESampler(seed=0),
        pruner=optuna.pruners.MedianPruner(n_startup_trials=3, n_warmup_steps=3),
    )
    study.optimize(objective, n_trials=12, catch=api.RunError)  # A run that diverges fails its trial alone.
    print("The best settings:", study.best_params)
    print("Their score was picked as the highest of many, so train them on new seeds before you report one.")
