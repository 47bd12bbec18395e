import json
import resource

import psutil
import pytest

from parl_apps.errors import UserError
from parl_apps.policies.evaluate import evaluate
from parl_apps.rollout import pool
from parl_apps.runtime.memory import addressable_bytes
from parl_apps.training import memory
from parl_apps.training.limits import LIMITS
from parl_apps.training.plan import Plan
from parl_apps.training.train import train
from tests.short_runs import REPOSITORY


@pytest.fixture(autouse=True)
def on_a_machine_of_8_gb(monkeypatch):
    for module in (memory, pool):
        monkeypatch.setattr(module, "available_bytes", lambda: 8 * 10**9)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        *(
            ({name: limit + 1}, f"--{name.replace('_', '-')} .* limit of {limit:,}")
            for name, limit in LIMITS.items()
        ),
        ({"actors": 200}, "--actors 200 is over the limit"),
        ({"actors": 40}, "40 actors need 16.0 GB"),
        ({"env_steps_per_update": 1e-9}, "--env-steps-per-update is under"),
        ({"env": "gym:CartPole-v1", "envs_per_actor": 5000}, "5,000 copies"),
        (
            {"env": "gym:CartPole-v1", "env_args": {"render_mode": "x" * 70_000}},
            "env_args takes config.yaml over",
        ),
    ],
)
@pytest.mark.filterwarnings("ignore:.*render_mode")
def test_a_size_past_its_limit_is_named_and_nothing_is_left(flags, message, tmp_path):
    with pytest.raises(UserError, match=message):
        train("dqn", output=tmp_path / "run", **flags)
    assert not list(tmp_path.iterdir())


def test_an_evaluation_has_a_limit():
    with pytest.raises(UserError, match=r"episodes.*1000000"):
        evaluate("random", env="paddle", episodes="1e9")


def test_the_manual_states_each_limit():
    rows = (REPOSITORY / "docs" / "settings.md").read_text().splitlines()
    for name, limit in LIMITS.items():
        assert any(f"--{name.replace('_', '-')}`" in row and f"{limit:,}" in row for row in rows), name


def refusal(task, flags):
    with pytest.raises(UserError, match="is available; the largest part is") as refused:
        Plan.new(task, None, flags)
    return str(refused.value)


@pytest.mark.parametrize(
    ("task", "flags", "part", "at_fault"),
    [
        ("dqn", {"replay_buffer_size": "1e12", "batch_size": 1024}, "buffer", "replay_buffer_size"),
        ("dqn", {"round_steps": 60_000, "envs_per_actor": 1000}, "a round", "round_steps"),
        ("ddpg", {"hidden_sizes": [4096] * 16}, "the networks", "hidden_sizes"),
        ("qmix", {"batch_size": 100_000, "replay_buffer_size": 10_000}, "one update", "batch_size"),
        ("qmix", {"env": "battle:MMM2", "envs_per_actor": 10_000}, "", "envs_per_actor"),
        ("ppo", {"round_steps": 60_000}, "one update", "round_steps"),
    ],
)
def test_a_run_too_large_is_told_its_largest_part_and_the_flags_that_set_it(task, flags, part, at_fault):
    message = refusal(task, flags)
    assert part in message
    assert f"--{at_fault.replace('_', '-')} " in message
    mended = {name: value for name, value in flags.items() if name != at_fault}
    assert Plan.new(task, None, mended).memory_bytes < 8e9


def test_a_huge_map_is_not_blamed_on_a_small_buffer(tmp_path):
    sides = {
        side: [{"unit": "marine", "count": 64, "at": [x, 16]}] for side, x in (("allies", 9), ("enemies", 23))
    }
    (tmp_path / "huge.yaml").write_text(json.dumps({"limit": 2000, **sides}))
    flags = {"env": f"battle:{tmp_path}/huge.yaml", "replay_buffer_size": 32}
    message = refusal("qmix", flags)
    assert "--batch-size" in message
    assert "--replay-buffer-size" not in message


def test_a_cap_on_address_space_counts(monkeypatch):
    cap = psutil.Process().memory_info().vms + 10**9
    monkeypatch.setattr(
        resource,
        "getrlimit",
        lambda kind: (cap if kind == resource.RLIMIT_AS else resource.RLIM_INFINITY,) * 2,
    )
    assert addressable_bytes() == pytest.approx(1e9, rel=0.2)
    assert "--replay-buffer-size (now 100,000,000)" in refusal("dqn", {"replay_buffer_size": "1e8"})
