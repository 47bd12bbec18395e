import json

import pytest

from parl_apps.interop.sacred import read_sacred_run


@pytest.mark.parametrize(("t_max", "has_finished"), [(200, True), (1000, False)])
def test_a_folder_becomes_plain_data(tmp_path, t_max, has_finished):
    config = {"name": "vdn", "env": "sc2", "env_args": {"map_name": "8m"}, "seed": 7, "t_max": t_max}
    info = {"test_battle_won_mean": [0, 0.5, 1], "test_battle_won_mean_T": [0, 100, 200]}
    info |= {"test_return_mean": [2, 20], "test_return_mean_T": [0, 200]}
    (tmp_path / "config.json").write_text(json.dumps(config))
    (tmp_path / "info.json").write_text(json.dumps(info))
    run = read_sacred_run(tmp_path)
    assert (run.method, run.game_title) == ("vdn (PyMARL)", "8m in StarCraft II")
    assert run.settings.items() >= {"env": "smac:8m", "seed": 7, "steps": t_max}.items()
    assert {name: column.tolist() for name, column in run.columns.items()} == {
        "env_steps": [0, 100, 200],
        "eval_win_rate": [0, 0.5, 1],
        "eval_reward": [2, 11, 20],
    }
    assert bool(run.summary) == has_finished
