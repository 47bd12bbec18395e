"""Tests that a policy acts on its own episode's noisy observations, and on nothing else."""

from contextlib import closing

import numpy as np

from parl_apps.envs.contract import Array, EnvSpec, Policy
from parl_apps.envs.lookup import make_env
from parl_apps.errors import RunError, UserError
from parl_apps.policies.load import PolicyRecipe
from parl_apps.runtime.backend import paddle
from parl_apps.tasks.base.contract import Behaviour, opening_step

_STEPS = 3
"""Enough for one slot's memory to reach another's output."""
_ROUNDING = 1e-3
"""A share of the largest output. Matrix products may round a row differently in another place."""
_OWN_STEPS, _OWN_TRIALS = 48, 2


def _observations(spec: EnvSpec, steps: int, slots: int, rng: np.random.Generator) -> Array:
    """Small and large alike, `[T, E, N, O]`."""
    shape = (steps, slots, spec.n_agents, *spec.obs_shape)
    if spec.pixels:
        return rng.random(shape, np.float32)
    return (rng.standard_normal(shape) * 10 ** rng.uniform(-1.5, 0.5, (1, slots, 1, 1))).astype(np.float32)


def has_scores(behaviour: Behaviour) -> bool:
    return type(behaviour).scores is not Behaviour.scores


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
    with closing(make_env(recipe.game, 1)) as env:
        if getattr(recipe.build(env), "reads_true_state", False):
            raise UserError(
                f"the heuristic of {recipe.spec.name} reads the game's true state, not the noisy "
                "observations, so a certificate of it would say nothing; certify a trained policy"
            )


def check_forgets(recipe: PolicyRecipe) -> bool:
    """A user's own object may draw chance as it likes, but must not remember an earlier episode.

    Returns False if it cannot read made-up observations, and so cannot be tested.
    """
    spec, rng = recipe.spec, np.random.default_rng(0)

    def actions_after(earlier_T1NO: Array, later_T1NO: Array) -> bytes:
        policy = recipe.build()
        _actions(policy, spec, earlier_T1NO)
        return _actions(policy, spec, later_T1NO)

    def remembers() -> bool:
        one, other, later = (_observations(spec, _OWN_STEPS, 1, rng) for _ in range(3))
        pasts = (one + 1, other - 1)
        first = [actions_after(past, later) for past in pasts]
        # Fresh chance would make them differ too, but not in the same way again.
        return first[0] != first[1] and all(
            [actions_after(past, later) for past in pasts] == first for _ in range(3)
        )

    try:
        if any(remembers() for _ in range(_OWN_TRIALS)):
            raise UserError(
                f"{recipe.source} remembers earlier episodes, so they are not independent; "
                "clear all that it has seen in its reset()"
            )
    except RunError:
        return False
    return True


def _actions(policy: Policy, spec: EnvSpec, obs_T1NO: Array) -> bytes:
    memory_ENM, actions = np.zeros((1, spec.n_agents, policy.memory_size), np.float32), b""
    for obs_ENO in obs_T1NO:
        action_EN, memory_ENM = policy.act(opening_step(spec, obs_ENO), memory_ENM, np.random.default_rng(0))
        actions += action_EN.tobytes()
    return actions
