"""What one reads is what runs, for a stock method and for a user's alike."""

import importlib
import re
import traceback
from pathlib import Path

import numpy as np
import pytest

from parl_apps import api
from parl_apps.api import nets
from parl_apps.cli.main import main
from parl_apps.nets.trainable import Trainable
from parl_apps.tasks.base.lookup import find_task
from parl_apps.tasks.base.plugins import make_learner
from tests.short_runs import REPOSITORY, SHORT, flags, what_was_learned
from tests.tasks.probes import BATTLE, Clock, episodes, last_step_pays, random_batch

DEFINITIONS = [
    ("qmix", "model.RecurrentAgent.forward"),
    ("qmix", "model.HyperMixer.forward"),
    ("qmix", "algorithm.masked_td_loss"),
    ("ppo", "network.Network.forward"),
    ("ppo", "algorithm.clipped_loss"),
    ("dqn", "model.QNetwork.forward"),
    ("dqn", "algorithm.td_loss"),
    ("ddpg", "model.Actor.forward"),
    ("ddpg", "model.Critic.forward"),
    ("ddpg", "algorithm.critic_loss"),
    ("ddpg", "algorithm.actor_loss"),
]


def short(task, folder, **settings):
    api.train(task, output=folder, **SHORT[task] | {"steps": 300, "max_episode_steps": 20} | settings)
    return what_was_learned(folder)[0]


@pytest.fixture(scope="module")
def stock(tmp_path_factory):
    return {task: short(task, tmp_path_factory.mktemp(task)) for task in SHORT}


@pytest.mark.parametrize(("task", "name"), DEFINITIONS)
def test_a_changed_definition_changes_what_is_learned(task, name, stock, tmp_path, monkeypatch):
    module, *path, attribute = name.split(".")
    owner = importlib.import_module(f"parl_apps.tasks.{task}.{module}")
    owner = getattr(owner, path[0]) if path else owner
    original = getattr(owner, attribute)

    def changed(*arguments, **keywords):
        result = original(*arguments, **keywords)
        return (-result[0], result[1]) if isinstance(result, tuple) else -result

    monkeypatch.setattr(owner, attribute, changed)
    assert short(task, tmp_path) != stock[task]


@pytest.mark.parametrize("task", SHORT)
def test_a_subclass_that_changes_nothing_learns_the_same_bits(task, stock, tmp_path):
    class Same(getattr(api, task.upper())):
        def values(self, batch):
            for name in [name for name in vars(batch)["_fields"] if getattr(batch, name) is not None]:
                setattr(batch, name, getattr(batch, name))
            return super().values(batch)

    assert short(task, tmp_path, algorithm=Same) == stock[task]


@pytest.mark.parametrize(
    ("task", "settings"),
    [
        ("qmix", {}),
        ("qmix", {"hypernet_layers": 1, "double_q": False}),
        ("qmix", {"mixer": "none", "agent": "entity"}),
        ("dqn", {"dueling": True}),
        ("ddpg", {}),
        ("ddpg", {"td3": True, "action_penalty": 0.1}),
    ],
    ids=str,
)
def test_a_whole_update_equals_its_plain_form(task, settings):
    spec = (
        BATTLE
        if task == "qmix"
        else Clock(last_step_pays, bounds=(task == "ddpg" and ((-1,), (1,))) or None).spec
    )
    task = find_task(task)
    fast, plain = (make_learner(task, task.settings(**settings, optimizer="adam"), spec) for _ in range(2))
    for seed in range(4):
        rng = np.random.default_rng(seed)
        batch = episodes(spec, [9, 9, 4], rng) if spec is BATTLE else random_batch(spec, rng)
        metrics = fast.learn(batch, np.random.default_rng(seed))
        with nets.plain_forms():
            assert plain.learn(batch, np.random.default_rng(seed)) == pytest.approx(
                metrics, rel=1e-3, abs=1e-6
            )
        for ours, theirs in zip(fast.networks().values(), plain.networks().values(), strict=True):
            grad = theirs.optimizer.grad
            np.testing.assert_allclose(ours.optimizer.grad, grad, atol=1e-3 * np.abs(grad).max())


def test_the_manual_lists_every_file_between_a_flag_and_a_gradient_step(tmp_path, monkeypatch):
    page = (REPOSITORY / "docs" / "architecture.md").read_text()
    listed = re.findall(r"^\| \d+ \| `(\S+\.py)`", page, re.MULTILINE)
    passed, step = set(), Trainable.step

    def watched(network):
        files = (Path(frame.filename) for frame in traceback.extract_stack())
        passed.update(file for file in files if file.is_relative_to(REPOSITORY / "parl_apps"))
        return step(network)

    monkeypatch.setattr(Trainable, "step", watched)
    assert main([*flags("qmix", steps=400), "--no-board", "--output", str(tmp_path)]) == 0
    files = {REPOSITORY / "parl_apps" / name for name in listed}
    assert len(passed) > 5 and passed <= files and len(files) <= 12 and all(map(Path.is_file, files))
