"""What a page holds. test_viewer_in_browser.py tests what it shows."""

from dataclasses import replace

import numpy as np
import pytest

from parl_apps import api
from parl_apps.envs.contract import Step
from parl_apps.policies.load import open_policy
from parl_apps.replay.trajectory import Trajectory
from parl_apps.report.viewer import page, takes
from parl_apps.report.viewer.reasons import Explainer
from tests.report.viewed import Lamp, page_data, take_of, untrained


def recorded(policy, path, index, **settings):
    with np.load(api.record(policy, output=path, **settings)) as data:
        rows = slice(*np.r_[0, data["lengths"].cumsum()][index : index + 2])
        steps = {name: data[name][rows] for name in ("observations", "state", "masks", "actions", "rewards")}
        return steps | {"won": data.get("win_rate")}


def test_a_page_holds_evals_own_episodes_and_the_lost_among_them(tmp_path):
    settings = {"episodes": 40, "obs_noise": 0.02}
    path = api.replay("zoo:3m", output=tmp_path / "a.html", show=2, beside="random", **settings)
    ours, theirs = page_data(path)["policies"]
    numbers = [episode["number"] for episode in ours["episodes"]]
    real = recorded("zoo:3m", tmp_path / "a.npz", numbers[1] - 1, **settings)
    first_lost = 1 + real["won"].argmin()
    assert numbers == [episode["number"] for episode in theirs["episodes"]] == [1, first_lost]
    assert first_lost > 2
    take = take_of(path, 0, 1)
    np.testing.assert_equal(take["action"], real["actions"])
    np.testing.assert_equal(np.where(real["masks"], take["score"], -np.inf).argmax(2), real["actions"])
    change_TN = np.linalg.norm(take["obs"][:-1] - real["observations"], axis=2)
    np.testing.assert_allclose(take["mark:observation changed, in L2"], change_TN, atol=1e-3)
    np.testing.assert_equal(take["filled"][:-1], real["observations"] != 0)
    np.testing.assert_equal(take_of(path, 1, 1)["pose"][0], take["pose"][0])
    assert "no mixer or critic" in ours["about"]
    assert "team" not in take
    assert not take_of(path, 1, 1).keys() & {"score", "part"}


@pytest.mark.parametrize("name", ["MMM", "terran_5_vs_5"])
def test_the_tables_and_actions_name_the_pieces_that_they_are_about(tmp_path, name):
    take = take_of(api.replay("heuristic", env=f"battle:{name}", episodes=1, output=tmp_path / "a.html"))
    stage, pose_TUF, n_checked = take["stage"], take["pose"], 0
    for agent, tables in enumerate(stage["tables_N"]):
        assert sum(len(table["columns"]) * len(table["rows"]) for table in tables) == take["obs"].shape[2]
        assert (tables[0]["columns"][0] == "in range") != stage["pieces"][agent]["heals"]
        for table in tables[:2]:
            rows = take["obs"][:, agent, table["start"] :][:, : len(table["rows"]) * len(table["columns"])]
            rows = rows.reshape(len(rows), -1, len(table["columns"]))
            gap_TK = pose_TUF[:, table["rows"], 0] - pose_TUF[:, agent, None, 0]
            seen_TK, x_TK = rows.any(axis=2), rows[..., table["columns"].index("x")]
            sight = stage["pieces"][agent]["sight"]
            np.testing.assert_allclose(x_TK[seen_TK], gap_TK[seen_TK] / sight, atol=1e-3)
        for step in np.flatnonzero(pose_TUF[1:, agent, 5] >= 0):
            aimed = stage["actions_N"][agent][int(take["action"][step, agent])]
            n_checked += 1 if aimed == pose_TUF[step + 1, agent, 5] else -4  # a few blows were begun earlier
    assert n_checked > 0


@pytest.mark.parametrize("mixer", ["vdn", "qmix", "none"])
def test_the_teams_value_is_the_mixers(tmp_path, mixer):
    learner = untrained(file := tmp_path / "p.safetensors", "qmix", "battle:3m", mixer=mixer)
    take = take_of(api.replay(file, episodes=1, max_episode_steps=8, output=tmp_path / "a.html"))
    real = recorded(file, tmp_path / "a.npz", 0, episodes=1, max_episode_steps=8)
    q_TN = np.take_along_axis(take["score"], real["actions"][..., None], 2)[..., 0]

    def mixed(q_TN):
        return learner.model.mixer(*map(api.paddle.to_tensor, (q_TN, real["state"]))).numpy()[:, 0]

    if mixer != "none":
        np.testing.assert_allclose(take["team"], mixed(q_TN), atol=1e-5)
    without_the_last = q_TN * np.float32([1, 1, 0])
    share_T = mixed(q_TN) - mixed(without_the_last) if mixer == "qmix" else q_TN[:, 2]
    np.testing.assert_allclose(take["part"][:, 2], share_T, atol=1e-5)


def test_a_critic_remembers_as_in_training_though_steps_are_left_out(tmp_path, monkeypatch):
    monkeypatch.setattr(takes, "MAX_MOMENTS", 6)
    own = {"recurrent": True, "critic": "local", "obs_last_action": False}
    learner = untrained(file := tmp_path / "p.safetensors", "ppo", "battle:3m", **own)
    take = take_of(api.replay(file, episodes=1, max_episode_steps=9, output=tmp_path / "a.html"))
    real, no_TE = (
        recorded(file, tmp_path / "a.npz", 0, episodes=1, max_episode_steps=9),
        np.zeros((9, 1), bool),
    )
    arrays = [real[name][:, None] for name in ("observations", "state", "masks", "actions", "rewards")]
    rows = Trajectory(*arrays, no_TE, no_TE, no_TE)
    following = Trajectory(*(array[-1:] for array in (*arrays, no_TE, no_TE, no_TE)))
    judged = learner.model.critic.judge(replace(rows, following=following), gamma=0, gae_lambda=0)
    assert take["step"].tolist() == [0, 2, 4, 6, 8, 9]
    np.testing.assert_allclose(take["part"], (judged.return_TEN - judged.advantage_TEN)[::2, 0], atol=1e-5)
    np.testing.assert_allclose(take["score"].sum(axis=2), 1, atol=1e-5)
    np.testing.assert_equal(take["reward"], real["rewards"])


def test_tennis_is_valued_by_its_critic(tmp_path):
    learner = untrained(file := tmp_path / "p.safetensors", "ddpg", "tennis", obs_agent_id=False)
    take = take_of(api.replay(file, episodes=1, max_episode_steps=3, output=tmp_path / "a.html"))
    obs_NO, action_NA = map(api.paddle.to_tensor, (take["obs"][2], take["action"][2]))
    np.testing.assert_allclose(
        take["part"][2], learner.model.value(obs_NO, action_NA).numpy().min(1), atol=1e-4
    )
    np.testing.assert_allclose(take["pose"][:, 2, 0], take["obs"][:, 1, -4], rtol=1e-3)  # the ball
    np.testing.assert_allclose(take["pose"][:, :2, 0] * [-1, 1], take["obs"][:, :, -8], rtol=1e-3)


class Meddler:
    """Blinds agent 1, makes agent 0 stop, and says so."""

    def __init__(self, policy):
        self.policy, self.memory_size = policy, policy.memory_size

    def act(self, step: Step, memory_ENM, rng):
        blinded = replace(step, obs_ENO=step.obs_ENO * np.float32([1, 0, 1])[:, None])
        action_EN, memory_ENM = self.policy.act(blinded, memory_ENM, rng)
        action_EN[:, 0] = 1
        return action_EN, memory_ENM

    def marks(self):
        return {"traitor": np.array([[False, False, True]])}


def test_whatever_an_attacker_does_is_marked():
    recipe = open_policy("zoo:3m", {"max_episode_steps": 2})
    (episode,) = takes.play(recipe, Explainer(recipe), Meddler, 1, 0, [1])
    moment = episode.kept[0].moments[0]
    marked = {name: np.flatnonzero(mark_N).tolist() for name, mark_N in moment.marks.items()}
    assert marked == {"observation changed, in L2": [1], "action replaced": [0], "traitor": [2]}
    assert not moment.obs_NO[1].any()


@pytest.mark.parametrize(
    ("settings", "numbers"),
    [
        ({"show": 4}, [1, 2, 3, 4]),
        ({"show": 4, "episodes": 9}, [1, 2, 3, 6]),
        ({"show": 2, "lost": True}, [3, 6]),
        ({"episode": 2, "lost": True}, [6]),
        ({"episode": 5}, [5]),
    ],
)
def test_episodes_are_picked_from_a_game_that_never_repeats_itself(tmp_path, settings, numbers):
    (policy,) = page_data(api.replay("random", env=Lamp, output=tmp_path / "a.html", **settings))["policies"]
    assert [episode["number"] for episode in policy["episodes"]] == numbers


def test_where_nobody_wins_the_lowest_return_is_shown(tmp_path):
    game = {"env": "paddle", "episodes": 12, "max_episode_steps": 20}
    (policy,) = page_data(api.replay("random", output=tmp_path / "a.html", show=1, **game))["policies"]
    with np.load(api.record("random", output=tmp_path / "a.npz", **game)) as data:
        assert [episode["number"] for episode in policy["episodes"]] == [1 + data["returns"].argmin()]


class Dark(Lamp):
    render_mode = None


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"env": Dark}, "cannot be drawn"),
        ({"env": Lamp, "beside": "random", "show": 1}, "began episode 1 otherwise"),
        ({"env": Lamp, "lost": True, "episodes": 2}, "none of the 2 episodes was lost"),
        ({"env": "paddle", "lost": True}, "--lost needs a battle"),
        ({"env": "paddle", "beside": "zoo:3m"}, "--beside: "),
        ({"env": "paddle", "episode": 2, "show": 3}, "--show has no effect with --episode"),
        ({"env": "paddle", "beside": "random", "output": "a.gif"}, "ends in .html"),
        ({"env": "paddle", "episodes": 1}, "over the limit"),
    ],
)
def test_a_page_that_cannot_be_made_is_refused(tmp_path, monkeypatch, settings, message):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(page, "MAX_PAGE_BYTES", 100)
    with pytest.raises(api.UserError, match=message):
        api.replay("random", **{"output": "a.html"} | settings)
    assert not list(tmp_path.iterdir())


def test_both_policies_meet_the_opponent_that_the_episode_drew(tmp_path):
    game = {"opponent": ["stock", "heuristic"], "episodes": 6, "max_episode_steps": 2}
    path = api.replay("zoo:3m", beside="random", output=tmp_path / "a.html", **game)
    ours, theirs = (
        [each["opponent"] for each in policy["episodes"]] for policy in page_data(path)["policies"]
    )
    assert ours == theirs
    assert set(ours) == {"stock", "heuristic"}
    assert "against a mix of heuristic and stock" in path.read_text()
