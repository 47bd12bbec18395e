"""Certification's radii beside CROP's formula, the speed of its smoothing, and its memory on Atari.

It needs the torch and atari extras.
"""

import argparse
import tempfile
from contextlib import closing
from pathlib import Path

import numpy as np

from benchmarks.catalogue import OUTSIDE
from benchmarks.command import watched
from benchmarks.tables import Tables, cpu_seconds, new_parser, place, run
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
from parl_apps.runtime.backend import paddle
from parl_apps.tasks.base.lookup import find_task
from parl_apps.tasks.base.plugins import make_learner
from parl_apps.training.train import train

TASK = find_task("dqn")
M, SIGMA, ALPHA = 10_000, 0.03, 0.05
NATURE_SHAPES = {0: (32, 4, 8, 8), 2: (64, 32, 4, 4), 4: (64, 64, 3, 3), 7: (512, 3136), 9: (4, 512)}


def radii(agent: Path, sigma: float, seeds: list[int]) -> dict[str, float]:
    """Every formula gets the same samples, at the first 100 states of each seed's episode.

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
        for seed in seeds:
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


def noise_trained_radii(sigma: float, seeds: list[int]) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        train("dqn", env="gym:CartPole-v1", obs_noise=sigma, actors=0, output=folder)
        return radii(Path(folder), sigma, seeds)


def speed(obs_shape: tuple[int, ...], hidden: tuple[int, ...], samples: int) -> float:
    """Ours over a pass for each sample, best of three. Both reuse noise drawn beforehand, as CROP does."""
    spec = EnvSpec("bench", "bench", 1, obs_shape, 4, 1, pixels=len(obs_shape) > 1)
    dqn = make_learner(TASK, TASK.settings(hidden_sizes=hidden), spec)
    bank = Bank((0,), SIGMA, samples, obs_shape)
    agent = SmoothedAgent(Smoothing(dqn.behaviour, spec), bank, (-1.0, 1.0))
    obs_O, noise_MO = np.random.default_rng(0).random(obs_shape, np.float32), bank.draw(0)

    def one_by_one() -> None:
        with paddle.no_grad(), plain_forms():
            for noise_O in noise_MO:
                dqn.behaviour.model(paddle.to_tensor((obs_O + noise_O)[None])).numpy()

    agent.sample(obs_O)
    rounds = [(cpu_seconds(one_by_one), cpu_seconds(lambda: agent.sample(obs_O))) for _ in range(3)]
    plain, ours = np.min(rounds, axis=0) / (len(noise_MO), samples)
    return plain / ours


def atari_peak_mb() -> float:
    """Random weights take as much memory as trained ones."""
    rng, arrays = np.random.default_rng(0), {}
    for index, shape in NATURE_SHAPES.items():
        arrays[f"{index}.weight"] = 0.03 * rng.standard_normal(shape, np.float32)
        arrays[f"{index}.bias"] = np.zeros(shape[0], np.float32)
    with tempfile.TemporaryDirectory() as folder:
        np.savez(weights := Path(folder, "nature.npz"), **arrays)
        flags = f"--gym-id PongNoFrameskip-v4 --restrict-actions 4 --dqn-type nature --m {M} --horizon 2"
        return watched(["certify", weights, *flags.split(), "--output", Path(folder, "proof")])["peak_mb"]


def measure(args: argparse.Namespace) -> Tables:
    published, trained = radii(args.cartpole_agent, SIGMA, args.seeds), noise_trained_radii(0.2, args.seeds)
    figures = {
        "Mean radius at one state, against CROP's formula": f"{published['ours_ratio']:.1f}x",
        "The same at LoRe's stricter confidence": f"{published['lore_ratio']:.1f}x",
        "That again, for an agent trained and certified at sigma 0.2": f"{trained['lore_ratio']:.2f}x",
        "States that are certified": f"{published['ours_certified_share']:.0%}",
        "States that CROP's formula certifies": f"{published['crop_certified_share']:.0%}",
        "Speed of smoothing an MLP, against a pass for each sample": f"{speed((4,), (256, 256), M):.0f}x",
        "The same for the Nature CNN, after the first state": f"{speed((4, 84, 84), (512,), 500):.1f}x",
        "Peak memory on Atari": f"{atari_peak_mb() / 1e3:.1f} GB",
    }
    return {"radii-and-speed": [{"Measure": name, "Result": figure} for name, figure in figures.items()]}


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("--cartpole-agent", type=place, required=True, help=OUTSIDE["--cartpole-agent"])
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2], help="of the episodes")
    run(parser, measure)


if __name__ == "__main__":
    main()
