from pathlib import Path

from parl_apps.runs.checkpoints import find_checkpoint, save_checkpoint
from parl_apps.runs.folder import RunFolder, read_config
from parl_apps.runs.migrations import current_settings
from parl_apps.runs.policy_file import PolicyFile

VERSION_1 = Path(__file__).parents[1] / "training" / "format-1"


def stored_settings(run):
    return [
        read_config(run.config)[1],
        PolicyFile.read(run.best_policy).settings,
        find_checkpoint(run.checkpoints)[0]["settings"],
    ]


def test_a_runs_three_formats_give_the_same_facts():
    for version, rules in ((1, "1"), (2, "2")):
        for settings in stored_settings(RunFolder(VERSION_1.with_name(f"format-{version}") / "qmix")):
            assert list(map(str, settings["facts"]["battle_rules"])) == [rules]
            assert not settings.keys() & {"battle_rules", "map_content", "input_layout", "clip_grad_norm"}


def test_ddpgs_old_keys_come_under_todays_names():
    for settings in stored_settings(RunFolder(VERSION_1 / "ddpg")):
        assert float(settings["min_exploration"]) == 0.15
        assert not settings.keys() & {"eps", "min_eps", "eps_decay", "deterministic"}


def test_todays_files_come_as_they_were_written(tmp_path):
    run, settings = RunFolder(tmp_path), {"env": "gym:Pendulum-v1", "eps": "1"}
    run.checkpoints.mkdir()
    run.write_config("ddpg", settings)
    PolicyFile("ddpg", settings, 0, {}).write(run.best_policy)
    save_checkpoint(run.checkpoints, {"settings": settings})
    assert stored_settings(run) == [settings] * 3


def test_a_python_game_of_version_1_keeps_its_layout_and_gives_ddpg_no_ids():
    settings = current_settings("ddpg", {"env": "pettingzoo:game"}, 1, Path())
    assert (settings["facts"], settings["obs_agent_id"]) == ({"input_layout": 1}, False)


def test_a_stored_side_named_mean_is_renamed_but_a_hand_written_one_is_not(tmp_path):
    stored = (VERSION_1.with_name("format-2") / "ppo" / "config.yaml").read_text()
    for text, name in ((stored, "mean_side"), ("sides: []", "mean")):
        (tmp_path / "config.yaml").write_text(text.replace("sides: []", "sides: [mean, b]"))
        assert read_config(tmp_path / "config.yaml")[1]["sides"] == [name, "b"]


def test_a_noisy_run_of_version_1_is_still_judged_without_noise(tmp_path):
    clean = (VERSION_1 / "dqn" / "config.yaml").read_text()
    for text, implied in ((clean, None), (clean.replace("obs_noise: 0.0", "obs_noise: 0.1"), False)):
        (tmp_path / "config.yaml").write_text(text)
        assert read_config(tmp_path / "config.yaml")[1].get("test_with_noise") is implied
