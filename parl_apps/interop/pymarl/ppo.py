"""Their PPO learners, which are other algorithms than ours and so are answered with the nearest command."""

import shlex
from collections.abc import Mapping
from typing import Any

from parl_apps.errors import UserError
from parl_apps.interop.pymarl.games import starcraft_game
from parl_apps.interop.pymarl.projects import EPYMARL
from parl_apps.interop.pymarl.reading import Reading, shown

_SHARED = {"steps": "t_max", "lr": "lr", "gamma": "gamma", "clip_range": "eps_clip"}
_SHARED |= {"grad_clip": "grad_norm_clip", "envs_per_actor": "batch_size_run", "seed": "seed"}
_SHARED |= {"obs_agent_id": "obs_agent_id", "obs_last_action": "obs_last_action"}
_OF_EPYMARL = {"hidden_sizes": "hidden_dim", "recurrent": "use_rnn", "epochs": "epochs"}
_OF_EPYMARL |= {"entropy_weight": "entropy_coef", "normalize_values": "standardise_returns"}
_OF_PYMARL2 = {"hidden_sizes": "rnn_hidden_dim", "epochs": "mini_epochs", "gae_lambda": "gae_lambda"}
_OF_PYMARL2 |= {
    "entropy_weight": "entropy",
    "normalize_values": "use_value_norm",
    "value_clip_range": "eps_clip",
}


def refusal(keys: Mapping[str, Any]) -> UserError:
    file = Reading(keys, {})
    if file.project is EPYMARL:
        why = (
            "q_nstep and target_update_interval_or_tau (n-step returns of a target critic, where ppo has GAE)"
        )
        critic, own = "central" if str(file.get("critic_type")).startswith("cv") else "local", _OF_EPYMARL
    else:
        why = "entropy and critic_coef (it divides the entropy by itself, and has one optimiser for both)"
        critic, own = "local", _OF_PYMARL2
    values = {"env": starcraft_game(keys), "critic": critic, "optimizer": "adam", "minibatches": 1}
    values |= {name: file.get(key) for name, key in (_SHARED | own).items()}
    flags = [(f"--{name.replace('_', '-')}", shown(x)) for name, x in values.items() if x is not None]
    return UserError(
        f"cannot honour learner: ppo_learner, for {file.project.name}'s {why}. The nearest here is:\n  "
        + shlex.join(["ppo", *(word for flag in flags for word in flag)])
    )
