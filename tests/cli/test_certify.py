import json

import numpy as np
import pytest
from PIL import Image

from parl_apps.certify import demo
from parl_apps.cli.main import main


def test_the_bare_command_trains_certifies_draws_and_says_what_it_proved(tmp_path, monkeypatch, capsys):
    brief = {"steps": 2000, "memory_warmup_size": 500}
    monkeypatch.setattr(demo, "_PADDLE_TRAINING", demo._PADDLE_TRAINING | brief)
    flags = f"--m 200 --horizon 8 --sigma 0.05 0.1 --attack --capture-video True --output {tmp_path}"
    assert main(["certify", *flags.split()]) == 0
    printed = capsys.readouterr().out
    stored = json.loads((tmp_path / "certificate.json").read_text())
    assert stored["statement"] in printed
    assert "With 95% confidence" in stored["statement"]
    assert "  sigma 0.05 " in printed and "  sigma 0.1 " in printed
    assert stored["policy"]["source"] == str(tmp_path / "policy")
    assert np.ptp(Image.open(tmp_path / "certificate.png")) > 0
    assert Image.open(tmp_path / "episode.gif").n_frames > 1


def test_crops_flags_on_someone_elses_agent_with_negative_rewards(shared, tmp_path, capsys):
    pytest.importorskip("torch")
    flags = (
        f"--gym-id Acrobot-v1 --load-checkpoint {shared}/checkpoints/sb3-Acrobot-v1.zip --dqn-type sb3 "
        "--restrict-actions 0 --m 100 --sigma 0.03 --conf-bound 0.01 --max-episodes 10 "
        f"--max-frames-per-episode 4 --seed 1 --json --output {tmp_path}"
    )
    assert main(["certify", *flags.split()]) == 0
    certificate = json.loads(capsys.readouterr().out)
    assert certificate == json.loads((tmp_path / "certificate.json").read_text())
    assert certificate["confidence"] == 0.99
    assert certificate["results"][0]["curves"] == {"worst_return": [{"epsilon": None, "value": -4}]}


def test_a_certificate_of_nothing_says_so_and_is_still_drawn(tmp_path, capsys):
    flags = f"random --env paddle --method gre --max-seconds 1e-9 --output {tmp_path}"
    assert main(["certify", *flags.split()]) == 0
    assert "Nothing was proved at sigma 0.01; work stopped early" in capsys.readouterr().out
    assert (tmp_path / "certificate.png").is_file()
