"""The flags of `certify`, under CROP's names where it has one."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field, PositiveFloat, field_validator, model_validator

from parl_apps.policies.certified import open_plain
from parl_apps.policies.evaluate import PlaySettings
from parl_apps.policies.load import PolicyRecipe
from parl_apps.policies.opponents import facing_opponents
from parl_apps.policies.own import PolicySource
from parl_apps.settings import Count, PositiveCount, Shorthand, spell_out

Samples = Annotated[PositiveCount, Field(le=1_000_000)]
Sigma = Annotated[float, Field(ge=1e-5, le=1e3)]
Interval = Annotated[tuple[float, ...], Field(max_length=2)]

MAX_STARTS = 100_000
_READ_BY: dict[str, tuple[str, ...]] = {
    "q_range": ("lore", "loact"),
    "smoothing": ("lore", "loact"),
    "max_nodes": ("lore", "actions"),
    "score_range": ("gre",),
    "side": ("gre", "actions"),
    "budget": ("actions",),
    "win_return": ("actions",),
    **dict.fromkeys(("sigma", "bound", "max_episodes", "attack"), ("lore", "loact", "gre")),
}


def _env_of_gym_id(gym_id: Any) -> str:
    name = str(gym_id).strip()
    return f"{'atari' if 'noframeskip' in name.lower() or name.lower().startswith('ale/') else 'gym'}:{name}"


class CertifySettings(PlaySettings):
    aliases: ClassVar[dict[str, str]] = {"max_frames_per_episode": "horizon"}

    gym_id: Shorthand[str] = None
    """A Gymnasium or Atari id in place of --env, such as PongNoFrameskip-v4."""
    load_checkpoint: str | None = None
    """Another way to give POLICY."""
    method: Literal["lore", "loact", "gre", "actions"] = "lore"
    """lore: the worst return from one start. loact: a radius for each action. gre: the mean and median score
    of any policy. actions: a win rate that no attacker who forces --budget actions can go below."""
    budget: Annotated[Count, Field(le=100)] = 1
    """The most actions that the attacker may force in an episode (actions)."""
    win_return: float | None = None
    """An episode is won if its return reaches this; by default the game says who won (actions)."""
    sigma: Annotated[tuple[Sigma, ...], Field(min_length=1, max_length=16)] = ()  # type: ignore[assignment]
    """Standard deviation of the smoothing noise (pixels count from 0 to 1). Several give a comparison. By
    default the --obs-noise that the policy was trained with, or else 0.01."""
    m: Samples = 10_000
    """Noise samples at each state (gre: episodes, unless --max-episodes is given; actions: starts, by default
    500)."""
    conf_bound: Annotated[float, Field(ge=1e-12, le=0.5)] = 0.05
    """The chance that anything in the certificate is false."""
    bound: Literal["betting", "hoeffding"] = "betting"
    """Confidence bounds that gain from low variance (in gre, Clopper-Pearson levels), or the papers'."""
    smoothing: Literal["mean", "vote"] = "mean"
    """The policy that is certified takes the best mean Q value, as in CROP, or the action that most noisy
    copies choose, which usually has far larger radii (lore and loact)."""
    horizon: PositiveCount | None = None
    """The horizon in agent steps; by default 200, or whole episodes in a team game and for actions."""
    max_episodes: Samples | None = None
    """Episodes to play; by default 10 for loact and --m for gre. lore follows one start."""
    seed: Count = 42
    """Decides the episodes and the noise."""
    q_range: Interval = ()
    """Lowest and highest Q value to clip to; by default estimated on separate noise (lore and loact)."""
    score_range: Interval = ()
    """Lowest and highest score that the rules allow within the horizon, if the game does not say (gre)."""
    side: str | None = None
    """In a game of rivals, the side whose score is certified (gre and actions)."""
    max_nodes: PositiveCount = 100_000
    """Stop the search after this many game states, for each sigma (lore) or start (actions, which has no
    limit by default)."""
    max_seconds: PositiveFloat | None = None
    """Stop and keep what is proved after this long, for each sigma; by default 300, or 3600 on pixels
    and for actions."""
    attack: bool = False
    """Also run a gradient attack, to show how far above the certificate an attacked policy stays."""

    capture_video: bool = False
    """Also write an unattacked episode of the certified policy, as episode.gif."""

    actors: Count = 0
    """xparl actors that share the sampling; 0 samples in this process. The result is the same."""
    cluster: str | None = None
    """HOST:PORT of a running cluster to take the actors from."""
    key_file: str | None = None
    """That cluster's key."""

    @classmethod
    def by_field_name(cls, values: Mapping[str, Any]) -> dict[str, Any]:
        return spell_out(super().by_field_name(values), "gym_id", "env", _env_of_gym_id)

    def open(
        self, policy: PolicySource, *, plays_its_game: bool = True, on_several: bool = False
    ) -> PolicyRecipe:
        """Of a certificate, the plain policy: these settings say how to smooth it."""
        return facing_opponents(open_plain(policy, self.game_options, self).on_one_map())

    @field_validator("sigma", mode="before")
    @classmethod
    def _one_or_several(cls, value: object) -> object:
        return (value,) if isinstance(value, int | float) else value

    @field_validator("sigma")
    @classmethod
    def _each_once(cls, sigmas: tuple[float, ...]) -> tuple[float, ...]:
        return tuple(dict.fromkeys(sigmas))

    @field_validator("q_range", "score_range")
    @classmethod
    def _low_then_high(cls, ends: tuple[float, ...]) -> tuple[float, ...]:
        if ends and not ends[0] < ends[-1]:
            raise ValueError("give two numbers, the lower one first")
        return ends

    @model_validator(mode="after")
    def _nothing_ignored(self) -> "CertifySettings":
        for name, methods in _READ_BY.items():
            if self.method not in methods and getattr(self, name) != type(self).model_fields[name].default:
                raise ValueError(f"--{name.replace('_', '-')} is for --method {' and '.join(methods)} only")
        if self.method == "actions" and self.m > MAX_STARTS:
            raise ValueError(f"--method actions stores every start, so --m is at most {MAX_STARTS:,}")
        if self.q_range and self.smoothing == "vote":
            raise ValueError("--smoothing vote clips nothing, so leave --q-range out")
        return self
