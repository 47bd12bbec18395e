"""Their Q-learners, as settings of `qmix`."""

import math

from parl_apps.envs.lookup import is_battle, is_python_game
from parl_apps.interop.pymarl.projects import EPYMARL, PYMARL, PYMARL2
from parl_apps.interop.pymarl.reading import Reading

_QPLEX = "dmaq_qatten_learner"
LEARNERS = ("q_learner", "nq_learner", _QPLEX)


def _either(file: Reading, epymarls: str, pymarls: str) -> str:
    """The key that counts, of two for one thing. Files that grew out of PyMARL's may keep its name."""
    kept_the_old = pymarls in file.written and epymarls not in file.written
    return epymarls if file.project is EPYMARL and not kept_the_old else pymarls


def _read_networks(file: Reading) -> None:
    file.require("mac", "basic_mac", "n_mac")
    file.require("agent", "rnn", "n_rnn", "entity", mend="give a network of your own as --model MODULE:CLASS")
    file.give("agent", agent="entity" if file.get("agent") == "entity" else "flat")
    file.require("obs_individual_obs", False)
    file.require("use_orthogonal", False)
    file.require("qmix_pos_func", "abs")
    file.copy(rnn_hidden_dim=_either(file, "hidden_dim", "rnn_hidden_dim"))
    file.ignore("rnn_hidden_dim", "gain")
    file.copy("obs_agent_id", "obs_last_action")
    file.give("use_rnn", use_rnn=file.get("use_rnn", True))
    file.give("use_layer_norm", use_layer_norm=file.get("use_layer_norm", False))


def _read_qplex(file: Reading) -> None:
    file.require("mixer", "dmaq")
    file.require("adv_hypernet_embed", file.get("hypernet_embed"))
    file.require("is_minus_one", True)
    file.require("weighted_head", True)
    file.give("mixer", mixer="qplex")
    file.give(hypernet_layers=2)
    file.give("adv_hypernet_layers", qplex_layers=file.get("adv_hypernet_layers", 1))
    file.copy(qplex_heads="num_kernel", hypernet_embed_dim="hypernet_embed")
    file.ignore("mixing_embed_dim", "hypernet_layers", "is_adv_attention", "is_stop_gradient")
    if file.project is PYMARL:  # its authors' own code, which can also learn from stored episodes
        file.copy(memory_warmup_size="burn_in_period")
        file.require("double_q", True, mend="without it, their targets leave the advantages out")
        file.require("is_batch_rl", False)
        file.require("num_circle", 1)
        file.ignore("is_save_buffer", "save_buffer_size", "save_buffer_interval", "save_buffer_id")
        file.ignore("load_buffer_id", "is_from_start")


def _read_mixer(file: Reading) -> None:
    file.require("mixer", "qmix", "vdn", None, mend="give a mixer of your own as --mixer MODULE:CLASS")
    file.give("mixer", mixer=file.get("mixer") or "none")
    file.copy("mixing_embed_dim", hypernet_embed_dim="hypernet_embed")
    file.give(qplex_layers=2 if file.project is PYMARL2 else 1)  # for a --mixer qplex beside the file
    if file.get("learner") == "nq_learner":  # its mixer always has two
        file.ignore("hypernet_layers")
        file.give(hypernet_layers=2)
    else:
        file.copy("hypernet_layers")


def _read_optimiser(file: Reading) -> None:
    has_no_choice = file.project is EPYMARL or (file.project is PYMARL2 and file.get("learner") == _QPLEX)
    is_adam = has_no_choice or (file.project is PYMARL2 and file.get("optimizer") == "adam")
    file.require("optimizer", "adam", *(() if has_no_choice else ("rmsprop",)))
    file.require("weight_decay", 0, mend="theirs is an L2 penalty, and --weight-decay is decoupled")
    file.give("optimizer", optimizer="adam" if is_adam else "rmsprop")
    file.give(lr_decay=0, lr_anneal_steps=None, weight_decay=0)
    file.copy("lr", grad_clip="grad_norm_clip")
    if is_adam:
        file.ignore("optim_alpha", "optim_eps")
    for key in ("optim_alpha", "optim_eps") if not is_adam else ():
        file.require(key, PYMARL.defaults[key])


def _read_targets(file: Reading, episodes_per_update: int) -> None:
    file.require("q_lambda", False)
    file.require("standardise_returns", False)
    file.give("standardise_rewards", standardise_rewards=file.get("standardise_rewards", False))
    file.copy("gamma")
    if file.get("learner") == "q_learner" or file.project is PYMARL:
        if "learner" in file.written:
            file.require("td_lambda", 0, mend="q_learner ignores it; for TD(lambda), give --td-lambda")
        file.give("td_lambda", td_lambda=file.written.get("td_lambda", 0))
        file.copy("double_q")
    else:
        file.require("double_q", True, mend="this learner cannot do without; here --no-double-q can")
        file.give(double_q=True)
        file.copy("td_lambda")
        file.differences.append("their loss is half of ours, so it meets the gradient's clip later")

    key = _either(file, "target_update_interval_or_tau", "target_update_interval")
    interval = file.number(key)
    if key == "target_update_interval":  # in episodes
        file.give(key, update_target_interval=math.ceil(interval / episodes_per_update), target_tau=1)
    else:
        file.give(key, update_target_interval=math.ceil(interval), target_tau=min(interval, 1))
    file.ignore("target_update_interval")


def _read_replay(file: Reading) -> int:
    """Returns the episodes between updates: they make one after each batch of games."""
    file.require("runner", "episode", "parallel")
    file.require("use_per", False, mend="give --prioritised-replay, which differs a little")
    file.give(prioritised_replay=False)
    file.require("accumulated_episodes", None, 0)
    file.ignore("per_alpha", "per_beta", "return_priority")
    n_games = file.number("batch_size_run")
    file.give("batch_size_run", envs_per_actor=n_games, episodes_per_update=n_games)
    file.copy("batch_size", memory_warmup_size="batch_size", replay_buffer_size="buffer_size")
    file.give(round_steps=32, replay_memory_mb=5000)
    return int(n_games)


def read_q_learner(file: Reading, env: str) -> None:
    _read_networks(file)
    _read_optimiser(file)
    _read_targets(file, _read_replay(file))
    (_read_qplex if file.get("learner") == _QPLEX else _read_mixer)(file)
    file.require("action_selector", "epsilon_greedy")
    file.require("agent_output_type", "q")
    file.require("evaluation_epsilon", 0)
    file.require("test_noise", 0)
    file.require("common_reward", True)
    file.copy(
        exploration_start="epsilon_start",
        min_exploration="epsilon_finish",
        exploration_steps="epsilon_anneal_time",
    )
    file.copy(continuing_episode="env_args.continuing_episode")
    if is_battle(env):
        file.copy(state_last_action="env_args.state_last_action")
    if is_python_game(env) and "smaclite" not in env:  # the others pay the team as one
        file.copy("reward_scalarisation")
    file.ignore("env_args.state_last_action", "reward_scalarisation")
    file.ignore("critic_lr", "add_value_last_step", "test_greedy", "mask_before_softmax")
