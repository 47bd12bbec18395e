"""The large layers against their plain forms, which a GPU runs."""

from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import pytest

from parl_apps.api import UserError, nets, paddle
from parl_apps.config.schema import TrainSettings
from parl_apps.nets import autograd, threads
from parl_apps.nets.heads import Heads, gated_sum
from parl_apps.nets.inputs import Inputs
from tests.nets.test_layers import assert_forms_agree
from tests.tasks.probes import BATTLE, episodes

NO_HEALERS = replace(BATTLE, entities=replace(BATTLE.entities, healer_columns=()))
AGENTS = {
    "flat": (BATTLE, True, lambda spec, rng: nets.RecurrentAgent(spec.input_size, 37, spec.n_actions, rng)),
    "many actions": (BATTLE, True, lambda spec, rng: nets.RecurrentAgent(spec.input_size, 16, 41, rng)),
    "entity": (BATTLE, True, lambda spec, rng: nets.EntityAgent(spec, 32, rng)),
    "no healers": (NO_HEALERS, False, lambda spec, rng: nets.EntityAgent(spec, 37, rng)),
    "no GRU": (BATTLE, False, lambda spec, rng: nets.EntityAgent(spec, 5, rng, recurrent=False)),
}


@pytest.fixture
def kernel_calls(monkeypatch):
    calls, apply = [], autograd._Call.apply
    monkeypatch.setattr(autograd._Call, "apply", lambda *given: calls.append(given[0]) or apply(*given))
    return calls


@pytest.mark.parametrize("running", [[1], [40, 40, 33, 7, 7, 1]], ids=str)
@pytest.mark.parametrize("used", ["one action", "all actions", "hidden", "both"])
@pytest.mark.parametrize("name", AGENTS)
def test_an_agent_network(name, used, running, monkeypatch, kernel_calls):
    monkeypatch.setattr(threads, "LEAST_WORK", 2**18)
    (spec, last_action, build), rng = AGENTS[name], np.random.default_rng(0)
    inputs, batch = Inputs(spec, last_action, True), episodes(spec, running, rng)
    agent, first_row_T = build(inputs.for_network, rng), 3 * batch.first_row_T
    for parameter in agent.parameters():
        parameter.set_value(3 * parameter)
    # Shuffled, since a layer must not count on whole teams.
    rows_BI = rng.permutation(inputs.rows(batch.obs_RNO, batch.action_RN))
    for before, first, end in zip(first_row_T, first_row_T[1:], first_row_T[2:], strict=False):
        still = np.flatnonzero(rng.random(end - first) < 0.5)  # as a dead agent's, or all but the id
        rows_BI[first + still] = rows_BI[before + still]
        rows_BI[first + still[::4], -2:] = rows_BI[first + still[::4], :-3:-1]
    input_BI = paddle.to_tensor(rows_BI)
    start = paddle.to_tensor(
        rng.standard_normal((first_row_T[1], agent.hidden_size), "f"), stop_gradient=False
    )

    def results():
        with paddle.no_grad():
            untaped = agent(input_BI, start, first_row_T)
        q_BA, hidden_BH = agent(input_BI, start, first_row_T)
        taken_B = nets.chosen(q_BA, paddle.arange(len(q_BA)) % q_BA.shape[1])
        outputs = {
            "one action": [taken_B],
            "all actions": [q_BA],
            "hidden": [hidden_BH],
            "both": [q_BA, hidden_BH],
        }
        loss = sum(output.sin().sum() for output in outputs[used])
        wanted = [start, *agent.parameters()]
        paddle.grad(loss, wanted, retain_graph=True, allow_unused=True)  # must leave the tape whole
        grads = paddle.grad(loss, wanted, allow_unused=True)
        return [np.zeros(1) if x is None else x.numpy() for x in (*untaped, q_BA, hidden_BH, *grads)]

    ours = results()
    assert len(kernel_calls) == (2 if isinstance(agent, nets.RecurrentAgent) else 4)
    with nets.plain_forms():
        for found, plain in zip(ours, results(), strict=True):
            np.testing.assert_allclose(found - plain, 0, atol=3e-4 * np.abs(plain).max())


@pytest.mark.parametrize("n_rows", [4, 100])
def test_a_step_of_arrays_is_the_forward_pass_or_none(n_rows):
    rng = np.random.default_rng(0)
    agent, arrays = (
        nets.RecurrentAgent(5, 20, 3, rng),
        (rng.random((n_rows, 5), "f"), rng.random((n_rows, 20), "f")),
    )
    expected = [x.numpy() for x in agent(*map(paddle.to_tensor, arrays))]
    np.testing.assert_equal(agent.step_arrays(*arrays), expected)
    assert agent.step_arrays(arrays[0], arrays[1][:3]) is None
    assert agent.step_arrays(arrays[0], arrays[1].astype(float)) is None
    agent.fc2.register_forward_post_hook(lambda *given: given[2] + 7)
    assert agent.step_arrays(*arrays) is None


@pytest.mark.parametrize(("width", "hyper_sizes"), [(32, [64]), (5, []), (17, [1]), (16, [7, 9])], ids=str)
@pytest.mark.parametrize("n_rows", [1, 300])
def test_the_mixer(width, hyper_sizes, n_rows, kernel_calls):
    rng = np.random.default_rng(0)
    arrays = 3 * rng.standard_normal((n_rows, 3), "f"), rng.standard_normal((n_rows, 19), "f")
    assert_forms_agree(nets.HyperMixer(3, 19, width, hyper_sizes, rng), arrays)
    assert len(kernel_calls) == (1 if len(hyper_sizes) < 2 else 4)  # a deeper one goes an MLP at a time


class OnFixedInput(paddle.nn.Layer):
    def __init__(self, layer):
        super().__init__()
        self.layer = layer

    def forward(self, gain, input_RI):
        return gain * self.layer(input_RI)


@pytest.mark.parametrize("sizes", [(19, 64, 64, 5), (3, 7, 1), (19, 33, 33, 33, 20), (5, 6, 7, 2)], ids=str)
@pytest.mark.parametrize(("n_heads", "n_rows"), [(1, 96), (3, 1), (3, 96), (3, 300)])
def test_heads(sizes, n_heads, n_rows, monkeypatch, kernel_calls):
    monkeypatch.setattr(threads, "LEAST_WORK", 2**18)
    rng = np.random.default_rng(0)
    input_RI = paddle.to_tensor(rng.standard_normal((n_rows, sizes[0]), "f"))
    assert_forms_agree(OnFixedInput(Heads(n_heads, sizes, rng)), [np.ones(1, "f")], input_RI)
    assert len(kernel_calls) == (1 if len({*sizes[1:-1]}) == 1 else n_heads)


@pytest.mark.parametrize(("n_heads", "n_agents"), [(1, 1), (10, 5), (3, 27)])
def test_the_gated_sum(n_heads, n_agents):
    class Gated(paddle.nn.Layer):
        forward = staticmethod(gated_sum)

    rng = np.random.default_rng(0)
    arrays = [3 * rng.standard_normal((9, n_heads * n), "f") for n in (1, n_agents, n_agents)]
    assert_forms_agree(Gated(), arrays)
    with pytest.raises(ValueError, match="do not fit"):
        gated_sum(*map(paddle.to_tensor, (arrays[0][:3], *arrays[1:])))


@pytest.mark.parametrize("rows", [(7,), (4, 3)], ids=str)
def test_the_chosen_values(rows):
    rng = np.random.default_rng(0)
    q, action = rng.standard_normal((*rows, 5), "f"), rng.integers(5, size=rows)

    class Chosen(paddle.nn.Layer):
        forward = staticmethod(nets.chosen)

    assert_forms_agree(Chosen(), [q], paddle.to_tensor(action))
    found = nets.chosen(paddle.to_tensor(q), paddle.to_tensor(action))
    assert np.array_equal(found, np.take_along_axis(q, action[..., None], -1)[..., 0])
    with pytest.raises(ValueError, match="outside its row"):
        nets.chosen(paddle.to_tensor(q), paddle.to_tensor(action + 5))


def test_the_masked_td_loss_on_paper():
    q, target = paddle.to_tensor([[3.0], [0], [9]]), paddle.to_tensor([[1.0], [4], [0]])
    acted, weight = paddle.to_tensor([1.0, 1, 0]), paddle.to_tensor([1.0, 0.5, 1])
    assert float(nets.masked_td_loss(q, target, acted)) == (4 + 16) / 2
    assert float(nets.masked_td_loss(q.tile([1, 2]), target.tile([1, 2]), acted, weight)) == (4 + 8) / 2

    class Loss(paddle.nn.Layer):
        forward = staticmethod(nets.masked_td_loss)

    assert_forms_agree(Loss(), [q.numpy()], target, acted, weight)
    with pytest.raises(ValueError, match="shape"):
        nets.masked_td_loss(q, target[:, 0], acted)


@pytest.mark.parametrize(
    ("layer", "part", "shapes"),
    [
        (lambda: nets.MLP([2, 3, 1]), "1", [[4, 2]]),
        (lambda: nets.RecurrentAgent(2, 3, 1), "fc2", [[4, 2], [4, 3]]),
        (lambda: nets.HyperMixer(2, 3), "hyper_b_2", [[4, 2], [4, 3]]),
        (lambda: nets.EntityAgent(NO_HEALERS, 3), "moves", [[4, 101], [4, 3]]),
    ],
)
def test_a_block_runs_a_sublayers_hook(layer, part, shapes):
    def output():
        result = layer(*map(paddle.ones, shapes))
        return (result[0] if isinstance(result, tuple) else result).numpy()

    layer = layer()
    before = output()
    getattr(layer, part).register_forward_post_hook(lambda *given: given[2] + 7)
    np.testing.assert_allclose(output(), before + 7, atol=1e-5)


def test_the_entity_network_reads_a_changed_input_again():
    agent, input_BI = nets.EntityAgent(NO_HEALERS, 3), paddle.ones([2, 101])
    agent(input_BI, paddle.zeros([2, 3]))
    input_BI[:] = 2
    assert (agent(input_BI, paddle.zeros([2, 3]))[0] == agent(input_BI + 0, paddle.zeros([2, 3]))[0]).all()


@pytest.mark.parametrize("form", [nullcontext, nets.plain_forms])
def test_the_optimiser_gets_every_use_of_a_weight_after_its_hook(form):
    layer, x = nets.Linear(1, 1), paddle.to_tensor([[2.0]])
    network = nets.Trainable(layer, TrainSettings(env="paddle"))
    layer.bias.register_hook(lambda grad: 10 * grad)
    for _ in range(2):
        with form():
            network.minimize((layer(x) + layer(3 * x)).sum() + 0.5 * layer.weight.sum())
        assert network.optimizer.grad.tolist() == [2 + 6 + 0.5, 20]


def test_a_weight_that_is_drawn_afresh_is_still_learned():
    layer, x = nets.Linear(1, 1), paddle.ones([1, 1])
    network = nets.Trainable(layer, TrainSettings(env="paddle", lr=0.5))
    for parameter in layer.parameters():
        paddle.nn.initializer.Constant(3)(parameter)
    assert layer(x).item() == 6
    network.minimize(layer(x).sum())
    assert layer(x).item() == pytest.approx(5) == network.online.values.sum()


def test_changing_in_place_what_a_backward_pass_needs_is_refused():
    x, gru, layer = paddle.ones([2, 3]), nets.GRU(3, 3), nets.Linear(3, 3)
    layer(x).scale_(2).sum().backward()
    assert (layer.bias.grad == 4).all()
    for output, changed in ((layer(x), x), (hidden := gru(x + 0, x + 0), hidden)):
        changed.scale_(2)
        with pytest.raises((UserError, OSError), match="in place"):
            output.sum().backward()
