import pytest

from parl_apps.tasks.qmix.settings import QMIXSettings


def test_every_key_of_parls_example_is_a_setting():
    given = {
        "replay_buffer_size": 5000,
        "mixing_embed_dim": 32,
        "rnn_hidden_dim": 64,
        "lr": 0.0005,
        "memory_warmup_size": 16,
        "gamma": 0.99,
        "exploration_start": 1.0,
        "min_exploration": 0.1,
        "exploration_decay": 2e-6,
        "update_target_interval": 2000,
        "batch_size": 16,
        "test_steps": 1000,
        "clip_grad_norm": 10,
        "hypernet_layers": 2,
        "hypernet_embed_dim": 64,
        "double_q": True,
        "difficulty": "7",
    }
    as_typed = {key: str(value) for key, value in given.items()}
    settings = QMIXSettings.parse({**as_typed, "scenario": "8m", "training_steps": "1e6"})
    assert {key: getattr(settings, settings.aliases.get(key, key)) for key in given} == given
    assert (settings.env, settings.steps) == ("battle:8m", 1_000_000)
    assert [settings.exploration(steps, 0) for steps in (0, 100_000, 10**6)] == pytest.approx([1, 0.8, 0.1])
