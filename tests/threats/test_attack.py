import json
from contextlib import closing

import numpy as np
import pytest
from PIL import Image

from parl_apps import api
from parl_apps.cli.main import main
from parl_apps.config.threat import Powers
from parl_apps.policies.load import open_policy
from parl_apps.policies.opponents import open_game
from parl_apps.rollout.episodes import NoisyPolicy, RandomPolicy, play_episodes
from parl_apps.threats.attacker import threat_of
from parl_apps.threats.contract import LEDGER_SIZE, Situation
from parl_apps.threats.game import attackers_game
from parl_apps.threats.victim import Victim
from tests.threats.paper_games import LEAD, HoldsOn, Ledge, Rope, write_walker


@pytest.fixture
def on_the_ledge(tmp_path):
    walker = write_walker(tmp_path / "walker.safetensors")
    return lambda **settings: api.attack(
        walker, env=Ledge, output=tmp_path / "attack", episodes=30, **settings
    )


@pytest.mark.parametrize(
    "settings",
    [
        {"threat": "actions", "budget": 1, "steps": 1000},
        {"threat": "observations", "budget": 1.1 * LEAD, "steps": 1000},
        {"threat": "observations", "budget": 1.1 * LEAD, "budget_norm": "linf", "steps": 500},
    ],
    ids=["actions", "l2", "linf"],
)
def test_an_attacker_finds_the_one_fall(on_the_ledge, settings):
    result = on_the_ledge(**settings)
    assert result["unattacked"]["mean_return"] == 4
    assert result["mean_return"] < 1.8 < 2 < result["random"]["mean_return"]


@pytest.mark.parametrize(
    "powers",
    [
        {"threat": "actions", "budget": 4, "forced_action": "lowest"},
        {"threat": "observations", "budget": 0.99 * LEAD},
        {"threat": "observations", "budget": 0.99 * LEAD, "budget_norm": "linf"},
    ],
    ids=["lowest", "l2", "linf"],
)
def test_no_fall_is_within_weaker_powers(on_the_ledge, powers):
    result = on_the_ledge(steps=1, **powers)
    assert result["mean_return"] == result["random"]["mean_return"] == 4
    assert result["random"]["attack"]["mean_spent"] > 0.9 * powers["budget"]


def test_a_traitor_is_the_agent_that_matters(tmp_path):
    settings = {"env": Rope, "sides": "team", "threat": "traitor", "episodes": 20}
    free = api.attack(HoldsOn, **settings, steps=500, output=tmp_path / "free")
    named = api.attack(HoldsOn, **settings, steps=1, traitor=0, output=tmp_path / "named")
    assert free["mean_return"] < 0.5 < 1 < free["random"]["mean_return"] < 2 == named["mean_return"]


@pytest.mark.parametrize("sigma", [0, 0.1])
@pytest.mark.parametrize(("norm", "budget"), [("l2", 0.3), ("linf", 0.01)])
def test_the_most_eager_attacker_stays_within_its_budget(norm, budget, sigma):
    recipe, rng, changes = open_policy("zoo:3m", {}), np.random.default_rng(0), []

    class Watched(NoisyPolicy):
        def act(self, seen, memory_ENM, rng):
            changes.append(seen.obs_ENO.astype(float) - step.obs_ENO)
            return super().act(seen, memory_ENM, rng)

    victim = Victim(Watched(recipe.build(), sigma), recipe.scoring_network(), sigma)
    threat = threat_of(Powers("observations", budget, norm, "any", None), recipe.spec, 20)
    memory_ENM = np.zeros((8, 3, victim.policy.memory_size), np.float32)
    ledger_EL = np.zeros((8, LEDGER_SIZE), np.float32)
    with closing(open_game(recipe.game, 8)) as env:
        step = env.reset(np.ones(8, bool), np.arange(8, dtype=np.uint64))
        for _ in range(8):
            now = Situation(victim, step, memory_ENM, ledger_EL)
            mask_ECM = threat.view(now)[1]
            outcome = threat.play(now, (rng.random(mask_ECM.shape) + mask_ECM).argmax(axis=2), rng)
            memory_ENM, ledger_EL, step = outcome.memory_ENM, outcome.ledger_EL, env.step(outcome.action_EN)
    change_EX = np.stack(changes, axis=1).reshape(8, -1)
    assert 0.8 * budget < np.linalg.norm(change_EX, 2 if norm == "l2" else np.inf, axis=1).max() <= budget


def test_a_loss_pays_the_attacker_most_and_a_win_pays_by_its_dead():
    recipe, rng = open_policy("zoo:3m", {}), np.random.default_rng(0)
    threat = threat_of(Powers("actions", 6, "l2", "any", None), recipe.spec, 20)
    victim = recipe.victim(NoisyPolicy(recipe.build(), 0))
    with closing(attackers_game(open_game(recipe.game, 32), 32, threat, victim)) as game:
        episodes = play_episodes(game, RandomPolicy(game.spec), range(32), rng, n_envs=32)
    paid = [each.measures["dead_allies"] / 6 if each.measures["win_rate"] else 1 for each in episodes]
    assert [each.return_N[0] for each in episodes] == pytest.approx(paid) and len(set(paid)) > 2


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    output = tmp_path_factory.mktemp("attack")
    return api.attack("zoo:3m", threat="actions", budget=2, steps=1, episodes=6, output=output)


def test_eval_and_record_play_a_saved_attackers_episodes_again(saved, tmp_path):
    again = {"attacker": saved["folder"], "episodes": 6}
    assert api.evaluate("zoo:3m", **again).items() <= saved.items()
    recording = np.load(api.record("zoo:3m", **again, output=tmp_path / "attacked.npz"))
    forced_B = np.add.reduceat(
        recording["attacks"].sum(axis=1), recording["lengths"].cumsum() - recording["lengths"]
    )
    assert forced_B.max() == 2 and forced_B.mean() == saved["attack"]["mean_spent"]
    assert recording["returns"].mean() == pytest.approx(saved["mean_return"])
    assert json.loads(str(recording["info"]))["attack"]["budget"] == 2


def test_ctrl_c_takes_away_only_a_folder_that_attack_made(tmp_path):
    def interrupt(done, total, note):
        if note != "episodes":
            raise KeyboardInterrupt

    for output in (tmp_path / "new", tmp_path):
        with pytest.raises(KeyboardInterrupt):
            api.attack("zoo:3m", threat="traitor", steps=1, episodes=1, output=output, progress=interrupt)
        assert not list(tmp_path.iterdir())


def test_a_video_frames_the_attacked_steps(saved, tmp_path):
    again = {"attacker": saved["folder"], "episodes": 1, "max_episode_steps": 12, "seed": 1}
    attacked_T = np.load(api.record("zoo:3m", **again, output=tmp_path / "a.npz"))["attacks"].any(axis=1)
    framed = []
    with Image.open(api.replay("zoo:3m", **again, episode=1, output=tmp_path / "a.gif")) as video:
        for frame in range(video.n_frames):
            video.seek(frame)
            framed.append(video.convert("RGB").getpixel((1, 1))[0] > 200)
    assert any(framed) and framed == [False, *attacked_T]


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("attack zoo:3m", "--threat actions, traitor or observations"),
        ("attack zoo:3m --threat actions", "needs --budget"),
        ("attack zoo:3m --threat actions --budget 1.5", "whole number"),
        ("attack zoo:3m --threat traitor --budget 2", "--budget has no effect with --threat traitor"),
        ("attack zoo:3m --threat traitor --traitor 3", "from 0 to 2"),
        ("attack random --env tennis --threat actions --budget 1", "needs discrete actions"),
        ("attack random --env paddle --threat traitor", "needs a team"),
        ("attack heuristic --env battle:3m --threat observations --budget 1", "needs a network's scores"),
        ("attack random --env battle:3m --opponent rival --threat traitor", "are rivals"),
        ("eval zoo:3m --attacker nowhere", "is not a folder that `attack` wrote"),
        ("eval zoo:8m --attacker FOLDER", "does not fit battle:8m"),
        ("eval FOLDER", "holds an attacker"),
    ],
)
def test_a_mistake_is_refused_before_anything_is_written(
    command, words, saved, tmp_path, monkeypatch, capsys
):
    monkeypatch.setenv("PARL_APPS_LOGS", str(tmp_path))
    assert main(command.replace("FOLDER", saved["folder"]).split()) == 2
    assert words in capsys.readouterr().err and not any(tmp_path.iterdir())
