"""JaxMARL's QMIX networks, from its own script, in one compiled update like that of its learner.

Its rollouts run on across episodes' ends and need no padding, so every row counts as a real transition.
"""

import os
import runpy
import sys
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import MagicMock

from benchmarks.peers.qmix_learner_peer import HIDDEN, HYPER, MIXER, best_rate, read_batches


def main(checkout: Path) -> None:
    if hasattr(os, "sched_setaffinity"):  # XLA starts a thread for each core that it may use
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    import jax
    import jax.numpy as jnp
    import optax

    sys.modules.update(dict.fromkeys(("wandb", "hydra", "omegaconf", "flashbax"), MagicMock()))
    theirs = runpy.run_path(str(checkout / "baselines" / "QLearning" / "qmix_rnn.py"))
    batch = read_batches(32)[0]
    n_steps = int(batch["length"].mean()) + 1
    input_NTBI, mask_NTBA, action_NTB = (
        jnp.asarray(batch[key][:, :n_steps].swapaxes(0, 2)) for key in ("inputs", "mask", "action")
    )
    state_TBS, reward_TB, last_TB = (
        jnp.asarray(batch[key][:, :n_steps].swapaxes(0, 1)) for key in ("state", "reward", "last")
    )
    agent, mixer = (
        theirs["RNNQNetwork"](mask_NTBA.shape[3], HIDDEN),
        theirs["MixingNetwork"](MIXER, HYPER, 1.0),
    )
    key, hidden_BH, optimizer = jax.random.PRNGKey(0), jnp.zeros((32, HIDDEN)), optax.rmsprop(5e-4)
    weights = agent.init(key, hidden_BH, input_NTBI[0], last_TB), mixer.init(key, action_NTB * 1.0, state_TBS)

    def loss(online: Any, target: Any, data: Any) -> Any:
        input_NTBI, mask_NTBA, action_NTB, state_TBS, reward_TB, last_TB = data

        def unroll(team: Any) -> Any:
            return jax.vmap(partial(agent.apply, team[0], hidden_BH), (0, None))(input_NTBI, last_TB)[1]

        def mix(team: Any, q_NTBA: Any, chosen_NTB: Any) -> Any:
            return mixer.apply(
                team[1], jnp.take_along_axis(q_NTBA, chosen_NTB[..., None], 3)[..., 0], state_TBS
            )

        q_NTBA = unroll(online)
        value_TB = mix(target, unroll(target), jnp.where(mask_NTBA > 0, q_NTBA, -1e9).argmax(3))
        return_TB = jax.lax.stop_gradient(reward_TB[:-1] + 0.99 * (1 - last_TB[:-1]) * value_TB[1:])
        return jnp.square(mix(online, q_NTBA, action_NTB)[:-1] - return_TB).mean()

    @jax.jit
    def update(online: Any, target: Any, moments: Any, data: Any) -> Any:
        change, moments = optimizer.update(jax.grad(loss)(online, target, data), moments)
        return optax.apply_updates(online, change), moments

    given = (
        weights,
        weights,
        optimizer.init(weights),
        (input_NTBI, mask_NTBA, action_NTB, state_TBS, reward_TB, last_TB),
    )

    def learn() -> int:
        jax.block_until_ready(update(*given))
        return reward_TB.size

    print(best_rate(learn, tries=3))


if __name__ == "__main__":
    main(Path(sys.argv[2]))
