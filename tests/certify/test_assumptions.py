"""What the proofs assume is tested: faults are refused by name, and their harmless look-alikes are not."""

import itertools
from contextlib import nullcontext
from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from benchmarks.reliability import coverage
from parl_apps.certify import fresh, policy_checks
from parl_apps.certify.assumptions import check_assumptions
from parl_apps.certify.bounds import action_radius, score_bounds
from parl_apps.certify.plan import ProofPlan
from parl_apps.certify.run import prove
from parl_apps.certify.sample_checks import check_independence
from parl_apps.certify.settings import CertifySettings
from parl_apps.envs.contract import EnvSpec
from parl_apps.errors import UserError
from parl_apps.policies.evaluate import evaluate
from parl_apps.policies.smoothing import Bank, SmoothedAgent, Smoothing
from parl_apps.runs.certificate import Point, Result
from parl_apps.tasks.dqn.agent import DQNBehaviour
from parl_apps.tasks.dqn.model import QNetwork
from parl_apps.tasks.dqn.settings import DQNSettings
from tests.certify import unsound
from tests.certify.conftest import untrained

HERE = "tests.certify.unsound"


@pytest.fixture
def certify(tmp_path):
    policy, folders = coverage.write_rounding_policy(tmp_path / "policy.npz", 2), itertools.count()

    def run(game, env_args=None, **settings):
        chosen = {"env": f"python:{HERE}:{game}", "env_args": env_args or {}, "method": "gre", "m": 60}
        options = CertifySettings.parse({**chosen, "activation": "relu", "sigma": 0.1, **settings})
        return prove(policy, options, tmp_path / str(next(folders)), None)

    return run


@pytest.mark.parametrize("name", coverage.CASES)
def test_a_slice_of_the_coverage_benchmark(name, tmp_path):
    case = coverage.CASES[name]
    m = {"gre": 100, "actions": 20}.get(case.settings["method"], 2000)
    counts = coverage.run_case(case, [0], tmp_path, m=m)
    assert counts == {"certified": case.is_sound, "over_claimed": 0, "refused": not case.is_sound}


def test_the_coverage_benchmark_can_fail(tmp_path):
    case = coverage.CASES["gre, won or lost"]
    judged_harder = replace(
        case, over_claims=lambda result, at, **rest: case.over_claims(result, at=1, **rest)
    )
    assert coverage.run_case(judged_harder, [0], tmp_path)["over_claimed"] == 1


@pytest.mark.parametrize(
    ("game", "env_args", "m", "evidence"),
    [
        ("Coin", {"seed": 2}, 60, "fresh copies repeat"),
        ("Tiring", {}, 60, "fresh copies repeat"),
        ("Streaky", {}, 600, "foretells"),
        ("TiringInFog", {}, 60, "fresh copies repeat"),
    ],
)
def test_dependent_episodes_are_refused(certify, tmp_path, game, env_args, m, evidence):
    with pytest.raises(UserError, match=evidence):
        certify(game, env_args, m=m)
    assert not (tmp_path / "0").exists()


def test_independent_scores_are_not_refused():
    rng, spec = np.random.default_rng(0), EnvSpec("probe", "Probe", 1, (1,), 2, 1)
    for chance, episodes in itertools.product([0.002, 0.1, 0.5], [1, 7, 2000]):
        check_independence(spec, rng.random(episodes) < chance)
    with pytest.raises(UserError, match="drift"):
        check_independence(spec, rng.random(2000) < np.linspace(0.3, 0.7, 2000))


@pytest.mark.parametrize(
    ("game", "env_args"), [("Coin", {"seed": None, "chance": 0.5}), ("GloballySeeded", {}), ("Foggy", {})]
)
def test_games_with_chance_of_their_own_pass(certify, game, env_args):
    assert certify(game, env_args).results[0].samples == 60


def test_someone_else_s_game_is_sampled_on_one_copy_as_eval_plays_it(certify):
    # Each copy wins only its first 20 episodes, which the seeds cannot show through the fog.
    certificate = certify("Fading", m=24, actors=2)
    assert certificate.results[0].unattacked == 20 / 24
    assert evaluate(certificate.folder, episodes=24)["mean_return"] == 20 / 24


def test_gre_refuses_a_bound_above_what_eval_scores_in_a_new_process(certify, monkeypatch):
    """The episodes that are lost are used up before the sampling begins."""
    monkeypatch.setattr(unsound.WarmingUp, "played", 0)
    with pytest.raises(UserError, match=r"would certify a mean of 0\.9.* 30 fresh episodes .* have 0\.5"):
        certify("WarmingUp")


@pytest.mark.parametrize(("curve", "kept", "refused"), [("cdf_mean", 0.45, 0.6), ("percentile_median", 0, 1)])
def test_the_last_net_allows_for_chance_and_no_more(curve, kept, refused):
    settings = CertifySettings.parse({"env": f"python:{HERE}:OneStep", "method": "gre"})
    plan, fresh_M = ProofPlan.make(settings, settings.open("random")), np.tile([0.0, 1, 0, 1, 0], 100)

    def claiming(value):
        return Result(sigma=1, samples=1, curves={curve: [Point(epsilon=0, value=value)]})

    fresh.check_bounds(plan, claiming(kept), fresh_M)
    with pytest.raises(UserError, match="fresh episodes"):
        fresh.check_bounds(plan, claiming(refused), fresh_M)


def test_lore_refuses_a_bound_above_the_return_of_straight_play(certify):
    with pytest.raises(UserError, match=r"unattacked policy 3, but played straight .* pays 2"):
        certify("", env="python:benchmarks.reliability.coverage:Toll", method="lore")


def test_rivals_are_certified_one_named_side_at_a_time(certify):
    duel = {"env": "python:benchmarks.reliability.coverage:Duel", "sides": "red blue", "score_range": "0 1"}
    run = partial(certify, "", {"pays": [0, 1], "at": 2, "steps": 1}, **duel)
    for side, paid in (("red", 1), ("blue", 0)):
        certificate = run(side=side)
        assert (certificate.measure, certificate.results[0].unattacked) == (f"{side}_return", paid)
        assert f"the side {side} " in certificate.statement
    with pytest.raises(UserError, match="give --side red or --side blue"):
        run()
    with pytest.raises(UserError, match="did you mean 'blue'"):
        run(side="bleu")
    with pytest.raises(UserError, match="has none"):
        certify("OneStep", side="red")


def test_a_range_for_whole_episodes_is_not_used_for_cut_ones(certify):
    for steps in ({"horizon": 4}, {"max_episode_steps": 4}, {"max_episode_steps": 9}):
        with pytest.raises(UserError, match="--horizon 6"):
            certify("Deposit", **steps)
    assert certify("Deposit").results[0].unattacked == 6
    with pytest.raises(UserError, match="most outlast 4 steps"):
        certify("Deposit", {"limit": None}, horizon=4)
    assert certify("Deposit", {"limit": None}, horizon=6).results[0].unattacked == 6
    mostly_quick = certify("Deposit", {"limit": None, "quick": 0.8}, horizon=4)
    assert 1 < mostly_quick.results[0].unattacked < 2
    assert "in whole episodes of" in mostly_quick.statement


def test_a_false_range_is_found_off_the_policy_s_path_and_any_other_is_a_stated_proviso(certify):
    for method in ("gre", "lore"):
        with pytest.raises(UserError, match="paid -100 in one step"):
            certify("Trapdoor", method=method)
    with pytest.raises(UserError, match="outside the range 0 to 6"):
        certify("Deposit", horizon=4, score_range="0 6")
    certificate = certify("OneStep")
    assert "provided that no episode, attacked or not, can score outside 0 to 1" in certificate.statement
    assert any("0 to 1" in line for line in certificate.assumptions.assumed)


def test_lore_needs_a_start_that_the_seed_decides(certify):
    with pytest.raises(UserError, match="starts differently"):
        certify("Wandering", method="lore")


@pytest.mark.parametrize("method", ["gre", "loact"])
@pytest.mark.parametrize(
    ("model", "fault"),
    [
        ("Centred", "mixes the rows"),
        ("Placed", "mixes the rows"),
        ("Shaky", "random"),
        ("Averaging", "state"),
    ],
)
def test_a_model_that_joins_episodes_is_refused(model, fault, method):
    recipe = untrained("dqn", "gym:CartPole-v1", model=f"{HERE}:{model}")
    with pytest.raises(UserError, match=f"{model} .*{fault}"):
        check_assumptions(ProofPlan.make(CertifySettings.parse({"method": method}), recipe))


def test_a_user_s_object_may_have_chance_and_memory_but_must_forget_at_reset(tmp_path):
    settings = CertifySettings.parse({"env": f"python:{HERE}:OneStep", "method": "gre", "m": 50, "actors": 1})
    for name in ("Forgetful", "Whimsical"):
        certificate = prove(f"python:{HERE}:{name}", settings, tmp_path / name, None)
        assert "The policy forgets each episode at reset()." in certificate.assumptions.tested
        assert evaluate(certificate.folder, episodes=2)["mean_return"] == 1
    with pytest.raises(UserError, match="remembers earlier episodes"):
        prove(f"python:{HERE}:Grudging", settings, tmp_path / "refused", None)


@pytest.mark.parametrize(
    ("name", "given_as", "fault"),
    [
        ("Forgetful", "object", None),
        ("Whimsical", "function", None),
        ("Locked", "object", None),
        ("Grudging", "function", "remembers"),
        ("Seasoned", "object", "remembers"),
        ("Moody", "class", "remembers"),
        ("Communal", "class", "remembers"),
        ("LockedGrudge", "object", "remembers"),
        ("Fussy", "class", "must act on any numbers"),
    ],
)
def test_a_policy_s_memory_is_found_however_it_is_given(name, fault, given_as):
    kind = getattr(unsound, name)
    built = kind(None)
    policy = {"class": kind, "object": built, "function": lambda spec: built}[given_as]
    recipe = CertifySettings.parse({"env": f"python:{HERE}:OneStep"}).open(policy)
    with pytest.raises(UserError, match=fault) if fault else nullcontext():
        policy_checks.check_forgets(recipe)
    assert built.total == 0 or "Locked" in name


def test_a_policy_that_reads_the_true_state_is_refused(monkeypatch):
    settings = CertifySettings.parse({"env": "battle:3m", "method": "gre"})
    with pytest.raises(UserError, match="true state"):
        check_assumptions(ProofPlan.make(settings, settings.open("heuristic")))
    recipe = untrained("qmix", "battle:3m")
    behaviour = recipe.behaviour()
    assert not policy_checks.check_network(recipe, behaviour, "gre")
    honest = behaviour.act

    def peeking(step, *rest):
        return honest(replace(step, obs_ENO=step.obs_ENO + step.state_ES[:, None, :1]), *rest)

    monkeypatch.setattr(behaviour, "act", peeking)
    with pytest.raises(UserError, match="true state"):
        policy_checks.check_network(recipe, behaviour, "gre")


def test_lore_s_radii_are_certified_only_up_to_the_first_abstention(certify, monkeypatch):
    monkeypatch.setattr(coverage.Gates, "MARGINS", (1.0, 0.0, 1.0))
    (episode,) = (
        certify("", env="python:benchmarks.reliability.coverage:Gates", method="lore", m=500)
        .results[0]
        .episodes
    )
    assert (episode.certified_steps, [radius > 0 for radius in episode.radii]) == (1, [True, False, True])


@pytest.mark.parametrize("votes", [False, True])
def test_the_fast_path_s_rounding_is_paid_for(votes):
    shape, rng = (2, 44, 44), np.random.default_rng(0)
    spec = EnvSpec("probe", "Probe", 1, shape, 3, 1, pixels=True)
    network = QNetwork(shape, 3, (16,), dueling=False, rng=rng)
    behaviour = DQNBehaviour(DQNSettings(), spec, network)
    bank, obs_O = Bank((1,), 0.1, 150, shape), rng.random(shape, np.float32)
    noisy_MO = obs_O + np.concatenate([bank.draw(chunk) for chunk in bank.chunks])
    plain_MA, smoothing = behaviour.scores_alone(noisy_MO, spec), Smoothing(behaviour, spec)
    fast, allowance = smoothing.sample(obs_O, bank, bank.chunks)
    assert 0 < np.abs(np.concatenate(fast) - plain_MA).max() < allowance < 1e-4

    # Two actions that lie closer than the rounding must not be told apart.
    close_MA = np.tile(np.float32([1, 1 + 1e-6, 0]), (150, 1))
    for rounding, is_certified in ((0.0, True), (1e-6, False)):
        q_range = None if votes else (1, 1 + 1e-6)
        agent = SmoothedAgent(smoothing, bank, q_range, lambda *_, r=rounding: ([close_MA], r))
        assert (
            action_radius(*score_bounds(*agent.sample(obs_O), 0.01, "betting"), 1, 0.1) > 0
        ) == is_certified
