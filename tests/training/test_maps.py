"""One run on several maps, and all that is done with it afterwards."""

import json
import re
from dataclasses import replace

import numpy as np
import pytest

from parl_apps import api
from parl_apps.api import UserError, nets, paddle, parl
from parl_apps.envs.lookup import describe
from parl_apps.envs.settings import GameSettings
from parl_apps.experiments.sweep_file import read_sweep
from parl_apps.runs.episode_log import read_episodes
from parl_apps.runs.metrics import read_metrics
from parl_apps.runs.policy_file import PolicyFile
from parl_apps.training.maps import next_map
from parl_apps.training.plan import Plan
from parl_apps.training.resume import resume
from parl_apps.training.train import train
from tests.nets.test_any_map import in_sight
from tests.report.made_up_runs import grouped, write_run
from tests.short_runs import SHORT, what_was_learned
from tests.training.test_resume import Killed, at_update, save_once_more

MAPS = "battle:1m,3m,2m_vs_1z"
QMIX = SHORT["qmix"] | {"steps": 900, "memory_warmup_size": 2, "env_steps_per_update": 40}
SETTINGS = {"qmix": QMIX, "ppo": SHORT["ppo"] | {"steps": 300, "test_steps": 150}}


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("maps")
    for task, settings in SETTINGS.items():
        train(task, output=folder / task, env=MAPS, **settings)
    return folder


def weights(run):
    return PolicyFile.read(run / "checkpoints" / "latest.safetensors").weights


@pytest.mark.parametrize("task", SETTINGS)
def test_a_killed_run_resumes_bit_for_bit(task, runs, tmp_path, monkeypatch, caplog):
    def kill():
        raise Killed

    with monkeypatch.context() as patch, pytest.raises(Killed):
        save_once_more(patch, 7)
        at_update(patch, 11, kill)
        train(task, output=tmp_path, env=MAPS, **SETTINGS[task])
    resume(tmp_path)
    assert what_was_learned(tmp_path) == what_was_learned(runs / task)
    assert "cannot resume" not in caplog.text


@pytest.mark.parametrize(("task", "network"), [("qmix", "agent"), ("ppo", "actor.policies.0.network")])
def test_every_map_teaches_the_one_set_of_weights(task, network, runs):
    """Only the last map has a zealot. The rows of the unit types start at zero."""
    marine_K, zealot_K, unmet_K = weights(runs / task)[f"{network}.enemies.layer.weight"][7:10]
    assert min(abs(marine_K).max(), abs(zealot_K).max()) > 1e-3 > 100 * abs(unmet_K).max()
    assert set(read_episodes(runs / task)["map"]) == {0, 1, 2}


def test_each_map_is_scored_as_it_would_be_alone(runs):
    together, alone = (api.evaluate(runs / "qmix", episodes=6, **env) for env in ({}, {"env": "battle:3m"}))
    by_map = together["by_map"]
    assert list(by_map) == ["1m", "3m", "2m_vs_1z"] and together["episodes"] == 18
    assert by_map["3m"]["mean_length"] == alone["mean_length"] != by_map["1m"]["mean_length"]
    assert together["mean_length"] == pytest.approx(
        np.mean([each["mean_length"] for each in by_map.values()])
    )
    row = read_metrics(runs / "qmix")[-1]
    assert row["eval_reward"] == pytest.approx(np.mean([row[f"map/{name}/reward"] for name in by_map]))


def test_a_runs_own_map_keeps_the_runs_limit_on_episodes(runs, tmp_path):
    policy = PolicyFile.read(runs / "qmix" / "checkpoints" / "best.safetensors")
    replace(policy, settings=policy.settings | {"max_episode_steps": 2}).write(
        cut := tmp_path / "cut.safetensors"
    )
    own, other = (api.evaluate(cut, env=f"battle:{name}", episodes=1)["mean_length"] for name in ("3m", "4m"))
    assert own == 2 < other


def test_long_lists_of_maps_get_short_names_of_their_own(tmp_path):
    """The two differ only past the length of a folder's name."""
    games = ["battle:" + ",".join(f"{n}m_vs_{n + 1}m" for n in (*range(1, 20), last)) for last in (20, 21)]
    (file := tmp_path / "plan.yaml").write_text(json.dumps({"algorithms": ["qmix"], "games": games}))
    assert len({cell.folder for cell in read_sweep(file)[0]}) == 2
    for number, game in enumerate(games):
        write_run(tmp_path / str(number), 0.5, env=game, opponent="kite")
    one, other = grouped(tmp_path)[0]
    assert re.fullmatch("battle:20 maps@.{8}, against kite", one.name) and one.name != other.name
    assert one.title in [f"Title of {game}, against kite" for game in games]


def test_a_team_plays_any_map_of_its_units_and_learns_others(runs, tmp_path):
    run = runs / "qmix"
    assert api.evaluate(run, env="battle:7m_vs_8m", episodes=1, opponent=run)["mean_length"] > 1
    with pytest.raises(
        UserError, match=r"never met the stalker of battle:2s3z, and knows only marine, zealot"
    ):
        api.evaluate(run, env="battle:4m,2s3z")
    train("qmix", output=tmp_path, env="battle:1s1z", init_from=run, **QMIX | {"steps": 100, "lr": 1e-9})
    best = PolicyFile.read(run / "checkpoints" / "best.safetensors").weights
    for name, array in weights(tmp_path).items():
        np.testing.assert_allclose(array, best[name], atol=1e-6, err_msg=name)
    assert api.evaluate(tmp_path, env="battle:2s3z,3m", episodes=1)["episodes"] == 2


def test_each_map_is_exported_with_its_own_shapes(runs, tmp_path):
    folder = api.export(runs / "qmix", output=tmp_path / "model", env="battle:1m,4m")
    assert sorted(path.name for path in folder.iterdir()) == ["1m", "4m"]
    player, step = api.load_policy(runs / "qmix", env="battle:4m"), in_sight("4m")[1]
    player.act(step.obs_ENO[0], step.mask_ENA[0])
    input_BI = np.hstack([step.obs_ENO[0], np.zeros((4, 10)), np.eye(4)]).astype("f")
    q_BA, _ = paddle.jit.load(str(folder / "4m" / "policy"))(
        paddle.to_tensor(input_BI), paddle.zeros([4, 16])
    )
    np.testing.assert_allclose(q_BA.numpy(), player.scores(), atol=1e-4)
    with pytest.raises(UserError, match=r"one map at a time; .* --env battle:1m"):
        api.load_policy(runs / "qmix")


def test_maps_get_rounds_by_how_often_they_are_lost():
    spec, owed, played = describe(GameSettings(env="battle:3m,8m")), [], []
    for _ in range(120):
        chosen, owed = next_map(spec, [{"map/3m/win_rate": 1.0, "map/8m/win_rate": 0.0}], owed)
        played.append(chosen)
    assert played.count(0) == 10


class Sized(parl.Model):
    hidden_size = 0

    def __init__(self, spec):
        super().__init__()
        self.layer = nets.Linear(spec.input_size, spec.n_actions)

    def forward(self, inputs, hidden):
        return self.layer(inputs), hidden


def of_units(spec, settings):
    return nets.AnyMapAgent(spec, settings.facts.unit_types, 8)


@pytest.mark.parametrize("task", SETTINGS)
def test_a_users_network_serves_if_its_weights_fit_every_map(task):
    assert Plan.new(task, None, {"env": "battle:2m,3m", "model": of_units, "envs_per_actor": 2}).spec.maps


@pytest.mark.parametrize(
    ("task", "flags", "message"),
    [
        ("qmix", {"model": Sized}, r"layer.weight is \(18, 7\) on battle:1m but \(42, 9\) on battle:3m"),
        ("qmix", {"agent": "entity"}, "--agent entity fits one map's sizes.* give --agent any-map"),
        ("qmix", {"mixer": "qplex"}, "--mixer qplex fits one map's sizes"),
        ("ppo", {"critic": "local"}, "--critic local fits one map's sizes"),
        ("dqn", {"env": "battle:1m,1m_vs_2m"}, "dqn's network fits one map's sizes"),
        ("qmix", {"opponent": "league"}, "needs one map"),
        ("ppo", {"opponent": "rival"}, "rival plays one map"),
        ("qmix", {"opponent": "zoo:3m"}, "does not fit the other army of battle:1m"),
        ("qmix", {"env": "battle:3m, battle:3M_vs_3m"}, "names the map 3m twice"),
        ("qmix", {"env": "battle:3m,"}, "a comma with no map"),
        ("qmix", {"env": "battle:3m,duel.yaml"}, "duel.yaml is a file"),
        ("qmix", {"env": "battle:3m,2s3x"}, "did you mean '2s3z'"),
    ],
)
def test_what_cannot_play_several_maps_is_refused_before_the_run(task, flags, message):
    with pytest.raises(UserError, match=message):
        Plan.new(task, None, {"env": MAPS} | flags)
