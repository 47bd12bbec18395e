"""QMIX's update on one core, against NumPy's matrix product, PARL's learner, a PyTorch one and JaxMARL's.

    python -m benchmarks.peers.qmix_learner [--jaxmarl PYTHON CHECKOUT] [--json]

All learners replay the same random-play episodes from the built-in simulator. Times are process CPU time,
the best of several tries. The ratios compare like with like: each learner uses RMSprop on batches drawn
beforehand. `as_trained_per_second` adds what a run also pays: drawing each batch, and the SOAP optimiser.
"""

import argparse
import importlib.util
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from copy import deepcopy
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.peers.qmix_learner_peer import best_rate
from parl_apps.envs.contract import EnvSpec
from parl_apps.envs.lookup import describe, make_env
from parl_apps.nets.soap import REFRESH_STEPS
from parl_apps.nets.threads import THREADS_VARIABLE
from parl_apps.replay.trajectory import Trajectory
from parl_apps.rollout.collector import Collector
from parl_apps.rollout.episodes import RandomPolicy
from parl_apps.runtime.tuning import THREAD_VARIABLES
from parl_apps.tasks.base.lookup import find_task
from parl_apps.tasks.base.plugins import make_learner

TASK = find_task("qmix")
# Taken before Paddle's import applies our CPU settings, which the peers must not inherit.
PEER_ENVIRONMENT = {**os.environ, **dict.fromkeys(THREAD_VARIABLES, "1")}
SLOTS = 64


def random_play(settings: Any, n_rows: int) -> tuple[EnvSpec, Iterator[Trajectory]]:
    env, rng = make_env(settings, SLOTS), np.random.default_rng(0)
    collector, policy = Collector(env, SLOTS, 0), RandomPolicy(env.spec)
    rounds = iter(
        lambda: collector.collect(lambda *seen: (*policy.act(*seen, rng), {}), n_rows, rng)[0], None
    )
    return env.spec, rounds


def padded_first_episodes(trajectory: Trajectory) -> dict[str, np.ndarray]:
    """Each slot's first episode, `[B, T, ...]`. What follows its closing row is the padding."""
    length_B = trajectory.closing_TE.argmax(axis=0)
    return {
        "obs": trajectory.obs_TENO.swapaxes(0, 1),
        "state": trajectory.state_TES.swapaxes(0, 1),
        "mask": trajectory.mask_TENA.swapaxes(0, 1).astype(np.float32),
        "action": trajectory.action_TEN.swapaxes(0, 1).astype(np.int64),
        "reward": trajectory.reward_TEN[..., 0].T,
        "length": length_B,
    }


def flops_per_transition(weights: dict[str, np.ndarray], n_agents: int) -> int:
    """Matrix products only: both networks forward, and the online one backward to its weights and inputs.

    Layers that read the observation or the state need no gradient by their input.
    """
    total = 0
    for name, weight in weights.items():
        if weight.ndim == 2:
            passes = 3 if name.endswith(("fc1.weight", ".0.weight")) else 4
            total += 2 * weight.size * passes * (n_agents if name.startswith("agent.") else 1)
    return total


def numpy_flops() -> float:
    a, b, out = np.ones((3, 1024, 1024), np.float32)
    return best_rate(lambda: 2 * len(np.matmul(a, b, out=out)) ** 3, 2)


def peer_rate(name: str, episodes: Path, python: str = sys.executable, *more: str) -> float:
    command = [python, "-m", f"benchmarks.peers.qmix_learner_{name}", str(episodes), *more]
    done = subprocess.run(command, env=PEER_ENVIRONMENT, stdout=subprocess.PIPE, text=True, check=True)
    return float(done.stdout.splitlines()[-1])


def measure_speed(map_name: str, jaxmarl: Sequence[str] = ()) -> dict[str, float]:
    widths = {"rnn_hidden_dim": 64, "mixing_embed_dim": 32, "hypernet_embed_dim": 64}
    settings = TASK.settings(env=f"battle:{map_name}", batch_size=32, envs_per_actor=SLOTS, **widths)
    spec, rounds = random_play(settings, describe(settings).max_steps + 1)
    trajectory, rng = next(rounds), np.random.default_rng(0)
    agent = make_learner(TASK, settings, spec)
    replay = agent.replay
    replay.add(trajectory)

    compared = make_learner(TASK, settings.model_copy(update={"optimizer": "rmsprop"}), spec)
    drawn = deepcopy(replay.sample(settings.batch_size, rng))

    def update() -> int:
        compared.learn(drawn, rng)
        return drawn.n_transitions

    def draw_and_update() -> int:
        batch = replay.sample(settings.batch_size, rng)
        agent.learn(batch, rng)
        return batch.n_transitions

    def updates_between_refreshes() -> int:
        """SOAP finds its axes once in so many, and a shorter try could miss that."""
        return sum(draw_and_update() for _ in range(REFRESH_STEPS))

    # In turns, so that a slow spell of the machine falls on all three.
    tries = [(numpy_flops(), best_rate(update, 2), best_rate(updates_between_refreshes, 1)) for _ in range(4)]
    peak, rate, as_trained = np.max(tries, axis=0).tolist()
    flops = rate * flops_per_transition(agent.alg.network.online.named, spec.n_agents)
    figures = {
        "transitions_per_second": rate,
        "as_trained_per_second": as_trained,
        "as_trained_share": as_trained / rate,
        "gflops": flops / 1e9,
        "numpy_gflops": peak / 1e9,
        "share_of_numpy": flops / peak,
    }
    with tempfile.TemporaryDirectory() as folder:
        episodes = Path(folder) / "episodes.npz"
        np.savez(episodes, **padded_first_episodes(trajectory))
        for peer in (
            ["parl"] + ["torch"] * bool(importlib.util.find_spec("torch")) + ["jaxmarl"] * bool(jaxmarl)
        ):
            figures[f"{peer}_transitions_per_second"] = theirs = peer_rate(
                peer, episodes, *(jaxmarl if peer == "jaxmarl" else ())
            )
            figures[f"ratio_to_{peer}"] = rate / theirs
    return figures


def measure_memory(n_episodes: int = 5000) -> dict[str, float]:
    settings = TASK.settings(
        env="battle:27m_vs_30m", replay_buffer_size=n_episodes, replay_memory_mb=4500, envs_per_actor=SLOTS
    )
    spec, rounds = random_play(settings, 16)
    replay = make_learner(TASK, settings, spec).replay
    finished = steps = 0
    while finished < n_episodes:
        trajectory = next(rounds)
        replay.add(trajectory)
        finished += int(trajectory.closing_TE.sum())
        steps += int((~trajectory.closing_TE).sum())
    return {
        "episodes_held": len(replay),
        "mean_length": steps / finished,
        "stored_gb": sum(array.nbytes for array in replay.snapshot().values()) / 1e9,
        "stated_bound_gb": replay.full_bytes / 1e9,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.add_argument(
        "--jaxmarl", nargs=2, default=(), metavar=("PYTHON", "CHECKOUT"), help="its baselines are not on PyPI"
    )
    args = parser.parse_args()
    os.environ[THREADS_VARIABLE] = "1"
    results = {name: measure_speed(name, args.jaxmarl) for name in ("2s3z", "3s5z")}
    results["replay_27m_vs_30m"] = measure_memory()
    if args.json:
        print(json.dumps(results))
        return
    for title, figures in results.items():
        print(title, *(f"  {name:32}{value:12,.2f}" for name, value in figures.items()), sep="\n")


if __name__ == "__main__":
    main()
