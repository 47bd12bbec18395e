"""PyMARL's, PyMARL2's and EPyMARL's files."""

import json
import logging

import pytest

from parl_apps.config.presets import resolve, shipped_presets
from parl_apps.errors import UserError
from parl_apps.runs.files import MAX_JSON_BYTES
from parl_apps.tasks.base.lookup import find_task
from parl_apps.training.chosen import chosen_values

QMIX = find_task("qmix")


def settings_of(config, **flags):
    return resolve(QMIX, chosen_values(QMIX, config, flags).values).model_dump()


@pytest.fixture
def read(tmp_path):
    def read(content, **flags):
        path = tmp_path / ("config.json" if isinstance(content, dict) else "theirs.yaml")
        path.write_text(json.dumps(content, indent="\t") if isinstance(content, dict) else content)
        return settings_of(path, **flags)

    return read


def test_what_a_file_leaves_out_is_their_default_and_not_our_preset(read):
    settings = read("action_selector: epsilon_greedy\nt_max: 1000\nepsilon_anneal_time: 500\n")
    assert settings == settings_of("qmix-pymarl", steps=1000, exploration_steps=500)
    assert read("learner: nq_learner\nt_max: 10050000")["replay_buffer_size"] == 32
    assert read("q_lambda: False") == settings_of("qmix-pymarl2")
    assert read("learner: q_learner")["hypernet_layers"] == 1


def test_no_preset_tunes_what_a_file_of_theirs_leaves_out(tmp_path):
    (tmp_path / "theirs.yaml").write_text("t_max: 1000")
    decided = chosen_values(QMIX, tmp_path / "theirs.yaml", {}).values.keys()
    beside_learning = {"env", "success_threshold", "final_episodes", "env_steps_per_update"}
    for name in shipped_presets():
        if name.startswith("qmix") and name != "qmix-offline":  # PyMARL learns from no dataset
            assert chosen_values(QMIX, name, {}).values.keys() - decided <= beside_learning, name


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("runner: Parallel\nbatch_size_run: 8\ntarget_update_interval: 100", {"update_target_interval": 13}),
        ("target_update_interval_or_tau: 0.01", {"update_target_interval": 1, "target_tau": 0.01}),
        ("hidden_dim: 128\nbatch_size: 8", {"rnn_hidden_dim": 128, "memory_warmup_size": 8}),
        ("T-Max: 1e6\r\n\r\nMixer:  # none\r\nDouble_Q: no\r\n", {"steps": 10**6, "mixer": "none"}),
        ("t_max: 5\nt_max: 5\nactors: 0\nenv: battle:8m", {"steps": 5, "actors": 0, "env": "battle:8m"}),
        ("t_max: 5\nenv_steps_per_update: 7", {"env_steps_per_update": 7, "episodes_per_update": None}),
        (
            {"env": "sc2", "env_args": {"map_name": "MMM2", "reward_sparse": True, "seed": None}, "seed": 9},
            {"env": "smac:MMM2", "reward_sparse": True, "seed": 9, "continuing_episode": False},
        ),
        (
            {"env": "gymma", "env_args": {"key": "pz-mpe-simple-spread-v3", "time_limit": 25, "N": 4}}
            | {"hidden_dim": 64},
            {"env": "pettingzoo:mpe2.simple_spread_v3", "max_episode_steps": 25, "env_args": {"N": 4}}
            | {"reward_scalarisation": "sum", "state_last_action": True},
        ),
    ],
)
def test_keys_become_settings(read, content, expected):
    assert read(content).items() >= expected.items()


def test_flags_win_and_the_account_is_whole(read, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("parl_apps"), "propagate", True)
    config = {
        "env": "sc2",
        "env_args": {"map_name": "8m", "reward_win": 50},
        "t_max": 9,
        "use_tensorboard": 1,
    }
    with caplog.at_level(logging.INFO, "parl_apps"):
        settings = read(config, env="battle:8m", batch_size="4")
    assert settings.items() >= {"env": "battle:8m", "reward_win": 50, "memory_warmup_size": 4}.items()
    for words in ("PyMARL's", "t_max -> steps=9", "by flags: env, batch_size", "here: use_tensorboard"):
        assert words in caplog.text


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("learner: coma_learner", "cannot honour learner: coma_learner"),
        ("use_per: True\nq_lambda: True", "use_per: true .* q_lambda: true"),
        ("mac: non_shared_mac", "mac: non_shared_mac"),
        ("optim_eps: 0.01", "optim_eps: 0.01 .here it can only be 1e-05"),
        ("standardise_returns: True", "standardise_returns"),
        ("learner: q_learner\ntd_lambda: 0.6", "q_learner ignores it"),
        ("t_max: 5\nmy_loss_weight: 2", "my_loss_weight: 2"),
        ("t_max: 5\nepsilon_anneal_tme: 2", "did you mean 'epsilon_anneal_time'"),
        ("batch_size_run: many", "batch_size_run must be a number"),
        ({"env": "sc2", "env_args": {"step_mul": 4}}, "env_args.step_mul: 4"),
        ({"env": "sc2", "env_args": {"sight": 4}}, "env_args.sight: 4"),
        ({"env": "stag_hunt", "t_max": 5}, "choose one with --env"),
        ({"t_max": 5, "checkpoint_path": "results/models/x"}, "--init-from"),
        ({"t_max": 5, "name": "x" * MAX_JSON_BYTES}, "over the limit of 1 MiB"),
    ],
)
def test_what_cannot_be_honoured_is_named(read, content, message):
    with pytest.raises(UserError, match=message):
        read(content)


def test_smacv2_s_observability_keys_are_taken_in_its_scenarios_alone(read):
    harder = {"prob_obs_enemy": 0.5, "action_mask": False}
    theirs = {"env": "sc2wrapped", "env_args": {"map_name": "10gen_zerg", **harder}}
    assert read(theirs, env="battle:zerg_5_vs_5").items() >= harder.items()
    with pytest.raises(UserError, match=r"prob_obs_enemy: 0\.5"):
        read(theirs, env="battle:3m")


@pytest.mark.parametrize("key", ["old:Game-v2", None])
def test_a_python_game_s_arguments_hold_for_the_one_that_a_flag_names(read, key):
    file = {"env": "gymma", "env_args": {"key": key, "time_limit": 25, "size": 3}}
    settings = read(file, env="pettingzoo:new")
    assert (settings["max_episode_steps"], settings["env_args"]) == (25, {"size": 3})


def test_a_key_that_is_also_ours_does_not_make_a_file_theirs(read):
    assert read("buffer_size: 4000") == settings_of(None, replay_buffer_size=4000)


def test_our_second_names_may_stand_in_their_file(read):
    assert read("learner: q_learner\nmixer: vdn\ntraining_steps: 7")["steps"] == 7


@pytest.mark.parametrize("task", ["ppo", "qmix"])
def test_their_ppo_is_refused_with_the_page_that_translates_it(tmp_path, task):
    (tmp_path / "mappo.yaml").write_text("learner: ppo_learner\nmini_epochs: 8")
    with pytest.raises(UserError, match=r"cannot honour learner: ppo_learner.*docs/migrating\.md"):
        chosen_values(find_task(task), tmp_path / "mappo.yaml", {})


def test_a_bare_map_name_is_answered_with_both_games():
    with pytest.raises(UserError, match=r"battle:2s3z .* smac:2s3z"):
        settings_of(None, env="2s3z")
