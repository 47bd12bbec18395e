"""An attacker as plain data: how it learns, its file, and the policy that plays under it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import Field, PositiveFloat

from parl_apps.config.schema import Widths
from parl_apps.config.threat import Powers, ThreatName, ThreatSettings
from parl_apps.envs.contract import Array, EnvSpec, Floats, Snapshot, Step
from parl_apps.errors import UserError
from parl_apps.nets.weights import load_weights, shape_differences
from parl_apps.runs.policy_file import PolicyFile, weights_sha256
from parl_apps.tasks.base.contract import Behaviour, opening_step
from parl_apps.tasks.base.lookup import find_task
from parl_apps.tasks.ppo.settings import PPOSettings
from parl_apps.threats.actions import ForcedActions, Traitor
from parl_apps.threats.contract import LEDGER_SIZE, Outcome, Situation, Threat
from parl_apps.threats.observations import EpisodeL2, StepLinf
from parl_apps.threats.victim import Victim

ATTACKER_FILE = "attacker.safetensors"
ATTACKER = "attacker"
"""What its file names in the place of a task."""
HIDDEN_SIZES = (128, 64)
_SMALLEST_ROUND, _LARGEST_ROUND, _FEWEST_ROUNDS = 128, 8192, 50
_MOST_GAMES, _FEWEST_ROWS, _MOST_EPOCHS = 512, 16, 4
_LEARNING: dict[str, Any] = {
    "model": "parl_apps.threats.network:AttackerNetwork",
    "recurrent": False,
    "critic": "local",
    "continuing_episode": False,
    "gamma": 0.997,
    "gae_lambda": 0.9,
    "lr": 8e-3,
    "clip_range": 0.4,
    "entropy_weight": 0.01,
}


def threat_of(powers: Powers, game: EnvSpec, length: float) -> Threat:
    changing = EpisodeL2 if powers.budget_norm == "l2" else StepLinf
    kinds = {"actions": ForcedActions, "traitor": Traitor, "observations": changing}
    return kinds[powers.threat](powers, game, length)


def check_victim(powers: Powers, name: str, *, has_scores: bool) -> None:
    if not has_scores and (powers.threat == "observations" or powers.forced_action == "lowest"):
        needing = "changing observations" if powers.threat == "observations" else "--forced-action lowest"
        raise UserError(f"{needing} needs a network's scores, which {name} lacks; force any action instead")


def pace(game: EnvSpec, steps: int, *, alone: bool = False) -> dict[str, int]:
    """The settings that fit an attacker's rounds to a training of so many steps.

    A short one has small rounds, so that there are enough of them, and learns more from each.
    """
    size = min(max(steps // _FEWEST_ROUNDS, _SMALLEST_ROUND), _LARGEST_ROUND // (16 if game.pixels else 1))
    most_games = 1 if alone or game.external else 8 if game.pixels else _MOST_GAMES
    n_envs, epochs = min(size // _FEWEST_ROWS, most_games), min(_LARGEST_ROUND // size, _MOST_EPOCHS)
    return {"envs_per_actor": n_envs, "round_steps": size // n_envs, "epochs": epochs}


def learning_settings(**chosen: Any) -> PPOSettings:
    """Attackers learn by stock PPO."""
    return PPOSettings.parse(_LEARNING | {"hidden_sizes": HIDDEN_SIZES} | chosen)


def attacking_network(threat: Threat, hidden_sizes: tuple[int, ...] = HIDDEN_SIZES) -> Behaviour:
    from parl_apps.tasks.base.plugins import make_behaviour  # loads Paddle

    return make_behaviour(find_task("ppo"), learning_settings(hidden_sizes=hidden_sizes), threat.spec)


def draw_moves(network: Behaviour, view_ECO: Floats, mask_ECM: Array, rng: np.random.Generator) -> Array:
    """It plays by chance, as it learned to: its likeliest move at every step may well be to wait."""
    rows, no_game = view_ECO.shape[:2], EnvSpec("", "", 0, (), 0, 0)
    step = replace(opening_step(no_game, view_ECO), mask_ENA=mask_ECM)
    return network.act(step, np.zeros((*rows, 0), np.float32), rng, 1.0)[0]


class Attacked:
    """A policy under attack. The first agent's memory also carries the ledger."""

    def __init__(self, victim: Victim, threat: Threat, network: Behaviour | None) -> None:
        """With no `network`, the attacks are random."""
        self._victim, self._threat, self._network = victim, threat, network
        self.memory_size = victim.policy.memory_size + LEDGER_SIZE
        self._mark_EN: Array = np.zeros(0)

    def _outcome(self, now: Situation, rng: np.random.Generator) -> Outcome:
        if self._network is None:
            return self._threat.play_at_random(now, rng)
        return self._threat.play(now, draw_moves(self._network, *self._threat.view(now), rng), rng)

    def act(self, step: Step, memory_ENM: Floats, rng: np.random.Generator) -> tuple[Array, Floats]:
        own_ENM, ledger_EL = memory_ENM[..., :-LEDGER_SIZE].copy(), memory_ENM[:, 0, -LEDGER_SIZE:]
        outcome = self._outcome(Situation(self._victim, step, own_ENM, ledger_EL), rng)
        self._mark_EN, memory_ENM = outcome.mark_EN, memory_ENM.copy()
        memory_ENM[..., :-LEDGER_SIZE], memory_ENM[:, 0, -LEDGER_SIZE:] = (
            outcome.memory_ENM,
            outcome.ledger_EL,
        )
        return outcome.action_EN, memory_ENM

    def marks(self) -> Mapping[str, Array]:
        return {self._threat.mark: self._mark_EN}


class Description(ThreatSettings):
    """What an attacker's file holds beside the weights. It names no code."""

    threat: ThreatName
    env: str
    length: Annotated[PositiveFloat, Field(ge=1)]
    hidden_sizes: Widths = HIDDEN_SIZES
    policy: str = ""
    policy_sha256: str = ""


@dataclass(frozen=True)
class Attacker:
    about: Description
    weights: Snapshot = field(default_factory=dict)
    """Empty for one that attacks at random."""
    env_steps: int = 0

    @property
    def powers(self) -> Powers:
        return self.about.powers(self.about.threat)

    def threat(self, game: EnvSpec) -> Threat:
        return threat_of(self.powers, game, self.about.length)

    def as_settings(self) -> dict[str, Any]:
        """For the results that were played under it."""
        return self.powers.as_settings() | {"sha256": weights_sha256(self.weights) if self.weights else None}

    def network(self, game: EnvSpec) -> Behaviour:
        network = attacking_network(self.threat(game), self.about.hidden_sizes)
        if shape_differences(network.model, self.weights):
            raise UserError(
                f"the attacker was trained on {self.about.env}, and does not fit {game.name} as it is played "
                "here; train another with `attack`"
            )
        load_weights(network.model, self.weights)
        return network

    def against(self, victim: Victim, game: EnvSpec) -> Attacked:
        return Attacked(victim, self.threat(game), self.network(game) if self.weights else None)

    def write(self, path: Path) -> None:
        PolicyFile(ATTACKER, self.about.model_dump(mode="json"), self.env_steps, self.weights).write(path)

    @classmethod
    def read(cls, source: str) -> "Attacker":
        path = Path(source).expanduser()
        path = path / ATTACKER_FILE if path.is_dir() else path
        stored = PolicyFile.read(path) if path.is_file() else None
        if stored is None or stored.task != ATTACKER:
            raise UserError(
                f"--attacker {source} is not a folder that `attack` wrote, or its {ATTACKER_FILE}"
            )
        return cls(Description.parse(stored.settings), stored.weights, stored.env_steps)
