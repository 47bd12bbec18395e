"""Which project a file is from, and what that project does about the keys that the file leaves out."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Project:
    name: str
    defaults: Mapping[str, Any]
    """Its default.yaml beneath its envs/sc2.yaml, and what its code assumes of a missing key."""
    qmix: Mapping[str, Any]
    """What its qmix.yaml adds. A file that names no learner cannot run there, and is read as edits to it."""


_SHARED = {
    "runner": "episode",
    "batch_size_run": 1,
    "mac": "basic_mac",
    "agent": "rnn",
    "t_max": 2_050_000,
    "test_interval": 10_000,
    "test_nepisode": 32,
    "gamma": 0.99,
    "batch_size": 32,
    "buffer_size": 32,
    "lr": 5e-4,
    "optim_alpha": 0.99,
    "optim_eps": 1e-5,
    "grad_norm_clip": 10,
    "obs_agent_id": True,
    "obs_last_action": True,
    "hypernet_layers": 1,
    "env_args.continuing_episode": False,
    "env_args.state_last_action": True,
}
_QMIX = {
    "learner": "q_learner",
    "epsilon_start": 1.0,
    "epsilon_finish": 0.05,
    "epsilon_anneal_time": 50_000,
    "buffer_size": 5000,
    "double_q": True,
    "mixer": "qmix",
    "mixing_embed_dim": 32,
    "hypernet_layers": 2,
    "hypernet_embed": 64,
}
PYMARL = Project("PyMARL", _SHARED | {"rnn_hidden_dim": 64}, _QMIX | {"target_update_interval": 200})
PYMARL2 = Project(
    "PyMARL2",
    PYMARL.defaults,
    {
        **PYMARL.qmix,
        "learner": "nq_learner",
        "runner": "parallel",
        "batch_size_run": 8,
        "batch_size": 128,
        "epsilon_anneal_time": 100_000,
        "t_max": 10_050_000,
        "optimizer": "adam",
        "lr": 1e-3,
        "td_lambda": 0.6,
    },
)
EPYMARL = Project(
    "EPyMARL",
    {
        **_SHARED,
        "hidden_dim": 64,
        "test_interval": 50_000,
        "test_nepisode": 100,
        "reward_scalarisation": "sum",
        "env_args.state_last_action": False,
    },
    {
        **_QMIX,
        "target_update_interval_or_tau": 200,
        "obs_last_action": False,
        "standardise_rewards": True,
        "use_rnn": False,
    },
)

_ONLY_EPYMARL = {
    "hidden_dim",
    "target_update_interval_or_tau",
    "evaluation_epsilon",
    "obs_individual_obs",
    "standardise_returns",
    "standardise_rewards",
    "use_rnn",
    "common_reward",
    "add_value_last_step",
    "hypergroup",
}
_ONLY_PYMARL2 = {"run", "optimizer", "q_lambda", "use_per", "use_orthogonal", "use_layer_norm", "mini_epochs"}
_PYMARL2_PARTS = ("nq_learner", "n_mac", "n_rnn")
KEYS = frozenset(
    {key for each in (PYMARL, PYMARL2, EPYMARL) for key in (*each.defaults, *each.qmix) if "." not in key}
    | {"action_selector", "agent_output_type", "use_cuda", "use_tensorboard", "save_model", "checkpoint_path"}
    | {"log_interval", "local_results_path"}
    | _ONLY_EPYMARL
    | _ONLY_PYMARL2
)
"""Any of these marks a file as theirs, unless it is a setting here too."""


def project_of(keys: Mapping[str, Any]) -> Project:
    if not _ONLY_EPYMARL.isdisjoint(keys):
        return EPYMARL
    parts = [keys.get(part) for part in ("learner", "mac", "agent")]
    is_pymarl2 = not _ONLY_PYMARL2.isdisjoint(keys) or any(part in _PYMARL2_PARTS for part in parts)
    # QPLEX's authors built on PyMARL. PyMARL2's learner has the name of theirs, and needs a td_lambda.
    is_pymarl2 |= "dmaq_qatten_learner" in parts and "td_lambda" in keys
    return PYMARL2 if is_pymarl2 else PYMARL
