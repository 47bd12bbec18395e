"""DDPG's settings. The defaults suit a small vector game; presets tune them per game."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat

from parl_apps.config.schema import OwnParts, TransitionSettings, idle_agent_id
from parl_apps.envs.contract import EnvSpec
from parl_apps.envs.lookup import is_python_game
from parl_apps.errors import UserError
from parl_apps.nets.inputs import Inputs
from parl_apps.settings import Fraction, PositiveCount, Shorthand, spell_out

_SHORTHANDS = ("update_freq", "nb_updates", "deterministic")


class DDPGSettings(OwnParts, TransitionSettings):
    architecture: ClassVar[tuple[str, ...]] = ("model", "hidden_sizes", "obs_agent_id")
    critic_architecture: ClassVar[tuple[str, ...]] = ("td3", "critic")

    env: str = "tennis"
    env_steps_per_update: PositiveFloat = 2.0
    replay_buffer_size: PositiveCount = 1_000_000
    exploration_start: NonNegativeFloat = 1.0
    min_exploration: NonNegativeFloat = 0.1
    exploration_steps: PositiveCount | None = None
    exploration_decay_per_update: NonNegativeFloat | None = 1e-5

    critic: Literal["local", "central"] = "local"
    """What values are judged from: the agent's own observation and action, or all agents' (MADDPG)."""
    obs_agent_id: bool | None = None
    """Tell each agent its number; by default in Python games. Agents that differ are always told."""
    actor_lr_scale: PositiveFloat = 1.0
    """The actor's learning rate as a multiple of --lr, which is the critic's."""
    tau: Annotated[Fraction, Field(gt=0)] = 0.005
    """Share of the way that the target networks move towards the learned ones after each actor update."""
    action_penalty: NonNegativeFloat = 1e-3
    """Weight on the square of the actor's output before tanh, which keeps tanh from saturating for good."""
    noise_mean: float = 0.0
    """Mean of the Ornstein-Uhlenbeck exploration noise. Noise counts in half ranges of the action."""
    noise_theta: Fraction = 0.15
    """Share of its distance from the mean that the noise loses each step; 1 gives independent noise."""
    noise_sigma: NonNegativeFloat = 0.2
    """Standard deviation of the noise's Gaussian kick each step."""
    td3: bool = False
    """Use TD3: twin critics, delayed actor updates and noise on the target's action."""
    policy_delay: PositiveCount = 2
    """Critic updates for each actor update (with --td3)."""
    target_noise: NonNegativeFloat = 0.2
    """Standard deviation of the noise on the target's action, cut off at 2.5 times that (with --td3)."""

    env_path: Shorthand[str] = None
    """A Unity build's executable: the same as --env unity:PATH."""
    update_freq: Shorthand[PositiveFloat] = None
    """Make --nb-updates updates (10 unless given) for every so many environment steps."""
    nb_updates: Shorthand[PositiveFloat] = None
    """Make so many updates for every --update-freq environment steps (20 unless given)."""
    deterministic: Annotated[bool, Field(exclude=True)] = False
    """The same as --device cpu: only there does a seed repeat a run bit for bit."""

    @classmethod
    def by_field_name(cls, values: Mapping[str, Any]) -> dict[str, Any]:
        named = spell_out(super().by_field_name(values), "env_path", "env", "unity:{}".format)
        if named.keys().isdisjoint(_SHORTHANDS):
            return named
        short = cls.some_of(named, *_SHORTHANDS, "device")
        named = {name: value for name, value in named.items() if name not in _SHORTHANDS}
        if short.update_freq or short.nb_updates:
            if "env_steps_per_update" in named:
                raise UserError("--update-freq and --nb-updates set --env-steps-per-update; keep one way")
            named["env_steps_per_update"] = (short.update_freq or 20) / (short.nb_updates or 10)
        if short.deterministic:
            if short.device == "gpu":
                raise UserError("--deterministic learns on the CPU; drop it or --device gpu")
            named["device"] = "cpu"
        return named

    def left_to(self, spec: EnvSpec) -> dict[str, Any]:
        if self.critic == "central" and spec.n_agents == 1:
            raise UserError(f"--critic central is for several agents, and {spec.name} has one; drop it")
        if spec.side_N and self.model:
            raise UserError(f"the rivals of {spec.name} cannot share one --model; use `ppo`, or drop it")
        if self.critic == "central" and self.model:
            raise UserError("--critic central needs the stock model, whose critic reads all agents; drop one")
        return {}

    def idle(self, spec: EnvSpec) -> dict[str, str]:
        idle = super().idle(spec) | idle_agent_id(spec, self.obs_agent_id)
        if self.model:
            idle["action_penalty"] = "with a --model, which does not show its output before tanh"
        if not self.td3:
            idle |= dict.fromkeys(("policy_delay", "target_noise"), "without --td3")
        if not self.noise_sigma:
            idle["noise_theta"] = "with --noise-sigma 0"
        if not self.exploration_start:
            idle |= dict.fromkeys(("noise_mean", "noise_theta", "noise_sigma"), "with --exploration-start 0")
        elif not (self.noise_sigma or self.noise_mean):
            scales = [name for name in type(self).model_fields if "exploration" in name]
            idle |= dict.fromkeys(scales, "with --noise-sigma 0")
        return idle

    def inputs(self, spec: EnvSpec) -> Inputs:
        # Tennis's rackets see mirrored courts, and a user's own model may count on the observation's size.
        by_default = is_python_game(self.env) and not self.model
        wanted = by_default if self.obs_agent_id is None else self.obs_agent_id
        return Inputs(spec, False, spec.n_agents > 1 and (wanted or len(spec.groups) > 1))

    @property
    def n_critics(self) -> int:
        return 2 if self.td3 else 1
