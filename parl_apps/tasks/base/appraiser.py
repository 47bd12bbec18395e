"""What a trained run thinks that a moment is worth, by the networks that it learned beside the acting one."""

from typing import Any

from parl_apps.envs.contract import Array, Floats, Step
from parl_apps.runtime.backend import paddle


class Appraiser:
    model: paddle.nn.Layer
    """What a policy file holds."""
    about: str
    """Tells a reader what the values are."""
    discount: float | None
    """Under which the values foretell the game's rewards; None if they are on another scale."""
    lack: str | None = None
    """Why this run cannot be appraised after all."""

    def appraise(
        self, step: Step, memory_ENM: Floats, action_EN: Array, carried: dict[str, Any]
    ) -> tuple[float | None, Floats]:
        """For a batch of one: the team's value, if that is more than the agents' mean, and each one's part.

        `carried` is empty when an episode starts, and keeps what is put in it.
        """
        raise NotImplementedError
