"""A certificate in words. Numbers are rounded down, so the words never claim more than the curves."""

from decimal import ROUND_FLOOR, Context, Decimal

from parl_apps.certify.plan import ProofPlan
from parl_apps.envs.opponents import in_words
from parl_apps.runs.certificate import Point, Result, ThreatModel

_STATED_POINT = 10
"""Of a gre curve: a whole budget of half a sigma."""
STOPS = {"time": "--max-seconds ran out", "nodes": "--max-nodes ran out", "interrupt": "it was interrupted"}
_POLICIES = {
    "mean": "takes the action whose Q value, clipped to q_range, has the best exact mean under the noise",
    "vote": "takes the action that is exactly the most likely to have the best Q value under the noise",
    "one_sample": "sees each observation through one fresh draw of the noise",
}


def at_most(number: float, digits: int = 4) -> str:
    """Rounded down, once the dust of float32 rewards is gone."""
    return f"{float(Context(digits, ROUND_FLOOR).create_decimal(Decimal(f'{number:.7g}'))):g}"


def smoothing_of(plan: ProofPlan) -> str:
    return "one_sample" if plan.settings.method == "gre" else plan.settings.smoothing


def threat_model(plan: ProofPlan) -> ThreatModel:
    spec, method, seed = plan.spec, plan.settings.method, plan.settings.seed
    seen = "the whole observation"
    if spec.n_agents > 1:
        seen = f"all {spec.n_agents} agents' observations, taken together as one vector,"
    attacker = (
        f"Changes {seen} by less than epsilon {'at one step' if method == 'loact' else 'at every step'}."
    )
    if method == "gre":
        attacker += (
            " It may instead spend epsilon * sqrt(horizon), in L2 norm over the episode, as it likes."
            " It sees the weights and the past, but not the current step's noise."
        )
    attacker += " The true state, rewards, weights, memory and action masks are not attacked."
    covers_episodes = "The distribution of episodes, over the game's chance and the noise."
    if spec.side_N:
        covers_episodes += " This policy plays every side, so nothing is claimed against other rivals."
    elif spec.rules_version:
        against = in_words(plan.game.opponent_labels)
        covers_episodes += f" It holds only against {against}, whose own observations are not attacked."
    one_start = f"Only the start that seed {seed} gives"
    covers = {
        "lore": f"{one_start}, and only that seed's chance events." if spec.random_steps else f"{one_start}.",
        "loact": "Only the observations of the listed episodes, each on its own.",
        "gre": covers_episodes,
    }[method]
    return ThreatModel(
        units="pixel values scaled to [0, 1]" if spec.pixels else "the observation's own units",
        attacker=attacker,
        policy=f"Not the plain network, but the policy that {_POLICIES[smoothing_of(plan)]}.",
        covers=covers,
    )


def statement(plan: ProofPlan, result: Result) -> str:
    stop = f"; work stopped early as {STOPS[result.stopped_by]}" if result.stopped_by else ""
    if not result.curve:
        abstained = f": all {result.steps} steps abstained" if result.steps and not stop else ""
        return f"Nothing was proved at sigma {result.sigma:g}{abstained}{stop}."
    if result.exact_below is not None:
        stop += f", so the curve is exact only below {at_most(result.exact_below, 3)}"
    if plan.spec.name.startswith("atari:") and plan.settings.method != "loact":
        stop = f" (each reward counts as its sign){stop}"
    claim = {"lore": _lore_claim, "loact": _loact_claim, "gre": _gre_claim}[plan.settings.method](
        plan, result
    )
    confidence = f"{100 * (1 - plan.settings.conf_bound):.12g}%"
    smoothed = "smoothed by vote" if plan.settings.smoothing == "vote" else "smoothed"
    return f"With {confidence} confidence, the policy {smoothed} with sigma {result.sigma:g} {claim}{stop}."


def _however(point: Point, what: str) -> str:
    limit = "" if point.epsilon is None else f" by less than {at_most(point.epsilon, 3)} in L2 norm"
    return f"however {what} changed{limit}"


def _lore_claim(plan: ProofPlan, result: Result) -> str:
    point = result.curve[0]
    luck = " and with that seed's chance events only" if plan.spec.random_steps else ""
    proviso = ""
    if plan.spec.reward_range and not plan.spec.obeys_seeds:
        proviso = f", provided that no step pays less than {plan.spec.reward_range[0]:g}"
    return (
        f"earns at least {at_most(point.value)} in {plan.horizon} steps of {plan.spec.title} "
        f"from seed {plan.settings.seed}{luck}, {_however(point, 'each observation is')}{proviso}"
    )


def _loact_claim(plan: ProofPlan, result: Result) -> str:
    point = result.curve[len(result.curve) // 2]
    return (
        f"keeps its action at {at_most(100 * point.value, 3)}% of {result.steps} steps of {plan.spec.title} "
        f"({result.abstentions} abstained), {_however(point, 'that observation is')}"
    )


def _gre_claim(plan: ProofPlan, result: Result) -> str:
    point = result.curve[_STATED_POINT]
    score = f"has a {plan.measure.replace('_', ' ')} of at least {at_most(point.value)} in"
    if side := plan.settings.side:
        score = f"earns the side {side} a mean return of at least {at_most(point.value)} in"
    if plan.is_win_rate:
        score = f"wins at least {at_most(100 * point.value, 3)}% of the time within"
    whose = "all sides" if side else "the whole team"
    what = f"each step's observations of {whose} are" if plan.spec.n_agents > 1 else "each observation is"
    span = "whole episodes" if plan.limits.of_whole_episodes else f"{plan.horizon} steps"
    claim = f"{score} {span} of {plan.spec.title}, {_however(point, what)}"
    if plan.limits_are_anothers_word:
        low, high = plan.limits.low, plan.limits.high
        claim += f", provided that no episode, attacked or not, can score outside {low:g} to {high:g}"
    return claim
