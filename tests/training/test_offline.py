"""Runs on a dataset: what they learn, and that the rest of the product takes them."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from parl_apps import api
from parl_apps.config.trust import trusting
from parl_apps.envs.battle.env import BattleEnv
from parl_apps.errors import UserError
from parl_apps.report.groups import group_runs
from parl_apps.report.records import find_runs
from parl_apps.runs.metrics import read_metrics
from parl_apps.runs.policy_file import PolicyFile
from parl_apps.training.plan import Plan
from parl_apps.training.resume import resume
from parl_apps.training.train import train
from tests.envs.adapters.conventional_games import Duo
from tests.short_runs import REPOSITORY, SHORT, what_was_learned
from tests.training.test_opponents import as_a_new_process, team_in
from tests.training.test_resume import Killed, at_update, kill, save_once_more

TINY = {"updates": 9, "test_updates": 4, "batch_size": 4, "rnn_hidden_dim": 8, "optimizer": "adam"}
TINY |= {"test_episodes": 2, "final_episodes": 2, "agent": "flat"}


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    path = tmp_path_factory.mktemp("data") / "random.npz"
    return str(api.record("random", env="battle:3m", episodes=40, max_episode_steps=12, output=path))


@pytest.fixture(scope="module")
def runs(tmp_path_factory, dataset):
    folder = tmp_path_factory.mktemp("runs")
    for method in ("bc", "cql", "icq", "none"):
        train("qmix", output=folder / method, dataset=dataset, offline=method, **TINY)
    return folder


def test_it_counts_updates_plays_only_to_evaluate_and_keeps_its_last_policy(tmp_path, dataset, monkeypatch):
    resets, reset, told = [], BattleEnv.reset, []

    def counted(self, which_E, seed_E):
        resets.append(int(which_E.sum()))
        return reset(self, which_E, seed_E)

    monkeypatch.setattr(BattleEnv, "reset", counted)
    flags = TINY | {"progress": lambda done, total, note: told.append((done, total))}
    monkeypatch.setattr(api, "add_pictures", lambda summary: summary)
    summary = api.train("qmix", output=tmp_path, dataset=dataset, **flags)
    assert [(row["updates"], row["env_steps"]) for row in read_metrics(tmp_path)] == [
        (n, 0) for n in (0, 4, 8, 9)
    ]
    assert {(done, 9) for done in range(10)} <= set(told)
    assert sum(resets) == 2 * (4 + 1)
    assert summary["data"]["episodes"] == 40 and summary["final"]["mean_length"] <= 12
    weights = what_was_learned(tmp_path)[0]
    assert all(array == weights["latest", name] for (_, name), array in weights.items())


def test_a_recorded_opponent_is_not_replaced_by_what_lies_in_its_place(tmp_path):
    team, path = team_in(tmp_path), tmp_path / "data.npz"
    api.record("random", env="battle:3m", opponent=team, episodes=4, max_episode_steps=2, output=path)
    flags = TINY | {"dataset": str(path)}
    recorded = Plan.new("qmix", None, flags).settings.facts.opponents
    other = PolicyFile.read(Path(team))
    replace(other, weights={name: 2 * array for name, array in other.weights.items()}).write(Path(team))
    as_a_new_process()
    with pytest.raises(UserError, match="has changed or gone"):
        Plan.new("qmix", None, flags)
    assert Plan.new("qmix", None, flags | {"opponent": team}).settings.facts.opponents != recorded


@pytest.mark.parametrize("method", ["cql", "icq"])
def test_a_killed_run_resumes_to_the_same_bits(method, tmp_path, dataset, runs):
    with pytest.MonkeyPatch.context() as patch, pytest.raises(Killed):
        save_once_more(patch, 5)
        at_update(patch, 7, kill)
        train("qmix", output=tmp_path, dataset=dataset, offline=method, **TINY)
    resume(tmp_path)
    assert what_was_learned(tmp_path) == what_was_learned(runs / method)


@pytest.mark.parametrize("first", [4, 6])
def test_an_extended_run_equals_a_longer_one_and_needs_the_same_data(first, tmp_path, dataset, runs):
    copy, run = shutil.copy(dataset, tmp_path / "copy.npz"), tmp_path / "run"
    train("qmix", output=run, dataset=str(copy), offline="cql", **TINY | {"updates": first})
    with pytest.raises(UserError, match="give --updates"):
        resume(run, steps=100)
    with copy.open("ab") as file:
        file.write(b"more")
    with pytest.raises(UserError, match="has changed since the run began"):
        resume(run, updates=9)
    copy.unlink()
    with pytest.raises(UserError, match="has moved or gone"):
        resume(run, updates=9)
    shutil.copy(dataset, copy)
    resume(run, updates=9)
    assert what_was_learned(run) == what_was_learned(runs / "cql")


@pytest.mark.parametrize("method", ["bc", "cql", "icq"])
def test_init_from_goes_on_online(method, tmp_path, runs):
    flags = SHORT["qmix"] | {"steps": 100, "rnn_hidden_dim": 8, "keep_policies": True}
    summary = train("qmix", output=tmp_path, init_from=str(runs / method), **flags)
    assert summary["env_steps"] >= 100 and "data" not in summary
    policies = map(api.load_policy, (runs / method, tmp_path / "checkpoints" / "at-0.safetensors"))
    scores = [(policy.act(np.ones((3, 30))), policy.scores())[1] for policy in policies]
    np.testing.assert_array_equal(*scores)


def test_a_report_counts_updates_and_keeps_datasets_apart(tmp_path, runs):
    other = api.record(
        "random", env="battle:3m", episodes=4, max_episode_steps=12, output=tmp_path / "random.npz"
    )
    train("qmix", output=tmp_path / "other", dataset=str(other), offline="bc", **TINY)
    first, second = group_runs(find_runs([runs, tmp_path], pytest.fail), [], pytest.fail)
    assert first.name.endswith("learned from random.npz") and second.name.endswith("dataset version 2")
    assert {name.split()[0] for name in first.runs} == {"BC", "VDN", "VDN+CQL", "VDN+ICQ"}
    assert first.all_runs[0].curve(first.axis, "win_rate")[0].tolist() == [0, 4, 8, 9]


def test_a_sweep_has_a_cell_for_each_dataset_and_method(tmp_path, dataset):
    shutil.copy(dataset, tmp_path / "a.npz"), shutil.copy(dataset, tmp_path / "b.npz")
    games = [{"env": "battle:3m", "dataset": ["a.npz", "b.npz"]}]
    content = {"algorithms": {"qmix": {"offline": ["bc", "cql"]}}, "games": games, "seeds": [0]}
    (tmp_path / "sweep.yaml").write_text(json.dumps(content))
    cells = api.sweep(tmp_path / "sweep.yaml", tmp_path / "out", check=True)["unfinished"]
    assert len(set(cells)) == 4 and sum("dataset=a.npz" in cell for cell in cells) == 2
    alike = {"algorithms": {"qmix": {"mixer": "vdn"}, "vdn": {}}}
    (tmp_path / "sweep.yaml").write_text(json.dumps(content | alike))
    with pytest.raises(UserError, match="QMIX and VDN are the same run"):
        api.sweep(tmp_path / "sweep.yaml", tmp_path / "out", check=True)


def test_a_policy_of_logits_is_exported_and_shown_as_one(tmp_path, runs):
    api.export(runs / "icq", format="pymarl", output=tmp_path / "agent.npz")
    assert api.evaluate(tmp_path / "agent.npz", env="battle:3m", max_episode_steps=12, episodes=2) == (
        api.evaluate(runs / "icq", episodes=2)
    )
    page = api.replay(runs / "bc", output=tmp_path / "page.html", episodes=1)
    assert "its scores are not values" in page.read_text()


def test_own_networks_and_mixers_are_taken(tmp_path, dataset):
    own = {"mixer": "examples.own_mixer:AttentionMixer", "agent": "entity", "updates": 2}
    train("qmix", output=tmp_path, dataset=dataset, offline="icq", **TINY | own)
    assert np.isfinite(read_metrics(tmp_path)[-1]["train_imitation"])


def test_a_recording_of_the_first_release_names_its_game():
    settings = Plan.new(
        "qmix", None, {"dataset": str(REPOSITORY / "tests/policies/recording-format-1.npz")}
    ).settings
    assert (settings.env, settings.max_episode_steps, settings.facts.data.steps) == ("battle:3m", 3, 6)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ({"env": "battle:2s3z"}, "the array info says that it was recorded on battle:3m"),
        ({"reward_win": 1}, "the array rewards was recorded with --reward-win 200"),
        ({"max_episode_steps": 5}, "the array lengths"),
        ({"steps": 100}, "--steps has no effect with --dataset"),
        ({"offline": "bc", "gamma": 0.5}, "--gamma has no effect with --offline bc"),
        ({"offline": "icq", "conservatism": 1}, "--conservatism has no effect with --offline icq"),
        ({"dataset": None, "offline": "bc"}, "--offline has no effect without --dataset"),
        ({"algorithm": "examples.own_loss:OptimisticQMIX"}, "subclass of api.QMIX; give --offline none"),
        ({"dataset": None, "algorithm": api.ICQ}, "give --dataset and --offline icq"),
        ({"dataset": "absent.npz"}, "no file or folder"),
    ],
)
def test_a_mistake_is_refused_before_any_file_is_made(flags, cause, tmp_path, dataset):
    with pytest.raises(UserError, match=cause):
        train("qmix", output=tmp_path / "run", **{"dataset": dataset} | flags)
    assert not (tmp_path / "run").exists()


def test_a_map_is_known_by_its_content_and_brings_its_recorded_options(tmp_path):
    def written(name, unit):
        sides = {"allies": [{"unit": unit, "at": [9, 16]}], "enemies": [{"unit": unit, "at": [23, 16]}]}
        (tmp_path / name).write_text(json.dumps(sides))
        return f"battle:{tmp_path / name}"

    def recorded(name, env):
        path = api.record("random", env=env, episodes=1, max_episode_steps=3, output=tmp_path / name)
        return lambda **flags: Plan.new("qmix", None, {"dataset": str(path), **flags}).settings

    assert recorded("3m.npz", "battle:3m")(env="battle:3M").max_episode_steps == 3
    settings = recorded("own.npz", written("map.yaml", "marine"))
    assert settings(env=written("renamed.yaml", "marine")).max_episode_steps == 3
    with pytest.raises(UserError, match="as that file was then; drop --env"):
        settings(env=written("map.yaml", "hydralisk"))
    assert settings().facts.map_content["allies"][0]["unit"] == "marine"


class Paying(Duo):
    def __init__(self, pay):
        self.pay = pay


def test_other_arguments_make_another_game(tmp_path):
    game = {"env": Paying, "env_args": {"pay": 2}}
    path = api.record("random", **game, episodes=1, output=tmp_path / "set.npz")
    with pytest.raises(UserError, match="drop --env-args"), trusting(True):
        Plan.new("qmix", None, game | {"dataset": str(path), "env_args": {"pay": 3}})


def test_a_file_that_names_no_game_needs_one(tmp_path, dataset):
    with np.load(dataset) as file:
        np.savez(tmp_path / "bare.npz", **{name: file[name] for name in file if name != "format_version"})
    with pytest.raises(UserError, match="add --env"):
        Plan.new("qmix", None, {"dataset": str(tmp_path / "bare.npz")})
