"""The settings that tasks share. A task's subclass adds its own and gives the defaults."""

import inspect
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal, NamedTuple

from pydantic import AfterValidator, Field, NonNegativeFloat, PositiveFloat, model_validator

from parl_apps.config.declared import Extensible
from parl_apps.config.provenance import Provenance
from parl_apps.envs.contract import EnvSpec
from parl_apps.envs.goals import goal_of
from parl_apps.envs.opponents import LEAGUE
from parl_apps.envs.settings import GameSettings, idle_rewards
from parl_apps.errors import UserError
from parl_apps.nets.unit_columns import with_units_of
from parl_apps.settings import Count, Fraction, PositiveCount, Settings, Shorthand, flag_for, spell_out

MAX_LAYERS = 16
MAX_WIDTH = 4096
Widths = Annotated[
    tuple[Annotated[PositiveCount, Field(le=MAX_WIDTH)], ...], Field(min_length=1, max_length=MAX_LAYERS)
]
OWN_MODEL = "with a --model that does not read it"
ANY_MAP = "with --agent any-map"
_SCHEDULES = ("exploration_steps", "exploration_decay", "exploration_decay_per_update")


def idle_agent_id(spec: EnvSpec, wanted: bool | None) -> dict[str, str]:
    """For tasks that give each group of agents its own weights."""
    if spec.n_agents == 1:
        return {"obs_agent_id": f"on {spec.name}, which has one agent"}
    if len(spec.groups) > 1 and not wanted:
        return {"obs_agent_id": f"on {spec.name}, whose agents differ and so are always told their ids"}
    return {}


class RunLength(NamedTuple):
    """In what a run counts: environment steps, or updates where it learns from a dataset."""

    axis: str
    """The count's name in metrics, checkpoints and summaries."""
    unit: str
    """Its word, which is also the setting that gives the total."""
    total: int
    between_tests: int


class TrainSettings(Extensible, GameSettings):
    aliases: ClassVar[dict[str, str]] = {
        "training_steps": "steps",
        "max_episodes": "episodes",
        "clip_grad_norm": "grad_clip",
    }
    architecture: ClassVar[tuple[str, ...]] = ()
    """The fields that decide what the acting network's weights mean, which `init_from` brings along."""
    critic_architecture: ClassVar[tuple[str, ...]] = ()
    """Likewise for the mixer or the critic, which starts afresh if one of them changes."""

    seed: Count = 0
    """Decides the whole run: first weights, games, exploration and replay."""
    steps: PositiveCount = 200_000
    """Environment steps to train for, summed over all games; one joint action is one step."""
    episodes: PositiveCount | None = None
    """Stop early after this many training episodes."""
    success_threshold: float | None = None
    """The score at which the game counts as solved; by default the game's own, if it has one."""
    score: Literal["max", "mean"] = "max"
    """What --success-threshold judges in Tennis and Unity games: the agents' best return or their mean."""
    stop_when_solved: bool = False
    """End the run once the game is solved, on the weights that solved it."""
    init_from: str | None = None
    """Start from the weights of this run folder, weights file or zoo:MAP; with no --env, on its game."""
    init_acting_only: bool = False
    """Take only the acting network from --init-from, and start the mixer or the critic afresh."""
    init_plain: bool = False
    """Says that the --init-from file has ReLU, reads raw observations, and ends any actor with tanh."""

    device: Literal["auto", "cpu", "gpu"] = "auto"
    """Where the learner computes; auto takes a GPU only for pixels or a large model."""
    actors: Count = 1
    """xparl actors that play while the learner trains; 0 plays in this process."""
    envs_per_actor: PositiveCount = 8
    """Games that each actor plays side by side."""
    round_steps: PositiveCount = 32
    """Steps of each game between two deliveries of fresh weights."""

    gamma: Fraction = 0.99
    """Discount per step."""
    obs_noise: NonNegativeFloat = 0.0
    """Standard deviation of Gaussian noise on observations (pixels count from 0 to 1)."""
    optimizer: Literal["soap", "adam", "rmsprop"] = "adam"
    """SOAP needs the fewest updates; Adam and RMSprop follow PyTorch's formulas."""
    lr: PositiveFloat = 1e-3
    """Learning rate."""
    lr_decay: NonNegativeFloat = 0.0
    """The learning rate is lr / (1 + lr_decay * updates), so 1e-3 halves it by update 1,000."""
    lr_anneal_steps: PositiveCount | None = None
    """The learning rate also falls in a straight line, to a hundredth after this many environment steps."""
    weight_decay: NonNegativeFloat = 0.0
    """Each update shrinks the weights by this times the learning rate."""
    grad_clip: Annotated[NonNegativeFloat | None, AfterValidator(lambda norm: norm or None)] = 10.0
    """Largest norm of each network's gradient; 0 or none turns clipping off."""

    test_steps: PositiveCount = 10_000
    """Environment steps between evaluations."""
    test_episodes: PositiveCount = 20
    """Greedy episodes in each evaluation."""
    test_with_noise: bool = True
    """Keep --obs-noise on in evaluations, in choosing the best policy and in its final score."""
    final_episodes: PositiveCount = 100
    """Fresh episodes that score the best policy when the run ends."""
    keep_policies: bool = False
    """Keep every policy that is evaluated, for `record --mean-return` and the like."""

    provenance: Provenance = Field(default_factory=Provenance)
    """No flag gives this."""

    @model_validator(mode="after")
    def _check_the_start(self) -> "TrainSettings":
        if self.init_acting_only and self.init_from is None:
            raise ValueError("--init-acting-only has no effect without --init-from")
        if self.init_plain and self.init_from is None:
            raise ValueError("--init-plain has no effect without --init-from")
        return self

    @property
    def n_slots(self) -> int:
        """Games over all actors."""
        return max(1, self.actors) * self.envs_per_actor

    @property
    def run_length(self) -> RunLength:
        return RunLength("env_steps", "steps", self.steps, self.test_steps)

    @classmethod
    def dataset_in(cls, chosen: Mapping[str, Any]) -> str | None:
        """The file that a run with these values learns from, in the place of playing."""
        return None

    @classmethod
    def making_way(cls, preset: Mapping[str, Any], chosen: Mapping[str, Any]) -> dict[str, Any]:
        """A game's preset, changed where it would work against what the user chose."""
        return dict(preset)

    def idle(self, spec: EnvSpec) -> dict[str, str]:
        """The fields that the stock code gives no effect, each with words that follow "has no effect"."""
        idle = idle_rewards(self)
        if not goal_of(spec.name, spec.headline).in_training:
            idle["score"] = f"on {spec.name}, being for Tennis and Unity games"
        elif self.success_threshold is None:
            idle["score"] = "without a --success-threshold"
        if (self.max_episode_steps or 0) > spec.max_steps:
            idle["max_episode_steps"] = f"on {spec.name}, whose episodes end by step {spec.max_steps:,}"
        if not self.obs_noise:
            idle["test_with_noise"] = "without --obs-noise"
        return idle

    def left_to(self, spec: EnvSpec) -> dict[str, Any]:
        """The values that only the game decides. Raises a `UserError` for what it cannot honour."""
        return {}

    def exploration(self, env_steps: int, updates: int) -> float:
        """What the actors' `act` is told at this point of the run: epsilon, or a scale of noise."""
        return 1.0

    @property
    def test_noise(self) -> float:
        return self.obs_noise if self.test_with_noise else 0.0


class OwnParts(Settings):
    """For a task whose Model and Algorithm a user may replace."""

    code_fields: ClassVar[tuple[str, ...]] = ("model", "algorithm")

    model: str | None = None
    """Your own parl.Model in place of the stock one, as MODULE:CLASS."""
    algorithm: str | None = None
    """Your own subclass of the stock Algorithm, as MODULE:CLASS."""


class BattleSettings(Settings):
    """For a task that plays battles."""

    scenario: Shorthand[str] = None
    """A built-in battle map: the same as --env battle:MAP."""
    agent: Literal["flat", "entity", "any-map"] = "flat"
    """The acting network: entity treats a battle's units alike, and any-map also fits any number of them."""

    @classmethod
    def by_field_name(cls, values: Mapping[str, Any]) -> dict[str, Any]:
        return spell_out(super().by_field_name(values), "scenario", "env", "battle:{}".format)

    def unit_types(self, spec: EnvSpec) -> tuple[str, ...]:
        """Those that its networks have weights for, if they fit any battle."""
        known: tuple[str, ...] = self.facts.unit_types  # type: ignore[attr-defined]
        is_any_map = self.agent == "any-map" or spec.maps
        return known or (with_units_of(spec.maps or [spec]) if is_any_map else ())

    def bound_to_one_map(self) -> list[str]:
        """The chosen flags whose weights, or whose data, have a map's sizes."""
        is_free = self.agent == "any-map" or getattr(self, "model", None)
        return [] if is_free else [f"--agent {self.agent}"]

    def left_to(self, spec: EnvSpec) -> dict[str, Any]:
        if spec.maps and (bound := self.bound_to_one_map()):
            mend = "give --agent any-map" if bound[0].startswith("--agent ") else "drop it"
            raise UserError(f"{bound[0]} fits one map's sizes, and --env names several; {mend}, or name one")
        if self.agent == "flat":
            return {}
        flag = f"--agent {self.agent}"
        if getattr(self, "model", None):
            raise UserError(f"{flag} and --model each name the acting network; drop one")
        if spec.rules_version and spec.side_N:
            raise UserError(
                f"{flag} reads one army's list of units; with --opponent rival, give --agent flat"
            )
        if spec.entities is None:
            raise UserError(f"{flag} needs a battle's list of units, which {spec.name} lacks; drop it")
        if (
            self.agent == "entity"
            and spec.entities.healer_columns
            and not getattr(self, "obs_agent_id", True)
        ):
            raise UserError(
                f"--agent entity needs --obs-agent-id in {spec.name}, where healers aim by id; "
                "add --agent flat"
            )
        return {}


class LeagueSettings(Settings):
    """For a task that can train against a league."""

    league_size: Annotated[PositiveCount, Field(ge=2, le=256)] = 16
    """The most networks that a league holds. Those that trouble the team least make way for new ones."""
    league_steps: PositiveCount = 200_000
    """Environment steps between the times at which the team and its challenger are copied into the league."""
    challenger_share: Annotated[float, Field(gt=0, le=4)] = 0.5
    """Steps that the league's challenger plays for each of the team's. They do not count towards --steps."""
    challenger_steps: PositiveCount = 500_000
    """Its own steps after which a challenger, once it has been copied, gives way to a fresh one."""

    def idle_league(self) -> dict[str, str]:
        if getattr(self, "dataset", None):
            return dict.fromkeys(LeagueSettings.model_fields, "with --dataset, where no league grows")
        has_one = LEAGUE in getattr(self, "opponent", ())
        return {} if has_one else dict.fromkeys(LeagueSettings.model_fields, f"without --opponent {LEAGUE}")


MESSAGE_FIELDS = ("messages", "message_heads", "message_range")


class MessageSettings(Settings):
    """For a task whose agents may talk."""

    messages: Literal["none", "before", "after", "inside"] = "none"
    """Let living teammates attend to each other: before the GRU, after it, or inside its recurrence."""
    message_heads: Annotated[PositiveCount, Field(le=16)] = 1
    """Heads of that attention. Their number must divide the network's width."""
    message_range: Annotated[Fraction, Field(gt=0)] | None = None
    """In a battle, hear only teammates within this share of one's sight; 1 is all that are in sight."""

    def check_messages(self, spec: EnvSpec, width: int, has_gru: bool) -> None:
        if self.message_range is not None and spec.entities is None:
            raise UserError(
                "--message-range needs a battle's list of units, which other games and rivals lack; drop it"
            )
        if self.messages == "none":
            return
        if getattr(self, "model", None):
            raise UserError("--messages is for the stock networks; build nets.Messages into your --model")
        if len(set(spec.side_N) or {""}) == spec.n_agents:
            raise UserError(f"--messages has no effect on {spec.name}, where nobody has a teammate; drop it")
        if self.messages == "inside" and not has_gru:
            raise UserError("--messages inside needs a GRU; turn that on, or give --messages before")
        if width % self.message_heads:
            raise UserError(f"--message-heads {self.message_heads} must divide the network's width, {width}")

    def idle_messages(self, own_model: Any = None) -> dict[str, str]:
        """A user's network gets the range through `hears_BN`, if its `forward` asks for that."""
        listens = own_model is not None and "hears_BN" in inspect.signature(own_model.forward).parameters
        unused = ["message_heads"] + ["message_range"] * (not listens)
        return dict.fromkeys(unused, "without --messages") if self.messages == "none" else {}


class ReplaySettings(TrainSettings):
    """The settings of a task that learns from a replay buffer, with its schedule of exploration."""

    aliases: ClassVar[dict[str, str]] = {
        **TrainSettings.aliases,
        "b": "batch_size",
        "buffer_size": "replay_buffer_size",
        "eps": "exploration_start",
        "eps_decay": "exploration_decay_per_update",
    }

    env_steps_per_update: PositiveFloat = 4.0
    """Held constant, so adding actors does not change the amount of learning."""
    batch_size: PositiveCount = 128
    """Transitions in each update (qmix: episodes)."""
    replay_buffer_size: PositiveCount = 200_000
    """Transitions kept for replay (qmix: episodes)."""
    memory_warmup_size: PositiveCount = 2_000
    """Transitions collected before learning starts (qmix: episodes)."""

    exploration_start: Fraction = 1.0
    """Each agent's chance of a random action at the start (ddpg: the scale of its noise)."""
    min_exploration: Fraction = 0.02
    """The lowest that exploration falls. It gets there by --exploration-steps or one of the two decays."""
    exploration_steps: PositiveCount | None = 40_000
    """Environment steps over which exploration falls, in a straight line."""
    exploration_decay: NonNegativeFloat | None = None
    """How much exploration falls with each environment step."""
    exploration_decay_per_update: NonNegativeFloat | None = None
    """How much exploration falls with each update."""

    @classmethod
    def by_field_name(cls, values: Mapping[str, Any]) -> dict[str, Any]:
        """A schedule of exploration that is given takes the place of a preset's."""
        named = super().by_field_name(values)
        return named if named.keys().isdisjoint(_SCHEDULES) else dict.fromkeys(_SCHEDULES) | named

    @model_validator(mode="after")
    def _check_replay_and_exploration(self) -> "ReplaySettings":
        if sum(getattr(self, name) is not None for name in _SCHEDULES) != 1:
            raise ValueError(f"give exactly one of {', '.join(_SCHEDULES)}")
        if self.memory_warmup_size > self.replay_buffer_size:
            raise ValueError(
                f"memory_warmup_size ({self.memory_warmup_size:,}) is more than replay_buffer_size "
                f"({self.replay_buffer_size:,}), so learning cannot start; lower --memory-warmup-size"
            )
        return self

    def idle(self, spec: EnvSpec) -> dict[str, str]:
        idle, start = super().idle(spec), self.exploration_start
        pace = next(name for name in _SCHEDULES if getattr(self, name) is not None)
        if start <= self.min_exploration:
            idle[pace] = f"when exploration starts at {start:g}, which is not above --min-exploration"
        if start < self.min_exploration:
            idle["min_exploration"] = f"above --exploration-start, {start:g}, since exploration never rises"
        elif start > self.min_exploration and not getattr(self, pace):
            idle["min_exploration"] = f"with {flag_for(pace)} 0"
        return idle

    def exploration(self, env_steps: int, updates: int) -> float:
        start, floor = self.exploration_start, self.min_exploration
        if self.exploration_steps is not None:
            falling = floor + (1.0 - env_steps / self.exploration_steps) * max(0.0, start - floor)
        elif self.exploration_decay is not None:
            falling = start - self.exploration_decay * env_steps
        else:
            falling = start - (self.exploration_decay_per_update or 0.0) * updates
        return min(start, max(floor, falling))


class TransitionSettings(ReplaySettings):
    """For ReLU networks that learn from replayed single transitions."""

    hidden_sizes: Widths = (128, 128)
    """Widths of the hidden ReLU layers; in pixel games they follow the Nature CNN's convolutions."""
    n_step: Annotated[PositiveCount, Field(le=1000)] = 1
    """Rewards summed before bootstrapping."""

    def idle(self, spec: EnvSpec) -> dict[str, str]:
        idle = super().idle(spec)
        if self.replay_buffer_size < 2 * self.memory_warmup_size:
            idle["replay_buffer_size"] = f"below twice --memory-warmup-size, {self.memory_warmup_size:,}"
        if getattr(self, "model", None):
            idle["hidden_sizes"] = OWN_MODEL
        return idle
