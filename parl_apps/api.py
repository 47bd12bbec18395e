"""The public Python surface, all of it. Each command is one call, and its flags are the keyword settings."""

import importlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from parl_apps.adversaries.attack import attack
from parl_apps.config.schema import ReplaySettings
from parl_apps.config.trust import trusting
from parl_apps.doctor import doctor
from parl_apps.envs.contract import EnvSpec
from parl_apps.errors import RunError, UserError
from parl_apps.experiments.seeds import create_experiment, finish_experiment, is_experiment
from parl_apps.policies.evaluate import Progress, evaluate
from parl_apps.policies.export import export
from parl_apps.policies.player import load_policy
from parl_apps.policies.record import record
from parl_apps.report.pictures import add_pictures
from parl_apps.report.replay import replay
from parl_apps.runs.board import serve_board
from parl_apps.runtime.parl_on_demand import offer_parl
from parl_apps.runtime.watchdog import patience
from parl_apps.settings import Settings
from parl_apps.tasks.base.contract import Behaviour, Task
from parl_apps.training.launch import Callback, Launch
from parl_apps.training.resume import resume as _resume_run
from parl_apps.training.train import train as _train_run

# Loaded on first use, since each brings in a large library.
_LAZY = {
    "parl": "runtime.backend",
    "paddle": "runtime.backend",
    "Algorithm": "tasks.base.algorithm",
    "QMIX": "tasks.qmix.algorithm",
    "BC": "tasks.qmix.offline",
    "CQL": "tasks.qmix.offline",
    "ICQ": "tasks.qmix.offline",
    "PPO": "tasks.ppo.algorithm",
    "MAT": "tasks.ppo.mat",
    "DQN": "tasks.dqn.algorithm",
    "DDPG": "tasks.ddpg.algorithm",
    "Learner": "tasks.base.learner",
    "OnPolicyLearner": "tasks.base.learner",
    "ReplayLearner": "tasks.base.learner",
    "Critic": "tasks.ppo.critic",
    "EpisodeReplay": "replay.episodes",
    "nets": "nets.public",
    "certify": "report.certify",
    "read_certificate": "runs.certificate",
    "report": "report.compare",
    "sweep": "experiments.sweep",
    "tournament": "experiments.tournament",
    "exploit": "experiments.exploit",
    "BattleView": "envs.battle.opponents.own_script",
    "UnitView": "envs.battle.opponents.own_script",
    "start_cluster": "runtime.cluster.lasting",
    "join_cluster": "runtime.cluster.lasting",
    "cluster_status": "runtime.cluster.lasting",
    "stop_cluster": "runtime.cluster.lasting",
    "VectorEnv": "wrappers.vector",
    "GymnasiumEnv": "wrappers.standard",
    "PettingZooEnv": "wrappers.standard",
    "StarCraft2Env": "wrappers.starcraft2_env",
}
__all__ = [
    "Behaviour",
    "EnvSpec",
    "ReplaySettings",
    "RunError",
    "Settings",
    "Task",
    "UserError",
    "attack",
    "doctor",
    "evaluate",
    "export",
    "load_policy",
    "patience",
    "record",
    "replay",
    "resume",
    "serve_board",
    "train",
]
__all__ += list(_LAZY)
offer_parl()


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = importlib.import_module(f"parl_apps.{_LAZY[name]}")
    return module if name == "nets" else getattr(module, name)


def train(
    task: str | type[Task],
    *,
    config: str | Path | None = None,
    output: str | Path | None = None,
    seeds: Sequence[int | str] | None = None,
    cluster: str | None = None,
    key_file: str | Path | None = None,
    board: bool = False,
    trust_code: bool = False,
    progress: Progress | None = None,
    callback: Callback | None = None,
    **settings: Any,
) -> dict[str, Any]:
    """Train a stock task, or your own. Returns what `summary.json` holds, with the folder under `run`.

    With `seeds`, returns the folder under `experiment` and each seed's summary under `runs`.
    """
    launch = Launch(cluster, key_file, board, progress, callback)
    with trusting(trust_code):
        if seeds is not None:
            return finish_experiment(create_experiment(task, seeds, config, output, settings, launch), launch)
        return add_pictures(_train_run(task, config=config, output=output, launch=launch, **settings))


def resume(
    run: str | Path,
    *,
    steps: int | str | None = None,
    updates: int | str | None = None,
    device: str | None = None,
    sides: str | Sequence[str] | None = None,
    allow_code_change: bool = False,
    cluster: str | None = None,
    key_file: str | Path | None = None,
    board: bool = False,
    trust_code: bool = False,
    progress: Progress | None = None,
    callback: Callback | None = None,
) -> dict[str, Any]:
    """Finish a run or an experiment, and return as `train` does. `steps` or `updates` is a new total."""
    launch = Launch(cluster, key_file, board, progress, callback)
    if (Path(run).expanduser() / "sweep.json").is_file():
        raise UserError(f"{run} is a sweep's folder; go on with `sweep FILE --output {run}`")
    with trusting(trust_code):
        if not is_experiment(run):
            changes: dict[str, Any] = {"steps": steps, "updates": updates, "device": device, "sides": sides}
            return add_pictures(
                _resume_run(run, **changes, allow_code_change=allow_code_change, launch=launch)
            )
        if sides:
            raise UserError(
                f"{run} is an experiment, whose seeds must be alike; start a new one with --sides"
            )
        return finish_experiment(Path(run).expanduser(), launch, steps, device, allow_code_change, updates)
