"""Starting and resuming a run: start its processes, run the loop, score the result."""

import logging
import shlex
import shutil
import time
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from importlib import metadata
from pathlib import Path
from platform import python_version
from typing import Any

from parl_apps import __version__
from parl_apps.errors import RunError, UserError
from parl_apps.rollout.pool import open_pool
from parl_apps.runs.board import serve_board, with_its_neighbours
from parl_apps.runs.checkpoints import load_checkpoint
from parl_apps.runs.files import FORMAT_VERSION, write_json
from parl_apps.runs.folder import RunFolder, check_output_is_free, new_folder, read_config
from parl_apps.runtime.device import select_device
from parl_apps.tasks.lookup import find_task
from parl_apps.training.actor import Actor
from parl_apps.training.evaluate import Progress, score
from parl_apps.training.interrupts import StopRequested
from parl_apps.training.loop import DivergedError, Loop
from parl_apps.training.memory import describe_bytes
from parl_apps.training.plan import Plan, starting_policy
from parl_apps.training.policies import open_policy

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Setup:
    """How a run is carried out this time. None of it changes what is learned, so none of it is stored."""

    cluster: str | None
    key_file: str | Path | None
    board: bool
    progress: Progress | None
    started: float = field(default_factory=time.monotonic)

    def resume_command(self, run: RunFolder) -> str:
        cluster = ["--cluster", self.cluster] if self.cluster else []
        key_file = ["--key-file", str(self.key_file)] if self.key_file else []
        return shlex.join(["resume", str(run.path), *cluster, *key_file])


def train(
    task: str,
    *,
    config: str | Path | None = None,
    output: str | Path | None = None,
    cluster: str | None = None,
    key_file: str | Path | None = None,
    board: bool = False,
    progress: Progress | None = None,
    **flags: Any,
) -> dict[str, Any]:
    """Train, and return the run's summary with its folder under `run`."""
    setup = _Setup(cluster, key_file, board, progress)
    folder = None if output is None else Path(output).expanduser()
    check_output_is_free(folder)
    plan = Plan.new(task, config, flags)
    was_there = folder is not None and folder.exists()
    run = RunFolder(new_folder(folder, plan.label))
    with run.locked():
        run.write_config(task, plan.settings.model_dump(mode="json"))
        try:
            return _carry_out(run, plan, setup, None)
        except UserError:
            # A mistake that shows only now, such as a wrong cluster key, must not use up the folder's name.
            if not run.best_policy.exists():
                shutil.rmtree(run.path)
                if was_there:
                    run.path.mkdir()
            raise


def resume(
    run: str | Path,
    *,
    steps: int | str | None = None,
    device: str | None = None,
    cluster: str | None = None,
    key_file: str | Path | None = None,
    board: bool = False,
    progress: Progress | None = None,
) -> dict[str, Any]:
    """Go on from the last checkpoint; `steps` is a new total for the run."""
    setup, folder = _Setup(cluster, key_file, board, progress), RunFolder.existing(run)
    with folder.locked():
        name, values = read_config(folder.config)
        task = find_task(str(name))
        if steps is None and folder.summary.exists():
            _log.info("%s has finished; give --steps a larger total to train it further", folder.path)
            return folder.read_summary()
        if steps is not None:
            values["steps"] = steps
            if folder.summary.exists():
                values |= {"episodes": None, "stop_when_solved": False}
        settings = task.settings.parse({**values, **({"device": device} if device else {})})
        checkpoint = load_checkpoint(folder.checkpoints)
        done = checkpoint["run"]["env_steps"] if checkpoint else 0
        if steps is not None and settings.steps <= done:
            raise UserError(
                f"--steps is the run's new total, and {done:,} are done already; give a larger one"
            )
        if checkpoint and len(checkpoint["run"]["games"]) != max(1, settings.actors):
            raise UserError(f"{folder.config} no longer gives the number of actors that the run began with")
        plan = Plan.checked(task, settings, None if checkpoint else starting_policy(task, settings))
        _log.info(f"Resuming at step {done:,} of {settings.steps:,}")
        for outdated in (folder.summary, folder.curves, folder.video):
            outdated.unlink(missing_ok=True)
        folder.write_config(task.name, settings.model_dump(mode="json"))
        return _carry_out(folder, plan, setup, checkpoint)


def _carry_out(
    run: RunFolder, plan: Plan, setup: _Setup, checkpoint: dict[str, Any] | None
) -> dict[str, Any]:
    task, settings, spec = plan.task, plan.settings, plan.spec
    progress = setup.progress or (lambda done, total, note: None)
    _log.info("Game:     %s%s", spec.title, f"\n          {spec.hint}" if spec.hint else "")
    _log.info("Folder:   %s", run.path)
    _log.info("Replay:   up to %s of memory", describe_bytes(plan.replay.full_bytes))
    how_to_go_on = f"go on with: {setup.resume_command(run)}"
    try:
        with ExitStack() as processes:
            if setup.board:
                _log.info("VisualDL: %s", processes.enter_context(serve_board(with_its_neighbours(run.path))))
            actor = partial(Actor, task.name, settings, spec)
            with open_pool(actor, settings.actors, setup.cluster, setup.key_file) as pool:
                device = select_device(settings.device)
                actors = (
                    f"{settings.actors} xparl actor(s)" if settings.actors else "an actor in this process"
                )
                _log.info("Learner:  %s on the %s, with %s", task.name.upper(), device.upper(), actors)
                agent = task.make_agent(settings, spec)
                if plan.start:
                    plan.start.load_into(agent)
                loop = Loop(run, task.name, settings, spec, agent, plan.replay, checkpoint, setup.started)
                loop.run(pool, progress)
            final = score(open_policy(run.path, {}), settings.final_episodes, settings.seed)
        write_json(run.summary, _summary(plan, loop, final))
    except StopRequested:
        _log.warning("stopped, with everything saved; %s", how_to_go_on)
        raise
    except DivergedError:
        raise
    except (RunError, OSError) as error:
        raise RunError(f"{error}\nThe last checkpoint is kept; {how_to_go_on}") from None
    return run.read_summary()


def _summary(plan: Plan, loop: Loop, final: dict[str, Any]) -> dict[str, Any]:
    from parl_apps.runtime.backend import paddle, parl

    loop.read_clock()
    state = loop.state
    return {
        "format_version": FORMAT_VERSION,
        "task": plan.task.name,
        "env": plan.spec.name,
        "seed": plan.settings.seed,
        "env_steps": state.env_steps,
        "episodes": state.episodes,
        "updates": state.updates,
        "replayed_transitions": state.replayed_transitions,
        "wall_seconds": round(state.wall_seconds, 3),
        "save_seconds": round(state.save_seconds, 3),
        "first_update_seconds": state.first_update_seconds,
        "solved_at": state.solved_at,
        "best_env_steps": state.best_env_steps,
        "headline": plan.spec.headline,
        "final": final,
        "versions": {
            "parl-apps": __version__,
            "python": python_version(),
            "parl": parl.__version__,
            "paddle": paddle.__version__,
            **{package: metadata.version(package) for package in ("numpy", "numba", "visualdl")},
        },
    }
