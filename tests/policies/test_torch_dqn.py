from dataclasses import replace

import numpy as np
import pytest

from parl_apps.envs.contract import EnvSpec
from parl_apps.errors import UserError
from parl_apps.policies.torch_dqn import import_weights
from parl_apps.runs.weights_files import read_arrays
from parl_apps.runtime.backend import paddle
from parl_apps.tasks.dqn.model import QNetwork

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


def arrays_of(network, prefix=""):
    return {prefix + key: value.numpy() for key, value in network.state_dict().items()}


def as_noisy(arrays):
    noisy = {}
    for key, array in arrays.items():
        index, kind = key.split(".")
        name = f"network.{int(index) + 1}.{kind}"
        noisy |= {name: array} if int(index) < 7 else {f"{name}_mu": array, f"{name}_sig": array + 1}
    return noisy


def assert_same_outputs(arrays, spec, layout, network, scale=1.0):
    imported = import_weights(arrays, spec, layout)
    rng = np.random.default_rng(0)
    ours = QNetwork(spec.obs_shape, spec.n_actions, **imported.settings, rng=rng)
    assert set(imported.weights) == set(ours.state_dict())
    ours.set_state_dict(imported.weights)
    obs = rng.random((3, *spec.obs_shape), np.float32)
    theirs = network(torch.tensor(obs) * scale).detach().numpy()
    assert np.ptp(theirs, axis=0).max() > 5e-4
    np.testing.assert_allclose(ours(paddle.to_tensor(obs)).numpy(), theirs, atol=1e-4, rtol=0)


@pytest.mark.parametrize("layout", ["nature", "aug", "adv", "pgd", "cov", "graddqn", "RadialRL", None])
def test_plain_layouts_match_pytorch(cnn, layout):
    prefix = "network." if layout in ("graddqn", "RadialRL", None) else ""
    assert_same_outputs(arrays_of(cnn, prefix), PONG, layout, cnn)


@pytest.mark.parametrize(("layout", "scale"), [("noisynet", 1 / 255), ("noisynet-unit", 1), (None, 1 / 255)])
def test_noisynet_plays_its_mean_weights_at_the_named_scale(cnn, layout, scale, caplog):
    assert_same_outputs(as_noisy(arrays_of(cnn)), PONG, layout, cnn, scale)
    assert ("noisynet-unit" in caplog.text) == (layout is None)


def test_sb3_cnn_matches_pytorch(cnn):
    arrays = arrays_of(cnn[:5], "q_net.features_extractor.cnn.")
    arrays |= arrays_of(cnn[7], "q_net.features_extractor.linear.0.") | arrays_of(cnn[9], "q_net.q_net.0.")
    assert_same_outputs(arrays, PONG, None, cnn)


def test_a_real_sb3_agent_matches_pytorch(shared):
    arrays = read_arrays(shared / "checkpoints/sb3-CartPole-v1.zip")
    network = nn.Sequential(*mlp(4, 256, 256), nn.ReLU(), nn.Linear(256, 2))
    network.load_state_dict({key: torch.tensor(arrays[f"q_net.q_net.{key}"]) for key in network.state_dict()})
    assert_same_outputs(arrays, POLE, None, network)


def test_a_misfit_names_the_shapes(cnn):
    with pytest.raises(UserError, match=r"\(4, 512\) but must be \(6, 512\).*--restrict-actions 4"):
        import_weights(arrays_of(cnn), replace(PONG, n_actions=6), None)
    with pytest.raises(UserError, match=r"\(8, 6\) but must be \(8, 4\).*\(3, 8\) but must be \(2, 8\)"):
        import_weights(arrays_of(mlp(6, 8, 3)), POLE, None)
    with pytest.raises(UserError, match=r"takes frames.*\(32, 4, 8, 8\).*\(4,\)"):
        import_weights(arrays_of(cnn), POLE, None)


def test_networks_that_would_be_misread_are_refused():
    arrays = arrays_of(mlp(4, 8, 2))
    for changed, layout, message in [
        (arrays, "noisynet", "use --dqn-type nature"),
        (arrays, "natur", "did you mean 'nature'"),
        (arrays | {"1.running_mean": np.zeros(8)}, None, "running_mean"),
        (arrays | {"0.bias": np.full(8, np.nan)}, None, "NaN"),
        (arrays_of(nn.Sequential(nn.Linear(4, 8), nn.Linear(8, 2))), None, "positions"),
    ]:
        with pytest.raises(UserError, match=message):
            import_weights(changed, POLE, layout)


def test_other_kinds_of_network_are_left_alone():
    assert import_weights({"fc1.weight": np.zeros((2, 2))}, POLE, None) is None
