"""Every layout gives the same episodes, and a bad file is refused by its array and the cause."""

import sys
import zipfile
from dataclasses import replace

import numpy as np
import pytest

from parl_apps import api
from parl_apps.envs.lookup import describe
from parl_apps.envs.settings import GameSettings
from parl_apps.errors import UserError
from parl_apps.replay.dataset import reading
from parl_apps.replay.dataset.reading import Dataset
from parl_apps.replay.episodes import FixedEpisodes

COUNT, LIMIT = 7, 24


@pytest.fixture(scope="module")
def spec():
    return describe(GameSettings(env="battle:3m", max_episode_steps=LIMIT))


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    path = tmp_path_factory.mktemp("dataset") / "random.npz"
    api.record("random", env="battle:3m", episodes=COUNT, max_episode_steps=LIMIT, output=path)
    with np.load(path) as file:
        assert file["terminated"].any() and file["truncated"].any()
        return dict(file)


def saved(tmp_path, arrays):
    np.savez(tmp_path / "set.npz", **{name: array for name, array in arrays.items() if array is not None})
    return Dataset(str(tmp_path / "set.npz"))


def padded(recorded):
    """As PyMARL's batches, which ODIS saves."""
    ends = np.cumsum(recorded["lengths"])

    def spread(rows, final=None):
        whole = np.zeros((COUNT, LIMIT + 1, *rows.shape[1:]), rows.dtype)
        for episode, steps in enumerate(np.split(rows, ends[:-1])):
            whole[episode, : len(steps)] = steps
            whole[episode, len(steps)] = 0 if final is None else final[episode]
        return whole

    return {
        "obs": spread(recorded["observations"], recorded["final_observations"]),
        "state": spread(recorded["state"], recorded["final_state"]),
        "avail_actions": spread(recorded["masks"], recorded["final_masks"]).astype(np.int32),
        "actions": spread(recorded["actions"])[..., None],
        "reward": spread(recorded["rewards"].mean(axis=1, keepdims=True)),
        "terminated": spread(recorded["terminated"])[..., None].astype(np.uint8),
        "filled": spread(np.ones((ends[-1], 1), int), np.ones(COUNT)),
    }


def everything_in(dataset, spec, n_slots=3):
    """As a learner gets it, from a buffer of just the measured size."""
    facts = dataset.measured(spec)
    buffer = FixedEpisodes(spec, n_slots, capacity=facts.episodes, max_bytes=facts.packed_bytes)
    for trajectory in dataset.rounds(spec, n_slots):
        buffer.add(trajectory)
    assert len(buffer) == COUNT
    return buffer.sample(COUNT, np.random.default_rng(0))


def assert_alike(batch, other):
    for name, array in vars(batch).items():
        np.testing.assert_allclose(array, getattr(other, name), rtol=1e-6, err_msg=name)


def test_a_recording_reaches_the_learner_whole(tmp_path, recorded, spec):
    dataset = saved(tmp_path, recorded)
    # Read one at a time, episodes keep their order. Side by side, the shortest is stored first.
    batch, facts = everything_in(dataset, spec, 1), dataset.measured(spec)
    for name in ("obs_RNO", "action_RN", "reward_R", "acted_R"):
        together = getattr(everything_in(dataset, spec), name)
        np.testing.assert_array_equal(np.sort(together, axis=0), np.sort(getattr(batch, name), axis=0))
    order = np.argsort(batch.episode_R, kind="stable")
    acted, last = order[batch.acted_R[order]], order[~batch.acted_R[order]]
    for ours, theirs in {"obs_RNO": "observations", "state_RS": "state", "mask_RNA": "masks"}.items():
        np.testing.assert_array_equal(getattr(batch, ours)[acted], recorded[theirs])
        was_cut_B = recorded["truncated"][np.cumsum(recorded["lengths"]) - 1]
        np.testing.assert_array_equal(getattr(batch, ours)[last], recorded[f"final_{theirs}"][was_cut_B])
    np.testing.assert_array_equal(batch.action_RN[acted], recorded["actions"])
    np.testing.assert_allclose(batch.reward_R[acted], recorded["rewards"][:, 0], rtol=1e-6)
    assert facts.steps == len(acted) and facts.mean_return == pytest.approx(recorded["returns"].mean())
    assert facts.packed_bytes < recorded["observations"].nbytes + recorded["state"].nbytes


def test_pymarls_layout_gives_the_same_episodes(tmp_path, recorded, spec):
    ours = everything_in(saved(tmp_path, recorded), spec)
    assert_alike(everything_in(saved(tmp_path, padded(recorded)), spec), ours)


def test_so_does_a_folder_of_odis_parts(tmp_path, recorded, spec):
    h5py = pytest.importorskip("h5py")
    for number, episodes in enumerate([slice(5), slice(5, None)]):
        with h5py.File(tmp_path / f"part_{number}.h5", "w") as file:
            for name, array in padded(recorded).items():
                part = array[episodes]
                file.create_dataset(name, data=part, compression="gzip", chunks=(2, 4, *part.shape[2:]))
    ours = everything_in(saved(tmp_path, recorded), spec)
    assert_alike(everything_in(Dataset(str(tmp_path)), spec), ours)

    with h5py.File(tmp_path / "part_1.h5", "a") as file:
        del file["state"]
        file["state"] = h5py.ExternalLink("part_0.h5", "state")
    with pytest.raises(UserError, match=r"part_1\.h5: the array state is a link"):
        Dataset(str(tmp_path)).measured(spec)
    with h5py.File(tmp_path / "part_0.h5") as file:
        header = h5py.h5o.get_info(file["reward"].id).addr
    with (tmp_path / "part_0.h5").open("r+b") as file:
        file.seek(header)
        file.write(b"\xff")
    with pytest.raises(UserError, match=r"part_0\.h5: the array reward is damaged"):
        Dataset(str(tmp_path)).measured(spec)
    (tmp_path / "part_0.h5").unlink()
    with pytest.raises(UserError, match=r"lacks part_0\.h5"):
        Dataset(str(tmp_path))


def test_an_h5_file_names_its_extra(tmp_path, spec, monkeypatch):
    monkeypatch.setitem(sys.modules, "h5py", None)
    (tmp_path / "set.h5").write_bytes(b"\x89HDF\r\n\x1a\n")
    with pytest.raises(UserError, match="pip install h5py"):
        Dataset(str(tmp_path / "set.h5")).measured(spec)


def first_is(value):
    def changed(array):
        array = array.astype(np.result_type(array, value))
        array.flat[0] = value
        return array

    return changed


@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        ("rewards", first_is(np.nan), "NaN or an infinite number in episode 0"),
        ("observations", first_is(np.float64(1e300)), "NaN or an infinite number in episode 0"),
        ("observations", lambda array: array[..., 1:], "battle:3m needs"),
        ("observations", np.asfortranarray, "Fortran"),
        ("state", lambda array: array[1:], "the episodes need"),
        ("state", lambda array: array.astype(object), "pickled objects"),
        ("actions", first_is(9), "agent 0 take action 9 at step 0 of episode 0"),
        ("actions", first_is(0), "not available"),
        ("actions", first_is(0.5), "must hold whole numbers"),
        ("masks", first_is(2), "other than 0 and 1"),
        ("terminated", first_is(True), "before its last step"),
        ("lengths", first_is(0), "0 steps"),
        ("lengths", first_is(LIMIT + 1), "--max-episode-steps"),
        ("lengths", lambda array: array[:0], "1 to 10,000,000 episodes"),
        ("final_masks", lambda array: None, "lists what a dataset holds"),
        ("info", lambda array: np.array("[]"), "does not name a game"),
    ],
)
def test_a_bad_array_is_named_with_the_cause(tmp_path, recorded, spec, name, change, cause):
    dataset = saved(tmp_path, recorded | {name: change(recorded[name])})
    with pytest.raises(UserError, match=f"the array {name}.*{cause}"):
        dataset.game()
        dataset.measured(spec)


def test_damaged_bytes_are_refused(tmp_path, recorded, spec):
    dataset = saved(tmp_path, recorded)
    whole = dataset.path.read_bytes()
    with zipfile.ZipFile(dataset.path) as archive:
        at = archive.getinfo("observations.npy").header_offset + 1000
    shape = str(recorded["observations"].shape).encode()
    for content, cause in [
        (whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :], "the array observations is damaged"),
        (whole.replace(shape, shape.replace(b"30", b"90")), "the array observations is damaged"),
        (whole[:-100], "damaged or cut short"),
        (b"", "neither an .npz nor an HDF5 file"),
    ]:
        dataset.path.write_bytes(content)
        with pytest.raises(UserError, match=cause):
            dataset.measured(spec)


def test_what_memory_cannot_hold_is_refused(tmp_path, recorded, spec, monkeypatch):
    dataset = saved(tmp_path, recorded)
    room = dataset.measured(spec).packed_bytes - 1
    monkeypatch.setattr(reading, "available_bytes", lambda: room)
    with pytest.raises(UserError, match="the array observations is too large"):
        dataset.measured(replace(spec, title="not measured yet"))
