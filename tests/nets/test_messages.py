"""Attention's kernels against their plain forms, and those against an answer on paper."""

import numpy as np
import pytest

from parl_apps.api import nets, paddle
from parl_apps.nets import threads
from tests.nets.test_layers import assert_forms_agree


class Calling(paddle.nn.Layer):
    def __init__(self, function, *layers):
        super().__init__()
        self.forward, self.layers = function, paddle.nn.LayerList(layers)


def some_hearing(n_rows, n_agents, rng):
    hears = (rng.random((n_rows, n_agents)) < 0.7).astype("f")
    hears[1] = 0
    return paddle.to_tensor(hears)


def test_attention_is_a_softmax_over_those_who_are_heard():
    key, value = (paddle.to_tensor(np.float32(x))[:, None] for x in ([0, np.log(3), 9], [4, 8, 1000]))
    hears = paddle.to_tensor(np.float32([[1, 1, 0], [0, 1, 0], [0, 0, 0]]))
    heard = nets.attention(paddle.ones([3, 1]), key, value, hears)
    assert heard.numpy().ravel() == pytest.approx([(4 + 3 * 8) / 4, 8, 0], abs=1e-4)


@pytest.mark.parametrize(
    ("n_teams", "n_agents", "width", "heads"), [(2, 2, 5, 1), (70, 3, 36, 2), (3, 19, 64, 4)]
)
def test_both_forms_agree(n_teams, n_agents, width, heads):
    rng, n_rows = np.random.default_rng(0), n_teams * n_agents
    hears, arrays = some_hearing(n_rows, n_agents, rng), 2 * rng.standard_normal((3, n_rows, width), "f")
    assert_forms_agree(Calling(nets.attention), arrays, hears, heads)
    layer = nets.Messages(width, heads, rng=rng)
    assert_forms_agree(layer, arrays[:1], hears)
    plain = layer.metrics["attention"]
    layer(paddle.to_tensor(arrays[0]), hears)
    np.testing.assert_allclose(layer.metrics["attention"], plain, atol=1e-5)
    np.testing.assert_allclose(plain.sum(axis=1), hears.numpy().max(axis=1), atol=1e-5)


@pytest.mark.parametrize(("running", "width", "heads"), [([3, 2, 2, 1], 6, 2), ([150, 149, 90], 64, 1)])
def test_both_forms_agree_inside_a_gru(running, width, heads):
    """The second is large enough to be cut into pieces, which must not part a team."""
    rng, first_row = np.random.default_rng(0), 3 * np.cumsum([0, *running])
    layer, gru = nets.Messages(width, heads, rng=rng), nets.GRU(width, width, rng=rng)
    arrays = [rng.standard_normal((n_rows, width), "f") for n_rows in (first_row[-1], first_row[1])]
    both = Calling(lambda *given: layer.inside(gru, *given), layer, gru)
    assert_forms_agree(both, arrays, first_row, some_hearing(first_row[-1], 3, rng))


@pytest.mark.parametrize("used", [[0], [1], [0, 1]], ids=["values", "hidden", "both"])
@pytest.mark.parametrize(
    ("running", "n_agents", "width", "heads"), [([3, 2, 2, 1], 2, 6, 2), ([101, 100, 57], 5, 32, 1)]
)
def test_both_forms_agree_after_an_agents_gru(running, n_agents, width, heads, used, monkeypatch):
    """The second is cut into pieces, each of several blocks."""
    monkeypatch.setattr(threads, "LEAST_WORK", 2**18)
    rng, first_row = np.random.default_rng(0), n_agents * np.cumsum([0, *running])
    layer, agent = nets.Messages(width, heads, rng=rng), nets.RecurrentAgent(7, width, 4, rng)
    x = paddle.to_tensor(rng.standard_normal((first_row[-1], 7), "f"))
    hears, weights = some_hearing(first_row[-1], n_agents, rng), []

    def outputs(start):
        both = layer.after(agent, x, start, first_row, hears)
        weights.append(layer.metrics["attention"])
        return paddle.concat([both[i] for i in used], axis=1)

    learners = (layer, agent) if 0 in used else (agent.fc1, agent.rnn)
    assert_forms_agree(Calling(outputs, *learners), [rng.standard_normal((first_row[1], width), "f")])
    np.testing.assert_allclose(weights[:2], weights[2:], atol=1e-5)


@pytest.mark.parametrize("hooked", ["messages", "say", "rnn"])
def test_the_block_gives_way_to_a_hook(hooked, monkeypatch):
    layer, agent, seen = nets.Messages(4), nets.RecurrentAgent(2, 4, 3), []
    given = agent, paddle.ones([6, 2]), paddle.zeros([6, 4]), None, paddle.ones([6, 3])
    with monkeypatch.context() as patch:
        patch.delattr(nets.GRU, "forward")  # One block has no need of it.
        whole = layer.after(*given)[0]
    part = {"messages": layer, "say": layer.say, "rnn": agent.rnn}[hooked]
    part.register_forward_post_hook(lambda *_: seen.append(hooked))
    np.testing.assert_allclose(layer.after(*given)[0], whole, atol=1e-5)
    assert seen == [hooked]


def test_broken_teams_are_refused():
    layer, x = nets.Messages(4), paddle.zeros([6, 4])
    with pytest.raises(ValueError, match="whole teams"):
        layer(x, paddle.ones([6, 4]))
    with pytest.raises(ValueError, match="whole teams"):
        layer.inside(nets.GRU(4, 4), x, x[:4], [0, 4, 6], paddle.ones([6, 3]))
    with pytest.raises(ValueError, match="whole teams"):
        layer.after(nets.RecurrentAgent(4, 4, 1), x, x[:4], [0, 4, 6], paddle.ones([6, 3]))
