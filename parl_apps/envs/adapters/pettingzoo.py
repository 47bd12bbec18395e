"""PettingZoo parallel games. Agents may differ in their spaces, and may come and go."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from pettingzoo import aec_registry, parallel_registry

from parl_apps.envs.adapters import conventions
from parl_apps.envs.adapters.constructor import Constructor, Plan, import_game_module
from parl_apps.envs.adapters.layouts import constructor_for
from parl_apps.envs.adapters.names import find_name
from parl_apps.envs.adapters.slots import Outcome, Slots
from parl_apps.envs.adapters.team_game import TeamGame, plan_team
from parl_apps.envs.adapters.values import entry, flag, info_of, mapping, number
from parl_apps.envs.contract import Array
from parl_apps.envs.faults import BadValueError, shown
from parl_apps.envs.settings import GameSettings
from parl_apps.errors import UserError

_TAKE_TURNS = "games in which agents take turns are not supported"


class ParallelGame(TeamGame):
    """An absent agent earns nothing, and its action is not passed on."""

    _live: set[Any]
    _last_observations: dict[Any, Any]
    _last_infos: dict[Any, Mapping]

    def _known(self, what: str, agents: Any) -> set[Any]:
        if strangers := [agent for agent in agents if agent not in self._team.agents]:
            raise BadValueError(f"{shown(strangers[0])} in {what}, which is not among its possible_agents")
        return set(agents)

    def _see(self, present: set[Any], observations: Mapping, infos: Mapping) -> Outcome:
        seen = {}
        for row, agent in enumerate(self._team.agents):
            info = info_of(infos.get(agent), f"agent {agent}'s info")
            if agent in infos:
                self._last_infos[agent] = info
            if agent in present:
                # Some games show nothing once they are over.
                known = observations if self._live or agent in observations else self._last_observations
                seen[row] = entry("the observations", known, agent), info
        self._last_observations = dict(observations)
        return self._outcome(seen, list(self._last_infos.values()))

    def reset(self, seed: int) -> Outcome:
        answer = self.env.reset(seed=conventions.short_seed(seed))
        observations, infos = conventions.reset_answer(self._name, answer)
        self._live = self._known("agents", self.env.agents)
        if not self._live:
            raise BadValueError("an empty list of agents")
        self._last_infos = {}
        return self._see(self._live, mapping("the observations", observations), info_of(infos))

    def step(self, action_N: Array) -> Outcome:
        team = self._team
        acting = {agent: row for row, agent in enumerate(team.agents) if agent in self._live}
        answer = self.env.step({agent: team.native(row, action_N[row]) for agent, row in acting.items()})
        observations, rewards, terminations, truncations, infos = conventions.step_answer(self._name, answer)
        for what, values in (
            ("rewards", rewards),
            ("terminations", terminations),
            ("truncations", truncations),
        ):
            for agent in acting:
                entry(f"the {what}", mapping(f"the {what}", values), agent)
        self._known("the rewards", rewards)
        ended = {agent for agent in team.agents if flag("a termination", terminations.get(agent, False))}
        cut_short = {agent for agent in team.agents if flag("a truncation", truncations.get(agent, False))}
        cut_short -= ended
        self._live = self._known("agents", self.env.agents) - ended - cut_short
        present = self._live or cut_short & {*acting, *mapping("the observations", observations)}
        outcome = self._see(present, mapping("the observations", observations), info_of(infos))
        reward_N = [number("a reward", rewards.get(agent, 0.0)) for agent in team.agents]
        outcome.reward_N = self._checked(reward_N, set(acting.values()))
        outcome.terminated = not present
        outcome.truncated = not self._live and bool(present)
        return outcome


def plan_for(constructor: Constructor, sample: Any) -> Plan:
    name = constructor.name
    conventions.check_reset_takes_a_seed(name, sample)
    conventions.reset_answer(name, sample.reset(seed=0), first=True)
    agents = list(getattr(sample, "possible_agents", ()))
    if not agents:
        raise UserError(f"{name} lists no possible_agents, and the networks need a fixed number of agents")
    observations, actions = map(sample.observation_space, agents), map(sample.action_space, agents)
    team = constructor.team_class(name, agents, list(observations), list(actions))
    own_limit = constructor.game.env_args.get("max_cycles") or getattr(sample.unwrapped, "max_cycles", None)
    return plan_team(constructor, sample, team, ParallelGame, own_limit, state_methods=("state",))


def _registered(argument: str) -> tuple[str, Callable[..., Any]]:
    """From `[MODULE:]ID`: the name as the registry spells it, and what opens the game."""
    module, colon, typed = argument.rpartition(":")
    if module or typed.lower().startswith("mpe/"):
        import_game_module(module or "mpe2")  # which registers the id
    found = find_name("PettingZoo game", re.sub(r"_v(?=\d+$)", "-v", typed), parallel_registry | aec_registry)
    if found not in parallel_registry:
        raise UserError(f"{found} has no parallel form; {_TAKE_TURNS}")
    return f"{module}{colon}{found}", parallel_registry[found].make


def _parallel_env(argument: str) -> Callable[..., Any]:
    module = import_game_module(argument)
    build = getattr(module, "parallel_env", None)
    if build is None:
        advice = (
            _TAKE_TURNS
            if hasattr(module, "raw_env")
            else "name a game's own module, such as pettingzoo:mpe2.simple_spread_v4. A package that"
            " registers its games with Gymnasium is opened like gym:lbforaging:Foraging-8x8-2p-2f-v3"
        )
        raise UserError(f"{argument} has no parallel_env(); {advice}")
    return build


def make(argument: str, n_envs: int, game: GameSettings, training: bool, drawing: bool = False) -> Slots:
    if re.search(r"[/:]|-v\d+$", argument):
        argument, build = _registered(argument)
    else:
        build = _parallel_env(argument)
    constructor = constructor_for(f"pettingzoo:{argument}", f"{argument} (PettingZoo)", build, game)
    return constructor.open_slots(plan_for, n_envs, drawing)
