"""The any-map network's cost, as a multiple of the entity network's.

Both read the same battles of a shipped team, on one thread. They take turns, and a time is the median of the
processor's time over the turns. A step is one of acting in 64 battles. An update is the forward and backward
passes over 10 whole episodes; a whole update adds the target network, the mixer and the optimiser.
"""

import argparse
import os
import statistics
from collections.abc import Callable
from functools import partial

import numpy as np

from benchmarks.tables import Tables, cpu_seconds, new_parser, run
from parl_apps.api import nets, paddle
from parl_apps.nets.tensors import as_tensor
from parl_apps.nets.threads import THREADS_VARIABLE
from parl_apps.policies.load import PolicyRecipe, open_policy
from parl_apps.policies.opponents import open_game
from parl_apps.replay.trajectory import Trajectory
from parl_apps.rollout.collector import Collector
from parl_apps.tasks.base.lookup import find_task
from parl_apps.tasks.base.plugins import make_learner

MAPS = ("3m", "5m_vs_6m", "3s5z", "MMM2", "27m_vs_30m")
N_BATTLES, N_EPISODES, N_TURNS = 64, 10, 15
Job = Callable[[], object]


def _played(team: PolicyRecipe) -> Trajectory:
    behaviour, rng = team.behaviour(), np.random.default_rng(0)
    collector = Collector(open_game(team.game, N_BATTLES), N_BATTLES, behaviour.memory_size)
    return collector.collect(partial(behaviour.act, rng=rng, exploration=0.05), 80, rng)[0]


def _jobs(team: PolicyRecipe, played: Trajectory, agent: str, width: int) -> dict[str, Job]:
    sizes = {"rnn_hidden_dim": width, "mixing_embed_dim": width // 2, "hypernet_embed_dim": width}
    task, rng = find_task("qmix"), np.random.default_rng(0)
    chosen = {"env": team.spec.name, "agent": agent, "envs_per_actor": N_BATTLES, "replay_buffer_size": 200}
    learner = make_learner(task, task.settings.parse(chosen | sizes), team.spec)
    learner.absorb(played)
    network, inputs = learner.model.agent, learner.behaviour.inputs
    batch, n_agents = learner.replay.sample(N_EPISODES, rng), team.spec.n_agents
    steps = [inputs.rows(obs_ENO, played.action_TEN[t]) for t, obs_ENO in enumerate(played.obs_TENO[:40:4])]
    input_BI, hidden_BH = inputs.rows(batch.obs_RNO, batch.action_RN), paddle.zeros([len(steps[0]), width])

    def act() -> None:
        with paddle.no_grad():
            for step_BI in steps:
                network(as_tensor(step_BI), hidden_BH)

    def update() -> None:
        q_BA, _ = network(
            as_tensor(input_BI), hidden_BH[: N_EPISODES * n_agents], batch.first_row_T * n_agents
        )
        nets.chosen(q_BA, batch.action_RN.ravel()).sum().backward()

    return {
        "A step of acting": act,
        "Its own update": update,
        "A whole update": lambda: learner.learn(batch, rng),
    }


def measure(args: argparse.Namespace) -> Tables:
    os.environ[THREADS_VARIABLE], rows = "1", []
    for name in args.maps:
        team = open_policy(f"zoo:{name}", {})
        played, row = _played(team), {"Map": f"`{name}`"}
        entity, any_map = (_jobs(team, played, agent, args.width) for agent in ("entity", "any-map"))
        for kind in entity:
            turns = [(cpu_seconds(entity[kind]), cpu_seconds(any_map[kind])) for _ in range(N_TURNS)]
            before, after = map(statistics.median, zip(*turns, strict=True))
            row[kind] = f"{after / before:.2f}x"
        rows.append(row)
    return {"cost-of-any-map": rows}


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("--maps", nargs="+", default=list(MAPS))
    parser.add_argument("--width", type=int, default=32)
    parser.set_defaults(seed=0)
    run(parser, measure)


if __name__ == "__main__":
    main()
