"""LoRe on a published Pong agent, until its curve is exact at some size. It needs torch and ale-py."""

import argparse
import resource
import tempfile
import time

from benchmarks.catalogue import OUTSIDE
from benchmarks.tables import Tables, new_parser, place, run
from parl_apps import api


def measure(args: argparse.Namespace) -> Tables:
    reached: dict[str, str] = {}

    def note_milestones(done: float, total: float, note: str) -> None:
        if "no snapshots" in note:
            reached.setdefault("path", f"{time.process_time():.0f} s")
        if "exact below" in note and "exact below 0 " not in note:
            reached.setdefault("exact", f"{time.process_time():.0f} s")
            raise KeyboardInterrupt

    how = {name: vars(args)[name] for name in ("smoothing", "sigma", "horizon", "m", "seed", "max_seconds")}
    with tempfile.TemporaryDirectory() as folder:
        game = {"gym_id": "PongNoFrameskip-v4", "activation": "relu"}
        certificate = api.certify(args.pong_agent, output=folder, progress=note_milestones, **game, **how)
    if certificate.interrupted and "exact" not in reached:
        raise KeyboardInterrupt
    (result,), peak_kib = certificate.results, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    first = next((point for point in result.curve if point.epsilon != 0), None)
    size = "of any size" if not first or first.epsilon is None else f"below {first.epsilon:.2g}"
    figures = {
        "Processor time until the unattacked path is known": reached.get("path", ""),
        "Processor time until the curve is exact at some size": reached.get("exact", "Not reached"),
        "States searched by then": f"{result.nodes:,}",
        "Samples for each, on average": f"{result.samples_scored / result.nodes:,.0f}",
        "Peak memory": f"{peak_kib * 1024 / 1e9:.1f} GB",
        "The unattacked return": f"{result.unattacked:g}",
        "Steps that abstain": f"{result.abstentions} of {result.steps}",
        "The proved return": f"{first.value:g}, against changes {size}" if first else "None",
    }
    return {"lore-on-pong": [{"Measure": name, "Result": figure} for name, figure in figures.items()]}


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("--pong-agent", type=place, required=True, help=OUTSIDE["--pong-agent"])
    parser.add_argument("--smoothing", choices=("vote", "mean"), default="vote")
    parser.add_argument("--sigma", type=float, default=0.01)
    parser.add_argument("--horizon", type=int, default=200)
    parser.add_argument("--m", type=int, default=10_000, help="the most samples at a state")
    parser.add_argument("--seed", type=int, default=42, help="the search was tuned on 1")
    parser.add_argument("--max-seconds", type=float, default=570)
    run(parser, measure)


if __name__ == "__main__":
    main()
