"""Policies that were trained for a certificate, and the scores that are certified at 95% confidence."""

import argparse
import math
import tempfile
from typing import NamedTuple

from benchmarks.tables import Tables, new_parser, run
from parl_apps import api


class Case(NamedTuple):
    title: str
    preset: str
    training_noise: float
    sigma: float
    episodes: int
    budget: float
    form: str
    published: str = ""


CASES = {
    "cartpole": Case("CartPole, 200 steps", "ppo-certifiable-cartpole", 0.3, 0.2, 30_000, 0.4, ".1f", "149"),
    "3m": Case("`3m`'s win rate", "ppo-certifiable-3m", 0.4, 0.4, 10_000, 0.2, ".1%"),
}


def _row(case: Case, seed: int) -> dict[str, object]:
    with tempfile.TemporaryDirectory() as folder:
        noise = case.training_noise
        summary = api.train("ppo", config=case.preset, obs_noise=noise, seed=seed, actors=0, output=folder)
        how = {"sigma": case.sigma, "m": case.episodes, "seed": seed + 900, "max_seconds": 3600}
        certificate = api.certify(folder, method="gre", attack=False, **how)
    if certificate.interrupted:
        raise KeyboardInterrupt
    (result,) = certificate.results
    certified = result.certified_at(case.budget / math.sqrt(certificate.game.horizon))
    return {
        "Game": case.title,
        "Training steps": f"{summary['env_steps'] / 1e6:.2g}M",
        "Noise in training": noise,
        "Sigma": case.sigma,
        "B": case.budget,
        "Episodes": f"{result.samples:,}",
        "Unattacked": format(result.unattacked, case.form),
        "Certified": "Nothing" if certified is None else format(certified, case.form),
        "Policy Smoothing": case.published,
    }


def measure(args: argparse.Namespace) -> Tables:
    return {"certified-scores": [_row(CASES[name], args.seed) for name in args.cases]}


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--seed", type=int, default=101, help="of the training; the presets were tuned on 1")
    run(parser, measure)


if __name__ == "__main__":
    main()
