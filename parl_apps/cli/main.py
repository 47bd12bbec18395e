"""The `parl-apps` command."""

import argparse
import importlib
import signal
import sys
from collections.abc import Sequence
from contextlib import nullcontext

from parl_apps import __version__
from parl_apps.cli.display import show_notes
from parl_apps.cli.json_output import only_json
from parl_apps.errors import RunError, UserError, unknown_name
from parl_apps.runtime.signals import run_program

# Command -> the module with its `add_arguments` and `run`, and what it does.
COMMANDS = {
    "qmix": ("train", "Train QMIX on a team battle"),
    "ppo": ("train", "Train PPO on any game of vectors: MAPPO, IPPO, HAPPO or MAT for teams"),
    "ddpg": ("train", "Train DDPG on Tennis, or another game with continuous actions"),
    "dqn": ("train", "Train DQN on the paddle game, or another game with discrete actions"),
    "train": ("train", "Train an algorithm of your own, named as MODULE:TASK"),
    "resume": ("resume", "Go on with a run from its last checkpoint"),
    "sweep": ("sweep", "Train algorithms x games x settings x seeds from one file, then report"),
    "eval": ("evaluate", "Score a policy on fresh episodes"),
    "tournament": ("tournament", "Play policies and scripts against each other in a battle, and rate them"),
    "exploit": ("exploit", "Train a fresh enemy against a team in a battle, and score the team against it"),
    "replay": ("replay", "Write an episode as a video, or a page that shows why agents acted"),
    "record": ("record", "Write episodes as arrays, for offline learning"),
    "attack": ("attack", "Train an attacker against a policy, and score the policy under it"),
    "certify": ("certify", "Prove what score a policy keeps when its observations or actions are attacked"),
    "export": ("export", "Write a run's weights for use elsewhere"),
    "report": ("report", "Compare runs and seeds: figures, tables and one HTML page"),
    "board": ("board", "Show the curves of all runs in VisualDL"),
    "cluster": ("cluster", "Run a lasting xparl cluster across machines"),
    "doctor": ("doctor", "Report what is installed and found, and what to do about each gap"),
}
_HEADINGS = {"qmix": "training", "eval": "with a policy", "report": "results", "cluster": "machines"}
"""Each stands above the command that opens its part of the list."""
_OPEN_NO_RUN = ("board", "cluster", "doctor")
EXAMPLES = {
    "qmix": "qmix --scenario 2s3z --stop-when-solved",
    "ppo": "ppo --env battle:3m --critic local --seeds 1 2 3",
    "ddpg": "ddpg --env gym:Pendulum-v1 --td3",
    "dqn": "dqn --env gym:CartPole-v1 --output logs/cartpole",
    "train": "train my_method:MyTask --env gym:CartPole-v1",
    "resume": "resume logs/cartpole --steps 2e5",
    "sweep": "sweep baselines --seeds 1 2 --check",
    "eval": "eval zoo:3m --episodes 1000",
    "tournament": "tournament zoo:3m stock kite hard --env battle:3m",
    "exploit": "exploit zoo:3m",
    "replay": "replay zoo:3m --output battle.gif",
    "record": "record zoo:3m --episodes 500 --output battles.npz",
    "attack": "attack zoo:3m --threat actions --budget 4",
    "certify": "certify logs/cartpole --method gre --sigma 0.1 0.2 --m 1000",
    "export": "export logs/cartpole",
    "report": "report logs --by lr --output comparison",
    "board": "board logs",
    "cluster": "cluster start --slots 4",
    "doctor": "doctor --device gpu",
}


def _usage() -> str:
    lines = ["usage: parl-apps COMMAND [FLAGS]"]
    for name, (_, summary) in COMMANDS.items():
        lines += [f"\n{_HEADINGS[name]}:"] if name in _HEADINGS else []
        lines.append(f"  {name:12}{summary}")
    lines.append(f"\nexample:\n  parl-apps {EXAMPLES['qmix']}\n\n`parl-apps COMMAND --help` lists its flags.")
    return "\n".join(lines)


def make_parser(arguments: Sequence[str]) -> argparse.ArgumentParser:
    """Only the chosen command's module is imported, which keeps `--help` quick."""
    from parl_apps.cli.flags import Parser, add_trust_code  # these load pydantic
    from parl_apps.config.trust import trusting

    command = arguments[0].lower()
    if command not in COMMANDS:
        raise unknown_name("command", arguments[0], COMMANDS)
    module = importlib.import_module(f"parl_apps.cli.{COMMANDS[command][0]}")
    parser = Parser(EXAMPLES[command], prog=f"parl-apps {command}", description=COMMANDS[command][1] + ".")
    parser.set_defaults(command=command, module=module, arguments=arguments[1:])
    with trusting(command not in _OPEN_NO_RUN and add_trust_code(parser)):
        module.add_arguments(parser)
    return parser


def read_command(arguments: Sequence[str]) -> argparse.Namespace:
    return make_parser(arguments).parse_args(arguments[1:])


def _dispatch(arguments: Sequence[str], whole_process: bool) -> int:
    if not arguments or arguments[0] in ("-h", "--help", "--version"):
        print(f"parl-apps {__version__}" if "--version" in arguments else _usage())
        return 0
    from parl_apps.runtime.tuning import tune_process  # loads threadpoolctl

    tune_process()  # before NumPy loads, so that it starts no idle threads
    args = read_command(arguments)
    from parl_apps.config.trust import trusting  # loads NumPy

    as_json = getattr(args, "json", False)
    show_notes(keep_stdout_clear=as_json)
    with (
        trusting(getattr(args, "trust_code", False)),
        only_json(whole_process=whole_process) if as_json else nullcontext(),
    ):
        return args.module.run(args) or 0


def _run(arguments: Sequence[str], whole_process: bool = False) -> int:
    try:
        return _dispatch(arguments, whole_process)
    except (UserError, RunError, OSError) as error:
        from parl_apps.user_code import is_at_fault  # loads cloudpickle

        if isinstance(error, OSError) and is_at_fault(error):
            raise
        print(f"error: {error}", file=sys.stderr)
        return 2 if isinstance(error, UserError) else 1
    except MemoryError as error:
        print(f"error: out of memory. {error}".strip(), file=sys.stderr)
        return 1


def main(arguments: Sequence[str] | None = None) -> int:
    """Without `arguments` this is the whole program, and takes over the process's signals and output."""
    if arguments is None:
        return run_program(lambda: _run(sys.argv[1:], whole_process=True))
    try:
        return _run(arguments)
    except KeyboardInterrupt as stop:
        return 128 + getattr(stop, "signal_number", signal.SIGINT)
