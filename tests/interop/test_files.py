import argparse
import contextlib
import io
import itertools
import json
import pickle
import random
import struct
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

from parl_apps.errors import UserError
from parl_apps.interop.files import read_weights
from parl_apps.interop.pymarl.checkpoint import torch_bytes

ARRAYS = {"0.weight": np.arange(6, dtype=np.float32).reshape(2, 3), "0.bias": np.float32([1, -1])}


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "frame_900000_reward90.2"


def read_arrays(path):
    return read_weights(path).arrays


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


def test_a_type_that_numpy_lacks_is_not_called_damage(path):
    header = b'{"w":{"dtype":"BF16","shape":[1],"data_offsets":[0,2]}}'
    path.write_bytes(len(header).to_bytes(8, "little") + header + bytes(2))
    with pytest.raises(UserError, match="type 'BF16'; save them as float32"):
        read_weights(path)


def test_paddle_s_bfloat16_is_widened(path):
    from parl_apps.runtime.backend import paddle

    state = {name: paddle.to_tensor(array.T).astype("bfloat16") for name, array in ARRAYS.items()}
    for content in (state, {"model": state}):
        paddle.save(content, str(path))
        assert_holds_the_arrays(path)


@pytest.mark.parametrize("protocol", [2, 4, 5])
def test_an_array_keeps_the_order_of_its_axes(path, protocol):
    whole = np.arange(24.0).reshape(2, 3, 4)
    arrays = {str(axes): whole.transpose(axes) for axes in itertools.permutations(range(3))}
    path.write_bytes(pickle.dumps(arrays, protocol))
    np.testing.assert_equal(read_arrays(path), arrays)


def test_an_sb3_zip_within_another_is_not_unpacked(torch, path):
    save_sb3(path, {})
    inner = path.read_bytes()
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("policy.pth", inner)
    with pytest.raises(UserError, match="a zip of something else"):
        read_weights(path)


@pytest.mark.parametrize("zipped", [True, False])
def test_views_parameters_and_nests_are_read_as_pytorch_reads_them(torch, path, monkeypatch, zipped):
    whole = torch.arange(24.0).reshape(4, 6)
    tensors = {"turned": whole.T, "part": whole[1:, ::2], "half": whole.half(), "count": torch.tensor(7)}
    tensors["parameter"] = torch.nn.Parameter(whole.double())
    optimiser = {"state": {0: {"exp_avg": whole}}, "param_groups": [{"lr": 1.0}]}
    content = {
        "net": tensors,
        "optimizer": optimiser,
        "args": argparse.Namespace(lr=1),
        "best": np.float32(1),
    }
    with path.open("wb") as file:
        torch.save(content, file, _use_new_zipfile_serialization=zipped)
    expected = {f"net.{name}": tensor.detach().numpy() for name, tensor in tensors.items()}
    monkeypatch.setitem(sys.modules, "torch", None)
    np.testing.assert_equal(read_arrays(path), expected)


@pytest.mark.parametrize("protocol", [2, 4])
def test_paddle_s_files_are_turned_to_pytorch_s_layout(path, protocol):
    from parl_apps.runtime.backend import paddle

    layers = paddle.nn.Sequential(paddle.nn.Linear(3, 2))
    layers.set_state_dict({name: array.T for name, array in ARRAYS.items()})
    for content in (layers.state_dict(), {"model": layers.state_dict(), "steps": 5}):
        paddle.save(content, str(path), protocol=protocol)
        assert_holds_the_arrays(path)
        assert read_weights(path).kind == "Paddle"


def parl_1_bytes(*arrays):
    described = [(bytes([8, 5, *(n for side in a.shape for n in (16, side))]), a) for a in arrays]
    return b"".join(struct.pack("<16xi", len(d)) + d + a.astype("<f4").tobytes() for d, a in described)


def test_parl_1_s_nameless_layers_come_after_their_targets(path):
    rng = np.random.default_rng(0)
    online = [rng.random(shape, np.float32) for shape in [5, 2, 6, 1, (3, 5), (5, 2), (5, 6), (6, 1)]]
    path.write_bytes(parl_1_bytes(*(array + 1 for array in online), *online))
    arrays = read_arrays(path)
    assert [name.partition(".")[0] for name in arrays][::2] == ["fc1", "fc2", "critic3", "critic4"]
    np.testing.assert_equal([arrays["fc2.weight"].T, arrays["fc2.bias"]], [online[5], online[1]])
    path.write_bytes(parl_1_bytes(online[0], online[4], online[1], online[5]))
    with pytest.raises(UserError, match="Paddle's static format"):
        read_arrays(path)


def test_what_is_not_a_state_dict_is_named(torch, path):
    layer = torch.nn.Linear(2, 2)
    for content, message in [
        (layer, "a whole torch.nn.modules.linear.Linear"),
        ({"state": {}, "param_groups": []}, "an optimiser's state"),
        ({"scores": [1.0, 2.0]}, "no arrays, but a dict of ..scores"),
    ]:
        torch.save(content, path)
        with pytest.raises(UserError, match=message):
            read_arrays(path)


def test_any_damage_gives_arrays_or_a_refusal(torch, path):
    rng = random.Random(0)
    for whole in (torch_bytes(ARRAYS), pickle.dumps(ARRAYS), parl_1_bytes(np.ones(2), np.ones((3, 2)))):
        for _ in range(100):
            content, place = bytearray(whole), rng.randrange(len(whole))
            content[place] = rng.randrange(256)
            path.write_bytes(content)
            with contextlib.suppress(UserError):
                assert all(isinstance(array, np.ndarray) for array in read_arrays(path).values())
            path.write_bytes(whole[:place])
            with pytest.raises(UserError):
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
    path.write_bytes(pickle.dumps({"hook": Touches(tmp_path / "ran"), **ARRAYS}))
    assert_holds_the_arrays(path)
    with path.open("wb") as file:
        np.savez(file, weight=np.array([Touches(tmp_path / "ran")]))
    with pytest.raises(UserError):
        read_arrays(path)
    assert not (tmp_path / "ran").exists()


def test_the_limit_holds_packed_unpacked_and_expanded(torch, path, monkeypatch):
    monkeypatch.setattr("parl_apps.interop.weights.file.MAX_WEIGHTS_BYTES", 100_000)
    packed, expanded = io.BytesIO(), io.BytesIO()
    np.savez_compressed(packed, weight=np.zeros(100_000))
    torch.save({"weight": torch.zeros(1).expand(10**6, 10**6)}, expanded)
    for content in (bytes(100_001), packed.getvalue(), expanded.getvalue()):
        path.write_bytes(content)
        with pytest.raises(UserError, match="over the limit"):
            read_arrays(path)


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"", "it is empty"), (b"version https://git-lfs", "git lfs pull"), (b"PK\3\4", "damaged")],
)
def test_other_files_name_their_fault(path, content, message):
    path.write_bytes(content)
    with pytest.raises(UserError, match=message):
        read_arrays(path)


def test_only_writing_needs_torch(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(UserError, match="-m pip install torch"):
        torch_bytes(ARRAYS)
