"""`certify --method actions` against its target: 500 starts on 2s3z, with one forced action, in 2 minutes.

A return of 0 counts as a win here, so every start is safe and no search stops early.
"""

import argparse
import json
import resource
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

from benchmarks.command import family, resident_mb, start
from parl_apps.runs.certificate import read_certificate

TARGET_SECONDS, TARGET_MB = 120, 4000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--policy", default="zoo:2s3z")
    parser.add_argument("--starts", type=int, default=500)
    parser.add_argument("--actors", type=int, default=0)
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    args = parser.parse_args()
    flags = ["--method", "actions", "--win-return", 0, "--m", args.starts, "--actors", args.actors]
    with tempfile.TemporaryDirectory() as folder:
        output, launched, peak_mb = Path(folder) / "certificate", time.monotonic(), 0.0
        command = start(["certify", args.policy, *flags, "--output", output])
        while command.poll() is None:
            peak_mb = max(peak_mb, resident_mb(family(command)))
            with suppress(psutil.TimeoutExpired):
                command.wait(0.5)
        seconds, used = time.monotonic() - launched, resource.getrusage(resource.RUSAGE_CHILDREN)
        (result,) = read_certificate(output).results
    figures = {
        "starts": result.samples,
        "safe": sum(each.outcome == "safe" for each in result.starts),
        "steps_played": result.nodes,
        "seconds": round(seconds, 1),
        "cpu_seconds": None if args.actors else round(used.ru_utime + used.ru_stime, 1),
        "peak_mb": round(peak_mb),
    }
    print(json.dumps(figures) if args.json else "\n".join(f"{k:13} {v}" for k, v in figures.items()))
    if figures["safe"] < args.starts or seconds > TARGET_SECONDS or peak_mb > TARGET_MB:
        raise SystemExit(f"the target is every start safe, in {TARGET_SECONDS} s and {TARGET_MB} MB")


if __name__ == "__main__":
    main()
