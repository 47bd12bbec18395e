"""Policies as a battle's other army: who is drawn, what they do, and which of them fit."""

import json
import shutil
import zlib
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import binomtest

from parl_apps import api
from parl_apps.cli.scores import score_table
from parl_apps.envs.battle.battles import Battles
from parl_apps.envs.battle.maps import map_names
from parl_apps.envs.lookup import make_env
from parl_apps.envs.settings import GameSettings
from parl_apps.errors import RunError, UserError
from parl_apps.policies import zoo
from parl_apps.policies.load import open_policy
from parl_apps.policies.opponents import open_game
from parl_apps.rollout.episodes import each_episode, play_episodes
from parl_apps.runs.policy_file import PolicyFile
from parl_apps.training.train import train
from tests.policies.own_opponents import Idle, Moody, Unseeded
from tests.short_runs import SHORT

MIX = ["zoo:3m", "random", "heuristic", "stock", Moody]


def game_against(opponent, env="battle:3m"):
    return GameSettings.parse({"env": env, "opponent": opponent})


def played(opponent, seeds, n_envs):
    """Each episode's opponent, and a checksum of every state in it."""
    with closing(open_game(game_against(opponent), n_envs)) as env:
        episodes = each_episode(
            *(env, env.heuristic(), seeds, np.random.default_rng(0)),
            n_envs=n_envs,
            keep=lambda step, slot, action: step.state_ES[slot].tobytes(),
        )
        return [(episode.opponent, zlib.crc32(b"".join(episode.kept))) for episode in episodes]


def test_an_episode_depends_on_its_seed_alone(tmp_path):
    seeds = list(range(20))
    alone = played(MIX, seeds, 1)
    assert len({opponent for opponent, _ in alone}) == len(MIX)
    assert played(MIX[::-1], seeds[::-1], 7)[::-1] == alone
    moved = shutil.copy(zoo.team_file("zoo:3m"), tmp_path / "zz.safetensors")
    assert [each for _, each in played([moved, *MIX[1:]], seeds, 20)] == [each for _, each in alone]
    for opponent in MIX:  # In a mix, each plays as it does alone.
        (label,) = game_against(opponent).opponent_labels
        own = [seed for seed in seeds if alone[seed][0] == label]
        assert [each for _, each in played(opponent, own, 3)] == [alone[seed][1] for seed in own]


def test_each_name_is_drawn_equally_often():
    with closing(open_game(game_against("hard random random heuristic"), 4000)) as env:
        drawn = env.reset(np.ones(4000, bool), np.arange(4000, dtype=np.uint64)).opponent_E
    shares = [drawn.count(name) / 4000 for name in ("random", "heuristic")]
    assert shares == pytest.approx([0.5, 0.25], abs=0.03) and len(set(drawn)) > 3


def test_a_network_plays_only_the_slots_that_drew_it(monkeypatch):
    with closing(open_game(game_against("zoo:3m stock"), 16)) as env:
        step, rows = env.reset(np.ones(16, bool), np.arange(16, dtype=np.uint64)), []
        behaviour = next(each for each in env.opponents if each.by_agents)._policy.policy.behaviour
        act = behaviour.act
        monkeypatch.setattr(
            behaviour, "act", lambda step, *rest: rows.append(len(step.obs_ENO)) or act(step, *rest)
        )
        env.step(np.ones((16, 3), int))
    assert rows == [step.opponent_E.count("zoo:3m")] and 0 < rows[0] < 16


def _play_on(env, step, n_steps):
    """Slots end and restart at different steps, so a snapshot finds them at different ages."""
    states = []
    for _ in range(n_steps):
        step = env.step(step.mask_ENA.shape[2] - 1 - step.mask_ENA[..., ::-1].argmax(2))
        states.append(step.state_ES.tobytes())
        step = env.reset(step.done_E, env.battles.battles_E["seed"] + np.uint64(100))
    return states


@pytest.mark.parametrize("opponent", [MIX, Moody()], ids=["a mix", "a built object"])
def test_a_snapshot_plays_on_alike_in_another_game(opponent, caplog):
    game = game_against(opponent)
    first, second = open_game(game, 8), open_game(game, 8)
    step = first.reset(np.ones(8, bool), np.arange(8, dtype=np.uint64))
    _play_on(first, step, 35)
    snapshot = first.snapshot()
    ahead = _play_on(first, first.restore(snapshot), 12)
    assert _play_on(second, second.restore(snapshot), 12) == ahead
    assert _play_on(first, first.restore(snapshot), 12) == ahead and not caplog.text


def test_an_object_that_does_not_repeat_itself_is_found_out(caplog):
    first, second = (open_game(game_against(Unseeded), 2) for _ in range(2))
    _play_on(first, first.reset(np.ones(2, bool), np.arange(2, dtype=np.uint64)), 6)
    second.restore(first.snapshot())
    assert "Unseeded did not play its unfinished battles again as before" in caplog.text


def test_an_opponent_leaves_the_global_generators_as_they_were():
    np.random.seed(3)
    played(Moody, [0], 1)
    assert np.random.rand() == np.random.RandomState(3).rand()


def _against_itself(name):
    """The wins of the first army, and of the second."""
    is_decisive = name not in (
        "1c3s5z",
        "bane_vs_bane",
    )  # Those two teams nearly always draw with themselves.
    policy = f"zoo:{name}" if name in zoo.teams() and is_decisive else "heuristic"
    recipe = open_policy(policy, {"env": f"battle:{name}", "opponent": policy})
    n_envs = max(60, 500 // recipe.spec.n_agents)
    with closing(open_game(recipe.game, n_envs)) as env:
        play_episodes(env, recipe.build(env), range(n_envs), np.random.default_rng(0), n_envs=n_envs)
        return env.battles.battles_E["won"].sum(0).astype(int)


def test_a_policy_wins_half_of_the_decided_battles_against_itself():
    even = [name for name in map_names() if Battles(GameSettings(env=f"battle:{name}"), 1).is_even]
    assert {"3m", "8m", "25m", "2s3z", "3s5z", "1c3s5z", "MMM", "bane_vs_bane", "zerg_5_vs_5"} <= set(even)
    wins = {name: _against_itself(name) for name in even}
    for name, (won, lost) in (wins | {"all": sum(wins.values())}).items():
        assert won + lost > 25 and binomtest(won, won + lost).pvalue > 0.001, (name, won, lost)


def test_the_random_opponent_takes_each_available_action_equally_often():
    with closing(open_game(game_against("random"), 1000)) as env:
        env.reset(np.ones(1000, bool), np.arange(1000, dtype=np.uint64))
        env.step(np.ones((1000, 3), int))
        action_EN = env.battles.action_EU[:, 3:]
    assert np.bincount(action_EN.ravel()) / 3000 == pytest.approx([0, *[0.2] * 5], abs=0.03)
    assert (action_EN[:, 0] == action_EN[:, 1]).mean() == pytest.approx(0.2, abs=0.05)


def test_a_mix_is_scored_for_each_one(tmp_path):
    flags = {"env": "battle:3m", "opponent": ["zoo:3m", Idle], "episodes": 12}
    result = api.evaluate("heuristic", **flags)
    idle, team = result["by_opponent"].values()
    names = list(result["by_opponent"])
    assert names == ["python:tests.policies.own_opponents:Idle", "zoo:3m"] == sorted(result["opponent"])
    assert idle["win_rate"] > team["win_rate"] and idle["episodes"] + team["episodes"] == 12
    assert 12 * result["win_rate"] == pytest.approx(sum(x["win_rate"] * x["episodes"] for x in (idle, team)))
    assert result["game"].endswith(f"against a mix of {names[0]} and zoo:3m")
    assert f"in {team['episodes']} episodes" in score_table(result).splitlines()[-1]
    with np.load(api.record("heuristic", output=tmp_path / "a.npz", **flags)) as file:
        assert file["win_rate"][file["opponents"] == "zoo:3m"].mean() == team["win_rate"]
        assert json.loads(str(file["info"]))["game"] == result["game"]
    plain = api.evaluate("heuristic", env="battle:3m", episodes=1)
    assert plain["game"].endswith("against the stock AI") and plain["opponent"] == ["stock"]
    assert "by_opponent" not in plain


def _through_smac(opponent):
    env = api.StarCraft2Env("3m", seed=0, opponent=opponent)
    env.reset()
    for _ in range(6):
        env.step([1] * 3)
    return env.get_state()


def _through_pettingzoo(opponent):
    env = api.PettingZooEnv("battle:3m", opponent=opponent)
    env.reset(seed=0)
    for _ in range(6):
        env.step(dict.fromkeys(env.agents, 1))
    return env.state()


def _through_gymnasium(opponent):
    envs = api.VectorEnv("battle:3m", 1, opponent=opponent)
    envs.reset(seed=0)
    return [envs.step(np.ones((1, 3), int))[-1]["state"][0] for _ in range(6)][-1]


@pytest.mark.parametrize("state_after", [_through_smac, _through_pettingzoo, _through_gymnasium])
def test_the_public_wrappers_play_the_opponent_that_they_are_given(state_after):
    east = {name: state_after(name)[13] * 28 + 16 for name in ("stock", "hard:line-nearest", "zoo:3m", Idle)}
    assert east["hard:line-nearest"] > east[Idle] + 0.5 > 22
    assert max(east["stock"], east["zoo:3m"]) < east[Idle] - 2


def _map(folder, allies, enemies, allies_x=9):
    sides = (("allies", allies, allies_x), ("enemies", enemies, 32 - allies_x))
    lines = (f"{side}: [{{unit: {unit}, count: {n}, at: [{x}, 16]}}]\n" for side, (n, unit), x in sides)
    (folder / "map.yaml").write_text("".join(lines))
    return f"battle:{folder / 'map.yaml'}"


@pytest.mark.parametrize(
    ("env", "opponent", "words"),
    [
        ("battle:3m", "zoo:2s3z", "trained on battle:2s3z, to play 2 stalkers and 3 zealots against 2 st"),
        (
            "battle:5m_vs_6m",
            "zoo:5m_vs_6m",
            "5 marines against 6 marines, .* play 6 marines against 5 marines",
        ),
        ("hydralisks", "zoo:3m", "3 marines against 3 marines, .* play 3 hydralisks against 3 hydralisks"),
        ("battle:3m", "heuristc", "did you mean heuristic"),
        (
            "battle:3m",
            "league without:kyte",
            "without:kyte leaves nobody out; .* hold-line, kite, lurk, stock",
        ),
        ("battle:3m", "kite without:kite", "leaves out the last opponent"),
        ("battle:3m", [], "at least 1"),
        ("battle:3m", type("Typo", (), {"comand": print}), r"neither a script's command\(battle\) nor"),
        ("smac:3m", "random", "--opponent has no effect on smac:3m"),
    ],
)
def test_an_opponent_that_does_not_fit_is_refused(env, opponent, words, tmp_path):
    env = _map(tmp_path, (3, "hydralisk"), (3, "hydralisk")) if env == "hydralisks" else env
    with pytest.raises(UserError, match=words):
        api.evaluate("random", env=env, opponent=opponent, episodes=1)


def test_a_team_plays_its_own_army_of_an_uneven_map(tmp_path):
    flags = {"env": _map(tmp_path, (6, "marine"), (5, "marine")), "episodes": 20}
    assert api.evaluate("heuristic", opponent="zoo:5m_vs_6m", **flags)["dead_allies"] > 1


def test_a_team_that_would_march_away_from_its_foes_is_refused(tmp_path):
    env = _map(tmp_path, (6, "marine"), (5, "marine"), allies_x=23)
    with pytest.raises(UserError, match=r"its foes to the east, but in .* would see them to the west"):
        api.evaluate("random", env=env, opponent="zoo:5m_vs_6m", episodes=1)


def test_a_team_that_would_take_stalkers_for_zealots_is_refused(tmp_path):
    army = "[{unit: stalker, count: 2, at: [X, 16]}, {unit: zealot, count: 3, at: [X, 16]}]"
    text = f"allies: {army.replace('X', '9')}\nenemies: {army.replace('X', '23')}\n"
    (path := tmp_path / "map.yaml").write_text(text)
    flags = {"env": f"battle:{path}", "opponent": "zoo:2s3z", "episodes": 1, "max_episode_steps": 2}
    with pytest.raises(UserError, match=r"with enemy_type_bits: \[zealot, stalker\], but"):
        api.evaluate("random", **flags)
    path.write_text(f"{text}enemy_type_bits: [zealot, stalker]")
    assert api.evaluate("random", **flags)["opponent"] == ["zoo:2s3z"]


def test_a_script_may_have_a_method_called_act():
    members = {"command": lambda self, battle: self.act(battle), "act": lambda self, battle: 1 / 0}
    with pytest.raises(RunError, match="ZeroDivisionError"):
        api.evaluate("random", env="battle:3m", opponent=type("Actor", (), members), episodes=1)


def test_a_network_of_another_game_is_told_by_its_shapes(tmp_path):
    team = PolicyFile.read(zoo.team_file("zoo:8m"))
    replace(team, settings=team.settings | {"env": "python:maze:Maze"}).write(tmp_path / "a.safetensors")
    with pytest.raises(UserError, match=r"does not fit the other army .* trained on python:maze:Maze"):
        open_game(game_against(tmp_path / "a.safetensors"), 1)


def test_another_projects_file_plays_as_it_does_for_our_side(tmp_path):
    flags = SHORT["qmix"] | {"steps": 100, "agent": "flat", "final_episodes": 1, "test_episodes": 1}
    train("qmix", output=tmp_path / "run", **flags)
    api.export(tmp_path / "run", output=tmp_path / "agent.npz", format="pymarl")
    assert played(tmp_path / "agent.npz", [0, 1], 2) == played(tmp_path / "run", [0, 1], 2)


def test_a_game_that_was_opened_without_its_opponents_does_not_play():
    with pytest.raises(RunError, match="open_game"):
        make_env(game_against("random"), 1).reset(np.ones(1, bool), np.zeros(1, np.uint64))


@pytest.mark.parametrize(
    ("given", "names"),
    [
        ("stock, random", ("stock", "random")),
        ("STOCK 'two words' zoo:3m", ("stock", "two words", "zoo:3m")),
        ("a,b c", ("a", "b", "c")),
        ("it's here, too", ("it's here, too",)),
        (["gone, too", "Python: m:C"], ("gone, too", "python:m:C")),
    ],
)
def test_names_as_people_write_them(given, names, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "it's here, too").mkdir()
    assert game_against(given).opponent == names
