"""A setting that the user gives changes the run, or is refused by name. That holds for each one there is."""

import json
from contextlib import closing

import numpy as np
import pytest

from parl_apps.config.threat import AdversarySettings
from parl_apps.envs.lookup import idle_options
from parl_apps.errors import UserError
from parl_apps.nets.weights import weights_of
from parl_apps.runs.metrics import read_metrics
from parl_apps.runs.policy_file import weights_sha256
from parl_apps.settings import flag_for
from parl_apps.tasks.base.lookup import TASK_NAMES, find_task
from parl_apps.tasks.base.plugins import make_learner
from parl_apps.training.actor import Actor, RoundRequest
from parl_apps.training.plan import Plan
from parl_apps.training.train import train
from tests.training.small_models import Narrow, Steering, Wide

# Each value differs from that of every run below. A switch needs none: it is turned over.
OTHER_VALUE = {
    **{"seed": 1, "envs_per_actor": 3, "round_steps": 7, "max_episode_steps": 4, "gamma": 0.5},
    **{"obs_noise": 0.3, "optimizer": "rmsprop", "lr": 0.02, "lr_decay": 0.5, "lr_anneal_steps": 30},
    **{"weight_decay": 0.5, "grad_clip": 1e-5, "hidden_sizes": "6 5", "agent": "entity", "n_step": 2},
    **{"env_steps_per_update": 9, "batch_size": 6, "replay_buffer_size": 4, "memory_warmup_size": 1000},
    **{"exploration_start": 0.6, "min_exploration": 0.5, "exploration_steps": 9, "exploration_decay": 0.1},
    **{"exploration_decay_per_update": 0.4, "update_target_interval": 1, "loss": "huber"},
    **{"episodes_per_update": 3, "rnn_hidden_dim": 5, "mixer": "none", "mixing_embed_dim": 5},
    **{
        "hypernet_layers": 1,
        "hypernet_embed_dim": 5,
        "qplex_heads": 2,
        "qplex_layers": 2,
        "td_lambda": 0.1,
        "target_tau": 0.5,
    },
    **{"reward_scalarisation": "sum", "initial_std": 0.1, "weight_lag": 1, "epochs": 3, "minibatches": 2},
    **{"chunk_length": 2, "gae_lambda": 0.1, "clip_range": 1e-6, "entropy_weight": 0.5},
    **{"value_clip_range": 1e-6, "critic_lr_scale": 2, "actor_lr_scale": 2, "tau": 0.5, "action_penalty": 1},
    **{"noise_mean": 0.5, "noise_theta": 0.9, "noise_sigma": 0.05, "policy_delay": 1, "target_noise": 0.9},
    **{"messages": "after", "message_heads": 2, "message_range": 0.01},
    **{"priority_alpha": 1, "priority_beta": 1, "priority_anneal_steps": 9},
    **{"team_method": "happo", "mat_blocks": 2, "mat_heads": 2},
    **{"update_freq": 50, "nb_updates": 4, "scenario": "3s_vs_3z", "env": "battle:3s_vs_3z"},
    **{"offline": "bc", "updates": 5, "test_updates": 2, "conservatism": 2, "advantage_temperature": 2},
}
OF_THE_LOOP = {
    **{"steps": 40, "episodes": 1, "success_threshold": -1e3, "test_steps": 5},
    **{"test_episodes": 2, "final_episodes": 2, "test_with_noise": False, "stop_when_solved": True},
}
TESTED_ELSEWHERE = {
    *("actors", "device", "deterministic"),  # tests/training/test_resume.py, tests/nets/test_on_device.py
    *("init_from", "init_acting_only"),  # tests/training/test_init_from.py
    *("dataset", "keep_policies"),  # tests/training/test_offline.py
    "bfloat16",  # tests/nets/test_rough.py
    *("league_size", "league_steps", "challenger_share", "challenger_steps"),  # tests/adversaries
    *AdversarySettings.model_fields,  # tests/adversaries, tests/threats
    *("model", "algorithm"),  # tests/tasks/test_own_methods.py
    *("replay_memory_mb", "env_path"),  # tests/replay/test_episodes.py, tests/envs/adapters/test_unity.py
    *("score", *idle_options("tennis")),  # tests/envs, and below for the games that they are not for
}
RECORDS = {"facts", "provenance"}

TINY = {"actors": 0, "envs_per_actor": 2, "round_steps": 6, "max_episode_steps": 3, "optimizer": "adam"}
REPLAY = TINY | {"env_steps_per_update": 6, "batch_size": 4, "memory_warmup_size": 2, "lr": 0.05}
REPLAY |= {"exploration_steps": 30}
STOCK = {
    "qmix": REPLAY | {"rnn_hidden_dim": 8, "update_target_interval": 2, "reward_only_positive": False},
    "ppo": TINY | {"hidden_sizes": 8, "minibatches": 1, "epochs": 2},
    "dqn": REPLAY | {"hidden_sizes": 8, "env": "gym:CartPole-v1", "loss": "mse", "lr": 0.5},
    "ddpg": REPLAY | {"hidden_sizes": 8},
}
STOCK["qmix"] |= {"max_episode_steps": 9, "round_steps": 10, "env_steps_per_update": 14}  # until blows land
_OF_THE_MIXER = (
    "mixing_embed_dim hypernet_layers hypernet_embed_dim qplex_heads qplex_layers state_last_action"
)
_OF_THE_CRITIC = "agent_specific_state chunk_length clean_critic"
_OF_PRIORITIES = "priority_alpha priority_beta priority_anneal_steps"
_OF_MAT = "mat_blocks mat_heads agent recurrent layer_norm share_weights critic critic_lr_scale hidden_sizes"
# The settings that depend on others, under each of those.
VARIANTS = [
    ("qmix", {"mixer": "vdn"}, _OF_THE_MIXER),
    ("qmix", {"mixer": "qplex"}, _OF_THE_MIXER),
    ("qmix", {"hypernet_layers": 1}, "hypernet_embed_dim"),
    ("qmix", {"agent": "entity"}, "use_rnn use_layer_norm obs_last_action obs_agent_id rnn_hidden_dim"),
    ("ppo", {"critic": "local", "obs_noise": 0.1}, _OF_THE_CRITIC),
    ("ppo", {"recurrent": True, "obs_noise": 0.1}, _OF_THE_CRITIC),
    ("ppo", {"env": "gym:Pendulum-v1"}, "critic agent_specific_state obs_agent_id initial_std"),
    ("qmix", {"prioritised_replay": True, "env_steps_per_update": 4}, _OF_PRIORITIES),
    ("qmix", {"messages": "inside"}, "message_heads message_range"),
    ("ppo", {"messages": "before"}, "message_heads message_range"),
    ("ppo", {"team_method": "happo"}, "share_weights obs_agent_id"),
    ("ppo", {"team_method": "mat"}, f"{_OF_THE_CRITIC} {_OF_MAT}"),
    ("ppo", {"epochs": 1}, "clip_range value_clip_range"),
    ("dqn", {"model": Narrow, "dueling": False}, "hidden_sizes dueling"),
    ("dqn", {"model": Wide, "dueling": False}, "hidden_sizes dueling"),
    ("ddpg", {"model": Steering}, "hidden_sizes action_penalty"),
    ("ddpg", {"td3": True}, "policy_delay target_noise"),
    ("ddpg", {"noise_sigma": 0}, "noise_theta noise_mean exploration_start"),
]


def what_happens(plan):
    """In three rounds of the least loop."""
    settings, rng, steps, updates, games, played = plan.settings, np.random.default_rng(0), 0, 0, None, []
    learner = make_learner(plan.task, settings, plan.spec)
    with closing(Actor(plan.task.name, settings, plan.spec)) as actor:
        for round in range(3):
            how = (settings.round_steps, settings.exploration(steps, updates), games, [])
            result = actor(
                RoundRequest(learner.acting_weights(), round, 0, *how, learner.learns_from_what_was_seen)
            )
            games, steps = result.games, steps + int((~result.trajectory.closing_TE).sum())
            played.append(result.trajectory.action_TEN.tobytes())
            learner.absorb(result.trajectory)
            learner.anneal(steps)
            while learner.update(steps, rng) is not None:
                updates += 1
    return played, learner.lag, weights_sha256(weights_of(learner.model))


def plan_of(task, flags, given=None):
    """Only what is `given` has to have an effect."""
    given = given or {}
    replaced = find_task(task).settings.by_field_name(given)
    rest = {name: value for name, value in flags.items() if name not in replaced}
    return Plan.new(task, None, rest | given, may_idle=rest)


def other_value(name, settings):
    if name == "critic":
        return "local" if settings.critic == "central" else "central"
    if type(settings).model_fields[name].annotation in (bool, bool | None):
        return not getattr(settings, name)
    return OTHER_VALUE[name]


def silently_idle(task, flags, names):
    plan, found = plan_of(task, flags), []
    usual = what_happens(plan)
    for name in names:
        try:
            changed = plan_of(task, flags, {name: other_value(name, plan.settings)})
        except UserError as error:
            assert flag_for(name)[2:] in str(error) or name == "env"
        else:
            found += [name] * (what_happens(changed) == usual)
    return found


@pytest.mark.parametrize("task", TASK_NAMES)
def test_each_setting_of_each_task(task):
    """A new setting fails here until it has a value above."""
    names = find_task(task).settings.model_fields.keys() - TESTED_ELSEWHERE - RECORDS - OF_THE_LOOP.keys()
    assert silently_idle(task, STOCK[task], sorted(names)) == []


@pytest.mark.parametrize(("task", "flags", "names"), VARIANTS)
def test_settings_that_others_switch_off(task, flags, names):
    assert silently_idle(task, STOCK[task] | flags, names.split()) == []


def test_each_setting_of_the_loop(tmp_path):
    flags = TINY | {"env": "gym:Pendulum-v1", "hidden_sizes": 4, "steps": 20, "obs_noise": 0.5}
    flags |= {"test_episodes": 1, "final_episodes": 1, "success_threshold": 1, "epochs": 1, "minibatches": 1}

    def record(name, **changes):
        summary = train("ppo", output=tmp_path / name, **flags | changes)
        scores = [row["eval_reward"] for row in read_metrics(tmp_path / name)]
        return json.dumps([scores, summary["final"], summary["env_steps"], bool(summary["solved_at"])])

    usual, records = record("usual"), {}
    for name, value in OF_THE_LOOP.items():
        solved = {"success_threshold": -1e3} if name == "stop_when_solved" else {}
        records[name] = record(name, **solved, **{name: value})
    assert len({usual, *records.values()}) == 1 + len(OF_THE_LOOP)


@pytest.mark.parametrize(
    ("task", "flags", "reason"),
    [
        ("ppo", {"agent": "entity", "hidden_sizes": "512 512 32"}, "--hidden-sizes .* its last width"),
        ("qmix", {"episodes_per_update": 2, "env_steps_per_update": 9}, "beside --episodes-per-update"),
        ("qmix", {"reward_negative_scale": 0.5}, "without --no-reward-only-positive"),
        ("qmix", {"scenario": "MMM2", "use_layer_norm": True}, "add --agent flat"),
        ("qmix", {"score": "mean"}, "--score .* Tennis"),
        ("qmix", {"difficulty": 7}, "--difficulty has no effect on battle:3m"),
        ("qmix", {"max_episode_steps": 61}, "end by step 60"),
        ("qmix", {"exploration_start": 0, "min_exploration": 0.1}, "never rises"),
        ("dqn", {"test_with_noise": False}, "without --obs-noise"),
        ("dqn", {"memory_warmup_size": 100, "buffer_size": 150}, "below twice"),
    ],
)
def test_a_refusal_gives_its_reason(task, flags, reason):
    with pytest.raises(UserError, match=reason):
        Plan.new(task, None, flags)


def test_a_class_that_reads_a_setting_gives_it_an_effect():
    assert "hidden_sizes" in plan_of("dqn", STOCK["dqn"] | {"model": Narrow}).idle
    assert "hidden_sizes" not in plan_of("dqn", STOCK["dqn"] | {"model": Wide}).idle


def test_only_keys_that_were_written_by_hand_must_have_an_effect(tmp_path):
    (tmp_path / "mine.yaml").write_text("extends: ppo-mappo\nCritic: LOCAL\n")
    plan = Plan.new("ppo", tmp_path / "mine.yaml", {"init_acting_only": False})
    assert plan.settings.provenance.given == ("critic", "init_acting_only")
    assert plan.settings.agent_specific_state and "agent_specific_state" in plan.idle
    (tmp_path / "mine.yaml").write_text("critic: local\nagent-specific-state: yes\n")
    with pytest.raises(UserError, match="--agent-specific-state has no effect with --critic local"):
        Plan.new("ppo", tmp_path / "mine.yaml", {})
