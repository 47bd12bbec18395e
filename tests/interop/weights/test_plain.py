from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest

from parl_apps import api
from parl_apps.envs.contract import EnvSpec
from parl_apps.errors import UserError
from parl_apps.interop.assumed import Reading
from parl_apps.interop.files import read_weights
from parl_apps.interop.lookup import networks_in
from parl_apps.interop.weights.file import WeightsFile
from parl_apps.tasks.base.contract import opening_step
from parl_apps.training.plan import Plan
from tests.interop.imports import arrays_of, imported

torch = pytest.importorskip("torch")
nn = torch.nn
PONG = EnvSpec("atari:Pong", "Pong", 1, (4, 84, 84), 4, 100, pixels=True)
POLE = EnvSpec("gym:CartPole-v1", "CartPole", 1, (4,), 2, 500)


@pytest.fixture(scope="module")
def cnn():
    torch.manual_seed(0)
    network = nn.Sequential(
        *(nn.Conv2d(4, 32, 8, 4), nn.ReLU(), nn.Conv2d(32, 64, 4, 2), nn.ReLU(), nn.Conv2d(64, 64, 3)),
        *(nn.ReLU(), nn.Flatten(), nn.Linear(3136, 512), nn.ReLU(), nn.Linear(512, 4)),
    )
    for layer in network[:5:2] + network[7::2]:
        nn.init.kaiming_normal_(layer.weight)  # Keeps the input's effect far above the tolerance.
    return network


def mlp(*sizes):
    return nn.Sequential(nn.Linear(*sizes[:2]), nn.ReLU(), nn.Linear(*sizes[1:]))


def as_noisy(arrays):
    noisy = {}
    for key, array in arrays.items():
        index, kind = key.split(".")
        name = f"network.{int(index) + 1}.{kind}"
        noisy |= {name: array} if int(index) < 7 else {f"{name}_mu": array, f"{name}_sig": array + 1}
    return noisy


def assert_same_outputs(arrays, spec, layout, network, scale=1.0, **file_settings):
    file_settings = file_settings if layout else {"activation": "relu"} | file_settings
    ours = imported(arrays, spec, dqn_type=layout, **file_settings).behaviour()
    obs = np.random.default_rng(0).random((3, *spec.obs_shape), np.float32)
    theirs = network(torch.tensor(obs) * scale).detach().numpy()
    assert np.ptp(theirs, axis=0).max() > 5e-4
    np.testing.assert_allclose(ours.scores_alone(obs, spec), theirs, atol=1e-4, rtol=0)


def named(network, names):
    """Its arrays under these names, in an order that tells nothing."""
    layers = [layer for layer in network if hasattr(layer, "weight")]
    parts = [arrays_of(layer, f"{name}.") for name, layer in zip(names.split(), layers, strict=True)]
    return dict(sorted((item for part in parts for item in part.items()), key=lambda item: item[0][::-1]))


def deep(*sizes, activation=nn.ReLU):
    torch.manual_seed(0)
    layers = [part for pair in pairwise(sizes) for part in (nn.Linear(*pair), activation())][:-1]
    for layer in layers[::2]:
        nn.init.kaiming_normal_(layer.weight)
    return nn.Sequential(*layers)


@pytest.mark.parametrize("layout", ["nature", "aug", "adv", "pgd", "cov", "graddqn", "RadialRL", None])
def test_plain_layouts_match_pytorch(cnn, layout):
    prefix = "network." if layout in ("graddqn", "RadialRL", None) else ""
    assert_same_outputs(arrays_of(cnn, prefix), PONG, layout, cnn)


@pytest.mark.parametrize(("layout", "scale"), [("noisynet", 1 / 255), ("noisynet-unit", 1)])
def test_noisynet_plays_its_mean_weights_at_the_named_scale(cnn, layout, scale):
    assert_same_outputs(as_noisy(arrays_of(cnn)), PONG, layout, cnn, scale)
    with pytest.raises(UserError, match=r"--dqn-type noisynet if.*--dqn-type noisynet-unit if"):
        imported(as_noisy(arrays_of(cnn)), PONG, activation="relu")


def test_sb3_cnn_matches_pytorch(cnn):
    arrays = arrays_of(cnn[:5], "q_net.features_extractor.cnn.")
    arrays |= arrays_of(cnn[7], "q_net.features_extractor.linear.0.") | arrays_of(cnn[9], "q_net.q_net.0.")
    assert_same_outputs(arrays, PONG, None, cnn)


def test_a_real_sb3_agent_matches_pytorch(shared):
    arrays = read_weights(shared / "checkpoints/sb3-CartPole-v1.zip").arrays
    network = nn.Sequential(*mlp(4, 256, 256), nn.ReLU(), nn.Linear(256, 2))
    network.load_state_dict({key: torch.tensor(arrays[f"q_net.q_net.{key}"]) for key in network.state_dict()})
    assert_same_outputs(arrays, POLE, None, network)


@pytest.mark.parametrize(
    ("sizes", "names"),
    [
        ((4, 2), "policy"),
        ((4, 8, 8, 2), "input hidden output"),
        ((4, 8, 8, 8, 2), "fc1 fc2 fc3 head"),
        ((4, 8, 16, 8, 2), "l1 l2 l3 l4"),
        ((4, 8, 8, 8, 2), "first hidden.0 hidden.1 last"),
        ((4, 8, 8, 8, 2), "feature.0 feature.2 advantage.0 advantage.2"),
        ((4, 4, 4, 2), "fc_1 fc_2 value"),
        ((4, *[8] * 6, 2), " ".join(f"module.fc{number}" for number in range(6, 13))),
    ],
)
def test_named_layers_run_in_the_order_that_shapes_and_numbers_fix(sizes, names):
    assert_same_outputs(named(deep(*sizes), names), POLE, None, deep(*sizes))


@pytest.mark.parametrize("name", ["Tanh", "ELU", "Leaky_ReLU", "GELU", "SiLU", "Sigmoid"])
def test_another_activation(name):
    network = deep(4, 8, 8, 2, activation=getattr(nn, name.replace("_", "")))
    assert_same_outputs(named(network, "a1 a2 a3"), POLE, None, network, activation=name)


def test_paddle_s_layout_is_seen_in_any_file():
    network = deep(4, 20, 2, activation=nn.Tanh)
    turned = {key: array.T for key, array in named(network, "fc1 fc2").items()}
    assert_same_outputs(turned, POLE, None, network, activation="tanh")


def test_what_only_learning_needs_is_left_out():
    network, other, critic = deep(4, 8, 8, 2), mlp(4, 8, 2), mlp(4, 8, 1)
    assert_same_outputs(
        arrays_of(other, "target_net.") | arrays_of(network, "policy_net."), POLE, None, network
    )
    duelling = named(network, "fc1 adv1 adv2") | named(mlp(8, 8, 1), "val1 val2")
    assert_same_outputs(duelling, POLE, None, network)
    actor_critic = arrays_of(critic, "critic.") | arrays_of(network, "actor.")
    with pytest.raises(UserError, match="give --activation"):
        imported(actor_critic, POLE)
    assert_same_outputs(actor_critic, POLE, None, network, activation="relu")


@pytest.mark.parametrize("activation", [nn.ReLU, nn.Tanh])
@pytest.mark.parametrize("sides", [(), ("hunter", "prey")])
def test_an_actor_s_actions_span_the_game_s_bounds(activation, sides):
    spec = EnvSpec("pettingzoo:any", "", 2, (4,), 2, 10, ((-2.0, 0.0), (2.0, 1.0)), side_N=sides)
    actor = deep(4, 8, 8, 2, activation=activation)
    arrays = named(actor, "actor_model.l1 actor_model.l2 actor_model.mean_linear")
    arrays |= arrays_of(nn.Linear(8, 2), "actor_model.std_linear.") | arrays_of(mlp(6, 8, 1), "critic_model.")
    policy, rng = (
        imported(arrays, spec, activation=activation.__name__, squash="tanh").build(),
        np.random.default_rng(0),
    )
    obs = rng.standard_normal((3, 2, 4), np.float32)
    actions, _ = policy.act(opening_step(spec, obs), np.zeros((3, 2, policy.memory_size), np.float32), rng)
    expected = actor(torch.tensor(obs)).tanh().detach().numpy() * [2, 0.5] + [0, 0.5]
    np.testing.assert_allclose(actions, expected, atol=1e-5)


@pytest.mark.parametrize(
    ("convolutions", "n_features"),
    [
        ([(32, 8, 4, 0), (64, 4, 2, 0), (64, 3, 1, 0)], 3136),
        ([(4, 8, 4, 0), (4, 4, 2, 0)], 4 * 81),
        ([(4, 5, 5, 0), (4, 5, 5, 0)], 4 * 9),
        ([(4, 8, 4, 1), (4, 4, 2, 2), (4, 3, 1, 0)], 4 * 81),
        ([(2, 5, 1, 2, "pool"), (2, 5, 1, 2, "pool"), (4, 4, 1, 1, "pool"), (4, 3, 1, 1)], 4 * 100),
    ],
)
def test_published_convolutions_are_told_by_their_kernels_and_features(convolutions, n_features):
    torch.manual_seed(0)
    network, channels = nn.Sequential(), 4
    for filters, kernel, stride, padding, *pool in convolutions:
        network.extend([nn.Conv2d(channels, filters, kernel, stride, padding), nn.ReLU()])
        network.extend([nn.MaxPool2d(2)] * len(pool))
        channels = filters
    network.extend([nn.Flatten(), *deep(n_features, 16, 4)])
    names = " ".join(f"conv{number}" for number in range(len(convolutions)))
    assert_same_outputs(named(network, f"{names} fc head"), PONG, None, network)


def test_a_misfit_names_the_sizes(cnn):
    with pytest.raises(UserError, match=r"gives 4 where the game has 6 actions.*--restrict-actions 4"):
        imported(arrays_of(cnn), replace(PONG, n_actions=6))
    with pytest.raises(UserError, match=r"reads 6 where the game has 4.*gives 3 where the game has 2"):
        imported(arrays_of(mlp(6, 8, 3)), POLE)
    with pytest.raises(UserError, match=r"takes frames.*vectors of \[4\]"):
        imported(arrays_of(cnn), POLE)
    with pytest.raises(UserError, match="do not show strides"):
        imported(arrays_of(cnn), replace(PONG, obs_shape=(4, 96, 96)))


def test_networks_that_would_be_misread_are_refused():
    arrays = arrays_of(mlp(4, 8, 2))
    for changed, layout, message in [
        (arrays, "noisynet", "use --dqn-type nature"),
        (arrays, "natur", "did you mean 'nature'"),
        (arrays | {"1.running_mean": np.zeros(8)}, None, "running_mean.*batch norm"),
        (arrays | {"obs_mean": np.zeros(4)}, None, "obs_mean"),
        (arrays | {"0.bias": np.full(8, np.nan)}, None, "NaN"),
        (arrays | {"0.weight": np.ones((8, 4), np.int8)}, None, "'0.weight' holds integers"),
        (
            arrays_of(nn.ModuleList([mlp(4, 8, 2), mlp(6, 8, 1)])),
            None,
            "several networks.*which of them acts",
        ),
        (named(deep(4, 8, 8, 8, 2), "first left right last"), None, "which of '.*' runs first"),
        (named(deep(4, 8, 2), "fc1 fc2") | arrays_of(nn.Linear(8, 2), "other."), None, "runs first"),
        (arrays_of(mlp(4, 8, 1), "critic."), None, "no network that acts"),
    ]:
        with pytest.raises(UserError, match=message):
            imported(changed, POLE, dqn_type=layout, activation="relu")


def test_an_actor_s_ending_is_asked_for():
    spec = replace(POLE, n_actions=1, action_bounds=((-2.0,), (2.0,)))
    arrays = {"mean.weight": np.float32([[1, 0, 0, 0]]), "log_std": np.zeros(1, np.float32)}
    with pytest.raises(UserError, match="--squash tanh or --squash clip"):
        imported(arrays, spec, activation="relu")
    obs = np.float32([[0.5, 0, 0, 0], [3, 0, 0, 0]])[:, None]
    policy = imported(arrays, spec, activation="relu", squash="clip").build()
    assert policy.act(opening_step(spec, obs), None, None)[0].ravel().tolist() == [0.5, 2]
    with pytest.raises(UserError, match="other bounds"):
        imported(arrays | {"action_scale": np.ones(1)}, spec, activation="relu", squash="tanh")


def test_outputs_that_may_score_choices_or_their_combinations_are_refused():
    with pytest.raises(UserError, match="each choice, or their combinations"):
        imported(arrays_of(mlp(4, 8, 4)), replace(POLE, n_actions=4, choice_counts=(2, 2)), activation="relu")


def test_a_network_is_asked_for_and_certified_as_it_was_told(tmp_path):
    np.savez(file := tmp_path / "net.npz", **named(deep(4, 8, 2), "fc1 fc2"))
    with pytest.raises(UserError, match=r"give --activation.*python:MODULE:CLASS"):
        api.evaluate(file, env=POLE.name)
    settings = {"env": POLE.name, "activation": "tanh", "m": 200, "horizon": 3, "attack": True}
    certificate = api.certify(file, output=tmp_path / "proof", **settings)
    assert certificate.results[0].unattacked == 3
    with pytest.raises(UserError, match="leave --activation out"):
        api.evaluate(tmp_path / "proof", activation="relu")
    start = {"init_from": str(file), "env": POLE.name}
    with pytest.raises(UserError, match="add --init-plain"):
        Plan.new("dqn", None, start)
    assert Plan.new("dqn", None, start | {"init_plain": True}).settings.hidden_sizes == (8,)
    run = Path(__file__).parents[2] / "training/format-1/dqn"
    with pytest.raises(UserError, match="--init-plain has no effect"):
        Plan.new("dqn", None, {"init_from": str(run), "init_plain": True})


def test_a_stored_certificate_keeps_what_was_assumed_of_its_file():
    found = WeightsFile("Paddle", named(deep(4, 20, 2), "fc1 fc2"))
    (quick_start,) = networks_in(found, Path(), POLE, Reading(assumed=True))
    assert quick_start.chain.activation == "tanh"
