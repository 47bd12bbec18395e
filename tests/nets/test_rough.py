"""Products in bfloat16: exactly those of rounded factors, and only where they are allowed."""

import numpy as np
import pytest

from parl_apps.api import nets, paddle
from parl_apps.nets import rough
from parl_apps.runs.policy_file import PolicyFile, weights_sha256
from parl_apps.tasks.ppo.algorithm import PPO
from parl_apps.training.train import train
from tests.nets.test_layers import assert_forms_agree, both_forms

pytestmark = pytest.mark.skipif(not rough.HAS_BFLOAT16, reason="this processor never rounds")


def rounded(x):
    bits = np.ascontiguousarray(x).view(np.uint32)
    return ((bits + 0x7FFF + (bits >> 16 & 1)) & 0xFFFF0000).view(np.float32)


@pytest.mark.parametrize("order", "CF")
def test_a_product_is_that_of_its_rounded_factors_and_writes_only_its_result(order):
    rng = np.random.default_rng(0)
    for m, k, n in [(1, 1, 17), (192, 256, 64), *rng.integers([1, 1, 17], [420, 600, 150], (25, 3))]:
        around_a, around_b = np.full((m + 2, k + 2), np.nan, "f", order), np.full((k + 2, n + 2), np.nan, "f")
        a, b = around_a[1:-1, 1:-1], around_b[1:-1, 1:-1]
        a[:], b[:] = rng.standard_normal((m, k)), rng.standard_normal((k, n))
        bias, framed = rng.standard_normal((1, n), "f"), np.zeros((m + 8, n + 20), "f")
        out = framed[1 : m + 1, 1 : n + 1]
        rough.product(True, a, b, bias, out, out[:0])
        rough.by_prepared(True, a, rough.prepared(True, b), out, out, b)
        np.testing.assert_allclose(out, bias + 2 * rounded(a) @ rounded(b), atol=5e-4)
        assert np.count_nonzero(framed) == m * n


class FromZero(paddle.nn.Layer):
    def __init__(self, rng):
        super().__init__()
        self.agent = nets.RecurrentAgent(37, 64, 14, rng)

    def forward(self, hidden_BH, input_BI, first_row_T):
        return self.agent(input_BI, hidden_BH, first_row_T)[0]


def cases(rng):
    first_row_T, x = np.cumsum([0, 120, 120, 53, 7]), rng.standard_normal((300, 37), "f")
    start = rng.standard_normal((120, 64), "f")
    return {
        "mlp": (nets.MLP([37, 64, 40], rng=rng), [x]),
        "gru": (nets.GRU(37, 64, rng=rng), [x, start], first_row_T),
        "agent": (FromZero(rng), [start], paddle.to_tensor(x), first_row_T),
        "mixer": (nets.HyperMixer(3, 37, rng=rng), [x[:, :3].copy(), x]),
    }


@pytest.mark.parametrize("name", ["mlp", "gru", "agent", "mixer"])
def test_a_layer_stays_near_its_plain_form(name):
    with rough.rough_products():
        pairs = zip(*both_forms(*cases(np.random.default_rng(0))[name]), strict=True)
    errors = [np.linalg.norm(ours - plain) / np.linalg.norm(plain) for ours, plain in pairs]
    # A gradient errs more, since rounding moves a few units across their ReLU's corner.
    assert 1e-4 < errors[0] < 0.01
    assert max(errors) < 0.08


@pytest.mark.parametrize("task", ["qmix", "ppo"])
def test_a_run_rounds_unless_told_not_to_and_repeats(tmp_path, task):
    def weights(name, steps, **settings):
        short = {"actors": 0, "test_episodes": 1, "final_episodes": 1, "envs_per_actor": 128}
        train(task, output=tmp_path / name, steps=steps, **short, **settings)
        return weights_sha256(PolicyFile.read(tmp_path / name / "checkpoints" / "latest.safetensors").weights)

    assert weights("a", 3000) == weights("b", 3000) != weights("c", 3000, bfloat16=False)


def test_ppo_compares_probabilities_that_were_not_rounded(tmp_path, monkeypatch):
    values, asked = PPO.values, []
    monkeypatch.setattr(PPO, "values", lambda *given: asked.append(rough.is_rough(1000)) or values(*given))
    train("ppo", output=tmp_path / "run", actors=0, steps=100, test_episodes=1, final_episodes=1)
    assert set(asked) == {False}


def test_a_layer_is_exact_outside_an_update():
    with rough.rough_products():
        pass
    assert_forms_agree(*cases(np.random.default_rng(0))["agent"])
