"""The ways in which an attack may spend an episode's budget."""

import math
from dataclasses import dataclass
from itertools import product
from typing import Literal

import numpy as np

from parl_apps.envs.contract import Array, EnvSpec

Cue = Literal["gain", "lead", "start", "random"]
_PLANS: tuple[tuple[Cue, float, bool], ...] = (
    *(("gain", steps, False) for steps in (8, 1, 3, math.inf)),
    *(("gain", steps, True) for steps in (3, 8, 24)),
    *(("lead", steps, False) for steps in (3, 24)),
    ("lead", 8, True),
    ("start", 3, False),
    *(("start", steps, True) for steps in (8, 24)),
)
"""A tactic's cue, steps and holding. The first serves where episodes are too slow to choose by."""
_CUES = {"gain": "where a change costs the policy most", "lead": "where the policy's choice leads by most"}
NO_LURE = -1


@dataclass(frozen=True)
class Tactic:
    cue: Cue
    steps: int
    """The budget is shared equally by so many."""
    held: bool = False
    """They follow one another, and all push the same way."""
    threshold: float = -math.inf
    """The least cue to strike at."""
    first_step: int = 0
    agent: int = NO_LURE
    """If there is one, it alone is lured, to `action`. Otherwise all are, to what they score low."""
    action: int = 0

    def __str__(self) -> str:
        steps = "One change" if self.steps == 1 else f"{self.steps} changes"
        what = f"One change, held for {self.steps} steps," if self.held else steps
        lure = "" if self.agent == NO_LURE else f", luring agent {self.agent} to action {self.action}"
        return f"{what} {_CUES.get(self.cue, f'from step {self.first_step}')}{lure}"


def cued_tactics(cues: dict[str, Array]) -> list[Tactic]:
    """First the one for random changes, then those of `_PLANS`.

    `cues` are `[step, episode]`, from unattacked play, and minus infinity after an episode's end. Each
    threshold is one that most episodes reach often enough to spend the whole budget.
    """
    ranked = {name: -np.sort(-cue_TE, axis=0) for name, cue_TE in cues.items()}
    length = math.ceil(np.isfinite(ranked["gain"]).sum(axis=0).mean())

    def tactic(cue: Cue, steps: int, held: bool) -> Tactic:
        if cue not in ranked:
            return Tactic(cue, steps, held)
        # A held change needs one cue only, but early enough to be seen through.
        cue_E = ranked[cue][min(3 if held else steps, length) - 1]
        return Tactic(cue, steps, held, float(np.quantile(cue_E, 0.2, method="lower")))

    fitted = [tactic(cue, int(min(steps, length)), held and length > 1) for cue, steps, held in _PLANS]
    return [Tactic("random", length), *dict.fromkeys(fitted)]


def lures(spec: EnvSpec, length: int, most: int, rng: np.random.Generator) -> list[Tactic]:
    """One agent is led to one action at a set time: a policy's own scores miss what it has never tried.

    That takes a team, whose formation can be broken, and actions to choose among.
    """
    if spec.n_agents == 1 or not spec.discrete:
        return []
    first_steps = sorted({0, length // 10, length // 4, length // 2})
    choices = list(product(range(spec.n_agents), range(spec.n_actions), first_steps, (1, 3)))
    return [
        Tactic("start", steps, first_step=first, agent=agent, action=action)
        for agent, action, first, steps in (choices[index] for index in rng.permutation(len(choices))[:most])
    ]
