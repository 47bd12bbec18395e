"""What PettingZoo's games and Gymnasium's games of several agents share."""

from collections.abc import Collection, Mapping, Sequence
from functools import partial
from typing import Any

from parl_apps.envs.adapters import conventions
from parl_apps.envs.adapters.constructor import Constructor, Plan, PythonGame
from parl_apps.envs.adapters.sides import ONE_TEAM, check_paid_alike, known_sides, side_of_each
from parl_apps.envs.adapters.slots import Outcome
from parl_apps.envs.adapters.team import Team
from parl_apps.envs.adapters.values import as_numbers, entries, entry, numbers
from parl_apps.envs.contract import Array


class TeamGame(PythonGame):
    def __init__(
        self, name: str, team: Team, state: tuple[str, int] | None, has_sides: bool, env: Any
    ) -> None:
        """`state` is the game's method for its global state, and that state's size."""
        super().__init__(name, env)
        self._team, self._state, self._has_sides = team, state, has_sides
        self._read_state = conventions.attribute(env, state[0]) if state else None
        self._read_masks = conventions.method(env, *conventions.MASK_METHODS)

    def _by_row(self, what: str, values: Any, rows: Sequence[int]) -> dict[int, Any]:
        """From a list with an entry for each possible agent, or a dict by agent."""
        agents = self._team.agents
        if isinstance(values, Mapping):
            return {row: entry(what, values, agents[row]) for row in rows}
        return {row: entries(what, values, len(agents))[row] for row in rows}

    def _outcome(self, seen: Mapping[int, tuple[Any, Mapping]], infos: Sequence[Mapping]) -> Outcome:
        """`seen` holds the observation and the info of each row that is present; none once the game ends."""
        masks = {row: conventions.offered_mask(obs, info) for row, (obs, info) in seen.items()}
        if self._read_masks and seen and all(mask is None for mask in masks.values()):
            masks = self._by_row("the available actions", self._read_masks(), list(seen))
        obs_NO, mask_NA = self._team.rows({row: (obs, masks[row]) for row, (obs, _) in seen.items()})
        state_S: Array | None = obs_NO.ravel()
        if self._state:  # Some games have no state once they are over, and then none is needed.
            state_S = self._own_state(*self._state) if seen else None
        return Outcome(obs_NO, state_S=state_S, mask_NA=mask_NA, infos=infos)

    def _checked(self, reward_N: list[float], acting: Collection[int]) -> list[float]:
        """Without known sides, it is a team only while all are paid alike. The absent need not be paid."""
        if not self._has_sides:
            paid = {row: reward for row, reward in enumerate(reward_N) if reward or row in acting}
            check_paid_alike(self._name, self._team.agents, paid)
        return reward_N

    def _own_state(self, method: str, size: int) -> Array:
        assert self._read_state
        state = self._read_state()
        array = as_numbers(state)
        return numbers(f"{method}()", state if array is None else array.ravel(), (size,))


def plan_team(
    constructor: Constructor,
    sample: Any,
    team: Team,
    game_class: type[TeamGame],
    own_limit: Any,
    state_methods: tuple[str, ...] = (),
) -> Plan:
    """`sample` has been reset."""
    state = conventions.find_state(constructor.name, sample, *state_methods, *constructor.state_methods)
    sides = constructor.sides or known_sides(sample, team.agents)
    layout = {
        "n_agents": len(team.agents),
        "obs_shape": team.blank_NO.shape[1:],
        "n_actions": team.n_actions,
        "action_bounds": team.bounds,
        "choice_counts": team.choice_counts,
        "state_size": state[1] if state else team.blank_NO.size,
        "kind_N": team.kind_N,
        "side_N": side_of_each(constructor.name, sides or ONE_TEAM, team.agents),
        "settled": (("sides", sides),) if sides and not constructor.sides else (),
    }
    return Plan(layout, own_limit, partial(game_class, constructor.name, team, state, bool(sides)))
