"""Starting and resuming a run: start its processes, run the loop, score the result."""

import logging
import shutil
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from importlib import metadata
from pathlib import Path
from platform import python_version
from typing import Any

from parl_apps import __version__, user_code
from parl_apps.errors import RunError, UserError
from parl_apps.policies.evaluate import score
from parl_apps.policies.recipe import open_policy
from parl_apps.rollout.pool import open_pool
from parl_apps.runs.board import serve_board, with_its_neighbours
from parl_apps.runs.checkpoints import load_checkpoint
from parl_apps.runs.files import FORMAT_VERSION, write_json
from parl_apps.runs.folder import RunFolder, check_output_is_free, new_folder, read_config
from parl_apps.runtime.device import select_device
from parl_apps.tasks.contract import Task
from parl_apps.tasks.lookup import find_task, method_name
from parl_apps.training.actor import Actor
from parl_apps.training.interrupts import Interrupts, StopRequested
from parl_apps.training.launch import Launch
from parl_apps.training.loop import DivergedError, Loop
from parl_apps.training.memory import describe_bytes
from parl_apps.training.plan import Plan, starting_policy

_log = logging.getLogger(__name__)
_MAY_CHANGE = ("steps", "episodes", "stop_when_solved", "device", "final_episodes")


def train(
    task: str | type[Task],
    *,
    config: str | Path | None = None,
    output: str | Path | None = None,
    launch: Launch | None = None,
    **flags: Any,
) -> dict[str, Any]:
    """Train, and return the run's summary with its folder under `run`."""
    launch = launch or Launch()
    folder = None if output is None else Path(output).expanduser()
    check_output_is_free(folder)
    plan = Plan.new(task, config, flags)
    launch.free_slots(plan.settings.actors)
    was_there = folder is not None and folder.exists()
    run = RunFolder(new_folder(folder, plan.label))
    with run.locked():
        run.write_config(plan.task.name, plan.settings.model_dump(mode="json"))
        try:
            return _carry_out(run, plan, launch, None)
        except UserError:
            # A mistake that shows only now, such as weights that do not fit, must not use up the name.
            if not run.best_policy.exists():
                shutil.rmtree(run.checkpoints)
                for file in run.path.iterdir():
                    file.unlink()
                if not was_there:
                    run.path.rmdir()
            raise


def resume(
    run: str | Path,
    *,
    steps: int | str | None = None,
    device: str | None = None,
    launch: Launch | None = None,
) -> dict[str, Any]:
    """Go on from the last checkpoint; `steps` is a new total for the run."""
    launch, folder = launch or Launch(), RunFolder.existing(run)
    with folder.locked():
        name, values = read_config(folder.config)
        task = find_task(str(name))
        before = task.settings.parse(values)
        changes: dict[str, Any] = {
            "steps": before.steps if steps is None else steps,
            "device": device or before.device,
        }
        settings = task.settings.parse({**before.model_dump(), **changes})
        if folder.summary.exists():
            summary = folder.read_summary()
            if steps is None or summary["env_steps"] >= settings.steps == before.steps:
                _log.info("%s has finished; give --steps a larger total to train it further", folder.path)
                return summary
            settings = settings.model_copy(update={"episodes": None, "stop_when_solved": False})
        # Checked first: once the checkpoint is loaded, its buffer would count against the free memory.
        plan = Plan.checked(task, settings, None)
        launch.free_slots(settings.actors)
        checkpoint = load_checkpoint(folder.checkpoints)
        if checkpoint is not None:
            _check_it_continues(folder, checkpoint, plan, new_total=settings.steps != before.steps)
        elif folder.best_policy.exists():
            raise UserError(f"{run} has no checkpoint left; start a new run from it with --init-from {run}")
        else:
            plan = replace(plan, start=starting_policy(task, settings))
        return _carry_out(folder, plan, launch, checkpoint)


def _check_it_continues(run: RunFolder, checkpoint: dict[str, Any], plan: Plan, *, new_total: bool) -> None:
    done, now = checkpoint["run"]["env_steps"], plan.settings.model_dump(mode="json")
    if new_total and plan.settings.steps <= done:
        raise UserError(f"--steps is the run's new total, and {done:,} are done already; give a larger one")
    for name, value in plan.settings.parse(checkpoint["settings"]).model_dump(mode="json").items():
        if name not in _MAY_CHANGE and now.get(name) != value:
            raise UserError(
                f"{run.config} gives {name}: {now.get(name)}, but the run began with {value}; "
                f"put that back, or start a new run with --init-from {run.path}"
            )
    _log.info(f"Resuming at step {done:,} of {plan.settings.steps:,}")


def _carry_out(
    run: RunFolder, plan: Plan, launch: Launch, checkpoint: dict[str, Any] | None
) -> dict[str, Any]:
    spec, interrupts = plan.spec, Interrupts()
    _log.info("Game:     %s%s", spec.title, f"\n          {spec.hint}" if spec.hint else "")
    _log.info("Folder:   %s", run.path)
    if plan.memory_bytes:
        _log.info("Replay:   up to %s of memory", describe_bytes(plan.memory_bytes))
    try:
        with ExitStack() as board:
            if launch.board:
                _log.info("VisualDL: %s", board.enter_context(serve_board(with_its_neighbours(run.path))))
            loop = _learn(run, plan, launch, checkpoint)
            with interrupts.held_back(), interrupts.allowed():
                best, episodes = open_policy(run.path, {}), plan.settings.final_episodes
                final = score(best, episodes, plan.settings.seed, progress=launch.progress)
        write_json(run.summary, _summary(plan, loop, final))
    except StopRequested:
        _log.warning("stopped, with everything saved; %s", launch.how_to_go_on(run.path))
        raise
    except DivergedError:
        raise
    except (RunError, OSError) as error:
        if isinstance(error, OSError) and user_code.is_at_fault(error):
            raise
        raise RunError(f"{error}\nThe last checkpoint is kept; {launch.how_to_go_on(run.path)}") from None
    return run.read_summary()


def _learn(run: RunFolder, plan: Plan, launch: Launch, checkpoint: dict[str, Any] | None) -> Loop:
    task, settings, spec = plan.task, plan.settings, plan.spec
    # The pool comes first, so that its actors start while Paddle loads here.
    with open_pool(
        partial(Actor, task.name, settings, spec), settings.actors, launch.cluster, launch.key_file
    ) as pool:
        device = select_device(settings.device)
        actors = (
            f"{settings.actors} xparl actor{'s' * (settings.actors > 1)}" if settings.actors else "no xparl"
        )
        _log.info(
            "Learner:  %s on the %s, with %s", method_name(task.name, vars(settings)), device.upper(), actors
        )
        from parl_apps.tasks.building import make_learner

        learner = make_learner(task, settings, spec)
        if plan.start:
            plan.start.load_into(learner)
        # Only now, when nothing is left to refuse, does a finished run become an unfinished one.
        for outdated in (run.summary, run.curves, run.video):
            outdated.unlink(missing_ok=True)
        run.write_config(task.name, settings.model_dump(mode="json"))
        loop = Loop(run, task.name, settings, spec, learner, checkpoint, launch.started)
        loop.run(pool, launch.progress or (lambda done, total, note: None))
    return loop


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
        "update_form": state.update_form,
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
