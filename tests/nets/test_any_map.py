"""The networks that fit any battle: their kernels, and what they make of each map's columns."""

from dataclasses import replace

import numpy as np
import pytest

from parl_apps.api import UserError, nets, paddle
from parl_apps.envs.lookup import make_env
from parl_apps.envs.settings import GameSettings
from parl_apps.nets import threads
from parl_apps.nets.inputs import Inputs
from parl_apps.nets.unit_columns import with_units_of
from parl_apps.nets.weights import shape_differences, weights_of
from tests.envs.play import reset

KNOWN = ("zealot", "marine", "medivac", "stalker", "marauder", "colossus")


def in_sight(name, n_steps=5):
    """Four battles in which the armies have met."""
    env = make_env(GameSettings(env=f"battle:{name}"), 4)
    step = reset(env, *range(4))
    for _ in range(n_steps):
        step = env.step(np.where(step.mask_ENA[..., 4], 4, step.mask_ENA.argmax(2)))
    return env, step


def trained_at_random(layer):
    rng = np.random.default_rng(1)
    for parameter in layer.parameters():
        parameter.set_value(rng.uniform(-0.7, 0.7, parameter.shape).astype("f"))
    return layer


def agent_for(inputs, width=8):
    return trained_at_random(nets.AnyMapAgent(inputs.for_network, KNOWN, width))


def values(spec, obs_RNO):
    inputs = Inputs(spec, False, True)
    input_BI = paddle.to_tensor(inputs.rows(obs_RNO))
    return agent_for(inputs)(input_BI, paddle.zeros([len(input_BI), 8]))[0].numpy()


def assert_as_the_plain_form(outputs, wanted):
    def results():
        with paddle.no_grad():
            untaped = outputs()
        loss = outputs().sin().sum()
        paddle.grad(loss, wanted, retain_graph=True, allow_unused=True)  # must leave the tape whole
        grads = paddle.grad(loss, wanted, allow_unused=True)
        return [np.zeros(1) if x is None else x.numpy() for x in (untaped, *grads)]

    ours = results()
    with nets.plain_forms():
        expected = results()
    assert not np.array_equal(ours[0], expected[0])  # or else no kernel ran
    for found, plain in zip(ours, expected, strict=True):
        np.testing.assert_allclose(found - plain, 0, atol=3e-4 * np.abs(plain).max())


@pytest.mark.parametrize("shape", [(70, 1, 7), (2, 200, 3), (9, 4, 21), (200, 40, 6)], ids=str)
def test_attention_equals_its_plain_form(shape, monkeypatch):
    monkeypatch.setattr(threads, "LEAST_WORK", 2**16)
    rng = np.random.default_rng(0)
    x = paddle.to_tensor(rng.standard_normal(shape, "f") * (rng.random((*shape[:2], 1)) < 0.5))
    query = paddle.to_tensor(2 * rng.standard_normal((shape[0], 19), "f"), stop_gradient=False)
    layer = nets.UnitAttention(shape[2], 19, rng=rng)
    assert_as_the_plain_form(lambda: layer(x, query), [query, *layer.parameters()])


def test_a_query_moves_attention_between_the_mean_and_the_largest():
    layer = nets.UnitAttention(1, 2)
    layer.layer.set_state_dict({"weight": np.ones((1, 2), "f"), "bias": np.zeros(2, "f")})
    out = layer(paddle.to_tensor([[[1.0], [0.0], [0.001], [2.0]]]), paddle.to_tensor([[0.0, 1.0]]))
    np.testing.assert_allclose(out.numpy()[0], [(0 + 1 + 2) / 3, 2], rtol=0.01)


@pytest.mark.parametrize(
    ("name", "last_action"),
    [("5m_vs_6m", True), ("MMM2", True), ("2m_vs_1z", False), ("protoss_5_vs_5", True)],
)
def test_the_agent_equals_its_plain_form(name, last_action, monkeypatch):
    monkeypatch.setattr(threads, "LEAST_WORK", 2**16)
    (env, step), rng = in_sight(name), np.random.default_rng(0)
    inputs, obs_RNO = Inputs(env.spec, last_action, True), step.obs_ENO.repeat(8, axis=0)
    input_BI = paddle.to_tensor(
        inputs.rows(obs_RNO, rng.integers(env.spec.n_actions, size=obs_RNO.shape[:2]))
    )
    agent, hidden_BH = agent_for(inputs, 19), paddle.to_tensor(rng.standard_normal((len(input_BI), 19), "f"))
    assert_as_the_plain_form(lambda: agent(input_BI, hidden_BH)[0], agent.parameters())


def test_no_weights_shape_depends_on_the_map():
    def networks(name):
        spec = in_sight(name, 0)[0].spec
        layers = nets.AnyMapMixer(spec, KNOWN), nets.AnyMapCritic(spec, KNOWN, 8)
        return paddle.nn.LayerList([agent_for(Inputs(spec, True, True)), *layers])

    weights = weights_of(networks("1m"))
    for name in ("MMM2", "3s_vs_5z", "terran_5_vs_5"):
        assert not shape_differences(networks(name), weights)


def test_the_same_sight_has_the_same_values_on_another_map():
    """Three stalkers see three zealots, on a map with no type bits and on one with more units."""
    (plain, step), mixed = in_sight("3s_vs_3z"), in_sight("3s5z", 0)[0]
    obs_NO, same_NO = step.obs_ENO[0], np.zeros((8, 128), "f")
    assert obs_NO[:, 4:22].any()
    enemies, allies = same_NO[:3, 4:68].reshape(3, 8, 8), same_NO[:3, 68:124].reshape(3, 7, 8)
    enemies[:, [5, 1, 2], :6], allies[:, :2, :6] = (
        obs_NO[:, 4:22].reshape(3, 3, 6),
        obs_NO[:, 22:34].reshape(3, 2, 6),
    )
    enemies[..., 6], allies[..., 6] = enemies.any(2), allies.any(2)  # SMAC's order differs between the sides.
    same_NO[:3, :4], same_NO[:3, 124:126], same_NO[:3, 126] = obs_NO[:, :4], obs_NO[:, 34:], 1
    there, here = values(mixed.spec, same_NO[None])[:3], values(plain.spec, obs_NO[None])
    is_seen = np.hstack([np.ones((3, 6), bool), enemies[:, [5, 1, 2]].any(2)])
    np.testing.assert_allclose(there[:, [*range(6), 11, 7, 8]][is_seen], here[is_seen], atol=1e-5)
    as_marines = replace(plain.spec, entities=replace(plain.spec.entities, enemy_types=("marine",)))
    assert np.abs(values(as_marines, obs_NO[None]) - here).max() > 0.01


@pytest.mark.parametrize("name", ["2s3z", "MMM2", "2m_vs_1z", "protoss_5_vs_5"])
def test_the_mixer_reads_each_agents_own_unit_and_rises_with_its_value(name):
    env, step = in_sight(name)
    mixer, state_RS = trained_at_random(nets.AnyMapMixer(env.spec, KNOWN)), paddle.to_tensor(step.state_ES)
    ally_RNF, units_RN = mixer.armies(state_RS)[1].numpy(), env.units_EU[:, : env.spec.n_agents]
    is_alive, names = units_RN["health"] > 0, np.array(env.battles.unit_names)[units_RN["kind"]]
    np.testing.assert_allclose(
        ally_RNF[..., 0], units_RN["health"].clip(0) / units_RN["max_health"], atol=1e-6
    )
    assert (np.array(KNOWN)[ally_RNF[..., 10:].argmax(2)] == names)[is_alive].all()
    q_RN = paddle.to_tensor(np.zeros(is_alive.shape, "f"), stop_gradient=False)
    assert paddle.grad(mixer(q_RN, state_RS).sum(), q_RN)[0].min() > 0


def test_a_unit_that_the_team_cannot_know_is_refused():
    spec = in_sight("2s3z", 0)[0].spec
    with pytest.raises(UserError, match="never met the stalker of battle:2s3z"):
        nets.AnyMapAgent(spec, ["zealot"], 8)
    with pytest.raises(UserError, match="17 unit types are over the limit of 16"):
        with_units_of([spec], "abcdefghijklmno")
