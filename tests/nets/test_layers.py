"""Each fast layer against its plain form, and the plain forms against Paddle's own layers."""

from contextlib import nullcontext

import numpy as np
import pytest

from parl_apps.api import UserError, nets, paddle
from parl_apps.nets.autograd import gradient_by


def both_forms(layer, arrays, *more):
    """Outputs without and with a tape, then the gradient by every input and parameter."""
    for form in (nullcontext(), nets.plain_forms()):
        inputs = [paddle.to_tensor(array, stop_gradient=False) for array in arrays]
        with form:
            with paddle.no_grad():
                untaped = layer(*inputs, *more)
            output = layer(*inputs, *more)
        loss = (output * paddle.to_tensor(np.random.default_rng(1).standard_normal(output.shape, "f"))).sum()
        wanted = [*inputs, *(p for p in layer.parameters() if not p.stop_gradient)]
        # Earlier backward passes, each for one tensor alone, must leave the tape whole.
        alone = [paddle.grad(loss, [tensor], retain_graph=True)[0] for tensor in (wanted[0], wanted[-1])]
        yield [tensor.numpy() for tensor in (untaped, output, *alone, *paddle.grad(loss, wanted))]


def assert_forms_agree(layer, arrays, *more):
    for ours, plain in zip(*both_forms(layer, arrays, *more), strict=True):
        np.testing.assert_allclose(ours, plain, atol=3e-5 * np.abs(plain).max())


@pytest.mark.parametrize(("n_inputs", "size"), [(64, 64), (5, 37), (130, 1)])
@pytest.mark.parametrize("running", [[1], [3, 2], [40, 40, 33, 7, 7, 1], [400, 390, 250, 7]], ids=str)
def test_the_recurrence(n_inputs, size, running):
    rng = np.random.default_rng(0)
    arrays = (
        2 * rng.standard_normal((sum(running), n_inputs), "f"),
        rng.standard_normal((running[0], size), "f"),
    )
    assert_forms_agree(nets.GRU(n_inputs, size, rng=rng), arrays, np.cumsum([0, *running]))


def test_packed_episodes_are_paddles_cell_on_each_episode_alone():
    rng = np.random.default_rng(0)
    ours, cell = nets.GRU(4, 6, rng=rng), paddle.nn.GRUCell(4, 6)
    cell.set_state_dict(ours.state_dict())
    x = paddle.to_tensor(rng.standard_normal((5, 4), "f"))
    packed = ours(x, paddle.zeros([2, 6]), [0, 2, 4, 5]).numpy()
    for rows in ([0, 2, 4], [1, 3]):
        hidden = paddle.zeros([1, 6])
        for row in rows:
            _, hidden = cell(x[row : row + 1], hidden)
            np.testing.assert_allclose(packed[row], hidden.numpy()[0], atol=1e-5)


@pytest.mark.parametrize("first_row", [None, [0, 2, 5], [0, 2, 4], [1, 3, 5]], ids=str)
def test_rows_that_do_not_match_their_packing_are_refused(first_row):
    with pytest.raises(ValueError, match="first_row_T"):
        nets.GRU(4, 6)(paddle.zeros([5, 4]), paddle.zeros([2, 6]), first_row)


@pytest.mark.parametrize("relu", [False, True])
@pytest.mark.parametrize(
    ("rows", "sizes"),
    [((9,), (7, 3)), ((4, 5), (3, 33, 17, 1)), ((300,), (520, 530, 2)), ((3000,), (70, 90, 2))],
)
def test_dense_layers(rows, sizes, relu):
    rng = np.random.default_rng(0)
    x = [rng.standard_normal((*rows, sizes[0]), "f")]
    stack = nets.MLP(sizes, relu=relu, rng=rng)
    stack.last.bias.set_value(stack.last.bias.abs() + 0.1)
    stack.last.bias.stop_gradient = True
    assert_forms_agree(stack, x)
    assert_forms_agree(nets.Linear(*sizes[:2], relu=relu, rng=rng), x)
    assert (stack(100 * paddle.to_tensor(x[0])).min() >= 0) == relu


def test_a_slice_of_a_tensor_is_read_as_such():
    layer, x = nets.Linear(2, 3), paddle.arange(20, dtype="float32").reshape([5, 4])
    for part in (x[1:, 2:], x.reshape([10, 2])[3:], x[:2].T):
        np.testing.assert_allclose(
            layer(part), part.numpy() @ layer.weight.numpy() + layer.bias.numpy(), atol=1e-4
        )


def test_a_second_derivative_is_refused_and_never_taken_for_zero():
    layer, x = nets.MLP([2, 3, 1]), paddle.to_tensor([[1.0, 2]], stop_gradient=False)
    with pytest.raises((UserError, OSError), match="plain_forms"):
        paddle.grad(layer(x).sum(), x, create_graph=True)


def test_the_softmax_over_available_actions():
    rng = np.random.default_rng(0)
    mask = rng.random((40, 7)) < 0.6
    chosen = np.eye(7, dtype="f")[rng.integers(7, size=40)]

    class Both(paddle.nn.Layer):
        def forward(self, logit):
            given = paddle.to_tensor(np.maximum(mask, chosen)), paddle.to_tensor(chosen)
            return paddle.stack(nets.categorical(logit, *given))

    assert_forms_agree(Both(), [5 * rng.standard_normal((40, 7), "f")])


@pytest.mark.parametrize("shape", [(1, 3), (4, 5, 16), (9, 37), (9000, 64)], ids=str)
def test_layer_norm(shape):
    rng, layer = np.random.default_rng(0), nets.LayerNorm(shape[-1])
    for parameter in layer.parameters():
        parameter.set_value(rng.standard_normal(shape[-1], "f"))
    assert_forms_agree(layer, [2 + rng.standard_normal(shape, "f")])
    assert np.array_equal(layer(paddle.zeros(shape)).numpy(), np.broadcast_to(layer.bias.numpy(), shape))


@pytest.mark.parametrize("kind", [nets.LayerNorm, paddle.nn.LayerNorm])
def test_an_attacks_gradient_takes_in_a_layer_norms_weight(kind):
    layer, x = kind(3, epsilon=0.0), paddle.to_tensor([[-1.0, 0, 1]], stop_gradient=False)
    layer.weight.set_value(np.array([1, 6, 1], "f"))
    expected = np.array([[-2, 4, -2]]) / np.sqrt(2 / 3)
    np.testing.assert_allclose(gradient_by(x, layer(x)[0, 1]), expected, rtol=1e-5)


def test_a_network_that_detaches_its_input_is_told_so():
    x = paddle.to_tensor([[1.0, 2]], stop_gradient=False)
    with pytest.raises(UserError, match="no gradient by its input"):
        gradient_by(x, nets.Linear(2, 1)(x.detach()).sum())
