import json

import pytest

from parl_apps import doctor
from parl_apps.cli.main import main
from parl_apps.runtime.backend import paddle


def findings(capsys):
    return {finding["name"]: finding for finding in json.loads(capsys.readouterr().out)["findings"]}


def test_optional_gaps_name_their_mend_and_are_no_failure(capsys, monkeypatch, tmp_path):
    installed = doctor._version
    monkeypatch.setattr(doctor, "_version", lambda name: None if name == "torch" else installed(name))
    monkeypatch.setenv("SC2PATH", str(tmp_path))
    assert main(["doctor", "--device", "cpu", "--json"]) == 0
    found = findings(capsys)
    assert [found[name]["state"] for name in ("Paddle", "PARL", "Device", "xparl")] == ["ok"] * 4
    assert found["smac:"]["state"] == found["PyTorch files"]["state"] == "absent"
    assert found["PyTorch files"]["detail"].endswith("-m pip install torch")


def test_two_builds_of_paddle_are_a_failure(capsys, monkeypatch):
    monkeypatch.setattr(doctor, "_version", lambda name: "1.0")
    assert main(["doctor"]) == 1
    assert "broken  Paddle         its CPU and GPU builds" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("owner", "operation", "named"),
    [
        (paddle.nn.functional, "conv2d", "a convolution"),
        (paddle, "matmul", "a matrix product"),
        (paddle.linalg, "eigh", "eigh"),
    ],
)
def test_a_device_that_answers_wrongly_is_a_failure(monkeypatch, owner, operation, named):
    monkeypatch.setattr(owner, operation, lambda *tensors: paddle.zeros([1]))
    found = next(finding for finding in doctor.doctor("cpu") if finding.name == "Device")
    assert found.state == "broken" and f"the CPU gets {named} wrong" in found.detail
