"""JaxMARL's side of `ppo_peers`: CHECKOUT GAMES ROUND_STEPS ROUNDS -> steps a second of its own MAPPO."""

import runpy
import sys
import time
from pathlib import Path
from unittest.mock import MagicMock

import jax
import yaml


def steps_a_second(baselines: Path, n_games: int, round_steps: int, n_rounds: int) -> float:
    # Its script reports each round to an outside service. A stand-in notes the time instead.
    ends: list[float] = []
    sys.modules.update(
        wandb=MagicMock(log=lambda row: ends.append(time.perf_counter())),
        hydra=MagicMock(),
        omegaconf=MagicMock(),
    )
    config = yaml.safe_load((baselines / "config" / "mappo_homogenous_rnn_smax.yaml").read_bytes())
    config |= {"NUM_ENVS": n_games, "NUM_STEPS": round_steps}
    config["TOTAL_TIMESTEPS"] = n_games * round_steps * n_rounds
    train = runpy.run_path(str(baselines / "mappo_rnn_smax.py"))["make_train"](config)
    jax.block_until_ready(jax.jit(train)(jax.random.PRNGKey(0)))
    return n_games * round_steps * (len(ends) - 1) / (ends[-1] - ends[0])


if __name__ == "__main__":
    print(steps_a_second(Path(sys.argv[1], "baselines", "MAPPO"), *map(int, sys.argv[2:])))
