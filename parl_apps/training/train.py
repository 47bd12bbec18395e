"""Starting and resuming a run. All that it needs is read and checked before any file changes."""

import logging
import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any

from parl_apps.errors import RunError, UserError
from parl_apps.runs.checkpoints import find_checkpoint, has_checkpoint
from parl_apps.runs.folder import RunFolder, check_output_is_free, new_folder
from parl_apps.runs.metrics import METRICS_FILE
from parl_apps.tasks.base.contract import Task
from parl_apps.training.carry_out import carry_out
from parl_apps.training.launch import Launch
from parl_apps.training.plan import Plan, starting_policy, stored_settings

_MAY_CHANGE = ("steps", "episodes", "stop_when_solved", "device", "final_episodes", "battle_rules")
_FILLED_IN_LATER = ("map_content", "court")
"""Version 1 left these open, and its first resume settles them."""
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
        task, before = stored_settings(folder)
        changes = {"steps": before.steps if steps is None else steps, "device": device or before.device}
        settings = task.settings.parse({**before.model_dump(), **changes})
        summary = folder.read_summary() if folder.summary.exists() else {}
        if summary:
            is_over = steps is None or summary["env_steps"] >= settings.steps == before.steps
            if is_over:
                _log.info("%s has finished; give --steps a larger total to train it further", folder.path)
                return summary
            settings = settings.model_copy(update={"episodes": None, "stop_when_solved": False})
        # Checked first: once the checkpoint is loaded, its buffer would count against the free memory.
        try:
            plan = Plan.checked(task, settings, None)
        except UserError as error:
            raise UserError(f"{folder.config}: {error}") from None
        launch.free_slots(settings.actors)
        checkpoint, damaged = find_checkpoint(folder.checkpoints)
        if checkpoint is None:
            _check_it_never_began(folder)
            return carry_out(folder, replace(plan, start=starting_policy(task, settings)), launch)
        saved, ended = checkpoint["run"]["env_steps"], summary.get("env_steps", 0)
        if settings.steps != before.steps and settings.steps <= (done := max(saved, ended)):
            raise UserError(
                f"--steps is the run's new total, and {done:,} are done already; give a larger one"
            )
        _check_settings_are_kept(folder, task, checkpoint["settings"], settings)
        if saved < ended and not damaged:
            _log.warning(f"{folder.checkpoints} lacks the state-*.npz of step {ended:,}, where the run ended")
        if settings.steps > (span := settings.lr_anneal_steps or settings.steps) >= before.steps:
            _log.warning(
                f"past step {span:,} (lr_anneal_steps) this run learns at a hundredth of its rate; "
                "to start the rate afresh, train a new one with --init-from"
            )
        _log.info(f"Resuming at step {saved:,} of {settings.steps:,}")
        return carry_out(folder, _under_todays_rules(plan, checkpoint), launch, checkpoint, damaged)


def _under_todays_rules(plan: Plan, checkpoint: dict[str, Any]) -> Plan:
    """Battles that were saved under other rules cannot go on, and scores earned there rank nothing here."""
    before, now = tuple(checkpoint["settings"].get("battle_rules", ())), plan.settings.battle_rules
    if before[-1:] != now:
        _log.warning(
            "the battle simulator's rules have changed since this run was saved, and are now version %d. Its "
            "battles in mid-play restart, and its best policy and whether it is solved are judged anew; its "
            "earlier scores and the episodes in its replay buffer come from the old rules",
            *now,
        )
        state = checkpoint["run"]
        state |= {"games": [None] * len(state["games"]), "best_rank": [], "solved_at": None}
        before += now
    return replace(plan, settings=plan.settings.model_copy(update={"battle_rules": before}))


def _check_it_never_began(run: RunFolder) -> None:
    """A run's first checkpoint comes before its first score."""
    metrics = run.path / METRICS_FILE
    if run.best_policy.exists() or run.summary.exists() or (metrics.exists() and metrics.stat().st_size):
        source = "--init-from" if run.best_policy.exists() else "--config"
        raise UserError(
            f"{run.checkpoints} holds no state-*.npz to go on from; start a new run with "
            f"{source} {run.path if run.best_policy.exists() else run.config}"
        )


def _check_settings_are_kept(run: RunFolder, task: Task, began_with: dict[str, Any], settings: Any) -> None:
    mend = f"put that back, or start a new run with --init-from {run.path}"
    try:
        then = task.settings.parse(began_with).model_dump(mode="json")
    except UserError as error:
        raise UserError(f"{run.config} no longer names what the run began with ({error}); {mend}") from None
    now = settings.model_dump(mode="json")
    for name, value in then.items():
        if now.get(name) != value and name not in _MAY_CHANGE and (value or name not in _FILLED_IN_LATER):
            raise UserError(
                f"{run.config} gives {name}: {now.get(name)}, but the run began with {value}; {mend}"
            )
