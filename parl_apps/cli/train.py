"""Each stock task, and `train MODULE:TASK`."""

import argparse
from typing import Any

from parl_apps.cli.display import progress_display, say
from parl_apps.cli.flags import add_json, add_settings, given, peek
from parl_apps.cli.json_output import print_json
from parl_apps.cli.scores import last_score, score_table, seed_table
from parl_apps.config.presets import config_file, resolve, settings_class
from parl_apps.tasks.base.lookup import TASK_NAMES, find_task


def add_launch_arguments(
    parser: argparse.ArgumentParser, cluster: str = "Take the actors from this xparl cluster."
) -> None:
    """How a run is carried out, which `resume` may choose anew."""
    add_json(parser)
    group = parser.add_argument_group("cluster and VisualDL")
    group.add_argument("--cluster", metavar="HOST:PORT", help=cluster)
    group.add_argument("--key-file", metavar="FILE", help="That cluster's key.")
    group.add_argument(
        "--no-board", action="store_true", help="Do not serve VisualDL; its log is still written."
    )


def launch(args: argparse.Namespace) -> dict[str, Any]:
    return {"cluster": args.cluster, "key_file": args.key_file, "board": not args.no_board}


def print_summary(summary: dict[str, Any], args: argparse.Namespace) -> None:
    if args.json:
        print_json(summary)
    elif "experiment" in summary:
        say(seed_table(summary["runs"]))
        say(f"Saved in {summary['experiment']}; `report` on that folder draws the figures")
    elif "data" in summary:
        _print_offline_run(summary)
    else:
        _print_run(summary)


def _print_offline_run(summary: dict[str, Any]) -> None:
    say(f"Trained for {summary['updates']:,} updates in {summary['wall_seconds']:.0f} s.")
    say(score_table(summary["final"]))
    say(f"This is the last policy. The dataset's mean return is {summary['data']['mean_return']:.2f}.")
    say(f"Saved in {summary['run']}")


def _print_run(summary: dict[str, Any]) -> None:
    say(
        f"Trained for {summary['env_steps']:,} steps, {summary['episodes']:,} episodes and "
        f"{summary['updates']:,} updates in {summary['wall_seconds']:.0f} s. "
        f"The best policy is from step {summary['best_env_steps']:,}."
    )
    say(score_table(summary["final"]))
    if summary["last"]:
        say(f"The last policy, which papers report: {last_score(summary)}")
    say(f"Saved in {summary['run']}")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    command = name = parser.get_default("command")
    parser.usage = "%(prog)s [FLAGS]"
    if command == "train":
        parser.usage = "%(prog)s MODULE:TASK [FLAGS]"
        parser.add_argument(
            "task", metavar="MODULE:TASK", help="A subclass of api.Task; see docs/own-method.md."
        )
        name = next(iter(parser.get_default("arguments")), "-")
    else:
        parser.set_defaults(task=command)
    if not name.startswith("-"):
        _add_settings_of(name, parser)
    elif name not in ("-", "-h", "--help"):
        parser.error("name the task first: train MODULE:TASK [FLAGS]")
    parser.add_argument(
        "--config",
        metavar="FILE",
        help="A YAML file of settings (ours, PyMARL's, PyMARL2's or EPyMARL's), sacred's config.json, or a "
        "shipped preset's name.",
    )
    parser.add_argument(
        "--output", metavar="DIR", help="A new folder for the run; by default one under logs/."
    )
    parser.add_argument("--seeds", nargs="+", metavar="N", help="Train each of these seeds, into one folder.")
    add_launch_arguments(parser)


def _add_settings_of(name: str, parser: argparse.ArgumentParser) -> None:
    task = find_task(name)
    early = peek(parser, ["config", *task.settings.code_fields])
    config = early.pop("config", None)
    exists = config is not None and config_file(config).exists()
    settings = settings_class(task, config if exists else None, early)
    shown = resolve(task, {}) if name in TASK_NAMES else None
    if shown:
        parser.description = (
            f"{parser.description}\nDefaults, in brackets, are those of {shown.env}; "
            "another game brings its own preset."
        )
    add_settings(parser, settings, shown=shown)


def run(args: argparse.Namespace) -> None:
    from parl_apps import api  # loads libraries that --help does without

    with progress_display(args.task.rpartition(":")[2], "steps") as progress:
        summary = api.train(
            args.task,
            config=args.config,
            output=args.output,
            seeds=args.seeds,
            progress=progress,
            **launch(args),
            **given(args),
        )
    print_summary(summary, args)
