"""One learner of `updates`: TASK:GAME VARIANT. For each line that it reads, it prints an update's seconds.

It may run in another checkout, so it uses only `api`, and takes the learner from a run that has just begun.
"""

import os
import sys
import tempfile
import time
from typing import Any

import numpy as np

from parl_apps import api
from parl_apps.api import nets, parl

UPDATES_IN_A_BURST = 20  # SOAP seeks its axes once in so many
WARM_UP = {"qmix": 200, "dqn": 20_000, "ddpg": 20_000}
ENTITY_MAPS = ("MMM2", "27m_vs_30m")
WIDTH = 32


class Subclass(api.QMIX):
    def values(self, batch: Any) -> Any:
        batch.reward_R = batch.reward_R + 0.01
        return super().values(batch)

    def loss(self, batch: Any, values: Any) -> Any:
        loss, metrics = super().loss(batch, values)
        return 2 * loss, metrics


class Copy(parl.Model):
    """The stock agent, as a user builds it."""

    hidden_size = WIDTH

    def __init__(self, spec: api.EnvSpec) -> None:
        super().__init__()
        is_entity = spec.name.endswith(ENTITY_MAPS)
        flat = spec.input_size, WIDTH, spec.n_actions
        self.agent = nets.EntityAgent(spec, WIDTH) if is_entity else nets.RecurrentAgent(*flat)

    def forward(self, inputs: Any, hidden: Any, first_row_T: Any = None) -> Any:
        return self.agent(inputs, hidden, first_row_T)


class CopiedMixer(parl.Model):
    def __init__(self, spec: api.EnvSpec) -> None:
        super().__init__()
        self.mixer = nets.HyperMixer(spec.n_agents, spec.state_size, 16, [32])

    def forward(self, q_RN: Any, state_RS: Any) -> Any:
        return self.mixer(q_RN, state_RS)


class Layers(parl.Model):
    """The flat agent, a layer at a time."""

    hidden_size = WIDTH

    def __init__(self, spec: api.EnvSpec) -> None:
        super().__init__()
        self.fc1, self.rnn = nets.Linear(spec.input_size, WIDTH, relu=True), nets.GRU(WIDTH, WIDTH)
        self.fc2 = nets.Linear(WIDTH, spec.n_actions)

    def forward(self, inputs: Any, hidden: Any, first_row_T: Any = None) -> Any:
        hidden = self.rnn(self.fc1(inputs), hidden, first_row_T)
        return self.fc2(hidden), hidden


def serve(learner: Any) -> None:
    rng = np.random.default_rng(0)
    # With one thread, the processor's time leaves out whatever else the machine is doing.
    clock = time.process_time if os.environ["PARL_APPS_THREADS"] == "1" else time.perf_counter
    for _ in sys.stdin:
        began = clock()
        for _ in range(UPDATES_IN_A_BURST):
            learner.learn(learner.replay.sample(learner.settings.batch_size, rng), rng)
        print((clock() - began) / UPDATES_IN_A_BURST, flush=True)
    sys.exit()


def main(case: str, variant: str) -> None:
    task, _, game = case.partition(":")
    settings: dict[str, Any] = {"env": game, "memory_warmup_size": WARM_UP[task], "exploration_start": 1}
    settings |= {"min_exploration": 1, "actors": 0, "test_episodes": 1}
    if variant in ("copy", "layers"):
        settings |= {"model": Copy, "mixer": CopiedMixer} if variant == "copy" else {"model": Layers}
    elif game.endswith(ENTITY_MAPS):
        settings["agent"] = "entity"
    if variant == "subclass":
        settings["algorithm"] = Subclass

    def update(learner: Any, env_steps: int, rng: np.random.Generator) -> None:
        if len(learner.replay) >= WARM_UP[task]:
            serve(learner)

    api.ReplayLearner.update = update
    with tempfile.TemporaryDirectory() as folder:
        api.train(task, output=folder, **settings)


if __name__ == "__main__":
    main(*sys.argv[1:])
