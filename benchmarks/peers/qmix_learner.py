"""QMIX's update on one core, against PARL's learner, a PyTorch one and JaxMARL's.

All learners replay the same random-play episodes from the built-in simulator. Times are process CPU time,
the best of several tries. The ratios compare like with like: each learner uses RMSprop on batches drawn
beforehand. A run also pays for drawing each batch, and for the SOAP optimiser.
"""

import argparse
import importlib.util
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from copy import deepcopy
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.catalogue import OUTSIDE
from benchmarks.peers.qmix_learner_peer import best_rate
from benchmarks.tables import Tables, new_parser, place, run
from parl_apps.envs.contract import EnvSpec
from parl_apps.envs.lookup import describe, make_env
from parl_apps.errors import UserError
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
PEERS = {
    "parl": "PARL's learner",
    "torch": "a PyTorch learner in PyMARL's manner",
    "jaxmarl": "JaxMARL's learner",
}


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


def peer_rate(name: str, episodes: Path, python: str = sys.executable, *more: str) -> float:
    command = [python, "-m", f"benchmarks.peers.qmix_learner_{name}", str(episodes), *more]
    done = subprocess.run(command, env=PEER_ENVIRONMENT, stdout=subprocess.PIPE, text=True, check=True)
    return float(done.stdout.splitlines()[-1])


def speeds(map_name: str, jaxmarl: Sequence[str]) -> dict[str, str]:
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

    # In turns, so that a slow spell of the machine falls on both.
    tries = [(best_rate(update, 2), best_rate(updates_between_refreshes, 1)) for _ in range(4)]
    rate, as_trained = np.max(tries, axis=0).tolist()
    figures = {
        "Transitions a second": f"{round(rate, -2):,.0f}",
        "Share of that speed left with sampling and the SOAP optimiser": f"{as_trained / rate:.0%}",
    }
    peers = {"parl": ()} | ({"torch": ()} if importlib.util.find_spec("torch") else {})
    with tempfile.TemporaryDirectory() as folder:
        episodes = Path(folder) / "episodes.npz"
        np.savez(episodes, **padded_first_episodes(trajectory))
        for peer, how in (peers | ({"jaxmarl": jaxmarl} if jaxmarl else {})).items():
            figures[f"Speed against {PEERS[peer]}"] = f"{rate / peer_rate(peer, episodes, *how):.1f}x"
    return figures


def measure(args: argparse.Namespace) -> Tables:
    os.environ[THREADS_VARIABLE] = "1"
    jaxmarl = [str(path) for path in (args.jaxmarl_python, args.jaxmarl_checkout) if path]
    if len(jaxmarl) == 1:
        raise UserError("give both --jaxmarl-python and --jaxmarl-checkout, or neither")
    rows: dict[str, dict[str, str]] = {}
    for name in args.maps:
        for title, figure in speeds(name, jaxmarl).items():
            rows.setdefault(title, {"Measure": title})[f"`{name}`"] = figure
    return {"qmix-learner": list(rows.values())}


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("--maps", nargs="+", default=["2s3z", "3s5z"], metavar="MAP")
    for flag in ("--jaxmarl-python", "--jaxmarl-checkout"):
        parser.add_argument(flag, type=place, help=OUTSIDE[flag])
    parser.set_defaults(seed=0)
    run(parser, measure)


if __name__ == "__main__":
    main()
