"""QMIX's speed and memory, from one command.

python -m benchmarks.speed [--smax-python PATH] [--json]
"""

import argparse
import json
import subprocess
import sys

BATTLES = ("3m", "8m", "2s3z", "3s5z", "5m_vs_6m")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument(
        "--smax-python", metavar="PATH", help="a Python that has jaxmarl, to time SMAX as well"
    )
    parser.add_argument("--json", action="store_true")
    args = parser.parse_args()
    parts = {
        "peers.qmix_learner": [],
        "peers.simulator_speed": ["--smax-python", args.smax_python] if args.smax_python else [],
        "speed.time_to_solve": BATTLES,
        "speed.cores": [],
        "speed.growth": [],
    }
    results = {}
    for name, flags in parts.items():
        # A process each, since the peers must be timed without the CPU settings that loading Paddle applies.
        command = [sys.executable, "-m", f"benchmarks.{name}", *flags]
        if args.json:
            results[name] = json.loads(subprocess.check_output([*command, "--json"]))
        else:
            subprocess.check_call(command)
    if args.json:
        print(json.dumps(results))


if __name__ == "__main__":
    main()
