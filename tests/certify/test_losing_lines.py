"""What becomes of the lines that beat a policy: they are scored, shown, recorded and learned from."""

from contextlib import closing

import numpy as np
import pytest

from parl_apps import api
from parl_apps.adversaries.losing_lines import KnownLosses
from parl_apps.certify.run import prove
from parl_apps.certify.settings import CertifySettings
from parl_apps.errors import UserError
from parl_apps.policies.evaluate import EvalSettings, evaluation
from parl_apps.report import replay
from parl_apps.training.actor import Actor, RoundRequest
from parl_apps.training.plan import Plan
from parl_apps.training.resume import resume
from parl_apps.training.train import train
from tests.short_runs import SHORT, what_was_learned


@pytest.fixture(scope="module")
def proof(tmp_path_factory):
    """Its folder, and its lost starts."""
    settings = CertifySettings.parse({"method": "actions", "m": 6, "budget": 2, "max_nodes": 20_000})
    certificate = prove("zoo:3m", settings, tmp_path_factory.mktemp("lines") / "proof", None)
    lost = [start for start in certificate.stated.starts if start.outcome == "lost"]
    assert len(lost) > 1 and any(start.forced for start in lost)
    return str(certificate.folder), lost


def test_a_certificate_plays_the_plain_policy_and_loses_its_lines(proof):
    folder, lost = proof
    assert api.evaluate(folder, episodes=8) == api.evaluate("zoo:3m", episodes=8)
    under_lines = api.evaluate("zoo:3m", losing_lines=folder)
    assert (under_lines["episodes"], under_lines["win_rate"]) == (len(lost), 0)
    assert api.evaluate("random", env="battle:3m", losing_lines=folder, episodes=2)["episodes"] == 2


@pytest.mark.parametrize("changed", [{}, {"opponent": "kite"}, {"max_episode_steps": 30}])
def test_lines_from_another_game_are_not_passed_off_as_losing(proof, caplog, changed):
    chosen = {"losing_lines": proof[0], **changed}
    EvalSettings.parse(chosen).open("zoo:3m")
    assert caplog.text.count("where they may not") == bool(changed)
    caplog.clear()
    plan = Plan.new("qmix", None, {"env": "battle:3m", "actors": 0, **chosen})
    KnownLosses.checked_bytes(plan.task, plan.settings, plan.spec)
    assert ("where they may not" in caplog.text) == bool(changed)


def test_a_recording_holds_the_forced_actions(proof, tmp_path):
    folder, lost = proof
    with np.load(api.record(folder, losing_lines=folder, output=tmp_path / "lost.npz")) as arrays:
        assert arrays["seeds"].tolist() == [start.seed for start in lost]
        ends = arrays["lengths"].cumsum()[:-1]
        parts = (np.split(arrays[name], ends) for name in ("attacks", "actions"))
        for start, attack_TN, action_TN in zip(lost, *parts, strict=True):
            assert [(t, n, action_TN[t, n]) for t, n in np.argwhere(attack_TN).tolist()] == start.forced


def test_replay_shows_a_certificate_s_lines_unless_a_seed_is_given(proof, tmp_path, monkeypatch):
    (folder, lost), pages = proof, []
    monkeypatch.setattr(replay, "as_html", lambda sides, notes: pages.append((sides, notes)) or b"")
    number = next(number for number, start in enumerate(lost, 1) if start.forced)
    api.replay(folder, episode=number, output=tmp_path / "lost.html")
    api.replay(folder, episode=1, episodes=1, seed=0, output=tmp_path / "plain.html")
    marked = [
        [moment.step for moment in side.episodes[0].kept[0].moments if moment.marks] for (side,), _ in pages
    ]
    assert marked == [sorted({at for at, _, _ in lost[number - 1].forced}), []]
    assert "losing lines" in pages[0][1][0]


def test_training_plays_the_lines_in_half_of_its_episodes(proof):
    """The certified team, with no exploration, loses them just as the search found."""
    folder, lost = proof
    plan = Plan.new(
        "qmix", None, {"init_from": "zoo:3m", "losing_lines": folder, "actors": 0, "envs_per_actor": 48}
    )
    told = {"losing_lines": KnownLosses(plan.task, plan.settings, plan.spec).briefing()}
    weights = EvalSettings().open("zoo:3m").acting_weights()
    with closing(Actor("qmix", plan.settings, plan.spec)) as actor:
        played = actor(
            RoundRequest(weights, 0, 0, plan.spec.max_steps + 1, 0, None, [], False, told)
        ).trajectory
    options = EvalSettings.parse({"losing_lines": folder})
    lines = [episode.kept[1:] for episode in evaluation(options.open("zoo:3m"), len(lost), 0, keep=_actions)]
    n_lines = 0
    for slot, length in enumerate(played.closing_TE.argmax(axis=0)):
        action_TN = played.action_TEN[:length, slot]
        n_forced = (played.chosen_TEN[:length, slot] != action_TN).sum()
        n_lines += (is_a_line := action_TN.tolist() in lines)
        assert n_forced == (len(lost[lines.index(action_TN.tolist())].forced) if is_a_line else 0)
    assert 12 < n_lines < 36


def _actions(step, slot, action_N):
    return None if action_N is None else action_N.tolist()


def test_a_run_on_losing_lines_resumes_bit_for_bit(proof, tmp_path):
    flags = SHORT["ppo"] | {
        "env": "battle:3m",
        "losing_lines": proof[0],
        "envs_per_actor": 8,
        "round_steps": 3,
    }
    flags |= {"test_steps": 1000, "test_episodes": 1, "final_episodes": 1, "max_episode_steps": 10}
    train("ppo", output=tmp_path / "whole", **flags | {"steps": 150})
    train("ppo", output=tmp_path / "half", **flags | {"steps": 20})
    resume(tmp_path / "half", steps=150)
    assert what_was_learned(tmp_path / "half") == what_was_learned(tmp_path / "whole")


@pytest.mark.parametrize(
    ("policy", "chosen", "words"),
    [
        ("zoo:8m", {}, "are for battle:3m"),
        ("zoo:3m", {"episodes": 7}, "has only"),
        ("zoo:3m", {"losing_lines": "tests/certify/format-3"}, "of --method actions"),
    ],
)
def test_lines_that_do_not_fit_are_refused(proof, policy, chosen, words):
    options = EvalSettings.parse({"losing_lines": proof[0], **chosen})
    with pytest.raises(UserError, match=words):
        options.fitted_to(options.open(policy))
