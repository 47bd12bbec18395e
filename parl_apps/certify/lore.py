"""LoRe: the worst return from one start, for every size of perturbation."""

import hashlib
import logging
import math
import pickle
import zlib
from collections.abc import Iterator
from contextlib import closing
from itertools import count
from typing import Any

import numpy as np

from parl_apps.certify.attack import AttackedPolicy
from parl_apps.certify.job import Job, OutOfBudget, observation, start_of
from parl_apps.certify.judge import Judge
from parl_apps.certify.limits import false_reward_range
from parl_apps.certify.search import Search
from parl_apps.envs.contract import Array, Step
from parl_apps.errors import RunError, UserError
from parl_apps.policies.certified import Draws
from parl_apps.policies.opponents import open_game
from parl_apps.rollout.episodes import play_episodes
from parl_apps.runs.certificate import AttackPoint, PlayedEpisode, Point, Result

_ATTACKS = 5
_ADVANCES_PER_REPORT = 200
_CHECKED_STEPS = 500
_ROUNDING = 1e-6
_MANY_ABSTENTIONS = 0.2
_log = logging.getLogger(__name__)


class SnapshotGame:
    """One slot of a restorable game, as the search sees it.

    A state is the whole snapshot, packed. Only radii are shared between states that look alike.
    """

    def __init__(self, env: Any, job: Job) -> None:
        self._env, self.judge = env, Judge(job)
        self._first_steps: list[tuple[bytes, int, bytes]] = []
        self.start = self._pack(env.reset(np.ones(1, bool), start_of(job.plan.settings.seed)))
        lowest = (env.spec.reward_range or (-math.inf,))[0]
        self.lowest_reward = min(lowest, float(np.float32(lowest)))

    def step(self, state: bytes, action: int) -> tuple[bytes | None, float]:
        step = self._step_from(state, action)
        if len(self._first_steps) < _CHECKED_STEPS:
            self._first_steps.append((state, action, _fingerprint(step)))
        reward = float(step.reward_EN[0, 0])
        if step.crashed_E[0]:
            raise RunError(f"{self._env.spec.name} crashed in the search")
        if reward < self.lowest_reward:
            raise false_reward_range(self._env.spec, reward)
        return None if step.done_E[0] else self._pack(step), reward

    def check_restoring(self) -> None:
        """Takes the first steps again, backwards: state that a snapshot leaves out usually shows."""
        for state, action, seen in reversed(self._first_steps):
            if _fingerprint(self._step_from(state, action)) != seen:
                raise UserError(
                    f"{self._env.spec.name} played differently from the same snapshot, so lore would prove "
                    "nothing; put all of its state and random streams in the snapshot, or use --method gre"
                )

    def radii(self, state: bytes, size: float) -> list[float]:
        return self.judge.radii(self.seen_in(state), size)

    def seen_in(self, state: bytes) -> Array:
        return self._unpack(state)[1]

    def _step_from(self, state: bytes, action: int) -> Step:
        self._env.restore(self._unpack(state)[0])
        return self._env.step(np.array([[action]]))

    def _pack(self, step: Step) -> bytes:
        return zlib.compress(pickle.dumps((self._env.snapshot(), observation(step))), 1)

    @staticmethod
    def _unpack(state: bytes) -> tuple[Any, Array]:
        return pickle.loads(zlib.decompress(state))


def _fingerprint(step: Step) -> bytes:
    return hashlib.sha256(step.obs_ENO.tobytes() + step.reward_EN.tobytes() + step.done_E.tobytes()).digest()


def prove(job: Job) -> Result:
    plan = job.plan
    played: list[tuple[bytes, int]] = []
    unattacked = straight = None
    with closing(open_game(plan.game, 1)) as env:
        game = SnapshotGame(env, job)
        search = Search(game, game.start, plan.horizon, game.lowest_reward)
        with job.budget():
            unattacked = _play_unattacked(job, game, played)
            straight = _play_straight(job, game)
            _warn_of_branching(job, _radii(game, played))
            _search(job, game, search)
            for done, (state, _) in enumerate(played):
                job.report(done, len(played), "widening the unattacked radii")
                game.judge.in_full(game.seen_in(state))
        game.check_restoring()
    curves = {"worst_return": _points(job, search)}
    if unattacked is not None and straight is not None:
        _check_against(
            straight, unattacked, [point.value for point in curves["worst_return"]], plan.spec.name
        )
    opening = search.opening if search.exact_below == 0 else None
    if opening:
        curves["opening_return"] = _points(job, search, opening)
    radii = _radii(game, played)
    # Beyond the first abstention, the path depends on the very noise that would certify it.
    certified = radii.index(0) if 0 in radii else len(radii)
    path = PlayedEpisode(
        seed=plan.settings.seed, actions=[pair[1] for pair in played], radii=radii, certified_steps=certified
    )
    return Result(
        sigma=job.sigma,
        samples=plan.settings.m,
        curves=curves,
        unattacked=unattacked,
        stopped_by=None if search.finished else job.stopped_by,
        q_range=job.prover.q_range,
        clipped_share=job.prover.clipped_share,
        steps=len(radii),
        abstentions=radii.count(0),
        nodes=search.n_nodes,
        samples_scored=game.judge.n_samples,
        exact_below=_finite(search.exact_below),
        opening_steps=opening,
        episodes=[path],
    )


def _points(job: Job, search: Search, opening: int | None = None) -> list[Point]:
    """A stopped search's tail may say no more than the rules do."""
    return [
        Point(epsilon=_finite(end), value=total)
        for end, total in search.curve(opening)
        if search.finished or total > job.plan.limits.low
    ]


def _radii(game: SnapshotGame, played: list[tuple[bytes, int]]) -> list[float]:
    return [game.judge.so_far(game.seen_in(state)).radius_of(action) for state, action in played]


def _warn_of_branching(job: Job, radii: list[float]) -> None:
    """On pixels, a hopeless search would otherwise go on for an hour."""
    settings, abstentions = job.plan.settings, radii.count(0)
    if job.plan.spec.pixels and settings.smoothing == "mean" and abstentions > _MANY_ABSTENTIONS * len(radii):
        _log.warning(
            "%d of %d unattacked steps abstain, and the search branches at each, so it may not get far; "
            "--smoothing vote usually abstains far less",
            *(abstentions, len(radii)),
        )


def _play_unattacked(job: Job, game: SnapshotGame, played: list[tuple[bytes, int]]) -> float:
    """Notes each state and action as it goes."""
    state: bytes | None = game.start
    total = 0.0
    while state is not None:
        job.report(len(played), job.plan.horizon, "playing unattacked")
        played.append((state, game.judge.action(game.seen_in(state))))
        state, reward = game.step(*played[-1])
        total += reward
    return total


def _play_straight(job: Job, game: SnapshotGame) -> float:
    """The same on a new copy that is never restored, as `eval` and `replay` play it."""
    total = 0.0
    with closing(open_game(job.plan.game, 1)) as env:
        step, steps = env.reset(np.ones(1, bool), start_of(job.plan.settings.seed)), count()
        while not step.done_E[0]:
            job.report(next(steps), job.plan.horizon, "playing with no snapshots")
            step = env.step(np.array([[game.judge.action(observation(step))]]))
            total += float(step.reward_EN[0, 0])
    return total


def _check_against(straight: float, unattacked: float, bounds: list[float], name: str) -> None:
    """The last net. No attack at all is one of the attacks, so no bound may lie above its return."""
    for searched in (max([unattacked, *bounds]), unattacked):
        if not math.isclose(searched, straight, rel_tol=_ROUNDING, abs_tol=_ROUNDING):
            raise UserError(
                f"from its snapshots {name} pays the unattacked policy {searched:g}, but played straight "
                f"from the same start it pays {straight:g}, so lore would prove nothing; make restore() "
                "bring back exactly what snapshot() saw, or use --method gre"
            )


def _search(job: Job, game: SnapshotGame, search: Search) -> None:
    max_nodes = job.plan.settings.max_nodes
    while not search.finished:
        if search.n_nodes >= max_nodes:
            raise OutOfBudget("nodes")
        note = f"seconds of budget; {search.n_nodes:,} states searched, exact below {search.exact_below:.3g}"
        job.report(job.seconds_spent, job.plan.max_seconds, note)
        scored = game.judge.n_samples
        for _ in range(_ADVANCES_PER_REPORT):
            search.advance()
            if search.finished or game.judge.n_samples > scored or search.n_nodes >= max_nodes:
                break


def attack(job: Job, result: Result) -> Iterator[AttackPoint]:
    """Just inside some of the curve's steps, where the certificate is most likely to be met."""
    ends = [point.epsilon for point in result.curve if point.epsilon] or [job.sigma]
    picked = np.unique(np.searchsorted(ends, np.linspace(ends[0], ends[-1], _ATTACKS)))
    epsilon_E = 0.999 * np.array(ends)[picked]
    policy = AttackedPolicy(job.prover, job.attacker, epsilon_E)
    seed_E, steps = start_of(job.plan.settings.seed).repeat(len(picked)), count()
    rng = np.random.default_rng(job.seed(Draws.ATTACK))

    def report(step: Step) -> None:
        job.report(next(steps), job.plan.horizon, "steps under attack")

    with closing(open_game(job.plan.game, len(picked))) as env:
        episodes = play_episodes(env, policy, seed_E, rng, n_envs=len(picked), watch=report)
    for epsilon, episode in zip(epsilon_E, episodes, strict=True):
        yield AttackPoint(epsilon=epsilon, value=float(episode.return_N[0]))


def _finite(value: float) -> float | None:
    return value if math.isfinite(value) else None
