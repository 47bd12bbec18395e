"""What `qmix_learner` shares with its peers, which must not import our backend or its CPU settings."""

import sys
import time
from collections.abc import Callable

import numpy as np

Episodes = dict[str, np.ndarray]
HIDDEN, MIXER, HYPER = 64, 32, 64


def best_rate(work: Callable[[], float], tries: int = 4, seconds: float = 0.5) -> float:
    """The most that `work` gets done per second of CPU time, after one call to warm up."""
    work()
    rates = []
    for _ in range(tries):
        done, began = 0.0, time.process_time()
        while (spent := time.process_time() - began) < seconds:
            done += work()
        rates.append(done / spent)
    return max(rates)


def read_batches(batch_size: int) -> list[Episodes]:
    """The episodes named on the command line, padded to the game's limit, with the agents' whole `inputs`."""
    episodes = dict(np.load(sys.argv[1]))
    *_, n_agents, n_actions = episodes["mask"].shape
    last_action = np.roll(np.eye(n_actions, dtype=np.float32)[episodes["action"]], 1, axis=1)
    last_action[:, 0] = 0
    ids = np.broadcast_to(np.eye(n_agents, dtype=np.float32), (*episodes["action"].shape, n_agents))
    episodes["inputs"] = np.concatenate([episodes.pop("obs"), last_action, ids], axis=-1)
    steps_left = episodes["length"][:, None] - np.arange(ids.shape[1])
    episodes["real"], episodes["last"] = (
        (steps_left > 0).astype(np.float32),
        (steps_left == 1).astype(np.float32),
    )
    starts = range(0, len(ids), batch_size)
    return [{key: np.ascontiguousarray(x[i : i + batch_size]) for key, x in episodes.items()} for i in starts]


def print_rate(learn: Callable[[Episodes], object], batches: list[Episodes]) -> None:
    """Real transitions per second, over all the batches."""

    def learn_all() -> int:
        for batch in batches:
            learn(batch)
        return sum(int(batch["length"].sum()) for batch in batches)

    print(best_rate(learn_all, tries=3))
