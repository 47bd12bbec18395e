"""Which game, and its options."""

import ast
import json
import re
import shlex
from collections.abc import Mapping
from contextlib import suppress
from typing import Annotated, Any, Literal, TypeVar

from pydantic import AfterValidator, BeforeValidator, Field

from parl_apps import user_code
from parl_apps.envs import opponents
from parl_apps.errors import UserError
from parl_apps.settings import Count, PositiveCount, Settings

_TUPLE = re.compile(r"\(([-+.\de ]+,)+[-+.\de ]*\)")
"""Some games insist on a tuple for a shape. JSON and YAML have none, so it is stored as text."""


def with_tuples(value: Any) -> Any:
    """`env_args` as the game's constructor gets them."""
    if isinstance(value, dict):
        return {name: with_tuples(item) for name, item in value.items()}
    if isinstance(value, list):
        return [with_tuples(item) for item in value]
    if isinstance(value, str) and _TUPLE.fullmatch(value):
        with suppress(ValueError, SyntaxError):
            return ast.literal_eval(value)
    return value


def typed(value: Any) -> Any:
    """Flags and YAML give text, where a game expects numbers, true, false and None."""
    if isinstance(value, Mapping):
        return {name: typed(item) for name, item in value.items()}
    if isinstance(value, tuple) and _TUPLE.fullmatch(repr(value)):
        return repr(value)
    if isinstance(value, (list, tuple)):
        return [typed(item) for item in value]
    if isinstance(value, str):
        with suppress(ValueError):
            read = json.loads(value.lower().replace("none", "null") if value.isalpha() else value)
            # Reading a stored value again must change nothing, so quotes are never taken off.
            return value if isinstance(read, str) else typed(read)
    elif not isinstance(value, (bool, int, float, type(None))):
        raise ValueError(f"{value!r} cannot be stored in config.yaml; give numbers, text or lists of them")
    return value


def _keyword_arguments(value: Any) -> Any:
    if isinstance(value, str):
        pairs = [word.partition("=") for word in shlex.split(value)]
        if not all(name and equals for name, equals, _ in pairs):
            raise ValueError("write each argument as NAME=VALUE")
        value = {name: text for name, _, text in pairs}
    return typed(value)


def _not_our_score(side: str) -> str:
    if side == "mean":
        raise ValueError("a side's score is SIDE_return, and mean_return is all agents'; choose another name")
    return side


_Side = Annotated[str, Field(pattern=r"^[A-Za-z0-9_]{1,40}$"), AfterValidator(_not_our_score)]


class DataFacts(Settings):
    """Of the dataset that a run learns from."""

    sha256: Annotated[str, Field(pattern="^[0-9a-f]{64}$")]
    episodes: PositiveCount
    steps: PositiveCount
    mean_return: float
    packed_bytes: PositiveCount
    """Enough for its episodes in a replay buffer."""


class Facts(Settings):
    """What a run records of its game, and nobody chooses."""

    battle_rules: tuple[PositiveCount, ...] = ()
    """The versions of the battle simulator's rules that it was trained under, in order."""
    map_content: dict[str, Any] | None = None
    """What the file of battle:FILE.yaml held when it began. It plays by this."""
    input_layout: Annotated[Count, Field(ge=1, le=2)] = 2
    """How a Python game's values reach its networks: see `adapters/layouts.py`."""
    data: DataFacts | None = None
    """What its dataset held when it began. It goes on only with that."""
    stretches: tuple[Count, ...] = ()
    """The steps at which a larger total stretched its schedule, which sets it apart from other runs."""
    code: dict[str, tuple[str, ...]] = Field(default_factory=dict)
    """By the setting that names it, the checksums of the user's code that it was trained with, in order."""
    opponents: dict[str, Annotated[str, Field(pattern="^[0-9a-f]{64}$")]] = Field(default_factory=dict)
    """By its name in `opponent`, the checksum of each network as it was when named. It plays as that."""
    unit_types: tuple[str, ...] = ()
    """Where its networks fit any battle, the units that they have met, in the order of their weights."""


def facts_in(stored: Mapping[str, Any]) -> Facts:
    if not isinstance(facts := stored.get("facts", {}), Mapping):
        raise UserError("facts are what a run records, and no setting; take them out")
    return Facts.parse(facts)


def named_anew(given: Mapping[str, Any]) -> set[str]:
    """The facts that these settings outdate: a map or an opponent that is named anew is read anew."""
    return {fact for fact, name in (("map_content", "env"), ("opponents", "opponent")) if given.get(name)}


class GameSettings(Settings):
    env: str
    """The game: battle:MAP, battle:FILE.yaml, smac:MAP, smacv2:NAME, tennis, unity:PATH, paddle, gym:ID,
    atari:ID, pettingzoo:ID, pettingzoo:MODULE or python:MODULE:CLASS. battle:MAP,MAP names several."""
    env_args: Annotated[dict[str, Any], BeforeValidator(_keyword_arguments)] = Field(default_factory=dict)
    """NAME=VALUE arguments for the game's constructor (gym:, pettingzoo: and python: games)."""
    max_episode_steps: PositiveCount | None = None
    """Cut episodes short after this many steps; by default the game's own limit."""
    opponent: Annotated[
        tuple[Annotated[str, Field(min_length=1)], ...],
        Field(min_length=1, max_length=opponents.MAX_OPPONENTS),
    ] = (opponents.STOCK,)
    """Who plays the other army in a simulated battle: stock, a script, hard, or any policy that `eval` takes.
    Several are drawn from, an episode at a time, and without:NAME leaves a script out. In training, league
    is a pool that grows (qmix, ppo), and with rival both armies learn (ppo)."""
    army: Literal["allies", "enemies"] = "allies"
    """Which of a simulated battle's two armies the agents play."""
    vary_rules: bool = False
    """Draw the simulator's fitted constants afresh for each battle, as far as the evidence allows."""
    difficulty: Literal["1", "2", "3", "4", "5", "6", "7", "8", "9", "A"] = "7"
    """Level of StarCraft II's built-in opponent (smac: and smacv2: games)."""
    sc2_replay_dir: str | None = None
    """Save .SC2Replay files of evaluation battles in this folder (smac: and smacv2: games)."""
    reward_sparse: bool = False
    """Pay only 1 for a win and -1 for a defeat: as in SMAC, still scaled unless reward_scale is off."""
    reward_only_positive: bool = True
    """Charge nothing for the allies' wounds and deaths (battles, as are all reward_* settings)."""
    reward_death_value: float = 10
    """Paid for a kill, where a point of damage pays 1."""
    reward_win: float = 200
    """Paid for a win."""
    reward_defeat: float = 0
    """Paid for a defeat; a penalty is negative."""
    reward_negative_scale: float = 0.5
    """The weight of the allies' wounds and deaths, where reward_only_positive is off."""
    reward_scale: bool = True
    """Scale all rewards so that the enemies' whole health, their deaths and a win make reward_scale_rate."""
    reward_scale_rate: float = 20
    """The return of a clean win, where rewards are scaled."""
    prob_obs_enemy: Annotated[float, Field(ge=0, le=1)] = 1.0
    """The chance that an agent can see an enemy that a teammate spotted first (SMACv2's scenarios)."""
    action_mask: bool = True
    """Offer only the attacks that are in range; when off, the others are ignored (SMACv2's scenarios)."""
    no_graphics: bool = False
    """Run the player without a window (unity: games)."""
    fixed_start: bool = False
    """Open every episode from the same place (the paddle game)."""
    restrict_actions: Count = 0
    """Keep only the first so many actions; 0 keeps all (atari: games)."""
    court: tuple[Count, ...] = ()
    """Which of a scene's agents to play, from 0; needed where it may hold several courts (unity: games)."""
    sides: tuple[_Side, ...] = ()
    """Each agent's side, or one name for a team; needed once their rewards differ (Python games)."""
    facts: Facts = Field(default_factory=Facts)
    """No flag gives these. They go wherever the game's settings go, into files and to actors."""

    @classmethod
    def by_field_name(cls, values: Mapping[str, Any]) -> dict[str, Any]:
        """From Python, a game or an opponent may be given as the class itself."""
        named = super().by_field_name(values)
        if callable(named.get("env")):
            named["env"] = "python:" + user_code.name_for(named["env"])
        if "opponent" in named:
            named["opponent"] = opponents.names_in(named["opponent"])
        return named

    def on(self: "Game", env: str) -> "Game":
        """The same settings, for one of their maps."""
        return self.model_copy(update={"env": env})

    @property
    def plays_both_armies(self) -> bool:
        return self.opponent == (opponents.RIVAL,)

    @property
    def own_army(self) -> int:
        return opponents.ARMIES.index(self.army)

    @property
    def opponent_labels(self) -> list[str]:
        return [opponents.label_of(name, self.facts.opponents) for name in self.opponent]

    def luggage(self, *more_names: str) -> "Luggage":
        """On their way to an actor, settings take along the user's code and the networks that they name."""
        networks = {each: opponents.networks.get(each) for each in self.facts.opponents.values()}
        at_hand = {each: network for each, network in networks.items() if network}
        code = [name for network in at_hand.values() for name in network.code]
        return user_code.named_in([*more_names, *vars(self).values(), *self.opponent, *code]), at_hand

    def __getstate__(self) -> dict[Any, Any]:
        return {**super().__getstate__(), "luggage": self.luggage()}

    def __setstate__(self, state: dict[Any, Any]) -> None:
        unpack(state["luggage"])
        super().__setstate__(state)


Game = TypeVar("Game", bound=GameSettings)
Luggage = tuple[dict[str, user_code.Parcel], dict[str, opponents.Network]]


def unpack(luggage: Luggage) -> None:
    user_code.receive(luggage[0])
    opponents.networks.update(luggage[1])


REWARD_OPTIONS = tuple(name for name in GameSettings.model_fields if name.startswith("reward_"))
"""Named as SMAC's and SMACv2's constructors name them."""
SMACV2_OPTIONS = ("prob_obs_enemy", "action_mask")


def own_rewards(game: GameSettings) -> dict[str, Any]:
    """The reward options that differ from SMAC's defaults."""
    return game.model_dump(include=set(REWARD_OPTIONS), exclude_defaults=True)


def idle_rewards(game: GameSettings) -> dict[str, str]:
    """The reward options that others switch off, each with the reason."""
    needs: dict[str, str] = {}
    if game.reward_sparse:
        needs |= dict.fromkeys(("only_positive", "negative_scale", "defeat"), "--no-reward-sparse")
    elif game.reward_only_positive:
        needs["negative_scale"] = "--no-reward-only-positive"
    if not game.reward_scale:
        needs["scale_rate"] = "--reward-scale"
        if game.reward_sparse:  # Otherwise these two still set the scale.
            needs |= dict.fromkeys(("win", "death_value"), "--no-reward-sparse")
    return {f"reward_{name}": f"without {flag}" for name, flag in needs.items()}
