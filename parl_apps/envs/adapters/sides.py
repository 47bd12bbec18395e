"""Who plays against whom in a Python game: as the user says, as the table says, or a team if paid alike."""

import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from parl_apps.envs.faults import SidesError
from parl_apps.errors import UserError

ONE_TEAM = ("team",)
_MOST_SHOWN = 12
_SideOf = Callable[[str], str]


def _together(agent: str) -> str:
    return ONE_TEAM[0]


def _alone(agent: str) -> str:
    return agent


def _by_role(**joins: str) -> _SideOf:
    """Agents are named ROLE_NUMBER. Each role is a side, unless it joins another."""

    def side_of(agent: str) -> str:
        role = agent.rpartition("_")[0]
        return joins.get(role, role)

    return side_of


_KNOWN_GAMES: dict[str, _SideOf] = {
    r"mpe2\.(collect_treasure|simple_(spread|reference|speaker_listener|formation|line))": _together,
    r"mpe2\.simple_(adversary|push|tag|world_comm)": _by_role(leadadversary="adversary"),
    r"mpe2\.simple_crypto": _by_role(eve="adversary", alice="agent", bob="agent"),
    r"pettingzoo\.butterfly\.(cooperative_pong|knights_archers_zombies|pistonball)": _together,
    r"pettingzoo\.sisl\.(multiwalker|pursuit)": _together,
    r"pettingzoo\.classic\.rps": _alone,
    r"magent2\.environments\.(adversarial_pursuit|battle|battlefield|tiger_deer)": _by_role(),
    r"magent2\.environments\.combined_arms": _by_role(
        redmelee="red", redranged="red", bluemelee="blue", blueranged="blue"
    ),
    r"lbforaging\.foraging|rware\.warehouse": _together,
}
"""By the module of the game's own class, so a subclass from elsewhere is not among them."""
_PLAIN_WRAPPERS = ("pettingzoo.utils.", "gymnasium.wrappers.common")
"""What the libraries put round every game. Any other wrapper may change who is paid for what."""


def _wrappers(env: Any) -> Iterator[Any]:
    core = env.unwrapped
    while env is not core and env is not None:
        yield env
        env = vars(env).get("aec_env", vars(env).get("env"))


def known_sides(env: Any, agents: Sequence[Any]) -> tuple[str, ...]:
    """Empty for a game that is not in the table."""
    if all(type(wrapper).__module__.startswith(_PLAIN_WRAPPERS) for wrapper in _wrappers(env)):
        for module, side_of in _KNOWN_GAMES.items():
            if re.match(rf"({module})(_v\d+)?\b", type(env.unwrapped).__module__):
                side_N = tuple(side_of(str(agent)) for agent in agents)
                return side_N if len(set(side_N)) > 1 else ONE_TEAM
    return ()


def _listed(items: Sequence[Any]) -> str:
    return ", ".join(map(str, items[:_MOST_SHOWN])) + ", ..." * (len(items) > _MOST_SHOWN)


def check_paid_alike(name: str, agents: Sequence[Any], reward_by_row: Mapping[int, float]) -> None:
    """Rewards that differ only as 32 bits round them are alike. One that is not finite is another's fault."""
    rewards = reward_by_row.values()
    if math.isclose(min(rewards), max(rewards), rel_tol=1e-6) or not all(map(math.isfinite, rewards)):
        return
    least, most = (pick(reward_by_row, key=reward_by_row.__getitem__) for pick in (min, max))
    raise SidesError(
        f"in one step {name} paid agent {agents[most]} {reward_by_row[most]:.7g} and agent {agents[least]}"
        f" {reward_by_row[least]:.7g}, so its agents may be rivals. Give `--sides team` if all play together,"
        f" or else --sides with a side's name for each of its {len(agents)} agents ({_listed(agents)})"
    )


def side_of_each(name: str, sides: Sequence[str], agents: Sequence[Any]) -> tuple[str, ...]:
    """Empty for one team."""
    if len(sides) not in (1, len(agents)):
        raise UserError(
            f"--sides names {len(sides)} sides, but {name} has {len(agents)} agents"
            f" ({_listed(agents)}); give each one's side, or one name for them all"
        )
    return tuple(sides) if len(set(sides)) > 1 else ()
