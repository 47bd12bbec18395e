"""DDPG's settings. The defaults suit a small vector game; presets tune them per game."""

import math
from collections.abc import Callable, Mapping
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator

from parl_apps.config.schema import OwnParts, TransitionSettings
from parl_apps.envs.contract import EnvSpec
from parl_apps.envs.lookup import is_python_game
from parl_apps.errors import UserError
from parl_apps.nets.inputs import Inputs
from parl_apps.settings import Fraction, PositiveCount

_UPDATE_RHYTHM = {"update_freq": 20.0, "nb_updates": 10.0}
"""What each stands at when only the other is given."""


def _steps_per_update(**given: Any) -> float:
    rhythm = dict(_UPDATE_RHYTHM)
    for name, value in given.items():
        try:
            rhythm[name] = float(value)
        except (TypeError, ValueError):
            rhythm[name] = math.nan
        if not 0 < rhythm[name] < math.inf:
            raise UserError(f"{name}: must be a number above 0 (got {value!r})")
    return rhythm["update_freq"] / rhythm["nb_updates"]


class DDPGSettings(OwnParts, TransitionSettings):
    shorthands: ClassVar[dict[str, tuple[str, Callable[[Any], Any], str]]] = {
        "env_path": ("env", "unity:{}".format, "A Unity build's executable; short for --env unity:PATH."),
        "update_freq": (
            "env_steps_per_update",
            lambda steps: _steps_per_update(update_freq=steps),
            "Make --nb-updates updates (10 unless given) for every so many environment steps.",
        ),
        "nb_updates": (
            "env_steps_per_update",
            lambda updates: _steps_per_update(nb_updates=updates),
            "Make so many updates for every --update-freq environment steps (20 unless given).",
        ),
    }
    architecture: ClassVar[tuple[str, ...]] = ("model", "hidden_sizes", "td3", "critic", "obs_agent_id")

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
    deterministic: bool = False
    """Learn on the CPU even where there is a GPU: only there does a seed repeat a run bit for bit."""

    @classmethod
    def by_field_name(cls, values: Mapping[str, Any]) -> dict[str, Any]:
        """`update_freq` and `nb_updates` set one field between them."""
        keys = {key.strip().lower().replace("-", "_"): key for key in values}
        if _UPDATE_RHYTHM.keys() <= keys.keys():
            values = dict(values)
            ratio = _steps_per_update(**{name: values.pop(keys[name]) for name in _UPDATE_RHYTHM})
            values[keys["update_freq"]] = ratio * _UPDATE_RHYTHM["nb_updates"]
        return super().by_field_name(values)

    @model_validator(mode="after")
    def _keep_deterministic_runs_on_the_cpu(self) -> "DDPGSettings":
        if self.deterministic:
            if self.device == "gpu":
                raise ValueError("--deterministic learns on the CPU; drop it or --device gpu")
            object.__setattr__(self, "device", "cpu")
        return self

    def fitted_to(self, spec: EnvSpec) -> Any:
        if self.critic == "central" and spec.n_agents == 1:
            raise UserError(f"--critic central is for several agents, and {spec.name} has one; drop it")
        if spec.side_N and self.model:
            raise UserError(f"the rivals of {spec.name} cannot share one --model; use `ppo`, or drop it")
        if self.critic == "central" and self.model:
            raise UserError("--critic central needs the stock model, whose critic reads all agents; drop one")
        return self

    def inputs(self, spec: EnvSpec) -> Inputs:
        # Tennis's rackets see mirrored courts, and a user's own model may count on the observation's size.
        by_default = is_python_game(self.env) and self.input_layout > 1 and not self.model
        wanted = by_default if self.obs_agent_id is None else self.obs_agent_id
        return Inputs(spec, False, spec.n_agents > 1 and (wanted or len(spec.groups) > 1))

    @property
    def n_critics(self) -> int:
        return 2 if self.td3 else 1
