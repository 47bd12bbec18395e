"""With no policy to certify, a small one is trained."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

from parl_apps.certify.plan import DEFAULT_HORIZON, ProofPlan
from parl_apps.certify.settings import CertifySettings
from parl_apps.config.presets import resolve
from parl_apps.envs.lookup import canonical_name
from parl_apps.envs.settings import GameSettings
from parl_apps.policies.evaluate import Progress
from parl_apps.policies.load import open_policy
from parl_apps.policies.opponents import facing_opponents
from parl_apps.tasks.base.lookup import find_task
from parl_apps.training.launch import Launch
from parl_apps.training.train import train

_PADDLE_TRAINING: dict[str, Any] = {
    # One opening, and only its first ball within the default horizon: that much is learned in seconds.
    "steps": 300_000,
    "envs_per_actor": 64,
    "round_steps": 32,
    "env_steps_per_update": 48,
    "memory_warmup_size": 10_000,
    "hidden_sizes": (64, 64),
    "n_step": 8,
    "gamma": 0.99,
    "update_target_interval": 40,
    "exploration_steps": 100_000,
    "test_steps": 15_000,
    "test_with_noise": False,  # smoothing averages the noise away
    "test_episodes": 1,
    "final_episodes": 1,
    "success_threshold": None,
}


def train_and_plan(settings: CertifySettings, folder: Path, progress: Progress | None) -> ProofPlan:
    """Any game but the paddle game trains by its own preset."""
    given = settings.model_fields_set
    defaults: dict[str, Any] = {"sigma": (0.05,), "attack": True}
    if settings.method != "gre" and not settings.q_range:
        defaults["smoothing"] = "vote"
    settings = settings.model_copy(update={name: defaults[name] for name in defaults.keys() - given})
    game = {name: getattr(settings, name) for name in given.intersection(GameSettings.model_fields)}
    game["env"], training = canonical_name(settings.env or "paddle"), {}
    if game["env"] == "paddle":
        steps = max(DEFAULT_HORIZON, settings.horizon or 0)
        game, training = {"fixed_start": True, "max_episode_steps": steps, **game}, _PADDLE_TRAINING
    # Planned on a stand-in, so that a mistake shows before the training.
    untrained: dict[str, Any] = {
        "source": "a new DQN",
        "task": "dqn",
        "settings": resolve(find_task("dqn"), game),
    }
    plan = ProofPlan.make(settings, replace(facing_opponents(open_policy("random", game)), **untrained))
    logging.getLogger(__name__).info("No POLICY was given, so a DQN is trained first, on noisy observations.")
    train(
        "dqn",
        output=folder,
        launch=Launch(progress=progress),
        actors=0,
        obs_noise=max(settings.sigma),
        **game,
        **training,
    )
    return replace(plan, recipe=open_policy(folder, {}))
