"""The certificate in words. Numbers are rounded down."""

from collections import Counter

from parl_apps.certify.actions.plan import SearchPlan
from parl_apps.certify.actions.search import Way
from parl_apps.certify.wording import LEAST_WIN_RATE, STOPS, at_most, what_to_try
from parl_apps.envs.opponents import in_words
from parl_apps.runs.certificate import Assumptions, Result, ThreatModel

_MORE_TIME = " For a higher bound, raise --max-seconds, or lower --m so that every start is finished."


def _actions(count: int) -> str:
    return f"{count} action" + "s" * (count != 1)


def threat_model(plan: SearchPlan, way: Way) -> ThreatModel:
    spec = plan.spec
    covers = "The distribution of starts, with all the chance that follows from each."
    if plan.settings.win_return is None:
        covers += " An episode that runs out of time is lost."
    if spec.side_N:
        covers += " This policy plays every side, so nothing is claimed against other rivals."
    elif spec.rules_version:
        covers += (
            f" It holds only against {in_words(plan.game.opponent_labels)}, whose actions are not forced."
        )
    alone = ", played one episode at a time" * (plan.recipe.has_network and way.slots == 1)
    return ThreatModel(
        norm="l0",
        units="forced actions",
        attacker=(
            f"Replaces at most {_actions(plan.settings.budget)} in an episode by any available ones, of any "
            "agents, in the same step or in different ones. It knows the weights, the state and all coming "
            "chance. Observations, rewards, weights and action masks are not attacked."
        ),
        policy=f"The plain policy{alone}. A network's last action is the one that the game played.",
        covers=covers,
    )


def assumptions(plan: SearchPlan, way: Way) -> Assumptions:
    tested = [
        "The policy is deterministic, and a seed and the actions decide an episode.",
        "Every losing line, and a sample of the others, ends alike when it is played again from its start.",
    ]
    tested += ["A snapshot holds all that decides the future."] * way.by_snapshots
    tested += ["A batch changes no bit of the network's answers."] * (
        plan.recipe.has_network and way.slots > 1
    )
    assumed = [
        "NumPy's generator gives independent seeds.",
        "The policy, the budget and the seed were not chosen by looking at other certificates.",
        "Where the policy plays, the processor and the libraries round as they did here.",
    ]
    return Assumptions(tested=tested, assumed=assumed)


def _mends(plan: SearchPlan, result: Result) -> str:
    settings, within = plan.settings, [start.safe_within for start in result.starts]
    helps = {
        "a larger --max-seconds": result.stopped_by == "time",
        "a larger --max-nodes": result.stopped_by == "nodes",
        "a larger --m": within.count(settings.budget) > len(within) / 2,
        "a smaller --budget": any(0 < budget < settings.budget for budget in within),
        "a lower --win-return": settings.win_return is not None,
        "a longer --horizon": settings.win_return is None and plan.horizon < plan.recipe.spec.max_steps,
    }
    return what_to_try(helps, "a policy that was trained with --adversary actions")


def statement(plan: SearchPlan, result: Result) -> str:
    settings, counts = plan.settings, Counter(start.outcome for start in result.starts)
    attacker = f"attacker who forces at most {_actions(settings.budget)} in an episode"
    stop = ""
    if result.stopped_by:
        stop = f"; {counts['unfinished']:,} unfinished count as lost, as {STOPS[result.stopped_by]}"
    starts = f"{counts['safe']:,} of {result.samples:,} starts proved safe{stop}"
    if result.curve[0].value < LEAST_WIN_RATE:
        nothing = "Nothing useful" if counts["safe"] else "Nothing"
        finding = f"{nothing} was proved of {plan.spec.title}, under an {attacker} ({starts})."
        return f"{finding} Try {_mends(plan, result)}."
    who = f"the side {plan.side}" if plan.side else "the policy"
    goal = "wins" if settings.win_return is None else f"earns a return of {settings.win_return:.12g} or more"
    advice = _MORE_TIME if result.stopped_by == "time" else ""
    return (
        f"With {100 * (1 - settings.conf_bound):.12g}% confidence, {who} {goal} at least "
        f"{at_most(100 * result.curve[0].value, 3)}% of the time within {plan.horizon} steps of "
        f"{plan.spec.title}, under every {attacker} ({starts}).{advice}"
    )
