"""The built-in games as a Gymnasium vector environment."""

from collections.abc import Sequence
from typing import Annotated, Any

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import batch_space
from pydantic import Field

from parl_apps.envs.contract import Array, BatchEnv, Drawable, Flags, Floats, Step
from parl_apps.envs.simulator import first_refused
from parl_apps.errors import UserError, unknown_name
from parl_apps.settings import PositiveCount, Settings
from parl_apps.wrappers import built_in
from parl_apps.wrappers.crew import Crew

MAX_ENVS = 2**20
MAX_THREADS = 256


class _Options(Settings):
    num_envs: Annotated[PositiveCount, Field(le=MAX_ENVS)]
    threads: Annotated[PositiveCount, Field(le=MAX_THREADS)]
    copies: bool


class VectorEnv(gymnasium.vector.VectorEnv):
    """`num_envs` copies of a built-in game. `settings` are the game's flags, such as `opponent`.

    The step that ends an episode returns its true last observation. The next step ignores that game's action,
    and returns a new episode's first observation with a reward of 0.
    """

    def __init__(
        self,
        name: str,
        num_envs: int,
        *,
        threads: int = 1,
        copy: bool = True,
        render_mode: str | None = None,
        **settings: Any,
    ) -> None:
        options = _Options.parse({"num_envs": num_envs, "threads": threads, "copies": copy})
        self.num_envs, self.copy, self.render_mode = options.num_envs, options.copies, render_mode
        self._env = built_in.open_built_in(name, self.num_envs, render_mode, settings)
        self._spec = spec = self._env.spec
        if spec.side_N:
            raise UserError("a VectorEnv plays one army; PettingZooEnv takes opponent='rival'")
        self._play = getattr(self._env, "step_unchecked", self._env.step)
        self._crew = Crew(min(options.threads, self.num_envs), self.num_envs)
        if options.threads > 1:  # Opponents still choose for all the games at once, so nothing else changes.
            engine: Any = getattr(self._env, "battles", self._env)
            engine.spread = self._crew
        self.metadata = built_in.metadata_of(spec) | {"autoreset_mode": AutoresetMode.NEXT_STEP}
        self.n_agents, self.max_episode_steps = spec.n_agents, spec.max_steps
        self._is_team = spec.n_agents > 1 or spec.state_size > 0
        agents = (spec.n_agents,) * self._is_team
        self.single_observation_space = built_in.float_space(*agents, *spec.obs_shape)
        self.single_action_space = built_in.action_space(spec, *agents)
        self.single_state_space = built_in.state_space(spec)
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self._streams: dict[int, np.random.PCG64] = {}
        """Each game draws its episodes' seeds as a wrapper of one game does."""
        self._seed_E = np.zeros(self.num_envs, np.uint64)
        self._over_E = np.ones(self.num_envs, bool)
        self._every_E = np.ones(self.num_envs, bool)
        self._step: Step | None = None

    def reset(
        self, *, seed: int | Sequence[int | None] | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Floats, dict[str, Any]]:
        """One `seed` gives game `i` the seed `seed + i`. `options["reset_mask"]` picks the games to reset."""
        which_E, seeds = self._chosen(options or {}), self._seeds(seed)
        if isinstance(seed, int | np.integer):
            super().reset(seed=int(seed))
        for slot in which_E.nonzero()[0].tolist():
            if seeds[slot] is not None or slot not in self._streams:
                self._streams[slot] = np.random.PCG64(seeds[slot])
        step = self._step = self._begin(which_E)
        self._over_E = step.terminated_E | step.truncated_E
        return self._shown(step)

    def _chosen(self, options: dict[str, Any]) -> Flags:
        for name in options.keys() - {"reset_mask"}:
            raise unknown_name("option", name, ["reset_mask"])
        which_E = np.asarray(options.get("reset_mask", np.ones(self.num_envs, bool)))
        if which_E.shape != (self.num_envs,) or which_E.dtype != bool:
            raise ValueError(
                f"reset_mask must be {self.num_envs} booleans, not {which_E.dtype} of shape {which_E.shape}"
            )
        if self._step is None and not which_E.all():
            raise gymnasium.error.ResetNeeded("the first reset() must reset every game")
        return which_E

    def _seeds(self, seed: Any) -> list[Any]:
        if seed is None:
            return [None] * self.num_envs
        if isinstance(seed, int | np.integer):
            seed = range(int(seed), int(seed) + self.num_envs)
        seeds = list(seed) if np.iterable(seed) else []
        are_seeds = all(each is None or (isinstance(each, int | np.integer) and each >= 0) for each in seeds)
        if len(seeds) != self.num_envs or not are_seeds:
            raise ValueError(f"seed must be a whole number from 0 up, or a list of {self.num_envs} of them")
        return seeds

    def _begin(self, which_E: Flags) -> Step:
        for slot in which_E.nonzero()[0].tolist():
            self._seed_E[slot] = self._streams[slot].random_raw()
        return self._env.reset(which_E, self._seed_E)

    def step(self, actions: Any) -> tuple[Floats, Floats, Flags, Flags, dict[str, Any]]:
        """A team's reward is the mean of its agents'. After a refused action, every game is as it was."""
        step = self._play(self._checked(actions))
        reward_EN = step.reward_EN.copy()
        if self._over_E.any():
            step = self._begin(self._over_E)
        self._step, self._over_E = step, step.terminated_E | step.truncated_E
        obs, info = self._shown(step)
        for name, value_E in step.measures.items():
            info[name], info[f"_{name}"] = np.where(self._over_E, value_E, 0), self._over_E.copy()
        if self._spec.discrete:  # A battle pays all its agents alike.
            reward_E = reward_EN[:, 0].copy()
        else:
            reward_E = reward_EN.mean(axis=1)
            info["agent_reward"], info["_agent_reward"] = reward_EN, self._every_E.copy()
        return obs, reward_E, step.terminated_E.copy(), step.truncated_E.copy(), info

    def _checked(self, actions: Any) -> Array:
        if self.closed:
            raise gymnasium.error.ClosedEnvironmentError("these games have been closed")
        if self._step is None:
            raise gymnasium.error.ResetNeeded("call reset() first")
        given, discrete = np.asarray(actions), self._spec.discrete
        if given.shape != self.action_space.shape:
            raise ValueError(f"actions must have the shape {self.action_space.shape}, not {given.shape}")
        if given.dtype.kind not in ("iu" if discrete else "iuf"):
            raise TypeError(f"actions must be {'integers' if discrete else 'numbers'}, not {given.dtype}")
        if not discrete:
            if not np.isfinite(given).all():
                for env, agent, _ in np.argwhere(~np.isfinite(given) & ~self._over_E[:, None, None]):
                    raise ValueError(f"the action of agent {agent} in game {env} is not finite")
            return given
        action_EN = np.array(given, np.int64, order="C").reshape(self.num_envs, self.n_agents)
        if (refused := first_refused(~self._over_E, action_EN, self._step.mask_ENA)) >= 0:
            env, agent = divmod(refused, self.n_agents)
            raise ValueError(
                f"action {given.flat[refused]} is not available to agent {agent} in game {env}; "
                f"info['action_mask'] allows {np.flatnonzero(self._step.mask_ENA[env, agent]).tolist()}"
            )
        return action_EN

    def _shown(self, step: Step) -> tuple[Floats, dict[str, Any]]:
        agents = np.s_[:] if self._is_team else 0
        state_ES = step.state_ES if self._spec.state_size else step.obs_ENO.reshape(self.num_envs, -1)
        arrays = {"state": state_ES}
        if self._spec.discrete:
            arrays["action_mask"] = step.mask_ENA[:, agents]
        info = {}
        for name, array in arrays.items():
            info[name], info[f"_{name}"] = self._handed_out(array), self._every_E.copy()
        if step.opponent_E:
            info["opponent"], info["_opponent"] = np.array(step.opponent_E, object), self._every_E.copy()
        return self._handed_out(step.obs_ENO[:, agents]), info

    def _handed_out(self, array: Array) -> Array:
        if self.copy:
            return array.copy()
        view = array.view()
        view.flags.writeable = False  # The games read these arrays too.
        return view

    @property
    def batch_env(self) -> BatchEnv:
        """For `load_policy`, whose baselines read the game."""
        return self._env

    def render(self) -> Any:
        """A picture of each game, with `render_mode="rgb_array"`."""
        if self.render_mode is None or not isinstance(self._env, Drawable):
            return None
        if self._step is None:
            raise gymnasium.error.ResetNeeded("call reset() first")
        return tuple(map(self._env.draw, range(self.num_envs)))

    def close_extras(self, **_: Any) -> None:
        self._crew.close()
        self._env.close()
