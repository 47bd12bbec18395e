"""From settings to a stored certificate."""

import itertools
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path

import numpy as np

from parl_apps.certify import demo, wording
from parl_apps.certify.actions import wording as search_wording
from parl_apps.certify.actions.checks import check_episodes_repeat, choose_way
from parl_apps.certify.actions.plan import SearchPlan
from parl_apps.certify.actions.prove import search_starts
from parl_apps.certify.plan import ProofPlan
from parl_apps.certify.settings import CertifySettings
from parl_apps.config import trust
from parl_apps.errors import UserError
from parl_apps.policies.certified import code_in, keep_policy
from parl_apps.policies.evaluate import Progress
from parl_apps.policies.own import PolicySource
from parl_apps.runs.certificate import Assumptions, Certificate, GameRecord, Result
from parl_apps.runs.folder import check_output_is_free, new_folder
from parl_apps.runtime.device import select_device
from parl_apps.training.interrupts import Interrupts


def prove(
    policy: PolicySource | None, settings: CertifySettings, output: Path | None, progress: Progress | None
) -> Certificate:
    """Stores the certificate in `output`, or else in the policy's run or under `logs/`."""
    check_output_is_free(output)
    if policy is not None and settings.load_checkpoint is not None:
        raise UserError("POLICY and --load-checkpoint both name the policy; keep one")
    policy = settings.load_checkpoint if policy is None else policy
    if settings.method == "actions":
        if policy is None:
            raise UserError("--method actions needs a POLICY, such as a run folder or zoo:3m")
        return _search(SearchPlan.make(settings, settings.open(policy)), output, progress)
    if policy is None:
        with _folder(output, f"certify-{settings.method}-demo") as folder:
            plan = demo.train_and_plan(settings, folder / "policy", progress)
            return _certify(plan, nullcontext(folder), progress)
    plan = ProofPlan.make(settings, settings.open(policy))
    return _certify(plan, _place(plan, output), progress)


def _certify(plan: ProofPlan, place: AbstractContextManager[Path], progress: Progress | None) -> Certificate:
    """`place` is entered only once the assumptions have passed their tests."""
    # These load Paddle, which a plain mistake need not wait for.
    from parl_apps.certify.assumptions import check_assumptions
    from parl_apps.certify.sigmas import each_sigma

    select_device(plan.settings.device, pixels=plan.spec.pixels, count_weights=plan.recipe.count_weights)
    findings, interrupts = check_assumptions(plan), Interrupts()
    with place as folder, interrupts.held_back():
        with interrupts.allowed():
            results, interrupted = each_sigma(plan, findings, progress)
        certificate = _certificate(plan, findings.assumptions, results, interrupted, folder)
        certificate.save()
        trust.remember(code_in(certificate))
    return certificate


def _search(plan: SearchPlan, output: Path | None, progress: Progress | None) -> Certificate:
    settings, spec, interrupts = plan.settings, plan.spec, Interrupts()
    if plan.recipe.has_network:
        select_device(settings.device, pixels=spec.pixels, count_weights=plan.recipe.count_weights)
    check_episodes_repeat(plan)
    way = choose_way(plan)
    with _place(plan, output) as folder, interrupts.held_back():
        with interrupts.allowed():
            result, interrupted = search_starts(plan, way, progress)
        statement = search_wording.statement(plan, result)
        certificate = Certificate(
            method="actions",
            statement=statement,
            budget=settings.budget,
            certified_win_rate=result.curve[0].value,
            confidence=1 - settings.conf_bound,
            measure="win_rate",
            policy=keep_policy(plan.recipe, settings, folder),
            game=_game_record(plan, whole_episodes=False),
            threat_model=search_wording.threat_model(plan, way),
            assumptions=search_wording.assumptions(plan, way),
            bound="clopper_pearson",
            smoothing="none",
            seed=settings.seed,
            results=[result.model_copy(update={"statement": statement})],
            interrupted=interrupted,
            folder=folder,
        )
        certificate.save()
        trust.remember(code_in(certificate))
    return certificate


def _place(plan: ProofPlan | SearchPlan, output: Path | None) -> AbstractContextManager[Path]:
    label = f"certify-{plan.settings.method}-{Path(plan.spec.name).name}"
    return _folder(output or _within_the_run(plan), label)


def _within_the_run(plan: ProofPlan | SearchPlan) -> Path | None:
    run = Path(plan.recipe.source).expanduser()
    if not (plan.recipe.task and run.is_dir()):
        return None
    numbered = (run / "certificates" / f"{plan.settings.method}-{number}" for number in itertools.count(1))
    return next(folder for folder in numbered if not folder.exists())


@contextmanager
def _folder(output: Path | None, label: str) -> Iterator[Path]:
    """Made before the work, so that none is lost for want of a place, and removed if it stays empty."""
    existed = output is not None and output.exists()
    folder = new_folder(output, label)
    try:
        yield folder
    finally:
        if not existed and not any(folder.iterdir()):
            folder.rmdir()


def _strongest(plan: ProofPlan, results: list[Result]) -> Result:
    """The largest area under the headline curve. The confidence covers every sigma, so choosing is safe."""
    points = [point for result in results for point in result.curve]
    floor = min([point.value for point in points] + [0.0])
    sizes = np.linspace(0, max([point.epsilon or 0.0 for point in points] + [0.0]), 200)

    def area(result: Result) -> tuple[bool, bool, float]:
        values = (result.certified_at(size) for size in sizes)
        is_useful = wording.stated_point(plan, result) is not None
        return is_useful, bool(result.curve), sum(value - floor for value in values if value is not None)

    return max(results, key=area)


def _game_record(plan: ProofPlan | SearchPlan, *, whole_episodes: bool) -> GameRecord:
    return GameRecord(
        env=plan.spec.name,
        title=plan.spec.title,
        options=plan.game.model_dump(exclude_defaults=True, exclude={"env", "max_episode_steps"}),
        horizon=plan.horizon,
        random_steps=plan.spec.random_steps,
        whole_episodes=whole_episodes,
    )


def _certificate(
    plan: ProofPlan, assumptions: Assumptions, results: list[Result], interrupted: bool, folder: Path
) -> Certificate:
    settings = plan.settings
    return Certificate.model_validate(
        {
            "method": settings.method,
            "statement": _strongest(plan, results).statement,
            "confidence": 1 - settings.conf_bound,
            "measure": plan.measure,
            "score_range": (plan.limits.low, plan.limits.high) if settings.method == "gre" else None,
            "policy": keep_policy(plan.recipe, settings, folder),
            "game": _game_record(plan, whole_episodes=plan.limits.of_whole_episodes),
            "threat_model": wording.threat_model(plan),
            "assumptions": assumptions,
            "bound": settings.bound,
            "smoothing": wording.smoothing_of(plan),
            "seed": settings.seed,
            "results": results,
            "interrupted": interrupted,
            "folder": folder,
        }
    )
