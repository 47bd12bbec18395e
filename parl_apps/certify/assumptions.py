"""What the proofs assume beyond what holds by construction: tested where it can be, and written down."""

from dataclasses import dataclass

from parl_apps.certify import fresh, game_checks, policy_checks
from parl_apps.certify.job import start_of
from parl_apps.certify.plan import ProofPlan
from parl_apps.certify.sample_checks import check_independence
from parl_apps.envs.contract import Array
from parl_apps.errors import UserError
from parl_apps.policies.certified import Draws, noise_seed
from parl_apps.policies.smoothing import ROUNDING_FACTOR
from parl_apps.rollout.episodes import NoisyPolicy, RandomPolicy
from parl_apps.runs.certificate import Assumptions


@dataclass(frozen=True)
class Findings:
    assumptions: Assumptions
    one_copy: bool
    """Episodes must be played one after another, on one copy of the game."""
    fresh_scores: dict[float, Array]
    """What gre's bounds at each sigma must agree with."""


def check_assumptions(plan: ProofPlan) -> Findings:
    """Raises a `UserError` at the first test that fails."""
    tested: list[str] = []
    assumed = [
        "NumPy's generator gives independent normal draws, and a reward is its value in float32.",
        "The sigmas, the ranges and the seed were not chosen by looking at other certificates.",
    ]
    draws, fresh_scores = _check_policy(plan, tested, assumed), {}
    if plan.settings.method == "gre":
        # Before any other play, since what a class or a module keeps outlives each copy of the game.
        fresh_scores = {sigma: fresh.fresh_scores(plan, sigma) for sigma in plan.settings.sigma}
        if plan.one_copy:  # The samples are tested again, but that may be minutes later.
            check_independence(plan.spec, fresh_scores[plan.settings.sigma[0]])
        if all(map(len, fresh_scores.values())):
            tested.append("No bound is significantly above the score on fresh episodes, as eval plays them.")
        _check_episodes(plan, tested, assumed)
    elif plan.spec.pixels:
        assumed.append(
            f"The CNN's fast path rounds no Q value by over {ROUNDING_FACTOR} times the most that an audit "
            "of the same state found. The radii allow for as much."
        )
    if plan.settings.method == "lore" and not plan.spec.obeys_seeds:
        game_checks.check_start(plan.game, start_of(plan.settings.seed))
        tested.append("The seed gives one start.")
    if plan.settings.method == "lore":
        tested.append("A snapshot holds all that decides the future.")
        tested.append("No bound is above the unattacked return, played with no snapshots.")
        if not plan.spec.obeys_seeds and not plan.spec.random_steps:
            assumed.append("All of the game's chance lies in its reset, as it declares.")
    _check_ranges(plan, tested, assumed)
    return Findings(Assumptions(tested=tested, assumed=assumed), plan.one_copy or draws, fresh_scores)


def _seed(plan: ProofPlan) -> tuple[int, ...]:
    return noise_seed(Draws.CHECKS, plan.settings.sigma[0], plan.settings.seed)


def _check_policy(plan: ProofPlan, tested: list[str], assumed: list[str]) -> bool:
    """Returns whether a network draws chance of its own, since one draw might serve a whole batch."""
    recipe = plan.recipe
    if recipe.has_network:
        behaviour = recipe.behaviour()
        needs_scores = plan.settings.attack or plan.settings.method != "gre"
        if needs_scores and not policy_checks.has_scores(behaviour):
            raise UserError(f"{recipe.task} has no `scores`, which attacks, lore and loact need")
        tested.append(
            "The network is a fixed function of its own episode: it keeps the rows of a batch apart, and "
            "does not read the game's true state."
        )
        return policy_checks.check_network(recipe, behaviour, plan.settings.method)
    if plan.recipe.is_own:
        policy_checks.check_forgets(recipe)
        tested.append("The policy forgets each episode at reset().")
        assumed.append("The policy learns of the game only through the arguments of act().")
    if recipe.source == "heuristic":
        policy_checks.check_heuristic(recipe)
    return False


def _check_episodes(plan: ProofPlan, tested: list[str], assumed: list[str]) -> None:
    spec = plan.spec
    if plan.one_copy:
        tested.append("Episodes are independent, and all follow one law.")
        assumed.append("Neither the game nor the policy changes after more episodes than were played here.")
    if spec.external:
        assumed.append(
            "The game's crashes, after which an episode is played again, are unrelated to the score."
        )
    elif not spec.obeys_seeds:
        # A user's object has chance of its own, which would be taken for the game's.
        policy = RandomPolicy(spec) if plan.recipe.is_own else plan.recipe.build()
        noisy = NoisyPolicy(policy, plan.settings.sigma[0])
        game_checks.check_order(plan.game, spec, noisy, plan.episodes, _seed(plan))


def _check_ranges(plan: ProofPlan, tested: list[str], assumed: list[str]) -> None:
    spec, limits = plan.spec, plan.limits
    if plan.settings.method == "gre" and plan.limits_are_anothers_word:
        claim = f"No episode, attacked or not, scores outside {limits.low:g} to {limits.high:g}"
    elif plan.settings.method == "lore" and not spec.obeys_seeds and spec.reward_range:
        claim = f"No step pays less than {spec.reward_range[0]:g}"
    else:
        return
    if not spec.external:
        checked = limits if plan.settings.method == "gre" else None
        game_checks.check_ranges(plan.game, spec, plan.measure, checked, _seed(plan))
        tested.append(f"{claim}, in random play.")
    assumed.append(f"{claim}, on the paths that were never played.")
