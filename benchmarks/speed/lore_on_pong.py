"""LoRe on a published Pong agent: 200 steps, with up to 10,000 samples at each state.

The targets are the unattacked path in 2 minutes, and a curve with a radius above zero in 10, under 4 GB.
The agent is checkpoint_dqn_neurips.pth of KaleabTessera/DQN-Atari. It needs the torch and atari extras.
"""

import argparse
import json
import resource
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from parl_apps import api


def measure(agent: Path, until_exact: bool, **settings: Any) -> dict[str, Any]:
    started, reached = time.monotonic(), {}

    def note_milestones(done: float, total: float, note: str) -> None:
        now = {"seconds": time.monotonic() - started, "cpu_seconds": time.process_time()}
        if "no snapshots" in note:
            reached.setdefault("unattacked_path", now)
        if "exact below" in note and "exact below 0 " not in note:
            reached.setdefault("exact_above_zero", now)
            if until_exact:
                raise KeyboardInterrupt

    with tempfile.TemporaryDirectory() as folder:
        game = {"gym_id": "PongNoFrameskip-v4", "activation": "relu", "horizon": 200, "m": 10_000}
        certificate = api.certify(agent, output=folder, progress=note_milestones, **game, **settings)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return {
        **reached,
        "seconds": time.monotonic() - started,
        "cpu_seconds": time.process_time(),
        "peak_gb": peak / 1e9,
        **certificate.results[0].model_dump(exclude={"episodes", "attack"}),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("agent", type=Path, help="the agent's weights")
    parser.add_argument("--smoothing", choices=("vote", "mean"), default="vote")
    parser.add_argument("--sigma", type=float, default=0.01)
    parser.add_argument("--seed", type=int, default=42, help="the search was tuned on 1")
    parser.add_argument("--max-seconds", type=float, default=570)
    parser.add_argument(
        "--until-exact", action="store_true", help="stop once the curve is exact at some size"
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    args = vars(parser.parse_args())
    indent = None if args.pop("json") else 2
    print(json.dumps(measure(**args), indent=indent))


if __name__ == "__main__":
    main()
