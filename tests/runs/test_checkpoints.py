import errno

import numpy as np
import pytest

from parl_apps.errors import UserError
from parl_apps.runs.checkpoints import find_checkpoint, save_checkpoint


def save_three(folder):
    for number in range(3):
        save_checkpoint(
            folder, {"number": number, "nested": [{"array": np.full(4000, number, np.int16)}, None]}
        )
    return sorted(folder.iterdir())


def test_the_newest_state_comes_back_whole_and_two_are_kept(tmp_path):
    assert find_checkpoint(tmp_path)[0] is None
    assert len(save_three(tmp_path)) == 2
    state = find_checkpoint(tmp_path)[0]
    assert (state["number"], state["nested"][1]) == (2, None)
    np.testing.assert_array_equal(state["nested"][0]["array"], np.full(4000, 2, np.int16), strict=True)


@pytest.mark.parametrize(
    "damage",
    [lambda data: b"", lambda data: data[:-40], lambda data: data[:4000] + b"\xff" + data[4001:]],
    ids=["emptied", "cut short", "one byte changed"],
)
def test_a_damaged_checkpoint_is_named_and_the_one_before_is_used(tmp_path, caplog, damage):
    newest = save_three(tmp_path)[-1]
    newest.write_bytes(damage(newest.read_bytes()))
    assert find_checkpoint(tmp_path)[0]["number"] == 1
    assert f"{newest} is damaged" in caplog.text


def test_a_run_is_not_silently_restarted_when_every_checkpoint_is_damaged(tmp_path):
    for path in save_three(tmp_path):
        path.write_bytes(b"junk")
    with pytest.raises(UserError, match="every checkpoint is damaged"):
        find_checkpoint(tmp_path)[0]


def test_a_pickle_inside_a_checkpoint_is_never_loaded(tmp_path):
    class Touches:
        def __reduce__(self):
            return open, (str(tmp_path / "unpickled"), "w")

    np.savez(tmp_path / "state-00000000.npz", index=np.array([Touches()], object))
    with pytest.raises(UserError, match="damaged"):
        find_checkpoint(tmp_path)[0]
    assert not (tmp_path / "unpickled").exists()


def test_a_failed_save_leaves_the_folder_as_it_was(tmp_path, monkeypatch):
    before = save_three(tmp_path)

    def disk_full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("os.fsync", disk_full)
    with pytest.raises(OSError, match="No space"):
        save_checkpoint(tmp_path, {"number": 3})
    assert sorted(tmp_path.iterdir()) == before
