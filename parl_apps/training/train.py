"""A run from start to end: plan it, start its processes, run the loop, score the result."""

import logging
import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from importlib import metadata
from pathlib import Path
from platform import python_version
from typing import Any

from parl_apps import __version__, user_code
from parl_apps.envs.faults import SidesError
from parl_apps.errors import RunError, UserError
from parl_apps.extras import extra
from parl_apps.nets.weights import shape_differences
from parl_apps.policies.evaluate import score
from parl_apps.policies.load import PolicyRecipe, open_policy
from parl_apps.rollout.pool import open_pool
from parl_apps.runs.board import serve_board, with_its_neighbours
from parl_apps.runs.checkpoints import has_checkpoint, set_aside
from parl_apps.runs.files import FORMAT_VERSION, write_json
from parl_apps.runs.folder import RunFolder, check_output_is_free, new_folder
from parl_apps.runtime.device import select_device
from parl_apps.runtime.memory import describe_bytes
from parl_apps.settings import flag_for
from parl_apps.tasks.base.contract import Task
from parl_apps.tasks.base.lookup import method_name
from parl_apps.training.actor import Actor
from parl_apps.training.interrupts import Interrupts, StopRequested
from parl_apps.training.launch import Launch
from parl_apps.training.loop import DivergedError, Loop
from parl_apps.training.maps import MapsActor, each_map
from parl_apps.training.plan import Plan

_log = logging.getLogger(__name__)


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
        try:
            run.write_config(plan.task.name, plan.settings.model_dump(mode="json"))
            return carry_out(run, plan, launch)
        except (UserError, RunError, OSError) as error:
            # A mistake that shows only now, or a disk that is full from the start, must not use up the name.
            is_empty = not (
                run.best_policy.exists() if isinstance(error, UserError) else has_checkpoint(run.checkpoints)
            )
            if is_empty and run.is_in_place():
                shutil.rmtree(run.checkpoints, ignore_errors=True)
                for file in filter(Path.is_file, run.path.iterdir()):
                    file.unlink()
                if not was_there and not any(run.path.iterdir()):
                    run.path.rmdir()
            raise


def carry_out(
    run: RunFolder,
    plan: Plan,
    launch: Launch,
    checkpoint: dict[str, Any] | None = None,
    damaged: Sequence[Path] = (),
) -> dict[str, Any]:
    """`damaged` are the checkpoints that were passed over."""
    spec, interrupts = plan.spec, Interrupts()
    _log.info("Game:     %s", "\n          ".join([spec.title, *spec.hint.splitlines()]))
    if sides := plan.settings.sides:
        together = " against ".join(dict.fromkeys(sides)) if spec.side_N else "all agents play together"
        _log.info("Sides:    %s (--sides sets them)", together)
    if data := plan.settings.facts.data:
        size = f"{data.episodes:,} episodes, {data.steps:,} steps, mean return {data.mean_return:.2f}"
        _log.info("Dataset:  %s (%s)", plan.settings.dataset_in(vars(plan.settings)), size)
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
        is_not_yet_extended, length = RunFolder(folder).summary.exists(), plan.settings.run_length
        total = {length.unit: length.total} if is_not_yet_extended else {}
        return launch.how_to_go_on(folder, total, plan.settings.device)

    try:
        yield
    except StopRequested:
        _log.warning("stopped, with everything saved; %s", how_to_go_on(run.path))
        raise
    except (UserError, RunError, OSError) as error:
        run.check_in_place()  # if it is not, that is the true cause
        if isinstance(error, SidesError) and run.best_policy.exists():
            raise SidesError(
                f"{error}\nThe last checkpoint is kept. Rivals need a new run, in another folder; if they are"
                f" one team, {how_to_go_on(run.path)} --sides team"
            ) from None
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
        for outdated in (run.summary, run.divergence, run.curves, run.video):
            outdated.unlink(missing_ok=True)
        run.write_config(task.name, settings.model_dump(mode="json"))
        set_aside(damaged)

    # The pool comes first, so that its actors start while Paddle loads here.
    actor = MapsActor if spec.maps else Actor
    with open_pool(
        partial(actor, task.name, settings, spec), settings.actors, launch.cluster, launch.key_file
    ) as pool:
        from parl_apps.tasks.base.plugins import count_weights, make_learner  # loads Paddle
        from parl_apps.training.maps_learner import MapsLearner

        counting = partial(count_weights, task, *each_map(settings, spec)[0])
        device = select_device(settings.device, pixels=spec.pixels, count_weights=counting)
        actors = (
            f"{settings.actors} xparl actor{'s' * (settings.actors > 1)}" if settings.actors else "no xparl"
        )
        _log.info(
            "Learner:  %s on the %s, with %s", method_name(task.name, vars(settings)), device.upper(), actors
        )
        if (agent := getattr(settings, "agent", None)) == "entity":
            _log.info("          with the entity network; --agent flat is the literature's")
        elif agent == "any-map":
            _log.info("          with the any-map network, for %s", ", ".join(settings.facts.unit_types))
        learner: Any = (MapsLearner if spec.maps else make_learner)(task, settings, spec)
        if plan.start:
            _start_from(plan.start, settings, learner)
        loop = Loop(run, task.name, settings, spec, learner, checkpoint, launch, reopen)
        try:
            loop.run(pool, launch.progress or (lambda done, total, note: None))
        except DivergedError:
            run.check_in_place()
            reopen()
            counts = {"env_steps": loop.state.env_steps, "updates": loop.state.updates}
            write_json(run.divergence, {"format_version": FORMAT_VERSION, **counts})
            raise
    return loop


def _start_from(start: PolicyRecipe, settings: Any, learner: Any) -> None:
    """A mixer or a critic of another kind would misread the weights, even if their shapes fit."""
    acting, changed = (
        [name for name in names if getattr(settings, name) != getattr(start.settings, name)]
        for names in (settings.architecture, settings.critic_architecture)
    )
    if acting and shape_differences(learner.behaviour.model, start.acting_weights()):
        raise UserError(
            f"{start.source} does not fit this network, since it was trained with another "
            f"{flag_for(acting[0])}; drop that setting, or --init-from"
        )
    if start.load_into(learner, whole=not (changed or settings.init_acting_only)):
        _log.info("Start:    the weights of %s", start.source)
        return
    if settings.init_acting_only:
        reason = "as asked"
    elif start.acting_only:
        reason = "since it holds no more"
    else:
        reason = f"since {flag_for(changed[0])} differs" if changed else "since it does not fit"
    _log.info("Start:    the acting network of %s; the rest starts afresh, %s", start.source, reason)


def _final_scores(run: RunFolder, plan: Plan, launch: Launch) -> dict[str, Any]:
    """Of the best policy and of the last, on the same episodes."""
    settings = plan.settings
    best, last = open_policy(run.best_policy, {}), open_policy(run.latest_policy, {})
    how = (settings.final_episodes, settings.seed, settings.test_noise, launch.progress)
    final = score(best, *how)
    return {"final": final, "last": dict(final) if last.sha256 == best.sha256 else score(last, *how)}


def _summary(plan: Plan, loop: Loop, scores: dict[str, Any]) -> dict[str, Any]:
    from parl_apps.runtime.backend import paddle, parl  # loads Paddle

    loop.read_clock()
    state, data = loop.state, plan.settings.facts.data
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
        **({"data": data.model_dump()} if data else {}),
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
