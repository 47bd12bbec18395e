"""Try each size past its limit, and at or near it, under a cap on memory and time.

    python -m benchmarks.reliability.sizes [WORD ...] [--json]

Past a limit the command must exit 2 at once, naming the setting, and leave nothing. Below it, the command
must finish under the cap, and a run's peak must stay within its estimate plus one idle process.
"""

import argparse
import json
import os
import shlex
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from benchmarks.command import family, resident_mb, start
from parl_apps.cli.flags import given
from parl_apps.cli.main import read_command
from parl_apps.training.plan import Plan

CAP_MB, CAP_SECONDS = 8000, 600
REFUSAL_CPU_SECONDS = 10
IDLE_MB = 800
HUGE_MAP = {
    "limit": 2000,
    "allies": [{"unit": "marine", "count": 64, "at": [9, 16]}],
    "enemies": [{"unit": "marine", "count": 64, "at": [23, 16]}],
}
# Command -> what its refusal names.
PAST = {
    "qmix --batch-size 1e7": "--batch-size",
    "qmix --batch-size 2e5": "--batch-size",
    "qmix --envs-per-actor 1e6": "--envs-per-actor",
    "qmix --env battle:HUGE --replay-buffer-size 32": "--max-episode-steps",
    "qmix --replay-buffer-size 1e9 --replay-memory-mb 1e9": "--replay-",
    "qmix --seeds " + " ".join(map(str, range(1001))): "--seeds",
    "dqn --batch-size 1e7": "--batch-size",
    "dqn --replay-buffer-size 1e12": "--replay-buffer-size",
    "dqn --round-steps 1e6": "--round-steps",
    "dqn --round-steps 65536 --envs-per-actor 16384": "--round-steps",
    "dqn --final-episodes 1e9": "--final-episodes",
    "dqn --test-episodes 1e9": "--test-episodes",
    "dqn --actors 200": "--actors",
    "dqn --env-steps-per-update 1e-9": "--env-steps-per-update",
    "dqn --env gym:CartPole-v1 --envs-per-actor 1e4": "--envs-per-actor",
    "dqn --hidden-sizes 1e6": "hidden_sizes",
    "ddpg --td3 --hidden-sizes" + " 4096" * 16: "--hidden-sizes",
    "ppo --round-steps 65536 --envs-per-actor 16384": "--round-steps",
    "eval random --env paddle --episodes 1e9": "episodes",
}
_BRIEF = "--actors 0 --no-board --test-episodes 1 --final-episodes 1 --success-threshold none"
_DENSE = f"{_BRIEF} --max-episode-steps 50 --memory-warmup-size 100 --steps 4000 --env-steps-per-update 2000"
_BATTLE = f"{_BRIEF} --memory-warmup-size 8 --steps 2000 --env-steps-per-update 1000"
WITHIN = [
    f"dqn {_DENSE}",
    f"dqn {_DENSE} --batch-size 262144",
    f"dqn {_DENSE} --envs-per-actor 16384",
    f"dqn {_DENSE} --round-steps 65536",
    f"dqn {_DENSE} --hidden-sizes 4096 4096",
    f"dqn {_DENSE} --hidden-sizes 1024 1024 --optimizer soap",
    f"dqn {_DENSE} --max-episode-steps 2 --test-episodes 1e5 --final-episodes 1e6",
    f"ddpg {_DENSE} --td3 --batch-size 262144",
    f"qmix {_BATTLE} --batch-size 8192",
    f"qmix {_BATTLE} --envs-per-actor 16384 --round-steps 30",
    f"qmix {_BATTLE} --env battle:HUGE --max-episode-steps 100 --envs-per-actor 8 --batch-size 8",
    f"ppo {_BRIEF} --steps 1 --epochs 1 --minibatches 1 --envs-per-actor 4096 --recurrent",
    f"ppo {_BRIEF} --steps 1 --epochs 1 --env battle:27m_vs_30m --agent-specific-state --round-steps 16",
    "eval random --env paddle --max-episode-steps 2 --episodes 1e6",
]


def capped(arguments: list[str], folder: Path) -> dict[str, Any]:
    began, cpu_before, peak_mb = time.monotonic(), sum(os.times()[2:4]), 0.0
    with tempfile.TemporaryFile("w+") as errors:
        command = start(arguments, stderr=errors, env={**os.environ, "PARL_APPS_LOGS": str(folder)})
        while command.poll() is None:
            peak_mb = max(peak_mb, resident_mb(family(command)))
            if peak_mb > CAP_MB or time.monotonic() - began > CAP_SECONDS:
                command.kill()
            time.sleep(0.05)
        errors.seek(0)
        return {
            "status": command.wait(),
            "peak_mb": round(peak_mb),
            "cpu_seconds": round(sum(os.times()[2:4]) - cpu_before, 1),
            "said": errors.read().strip()[-400:],
        }


def tried(line: str, scratch: Path) -> dict[str, Any]:
    (scratch / "huge.yaml").write_text(json.dumps(HUGE_MAP))
    arguments, folder = shlex.split(line.replace("HUGE", str(scratch / "huge.yaml"))), scratch / "logs"
    result = capped(arguments, folder)
    if line in PAST:
        is_refusal = result["status"] == 2 and PAST[line] in result["said"] and not folder.exists()
        return {"ok": is_refusal and result["cpu_seconds"] < REFUSAL_CPU_SECONDS, **result}
    allowed_mb = CAP_MB
    if arguments[0] != "eval":
        result["estimate_mb"] = (
            Plan.new(arguments[0], None, given(read_command(arguments))).memory_bytes // 10**6
        )
        allowed_mb = result["estimate_mb"] + IDLE_MB
    return {"ok": result["status"] == 0 and result["peak_mb"] <= allowed_mb, **result}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("words", nargs="*", help="Try only the commands that hold one of these.")
    parser.add_argument("--json", action="store_true")
    args, results = parser.parse_args(), {}
    for line in (*PAST, *WITHIN):
        if not args.words or any(word in line for word in args.words):
            name = line.replace(_DENSE, "...").replace(_BATTLE, "...")[:90]
            with tempfile.TemporaryDirectory() as scratch:
                results[name] = tried(line, Path(scratch))
            print(name, results[name], file=sys.stderr if args.json else sys.stdout, flush=True)
    if args.json:
        print(json.dumps(results))
    sys.exit(not all(result["ok"] for result in results.values()))


if __name__ == "__main__":
    main()
