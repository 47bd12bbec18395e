"""A Model's `forward` and a task's `*_loss` are what is learned, whichever form computes them."""

import importlib
import shutil
from pathlib import Path

import pytest

from parl_apps import api
from parl_apps.tasks import fusion
from parl_apps.training.train import train
from tests.short_runs import SHORT, what_was_learned

DEFINITIONS = [
    ("qmix", "model.RecurrentAgent.forward"),
    ("qmix", "model.Mixer.forward"),
    ("qmix", "algorithm.td_loss"),
    ("dqn", "model.QNetwork.forward"),
    ("dqn", "algorithm.td_loss"),
    ("ddpg", "model.Actor.forward"),
    ("ddpg", "model.Critic.forward"),
    ("ddpg", "algorithm.critic_loss"),
    ("ddpg", "algorithm.actor_loss"),
]
every_task = pytest.mark.parametrize("task", ["qmix", "dqn", "ddpg"])


def short(task, folder):
    summary = train(task, output=folder, **SHORT[task] | {"steps": 300, "max_episode_steps": 20})
    return summary["update_form"], what_was_learned(folder)[0]


@pytest.fixture(scope="module")
def stock(tmp_path_factory):
    return {task: short(task, tmp_path_factory.mktemp(task)) for task in ("qmix", "dqn", "ddpg")}


@every_task
def test_a_stock_run_is_fused(task, stock):
    checksum = fusion.source_checksum(Path(fusion.__file__).with_name(task))
    mend = f"make nets/fused/{task}.py follow the edit, then set its MIRRORS to {checksum}"
    assert checksum == importlib.import_module(f"parl_apps.nets.fused.{task}").MIRRORS, mend
    assert stock[task][0].startswith("fused")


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
    form, weights = short(task, tmp_path)
    assert form == "Paddle's autograd, since the fused update does not equal the Model and its loss"
    assert weights != stock[task][1]


def test_a_change_that_shows_only_on_large_errors_is_noticed(tmp_path, monkeypatch):
    def huber_loss(q, target, acted):
        penalty = api.paddle.nn.functional.smooth_l1_loss(q, target, reduction="none", delta=20.0)
        return 2 * (penalty[:, 0] * acted).sum() / acted.sum()

    monkeypatch.setattr("parl_apps.tasks.qmix.algorithm.td_loss", huber_loss)
    assert "does not equal" in short("qmix", tmp_path)[0]


def test_any_edit_to_the_code_but_none_to_a_comment_changes_the_checksum(tmp_path):
    source = Path(fusion.__file__).with_name("dqn")
    for name, edit in {"comment": "  # why\r\n", "code": ".clip(max=1e9)\n"}.items():
        loss = Path(shutil.copytree(source, tmp_path / name)) / "loss.py"
        loss.write_text(loss.read_text().rstrip() + edit)
    comment, code = (fusion.source_checksum(tmp_path / name) for name in ("comment", "code"))
    assert comment == fusion.source_checksum(source) != code
