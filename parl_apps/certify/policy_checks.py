"""Tests that a policy acts on its own episode's noisy observations, and on nothing else."""

import copy
from contextlib import closing, suppress

import numpy as np

from parl_apps.envs.contract import Array, EnvSpec, Policy
from parl_apps.errors import RunError, UserError
from parl_apps.policies.load import PolicyRecipe
from parl_apps.policies.opponents import open_game
from parl_apps.policies.own import find_builder
from parl_apps.runtime.backend import paddle
from parl_apps.tasks.base.contract import Behaviour, has_scores, opening_step

_STEPS = 3
"""Enough for one slot's memory to reach another's output."""
_ROUNDING = 1e-3
"""A share of the largest output. Matrix products may round a row differently in another place."""
_OWN_STEPS, _MOST_TRIALS = 48, 100
_PUSHES = ((1.0, -1.0), (30.0, 0.0), (1e4, -1e4))
"""How far two pasts lie from the usual observations. A slow average shows only after a far one."""
_STAKE, _BROKE, _CONVINCED = 0.8, 1e-2, 1e6
"""Fair bets multiply a wealth of 1 to `_CONVINCED` with a chance of at most its inverse."""


def _observations(spec: EnvSpec, steps: int, slots: int, rng: np.random.Generator) -> Array:
    """Small and large alike, `[T, E, N, O]`."""
    shape = (steps, slots, spec.n_agents, *spec.obs_shape)
    if spec.pixels:
        return rng.random(shape, np.float32)
    return (rng.standard_normal(shape) * 10 ** rng.uniform(-1.5, 0.5, (1, slots, 1, 1))).astype(np.float32)


def _responses(
    behaviour: Behaviour, spec: EnvSpec, obs_TENO: Array, rng: np.random.Generator, state: float
) -> Array:
    """All that can be seen of each slot's play, `[E, X]`."""
    slots = obs_TENO.shape[1]
    memory_ENM = np.zeros((slots, spec.n_agents, behaviour.memory_size), np.float32)
    seen = []
    for obs_ENO in obs_TENO:
        step = opening_step(spec, obs_ENO.copy())
        step.state_ES[:] = state * np.cos(np.arange(spec.state_size))
        if has_scores(behaviour):
            with paddle.no_grad():
                seen.append(behaviour.scores(paddle.to_tensor(obs_ENO), step, memory_ENM).numpy())
        action_EN, memory_ENM, _ = behaviour.act(step, memory_ENM, rng, None)
        seen += [np.array(action_EN), memory_ENM.copy()]
    return np.concatenate([part.reshape(slots, -1) for part in seen], axis=1, dtype=np.float64)


def check_network(recipe: PolicyRecipe, behaviour: Behaviour, method: str) -> bool:
    """Refuses what would carry one episode's noise into another. Returns whether it draws on its `rng`."""
    spec, rng = recipe.spec, np.random.default_rng(0)
    slots = 4 if spec.pixels else 32
    obs_TENO = _observations(spec, _STEPS, slots, rng)

    def responses(obs_TENO: Array, state: float = 0.0, rng: np.random.Generator | None = None) -> Array:
        if method != "gre":
            return np.hstack([behaviour.scores_alone(obs_ENO[:, 0], spec).copy() for obs_ENO in obs_TENO])
        return _responses(behaviour, spec, obs_TENO, rng or np.random.default_rng(1), state)

    def refuse(fault: str, mend: str) -> UserError:
        owner = getattr(recipe.settings, "model", None) or recipe.task or recipe.source
        return UserError(f"{owner} {fault}, so no certificate of it would hold; {mend}")

    def same(ours: Array, theirs: Array) -> bool:
        return np.array_equal(ours, theirs, equal_nan=True)

    used = np.random.default_rng(1)
    first_EX = responses(obs_TENO, rng=used)
    draws = used.bit_generator.state != np.random.default_rng(1).bit_generator.state
    if not same(first_EX, responses(obs_TENO)):
        raise refuse(
            "is random, or keeps state between calls: the same inputs gave two answers",
            "make it a fixed function when `training` is False",
        )
    if not same(first_EX, responses(obs_TENO, state=3.0)):
        raise refuse("reads the game's true state, which the noise does not cover", "act on observations")

    def alike(ours: Array, theirs: Array) -> bool:
        """A tie between two actions may fall either way, in a slot or two."""
        apart_E = (np.abs(ours - theirs) > _ROUNDING * np.abs(theirs).max(initial=0)).any(axis=1)
        return bool(apart_E.mean() <= 0.25)

    kept_E = np.arange(slots) % 2 == 0
    apart = True
    for stay_E in (kept_E, ~kept_E):
        among_others_TENO = obs_TENO.copy()
        among_others_TENO[:, ~stay_E] = 1 + 5 * _observations(spec, _STEPS, slots // 2, rng)
        apart &= draws or same(first_EX[stay_E], responses(among_others_TENO)[stay_E])
    if not draws:
        apart &= alike(responses(obs_TENO[:, ::-1].copy())[::-1], first_EX)
        apart &= alike(responses(obs_TENO[:, : slots // 4]), first_EX[: slots // 4])
    if not apart:
        raise refuse(
            "mixes the rows of a batch: one episode's answer changed with the others",
            "take no statistics over the batch when `training` is False",
        )
    return draws


def check_heuristic(recipe: PolicyRecipe) -> None:
    with closing(open_game(recipe.game, 1)) as env:
        if getattr(recipe.build(env), "reads_true_state", False):
            raise UserError(
                f"the heuristic of {recipe.spec.name} reads the game's true state, not the noisy "
                "observations, so a certificate of it would say nothing; certify a trained policy"
            )


def check_forgets(recipe: PolicyRecipe) -> None:
    """A user's own policy may draw chance as it likes, but must not remember an earlier episode."""
    rng = np.random.default_rng(0)
    for pushes in _PUSHES:
        try:
            with np.errstate(all="ignore"):
                remembers = _remembers(recipe, pushes, rng)
        except RunError as error:
            if pushes != _PUSHES[0]:  # It need not stand observations so far out.
                continue
            raise UserError(
                f"{error}. A certified policy must act on any numbers, since noise and an attacker change "
                "what it sees; it was given made-up ones"
            ) from None
        if remembers:
            raise UserError(
                f"{recipe.source} remembers earlier episodes, so they are not independent; "
                "clear all that it has seen in its reset(), or stop it from adapting"
            )


def _remembers(recipe: PolicyRecipe, pushes: tuple[float, float], rng: np.random.Generator) -> bool:
    """Plays the same episodes after each of two pasts, and bets on which past came first.

    A coin decides that, so a policy that forgets makes the bet a fair one, whatever chance it draws.
    """
    spec = recipe.spec
    later_T1NO, *pasts = (_observations(spec, 1, _OWN_STEPS, rng).swapaxes(0, 1) for _ in range(3))
    way_1NO = rng.choice(np.array([-1, 1], np.float32), later_T1NO.shape[1:])
    pasts = [past_T1NO + push * way_1NO for past_T1NO, push in zip(pasts, pushes, strict=True)]

    def actions_after(past_T1NO: Array) -> Array:
        policy = recipe.build()
        if not isinstance(find_builder(recipe.source), type):
            # An object that its user built is the same one each time, and should stay as they left it.
            with suppress(Exception):  # What cannot be copied is tested as it is.
                policy = copy.deepcopy(policy)
        _actions(policy, spec, past_T1NO)
        return _actions(policy, spec, later_T1NO)

    wealth, effect_X = 1.0, np.zeros(1)
    for trial in range(_MOST_TRIALS):
        first = int(rng.integers(2))
        actions = {past: actions_after(pasts[past]) for past in (first, 1 - first)}
        difference_X = actions[1] - actions[0]
        wealth *= 1 + _STAKE * np.sign(np.sum(effect_X * difference_X))
        effect_X = effect_X + difference_X
        if not _BROKE < wealth < _CONVINCED or (trial and not effect_X.any()):
            break
    return wealth >= _CONVINCED


def _actions(policy: Policy, spec: EnvSpec, obs_T1NO: Array) -> Array:
    """All in one row. No episode is longer than the game's own."""
    actions = []
    for steps, obs_ENO in enumerate(obs_T1NO):
        if steps % spec.max_steps == 0:
            memory_ENM = np.zeros((1, spec.n_agents, policy.memory_size), np.float32)
        action_EN, memory_ENM = policy.act(opening_step(spec, obs_ENO), memory_ENM, np.random.default_rng(0))
        actions.append(action_EN)
    return np.array(actions, np.float64).ravel()
