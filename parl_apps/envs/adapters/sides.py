"""Who plays against whom in a Python game. Games do not say, so a little random play finds out."""

import re
import time
from collections.abc import Sequence
from contextlib import suppress
from itertools import combinations
from typing import Any

import numpy as np

from parl_apps.envs.contract import Array, BatchEnv
from parl_apps.envs.faults import GameError
from parl_apps.errors import UserError

ONE_TEAM = ("team",)
_MAX_STEPS, _MAX_SECONDS = 2000, 30.0
_ENOUGH_SHARED = 30
"""Steps that pay all agents the same, with none that does not, show a team."""


def _random_play(env: BatchEnv) -> tuple[Array, Array]:
    """The rewards of each step, `[T, N]`, and the returns of each finished episode."""
    spec, rng, deadline = env.spec, np.random.default_rng(0), time.monotonic() + _MAX_SECONDS
    rewards, ends, n_shared, step = list[Array](), list[int](), 0, None
    with suppress(GameError):  # Real play will meet the fault again, and report it.
        while len(rewards) < _MAX_STEPS and n_shared < _ENOUGH_SHARED and time.monotonic() < deadline:
            if step is None or step.done_E[0]:
                step = env.reset(np.ones(1, bool), rng.integers(2**31, size=1, dtype=np.uint64))
            if spec.action_bounds is None:
                step = env.step((rng.random(step.mask_ENA.shape) + step.mask_ENA).argmax(axis=2))
            else:
                step = env.step(rng.uniform(*spec.action_bounds, step.mask_ENA.shape).astype(np.float32))
            rewards.append(reward_N := step.reward_EN[0].astype(np.float64))
            n_shared += -_MAX_STEPS if np.ptp(reward_N) else bool(reward_N[0])
            ends += [len(rewards) - 1] * bool(step.done_E[0])
    reward_TN = np.reshape(rewards, (-1, spec.n_agents))
    return reward_TN, np.diff(reward_TN.cumsum(axis=0)[ends], axis=0, prepend=0)


def _correlation(pairs_X2: Array, least: int) -> float:
    a, b = pairs_X2.T
    return float(np.corrcoef(a, b)[0, 1]) if len(a) >= least and np.ptp(a) and np.ptp(b) else 0.0


def _opposed(reward_T2: Array, return_K2: Array) -> bool:
    """One's gain is the other's loss: within steps that pay both, or over steps, or over episodes."""
    product_T = reward_T2.prod(axis=1)
    steady = (reward_T2 != 0).all() and (np.sign(reward_T2) == np.sign(reward_T2[:1])).all()
    return bool(
        (not steady and (product_T < 0).sum() > 9 * (product_T > 0).sum() + 1)
        or _correlation(reward_T2, least=100) < -0.4
        or _correlation(return_K2, least=10) < -0.9
    )


def _label(agent: Any) -> str:
    return re.sub(r"\W", "_", str(agent), flags=re.ASCII)[:32]


def _cancel(payment_XN: Array, least: int) -> bool:
    """The total varies far less than it would if the agents were paid independently."""
    return len(payment_XN) >= least and payment_XN.sum(axis=1).var() < 0.45 * payment_XN.var(axis=0).sum()


def sides_by_rewards(reward_TN: Array, return_KN: Array, agents: Sequence[Any]) -> tuple[str, ...]:
    """Agents that are paid alike stay together, as do those whose names differ only in a number, unless they
    are rivals themselves."""
    n_agents, names = len(agents), [_label(agent) for agent in agents]
    pairs = [[i, j] for i, j in combinations(range(n_agents), 2)]
    rivals = [pair for pair in pairs if len(reward_TN) and _opposed(reward_TN[:, pair], return_KN[:, pair])]
    if not (rivals or _cancel(reward_TN, least=100) or _cancel(return_KN, least=30)):
        return ONE_TEAM
    leader_N = [
        next(i for i in range(j + 1) if np.array_equal(reward_TN[:, i], reward_TN[:, j]))
        for j in range(n_agents)
    ]
    kind_N = [re.sub(r"_?\d+$", "", names[i]) or "side" for i in leader_N]
    if rivals and all(kind_N[i] != kind_N[j] for i, j in rivals):
        return tuple(kind_N)
    usable = len(set(names)) == n_agents and not any(name[:1].isdigit() for name in names)
    return tuple(names[i] if usable else f"side_{i}" for i in leader_N)


def guess_sides(env: BatchEnv, agents: Sequence[Any]) -> tuple[str, ...]:
    return sides_by_rewards(*_random_play(env), agents)


def side_of_each(name: str, sides: Sequence[str], agents: Sequence[Any]) -> tuple[str, ...]:
    """Empty for one team."""
    if len(sides) not in (1, len(agents)):
        raise UserError(
            f"--sides names {len(sides)} sides, but {name} has {len(agents)} agents"
            f" ({', '.join(map(str, agents))}); give each one's side, or one name for them all"
        )
    return tuple(sides) if len(set(sides)) > 1 else ()
