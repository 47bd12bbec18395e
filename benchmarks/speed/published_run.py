"""One run of `published`: PRESET MAP [SETTING=VALUE ...]. For each line that it reads, it takes a turn.

It may run in another checkout, so it uses only `api`.
"""

import resource
import sys
import tempfile
import time
from typing import Any

from parl_apps import api

STEPS_IN_A_TURN = 250


def main(preset: str, battle: str, *settings: str) -> None:
    absorb, began, steps, told = api.ReplayLearner.absorb, None, 0, -STEPS_IN_A_TURN

    def counted(learner: Any, trajectory: Any) -> None:
        nonlocal began, steps, told
        absorb(learner, trajectory)
        if len(learner.replay) < learner.settings.memory_warmup_size or learner.updates < 2:
            return
        steps += int((~trajectory.closing_TE).sum()) if began else 0
        began = began or time.process_time()
        if steps >= told + STEPS_IN_A_TURN:
            told, peak_mb = steps, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3
            print(steps, time.process_time() - began, peak_mb, flush=True)
            if not sys.stdin.readline():
                sys.exit()

    api.ReplayLearner.absorb = counted
    given = dict(setting.split("=") for setting in settings)
    with tempfile.TemporaryDirectory() as folder:
        api.train("qmix", config=preset, env=f"battle:{battle}", actors=0, seed=301, output=folder, **given)


if __name__ == "__main__":
    main(*sys.argv[1:])
