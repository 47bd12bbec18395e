"""The benchmarks behind docs/results.md, and the outside files that some of them read."""

from typing import NamedTuple


class Benchmark(NamedTuple):
    module: str
    minutes: int
    """Roughly, on two cores."""
    keeps_work: bool = False
    """It takes a folder."""
    needs: tuple[str, ...] = ()
    """It is not run without these outside files."""
    takes: tuple[str, ...] = ()
    """Without all of these, it leaves out the figures that need them."""

    @property
    def name(self) -> str:
        return self.module.rpartition(".")[2]


OUTSIDE = {
    "--evidence": "the real game's networks, as docs/fidelity.md describes them",
    "--jaxmarl-python": "a Python that has jaxmarl",
    "--jaxmarl-checkout": "a copy of JaxMARL's repository, whose baselines are not on PyPI",
    "--cartpole-agent": "the DQN's CartPole-v1.zip of DLR-RM/rl-trained-agents",
    "--pong-agent": "checkpoint_dqn_neurips.pth of KaleabTessera/DQN-Atari",
    "--romance": "a copy of zzq-bot/ROMANCE, of which only the weights are read",
    "--odis": "the file of LAMDA-RL/ODIS's 3m medium set",
}
_JAXMARL = ("--jaxmarl-python", "--jaxmarl-checkout")

# The short ones go first. They also compile the kernels, which the runs that are timed then find ready.
BENCHMARKS = (
    Benchmark("fidelity.hard_pools", 1),
    Benchmark("reliability.zoo", 1),
    Benchmark("reliability.unmet_opponents", 1, needs=("--evidence",)),
    Benchmark("speed.scripts", 1),
    Benchmark("speed.viewer", 1),
    Benchmark("speed.wrappers", 1),
    Benchmark("peers.simulator_speed", 1, takes=("--jaxmarl-python",)),
    Benchmark("speed.updates", 2),
    Benchmark("speed.messages", 2),
    Benchmark("speed.any_map", 1),
    Benchmark("peers.qmix_learner", 2, takes=_JAXMARL),
    Benchmark("peers.ppo_peers", 2, needs=_JAXMARL),
    Benchmark("speed.cores", 1),
    Benchmark("speed.cluster_scaling", 1),
    Benchmark("speed.certify", 1, needs=("--cartpole-agent",)),
    Benchmark("speed.lore_on_pong", 1, needs=("--pong-agent",)),
    Benchmark("speed.forced_actions", 2),
    Benchmark("reliability.certified_return", 4),
    Benchmark("speed.whole_runs", 5),
    Benchmark("speed.every_map", 13, keeps_work=True),
    Benchmark("peers.romance", 5, needs=("--romance",)),
    Benchmark("reliability.marine_family", 5, keeps_work=True),
    Benchmark("speed.team_methods", 9, keeps_work=True),
    Benchmark("speed.baselines", 11, keeps_work=True),
    Benchmark("reliability.offline", 15, keeps_work=True, takes=("--odis",)),
    Benchmark("reliability.smacv2", 22, keeps_work=True),
    Benchmark("reliability.smac_hard", 35, keeps_work=True),
    Benchmark("reliability.robust_teams", 25, keeps_work=True),
)
