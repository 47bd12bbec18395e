"""The settings that every task shares. A task's subclass adds its own and gives the defaults."""

from typing import ClassVar, Literal

from pydantic import NonNegativeFloat, PositiveFloat

from parl_apps.envs.settings import GameSettings
from parl_apps.settings import Count, Fraction, PositiveCount


class TrainSettings(GameSettings):
    aliases: ClassVar[dict[str, str]] = {"training_steps": "steps"}
    architecture: ClassVar[tuple[str, ...]] = ()
    """The fields that decide what a model's weights mean, which `init_from` therefore brings along."""

    seed: Count = 0
    """Decides the whole run: first weights, games, exploration and replay."""
    steps: PositiveCount
    """Environment steps to train for, summed over all games; one joint action is one step."""
    episodes: PositiveCount | None = None
    """Stop early after this many training episodes."""
    success_threshold: float | None = None
    """The score at which the game counts as solved."""
    stop_when_solved: bool = False
    """End the run once the game is solved."""
    init_from: str | None = None
    """Start from the weights of this run folder or weights file."""
    model: str | None = None
    """Your own parl.Model in place of the stock one, as MODULE:CLASS."""

    device: Literal["auto", "cpu", "gpu"] = "auto"
    """Where the learner computes; auto takes a GPU if the installed Paddle can."""
    actors: Count = 1
    """xparl actors that play while the learner trains; 0 plays in this process."""
    envs_per_actor: PositiveCount
    """Games that each actor plays side by side."""
    round_steps: PositiveCount
    """Steps of each game between two deliveries of fresh weights."""

    env_steps_per_update: PositiveFloat
    """Held constant, so adding actors does not change the amount of learning."""
    batch_size: PositiveCount
    """Transitions in each update (qmix: episodes)."""
    replay_buffer_size: PositiveCount
    """Transitions kept for replay (qmix: episodes)."""
    memory_warmup_size: PositiveCount
    """Transitions collected before learning starts (qmix: episodes)."""
    lr: PositiveFloat
    """Learning rate."""
    gamma: Fraction
    """Discount per step."""
    obs_noise: NonNegativeFloat = 0.0
    """Standard deviation of Gaussian noise on observations in training (pixels count from 0 to 1)."""

    test_steps: PositiveCount
    """Environment steps between evaluations."""
    test_episodes: PositiveCount
    """Greedy episodes in each evaluation."""
    final_episodes: PositiveCount = 100
    """Fresh episodes that score the best policy when the run ends."""

    def exploration(self, env_steps: int, updates: int) -> float:
        """How much the actors explore at this point of the run: epsilon, or a scale of noise."""
        raise NotImplementedError

    @property
    def solved_by(self) -> tuple[Literal["evaluation", "training"], str | None]:
        """Where `success_threshold` applies, and to which measure (None: the game's headline).

        `evaluation` is one evaluation's mean; `training` is the mean of the last 100 training episodes.
        """
        return "evaluation", None
