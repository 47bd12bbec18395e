"""`--adversary THREAT`: the team's training episodes are attacked by a population.

One attacker learns at a time, in games of its own against the team's present weights. Copies of it become
veterans, so that the team does not forget old attacks, and in time a fresh one takes its place, so that new
ones are found. Each network in play costs a pass at every step, so they take shifts: the learning
one, then a veteran.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from parl_apps.adversaries.contract import Plain, Population, Sparring
from parl_apps.adversaries.trainee import Practice, Trainee
from parl_apps.config.threat import AdversarySettings
from parl_apps.envs.contract import Array, EnvSpec, Floats, Snapshot, Step, is_rate
from parl_apps.nets.weights import load_weights
from parl_apps.policies.opponents import open_game
from parl_apps.replay.trajectory import CHOSEN, SHOWN
from parl_apps.rollout.collector import Explore
from parl_apps.rollout.episodes import Episode, NoisyPolicy
from parl_apps.rollout.seeds import Stream, stream
from parl_apps.tasks.base.contract import Behaviour, Extras, Greedy, Task
from parl_apps.tasks.base.lookup import find_task
from parl_apps.threats.attacker import attacking_network, draw_moves, learning_settings, threat_of
from parl_apps.threats.contract import LEDGER_SIZE, WAIT, Situation, Threat
from parl_apps.threats.game import attackers_game
from parl_apps.threats.victim import Victim

_ONE_SPARED_IN = 8
"""Of the team's games, so that it also learns to win in peace."""
_COPIES_IN_A_LIFE = 4
_EPISODES_IN_A_SHIFT = 2
_EPISODES_IN_A_PRACTICE = 2.5
"""Of the usual length, in each slot. A practice starts anew, so that no games travel with every round."""
_FIRST_LENGTH, _MOST_ROWS, _MOST_GAMES = 50, 1024, 256
_REMEMBERED_EPISODES = 500
_OF_A_SHIFT, _OF_A_LIFE = range(2, 4)  # after the league's
_SAVED = ("shift_rows", "life", "owed", "length", "score", "veterans", "on_duty", "n_copies")


def _threat(settings: Any, spec: EnvSpec) -> Threat:
    return threat_of(settings.powers(settings.adversary), spec, min(spec.max_steps, _FIRST_LENGTH))


def _learning(settings: Any, spec: EnvSpec, seed: int = 0) -> Any:
    n_envs = min(settings.envs_per_actor * (1 if spec.external else 2), _MOST_GAMES)
    return learning_settings(seed=seed, envs_per_actor=n_envs, epochs=1, minibatches=8)


class _Team:
    """The exploring team as a victim. It keeps what its learner must be told of the latest step."""

    extras: Extras

    def __init__(self, team: Behaviour, explore: Explore, threat: Threat) -> None:
        self._explore, self._is_deceived = explore, threat.powers.threat == "observations"
        self.memory_size, self.having_taken = team.memory_size, team.having_taken

    def act(self, step: Step, memory_ENM: Floats, rng: np.random.Generator) -> tuple[Array, Floats]:
        action_EN, memory_ENM, extras = self._explore(step, memory_ENM)
        self.extras = extras | ({SHOWN: step.obs_ENO} if self._is_deceived else {CHOSEN: action_EN})
        return action_EN, memory_ENM


class _Attacking(Sparring):
    def __init__(self, task: Task, settings: Any, spec: EnvSpec, team: Behaviour) -> None:
        super().__init__(task, settings, spec, team)
        self._threat, learning = _threat(settings, spec), _learning(settings, spec)
        self._network = attacking_network(self._threat)
        self._ledger_EL = np.zeros((settings.envs_per_actor, LEDGER_SIZE), np.float32)
        victim = Victim(NoisyPolicy(Greedy(team), settings.obs_noise), team, settings.obs_noise)
        env = open_game(settings, learning.envs_per_actor, training=True)
        self._game = attackers_game(env, learning.envs_per_actor, self._threat, victim)
        self._practice = Practice(find_task("ppo"), learning, self._game)

    def begin(
        self, briefing: Plain, kept: Plain | None, explore: Explore, rng: np.random.Generator
    ) -> Explore:
        self._briefing, self._threat.length = briefing, briefing["length"]
        load_weights(self._network.model, briefing["veteran"] or briefing["weights"])
        if kept:  # Games that cannot be saved go on in this actor, and so does their ledger.
            self._ledger_EL = kept["ledger"].copy()
        team = _Team(self.team, explore, self._threat)
        victim = Victim(team, self.team, self.settings.obs_noise)

        def attacked(step: Step, memory_ENM: Floats) -> tuple[Array, Floats, Extras]:
            now = Situation(victim, step, memory_ENM, self._ledger_EL)
            move_EC = draw_moves(self._network, *self._threat.view(now), rng)
            move_EC[_ONE_SPARED_IN - 1 :: _ONE_SPARED_IN] = WAIT
            outcome = self._threat.play(now, move_EC, rng)
            self._ledger_EL = outcome.ledger_EL * ~step.done_E[:, None]
            return outcome.action_EN, outcome.memory_ENM, team.extras

        return attacked

    def finish(self, n_rows: int, rng: np.random.Generator) -> tuple[Any, Plain]:
        report, headline, self._game.rng = None, self.spec.headline, rng
        if n_own := self._briefing["n_rows"]:
            trajectory, episodes, _ = self._practice.play(self._briefing, None, n_own, rng)
            scores = [
                each.measures[headline] if is_rate(headline) else -each.return_N[0] for each in episodes
            ]
            report = trajectory, scores
        return report, {"ledger": self._ledger_EL}

    def close(self) -> None:
        self._game.close()


class Attackers(Population):
    name, Sparring = "adversary", _Attacking

    @classmethod
    def is_asked_for(cls, settings: Any) -> bool:
        is_offline = settings.dataset_in(vars(settings))
        return isinstance(settings, AdversarySettings) and bool(settings.adversary) and not is_offline

    @classmethod
    def checked_bytes(cls, task: Task, settings: Any, spec: EnvSpec) -> int:
        settings.powers(settings.adversary).check(spec, "--adversary")
        theirs = _threat(settings, spec).spec
        n_games = _learning(settings, spec).envs_per_actor * max(1, settings.actors)
        n_rows = min(spec.max_steps * _EPISODES_IN_A_PRACTICE, _MOST_ROWS)
        return int(6 * 4 * n_rows * n_games * theirs.n_agents * theirs.obs_shape[0])  # six copies of floats

    def __init__(self, task: Task, settings: Any, spec: EnvSpec) -> None:
        super().__init__(task, settings, spec)
        self.shift_rows = self.n_copies = 0
        self.owed = 0.0
        """The team's steps so far, times the attackers' share, less the steps that they have played."""
        self.length = float(_threat(settings, spec).length)
        self.score: float | None = None
        """The team's, in the latest practice."""
        self.veterans: list[Snapshot] = []
        self.on_duty: Snapshot | None = None
        self._start_life(0)

    def _start_life(self, life: int) -> None:
        seed = int(stream(self.settings.seed, Stream.ADVERSARY, life, _OF_A_LIFE).integers(2**31))
        learning = _learning(self.settings, self.spec, seed)
        self.life, self.trainee = (
            life,
            Trainee(find_task("ppo"), learning, _threat(self.settings, self.spec).spec),
        )

    def briefing(self) -> Plain:
        n_rows = min(math.ceil(_EPISODES_IN_A_PRACTICE * self.length), _MOST_ROWS)
        n_games = self.trainee.settings.envs_per_actor * max(1, self.settings.actors)
        n_practices = max(0, int(self.owed // (n_rows * n_games)))
        told = {"n_rows": n_practices * n_rows, "length": self.length, "veteran": self.on_duty}
        return self.trainee.briefing() | told

    def absorb(
        self, reports: Sequence[Any], episodes: Sequence[Episode], team: Snapshot, env_steps: int
    ) -> None:
        settings = self.settings
        self.owed += settings.adversary_share * settings.n_slots * settings.round_steps
        for episode in episodes:
            self.length += (episode.length - self.length) / _REMEMBERED_EPISODES
        if reports[0]:
            self._take_in(reports)
        self.shift_rows += settings.round_steps
        if self.veterans and self.shift_rows >= _EPISODES_IN_A_SHIFT * self.length:
            rng, self.shift_rows = stream(settings.seed, Stream.ADVERSARY, env_steps, _OF_A_SHIFT), 0
            self.on_duty = None if self.on_duty else self.veterans[rng.integers(len(self.veterans))]

    def _take_in(self, reports: Sequence[Any]) -> None:
        trajectories, scores = [each for each, _ in reports], [score for _, each in reports for score in each]
        self.owed -= sum(each.closing_TE.size for each in trajectories)
        self.score = float(np.mean(scores)) if scores else self.score
        self.trainee.absorb(trajectories)
        if (
            n_due := _COPIES_IN_A_LIFE * self.trainee.env_steps // self.settings.adversary_steps
        ) > self.n_copies:
            self.n_copies = n_due
            self.veterans.append(self.trainee.learner.acting_weights())
            del self.veterans[: -self.settings.adversary_population]
        if self.n_copies >= _COPIES_IN_A_LIFE:
            self.n_copies = 0
            self._start_life(self.life + 1)

    def update(self) -> dict[str, float] | None:
        return self.trainee.update()

    def gauges(self) -> dict[str, float]:
        measure = self.spec.headline if is_rate(self.spec.headline) else "mean_return"
        found = {
            "veterans": len(self.veterans),
            "env_steps": self.trainee.env_steps,
            f"team_{measure}": self.score,
        }
        return {name: value for name, value in found.items() if value is not None}

    def snapshot(self) -> Plain:
        return {name: getattr(self, name) for name in _SAVED} | {"trainee": self.trainee.snapshot()}

    def restore(self, snapshot: Plain) -> None:
        self._start_life(snapshot["life"])
        self.trainee.restore(snapshot["trainee"])
        vars(self).update({name: snapshot[name] for name in _SAVED})
