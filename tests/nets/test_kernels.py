import numpy as np
import pytest
from numba import njit

from parl_apps.nets import workspace
from parl_apps.nets.elementwise import tanh
from parl_apps.nets.matmul import matmul
from parl_apps.nets.transpose import transpose
from parl_apps.runtime.lanes import WIDTH, load, store


def test_tanh_is_accurate_and_keeps_nan():
    x = np.concatenate([np.linspace(-12, 12, 4001), [1e-20, np.inf, -np.inf, np.nan]]).astype(np.float32)

    @njit
    def apply(x, out):
        for i in range(0, x.shape[1], WIDTH):
            store(out, 0, i, tanh(load(x, 0, i)))

    out = np.full((1, len(x) + 1), 7, np.float32)
    apply(x[None], out[:, :-1])
    np.testing.assert_allclose(out[0], [*np.tanh(x), 7], rtol=1e-6)


def test_matmul_is_right_for_any_shape_and_writes_only_its_result():
    rng = np.random.default_rng(0)
    for m, k, n in rng.integers(1, [220, 220, 150], (60, 3)):
        a, b = rng.standard_normal((k, m), np.float32).T, rng.standard_normal((k, n), np.float32)
        bias, framed = rng.standard_normal((1, n), np.float32), np.zeros((m + 8, n + 20), np.float32)
        out = framed[1 : m + 1, 1 : n + 1]
        matmul(a, b, bias, out)
        matmul(a, b, out, out)
        np.testing.assert_allclose(out, bias + 2 * a @ b, atol=3e-4)
        assert np.count_nonzero(framed) == m * n
    with pytest.raises(ValueError, match="shapes"):
        matmul(a, b[1:], bias, out)


@pytest.mark.parametrize("shape", [(1, 40), (15, 16), (16, 16), (64, 64), (37, 50)], ids=str)
def test_transpose_writes_only_its_result(shape):
    x, framed = np.random.default_rng(0).random(shape, "f"), np.zeros((shape[1] + 2, shape[0] + 2), "f")
    transpose(x, framed[1:-1, 1:-1])
    assert np.array_equal(framed, np.pad(x.T, 1))


def test_large_memory_is_used_again_only_when_nothing_looks_at_it(monkeypatch):
    monkeypatch.setattr(workspace, "_LARGE", 100)
    monkeypatch.setattr(workspace, "_spare", [])
    corner = workspace.empty(20, 20)[:1].T
    address, held = corner.ctypes.data, workspace.empty(20, 20)
    assert not np.shares_memory(corner, held)
    del corner
    assert len(workspace._spare) == 1
    assert workspace.empty(21, 20).ctypes.data == address
    larger = workspace.empty(100, 100)
    assert larger.shape == (100, 100) and not workspace._spare
