"""What a task offers the loop: a Behaviour, which acts, and a Learner (`learner.py`), which learns."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from parl_apps.config.schema import TrainSettings
from parl_apps.envs.contract import Array, EnvSpec, Floats, Step, network_input
from parl_apps.errors import UserError

if TYPE_CHECKING:
    from parl_apps.runtime.backend import paddle

Extras = dict[str, Array]
"""What a learner wants kept of each action, such as its log-probability: arrays whose first axis is `E`."""


class Behaviour:
    """All that an actor, an evaluation or an attack builds: no targets, critic or optimiser."""

    model: paddle.nn.Layer
    """The acting network. Its weights are all that an actor is sent."""
    memory_size: int = 0
    """Floats that each agent carries from step to step; zero when an episode starts."""

    def act(
        self, step: Step, memory_ENM: Floats, rng: np.random.Generator, exploration: float | None
    ) -> tuple[Array, Floats, Extras]:
        """Actions for all slots, and the next memory. `exploration` is None when only the best will do."""
        raise NotImplementedError

    def having_taken(self, action_EN: Array, memory_ENM: Floats) -> Floats:
        """The memory that `act` gave, had it chosen these actions. Only a memory of actions needs this."""
        return memory_ENM

    def scores(self, obs_ENO: paddle.Tensor, step: Step, memory_ENM: Floats) -> paddle.Tensor:
        """`[E, N, A]`, differentiable by `obs_ENO`, which stands in for the step's own.

        The best available score is the greedy action. Where actions are continuous, the scores are the
        action.
        """
        raise UserError(f"{type(self).__qualname__} has no `scores`, which attacks, lore and loact need")

    def scores_alone(self, obs_BO: Array, spec: EnvSpec) -> Floats:
        """`[B, A]`, for an agent that plays alone, with no memory and no masks."""
        from parl_apps.runtime.backend import paddle  # not at start-up

        obs_ENO = network_input(obs_BO).astype(np.float32, copy=False)[:, None]
        memory_ENM = np.zeros((len(obs_BO), 1, self.memory_size), np.float32)
        with paddle.no_grad():
            return self.scores(paddle.to_tensor(obs_ENO), opening_step(spec, obs_ENO), memory_ENM).numpy()[
                :, 0
            ]

    def for_inference(self, spec: EnvSpec) -> tuple[paddle.nn.Layer, dict[str, tuple[int, ...]]]:
        """The layer that `export` writes, and the name and shape of each input, less its batch axis."""
        if self.memory_size:
            raise UserError(
                f"{type(self).__qualname__} has a memory, so `export` needs its own `for_inference`"
            )
        return self.model, {"obs": spec.obs_shape}


def has_scores(behaviour: Behaviour) -> bool:
    return type(behaviour).scores is not Behaviour.scores


@dataclass(frozen=True)
class Greedy:
    """A Behaviour as a `Policy`."""

    behaviour: Behaviour

    @property
    def memory_size(self) -> int:
        return self.behaviour.memory_size

    def act(self, step: Step, memory_ENM: Floats, rng: np.random.Generator) -> tuple[Array, Floats]:
        return self.behaviour.act(step, memory_ENM, rng, None)[:2]

    def having_taken(self, action_EN: Array, memory_ENM: Floats) -> Floats:
        return self.behaviour.having_taken(action_EN, memory_ENM)


def opening_step(spec: EnvSpec, obs_ENO: Array) -> Step:
    """These observations, with every action available and nothing else to tell."""
    agents, not_over_E = obs_ENO.shape[:2], np.zeros(len(obs_ENO), bool)
    return Step(
        obs_ENO=obs_ENO,
        state_ES=np.zeros((len(obs_ENO), spec.state_size), np.float32),
        mask_ENA=np.ones((*agents, spec.n_actions), bool),
        reward_EN=np.zeros(agents, np.float32),
        terminated_E=not_over_E,
        truncated_E=not_over_E,
        crashed_E=not_over_E,
    )


@dataclass(frozen=True)
class Work:
    """The rough size of an update, from which its memory is estimated."""

    rows: int
    """The most observations that pass through a network at once."""
    widths: tuple[int, ...]
    n_networks: int = 1


class Task:
    """An algorithm as a command.

    A stock one loads neither Paddle nor Numba, so that mistakes answer at once.
    """

    Settings: Any = TrainSettings
    """Its settings; those that every task shares are added."""
    Behaviour: Callable[..., Any]
    """Called with `(settings, spec)`."""
    Learner: Callable[..., Any]
    """Called with `(settings, spec)`."""
    Appraiser: Callable[..., Any] | None = None
    """Called with `(settings, spec)`, if the run learns values beside its acting network."""
    acting_part: str = ""
    """Where the Behaviour's model lies in the Learner's, if it is not the whole of it."""

    name: str
    """Given by `find_task`, as is the next."""
    settings: Any

    def misfit(self, spec: EnvSpec) -> str | None:
        """Why this algorithm cannot learn that game, or None if it can."""
        return None

    def score_meaning(self, settings: Any) -> str:
        """What the viewer calls a discrete action's score: `value`, `probability` for a logit, or `score`."""
        return "score"

    def memory_bytes(self, settings: Any, spec: EnvSpec) -> int:
        """What the learner's buffer takes once full, so that a run that cannot fit is refused at once."""
        return 0

    def work(self, settings: Any, spec: EnvSpec) -> Work:
        """By default a batch, or else a whole round, through `hidden_sizes`."""
        a_round = settings.n_slots * settings.round_steps * spec.n_agents
        widths = getattr(settings, "hidden_sizes", ())
        return Work(
            getattr(settings, "batch_size", a_round),
            tuple(widths) if isinstance(widths, tuple | list) else (),
        )


def rivalry(spec: EnvSpec) -> str:
    """A `misfit` for an algorithm whose agents all share one network."""
    cause = "--opponent rival makes them so" if spec.rules_version else "--sides can correct that"
    return f"its agents are rivals, {' against '.join(dict.fromkeys(spec.side_N))} ({cause})"


def loaded_on_use(module: str, name: str) -> Any:
    """A stock task's Behaviour, Learner or Appraiser, whose module loads Paddle."""
    return staticmethod(
        lambda settings, spec: getattr(importlib.import_module(f"parl_apps.tasks.{module}"), name)(
            settings, spec
        )
    )
