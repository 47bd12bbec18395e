"""The chosen method's proof, and its attack, at one sigma after another."""

import logging
from contextlib import suppress
from functools import partial
from typing import Any

from parl_apps.certify import fresh, gre, loact, lore, wording
from parl_apps.certify.assumptions import Findings
from parl_apps.certify.job import Job
from parl_apps.certify.plan import ProofPlan
from parl_apps.certify.sampler import Sampler
from parl_apps.policies.evaluate import Progress
from parl_apps.rollout.episodes import slots_for
from parl_apps.rollout.pool import open_pool
from parl_apps.runs.certificate import Result

_log = logging.getLogger(__name__)


def each_sigma(plan: ProofPlan, findings: Findings, progress: Progress | None) -> tuple[list[Result], bool]:
    """Each sigma's result, and whether Ctrl-C ended the work."""
    settings = plan.settings
    method: Any = {"lore": lore, "loact": loact, "gre": gre}[settings.method]
    one_copy = findings.one_copy and settings.method == "gre"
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
        for sigma in settings.sigma:
            job = Job(plan, sigma, pool, progress, slots)
            result = method.prove(job)
            if settings.method == "gre":
                fresh.check_bounds(plan, result, findings.fresh_scores[sigma])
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
