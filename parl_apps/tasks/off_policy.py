"""What DQN and DDPG share: both learn ReLU networks from replayed single transitions."""

from typing import Annotated, ClassVar

from pydantic import Field, PositiveFloat

from parl_apps.envs.contract import Array, EnvSpec
from parl_apps.errors import UserError
from parl_apps.replay.contract import Replay
from parl_apps.settings import PositiveCount
from parl_apps.tasks.settings import TrainSettings

MAX_LAYERS = 16
MAX_WIDTH = 4096


class OffPolicySettings(TrainSettings):
    aliases: ClassVar[dict[str, str]] = {
        **TrainSettings.aliases,
        "b": "batch_size",
        "learning_rate": "lr",
        "max_episodes": "episodes",
    }

    hidden_sizes: Annotated[
        tuple[Annotated[PositiveCount, Field(le=MAX_WIDTH)], ...], Field(min_length=1, max_length=MAX_LAYERS)
    ] = (128, 128)
    """Widths of the hidden ReLU layers; in pixel games they follow the Nature CNN's convolutions."""
    n_step: Annotated[PositiveCount, Field(le=1000)] = 1
    """Rewards summed before bootstrapping."""
    grad_clip: PositiveFloat | None = 10.0
    """Largest norm of each network's gradient; none turns clipping off."""


def check_columns(settings: OffPolicySettings, method: str, output: Array, n_columns: int) -> None:
    """A user's model with the wrong output would otherwise broadcast silently, or fail deep in an update."""
    if output.shape[1:] != (n_columns,):
        given = ", ".join(["batch", *map(str, output.shape[1:])])
        raise UserError(f"model {settings.model}: {method} must return [batch, {n_columns}], not [{given}]")


def make_replay(settings: OffPolicySettings, spec: EnvSpec, n_slots: int) -> Replay:
    from parl_apps.replay.transitions import TransitionReplay

    # Closing rows take up to half the places, and a buffer that cannot hold the warm-up would never be used.
    capacity = max(settings.replay_buffer_size, 2 * settings.memory_warmup_size)
    return TransitionReplay(spec, n_slots, capacity, n_step=settings.n_step, gamma=settings.gamma)
