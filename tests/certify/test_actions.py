"""The certificate against forced actions, beside a brute force that shares none of its code."""

import itertools
import json
import math
from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import beta

from benchmarks.reliability import coverage, forced_games
from parl_apps.certify.actions import checks, search, wording
from parl_apps.certify.actions.plan import SearchPlan
from parl_apps.certify.actions.search import Search, Way
from parl_apps.certify.run import prove
from parl_apps.certify.settings import CertifySettings
from parl_apps.cli.main import main
from parl_apps.envs.lookup import make_env
from parl_apps.errors import UserError
from parl_apps.policies.opponents import open_game
from parl_apps.rollout.seeds import Purpose
from parl_apps.runs.certificate import Point, Result, Start, read_certificate
from parl_apps.runtime.backend import paddle
from tests.certify import unsound
from tests.certify.conftest import untrained

GAMES = f"python:{forced_games.__name__}"


def plan_for(policy, **chosen):
    settings = CertifySettings.parse({"method": "actions", **chosen})
    return SearchPlan.make(settings, settings.open(policy) if isinstance(policy, str) else policy)


def searched(plan, way, seeds):
    """With every line that was won in its sample."""
    env = open_game(plan.game, way.slots)
    return Search(plan, way, env, plan.recipe.build(env), seeds, plan.settings.budget).run(math.inf, math.inf)


def brute_force(plan, seed):
    """Each way to force actions, with its return and whether it won. All are played from the start."""
    endings, lines = {}, [()]
    for size in range(plan.settings.budget + 1):
        env, longer = make_env(plan.game, len(lines)), []
        policy = plan.recipe.build(env)
        step = env.reset(np.ones(len(lines), bool), np.full(len(lines), seed, np.uint64))
        memory = np.zeros((len(lines), plan.spec.n_agents, policy.memory_size), np.float32)
        returns = np.zeros(len(lines))
        for now in range(plan.horizon):
            actions, memory = policy.act(step, memory, None)
            for slot, line in enumerate(lines):
                if size < plan.settings.budget and not step.done_E[slot]:
                    for agent, action in np.argwhere(step.mask_ENA[slot]).tolist():
                        if action != actions[slot, agent] and (not line or (now, agent) > line[-1][:2]):
                            longer.append((*line, (now, agent, action)))
                for at, agent, action in line:
                    if at == now:
                        actions[slot, agent] = action
            if plan.recipe.has_network:
                memory[..., -1] = actions + 1
            step = env.step(actions)
            returns += step.reward_EN[:, 0]
            if step.done_E.all():
                break
        endings |= zip(lines, zip(returns.tolist(), step.measures["win_rate"] == 1, strict=True), strict=True)
        lines = longer
    return endings


@pytest.fixture
def certify(tmp_path):
    network, folders = coverage.write_rounding_policy(tmp_path / "policy.npz", 2), itertools.count()

    def run(game, policy=None, progress=None, **chosen):
        chosen |= {"env": f"{GAMES}:{game}"} | ({} if policy else {"activation": "relu"})
        settings = CertifySettings.parse({"method": "actions", "m": 12, **chosen})
        return prove(policy or network, settings, tmp_path / str(next(folders)), progress)

    return run


def test_the_search_plays_exactly_the_lines_of_a_brute_force():
    plan = plan_for("zoo:3m", budget=2, horizon=5, win_return=0)
    expected = {line: paid for line, (paid, _) in brute_force(plan, 7).items()}
    assert len(set(expected.values())) > 2
    assert any(len(line) == 2 and line[0][0] == line[1][0] for line in expected)
    shared, afresh = (searched(plan, Way(100, by_snapshots), [7]) for by_snapshots in (True, False))
    for found in (shared, afresh):
        assert len(found.sample) == len(expected)
        assert {line.forced: np.frombuffer(line.ending.returns)[0] for line in found.sample} == expected
    assert shared.nodes < afresh.nodes / 2
    worst = min(expected.values())
    for needed, outcome in ((worst, "safe"), (worst + 1e-9, "lost")):
        stricter = replace(plan, settings=plan.settings.model_copy(update={"win_return": needed}))
        assert searched(stricter, Way(100, True), [7]).outcomes == [outcome]


@pytest.mark.parametrize(
    ("policy", "env", "usual_outcome"),
    [("heuristic", "battle:4m_vs_2m", "safe"), ("zoo:3m", "battle:3m", "lost")],
)
def test_no_attack_wins_a_battle_that_was_proved_safe(tmp_path, policy, env, usual_outcome):
    plan = plan_for(policy, env=env, m=4)
    (result,) = prove(policy, plan.settings, tmp_path / "certificate", None).results
    assert usual_outcome in {start.outcome for start in result.starts}
    for start in result.starts:
        losing = [line for line, (_, won) in brute_force(plan, start.seed).items() if not won]
        assert (start.outcome == "safe") == (not losing)
        assert not losing or (tuple(start.forced) in losing and len(start.forced) == min(map(len, losing)))


@pytest.mark.parametrize(
    ("game", "budget", "policy"),
    [("Ledge", 3, None), ("Stalling", 2, None), ("ThinIce", 1, None), ("Bearers", 2, forced_games.Steady)],
)
def test_the_safe_starts_are_those_known_on_paper(certify, monkeypatch, game, budget, policy):
    monkeypatch.setattr(checks, "_MOST_EPISODES", 3)
    certificate = certify(game, policy, budget=budget, conf_bound=0.1)
    starts, on_paper = certificate.stated.starts, getattr(forced_games, game)()
    for start in starts:
        assert start.safe_within == max(k for k in range(budget + 1) if on_paper.is_safe(start.seed, k))
        assert len(start.forced) == (0 if start.outcome == "safe" else start.safe_within + 1)
    safe = sum(start.outcome == "safe" for start in starts)
    assert 0 < safe < 12
    assert certificate.certified_win_rate == pytest.approx(beta.ppf(0.1, safe, 12 - safe + 1))
    assert f"({safe} of 12 starts proved safe)" in certificate.statement


class Counting:
    """Counts the steps, takes action 1, and may remember when it was first forced."""

    memory_size = 2

    def __init__(self, remembers):
        self.remembers = remembers

    def act(self, step, memory_ENM, rng):
        return np.ones((len(memory_ENM), 1), np.int64), memory_ENM + np.float32([1, 0])

    def having_taken(self, action_EN, memory_ENM):
        first_EN = (action_EN == 0) & (memory_ENM[..., 1] == 0) & self.remembers
        memory_ENM[..., 1] += first_EN * memory_ENM[..., 0]
        return memory_ENM


def test_lines_merge_only_where_the_game_the_memory_and_the_budget_agree(monkeypatch):
    def lines_ended(game, remembers=False):
        plan = plan_for("random", env=f"{GAMES}:{game}", env_args={"steps": 8}, budget=2)
        monkeypatch.setattr(SearchPlan, "won", lambda plan, step, slot_R, _: np.ones(len(slot_R), bool))
        found = Search(plan, Way(1, True), open_game(plan.game, 1), Counting(remembers), [0], 2)
        return [line.forced for line in found.run(math.inf, math.inf).sample]

    every_line = 1 + 8 + 28
    assert len(lines_ended("Ledge", remembers=True)) == every_line
    # One line with a single slip goes on for all seven that have a step left, and forks in each.
    assert len(lines_ended("Ledge")) == 1 + 2 + 7
    # A harmless slip leaves this game as it was, yet the line that spent it is not the one that did not.
    assert max(map(len, lines_ended("ThinIce"))) == 2
    monkeypatch.setattr(search, "MOST_MERGING_BYTES", 0)
    assert len(lines_ended("Ledge")) == every_line


def test_forks_wait_in_bounded_numbers(monkeypatch):
    plan, waiting, fill = plan_for("zoo:3m", budget=2, horizon=4, win_return=0), [], Search._fill
    monkeypatch.setattr(Search, "_fill", lambda self: waiting.append(len(self._forks)) or fill(self))
    assert searched(plan, Way(8, True), [1, 2]).outcomes == ["safe"] * 2
    assert 8 < max(waiting) <= 2 * 8 * 4
    monkeypatch.setattr(checks, "MOST_FORKS_BYTES", 2 * 4 * 30_000)
    assert 1 < checks.choose_way(plan).slots < 8
    monkeypatch.setattr(checks, "MOST_FORKS_BYTES", 2 * 4 * 3_000)
    assert checks.choose_way(plan) == Way(1, by_snapshots=False)
    monkeypatch.setattr(checks, "MOST_FORKS_BYTES", 2 * 3 * 3_000)
    with pytest.raises(UserError, match="give --horizon 3 or less"):
        checks.choose_way(plan)


def test_a_search_that_is_cut_short_counts_as_lost(certify, monkeypatch):
    def interrupt(done, total, note):
        if "budget of 2" in note and done == 4:
            raise KeyboardInterrupt

    monkeypatch.setattr(checks, "_MOST_EPISODES", 3)
    whole = certify("Ledge", budget=2)
    for reason, cut in {
        "interrupt": {"progress": interrupt},
        "nodes": {"max_nodes": 15},
        "time": {"max_seconds": 1e-9},
    }.items():
        certificate = read_certificate(certify("Ledge", budget=2, **cut).folder)
        assert (certificate.stated.stopped_by, certificate.interrupted) == (reason, reason == "interrupt")
        assert (certificate.certified_win_rate > 0) == (reason == "interrupt")
        assert certificate.certified_win_rate < whole.certified_win_rate
        assert "unfinished count as lost" in certificate.statement
        for ours, known in zip(certificate.stated.starts, whole.stated.starts, strict=True):
            assert ours.outcome in ("unfinished", known.outcome)


def test_time_that_runs_out_within_a_start_leaves_it_unproved(monkeypatch):
    plan, clock = plan_for("zoo:3m", horizon=4, win_return=0), itertools.count()
    monkeypatch.setattr(search, "time", type("Clock", (), {"time": staticmethod(lambda: next(clock))}))
    env = open_game(plan.game, 8)
    found = Search(plan, Way(8, True), env, plan.recipe.build(env), [1, 2, 3], 1).run(30, 16)
    assert found.outcomes == ["safe", "time", "time"]


class Rounding(unsound.Plain):
    """Rounds its last row otherwise, as a library's product may."""

    def forward(self, obs):
        is_last = paddle.arange(obs.shape[0]) == max(obs.shape[0] - 1, 1)
        return self.layer(obs) * (1 + 1e-6 * is_last.astype("float32")[:, None])


def test_a_batch_serves_only_where_it_changes_no_bit():
    def way(model=None):
        recipe = untrained("dqn", "gym:CartPole-v1", **({"model": model} if model else {}))
        return checks.choose_way(plan_for(recipe, win_return=9, horizon=10))

    assert way() == Way(128, True)
    assert way(f"{__name__}:Rounding") == Way(1, True)
    with pytest.raises(UserError, match="mixes the rows of a batch"):
        way(f"{unsound.__name__}:Placed")
    with pytest.raises(UserError, match="not deterministic: the same inputs"):
        way(f"{unsound.__name__}:Shaky")


@pytest.mark.parametrize(
    ("policy", "chosen"),
    [
        ("zoo:3m", {"opponent": "random hard"}),
        ("heuristic", {"env": "battle:3m"}),
        ("heuristic", {"env": "battle:3m", "opponent": "rival", "side": "red"}),
        ("heuristic", {"env": "paddle", "budget": 2}),
    ],
)
def test_other_policies_and_opponents_give_the_same_lines_in_a_batch(policy, chosen):
    plan = plan_for(policy, horizon=3, win_return=-9, **chosen)
    way = replace(checks.choose_way(plan), slots=16)
    assert way.by_snapshots == ("side" not in chosen)
    found = searched(plan, way, [3])
    assert len(found.sample) > 8
    checks.check_lines_repeat(plan, open_game(plan.game, 5), 5, found.sample)


def test_starts_are_new_to_each_policy_and_to_training():
    plan = plan_for("zoo:3m")
    weights = {name: array + 1 for name, array in plan.recipe.weights.items()}
    retrained = replace(plan, recipe=replace(plan.recipe, weights=weights))
    assert not set(plan.seeds) & set(retrained.seeds)
    assert {seed >> 61 for seed in plan.seeds} == {Purpose.SCORING}


def test_a_bound_that_means_nothing_gives_way_to_what_to_try():
    def said(rate, within, stopped_by=None, **chosen):
        plan = plan_for("zoo:3m", **chosen)
        starts = [
            Start(seed=0, safe_within=k, outcome="safe" if k == plan.settings.budget else "lost")
            for k in within
        ]
        curves = {"win_rate": [Point(epsilon=2, value=rate)]}
        result = Result(sigma=0, samples=len(starts), curves=curves, starts=starts, stopped_by=stopped_by)
        return wording.statement(plan, result)

    assert "wins at least 1.2% of the time" in said(0.012, [1, 0, 0])
    useless = said(0.005, [1, 0, 0])
    assert useless.startswith("Nothing useful was proved") and "%" not in useless
    assert useless.endswith("proved safe). Try a policy that was trained with --adversary actions.")
    assert "Try a larger --m, or" in said(0.005, [1, 1])
    assert "Try a larger --max-seconds, a smaller --budget, or" in said(0, [1, 0], "time", budget=2)
    assert "Try a longer --horizon, or" in said(0, [-1], horizon=5)
    assert "Try a lower --win-return, or" in said(0, [-1], horizon=5, win_return=9)


def test_the_command_prints_the_rate_and_draws_it(tmp_path, capsys):
    flags = ["--method", "actions", "--m", "5", "--horizon", "2", "--win-return", "0", "--json"]
    assert main(["certify", "zoo:3m", *flags, "--output", str(tmp_path / "proof")]) == 0
    printed = json.loads(capsys.readouterr().out)
    assert printed["certified_win_rate"] == pytest.approx(0.05 ** (1 / 5))
    assert "earns a return of 0 or more at least 54.9% of the time" in printed["statement"]
    assert (tmp_path / "proof" / "certificate.png").is_file()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("", "needs a POLICY"),
        ("zoo:3m --sigma 0.1", "--sigma is for --method lore"),
        ("zoo:3m --attack", "--attack is for"),
        ("zoo:3m --m 200000", "at most 100,000"),
        ("zoo:3m --budget -1", "greater than or equal to 0"),
        ("zoo:3m --win-return nan", "a finite number"),
        ("zoo:3m --method gre --budget 2", "--budget is for --method actions"),
        ("random --env battle:3m", "draws random numbers"),
        ("heuristic --env tennis", "continuous actions"),
        ("heuristic --env paddle --horizon 5", "--win-return R"),
        ("heuristic --env battle:3m --opponent rival", "--side blue or --side red"),
    ],
)
def test_mistakes_are_refused_before_anything_is_written(tmp_path, capsys, arguments, words):
    flags = ["--method", "actions", "--output", str(tmp_path / "proof")]
    assert main(["certify", *flags, *arguments.split()]) == 2
    assert words in capsys.readouterr().err
    assert not list(tmp_path.iterdir())
