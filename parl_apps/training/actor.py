"""The actor: one round of play, and of evaluation if asked. The same class runs in process and on xparl."""

import math
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from parl_apps.adversaries.contract import Plain, Sparring
from parl_apps.adversaries.lookup import adversaries_of
from parl_apps.envs.contract import Array, BatchEnv, EnvSpec, Floats, Seeds, Snapshot, Step
from parl_apps.nets.weights import load_weights
from parl_apps.policies.opponents import open_game
from parl_apps.replay.trajectory import Trajectory
from parl_apps.rollout.collector import Collector, Explore, Games
from parl_apps.rollout.episodes import Episode, NoisyPolicy, play_episodes, slots_for, with_noise
from parl_apps.rollout.seeds import Stream, stream
from parl_apps.tasks.base.contract import Extras, Greedy
from parl_apps.tasks.base.lookup import find_task


@dataclass(frozen=True)
class RoundRequest:
    """All that a round depends on, so that a replacement actor gives the very same result."""

    weights: Snapshot
    round: int
    actor: int
    n_rows: int
    exploration: float
    games: Games | None
    test_seeds: Seeds
    records_noise: bool = False
    briefings: dict[str, Plain] = field(default_factory=dict)
    """By the kind of adversary, as are the result's `reports`."""
    map: int = 0


@dataclass(frozen=True)
class RoundResult:
    trajectory: Trajectory | None
    episodes: list[Episode]
    games: Games | None
    test_episodes: list[Episode]
    reports: dict[str, Any] = field(default_factory=dict)


class Actor:
    def __init__(self, task: str, settings: Any, spec: EnvSpec) -> None:
        self._task, self._settings, self._spec = find_task(task), settings, spec
        from parl_apps.tasks.base.plugins import make_behaviour  # loads Paddle

        self._behaviour = make_behaviour(self._task, settings, spec)
        # By actor number: while another actor has no slot, this one plays its games as well.
        self._collectors: dict[int, Collector] = {}
        self._sparring: dict[int, dict[str, Sparring]] = {}
        self._next_round: dict[int, int] = {}
        self._test_env: BatchEnv | None = None
        self._open_games = ExitStack()

    def __call__(self, request: RoundRequest) -> RoundResult:
        from parl_apps.tasks.base.plugins import seed_paddle

        rng = stream(self._settings.seed, Stream.ACTOR, request.round, request.actor)
        if request.n_rows and request.actor not in self._collectors:
            self._open_training(request.actor)  # first, since building a network seeds Paddle
        seed_paddle(self._settings.seed, Stream.ACTOR, request.round, request.actor)
        load_weights(self._behaviour.model, request.weights)
        recorded_noise = self._settings.obs_noise * request.records_noise

        def explore(step: Step, memory_ENM: Floats) -> tuple[Array, Floats, Extras]:
            seen = with_noise(step, self._settings.obs_noise - recorded_noise, rng)
            return self._behaviour.act(seen, memory_ENM, rng, request.exploration)

        if request.n_rows == 0:
            return RoundResult(None, [], request.games, self._test(request.test_seeds))
        sparring, reports = self._sparring[request.actor], {}
        acting: Explore = explore
        for name, each in sparring.items():
            acting = each.begin(request.briefings[name], (request.games or {}).get(name), acting, rng)
        collector = self._collector_for(request)
        trajectory, episodes = collector.collect(acting, request.n_rows, rng, recorded_noise)
        games = collector.snapshot()
        for name, each in sparring.items():
            reports[name], kept = each.finish(request.n_rows, rng)
            games = games and games | {name: kept}
        return RoundResult(trajectory, episodes, games, self._test(request.test_seeds), reports)

    def _open_training(self, actor: int) -> None:
        n_envs = self._settings.envs_per_actor
        env, self._sparring[actor] = self._open(n_envs, training=True), {}
        for kind in adversaries_of(self._settings):
            sparring = kind.Sparring(self._task, self._settings, self._spec, self._behaviour)
            self._sparring[actor][kind.name] = self._open_games.enter_context(closing(sparring))
            env = sparring.game(env)
        self._collectors[actor] = Collector(env, n_envs, self._behaviour.memory_size)

    def _collector_for(self, request: RoundRequest) -> Collector:
        collector = self._collectors[request.actor]
        if request.games is not None:
            collector.restore(request.games)
        elif self._next_round.get(request.actor) != request.round:
            # Games that cannot be saved were played on elsewhere, so ours do not follow from the last rows.
            collector.abandon()
        self._next_round[request.actor] = request.round + 1
        return collector

    def _test(self, seeds: Seeds) -> list[Episode]:
        if len(seeds) == 0:
            return []
        n_envs = slots_for(
            self._spec, math.ceil(self._settings.test_episodes / max(1, self._settings.actors))
        )
        self._test_env = self._test_env or self._open(n_envs, training=False)
        policy = NoisyPolicy(Greedy(self._behaviour), self._settings.test_noise)
        return play_episodes(self._test_env, policy, seeds, np.random.default_rng(seeds), n_envs=n_envs)

    def _open(self, n_envs: int, *, training: bool) -> BatchEnv:
        return self._open_games.enter_context(closing(open_game(self._settings, n_envs, training=training)))

    def close(self) -> None:
        self._open_games.close()
