"""SMAX's side of `simulator_speed`, for a Python with jaxmarl: MAP SLOTS CALLS -> steps per CPU second."""

import sys
import time

import jax
import jax.numpy as jnp
from jaxmarl import make
from jaxmarl.environments.smax import map_name_to_scenario


def main(map_name: str, n_envs: int, n_steps: int) -> None:
    env = make("HeuristicEnemySMAX", scenario=map_name_to_scenario(map_name))
    step = jax.jit(jax.vmap(env.step))

    @jax.jit
    def choose(key: jax.Array, state: object) -> tuple:
        key, for_actions, for_steps = jax.random.split(key, 3)
        masks = jax.vmap(env.get_avail_actions)(state)
        mask_NEA = jnp.stack([masks[agent] for agent in env.agents])
        action_NE = (jax.random.uniform(for_actions, mask_NEA.shape) + mask_NEA).argmax(2)
        return key, jax.random.split(for_steps, n_envs), dict(zip(env.agents, action_NE, strict=True))

    key = jax.random.PRNGKey(0)
    _, state = jax.jit(jax.vmap(env.reset))(jax.random.split(key, n_envs))
    seconds = []
    for _ in range(2 + n_steps):
        key, keys, actions = jax.block_until_ready(choose(key, state))
        started = time.process_time()
        state = jax.block_until_ready(step(keys, state, actions))[1]
        seconds.append(time.process_time() - started)
    print(n_envs * n_steps / sum(seconds[2:]))  # The first calls compile.


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]))
