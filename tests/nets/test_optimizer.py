import numpy as np
import pytest

from parl_apps.nets.flat_weights import FlatWeights
from parl_apps.nets.optimizer import Optimizer
from parl_apps.nets.weights import load_weights
from parl_apps.runtime.backend import paddle


def layer_of_ones():
    layer = paddle.nn.Linear(3, 1)
    weights = FlatWeights(layer)
    weights.assign(np.ones(4, np.float32))
    return layer, weights


def test_paddle_and_numpy_see_each_others_writes():
    layer, weights = layer_of_ones()
    assert layer(paddle.ones([1, 3])).item() == 4
    load_weights(layer, {"weight": np.full((3, 1), 2, np.float32), "bias": np.zeros(1, np.float32)})
    weights.pull()
    assert weights.values.tolist() == [2, 2, 2, 0]


def test_blending_moves_a_share_of_the_way_and_a_full_copy_repairs_nan():
    (_, source), (_, target) = layer_of_ones(), layer_of_ones()
    target.assign(np.array([5, 5, 5, np.nan]))
    target.blend_towards(source, 0.25)
    assert target.values[0] == 4
    target.blend_towards(source, 1)
    assert target.values.tolist() == [1, 1, 1, 1]


@pytest.mark.parametrize(("kind", "first_step"), [("adam", 1), ("rmsprop", 1e-3 / (1e-4 + 1e-5))])
def test_the_first_step_is_the_one_on_paper(kind, first_step):
    layer, weights = layer_of_ones()
    optimizer = Optimizer(weights, lr=0.01, kind=kind)
    (1e-3 * layer(paddle.ones([1, 3])).sum()).backward()
    optimizer.collect()
    optimizer.step()
    assert weights.values == pytest.approx(1 - 0.01 * first_step, abs=1e-5)


@pytest.mark.parametrize("kind", ["adam", "rmsprop"])
def test_clipped_steps_follow_pytorch(kind):
    torch = pytest.importorskip("torch")
    _, weights = layer_of_ones()
    ours, theirs = Optimizer(weights, 0.01, clip_norm=2, kind=kind), torch.ones(4, requires_grad=True)
    peer = (
        torch.optim.Adam([theirs], 0.01) if kind == "adam" else torch.optim.RMSprop([theirs], 0.01, eps=1e-5)
    )
    for gradient in np.random.default_rng(0).standard_normal((30, 4), np.float32):
        ours.grad[:], theirs.grad = gradient, torch.tensor(gradient)
        assert ours.step() == pytest.approx(float(torch.nn.utils.clip_grad_norm_([theirs], 2)))
        peer.step()
    assert weights.values == pytest.approx(theirs.detach().numpy(), abs=1e-5)
