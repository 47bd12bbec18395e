"""Certification against its targets: radii beside CROP's formula, smoothing speed, search time and memory.

It needs Stable-Baselines3's CartPole agent, and the torch and atari extras.
"""

import argparse
import json
import os
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

import numpy as np

from benchmarks.command import start
from parl_apps.certify.bounds import Bound, action_radius, mean_bounds
from parl_apps.certify.job import Job, start_of
from parl_apps.certify.plan import ProofPlan
from parl_apps.certify.sampler import Sampler
from parl_apps.certify.settings import CertifySettings
from parl_apps.envs.contract import EnvSpec
from parl_apps.envs.lookup import make_env
from parl_apps.nets.autograd import plain_forms
from parl_apps.policies.smoothing import Bank, SmoothedAgent, Smoothing
from parl_apps.rollout.pool import open_pool
from parl_apps.runs.certificate import read_certificate
from parl_apps.runtime.backend import paddle
from parl_apps.tasks.base.lookup import find_task
from parl_apps.tasks.base.plugins import make_learner
from parl_apps.training.train import train

TASK = find_task("dqn")
M, SIGMA, ALPHA = 10_000, 0.03, 0.05
CARTPOLE_AGENT = Path(__file__).resolve().parents[3] / "shared/checkpoints/sb3-CartPole-v1.zip"
NATURE_SHAPES = {0: (32, 4, 8, 8), 2: (64, 32, 4, 4), 4: (64, 64, 3, 3), 7: (512, 3136), 9: (4, 512)}


def radii(agent: Path, sigma: float) -> dict[str, float]:
    """Every formula gets the same samples, at the first 100 states of each of 3 episodes.

    `ours` pays for one state's bounds, and `lore` for a whole curve's.
    """
    settings = CertifySettings(env="gym:CartPole-v1", m=M, sigma=(sigma,), horizon=100)
    plan = ProofPlan.make(settings, settings.open(agent))
    formulas: dict[str, tuple[float, Bound]] = {
        "crop": (ALPHA, "hoeffding"),
        "ours": (ALPHA / (2 * plan.spec.n_actions), "betting"),
        "lore": (plan.delta, "betting"),
    }
    found: dict[str, list[float]] = {name: [] for name in formulas}
    with (
        open_pool(lambda: Sampler(plan.recipe, plan.game, 1), 0) as pool,
        closing(make_env(plan.game, 1)) as env,
    ):
        prover = Job(plan, sigma, pool, None).prover
        for seed in range(3):
            step = env.reset(np.ones(1, bool), start_of(seed))
            while not step.done_E[0]:
                score_MA = prover.sample(step.obs_ENO[0, 0])[0]
                action = int(score_MA.mean(axis=0).argmax())
                for name, (delta, bound) in formulas.items():
                    found[name].append(action_radius(*mean_bounds(score_MA, delta, bound), action, sigma))
                step = env.step(np.array([[action]]))
    figures = {f"{name}_mean_radius": float(np.mean(values)) for name, values in found.items()}
    figures |= {
        f"{name}_certified_share": float(np.mean(np.array(values) > 0)) for name, values in found.items()
    }
    crop = figures["crop_mean_radius"]
    return figures | {f"{name}_ratio": figures[f"{name}_mean_radius"] / crop for name in ("ours", "lore")}


def noise_trained_radii(sigma: float) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        train("dqn", env="gym:CartPole-v1", obs_noise=sigma, actors=0, output=folder)
        return radii(Path(folder), sigma)


def _cpu_seconds(work: Callable[[], object]) -> float:
    started = time.process_time()
    work()
    return time.process_time() - started


def speed(
    obs_shape: tuple[int, ...], hidden: tuple[int, ...], samples: int, target: float
) -> dict[str, float]:
    """Time per sample, best of three. Both sides reuse noise drawn beforehand, as CROP does."""
    spec = EnvSpec("bench", "bench", 1, obs_shape, 4, 1, pixels=len(obs_shape) > 1)
    dqn = make_learner(TASK, TASK.settings(hidden_sizes=hidden), spec)
    bank = Bank((0,), SIGMA, samples, obs_shape)
    agent = SmoothedAgent(Smoothing(dqn.behaviour, spec), bank, (-1.0, 1.0))
    obs_O, noise_MO = np.random.default_rng(0).random(obs_shape, np.float32), bank.draw(0)

    def one_by_one() -> None:
        with paddle.no_grad(), plain_forms():
            for noise_O in noise_MO:
                dqn.behaviour.model(paddle.to_tensor((obs_O + noise_O)[None])).numpy()

    first = _cpu_seconds(lambda: agent.sample(obs_O)) / samples
    rounds = [(_cpu_seconds(one_by_one), _cpu_seconds(lambda: agent.sample(obs_O))) for _ in range(3)]
    plain, ours = np.min(rounds, axis=0) / (len(noise_MO), samples)
    return {
        "one_by_one_microseconds": 1e6 * plain,
        "ours_microseconds": 1e6 * ours,
        "ours_first_state_microseconds": 1e6 * first,
        "ratio": plain / ours,
        "target": target,
    }


def command(policy: Path, flags: str) -> dict[str, float]:
    """The real command, from launch to exit."""
    with tempfile.TemporaryDirectory() as folder:
        launched = time.monotonic()
        _, status, usage = os.wait4(start(["certify", policy, *flags.split(), "--output", folder]).pid, 0)
        if status:
            raise SystemExit(f"certify {policy} {flags} failed")
        (result,) = read_certificate(folder).results
    return {
        "seconds": time.monotonic() - launched,
        "cpu_seconds": usage.ru_utime + usage.ru_stime,
        "peak_gb": usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9,
        "nodes": result.nodes or 0,
        "finished": result.stopped_by is None,
    }


def atari_memory() -> dict[str, float]:
    """Random weights take as much memory as trained ones."""
    rng, arrays = np.random.default_rng(0), {}
    for index, shape in NATURE_SHAPES.items():
        arrays[f"{index}.weight"] = 0.03 * rng.standard_normal(shape, np.float32)
        arrays[f"{index}.bias"] = np.zeros(shape[0], np.float32)
    with tempfile.TemporaryDirectory() as folder:
        np.savez(Path(folder) / "nature.npz", **arrays)
        flags = f"--gym-id PongNoFrameskip-v4 --restrict-actions 4 --dqn-type nature --m {M} --horizon 2"
        return command(Path(folder) / "nature.npz", flags) | {"target_gb": 2}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.add_argument("--agent", type=Path, default=CARTPOLE_AGENT, help="the CartPole agent's zip")
    parser.add_argument("--only", default="", help="run the parts whose names hold this, such as radii")
    args = parser.parse_args()
    if not args.agent.exists():
        parser.error(f"{args.agent} is missing; give CartPole-v1.zip of DLR-RM/rl-trained-agents as --agent")
    lore_flags = f"--gym-id CartPole-v1 --m {M} --horizon 10 --sigma {SIGMA}"
    parts: dict[str, Callable[[], dict[str, float]]] = {
        # The commands go first: a child's peak memory starts from its parent's.
        "atari_memory": atari_memory,
        "cartpole_lore": lambda: command(args.agent, lore_flags) | {"target_seconds": 60},
        "cartpole_radii": lambda: radii(args.agent, SIGMA),
        "cartpole_radii_sigma_0.2": lambda: radii(args.agent, 0.2),
        "noise_trained_radii_sigma_0.2": lambda: noise_trained_radii(0.2),
        "mlp_speed": lambda: speed((4,), (256, 256), M, 15),
        "cnn_speed": lambda: speed((4, 84, 84), (512,), 500, 2.5),
    }
    results = {name: measure() for name, measure in parts.items() if args.only in name}
    if args.json:
        print(json.dumps(results))
        return
    for title, figures in results.items():
        print(title, *(f"  {name:32}{value:12.4g}" for name, value in figures.items()), sep="\n")


if __name__ == "__main__":
    main()
