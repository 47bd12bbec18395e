"""From settings to a stored certificate."""

import itertools
import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from parl_apps.certify import demo, wording
from parl_apps.certify.plan import ProofPlan
from parl_apps.certify.settings import CertifySettings
from parl_apps.errors import UserError
from parl_apps.policies.certified import keep_policy
from parl_apps.policies.evaluate import Progress
from parl_apps.policies.own import PolicySource
from parl_apps.rollout.episodes import slots_for
from parl_apps.rollout.pool import open_pool
from parl_apps.runs.certificate import Assumptions, Certificate, GameRecord, Result
from parl_apps.runs.folder import check_output_is_free, new_folder
from parl_apps.training.interrupts import Interrupts

if TYPE_CHECKING:
    from parl_apps.certify.assumptions import Findings

_log = logging.getLogger(__name__)


def prove(
    policy: PolicySource | None, settings: CertifySettings, output: Path | None, progress: Progress | None
) -> Certificate:
    """Stores the certificate in `output`, or else in the policy's run or under `logs/`."""
    check_output_is_free(output)
    if policy is not None and settings.load_checkpoint is not None:
        raise UserError("POLICY and --load-checkpoint both name the policy; keep one")
    policy = settings.load_checkpoint if policy is None else policy
    plan = None if policy is None else ProofPlan.make(settings, settings.open(policy))
    findings = plan and _checked(plan)
    if (
        output is None
        and plan
        and plan.recipe.task
        and (run := Path(plan.recipe.source).expanduser()).is_dir()
    ):
        numbered = (run / "certificates" / f"{settings.method}-{number}" for number in itertools.count(1))
        output = next(folder for folder in numbered if not folder.exists())
    label = f"certify-{settings.method}-{Path(plan.spec.name).name if plan else 'demo'}"
    with _folder(output, label) as folder:
        plan = plan or demo.train_and_plan(settings, folder / "policy", progress)
        findings = findings or _checked(plan)
        interrupts = Interrupts()
        with interrupts.held_back():
            with interrupts.allowed():
                results, interrupted = each_sigma(plan, findings.one_copy, progress)
            certificate = _certificate(plan, findings.assumptions, results, interrupted, folder)
            certificate.save()
    return certificate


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


def _checked(plan: ProofPlan) -> "Findings":
    # Paddle is loaded here and below, so that a plain mistake need not wait for it.
    from parl_apps.certify.assumptions import check_assumptions
    from parl_apps.runtime.device import select_device

    select_device(plan.settings.device)
    return check_assumptions(plan)


def each_sigma(plan: ProofPlan, one_copy: bool, progress: Progress | None) -> tuple[list[Result], bool]:
    """Each sigma's result, and whether Ctrl-C ended the work."""
    from parl_apps.certify import gre, loact, lore
    from parl_apps.certify.assumptions import check_actors
    from parl_apps.certify.job import Job
    from parl_apps.certify.sampler import Sampler

    settings = plan.settings
    method: Any = {"lore": lore, "loact": loact, "gre": gre}[settings.method]
    one_copy &= settings.method == "gre"
    slots = 1 if one_copy else slots_for(plan.spec, plan.episodes)
    actors, cluster = (0, None) if one_copy else (settings.actors, settings.cluster)
    if actors < settings.actors:
        _log.warning("These episodes must be played one after another, so the actors go unused")
    results: list[Result] = []
    with (
        suppress(KeyboardInterrupt),
        open_pool(
            partial(Sampler, plan.recipe, plan.game, slots), actors, cluster, settings.key_file
        ) as pool,
    ):
        check_actors(plan, pool)
        for sigma in settings.sigma:
            job = Job(plan, sigma, pool, progress, slots)
            result = method.prove(job)
            results.append(
                result.model_copy(update={"statement": wording.statement(plan, result), "attack": []})
            )
            if settings.attack and not job.interrupted:
                job.stopped_by = None
                with job.budget():
                    results[-1].attack.extend(method.attack(job, result))
                if job.stopped_by == "time":
                    _log.warning("--max-seconds ran out during the attack at sigma %g", sigma)
            if job.interrupted:
                break
        else:
            return results, False
    if not results:
        raise KeyboardInterrupt
    return results, True


def _strongest(results: list[Result]) -> Result:
    """The largest area under the headline curve. The confidence covers every sigma, so choosing is safe."""
    points = [point for result in results for point in result.curve]
    floor = min([point.value for point in points] + [0.0])
    sizes = np.linspace(0, max([point.epsilon or 0.0 for point in points] + [0.0]), 200)

    def area(result: Result) -> tuple[bool, float]:
        values = (result.certified_at(size) for size in sizes)
        return bool(result.curve), sum(value - floor for value in values if value is not None)

    return max(results, key=area)


def _certificate(
    plan: ProofPlan, assumptions: Assumptions, results: list[Result], interrupted: bool, folder: Path
) -> Certificate:
    settings, spec = plan.settings, plan.spec
    return Certificate.model_validate(
        {
            "method": settings.method,
            "statement": _strongest(results).statement,
            "confidence": 1 - settings.conf_bound,
            "measure": plan.measure,
            "score_range": (plan.limits.low, plan.limits.high) if settings.method == "gre" else None,
            "policy": keep_policy(plan.recipe, settings, folder),
            "game": GameRecord(
                env=spec.name,
                title=spec.title,
                options=plan.game.model_dump(exclude_defaults=True, exclude={"env", "max_episode_steps"}),
                horizon=plan.horizon,
                random_steps=spec.random_steps,
                whole_episodes=plan.limits.of_whole_episodes,
            ),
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
