"""`--opponent league`: scripts, earlier selves and challengers, drawn by how much they trouble the team.

The challenger is a second learner, which plays the other army against the present team in battles of its own.
From time to time a frozen copy of it joins the league, and on an even map so does one of the team.

Each network in play costs a pass at every step, so one is on duty at a time. Its shift outlasts any battle,
and the battles that it began are over by the end of the next one. Two seats are therefore enough.
"""

import gc
import math
from collections.abc import Mapping, Sequence
from contextlib import closing
from typing import Any

import numpy as np

from parl_apps.adversaries.contract import Plain, Population, Sparring
from parl_apps.adversaries.trainee import Practice, Trainee
from parl_apps.config.schema import LeagueSettings
from parl_apps.envs.contract import BatchEnv, EnvSpec, Snapshot
from parl_apps.envs.lookup import describe
from parl_apps.envs.opponents import ARMIES, LEAGUE, STOCK
from parl_apps.errors import UserError
from parl_apps.nets.weights import load_weights
from parl_apps.policies.opponents import open_game
from parl_apps.rollout.collector import Explore
from parl_apps.rollout.episodes import Episode
from parl_apps.rollout.seeds import Stream, stream
from parl_apps.tasks.base.contract import Greedy, Task
from parl_apps.tasks.base.lookup import check_fit

LEAST_TROUBLE = 0.1
"""Even a member that always loses is met now and then, or the team would forget how to beat it."""
MOST_FOR_NETWORKS = 0.5
"""Of the battles. On an uneven map no team may be able to beat them, and it would learn nothing else."""
_REMEMBERED_BATTLES = 200
_SEATS = ("seat 0", "seat 1")
_OF_A_SHIFT, _OF_A_CHALLENGER = range(2)
_SAVED = ("round", "generation", "networks", "records", "seats", "life", "challenger_record")


def shares(standing: Mapping[str, float], networks: Mapping[str, float]) -> dict[str, float]:
    """Each member's share of the battles, from the team's win rate against it."""
    troubles = [
        {name: LEAST_TROUBLE + 1 - won for name, won in each.items()} for each in (standing, networks)
    ]
    totals = [sum(each.values()) for each in troubles]
    of_networks = min(MOST_FOR_NETWORKS, totals[1] / sum(totals))
    return {
        name: share * trouble / total
        for share, total, group in zip((1 - of_networks, of_networks), totals, troubles, strict=True)
        for name, trouble in group.items()
    }


def _of_the_other_army(settings: Any) -> tuple[Any, EnvSpec]:
    """The team's settings, as a challenger's. Its learning rate lasts as long as it does."""
    changes = {"army": ARMIES[1 - settings.own_army], "opponent": (STOCK,), "lr_anneal_steps": None}
    settings = settings.model_copy(update=changes | {"obs_noise": 0.0})
    spec = describe(settings)
    return settings.model_copy(update=settings.left_to(spec)), spec


class _LeagueSparring(Sparring):
    def game(self, env: BatchEnv) -> BatchEnv:
        from parl_apps.envs.battle.env import BattleEnv  # loads Numba
        from parl_apps.policies.commanders import ByPolicy
        from parl_apps.tasks.base.plugins import make_behaviour  # loads Paddle

        assert isinstance(env, BattleEnv)
        theirs, spec = _of_the_other_army(self.settings)
        # A round is always played as the same batch, so a user's network may take it whole too.
        self._seated = [make_behaviour(self.task, theirs, spec) for _ in _SEATS]
        pairs = zip(_SEATS, self._seated, strict=True)
        env.face([*env.opponents, *(ByPolicy(seat, Greedy(each), in_batches=True) for seat, each in pairs)])
        self._env, self._loaded = env, ["" for _ in _SEATS]
        team = ByPolicy("the team", Greedy(self.team), in_batches=True)
        name, n_envs = theirs.env.partition(":")[2], theirs.envs_per_actor
        against_the_team = BattleEnv(name, n_envs, theirs.max_episode_steps, theirs, opponents=[team])
        self._practice = Practice(self.task, theirs, against_the_team)
        return env

    def begin(
        self, briefing: Plain, kept: Plain | None, explore: Explore, rng: np.random.Generator
    ) -> Explore:
        for seat, member in enumerate(briefing["seats"]):
            if member and member["name"] != self._loaded[seat]:
                load_weights(self._seated[seat].model, member["weights"])
                self._loaded[seat] = member["name"]
        self._env.draw_by([briefing["shares"].get(each.name, 0.0) for each in self._env.opponents])
        self._challenger = briefing["challenger"]
        self._games = kept["games"] if kept and kept["life"] == self._challenger["life"] else None
        return explore

    def finish(self, n_rows: int, rng: np.random.Generator) -> tuple[Any, Plain]:
        n_own = math.ceil(n_rows * self.settings.challenger_share)
        trajectory, episodes, games = self._practice.play(self._challenger, self._games, n_own, rng)
        wins = [episode.measures["win_rate"] for episode in episodes]
        return (trajectory, wins), {"life": self._challenger["life"], "games": games}


def _note(record: list[float], won: float) -> None:
    """A record is a win rate, and the number of battles that it stands for."""
    record[1] = min(record[1] + 1, _REMEMBERED_BATTLES)
    record[0] += (won - record[0]) / record[1]


def _no_record() -> list[float]:
    """A newcomer counts as one battle lost, so that it is soon met, and not dropped before that."""
    return [0.0, 1]


class League(Population):
    name, Sparring = LEAGUE, _LeagueSparring

    @classmethod
    def is_asked_for(cls, settings: Any) -> bool:
        return LEAGUE in settings.opponent and not settings.dataset_in(vars(settings))

    @classmethod
    def checked_bytes(cls, task: Task, settings: Any, spec: EnvSpec) -> int:
        if not isinstance(settings, LeagueSettings):
            raise UserError(f"--opponent {LEAGUE} is for qmix and ppo; give {task.name} other opponents")
        try:
            theirs, their_spec = _of_the_other_army(settings)
            check_fit(task, their_spec)
        except UserError as error:
            raise UserError(
                f"--opponent {LEAGUE} trains the other army too, with the same settings, and for it {error}"
            ) from None
        return task.memory_bytes(theirs, their_spec)

    def __init__(self, task: Task, settings: Any, spec: EnvSpec) -> None:
        super().__init__(task, settings, spec)
        env: Any = open_game(settings, 1)
        with closing(env):
            self._standing = [each.name for each in env.opponents]
            self._is_even = env.battles.is_even
        self._shift_rounds = math.ceil((spec.max_steps + 1) / settings.round_steps)
        self.round = self.generation = 0
        self.networks: dict[str, Snapshot] = {}
        self.records = {name: _no_record() for name in self._standing}
        """The team's, against each member."""
        self.seats: list[Plain | None] = [None for _ in _SEATS]
        """A member that leaves the league sits out its shift."""
        self._start_challenger(0)

    def _start_challenger(self, life: int) -> None:
        if vars(self).pop("challenger", None):
            gc.collect()  # so that two buffers are never held at once
        theirs, spec = _of_the_other_army(self.settings)
        seed = int(stream(self.settings.seed, Stream.ADVERSARY, life, _OF_A_CHALLENGER).integers(2**31))
        self.challenger = Trainee(self.task, theirs.model_copy(update={"seed": seed}), spec)
        self.life, self.challenger_record = life, _no_record()

    def _shares(self) -> dict[str, float]:
        groups = self._standing, self.networks
        return shares(*({name: self.records[name][0] for name in group} for group in groups))

    @property
    def _on_duty(self) -> int:
        return self.round // self._shift_rounds % len(_SEATS)

    def briefing(self) -> Plain:
        whole = self._shares()
        drawn = {name: whole[name] for name in self._standing}
        if self.seats[self._on_duty]:
            drawn[_SEATS[self._on_duty]] = sum(whole[name] for name in self.networks)
        challenger = self.challenger.briefing() | {"life": self.life}
        return {"shares": drawn, "seats": list(self.seats), "challenger": challenger}

    def absorb(
        self, reports: Sequence[Any], episodes: Sequence[Episode], team: Snapshot, env_steps: int
    ) -> None:
        seated = {seat: member["name"] for seat, member in zip(_SEATS, self.seats, strict=True) if member}
        for episode in episodes:
            if record := self.records.get(seated.get(episode.opponent, episode.opponent)):
                _note(record, episode.measures["win_rate"])
        self.challenger.absorb([trajectory for trajectory, _ in reports])
        for won in (won for _, wins in reports for won in wins):
            _note(self.challenger_record, won)
        if (generation := env_steps // self.settings.league_steps) > self.generation:
            self.generation = generation
            self._admit(team)
            if self.challenger.env_steps >= self.settings.challenger_steps:
                self._start_challenger(self.life + 1)
        self.round += 1
        if self.networks and self.round % self._shift_rounds == 0:
            self._change_shift()

    def _admit(self, team: Snapshot) -> None:
        """The newcomers take the places of those that trouble the team least."""
        newcomers = {"self": team} if self._is_even else {}
        newcomers["challenger"] = self.challenger.learner.acting_weights()
        while len(self.networks) + len(newcomers) > self.settings.league_size:
            easiest = max(self.networks, key=lambda name: self.records[name][0])
            del self.networks[easiest], self.records[easiest]
        for kind, weights in newcomers.items():
            name = f"{kind}-{self.generation}"
            self.networks[name], self.records[name] = weights, _no_record()

    def _change_shift(self) -> None:
        whole, names = self._shares(), list(self.networks)
        share_K = np.array([whole[name] for name in names])
        rng = stream(self.settings.seed, Stream.ADVERSARY, self.round, _OF_A_SHIFT)
        name = names[rng.choice(len(names), p=share_K / share_K.sum())]
        self.seats[self._on_duty] = {"name": name, "weights": self.networks[name]}

    def update(self) -> dict[str, float] | None:
        metrics = self.challenger.update()
        return metrics and {f"challenger/{name}": value for name, value in metrics.items()}

    def gauges(self) -> dict[str, float]:
        """A member that has not been met has no win rate yet."""
        found = {f"{name}/share": share for name, share in self._shares().items()}
        records = {f"{name}/win_rate": record for name, record in self.records.items()}
        records["challenger/train_win_rate"] = self.challenger_record
        return found | {name: won for name, (won, count) in records.items() if count > 1}

    def snapshot(self) -> Plain:
        return {name: getattr(self, name) for name in _SAVED} | {"challenger": self.challenger.snapshot()}

    def restore(self, snapshot: Plain) -> None:
        self._start_challenger(snapshot["life"])
        self.challenger.restore(snapshot["challenger"])
        vars(self).update({name: snapshot[name] for name in _SAVED})
