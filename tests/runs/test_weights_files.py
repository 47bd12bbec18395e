import io
import json
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

from parl_apps.errors import UserError
from parl_apps.runs import weights_files
from parl_apps.runs.weights_files import read_arrays, torch_bytes

ARRAYS = {"0.weight": np.arange(6, dtype=np.float32).reshape(2, 3), "0.bias": np.float32([1, -1])}


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "frame_900000_reward90.2"


def assert_holds_the_arrays(path):
    np.testing.assert_equal(read_arrays(path), ARRAYS)


def save_sb3(path, policy_kwargs):
    path.write_bytes(torch_bytes(ARRAYS))
    policy = path.read_bytes()
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("policy.pth", policy)
        archive.writestr("data", json.dumps({"policy_kwargs": policy_kwargs}))


def test_npz_and_safetensors_are_told_by_content(path):
    with path.open("wb") as file:
        np.savez_compressed(file, **ARRAYS)
    assert_holds_the_arrays(path)
    path.write_bytes(safetensors.numpy.save(ARRAYS))
    assert_holds_the_arrays(path)


@pytest.mark.parametrize("zipped", [True, False])
@pytest.mark.parametrize("device", ["cpu", "cuda:0"])
def test_torch_files_of_both_formats_from_either_device(torch, path, monkeypatch, zipped, device):
    monkeypatch.setattr(torch.serialization, "location_tag", lambda storage: device)
    state = {name: torch.tensor(array) for name, array in ARRAYS.items()}
    with path.open("wb") as file:
        torch.save(state, file, _use_new_zipfile_serialization=zipped)
    assert device.encode() in path.read_bytes()
    assert_holds_the_arrays(path)


def test_a_state_dict_inside_a_training_checkpoint(torch, path):
    torch.save({"epoch": 3, "state_dict": {k: torch.tensor(v).bfloat16() for k, v in ARRAYS.items()}}, path)
    assert_holds_the_arrays(path)


def test_sb3_zips_are_read_unless_their_network_differs(torch, path):
    save_sb3(path, {"activation_fn": "<class 'torch.nn.modules.activation.ReLU'>"})
    assert_holds_the_arrays(path)
    save_sb3(path, {"activation_fn": "<class 'torch.nn.modules.activation.LeakyReLU'>"})
    with pytest.raises(UserError, match="LeakyReLU"):
        read_arrays(path)


def test_a_real_sb3_zip(torch, shared):
    assert read_arrays(shared / "checkpoints/sb3-CartPole-v1.zip")["q_net.q_net.0.weight"].shape == (256, 4)


class Touches:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_pickled_code_never_runs(torch, path, tmp_path):
    torch.save({"weight": Touches(tmp_path / "ran")}, path)
    with pytest.raises(UserError, match="state_dict"):
        read_arrays(path)
    with path.open("wb") as file:
        np.savez(file, weight=np.array([Touches(tmp_path / "ran")]))
    with pytest.raises(UserError):
        read_arrays(path)
    assert not (tmp_path / "ran").exists()


def test_the_limit_holds_packed_unpacked_and_expanded(torch, path, monkeypatch):
    monkeypatch.setattr(weights_files, "MAX_WEIGHTS_BYTES", 100_000)
    packed, expanded = io.BytesIO(), io.BytesIO()
    np.savez_compressed(packed, weight=np.zeros(100_000))
    torch.save({"weight": torch.zeros(1).expand(10**6, 10**6)}, expanded)
    for content in (bytes(100_001), packed.getvalue(), expanded.getvalue()):
        path.write_bytes(content)
        with pytest.raises(UserError, match="over the limit"):
            read_arrays(path)


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"", "not a weights file"), (b"version https://git-lfs", "not a weights file"), (b"PK\3\4", "damaged")],
)
def test_other_files_name_their_fault(path, content, message):
    path.write_bytes(content)
    with pytest.raises(UserError, match=message):
        read_arrays(path)


def test_without_torch_the_message_names_the_extra(path, monkeypatch):
    path.write_bytes(b"\x80\x02")
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(UserError, match="-m pip install torch"):
        read_arrays(path)
