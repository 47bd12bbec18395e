"""A certificate in words. Numbers are rounded down, so the words never claim more than the curves."""

import math
from bisect import bisect_left
from decimal import ROUND_FLOOR, Context, Decimal

from parl_apps.certify.plan import ProofPlan
from parl_apps.envs.opponents import in_words
from parl_apps.runs.certificate import Point, Result, ThreatModel

_STATED_POINT = 10
"""Of a gre curve: a whole budget of half a sigma."""
_GREY_LEVEL, _SHARE_OF_SIGMA = 1 / 255, 0.01
"""Sizes below these mean nothing: on pixels, and where sigma is the only measure of an observation."""
LEAST_WIN_RATE = 0.01
"""A lower bound on one means nothing below this."""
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


def _least_size(plan: ProofPlan, result: Result) -> float:
    return _GREY_LEVEL if plan.spec.pixels else _SHARE_OF_SIGMA * result.sigma


def _size(plan: ProofPlan, point: Point) -> float:
    """The most that the attacker may spend on one observation."""
    if point.epsilon is None:
        return math.inf
    return point.epsilon * (math.sqrt(plan.horizon) if plan.settings.method == "gre" else 1)


def _telling(plan: ProofPlan, result: Result) -> list[Point]:
    """The curve, as far as its values say more of this policy than the rules do of any."""
    curve, exact_below = result.curve, result.exact_below
    if plan.is_win_rate:
        return [point for point in curve if point.value >= LEAST_WIN_RATE]
    if exact_below is not None and plan.spec.reward_range and plan.spec.reward_range[0] < 0:
        # From there on, a path is charged the worst at every step that was not searched: -199 in Pong.
        starts = [0.0, *(point.epsilon or math.inf for point in curve)]
        curve = curve[: bisect_left(starts, exact_below)]
    floor = 0.0 if plan.settings.method == "loact" else plan.limits.low
    return [point for point in curve if point.value > floor]


def stated_point(plan: ProofPlan, result: Result) -> Point | None:
    """The usual point of the curve, or the first after it whose size means something."""
    usual = {"lore": 0, "loact": len(result.curve) // 2, "gre": _STATED_POINT}[plan.settings.method]
    telling = _telling(plan, result)[usual:]
    return next((point for point in telling if _size(plan, point) >= _least_size(plan, result)), None)


def statement(plan: ProofPlan, result: Result) -> str:
    stop = f"; work stopped early as {STOPS[result.stopped_by]}" if result.stopped_by else ""
    if (point := stated_point(plan, result)) is None:
        finding = f"{_too_little(plan, result)}{stop}. The game is {plan.spec.title}."
        return f"{finding} Try {_mends(plan, result)}."
    if result.exact_below is not None:
        stop += f", so the curve is exact only below {at_most(result.exact_below, 3)}"
    if plan.spec.name.startswith("atari:") and plan.settings.method != "loact":
        stop = f" (each reward counts as its sign){stop}"
    claim = {"lore": _lore_claim, "loact": _loact_claim, "gre": _gre_claim}[plan.settings.method](
        plan, result, point
    )
    confidence = f"{100 * (1 - plan.settings.conf_bound):.12g}%"
    smoothed = "smoothed by vote" if plan.settings.smoothing == "vote" else "smoothed"
    return f"With {confidence} confidence, the policy {smoothed} with sigma {result.sigma:g} {claim}{stop}."


def _too_little(plan: ProofPlan, result: Result) -> str:
    side = f"for the side {plan.settings.side} " if plan.settings.side else ""
    proved = f"was proved {side}at sigma {result.sigma:g}"
    if not any(result.curves.values()):
        abstained = f": all {result.steps} steps abstained" if result.steps and not result.stopped_by else ""
        return f"Nothing {proved}{abstained}"
    above = _telling(plan, result)
    if result.opening_steps:
        why = f"the search got through the first {result.opening_steps} of {plan.horizon} steps"
    elif not above or _size(plan, above[-1]) >= _least_size(plan, result):
        low = f"below {LEAST_WIN_RATE:.0%}" if plan.is_win_rate else "to the least that the rules allow"
        why = f"the bound soon falls {low}"
    else:
        point = above[0 if plan.settings.method == "lore" else -1]
        least = "one grey level in one pixel" if plan.spec.pixels else "a hundredth of sigma"
        why = (
            f"a {plan.measure.replace('_', ' ')} of {at_most(point.value)} holds only against changes below "
            f"{at_most(_size(plan, point), 3)}, and {least} is {at_most(_least_size(plan, result), 2)}"
        )
    return f"Nothing useful {proved}: {why}"


def _mends(plan: ProofPlan, result: Result) -> str:
    """The most promising first."""
    method, stopped_by = plan.settings.method, result.stopped_by
    helps = {
        "--smoothing vote": smoothing_of(plan) == "mean",
        "a shorter --horizon": method == "lore",
        "a larger --max-seconds": stopped_by == "time",
        "a larger --max-nodes": stopped_by == "nodes",
        "a larger --m": not stopped_by and not (method == "gre" and plan.settings.max_episodes),
        "--method gre": method == "lore",
    }
    return what_to_try(helps, "a policy that was trained with --obs-noise at a larger --sigma")


def what_to_try(helps: dict[str, bool], last: str) -> str:
    mends = [mend for mend, does in helps.items() if does]
    return f"{', '.join(mends)}, or {last}" if mends else last


def _however(point: Point, what: str) -> str:
    limit = "" if point.epsilon is None else f" by less than {at_most(point.epsilon, 3)} in L2 norm"
    return f"however {what} changed{limit}"


def _lore_claim(plan: ProofPlan, result: Result, point: Point) -> str:
    luck = " and with that seed's chance events only" if plan.spec.random_steps else ""
    proviso = ""
    if plan.spec.reward_range and not plan.spec.obeys_seeds:
        proviso = f", provided that no step pays less than {plan.spec.reward_range[0]:g}"
    return (
        f"earns at least {at_most(point.value)} in {plan.horizon} steps of {plan.spec.title} "
        f"from seed {plan.settings.seed}{luck}, {_however(point, 'each observation is')}{proviso}"
    )


def _loact_claim(plan: ProofPlan, result: Result, point: Point) -> str:
    return (
        f"keeps its action at {at_most(100 * point.value, 3)}% of {result.steps} steps of {plan.spec.title} "
        f"({result.abstentions} abstained), {_however(point, 'that observation is')}"
    )


def _gre_claim(plan: ProofPlan, result: Result, point: Point) -> str:
    score = f"has a {plan.measure.replace('_', ' ')} of at least {at_most(point.value)} in"
    if side := plan.settings.side:
        score = f"earns the side {side} a mean return of at least {at_most(point.value)} in"
    if plan.is_win_rate:
        score = f"wins at least {at_most(100 * point.value, 3)}% of the time within"
    whose = "all sides" if side else "the whole team"
    what = f"each step's observations of {whose} are" if plan.spec.n_agents > 1 else "each observation is"
    span = "whole episodes" if plan.limits.of_whole_episodes else f"{plan.horizon} steps"
    if (point.epsilon or 0) < _least_size(plan, result):
        point, what = (
            Point(epsilon=_size(plan, point), value=point.value),
            "an episode's observations, taken together, are",
        )
    claim = f"{score} {span} of {plan.spec.title}, {_however(point, what)}"
    if plan.limits_are_anothers_word:
        low, high = plan.limits.low, plan.limits.high
        claim += f", provided that no episode, attacked or not, can score outside {low:g} to {high:g}"
    return claim
