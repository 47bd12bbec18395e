"""A checked run from start to end: start its processes, run the loop, score the result."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from importlib import metadata
from pathlib import Path
from platform import python_version
from typing import Any

from parl_apps import __version__, user_code
from parl_apps.errors import RunError, UserError
from parl_apps.extras import extra
from parl_apps.policies.evaluate import score
from parl_apps.policies.load import open_policy
from parl_apps.rollout.pool import open_pool
from parl_apps.runs.board import serve_board, with_its_neighbours
from parl_apps.runs.checkpoints import has_checkpoint, set_aside
from parl_apps.runs.files import FORMAT_VERSION, write_json
from parl_apps.runs.folder import RunFolder
from parl_apps.runtime.device import select_device
from parl_apps.runtime.memory import describe_bytes
from parl_apps.tasks.base.lookup import method_name
from parl_apps.training.actor import Actor
from parl_apps.training.interrupts import Interrupts, StopRequested
from parl_apps.training.launch import Launch
from parl_apps.training.loop import DivergedError, Loop
from parl_apps.training.plan import Plan

_log = logging.getLogger(__name__)


def carry_out(
    run: RunFolder,
    plan: Plan,
    launch: Launch,
    checkpoint: dict[str, Any] | None = None,
    damaged: Sequence[Path] = (),
) -> dict[str, Any]:
    """`damaged` are the checkpoints that were passed over."""
    spec, interrupts = plan.spec, Interrupts()
    _log.info("Game:     %s%s", spec.title, f"\n          {spec.hint}" if spec.hint else "")
    if sides := plan.settings.sides:
        together = " against ".join(dict.fromkeys(sides)) if spec.side_N else "all agents play together"
        _log.info("Sides:    %s (--sides sets them)", together)
    _log.info("Folder:   %s", run.path)
    _log.info("Memory:   about 0.5 GB a process, and up to %s more", describe_bytes(plan.memory_bytes))
    with _saying_what_is_left(run, plan, launch), ExitStack() as board:
        if launch.board:
            with extra("board"):
                _log.info("VisualDL: %s", board.enter_context(serve_board(with_its_neighbours(run.path))))
        loop = _learn(run, plan, launch, checkpoint, damaged)
        with interrupts.held_back(), interrupts.allowed():
            scores = _final_scores(run, plan, launch)
        run.check_in_place()
        write_json(run.summary, _summary(plan, loop, scores))
    return run.read_summary()


@contextmanager
def _saying_what_is_left(run: RunFolder, plan: Plan, launch: Launch) -> Iterator[None]:
    def how_to_go_on(folder: Path) -> str:
        is_not_yet_extended = RunFolder(folder).summary.exists()
        return launch.how_to_go_on(folder, is_not_yet_extended and plan.settings.steps, plan.settings.device)

    try:
        yield
    except StopRequested:
        _log.warning("stopped, with everything saved; %s", how_to_go_on(run.path))
        raise
    except (UserError, RunError, OSError) as error:
        run.check_in_place()  # if it is not, that is the true cause
        if isinstance(error, (UserError, DivergedError)):
            raise
        if isinstance(error, OSError) and user_code.is_at_fault(error):
            raise
        if not has_checkpoint(run.checkpoints):
            raise RunError(f"{error}\nNothing was trained") from None
        raise RunError(f"{error}\nThe last checkpoint is kept; {how_to_go_on(run.path)}") from None


def _learn(
    run: RunFolder, plan: Plan, launch: Launch, checkpoint: dict[str, Any] | None, damaged: Sequence[Path]
) -> Loop:
    task, settings, spec = plan.task, plan.settings, plan.spec

    def reopen() -> None:
        """A finished run becomes an unfinished one only when there is something new to write."""
        for outdated in (run.summary, run.curves, run.video):
            outdated.unlink(missing_ok=True)
        run.write_config(task.name, settings.model_dump(mode="json"))
        set_aside(damaged)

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
        if getattr(settings, "agent", None) == "entity":
            _log.info("          with the entity network; --agent flat is the literature's")
        from parl_apps.tasks.base.plugins import make_learner

        learner = make_learner(task, settings, spec)
        if plan.start:
            plan.start.load_into(learner)
        loop = Loop(run, task.name, settings, spec, learner, checkpoint, launch, reopen)
        loop.run(pool, launch.progress or (lambda done, total, note: None))
    return loop


def _final_scores(run: RunFolder, plan: Plan, launch: Launch) -> dict[str, Any]:
    """Of the best policy and of the last, on the same episodes."""
    settings = plan.settings
    best, last = open_policy(run.best_policy, {}), open_policy(run.latest_policy, {})
    how = (settings.final_episodes, settings.seed, settings.test_noise, launch.progress)
    final = score(best, *how)
    return {"final": final, "last": dict(final) if last.sha256 == best.sha256 else score(last, *how)}


def _summary(plan: Plan, loop: Loop, scores: dict[str, Any]) -> dict[str, Any]:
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
        **scores,
        "versions": {
            "parl-apps": __version__,
            "python": python_version(),
            "parl": parl.__version__,
            "paddle": paddle.__version__,
            **{package: metadata.version(package) for package in ("numpy", "numba", "visualdl")},
        },
    }
