"""Drives a build of ML-Agents Release 1 or later, through mlagents-envs."""

import atexit
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np

from parl_apps.envs.adapters.slots import Outcome
from parl_apps.envs.adapters.unity.player import Player
from parl_apps.envs.contract import Array
from parl_apps.errors import UserError, pip_command

try:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        from google.protobuf.message import DecodeError
        from mlagents_envs.base_env import ActionTuple
        from mlagents_envs.communicator_objects.unity_message_pb2 import UnityMessageProto
        from mlagents_envs.environment import UnityEnvironment
        from mlagents_envs.exception import UnityException
        from mlagents_envs.side_channel.engine_configuration_channel import EngineConfigurationChannel
except (ImportError, TypeError) as error:  # Its generated code raises TypeError under protobuf 4 and later.
    raise UserError(
        f"this Unity build needs mlagents-envs 0.28.0 ({str(error).splitlines()[0]}):"
        f" {pip_command('install', 'mlagents-envs==0.28.0', 'protobuf<3.21')}"
    ) from None

AgentKey = tuple[str, int]
"""A behaviour's name and an agent's id."""
TIME_SCALE = 20.0
MAX_EXCHANGES_PER_STEP = 1000


class _Communicator:
    """Stands in for the library's own, which listens on every network interface."""

    def __init__(self, player: Player, greeting: bytes) -> None:
        self._player, self._greeting = player, self._read(greeting)
        version = self._greeting.rl_initialization_output.communication_version
        if not version.startswith("1."):
            raise player.mismatch(version)

    @staticmethod
    def _read(request: bytes) -> Any:
        try:
            return UnityMessageProto.FromString(request).unity_output
        except DecodeError as error:
            raise ValueError(str(error)) from None

    def initialize(self, inputs: Any, poll_callback: Any = None) -> Any:
        self.exchange(inputs)
        return self._greeting

    def exchange(self, inputs: Any, poll_callback: Any = None) -> Any:
        reply = UnityMessageProto(header={"status": 200}, unity_input=inputs)
        output = self._read(self._player.exchange(reply.SerializeToString()))
        # Before the library sees them, since it cannot decode the pictures of newer builds.
        for brain in output.rl_initialization_output.brain_parameters:
            for agent in output.rl_output.agentInfos[brain.brain_name].value:
                if any(len(obs.shape) != 1 for obs in agent.observations):
                    raise self._player.unfit("uses cameras")
        return output

    def close(self) -> None:
        """The player's owner closes it."""


def _connect(communicator: _Communicator, seed: int) -> Any:
    class Connected(UnityEnvironment):
        @staticmethod
        def _get_communicator(*_: Any) -> _Communicator:
            return communicator

    engine = EngineConfigurationChannel()
    engine.set_configuration_parameters(time_scale=TIME_SCALE, target_frame_rate=-1, capture_frame_rate=60)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        unity = Connected(seed=seed, side_channels=[engine])
    atexit.unregister(unity._close)
    return unity


class CurrentClient:
    """A scene may hold many courts, each ending in its own time. One is played and the others stand idle."""

    def __init__(self, player: Player, greeting: bytes, seed: int, court: tuple[int, ...]) -> None:
        """`court` holds the places of the agents to play among all; it may be empty if there is one court."""
        self._player = player
        self._unity = _connect(_Communicator(player, greeting), seed)
        self._unity.reset()
        everyone = self._count_agents()
        self.n_actions = self._check_behaviours()
        self._population = len(everyone)
        if court and (max(court) >= len(everyone) or len(set(court)) < len(court)):
            raise UserError(
                f"--court must name different agents of {player.executable}, from 0 to {len(everyone) - 1}"
            )
        self.court = court or self._only_court(everyone)

    def _rows(self, *, ended: bool) -> Iterator[tuple[AgentKey, Any]]:
        """The agents that have just ended, or else those that ask for a decision."""
        for behaviour in self._unity.behavior_specs:
            steps = self._unity.get_steps(behaviour)[ended]
            yield from (((behaviour, int(agent_id)), steps[agent_id]) for agent_id in steps)

    def _advance(self, actions: dict[AgentKey, Array]) -> None:
        for behaviour, spec in self._unity.behavior_specs.items():
            agent_ids = self._unity.get_steps(behaviour)[0].agent_id
            if actions and len(agent_ids):
                idle_A = np.zeros(spec.action_spec.continuous_size)
                rows = [actions.get((behaviour, agent_id), idle_A) for agent_id in agent_ids]
                self._unity.set_actions(behaviour, ActionTuple(continuous=np.array(rows, np.float32)))
        try:
            self._unity.step()
        except UnityException as error:
            raise ValueError(str(error)) from None

    def _exchanges(self) -> Iterator[None]:
        """Bounds a wait for agents, since any one exchange may hold none of them."""
        yield from [None] * MAX_EXCHANGES_PER_STEP
        raise self._player.failure(
            "has agents that never ask for a decision; is their Behavior Type Default?"
        )

    def _count_agents(self) -> list[AgentKey]:
        """Agents may take turns, so all have been seen only when one asks again."""
        self._groups: dict[AgentKey, int] = {}
        for _ in self._exchanges():
            asking = {agent: int(row.group_id) for agent, row in self._rows(ended=False)}
            if asking.keys() & self._groups.keys():
                break
            self._groups |= asking
            self._advance({})
        return sorted(self._groups)

    def _check_behaviours(self) -> int:
        layouts = set()
        for spec in self._unity.behavior_specs.values():
            if spec.action_spec.discrete_size:
                raise self._player.unfit("has discrete actions")
            layouts.add((spec.action_spec.continuous_size, *(obs.shape for obs in spec.observation_specs)))
        if len(layouts) > 1:
            raise self._player.unfit("has behaviours of different sizes")
        return int(layouts.pop()[0])

    def _only_court(self, everyone: list[AgentKey]) -> tuple[int, ...]:
        """All agents, if each behaviour has one agent or one group. Nothing else says who plays whom."""
        places: dict[str, list[int]] = {}
        for place, (behaviour, _) in enumerate(everyone):
            places.setdefault(behaviour, []).append(place)
        parties = {(agent[0], self._groups[agent] or agent) for agent in everyone}  # Zero is no group.
        if len(parties) > len(places):
            listed = "; ".join(f"{each[0]} to {each[-1]} are {name}" for name, each in places.items())
            raise UserError(
                f"{self._player.executable} has {len(everyone)} agents ({listed}), and does not say which"
                " share a court; give the numbers of one court's agents as --court"
            )
        return tuple(range(len(everyone)))

    def reset(self) -> Outcome:
        self._unity.reset()
        latest: dict[AgentKey, Any] = {}
        for _ in self._exchanges():
            latest.update(self._rows(ended=False))
            if len(latest) >= self._population:
                break
            self._advance({})
        # Ids may change with a reset, but their order does not.
        self._court = [sorted(latest)[place] for place in self.court]
        self._obs_NO = np.stack([np.concatenate(latest[agent].obs) for agent in self._court])
        self._live = set(self._court)
        return Outcome(self._obs_NO)

    def step(self, action_NA: Array) -> Outcome:
        """An agent that ends before the others sees zeros and earns nothing from then on."""
        actions = {agent: action_NA[self._court.index(agent)] for agent in self._live}
        reward_N, waiting = np.zeros(len(self._court)), set(self._live)
        interrupted: dict[AgentKey, bool] = {}
        for _ in self._exchanges():
            self._advance(actions)
            ended = {agent: row for agent, row in self._rows(ended=True) if agent in self._live}
            # An agent that has ended may already ask for its next episode's first decision.
            rows = {agent: row for agent, row in self._rows(ended=False) if agent in self._live} | ended
            for agent, row in rows.items():
                self._obs_NO[self._court.index(agent)] = np.concatenate(row.obs)
                reward_N[self._court.index(agent)] += row.reward + row.group_reward
            interrupted |= {agent: row.interrupted for agent, row in ended.items()}
            self._live -= ended.keys()
            waiting -= rows.keys()
            if not waiting:
                break
        if self._live:
            self._obs_NO[[self._court.index(agent) for agent in interrupted]] = 0
            return Outcome(self._obs_NO, reward_N)
        return Outcome(self._obs_NO, reward_N, terminated=not all(interrupted.values()), truncated=True)
