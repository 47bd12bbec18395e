"""Policies trained for a certificate, against their targets, at 95% confidence."""

import argparse
import json
import math
import tempfile
import time
from typing import Any

from parl_apps import api

CASES = {
    # The preset, the noise of training, sigma, the episodes, each one's budget, and the score to certify.
    "cartpole-0.2": ("ppo-certifiable-cartpole", 0.3, 0.2, 30_000, 0.4, 185),
    "cartpole-0.4": ("ppo-certifiable-cartpole", 0.4, 0.4, 10_000, 0.6, 140),
    "3m": ("ppo-certifiable-3m", 0.4, 0.4, 10_000, 0.2, 0.7),
}


def measure(case: str, seed: int, attack: bool) -> dict[str, Any]:
    """Everything runs in this process, so that its CPU time is all the work."""
    preset, noise, sigma, episodes, budget, target = CASES[case]
    with tempfile.TemporaryDirectory() as folder:
        started = time.process_time()
        summary = api.train("ppo", config=preset, obs_noise=noise, seed=seed, actors=0, output=folder)
        cpu_seconds = time.process_time() - started
        certificate = api.certify(
            folder, method="gre", sigma=sigma, m=episodes, seed=seed + 900, attack=attack, max_seconds=3600
        )
    (result,) = certificate.results
    return {
        "env_steps": summary["env_steps"],
        "training_cpu_seconds": cpu_seconds,
        "episodes": result.samples,
        "unattacked": result.unattacked,
        "certified": result.certified_at(budget / math.sqrt(certificate.game.horizon)),
        "target": target,
        "attack": [point.model_dump() for point in result.attack],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--seed", type=int, default=101, help="of the training; the presets were tuned on 1")
    parser.add_argument("--attack", action="store_true")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    args = parser.parse_args()
    results = {case: measure(case, args.seed, args.attack) for case in args.cases}
    print(json.dumps(results, indent=None if args.json else 2))


if __name__ == "__main__":
    main()
