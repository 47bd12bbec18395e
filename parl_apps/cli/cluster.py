"""`cluster start`, `join`, `status` and `stop`."""

import argparse
import shlex
from dataclasses import asdict

from parl_apps.cli.display import say
from parl_apps.cli.flags import add_json
from parl_apps.cli.json_output import print_json
from parl_apps.runtime.cluster import lasting
from parl_apps.runtime.cluster.key import key_path
from parl_apps.runtime.cluster.network import LOOPBACK

_USUAL_ADDRESS = f"{LOOPBACK}:{lasting.USUAL_PORT}"
_ACTIONS = (
    ("start", "Start a master and a worker on this machine.", "--slots 4"),
    ("join", "Add this machine's slots to a cluster.", f"{_USUAL_ADDRESS} --key-file cluster.key"),
    ("status", "List a cluster's workers and free slots.", "--json"),
    ("stop", "End a cluster on all of its machines.", _USUAL_ADDRESS),
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s ACTION [FLAGS]"
    actions = parser.add_subparsers(title="actions", required=True, metavar="ACTION", prog=parser.prog)
    start, join, status, stop = (
        actions.add_parser(name, help=summary, description=summary, example=f"cluster {name} {example}")
        for name, summary, example in _ACTIONS
    )
    start.add_argument(
        "--host",
        default=LOOPBACK,
        help="Where to listen. Other machines can join only if this is an address they reach [%(default)s].",
    )
    start.add_argument(
        "--port", type=int, default=lasting.USUAL_PORT, help="0 is any free one [%(default)s]."
    )
    join.add_argument("address", metavar="HOST:PORT", help="The master.")
    for action in (status, stop):
        action.add_argument(
            "address",
            nargs="?",
            default=_USUAL_ADDRESS,
            metavar="HOST:PORT",
            help="The master [%(default)s].",
        )
    for action in (start, join):
        action.add_argument(
            "--slots", type=int, metavar="N", help="How many actors this machine runs [one a core]."
        )
        action.add_argument(
            "--foreground",
            action="store_true",
            help="Stay attached and end with this command, for schedulers.",
        )
    for action, act in ((start, _start), (join, _join), (status, _status), (stop, _stop)):
        action.add_argument(
            "--key-file", metavar="FILE", help="The cluster's key [~/.parl-apps/cluster.key]."
        )
        action.set_defaults(act=act)
    add_json(status)


def run(args: argparse.Namespace) -> None:
    args.act(args)


def _start(args: argparse.Namespace) -> None:
    machine = lasting.start_cluster(args.host, args.port, args.slots, args.key_file, args.foreground)
    key_flag = f" --key-file {shlex.quote(args.key_file)}" if args.key_file else ""
    say(f"Cluster at {machine.address}, with {machine.slots} slots on this machine")
    say(f"Key:   {key_path(args.key_file)} (whoever holds it can run code on the cluster)")
    say(f"Train: parl-apps qmix --cluster {machine.address} --actors {machine.slots or 1}{key_flag}")
    if machine.address.startswith("127."):
        say("Join:  only this machine can; to let others in, start it with --host")
    else:
        say(f"Join:  copy the key to a machine, then: parl-apps cluster join {machine.address}{key_flag}")
    say(f"Stop:  parl-apps cluster stop {machine.address}{key_flag}")
    _stay_or_leave(machine)


def _join(args: argparse.Namespace) -> None:
    machine = lasting.join_cluster(args.address, args.slots, args.key_file, args.foreground)
    say(f"Joined the cluster at {machine.address} with {machine.slots} slots")
    say(f"Leave: kill {machine.pid}")
    _stay_or_leave(machine)


def _stay_or_leave(machine: lasting.Machine) -> None:
    if machine.log:
        say(f"Log:   {machine.log}")
    else:
        machine.wait()


def _status(args: argparse.Namespace) -> None:
    status = lasting.cluster_status(args.address, args.key_file)
    if args.json:
        print_json({**asdict(status), "slots": status.slots, "free": status.free})
        return
    versions = ", ".join(f"{name} {version}" for name, version in status.versions.items())
    say(f"Cluster at {status.address} ({versions}): {status.free} of {status.slots} slots free")
    for worker in status.workers:
        say(
            f"  {worker.hostname} at {worker.address.partition(':')[0]}: {worker.free} of {worker.slots} free"
        )


def _stop(args: argparse.Namespace) -> None:
    lasting.stop_cluster(args.address, args.key_file)
    say(f"Stopped the cluster at {args.address}")
