"""PPO's settings. Presets tune them for each kind of game."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator

from parl_apps.config.schema import (
    ANY_MAP,
    MESSAGE_FIELDS,
    BattleSettings,
    LeagueSettings,
    MessageSettings,
    OwnParts,
    TrainSettings,
    Widths,
    idle_agent_id,
)
from parl_apps.config.threat import AdversarySettings
from parl_apps.envs.contract import EnvSpec
from parl_apps.errors import UserError
from parl_apps.nets.inputs import Inputs
from parl_apps.settings import Count, Fraction, PositiveCount

_OF_A_METHOD: dict[str, dict[str, Any]] = {"happo": {"share_weights": False}, "mat": {"agent": "flat"}}
"""What a method takes in place of a game's preset."""
_NOT_IN_MAT = ["agent", "recurrent", "layer_norm", "chunk_length", "share_weights"]
_NOT_IN_MAT += ["critic", "agent_specific_state", "clean_critic", "critic_lr_scale"]


class PPOSettings(
    OwnParts, AdversarySettings, LeagueSettings, MessageSettings, BattleSettings, TrainSettings
):
    architecture: ClassVar[tuple[str, ...]] = (
        "model",
        "agent",
        "recurrent",
        "hidden_sizes",
        "layer_norm",
        "obs_agent_id",
        "obs_last_action",
        "normalize_obs",
        "team_method",
        "share_weights",
        "mat_blocks",
        "mat_heads",
        *MESSAGE_FIELDS,
    )
    critic_architecture: ClassVar[tuple[str, ...]] = ("critic", "agent_specific_state", "normalize_values")

    env: str = "battle:3m"
    steps: PositiveCount = 10_000_000
    envs_per_actor: PositiveCount = 128
    round_steps: PositiveCount = 32
    optimizer: Literal["soap", "adam", "rmsprop"] = "soap"
    lr: PositiveFloat = 3e-3
    test_steps: PositiveCount = 50_000
    test_episodes: PositiveCount = 64
    final_episodes: PositiveCount = 256

    team_method: Literal["ppo", "happo", "mat"] = "ppo"
    """Update a team's agents at once (ppo) or in turn (happo), or let a transformer act for them (mat)."""
    share_weights: bool = True
    """Give like teammates one policy. Off, which is the default under happo, each agent has its own."""
    mat_blocks: Annotated[PositiveCount, Field(le=8)] = 1
    """Blocks in MAT's encoder, and in its decoder."""
    mat_heads: Annotated[PositiveCount, Field(le=16)] = 1
    """Heads of MAT's attention. Their number must divide its width, the last of --hidden-sizes."""

    critic: Literal["central", "local"] | None = None
    """What values are judged from: the global state (MAPPO, a team's default), or own observations (IPPO)."""
    agent_specific_state: bool = False
    """Give a central critic each agent's observation as well as the state, at a pass for each agent."""
    recurrent: bool = True
    """End the hidden layers with a GRU: the stock actor's, and those of a critic that reads observations."""
    hidden_sizes: Widths = (64,)
    """Widths of the hidden ReLU layers. A GRU is as wide as the last."""
    layer_norm: bool = False
    """Normalise the input and every hidden layer, as MAPPO's authors do."""
    obs_agent_id: bool = True
    """Tell each agent of a team its number. Agents that do not share weights are always told."""
    obs_last_action: bool = False
    """Tell each agent its last action."""
    normalize_obs: bool = False
    """Scale each input by its mean and standard deviation so far."""
    initial_std: PositiveFloat = 0.5
    """Of continuous actions at the start, in half ranges of the action. It is then learned."""

    weight_lag: Annotated[Count, Field(le=1)] = 0
    """Rounds by which the actors' weights are old: with 1, they play while the learner trains."""
    epochs: Annotated[PositiveCount, Field(le=1000)] = 2
    """Passes over each round."""
    minibatches: Annotated[PositiveCount, Field(le=4096)] = 4
    """Optimiser steps in each pass."""
    chunk_length: PositiveCount = 16
    """Steps through which a GRU's gradient flows."""
    gae_lambda: Fraction = 0.95
    """How far advantages follow the recorded episode: 0 is one step, 1 the whole return."""
    continuing_episode: bool = True
    """Bootstrap at a time limit. Off, the limit counts as an ending, as in MAPPO's published SMAC runs."""
    clip_range: PositiveFloat = 0.2
    """How far an action's probability may move in a round, as a share of it, before it stops paying."""
    entropy_weight: NonNegativeFloat = 0.01
    """Weight on the policy's entropy, which keeps it exploring."""
    normalize_values: bool = True
    """Let the critic learn returns scaled by their mean and standard deviation so far."""
    value_clip_range: PositiveFloat | None = None
    """How far a value may move in a round before it stops paying."""
    clean_critic: bool = True
    """Under --obs-noise, let the critic see through the noise. Only the actor ever plays."""
    critic_lr_scale: PositiveFloat = 1.0
    """The critic's learning rate as a multiple of --lr."""
    bfloat16: bool = True
    """For gradients and the critic, round large products' factors to bfloat16, where that is quicker."""

    @model_validator(mode="after")
    def _check_the_networks(self) -> "PPOSettings":
        if self.agent != "flat" and (self.normalize_obs or self.layer_norm):
            raise ValueError(f"--agent {self.agent} goes with neither --normalize-obs nor --layer-norm")
        if self.agent == "any-map" and (self.team_method == "mat" or not self.share_weights):
            raise ValueError(
                "--agent any-map gives a team of any size one policy, so it goes with neither --team-method "
                "mat nor --no-share-weights, which is happo's default"
            )
        if self.team_method == "mat" and (self.model or self.messages != "none"):
            raise ValueError("--team-method mat has its own network; drop --model and --messages")
        if self.team_method == "mat" and self.hidden_sizes[-1] % self.mat_heads:
            raise ValueError(f"--mat-heads must divide the network's width, {self.hidden_sizes[-1]}")
        return self

    @classmethod
    def making_way(cls, preset: Mapping[str, Any], chosen: Mapping[str, Any]) -> dict[str, Any]:
        values, given = super().making_way(preset, chosen), {**preset, **chosen}
        if cls.some_of(given, "model").model:  # It names the acting network too.
            values.pop("agent", None)
        return values | _OF_A_METHOD.get(cls.some_of(given, "team_method").team_method, {})

    def inputs(self, spec: EnvSpec) -> Inputs:
        """The groups of its spec are the agents that share the actor's weights."""
        if not (self.share_weights or self.team_method == "mat"):
            spec = replace(spec, kind_N=tuple(range(spec.n_agents)))
        return Inputs.of_groups(spec, self.obs_last_action, self.obs_agent_id or self.agent == "any-map")

    def bound_to_one_map(self) -> list[str]:
        is_chosen = {
            f"--team-method {self.team_method}": self.team_method != "ppo",
            "--no-share-weights": not self.share_weights,
            "--critic local": self.critic == "local",
            "--agent-specific-state": self.agent_specific_state,
            "--normalize-obs": self.normalize_obs,
        }
        return [flag for flag, chosen in is_chosen.items() if chosen] + super().bound_to_one_map()

    def left_to(self, spec: EnvSpec) -> dict[str, Any]:
        """One agent is plain PPO, whichever critic is named."""
        if self.team_method != "ppo" and spec.n_agents == 1:
            raise UserError(f"--team-method {self.team_method} is for teams, and {spec.name} has one agent")
        if self.team_method == "mat" and spec.side_N:
            raise UserError(
                f"--team-method mat cannot play {spec.name}: its one network would act for rivals"
            )
        self.check_messages(spec, self.hidden_sizes[-1], self.recurrent)
        are_parted = len(self.inputs(spec).spec.groups) > len(set(spec.side_N) or {""})
        if self.messages in ("after", "inside") and self.recurrent and are_parted:
            raise UserError(
                f"--messages {self.messages} passes on a GRU's state, which only teammates with the same "
                "weights can read; give --messages before"
            )
        critic = (self.critic or "central") if spec.n_agents > 1 else None
        return super().left_to(spec) | {"critic": critic}

    def idle(self, spec: EnvSpec) -> dict[str, str]:
        inputs = self.inputs(spec)
        own_model = self._own_model(inputs)
        idle = super().idle(spec) | idle_agent_id(inputs.spec, self.obs_agent_id)
        idle |= self.idle_messages(own_model) | self.idle_league() | self.idle_adversary()
        if self.team_method == "mat":
            idle |= dict.fromkeys(_NOT_IN_MAT, "with --team-method mat")
            if len(self.hidden_sizes) > 1:
                idle["hidden_sizes"] = "on MAT but for its last width (give only one)"
        else:
            idle |= dict.fromkeys(("mat_blocks", "mat_heads"), "without --team-method mat")
            idle |= self._idle_in_networks(spec, own_model)
        if len(spec.groups) == spec.n_agents:
            idle["share_weights"] = f"on {spec.name}, where no two agents could share them"
        if spec.discrete:
            idle["initial_std"] = f"on {spec.name}, whose actions are discrete"
        elif self.init_from:
            idle["initial_std"] = "with --init-from, which brings the spread that its policy has learned"
        if self.epochs == self.minibatches == 1:
            has_moved = self.weight_lag or (self.team_method == "happo" and self.share_weights)
            clips = ["value_clip_range", *["clip_range"] * (not has_moved)]
            idle |= dict.fromkeys(clips, "with one optimiser step a round (--epochs 1 --minibatches 1)")
        if not self.obs_noise:
            idle["clean_critic"] = "without --obs-noise"
        return idle

    def _idle_in_networks(self, spec: EnvSpec, own_model: Any) -> dict[str, str]:
        idle: dict[str, str] = {}
        if spec.n_agents == 1:
            idle |= dict.fromkeys(("critic", "agent_specific_state"), f"on {spec.name}, which has one agent")
        elif self.critic == "local":
            idle["agent_specific_state"] = "with --critic local, which reads no state"
        elif not spec.state_size:
            idle["agent_specific_state"] = f"on {spec.name}, which has no state"
        critic_reads_obs = self.agent_specific_state or "agent_specific_state" in idle
        if not critic_reads_obs:
            idle["clean_critic"] = "on a critic that reads only the state"
        if self.agent == "any-map" and not critic_reads_obs:
            idle["obs_agent_id"] = f"{ANY_MAP}, which reads no id"
        if self.agent != "flat" and len(self.hidden_sizes) > 1:
            idle["hidden_sizes"] = f"on the {self.agent} network but for its last width (give only one)"
        has_memory = self.recurrent if own_model is None else bool(own_model.hidden_size)
        if has_memory != self.recurrent and not critic_reads_obs:
            idle["recurrent"] = "with this --model, whose hidden_size says whether it has a memory"
        if not (has_memory or (self.recurrent and critic_reads_obs)):
            idle["chunk_length"] = "without a GRU (--recurrent)"
        return idle

    def _own_model(self, inputs: Inputs) -> Any:
        if not self.model:
            return None
        from parl_apps.tasks.base.plugins import own_layer  # loads Paddle

        return own_layer("model", self, inputs.for_network, needs=("hidden_size",))
