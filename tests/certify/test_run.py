"""Whole certificates, on networks whose true robustness is known."""

import itertools
import json
import math
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pytest

from parl_apps.certify import lore, wording
from parl_apps.certify.attack import Attacker
from parl_apps.certify.bounds import RADIUS_GRID
from parl_apps.certify.budget_attack import Scout, Spender
from parl_apps.certify.gre import usable_sample
from parl_apps.certify.job import Job, start_of
from parl_apps.certify.plan import CURVE_SHARES, ProofPlan
from parl_apps.certify.run import prove
from parl_apps.certify.settings import CertifySettings
from parl_apps.certify.tactics import Tactic
from parl_apps.certify.wording import at_most
from parl_apps.envs.contract import EnvSpec, network_input
from parl_apps.envs.lookup import describe, make_env
from parl_apps.envs.settings import GameSettings
from parl_apps.errors import UserError
from parl_apps.interop.weights.behaviours import ChainBehaviour
from parl_apps.interop.weights.contract import Chain, Convolution
from parl_apps.policies import smoothing
from parl_apps.policies.evaluate import evaluate
from parl_apps.policies.smoothing import Bank, Smoothing
from parl_apps.rollout.episodes import play_episodes
from parl_apps.runs.certificate import read_certificate
from parl_apps.runs.metrics import read_metrics
from parl_apps.runtime.backend import paddle, parl
from parl_apps.runtime.cluster.lasting import start_cluster, stop_cluster
from parl_apps.tasks.dqn.agent import DQNBehaviour
from parl_apps.tasks.dqn.model import QNetwork
from parl_apps.tasks.dqn.settings import DQNSettings
from parl_apps.training.train import train
from tests.certify.conftest import untrained
from tests.short_runs import SHORT

POLE = "gym:CartPole-v1"
LEAN = np.array([0, 0, 1, 0.3])
"""Pushing the cart the way that `LEAN @ obs` points keeps the pole up."""
LEANING = {"env": POLE, "activation": "relu"}
ONLY_SLOT = np.ones(1, bool)


@pytest.fixture
def pole(linear_q, tmp_path):
    """Certifies the leaning policy."""
    path, folders = linear_q([-LEAN, LEAN]), itertools.count()

    def run(progress=None, **settings):
        options = CertifySettings.parse({**LEANING, "m": 1000, "sigma": 0.03, "horizon": 9, **settings})
        return prove(path, options, tmp_path / str(next(folders)), progress)

    return run


def distance_to_boundary(step):
    """Signed: a linear policy, smoothed or not, changes its action exactly there."""
    return LEAN @ step.obs_ENO[0, 0] / np.linalg.norm(LEAN)


def every_path(env, step, threshold=0.0):
    """The exact size of attack that each action sequence needs, and its return."""
    if step.done_E[0]:
        return [(threshold, 0)]
    snapshot, distance, paths = env.snapshot(), distance_to_boundary(step), []
    for action, needed in enumerate([distance, -distance]):
        env.restore(snapshot)
        following = every_path(env, env.step(np.array([[action]])), max(threshold, needed))
        paths += [(size, total + 1) for size, total in following]
    return paths


@pytest.mark.parametrize("smoothing", ["mean", "vote"])
def test_lore_never_beats_the_best_possible_attack(pole, smoothing):
    (result,) = pole(horizon=10, m=400, sigma=0.2, smoothing=smoothing, attack=True).results
    with closing(make_env(GameSettings(env=POLE, max_episode_steps=10), 1)) as env:
        paths = every_path(env, env.reset(ONLY_SLOT, start_of(42)))
    assert all(result.certified_at(size) <= total for size, total in paths)
    assert result.curve[-1].value == min(total for _, total in paths) < result.curve[0].value == 10
    assert result.curve[0].epsilon > min(size for size, total in paths if total < 10) / 10
    assert result.attack
    assert all(result.certified_at(point.epsilon) <= point.value for point in result.attack)


@pytest.mark.parametrize(
    "settings", [{}, {"bound": "hoeffding"}, {"smoothing": "vote"}, {"q_range": "0 0.05"}]
)
def test_loact_never_exceeds_a_linear_networks_true_radius(pole, settings):
    (result,) = pole(method="loact", max_episodes=2, horizon=20, attack=True, **settings).results
    with closing(make_env(GameSettings(env=POLE), 1)) as env:
        for episode in result.episodes:
            step = env.reset(ONLY_SLOT, start_of(episode.seed))
            for action, radius in zip(episode.actions, episode.radii, strict=True):
                assert radius <= max(0, distance_to_boundary(step) * (1 if action else -1))
                step = env.step(np.array([[action]]))
    assert result.steps == 40
    assert result.abstentions < 30
    assert all(result.certified_at(point.epsilon) <= point.value for point in result.attack)


def test_gre_stays_below_an_attack_that_bites(pole):
    certificate = pole(method="gre", m=128, sigma=0.3, horizon=30, attack=True)
    (result,) = certificate.results
    assert certificate.score_range == (0, 30)
    assert list(result.curves) == ["cdf_mean", "expectation_mean", "percentile_median"]
    assert result.curve[20].epsilon == pytest.approx(0.3 / math.sqrt(30))
    assert 0.8 * result.unattacked < result.curve[0].value < result.unattacked
    assert all(result.certified_at(point.epsilon) < point.value for point in result.attack)
    assert result.attack[-1].value < 0.8 * result.attack[-1].random_value


def test_the_confidence_is_split_over_all_that_is_claimed(linear_q):
    def delta(**settings):
        options = CertifySettings.parse({**LEANING, "horizon": 50, "sigma": "0.1 0.2", **settings})
        return ProofPlan.make(options, options.open(linear_q([-LEAN, LEAN]))).delta

    assert delta() == pytest.approx(0.05 / (2 * 2 * 50 * (2 * len(RADIUS_GRID) + 2)))
    assert delta(method="loact", max_episodes=7) == pytest.approx(0.05 / (2 * 2 * 50 * 7))
    assert delta(method="gre") == pytest.approx(0.05 / 2)
    assert sum(CURVE_SHARES.values()) == pytest.approx(1)
    shares = dict(usable_sample(1000, played) for played in range(1001))
    assert sorted(shares) == [0, 1, 3, 7, 15, 31, 62, 125, 250, 500, 1000]
    assert sum(shares.values()) == pytest.approx(1)


def test_noise_that_chooses_is_never_noise_that_proves():
    options = CertifySettings.parse({"method": "loact", "m": 10, "smoothing": "vote"})
    plan = ProofPlan.make(options, untrained("dqn", "paddle"))
    job, other = Job(plan, 0.1, None, None), Job(plan, 0.2, None, None)
    firsts = [agent.bank.draw(0)[0] / agent.bank.sigma for agent in (job.pilot, job.prover, other.prover)]
    assert not any(np.allclose(a, b) for a, b in itertools.combinations(firsts, 2))


@pytest.mark.parametrize("obs_shape", [(5,), (2, 44, 55)])
@pytest.mark.parametrize("kept_bytes", [0, 2**30])
def test_batched_smoothing_equals_plain_forward_passes(obs_shape, kept_bytes, monkeypatch):
    monkeypatch.setattr(smoothing, "MAX_KEPT_BYTES", kept_bytes)
    rng = np.random.default_rng(0)
    network, bank = QNetwork(obs_shape, 3, (16,), dueling=True, rng=rng), Bank((1,), 0.5, 70, obs_shape)
    spec = EnvSpec("probe", "Probe", 1, obs_shape, 3, 1, pixels=len(obs_shape) > 1)
    algorithm = Smoothing(DQNBehaviour(DQNSettings(), spec, network), spec)
    assert algorithm._pushes == spec.pixels
    noise = np.concatenate([bank.draw(chunk) for chunk in bank.chunks])
    assert len(np.unique(noise, axis=0)) == 70
    assert noise.std() == pytest.approx(0.5, rel=0.1)
    for obs in rng.integers(256, size=(2, *obs_shape)).astype(np.uint8 if obs_shape[1:] else np.float32):
        plain = network(paddle.to_tensor(network_input(obs) + noise)).numpy()
        sampled, _ = algorithm.sample(obs, bank, bank.chunks)
        np.testing.assert_allclose(np.concatenate(sampled), plain, atol=2e-5)


@pytest.mark.parametrize(
    ("chain", "is_fast"),
    [
        (Chain("relu", (Convolution(2, 1), Convolution(1, 2))), True),
        (Chain("relu6", (Convolution(2, 1), Convolution(1, 2))), False),
        (Chain("relu", (Convolution(1, 1, pooled=True), Convolution(1, 2))), False),
    ],
)
def test_an_imported_cnn_takes_the_fast_path_if_it_is_plain(chain, is_fast):
    rng, spec = np.random.default_rng(0), EnvSpec("probe", "Probe", 1, (2, 8, 10), 3, 1, pixels=True)
    shapes = {
        "convs.0": (5, 2, 3, 3),
        "convs.1": (7, 5, 3, 3),
        "layers.0": (7 * 6 * 7, 20),
        "layers.1": (20, 3),
    }
    weights = {f"{name}.weight": np.zeros(shape) for name, shape in shapes.items()}
    behaviour = ChainBehaviour(chain, weights | {f"{name}.bias": None for name in shapes}, spec)
    for parameter in behaviour.model.parameters():
        parameter.set_value(0.3 * rng.standard_normal(parameter.shape, np.float32))
    algorithm, bank = Smoothing(behaviour, spec), Bank((1,), 0.05, 70, spec.obs_shape)
    assert algorithm._pushes == is_fast
    for obs in rng.random((2, *spec.obs_shape), np.float32):
        noisy = obs + np.concatenate([bank.draw(chunk) for chunk in bank.chunks])
        sampled, _ = algorithm.sample(obs, bank, bank.chunks)
        np.testing.assert_allclose(np.concatenate(sampled), behaviour.scores_alone(noisy, spec), atol=2e-5)


def test_an_edited_cnn_is_smoothed_by_its_own_pass(monkeypatch):
    forward = QNetwork.forward
    monkeypatch.setattr(QNetwork, "forward", lambda self, obs: forward(self, 2 * obs - 1))
    spec = EnvSpec("probe", "Probe", 1, (2, 44, 55), 3, 1, pixels=True)
    network = QNetwork(spec.obs_shape, 3, (16,), dueling=False, rng=np.random.default_rng(0))
    algorithm = Smoothing(DQNBehaviour(DQNSettings(), spec, network), spec)
    bank, obs = Bank((1,), 0.5, 5, spec.obs_shape), np.zeros(spec.obs_shape, np.uint8)
    (sampled,), _ = algorithm.sample(obs, bank, bank.chunks)
    np.testing.assert_allclose(sampled, network(paddle.to_tensor(bank.draw(0))).numpy(), atol=2e-5)


class LookAlikes:
    """The first action decides, unseen, whether the second step pays 5."""

    spec = replace(describe(GameSettings(env=POLE)), reward_range=(0, 5))

    def __init__(self):
        with closing(make_env(GameSettings(env=POLE), 1)) as env:
            self._step = env.reset(ONLY_SLOT, start_of(0))

    def reset(self, which_E, seed_E):
        self._actions = []
        return self._step

    def step(self, action_EN):
        self._actions.append(int(action_EN[0, 0]))
        last = len(self._actions) == 2
        reward = np.float32([[5 * (last and self._actions[0] == 0)]])
        return replace(self._step, reward_EN=reward, terminated_E=np.array([last]))

    def snapshot(self):
        return {"actions": np.array(self._actions)}

    def restore(self, snapshot):
        self._actions = snapshot["actions"].tolist()

    def close(self):
        pass


def test_states_that_look_alike_share_samples_but_not_futures(pole, monkeypatch):
    monkeypatch.setattr(lore, "open_game", lambda game, n_envs: LookAlikes())
    (result,) = pole(q_range="100 101").results  # Clipping ties the actions, so none is excluded.
    assert (result.unattacked, result.clipped_share) == (5, 1)
    assert [(point.epsilon, point.value) for point in result.curve] == [(None, 0)]


def test_a_snapshot_that_leaves_state_out_is_caught(pole, monkeypatch):
    monkeypatch.setattr(lore, "open_game", lambda game, n_envs: LookAlikes())
    monkeypatch.setattr(LookAlikes, "restore", lambda self, snapshot: None)
    with pytest.raises(UserError, match="played differently"):
        pole(max_nodes=50)


@pytest.mark.parametrize("game", ["PongNoFrameskip-v4", "ALE/Pong-v5"])
def test_branching_on_atari_shows_the_frames_of_a_straight_replay(game):
    pytest.importorskip("ale_py")
    plan = ProofPlan.make(
        CertifySettings.parse({"m": 50, "smoothing": "vote"}), untrained("dqn", f"atari:{game}")
    )
    with closing(make_env(plan.game, 1)) as env, closing(make_env(plan.game, 1)) as straight:
        tree = lore.SnapshotGame(env, Job(plan, 0.1, None, None))
        state, _ = tree.start, straight.reset(ONLY_SLOT, start_of(42))
        for action in np.random.default_rng(0).integers(4, size=25):
            state = [tree.step(state, other)[0] for other in range(4)][action]
            assert (tree._unpack(state)[1] == straight.step(np.array([[action]])).obs_ENO[0, 0]).all()
    from_seed = "that seed's chance" in wording.threat_model(plan).covers
    assert from_seed == game.startswith("ALE/")


def interrupt_after(reports):
    calls = itertools.count()

    def progress(done, total, note):
        if "range" not in note and next(calls) == reports:
            raise KeyboardInterrupt

    return progress


def test_a_stopped_search_keeps_what_it_proved_and_no_more(pole):
    settings = {"horizon": 10, "m": 1000, "smoothing": "vote", "sigma": 0.03}
    (whole,) = pole(**settings).results
    for reason, certificate in [
        ("nodes", pole(**settings, max_nodes=150)),
        ("interrupt", pole(interrupt_after(150), **settings)),
    ]:
        (result,) = read_certificate(certificate.folder).results
        assert (result.stopped_by, certificate.interrupted) == (reason, reason == "interrupt")
        assert result.certified_at(0.99 * result.exact_below) == whole.certified_at(0.99 * result.exact_below)
        assert all((result.certified_at(size) or 0) <= whole.certified_at(size) for size in RADIUS_GRID)
        assert result.exact_below > 0
        assert f"exact only below {at_most(result.exact_below, 3)}" in certificate.statement


def test_stopped_sampling_keeps_what_it_proved(pole):
    assert pole(interrupt_after(12), method="loact").results[0].steps == 12
    assert pole(interrupt_after(1), method="gre", m=2000).results[0].samples == 500
    for method in ("lore", "loact", "gre"):
        assert "Nothing was proved" in pole(method=method, max_seconds=1e-9).statement


@pytest.mark.parametrize("method", ["lore", "loact", "gre"])
def test_too_few_samples_are_warned_of(pole, caplog, method):
    pole(method=method, m=4, horizon=2)
    assert "--m is too small" in caplog.text


@pytest.mark.parametrize("env", ["paddle", POLE])
def test_the_attack_spends_its_budget_and_no_more(env):
    recipe, rng = untrained("dqn", env), np.random.default_rng(0)
    attacker, epsilon_E = Attacker(recipe.behaviour(), recipe.spec, 0.01), np.array([0.01, 1.0])
    with closing(make_env(recipe.game, 2)) as game:
        obs_ENO = game.reset(np.ones(2, bool), np.uint64([1, 2])).obs_ENO
        change = attacker.perturb(obs_ENO, epsilon_E, rng) - obs_ENO
    spent_E = np.linalg.norm(change.reshape(2, -1), axis=1) / epsilon_E
    assert np.all((spent_E > 0.5) & (spent_E < 1.0001))


@dataclass
class Witness:
    """Notes what a policy is shown."""

    policy: Any
    seen: list = field(default_factory=list)

    @property
    def memory_size(self):
        return self.policy.memory_size

    def act(self, step, memory_ENM, rng):
        self.seen.append(step.obs_ENO.copy())
        return self.policy.act(step, memory_ENM, rng)


@pytest.mark.parametrize(
    ("task", "env"), [("qmix", "battle:3m"), ("ppo", "battle:3m"), ("ppo", "tennis"), ("ddpg", "tennis")]
)
def test_every_tactic_spends_an_episode_s_budget_and_no_more(task, env):
    recipe, rng = untrained(task, env), np.random.default_rng(0)
    policy = recipe.build()
    scout = Scout(policy.behaviour, recipe.spec.discrete, 0.1)
    tactics = [Tactic("random", 4), Tactic("gain", 3), Tactic("lead", 2, held=True)]
    tactics += [Tactic("start", 3, first_step=1, agent=1, action=2)] * recipe.spec.discrete
    with closing(make_env(recipe.game.model_copy(update={"max_episode_steps": 5}), 2)) as game:
        for tactic, spent in [*((one, 0.3) for one in tactics), (Tactic("gain", 3, threshold=math.inf), 0)]:
            shown = Witness(policy)
            true = Witness(Spender(shown, scout, [tactic] * 2, 0.3))
            play_episodes(game, true, [1, 2], rng, n_envs=2)
            change_TENO = np.array(shown.seen) - np.array(true.seen)
            assert np.sqrt(np.square(change_TENO).sum(axis=(0, 2, 3))) == pytest.approx(spent, abs=1e-4)


def test_a_lure_favours_one_action_of_one_agent_at_its_step():
    recipe, rng = untrained("qmix", "battle:3m"), np.random.default_rng(0)
    policy, moves = recipe.build(), [2, 3, 4, 5]
    tactics = [Tactic("start", 1, first_step=1, agent=1, action=move) for move in moves]
    shown = Witness(policy)
    lured = Spender(shown, Scout(policy.behaviour, True, 1e-3), tactics, 0.05)
    with closing(make_env(recipe.game, 4)) as game:
        step = game.reset(np.ones(4, bool), np.zeros(4, np.uint64))
        action_EN, memory = lured.act(step, np.zeros((4, 3, lured.memory_size), np.float32), rng)
        assert (shown.seen[0] == step.obs_ENO).all()
        step = game.step(action_EN)
        lured.act(step, memory, rng)

        def leads(obs_ENO):
            q_ENA = policy.behaviour.scores(paddle.to_tensor(obs_ENO), step, memory[..., :-2]).numpy()
            q_EA = np.where(step.mask_ENA, q_ENA, -np.inf)[:, 1]
            return np.array(
                [q_A[move] - np.delete(q_A, move).max() for q_A, move in zip(q_EA, moves, strict=True)]
            )

        assert (leads(shown.seen[1]) > leads(step.obs_ENO)).all()
        assert (shown.seen[1] == step.obs_ENO)[:, [0, 2]].all()


def test_gre_certifies_teams(tmp_path):
    settings = CertifySettings.parse(
        {"env": "tennis", "method": "gre", "m": 100, "sigma": 0.001, "horizon": 60}
    )
    battle = ProofPlan.make(settings, untrained("qmix", "battle:3m"))
    assert (battle.measure, battle.limits.low, battle.limits.high) == ("win_rate", 0, 1)
    certificate = prove("heuristic", settings, tmp_path, None)
    (result,) = certificate.results
    assert certificate.measure == "mean_score"
    assert 0 < result.curve[10].value < result.curve[0].value < result.unattacked
    assert "agents' observations, taken together" in certificate.threat_model.attacker
    assert "action masks are not attacked" in certificate.threat_model.attacker


def test_a_certificate_of_older_battle_rules_is_not_taken_for_todays(tmp_path, caplog):
    settings = CertifySettings.parse({"env": "battle:3m", "method": "gre", "m": 20, "sigma": 0.001})
    prove("random", settings, tmp_path, None)
    evaluate(tmp_path, episodes=1)
    assert "certify it again" not in caplog.text
    stored = json.loads((tmp_path / "certificate.json").read_text())
    stored["game"]["options"]["facts"]["battle_rules"] = [2]
    (tmp_path / "certificate.json").write_text(json.dumps(stored))
    evaluate(tmp_path, episodes=1)
    assert "holds under version 2 of the battle simulator's rules" in caplog.text


class Normalised(parl.Model):
    """Does not start with an affine layer, and would be random in training mode."""

    def __init__(self, spec):
        super().__init__()
        nn = paddle.nn
        self.net = nn.Sequential(nn.BatchNorm1D(1), nn.Linear(1, 8), nn.Dropout(0.5), nn.Linear(8, 2))

    def forward(self, obs):
        return self.net(obs)


def test_a_users_model_on_a_users_game_is_certified_into_its_run(tmp_path):
    own = {
        "env": "python:tests.envs.adapters.own_games:Corridor",
        "model": "tests.certify.test_run:Normalised",
    }
    short = {name: value for name, value in SHORT["dqn"].items() if name != "hidden_sizes"}
    train("dqn", output=tmp_path, **short | own | {"steps": 200, "max_episode_steps": 6})
    for method in ("lore", "loact", "gre"):
        settings = CertifySettings.parse({"method": method, "m": 200, "max_episodes": 2, "attack": True})
        first, second = (prove(tmp_path, settings, None, None) for _ in range(2))
        assert second.folder == tmp_path / "certificates" / f"{method}-2"
        assert first.results == second.results
        assert first.results[0].curve and first.results[0].attack


def test_a_cluster_s_actors_change_nothing(pole, tmp_path, monkeypatch):
    def results(**cluster):
        return pole(method="gre", sigma=1, m=600, horizon=10, **cluster).results

    monkeypatch.setenv("HOME", str(tmp_path))
    address = start_cluster(port=0, slots=2).address
    try:
        with pytest.raises(UserError, match="2 of its 2 slots"):
            results(actors=3, cluster=address)
        assert results(actors=2, cluster=address) == results()
    finally:
        stop_cluster(address)


@pytest.mark.parametrize("method", ["loact", "lore"])
def test_sharing_out_a_bank_changes_nothing(pole, monkeypatch, method):
    settings = {"method": method, "m": 4500, "max_episodes": 1, "horizon": 5}
    alone = pole(**settings).results
    monkeypatch.setattr("parl_apps.rollout.pool._InProcessPool.size", 2)
    assert pole(**settings).results == alone


def test_sigma_is_the_noise_of_training_unless_it_is_given():
    def sigmas(obs_noise, **given):
        recipe = untrained("dqn", POLE, obs_noise=obs_noise)
        return ProofPlan.make(CertifySettings.parse({"method": "gre", **given}), recipe).settings.sigma

    assert [sigmas(0.4), sigmas(0.4, sigma=0.01), sigmas(0)] == [(0.4,), (0.01,), (0.01,)]


def test_several_sigmas_share_one_certificate_and_one_board(pole):
    certificate = pole(method="loact", max_episodes=1, sigma=(0.001, 0.05))
    assert certificate.statement == certificate.results[1].statement
    assert read_certificate(certificate.folder) == certificate
    tags = {tag for row in read_metrics(certificate.folder) for tag in row}
    assert tags >= {"certified_share/sigma_0.001", "certified_share/sigma_0.05"}


@pytest.mark.parametrize(
    ("policy", "settings", "message"),
    [
        ("heuristic", {"env": "paddle"}, "use --method gre"),
        ("random", {"env": "paddle", "method": "gre", "attack": True}, "has none"),
        ("random", {"env": "gym:Blackjack-v1", "method": "gre"}, "--score-range LOW HIGH"),
        ("random", {"env": POLE, "method": "gre", "m": 9, "score_range": "0 5"}, "outside the range 0 to 5"),
        ("random", {"load_checkpoint": "other"}, "keep one"),
        ("random", {"q_range": "2 1"}, "the lower one first"),
        ("random", {"method": "gre", "smoothing": "vote"}, "lore and loact only"),
    ],
)
def test_mistakes_are_named_and_leave_no_folder(policy, settings, message, tmp_path):
    with pytest.raises(UserError, match=message):
        prove(policy, CertifySettings.parse(settings), tmp_path / "new", None)
    assert not (tmp_path / "new").exists()


def test_lore_refuses_a_game_that_it_cannot_restore():
    with pytest.raises(UserError, match="save and restore"):
        ProofPlan.make(CertifySettings.parse({}), untrained("dqn", "gym:FrozenLake-v1"))


def test_words_round_down():
    assert [at_most(x, 3) for x in (0.012399, -1.2301, 2.2999999881, 200)] == [
        "0.0123",
        "-1.24",
        "2.3",
        "200",
    ]


def test_format_1_stays_readable(tmp_path):
    stored = Path(__file__).with_name("certificate-format-1.json")
    certificate = read_certificate(stored)
    (result,) = certificate.results
    assert (certificate.method, certificate.confidence, certificate.game.horizon) == ("lore", 0.95, 10)
    assert [result.certified_at(size) for size in (0, result.curve[0].epsilon, 99)] == [10, 9, 8]
    (tmp_path / "certificate.json").write_text(
        json.dumps(json.loads(stored.read_text()) | {"format_version": 4})
    )
    with pytest.raises(UserError, match="upgrade"):
        read_certificate(tmp_path)
