"""Trains the zoo's teams and writes them into the package. Run it when the battles' rules change.

python -m tools.train_zoo FOLDER [--kind KIND ...]    # goes on from the runs in FOLDER
"""

import argparse
import json
import shlex
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from parl_apps import api
from parl_apps.cli.scores import score_table
from parl_apps.envs.battle.maps import map_names
from parl_apps.policies import zoo
from parl_apps.runs.folder import RunFolder
from parl_apps.runs.policy_file import PolicyFile
from parl_apps.settings import flag_for

THRESHOLD = 0.94
"""Above 90%, so that a team also wins that share of a user's few battles."""
SEED, UNTUNED_SEED = 0, 102
"""All but the stock teams are also measurements, so no tuning may use their seed."""
VARIED = {"vary_rules": True}
"""So that no team leans on a constant that we fitted."""
GENERALIST = "qmix-all-maps"
_SLOWEST = ("27m_vs_30m", "5m_vs_6m", "3s5z_vs_3s6z", "25m")
LEAGUE = ["league", "without:hard", "without:hold-line"]
"""Those two are kept for measuring the teams."""
LEAGUE_SETTINGS = {
    "MMM": {
        "steps": 6_000_000,
        "challenger_steps": 1_000_000,
        "challenger_share": 0.25,
        "rnn_hidden_dim": 64,
        "continuing_episode": False,
        "exploration_decay": 2e-6,
        "weight_decay": 0.03,
    },
    "3s5z": {"steps": 4_000_000},
    "8m": {"steps": 3_000_000},
    "2s3z": {"steps": 4_000_000},
    "3m": {"steps": 5_000_000},
}
ATTACKED = {"adversary": "actions", "forced_action": "lowest", "reward_only_positive": False}
"""Paying for its wounds, a team learns to win with health to spare for an attack."""
ROBUST_SETTINGS = {
    "3m": {
        "budget": 4,
        "steps": 20_000_000,
        "batch_size": 24,
        "adversary_share": 1,
        "exploration_decay": 2e-6,
    },
    "8m": {"budget": 5, "steps": 5_000_000},
    "1c3s5z": {"budget": 6, "steps": 3_000_000},
    "MMM": {"budget": 8, "steps": 2_500_000},
    "2s3z": {"budget": 8, "steps": 4_000_000},
    "3s_vs_3z": {"budget": 8, "steps": 2_000_000},
}
"""ROMANCE's maps, with its budgets."""


class Team(NamedTuple):
    env: str
    settings: dict[str, Any]
    """Beside the presets'."""
    seed: int = SEED

    @property
    def command(self) -> str:
        words = ["parl-apps", "qmix"]
        for name, value in {"env": self.env, **self.settings, **VARIED, "seed": self.seed}.items():
            flag = flag_for(f"no_{name}" if value is False else name)
            words += [flag, *([] if type(value) is bool else value if type(value) is list else [value])]
        return shlex.join(map(str, words))


KINDS: dict[str, dict[str, Team]] = {
    "stock": {
        name: Team(f"battle:{name}", {"stop_when_solved": True, "success_threshold": THRESHOLD})
        for name in sorted(map_names()[:23], key=lambda name: name not in _SLOWEST)
    },
    "league": {
        f"{name}-league": Team(f"battle:{name}", {"opponent": LEAGUE, **settings}, UNTUNED_SEED)
        for name, settings in LEAGUE_SETTINGS.items()
    },
    "robust": {
        f"{name}-robust": Team(f"battle:{name}", ATTACKED | settings, UNTUNED_SEED)
        for name, settings in ROBUST_SETTINGS.items()
    },
}
"""Each kind's teams, by their names in the zoo."""


def pack(run: RunFolder, name: str, command: str) -> None:
    whole = PolicyFile.read(run.best_policy)
    assert whole is not None
    acting = {
        key.removeprefix("agent."): array for key, array in whole.weights.items() if key.startswith("agent.")
    }
    # A team is played under the fitted constants and SMAC's rewards, as every other policy is.
    settings = whole.settings | {"vary_rules": False, "reward_only_positive": True}
    team = replace(whole, weights=acting, settings=settings, acting_only=True, made_by=command)
    team.write(zoo.FOLDER / f"{name}.safetensors")


def train(teams: dict[str, Team], folder: Path) -> None:
    games = [{"env": team.env, **team.settings, **VARIED} for team in teams.values()]
    plan, seeds = folder.with_suffix(".yaml"), {team.seed for team in teams.values()}
    plan.write_text(json.dumps({"algorithms": ["qmix"], "games": games, "seeds": [*seeds]}))
    for (name, team), summary in zip(teams.items(), api.sweep(plan, output=folder)["runs"], strict=True):
        pack(RunFolder(Path(summary["run"])), name, team.command)
        print(f"{name}: {summary['final']['win_rate']:.1%} of fresh battles in the simulator")


def train_generalist(folder: Path) -> None:
    """`zoo:all` is one long run, so it takes all the cores, where a sweep would give it one."""
    has_begun = RunFolder(folder).config.exists()
    summary = (
        api.resume(folder)
        if has_begun
        else api.train("qmix", config=GENERALIST, output=folder, seed=UNTUNED_SEED, **VARIED)
    )
    pack(RunFolder(folder), "all", f"parl-apps qmix --config {GENERALIST} --vary-rules --seed {UNTUNED_SEED}")
    print(score_table(summary["final"]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    kinds = [*KINDS, "generalist"]
    parser.add_argument("--kind", nargs="+", choices=kinds, default=kinds, help="by default, all")
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    zoo.FOLDER.mkdir(exist_ok=True)
    for kind in args.kind:
        if kind in KINDS:
            train(KINDS[kind], args.folder / kind)
        else:
            train_generalist(args.folder / kind)


if __name__ == "__main__":
    main()
