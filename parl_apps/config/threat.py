"""What an attacker is allowed, in `attack` and in training."""

from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import AfterValidator, Field, PositiveFloat

from parl_apps.envs.contract import EnvSpec
from parl_apps.errors import UserError
from parl_apps.settings import Count, PositiveCount, Settings

ThreatName = Literal["actions", "traitor", "observations"]
_BUDGETS = {"actions": "the actions to force in an episode", "observations": "the size of the changes"}
_FOR_THREATS = {
    "budget": ("actions", "observations"),
    "budget_norm": ("observations",),
    "forced_action": ("actions", "traitor"),
    "traitor": ("traitor",),
}


class Powers(NamedTuple):
    """A threat and its limits, once they have been checked."""

    threat: str
    budget: float | None
    budget_norm: str
    forced_action: str
    traitor: int | None

    def as_settings(self) -> dict[str, Any]:
        """Those that bear on this threat."""
        return {k: v for k, v in self._asdict().items() if self.threat in _FOR_THREATS.get(k, [self.threat])}

    def check(self, spec: EnvSpec, flag: str) -> None:
        """`flag` is the one that names the threat."""
        named = f"{flag} {self.threat}"
        if spec.side_N:
            raise UserError(f"{named} is against one team, and the agents of {spec.name} are rivals")
        if self.threat in _BUDGETS and self.budget is None:
            raise UserError(f"{named} needs --budget, {_BUDGETS[self.threat]}")
        if self.threat == "actions" and not float(self.budget or 0).is_integer():
            raise UserError(f"--budget counts actions under {named}, so give a whole number")
        if self.threat != "observations" and not spec.discrete:
            raise UserError(f"{named} needs discrete actions, which {spec.name} lacks; try observations")
        if self.threat == "traitor" and spec.n_agents == 1:
            raise UserError(f"{named} needs a team, and {spec.name} has one agent")
        if (self.traitor or 0) >= spec.n_agents:
            raise UserError(f"--traitor must be an agent of {spec.name}, from 0 to {spec.n_agents - 1}")


def in_words(powers: dict[str, Any]) -> str:
    """From `Powers.as_settings`."""
    budget, lowest = powers.get("budget"), " to the lowest-valued" * (powers.get("forced_action") == "lowest")
    if powers["threat"] == "actions":
        return f"{budget:g} action{'s' * (budget != 1)} forced{lowest} in an episode"
    if powers["threat"] == "traitor":
        who = "one agent" if powers["traitor"] is None else f"agent {powers['traitor']}"
        return f"all the actions of {who} forced{lowest}"
    span = "L2 over an episode" if powers["budget_norm"] == "l2" else "L-infinity at each step"
    return f"observations changed by {budget:g} in {span}"


class ThreatSettings(Settings):
    budget: Annotated[PositiveFloat, Field(le=1e6)] | None = None
    """The actions that an attacker may force in an episode, or the size of its changes to observations."""
    budget_norm: Literal["l2", "linf"] = "l2"
    """Of changes to observations: l2 is over a whole episode, and linf limits each number at each step."""
    forced_action: Literal["any", "lowest"] = "any"
    """Any available action may be forced, or only the one that its victim values lowest, as in ROMANCE."""
    traitor: Count | None = None
    """The agent that betrays its team, counted from 0; by default the attacker picks one in each episode."""

    def powers(self, threat: str) -> Powers:
        return Powers(threat, self.budget, self.budget_norm, self.forced_action, self.traitor)

    @staticmethod
    def idle_under(threat: str, flag: str) -> dict[str, str]:
        reason = f"with {flag} {threat}"
        return {name: reason for name, threats in _FOR_THREATS.items() if threat not in threats}


def _from_anywhere(path: str) -> str:
    """A run may be resumed in another working directory."""
    return str(Path(path).expanduser().absolute())


class AdversarySettings(ThreatSettings):
    """For a task that can train against attackers."""

    adversary: ThreatName | None = None
    """Train against attackers that learn: they force actions, play a traitor or change observations."""
    adversary_share: Annotated[float, Field(gt=0, le=16)] = 0.5
    """Steps that attackers practise for each of the team's. They do not count towards --steps."""
    adversary_steps: PositiveCount = 750_000
    """Its own steps after which the learning attacker gives way to a fresh one."""
    adversary_population: Annotated[PositiveCount, Field(le=256)] = 32
    """Earlier attackers that the team still meets. Each leaves four copies, and the oldest make way."""
    losing_lines: Annotated[str, Field(min_length=1), AfterValidator(_from_anywhere)] | None = None
    """A certificate against forced actions. Half of the episodes begin as one of the lines that it lost."""

    def idle_adversary(self) -> dict[str, str]:
        if getattr(self, "dataset", None):
            return dict.fromkeys(AdversarySettings.model_fields, "with --dataset, where nothing is attacked")
        if self.adversary is None:
            of_attackers = AdversarySettings.model_fields.keys() - {"adversary", "losing_lines"}
            return dict.fromkeys(of_attackers, "without --adversary")
        return self.idle_under(self.adversary, "--adversary")
