"""LoRe's radii, from only as many samples as each observation needs.

The bounds hold at every count of samples at once, so when to stop is a matter of speed alone.
"""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from parl_apps.certify.bounds import exclusion_radii, foreseen_bounds, round_down, score_bounds
from parl_apps.certify.job import Job
from parl_apps.envs.contract import Array


@dataclass(frozen=True, slots=True)
class Verdict:
    n_chunks: int
    action: int
    """The one that the samples favour."""
    radii: list[float]
    """Below its radius, the policy cannot choose an action."""
    hopes: list[float]
    """The most that all of the samples are likely to make of each radius."""

    def radius_of(self, action: int) -> float:
        return min(self.radii[:action] + self.radii[action + 1 :])


class Judge:
    """Observations that are equal share a verdict."""

    def __init__(self, job: Job) -> None:
        self._job, self._agent = job, job.prover
        self._verdicts: dict[bytes, Verdict] = {}
        self.n_samples = 0

    def action(self, obs_O: Array) -> int:
        return self._until(obs_O, lambda verdict: verdict.radius_of(verdict.action) > 0).action

    def radii(self, obs_O: Array, size: float) -> list[float]:
        """Each is above `size`, unless more samples are unlikely to take it there."""

        def is_settled(verdict: Verdict) -> bool:
            pairs = zip(verdict.radii, verdict.hopes, strict=True)
            return not any(radius <= size < hope for radius, hope in pairs)

        return self._until(obs_O, is_settled).radii

    def so_far(self, obs_O: Array) -> Verdict:
        return self._until(obs_O, lambda _: True)

    def in_full(self, obs_O: Array) -> Verdict:
        return self._until(obs_O, lambda _: False)

    def _until(self, obs_O: Array, is_enough: Callable[[Verdict], bool]) -> Verdict:
        """Doubles the samples. Those of an earlier call are not kept but scored again, so it then takes a
        longer stride."""
        key, chunks = hashlib.sha256(obs_O.tobytes()).digest(), self._agent.bank.chunks
        verdict, n_scored = self._verdicts.get(key), 0
        parts: list[tuple[Array, Array]] = []
        while verdict is None or (verdict.n_chunks < len(chunks) and not is_enough(verdict)):
            n_chunks = min((2 if parts else 4) * verdict.n_chunks, len(chunks)) if verdict else 1
            parts.append(self._agent.sample(obs_O, chunks[n_scored:n_chunks]))
            self.n_samples, n_scored = self.n_samples + len(parts[-1][0]), n_chunks
            least_MA, most_MA = map(np.concatenate, zip(*parts, strict=True))
            verdict = self._verdicts[key] = self._verdict(least_MA, most_MA, n_chunks, verdict)
        return verdict

    def _verdict(self, least_MA: Array, most_MA: Array, n_chunks: int, earlier: Verdict | None) -> Verdict:
        plan, sigma = self._job.plan, self._job.sigma
        how = least_MA, most_MA, plan.delta, plan.settings.bound, plan.settings.m
        radius_A = round_down(exclusion_radii(*score_bounds(*how), sigma), sigma)
        radius_A = np.maximum(radius_A, earlier.radii if earlier else 0)
        is_last = len(least_MA) == plan.settings.m
        hope_A = radius_A if is_last else exclusion_radii(*foreseen_bounds(*how), sigma)
        return Verdict(n_chunks, int(least_MA.mean(axis=0).argmax()), radius_A.tolist(), hope_A.tolist())
