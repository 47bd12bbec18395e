"""Going on with a run. All that it needs is read and checked before any file changes."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from parl_apps.config import trust
from parl_apps.config.presets import blaming_file
from parl_apps.envs.settings import facts_in
from parl_apps.errors import UserError
from parl_apps.runs.checkpoints import find_checkpoint, has_checkpoint
from parl_apps.runs.episode_log import read_episodes
from parl_apps.runs.folder import RunFolder
from parl_apps.runs.metrics import METRICS_FILE
from parl_apps.runs.policy_file import PolicyFile
from parl_apps.tasks.base.contract import Task
from parl_apps.tasks.base.lookup import stock_settings
from parl_apps.training.chosen import starting_policy
from parl_apps.training.launch import Launch
from parl_apps.training.own_code import check_code_is_kept
from parl_apps.training.plan import Plan, stored_settings
from parl_apps.training.train import carry_out

_MAY_CHANGE = ("steps", "updates", "dataset", "episodes", "stop_when_solved", "device", "final_episodes")
_RECORDS = ("battle_rules", "stretches", "code", "provenance")
_log = logging.getLogger(__name__)


def resume(
    run: str | Path,
    *,
    steps: int | str | None = None,
    updates: int | str | None = None,
    device: str | None = None,
    sides: str | Sequence[str] | None = None,
    allow_code_change: bool = False,
    launch: Launch | None = None,
) -> dict[str, Any]:
    """Go on from the last checkpoint; `steps`, or with a dataset `updates`, is a new total for the run."""
    launch, folder = launch or Launch(), RunFolder.existing(run)
    with folder.locked():
        task, before = stored_settings(folder)
        axis, unit, old_total, _ = before.run_length
        asked = new_total(before, steps, updates)
        changes: dict[str, Any] = {unit: old_total, **asked, "device": device or before.device}
        given = [*asked, *["device"] * (device is not None)]
        if sides:
            changes["sides"] = task.settings.some_of({"sides": sides}, "sides").sides
            _check_they_change_nothing(folder, before, changes["sides"])
            given.append("sides")
        provenance = before.provenance.with_edits_in(vars(before)).with_given(given)
        values = before.model_dump() | changes | {"provenance": provenance}
        total = getattr(task.settings.some_of(values, *changes), unit)
        summary = folder.read_summary() if folder.summary.exists() else {}
        if summary:
            is_over = not asked or summary[axis] >= total == old_total
            if is_over:
                _log.info("%s has finished; give --%s a larger total to train it further", folder.path, unit)
                return summary
            values |= {"episodes": None, "stop_when_solved": False}
        if not has_checkpoint(folder.checkpoints):
            values["facts"]["battle_rules"] = ()  # It has played under none yet.
            if allow_code_change:
                values["facts"]["code"] = {}
        # Checked first: once the checkpoint is loaded, its buffer would count against the free memory.
        with blaming_file(folder.config):
            plan = Plan.checked(task, values, resuming=True)
        settings = plan.settings
        if not allow_code_change:
            check_code_is_kept(folder.path, task.name, before, settings)
        launch.free_slots(settings.actors)
        checkpoint, damaged = find_checkpoint(folder.checkpoints)
        if checkpoint is None:
            _check_it_never_began(folder)
            return carry_out(
                folder, replace(plan, start=starting_policy(task, settings.model_dump())), launch
            )
        saved, ended = checkpoint["run"][axis], summary.get(axis, 0)
        if total != old_total and total <= (done := max(saved, ended)):
            raise UserError(
                f"--{unit} is the run's new total, and {done:,} are done already; give a larger one"
            )
        if checkpoint.get("cuts_open_episodes"):
            plan = _keeping_its_cut(plan, folder, checkpoint)
        plan = _noting_a_stretch(plan, _begun_with(folder, task, checkpoint["settings"], before), saved)
        one = unit.removesuffix("s")
        if saved < ended and not damaged:
            _log.warning(
                f"{folder.checkpoints} lacks the state-*.npz of {one} {ended:,}, where the run ended"
            )
        if settings.steps > (span := settings.lr_anneal_steps or settings.steps) >= before.steps:
            _log.warning(
                f"past step {span:,} (its own --lr-anneal-steps) this run learns at a hundredth of its rate; "
                "to start the rate afresh, train a new one with --init-from"
            )
        _log.info(f"Resuming at {one} {saved:,} of {total:,}")
        _bring_under_todays_rules(checkpoint, plan.spec.rules_version)
        _tell_the_policies(folder, plan.settings)
        return carry_out(folder, plan, launch, checkpoint, damaged)


def new_total(settings: Any, steps: int | str | None, updates: int | str | None) -> dict[str, Any]:
    """The one that is given, by its setting, which must be what the run counts."""
    unit = settings.run_length.unit
    given = {name: total for name, total in (("steps", steps), ("updates", updates)) if total is not None}
    for other in given.keys() - {unit}:
        raise UserError(f"--{other} has no effect on a run that counts {unit}; give --{unit}")
    return given


def _check_they_change_nothing(run: RunFolder, before: Any, sides: tuple[str, ...]) -> None:
    """A run without sides has played as one team, so to say that it is one changes nothing that it learns."""
    if sides != before.sides and (before.sides or len(set(sides)) > 1):
        raise UserError(
            f"{run.path} has its networks for the sides that it was trained with; start a new run for others"
        )


def _keeping_its_cut(plan: Plan, run: RunFolder, checkpoint: dict[str, Any]) -> Plan:
    """A run whose episodes have been cut goes on so, and from now on says it."""
    if plan.settings.max_episode_steps:  # config.yaml is written first, and may be ahead of the checkpoint.
        checkpoint["settings"]["max_episode_steps"] = plan.settings.max_episode_steps
    lengths = [row.get("eval_steps", 0) for row in checkpoint["run"]["rows"]]
    lengths += list(read_episodes(run.path).get("mean_length", ()))
    if not plan.spec.open_ended or max(lengths, default=0) < (limit := plan.spec.max_steps):
        return plan
    _log.warning(f"this run's episodes were cut at {limit:,} steps, so it keeps that as max_episode_steps")
    settings = plan.settings.model_copy(update={"max_episode_steps": limit})
    return replace(plan, settings=settings, spec=replace(plan.spec, open_ended=False))


def _tell_the_policies(run: RunFolder, settings: Any) -> None:
    """Of what has been settled since they were saved, since they are scored by their own settings."""
    settled = settings.model_dump(mode="json", include={"sides", "max_episode_steps"})
    for path in filter(Path.exists, (run.best_policy, run.latest_policy)):
        with suppress(UserError):  # A damaged one is dealt with where it is needed.
            policy = PolicyFile.read(path)
            if policy and any(value and not policy.settings.get(name) for name, value in settled.items()):
                replace(policy, settings=policy.settings | settled).write(path)


def _noting_a_stretch(plan: Plan, begun_with: Any, saved: int) -> Plan:
    """The checkpoint decides, since config.yaml is written first and may be ahead of it."""
    stretches, span = begun_with.facts.stretches, plan.settings.lr_anneal_steps
    if saved and span != begun_with.lr_anneal_steps:
        _log.info(
            f"Schedule: the learning rate now falls until step {span:,}, so it changes at step {saved:,}"
        )
        stretches += (saved,)
    facts = plan.settings.facts.model_copy(update={"stretches": stretches})
    return replace(plan, settings=plan.settings.model_copy(update={"facts": facts}))


def _bring_under_todays_rules(checkpoint: dict[str, Any], version: int | None) -> None:
    """Battles that were saved under other rules cannot go on, and scores earned there rank nothing here."""
    if version and facts_in(checkpoint["settings"]).battle_rules[-1:] != (version,):
        _log.warning(
            "the battle simulator's rules have changed since this run was saved, and are now version %d. Its "
            "battles in mid-play restart, and its best policy and whether it is solved are judged anew; its "
            "earlier scores and the episodes in its replay buffer come from the old rules",
            version,
        )
        state = checkpoint["run"]
        state |= {"games": [None] * len(state["games"]), "best_rank": [], "solved_at": None}


def _check_it_never_began(run: RunFolder) -> None:
    """A run's first checkpoint comes before its first score."""
    metrics = run.path / METRICS_FILE
    if run.best_policy.exists() or run.summary.exists() or (metrics.exists() and metrics.stat().st_size):
        source = "--init-from" if run.best_policy.exists() else "--config"
        raise UserError(
            f"{run.checkpoints} holds no state-*.npz to go on from; start a new run with "
            f"{source} {run.path if run.best_policy.exists() else run.config}"
        )


def _settings_and_facts(settings: Any) -> dict[str, Any]:
    return dict(settings.model_dump(mode="json", exclude={"facts"}) | settings.facts.model_dump(mode="json"))


def _begun_with(run: RunFolder, task: Task, saved: dict[str, Any], settings: Any) -> Any:
    """The checkpoint's settings. Refuses `settings` that were edited where they may not be."""
    mend = f"put that back, or start a new run with --init-from {run.path}"
    trust.check(run.checkpoints, trust.in_method(task.name, saved, stock_settings(task.name)))
    try:
        then = task.settings.parse(saved)
    except UserError as error:
        raise UserError(f"{run.config} no longer names what the run began with ({error}); {mend}") from None
    now, free = _settings_and_facts(settings), {*_MAY_CHANGE, *_RECORDS}
    if "lr_anneal_steps" not in settings.provenance.with_edits_in(vars(settings)).given:
        free.add("lr_anneal_steps")
    if not then.sides and len(set(settings.sides)) == 1:
        free.add("sides")
    for name, value in _settings_and_facts(then).items():
        if now.get(name) != value and name not in free:
            raise UserError(
                f"{run.config} gives {name}: {now.get(name)}, but the run began with {value}; {mend}"
            )
    return then
