"""Playing an evaluation, and keeping the moments of some of its episodes."""

import io
from collections import deque
from collections.abc import Callable, Container, Generator
from contextlib import closing
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from PIL import Image

from parl_apps.envs.contract import Array, BatchEnv, Drawable, Floats, Policy, Step, network_input
from parl_apps.envs.scene import Marking, Stage, Staged
from parl_apps.errors import UserError
from parl_apps.policies.evaluate import Progress, evaluation_chance
from parl_apps.policies.load import PolicyRecipe
from parl_apps.policies.opponents import open_game
from parl_apps.policies.witness import Witness
from parl_apps.report.viewer.reasons import Explainer, Reasons
from parl_apps.rollout.episodes import Episode, each_episode

# Of a longer episode, every second moment is kept, then every fourth, and so on.
MAX_MOMENTS, MAX_PICTURES = 2048, 500
_MAX_SIDE = 640
Attack = Callable[[Policy], Policy]
"""Puts noise, or an attacker, before a policy."""


@dataclass
class Moment:
    """The game before a step, and what the policy made of it. An episode's last moment has no action."""

    step: int
    obs_NO: Array
    """As the policy saw it; of pixels, the newest frame."""
    filled_NO: Array | None
    """Where the game's own observation is not 0, which tells what is in sight."""
    mask_NA: Array
    view: Floats | bytes
    """The pieces' poses, or a picture."""
    action_N: Array | None = None
    played_N: Array | None = None
    """What the game played, which an attacker may have forced."""
    reasons: Reasons = field(default_factory=Reasons)
    marks: dict[str, Array] = field(default_factory=dict)


@dataclass
class Take:
    """One policy's play of one episode."""

    number: int
    """In the evaluation, from 1."""
    stage: Stage | None
    start_NO: Array
    """The game's own first observation."""
    moments: list[Moment] = field(default_factory=list)
    rewards: list[Floats] = field(default_factory=list)
    """Of every step, also of those whose moment is not kept."""
    stride: int = 1
    is_cut_short: bool = False


def _picture(frame: Array) -> bytes:
    image, file = Image.fromarray(frame), io.BytesIO()
    image.thumbnail((_MAX_SIDE, _MAX_SIDE))
    image.save(file, "WEBP", quality=80, method=0)
    return file.getvalue()


class _Recorder:
    def __init__(
        self,
        env: BatchEnv,
        policy: Policy,
        witness: Witness,
        explainer: Explainer,
        wanted: Container[int],
        n_episodes: int,
    ) -> None:
        self._staged = env if isinstance(env, Staged) else None
        if not (self._staged or isinstance(env, Drawable)):
            raise UserError(
                f"{env.spec.name} cannot be drawn; that takes a built-in game, or an rgb_array render mode"
            )
        self._env: Any = env
        self._witness, self._explainer, self._wanted = witness, explainer, wanted
        self._markers = [each for each in (env, policy) if isinstance(each, Marking)]
        self._waiting = deque(range(1, n_episodes + 1))
        self._rolling: dict[int, tuple[Take, dict[str, Any]]] = {}
        self._number_of: dict[int, int] = {}

    def keep(self, step: Step, slot: int, action_N: Array | None) -> Take | None:
        """Returns the take when its episode ends."""
        if action_N is None:
            self._begin(step, slot)
        if step.crashed_E[slot]:  # It is played again after all the others.
            self._waiting.append(self._number_of[slot])
            return None
        if slot not in self._rolling:
            return None
        take, carried = self._rolling[slot]
        if action_N is not None:
            self._note_action(take, slot, action_N, carried)
            take.rewards.append(step.reward_EN[slot].copy())
        self._note_moment(take, step, slot)
        take.is_cut_short = bool(step.truncated_E[slot])
        return take if step.done_E[slot] else None

    def _begin(self, step: Step, slot: int) -> None:
        number = self._number_of[slot] = self._waiting.popleft()
        self._rolling.pop(slot, None)
        if number in self._wanted:
            stage = self._staged.stage(slot) if self._staged else None
            self._rolling[slot] = Take(number, stage, step.obs_ENO[slot].copy()), {}

    def _note_moment(self, take: Take, step: Step, slot: int) -> None:
        if len(take.rewards) == take.stride * (MAX_MOMENTS if self._staged else MAX_PICTURES):
            del take.moments[1::2]
            take.stride *= 2
        if len(take.rewards) % take.stride == 0 or step.done_E[slot]:
            view = self._staged.poses(slot) if self._staged else _picture(self._env.draw(slot))
            obs_NO, mask_NA = step.obs_ENO[slot].copy(), step.mask_ENA[slot].copy()
            filled_NO = obs_NO != 0 if self._staged else None
            take.moments.append(Moment(len(take.rewards), obs_NO, filled_NO, mask_NA, view))
            if step.done_E[slot]:
                take.moments[-1].obs_NO = self._shown(obs_NO)

    def _note_action(self, take: Take, slot: int, action_N: Array, carried: dict[str, Any]) -> None:
        reasons = self._explainer.explain(
            self._witness, slot, carried
        )  # at every step, for a critic's memory
        if (moment := take.moments[-1]).step != len(take.rewards):
            return
        assert self._witness.action_EN is not None
        seen_NO, chosen_N = self._witness.step.obs_ENO[slot], self._witness.action_EN[slot]
        change_NO = network_input(seen_NO) - network_input(moment.obs_NO)
        marks = {
            "observation changed, in L2": np.linalg.norm(change_NO.reshape(len(seen_NO), -1), axis=1),
            "action replaced": (action_N != chosen_N).reshape(len(seen_NO), -1).any(axis=1),
        }
        marks |= {name: mark_EN[slot] for each in self._markers for name, mark_EN in each.marks().items()}
        moment.marks = {name: np.array(mark_N) for name, mark_N in marks.items() if np.any(mark_N)}
        moment.obs_NO, moment.action_N, moment.reasons = self._shown(seen_NO), chosen_N.copy(), reasons
        moment.played_N = action_N.copy()

    def _shown(self, obs_NO: Array) -> Array:
        if not self._env.spec.pixels:
            return obs_NO.copy()
        return (255 * network_input(obs_NO[:, -1]).clip(0, 1)).round().astype(np.uint8)


def play(
    recipe: PolicyRecipe,
    explainer: Explainer,
    attack: Attack,
    n_episodes: int,
    seed: int,
    wanted: Container[int],
    progress: Progress | None = None,
) -> Generator[Episode, None, None]:
    """Exactly the episodes of `evaluation`. One whose number is wanted has its take, alone, as `kept`."""
    n_envs = recipe.slots(n_episodes)
    with closing(open_game(recipe.game, n_envs, drawing=True)) as env:
        policy, witness = Witness.inside(recipe.build(env))
        policy = attack(policy)
        recorder = _Recorder(env, policy, witness, explainer, wanted, n_episodes)
        chance = evaluation_chance(n_episodes, seed, recipe.lines)
        for done, episode in enumerate(
            each_episode(env, policy, *chance, n_envs=n_envs, keep=recorder.keep), 1
        ):
            if progress:
                progress(done, n_episodes, "episodes")
            yield replace(episode, kept=episode.kept[-1:])
