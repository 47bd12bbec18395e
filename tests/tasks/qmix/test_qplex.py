import itertools

import numpy as np
import pytest

from parl_apps.api import paddle
from parl_apps.envs.contract import EnvSpec
from parl_apps.interop.pymarl.translate import translate
from parl_apps.runs.folder import read_config
from parl_apps.tasks.base.lookup import find_task
from parl_apps.tasks.qmix.mixers import DuplexMixer, ExponentialDuplexMixer
from tests.short_runs import REPOSITORY

# The best joint action lies among penalties (Son et al., 2019).
PAYOFF = np.array([[8, -12, -12], [-12, 0, 0], [-12, 0, 0]])


@pytest.mark.parametrize(
    ("mixer", "most_updates", "found"),
    [
        (
            {"mixer": "qplex", "qplex_layers": 3, "qplex_heads": 10},
            1000,
            8,
        ),  # its authors' sizes for this game
        ({"mixer": "qplex-exp"}, 5000, 8),
        ({"mixer": "qmix"}, 600, 0),
    ],
)
def test_under_full_exploration_only_qplex_finds_the_best_joint_action(learner, mixer, most_updates, found):
    settings = {**mixer, "optimizer": "adam", "lr": 5e-3, "hypernet_embed_dim": 64, "batch_size": 128}
    team = learner(lambda state, actions: (PAYOFF[tuple(actions)], None), 1, 1, n_actions=3, **settings)
    returns = []
    while len(returns) < most_updates / 25 and returns[-2:] != [8, 8]:
        team.learn(25)
        returns.append(team.greedy_return())
    assert returns[-2:] == [found, found]


def test_the_keys_of_qplex_are_absolute_values_and_each_head_has_its_own_networks():
    spec = EnvSpec("", "", 2, (1,), 2, 1, state_size=1)
    settings = find_task("qmix").settings(qplex_layers=2, qplex_heads=2)
    mixer = DuplexMixer(spec, settings, np.random.default_rng(0))
    for parameter in mixer.parameters():
        parameter.set_value(np.zeros(parameter.shape, "f"))
    mixer.scale.last.bias.set_value(np.float32([1, -1]))
    for head, key in zip(mixer.keys.heads, (-8, 4), strict=True):
        head.last.bias.set_value(np.float32([key]))
    q_RNA, action_RN = np.float32([[[4, 3], [2, 0]], [[1, 3], [2, 0]]]), np.zeros((2, 2), np.int64)
    arguments = q_RNA[..., 0], np.ones((2, 1), "f"), q_RNA, action_RN, np.ones_like(q_RNA)
    # In the second row the best values sum to 5, and an agent falls short by 2, at a weight of (8 + 4) / 4.
    assert mixer(*map(paddle.to_tensor, arguments)).flatten().tolist() == pytest.approx([6, 5 - 2 * 3])
    assert mixer(*(paddle.to_tensor(x[:1]) for x in arguments)).item() == pytest.approx(6)


def test_a_stored_run_keeps_the_form_that_it_was_trained_with(tmp_path):
    stored = (REPOSITORY / "tests/training/format-2/qmix/config.yaml").read_text()
    for text, meant in (
        (stored.replace("mixer: qmix", "mixer: qplex"), "qplex-exp"),
        ("mixer: qplex", "qplex"),
    ):
        (tmp_path / "config.yaml").write_text(text)
        assert read_config(tmp_path / "config.yaml")[1]["mixer"] == meant


def test_its_authors_file_and_pymarl2s_each_select_their_own_settings():
    keys = {"learner": "dmaq_qatten_learner", "mixer": "dmaq", "hypernet_embed": 64, "double_q": True}
    keys |= {"target_update_interval": 200, "num_kernel": 10}
    names = ("mixer", "qplex_layers", "optimizer", "td_lambda", "memory_warmup_size")
    for more, meant in (
        ({"adv_hypernet_layers": 3, "burn_in_period": 100}, ["qplex", 3, "rmsprop", 0, 100]),
        ({"adv_hypernet_layers": 2, "td_lambda": 0.6}, ["qplex", 2, "adam", 0.6, 32]),
    ):
        settings = translate(keys | more, "qmix", find_task("qmix").settings, {}).settings
        assert [settings[name] for name in names] == meant


@pytest.mark.parametrize("kind", [DuplexMixer, ExponentialDuplexMixer])
def test_the_agents_own_best_actions_are_the_teams_best(kind):
    rng, spec = np.random.default_rng(0), EnvSpec("", "", 2, (1,), 3, 1, state_size=4)
    mixer = kind(spec, find_task("qmix").settings(), rng)
    action_RN, mask_NA = (
        np.array(list(itertools.product(range(3), range(2)))),
        np.float32([[1, 1, 1], [1, 1, 0]]),
    )
    for _ in range(20):
        q_NA, state_S = rng.standard_normal((2, 3), "f"), 5 * rng.standard_normal(4, "f")
        repeated = [np.repeat(array[None], 6, axis=0) for array in (state_S, q_NA, mask_NA)]
        arguments = q_NA[[0, 1], action_RN], *repeated[:2], action_RN, repeated[2]
        best = mixer(*map(paddle.to_tensor, arguments)).numpy().argmax()
        assert action_RN[best].tolist() == [q_NA[0].argmax(), q_NA[1, :2].argmax()]
