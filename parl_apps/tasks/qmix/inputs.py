"""What the shared agent network is fed: observation, last action one-hot, agent id one-hot."""

import numpy as np

from parl_apps.envs.contract import Array, EnvSpec, Floats


def input_size(spec: EnvSpec) -> int:
    return spec.obs_shape[0] + spec.n_actions + spec.n_agents


def agent_inputs(obs_RNO: Floats, last_action_RN: Array, n_actions: int, out: Floats | None = None) -> Floats:
    """One row of input per agent, `[R * N, I]`. The last action is -1 at an episode's first step."""
    n_rows, n_agents, n_obs = obs_RNO.shape
    if out is None:
        out = np.empty((n_rows * n_agents, n_obs + n_actions + n_agents), np.float32)
    input_RNI = out.reshape(n_rows, n_agents, -1)
    input_RNI[..., :n_obs] = obs_RNO
    input_RNI[..., n_obs:-n_agents] = last_action_RN[..., None] == np.arange(n_actions)
    input_RNI[..., -n_agents:] = np.eye(n_agents, dtype=np.float32)
    return out
