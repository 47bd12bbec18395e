"""Tests that a seed and the forced actions decide an episode, however it is played."""

import zlib
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from parl_apps.certify.actions.plan import SearchPlan
from parl_apps.certify.actions.search import Ending, Line, Strayed, Way, splits_by_slot
from parl_apps.envs.contract import WIN_FLAGS, Array, BatchEnv, Floats, Restorable, Step
from parl_apps.envs.lookup import is_built_in
from parl_apps.errors import UserError
from parl_apps.policies.opponents import open_game
from parl_apps.policies.witness import Witness
from parl_apps.rollout.episodes import Episode, RandomPolicy, each_episode, scoring_slots
from parl_apps.threats.lines import Following

MOST_FORKS_BYTES = 2**29
"""Of the forks that wait, were every line to last until the horizon."""
_FORK_BYTES = 2048
"""Beside its arrays' contents."""
_MOST_SLOTS, _PROBED_SLOTS = 512, 7
_MOST_EPISODES, _LEAST_EPISODES, _MOST_STEPS = 200, 3, 1500
_TESTED_STEPS = (0, 3, 9)
_ROUNDING = 1e-3
"""A share of the largest output."""


def _not_deterministic(plan: SearchPlan, evidence: str) -> UserError:
    return UserError(
        f"{plan.recipe.source} is not deterministic: {evidence}. --method actions needs a policy that draws "
        "no chance and forgets each episode; make it so, or use --method gre"
    )


def _traced(plan: SearchPlan, seeds: Sequence[int], most_steps: float) -> list[Episode]:
    """On a fresh copy. Each keeps, for every step, the action and a checksum of what the game then showed."""

    def trace(step: Step, slot: int, action_N: Array | None) -> tuple[bytes, int]:
        shown = step.obs_ENO, step.state_ES, step.mask_ENA, step.reward_EN, step.done_E
        action = b"" if action_N is None else action_N.tobytes()
        return action, zlib.crc32(b"".join(array.tobytes() for array in shown))

    rng, episodes = np.random.default_rng(0), []
    with closing(open_game(plan.game, 1)) as env:
        for episode in each_episode(env, plan.recipe.build(env), seeds, rng, n_envs=1, keep=trace):
            if rng.bit_generator.state != np.random.default_rng(0).bit_generator.state:
                raise _not_deterministic(plan, "it draws random numbers")
            episodes.append(episode)
            if len(episodes) >= _LEAST_EPISODES and sum(each.length for each in episodes) >= most_steps:
                break
    return episodes


def check_episodes_repeat(plan: SearchPlan) -> None:
    """The same seeds on another copy, in another order. The first difference shows who is at fault."""
    seeds = list(range(_MOST_EPISODES))
    first = _traced(plan, seeds, 0 if plan.is_vouched_for else _MOST_STEPS)
    order = [*reversed(seeds[: len(first)]), 0]
    for seed, again in zip(order, _traced(plan, order, np.inf), strict=True):
        for ours, theirs in zip(first[seed].kept, again.kept, strict=False):
            if ours[0] != theirs[0]:
                raise _not_deterministic(plan, "the same observations gave two actions")
            if ours[1] != theirs[1]:
                raise UserError(
                    f"{plan.spec.name} gave two episodes for the same seed and actions, so no search covers "
                    "it; draw all its chance from the seed that reset() is given, and clear all else there"
                )
    told = {name for episode in first for name in chain(episode.measures, episode.reported)}
    if plan.settings.win_return is None and told.isdisjoint(plan.win_flags):
        flags = "" if plan.side or is_built_in(plan.spec.name) else f" ({', '.join(WIN_FLAGS[2:])})"
        raise UserError(
            f"{plan.spec.name} does not say who won{flags}; give the return that counts as a win, "
            "as --win-return R"
        )


def _answers(witness: Witness, step: Step, memory_ENM: Floats, slots: Any) -> Array:
    """All that can be seen of a network's play in these slots, as a batch of their own: `[slots, X]`."""
    acted = witness.act(step.of_slots(slots), memory_ENM[slots].copy(), np.random.default_rng(0))
    parts = [part for part in (*acted, witness.all_scores()) if part is not None]
    return np.hstack([part.reshape(len(part), part[0].size) for part in parts], dtype=np.float64)


def _network_allows(plan: SearchPlan, way: Way) -> Way:
    """A batch serves only if every bit of every answer is as when its episode is played alone."""
    rng, every_E = np.random.default_rng(0), np.arange(way.slots)
    with closing(open_game(plan.game, way.slots)) as env:
        witness = Witness(plan.recipe.build(env))
        memory_ENM = np.zeros((way.slots, plan.spec.n_agents, witness.memory_size), np.float32)
        step = env.reset(np.ones(way.slots, bool), every_E.astype(np.uint64))
        # The first and last rows of a batch, and odd sizes, are where a library's products differ.
        others = [np.roll(every_E, 1), every_E[::-1], every_E[:100], every_E[:7], *every_E[::37, None], [-1]]
        for steps in range(max(_TESTED_STEPS) + 1):
            if steps in _TESTED_STEPS:
                whole_EX = _answers(witness, step, memory_ENM, every_E)
                if not np.array_equal(whole_EX, _answers(witness, step, memory_ENM, every_E), True):
                    raise _not_deterministic(plan, "the same inputs gave two answers")
                paid = replace(step, reward_EN=step.reward_EN + 1)
                if not np.array_equal(whole_EX, _answers(witness, paid, memory_ENM, every_E), True):
                    way = Way(1, by_snapshots=False)  # A snapshot need not hold the last reward.
                for slots in others:
                    ours_RX, theirs_RX = whole_EX[slots], _answers(witness, step, memory_ENM, slots)
                    apart_R = (abs(ours_RX - theirs_RX) > _ROUNDING * abs(ours_RX).max()).any(axis=1)
                    if len(apart_R) > 1 and apart_R.mean() > 0.5:  # A tie may fall either way, in a few.
                        raise UserError(
                            f"{plan.recipe.source} mixes the rows of a batch, so one episode's actions "
                            "depend on the others; take no statistics over the batch when `training` is False"
                        )
                    if witness.all_scores() is None or not np.array_equal(ours_RX, theirs_RX, True):
                        way = replace(way, slots=1)
            memory_ENM = witness.act(step, memory_ENM, rng)[1]
            step = env.step(RandomPolicy(plan.spec).act(step, memory_ENM, rng)[0])
    return way


def choose_way(plan: SearchPlan) -> Way:
    """The quickest that is exact, and whose forks fit in memory."""
    spec = plan.spec
    slots = scoring_slots(spec, _MOST_SLOTS) if plan.is_vouched_for else 1
    slots = _MOST_SLOTS if slots > 1 and is_built_in(spec.name) else slots
    probed = min(slots, _PROBED_SLOTS)
    with closing(open_game(plan.game, probed)) as env:
        step = env.reset(np.ones(probed, bool), np.zeros(probed, np.uint64))
        snapshot = env.snapshot() if isinstance(env, Restorable) and not plan.recipe.is_own else None
        memory_bytes = 4 * spec.n_agents * plan.recipe.build(env).memory_size
    # A slot's line leaves a fork at each step, and only so many wait for each size of the budget left.
    n_forks = max(plan.settings.budget, 1) * plan.horizon
    fork_bytes = _FORK_BYTES + step.obs_ENO[0].nbytes + step.mask_ENA[0].nbytes
    by_snapshots = False
    if snapshot is not None and (probed == 1 or splits_by_slot(snapshot, probed)):
        saved_bytes = memory_bytes + sum(array.nbytes for array in snapshot.values()) // probed
        by_snapshots = n_forks * (fork_bytes + saved_bytes) <= MOST_FORKS_BYTES
        fork_bytes += saved_bytes * by_snapshots
    if not (fitting := MOST_FORKS_BYTES // (n_forks * fork_bytes)):
        raise UserError(
            f"a search over {plan.horizon:,} steps of {spec.name} may not fit in memory; "
            f"give --horizon {MOST_FORKS_BYTES * plan.horizon // (n_forks * fork_bytes)} or less"
        )
    way = Way(min(slots, fitting), by_snapshots)
    return _network_allows(plan, way) if plan.recipe.has_network else way


def strayed(plan: SearchPlan, way: Way) -> UserError:
    suspects = "the game or the policy draws chance that the seed does not decide, or outlives an episode"
    mend = "let the seed that reset() is given decide all"
    if way.by_snapshots:
        suspects = f"a snapshot lacks something that decides the future, or {suspects}"
        mend = f"save the random stream and every counter in snapshot(), and {mend}"
    return UserError(
        f"{plan.recipe.source} on {plan.spec.name} played the same seed and forced actions in two ways, "
        f"so nothing can be certified: {suspects}; {mend}"
    )


def check_lines_repeat(plan: SearchPlan, env: BatchEnv, n_slots: int, lines: Sequence[Line]) -> None:
    """From their starts, as `replay` plays them, on a copy that is never restored."""
    return_EN, steps_E = np.zeros((n_slots, plan.spec.n_agents)), np.zeros(n_slots, int)

    def ending(step: Step, slot: int, action_N: Array | None) -> Ending | None:
        if action_N is None:
            return_EN[slot] = steps_E[slot] = 0
            return None
        return_EN[slot] += step.reward_EN[slot]
        steps_E[slot] += 1
        if not step.done_E[slot]:
            return None
        (won,) = plan.won(step, np.array([slot]), return_EN[[slot]])
        return Ending(bool(won), int(steps_E[slot]), return_EN[slot].tobytes(), step.obs_ENO[slot].tobytes())

    lines = lines[::-1]  # so that a game whose episodes depend on their order shows it
    policy = Following(plan.recipe.build(env), [line.forced for line in lines])
    seeds, rng = [line.seed for line in lines], np.random.default_rng(0)
    episodes = each_episode(env, policy, seeds, rng, n_envs=n_slots, keep=ending)
    if any(episode.kept[-1] != line.ending for episode, line in zip(episodes, lines, strict=True)):
        raise Strayed
