import os
import pickle
import subprocess
import sys

import numpy as np
import pytest

from parl_apps.replay.packing import packed, unpacked
from parl_apps.replay.trajectory import Trajectory
from tests.short_runs import REPOSITORY

VALUES = np.array([0, 0, 0, 1, 1, -0.0, 0.5, -1, np.nan, np.inf, 1e-42], np.float32)


def test_a_run_of_values_is_two_words_of_flags_and_the_rest():
    words = packed(np.array([1, 0, 0.5, 1] + [0] * 27 + [2, 1], np.float32))
    assert words.tolist() == [0b1001, 2**31 + 0b100, 0x3F000000, 0x40000000, 1, 0]


@pytest.mark.parametrize("size", [1, 15, 16, 17, 32, 33, 1000])
def test_every_bit_comes_back(size):
    array = np.random.default_rng(size).choice(VALUES, size)
    assert unpacked(packed(array), array.shape).tobytes() == array.tobytes()


def test_a_processor_without_wide_vectors_packs_alike(tmp_path):
    array = np.random.default_rng(0).choice(VALUES, 1001)
    program = (
        "import sys, numpy as np; from parl_apps.replay.packing import packed, unpacked;"
        "words = packed(np.frombuffer(sys.stdin.buffer.read(), 'f4').copy());"
        "sys.stdout.buffer.write(words.tobytes() + unpacked(words, (1001,)).tobytes())"
    )
    plain = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": "", "NUMBA_CACHE_DIR": str(tmp_path)}
    printed = subprocess.check_output(
        [sys.executable, "-c", program], input=array.tobytes(), env=os.environ | plain, cwd=REPOSITORY
    )
    assert printed == packed(array).tobytes() + array.tobytes()


def test_a_large_trajectory_travels_small_and_whole():
    obs = np.random.default_rng(0).choice(VALUES[:7], (8, 16, 4, 100))
    flags = np.zeros((8, 16), bool)
    sent = Trajectory(obs, obs[:, :, 0], flags, flags, flags, flags, flags, flags, extras={"log_prob": flags})
    message = pickle.dumps(sent)
    assert len(message) < 0.7 * obs.nbytes
    np.testing.assert_equal(vars(pickle.loads(message)), vars(sent))
