"""What the three methods share while they work on one sigma."""

import math
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from parl_apps.certify.attack import Attacker
from parl_apps.certify.plan import ProofPlan
from parl_apps.certify.sampler import Sampler
from parl_apps.envs.contract import Array, Floats, Seeds, Step, network_input
from parl_apps.errors import RunError, UserError
from parl_apps.policies.certified import Draws, noise_seed
from parl_apps.policies.evaluate import Progress
from parl_apps.policies.opponents import open_game
from parl_apps.policies.smoothing import Bank, SmoothedAgent, Smoothing
from parl_apps.rollout.episodes import play_episodes
from parl_apps.rollout.pool import Pool
from parl_apps.rollout.seeds import Purpose, draw_seeds
from parl_apps.runs.certificate import Stop
from parl_apps.tasks.base.contract import Behaviour

_RANGE_STEPS = 500


class OutOfBudget(Exception):
    def __init__(self, reason: Stop) -> None:
        self.reason = reason


@dataclass
class Job:
    plan: ProofPlan
    sigma: float
    pool: Pool
    progress: Progress | None
    slots: int = 1
    """Copies of the game that each actor holds."""
    stopped_by: Stop | None = None
    interrupted: bool = False
    _deadline: float = math.inf

    def seed(self, stream: Draws, block: int = 0) -> tuple[int, ...]:
        return noise_seed(stream, self.sigma, self.plan.settings.seed, block)

    @contextmanager
    def budget(self) -> Iterator[None]:
        """Leaves the block quietly when `report` finds the time spent, or on Ctrl-C."""
        self._deadline = time.monotonic() + self.plan.max_seconds
        try:
            yield
        except OutOfBudget as stop:
            self.stopped_by = stop.reason
        except KeyboardInterrupt:
            self.stopped_by, self.interrupted = "interrupt", True
        self._deadline = math.inf

    @property
    def seconds_spent(self) -> float:
        return self.plan.max_seconds - (self._deadline - time.monotonic())

    def report(self, done: float, total: float, note: str) -> None:
        if self.progress:
            self.progress(done, total, f"{note} (sigma {self.sigma:g})")
        if time.monotonic() > self._deadline:
            raise OutOfBudget("time")

    @cached_property
    def attacker(self) -> Attacker:
        return Attacker(self._behaviour, self.plan.spec, self.sigma)

    @cached_property
    def prover(self) -> SmoothedAgent:
        """The smoothed policy on `--m` samples, shared among the actors."""
        bank = self._bank(Draws.PROOF, self.plan.settings.m)
        return SmoothedAgent(self._smoothing, bank, self._q_range, self._spread)

    @cached_property
    def pilot(self) -> SmoothedAgent:
        """The same policy on a tenth as many samples of other noise."""
        bank = self._bank(Draws.PILOT, -(-self.plan.settings.m // 10))
        return SmoothedAgent(self._smoothing, bank, self._q_range)

    def _bank(self, stream: Draws, samples: int) -> Bank:
        return Bank(self.seed(stream), self.sigma, samples, self.plan.spec.obs_shape)

    def _spread(self, obs_O: Array, bank: Bank, chunks: range) -> tuple[list[Floats], float]:
        """A chunk always goes to the same actor, which keeps its noise."""
        size = self.pool.size
        shares = [chunks[(actor - chunks.start) % size :: size] for actor in range(size)]
        self.pool.submit(
            [partial(Sampler.q_values, obs_O=obs_O, bank=bank, chunks=share) for share in shares]
        )
        answers = self.pool.gather()
        q_values = [answers[chunk % size][0][(chunk - chunks.start) // size] for chunk in chunks]
        return q_values, max(rounding for _, rounding in answers)

    @cached_property
    def _behaviour(self) -> Behaviour:
        return self.plan.recipe.behaviour()

    @cached_property
    def _smoothing(self) -> Smoothing:
        return Smoothing(self._behaviour, self.plan.spec)

    @cached_property
    def _q_range(self) -> tuple[float, float] | None:
        """As in CROP: the extremes of the mean Q values along episodes of the unclipped smoothed policy."""
        settings, recipe = self.plan.settings, self.plan.recipe
        if settings.smoothing == "vote":
            return None
        if settings.q_range:
            return settings.q_range[0], settings.q_range[1]
        episodes, draws = (2, 4) if recipe.spec.pixels else (10, 32)
        steps = min(max(_RANGE_STEPS, self.plan.horizon), recipe.spec.max_steps)
        finder = _RangeFinder(self, self._behaviour, draws, steps)
        rng = np.random.default_rng(self.seed(Draws.RANGE))
        with closing(open_game(recipe.game.model_copy(update={"max_episode_steps": steps}), episodes)) as env:
            play_episodes(env, finder, draw_seeds(Purpose.SCORING, episodes, rng), rng, n_envs=episodes)
        # A nearly constant network still needs a range that is wide beside float32's steps.
        least_width = 1e-2 * max(abs(finder.low), abs(finder.high), 1e-6)
        padding = max(0.0, least_width - (finder.high - finder.low)) / 2
        return finder.low - padding, finder.high + padding


@dataclass
class _RangeFinder:
    job: Job
    behaviour: Behaviour
    draws: int
    max_steps: int
    steps: int = 0
    low: float = math.inf
    high: float = -math.inf
    memory_size: int = 0

    def act(self, step: Step, memory_ENM: Floats, rng: np.random.Generator) -> tuple[Array, Floats]:
        self.job.report(self.steps, self.max_steps, "estimating the Q range")
        self.steps += 1
        obs_EO = network_input(step.obs_ENO[:, 0])
        noise_DEO = np.float32(self.job.sigma) * rng.standard_normal((self.draws, *obs_EO.shape), np.float32)
        q_BA = self.behaviour.scores_alone(np.concatenate(obs_EO + noise_DEO), self.job.plan.spec)
        q_EA = q_BA.reshape(self.draws, len(obs_EO), -1).mean(axis=0)
        if not np.isfinite(q_EA).all():
            raise RunError("the network's Q values are not finite, so nothing can be certified")
        live_EA = q_EA[~step.done_E]
        self.low, self.high = min(self.low, float(live_EA.min())), max(self.high, float(live_EA.max()))
        return q_EA.argmax(axis=1)[:, None], memory_ENM


def start_of(seed: int) -> Seeds:
    """The game's own seed for the episode that `replay --seed` shows."""
    return draw_seeds(Purpose.SCORING, 1, np.random.default_rng(seed))


def observation(step: Step) -> Array:
    """A copy of what the only agent of the only slot sees."""
    if not step.mask_ENA.all():
        raise UserError("this game masks actions, which lore and loact do not allow for; use --method gre")
    return step.obs_ENO[0, 0].copy()
