"""Writes docs/reference/ from the code: python -m docs.tooling.reference"""

import argparse
import inspect
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from parl_apps import api
from parl_apps.cli.main import COMMANDS, EXAMPLES, make_parser
from parl_apps.tasks.base.lookup import TASK_NAMES

FOLDER = Path(__file__).resolve().parents[1] / "reference"
_NOTICE = (
    "<!-- Written from the code by `python -m docs.tooling.reference`. Edit the code, not this page. -->"
)
_GUIDES = {
    "qmix": "qmix.md",
    "ppo": "ppo.md",
    "ddpg": "dqn-and-ddpg.md#ddpg",
    "dqn": "dqn-and-ddpg.md#dqn",
    "train": "own-method.md#a-whole-algorithm",
    "resume": "runs.md#stopping-and-resuming",
    "sweep": "report.md#a-sweep",
    "eval": "runs.md#using-a-run",
    "tournament": "opponents.md#tournaments",
    "exploit": "opponents.md#how-far-a-team-can-be-exploited",
    "replay": "viewer.md",
    "record": "offline.md#making-a-dataset",
    "attack": "attacks.md",
    "certify": "certify.md",
    "export": "formats.md#exports",
    "report": "report.md#a-report",
    "board": "runs.md#visualdl",
    "cluster": "cluster.md",
    "doctor": "install.md",
}
_SHARED_GROUPS = ("another project's weights", "the game", "a battle's rewards", "StarCraft II and Unity")
"""Most commands have these parts of `--help`, so each of their rows is written once."""
_PARTS = {
    "Training": ("python.md", "train resume sweep"),
    "Using a policy": (
        "python.md",
        "evaluate load_policy replay record export tournament exploit attack certify read_certificate",
    ),
    "Results": ("report.md", "report serve_board"),
    "The built-in games": (
        "other-frameworks.md",
        "VectorEnv GymnasiumEnv PettingZooEnv StarCraft2Env BattleView UnitView",
    ),
    "Your own method": (
        "own-method.md",
        "paddle parl EnvSpec Settings ReplaySettings Algorithm QMIX BC CQL ICQ PPO MAT DQN DDPG "
        "Task Behaviour Learner OnPolicyLearner ReplayLearner Critic EpisodeReplay",
    ),
    "Machines": ("cluster.md", "doctor start_cluster join_cluster cluster_status stop_cluster patience"),
    "Errors": ("python.md#errors", "UserError RunError"),
    "Layers and losses": ("own-method.md#the-public-pieces", "nets"),
}
_METHODS = {
    *("forward", "values", "loss", "critic_loss", "actor_loss", "also_train", "judge", "prioritise"),
    *("act", "scores", "having_taken", "for_inference", "absorb", "update", "minimize", "observe"),
    *("mean_and_std", "inside", "after", "reset", "step", "render", "state"),
    *("distance", "can_attack", "can_heal", "attack", "heal", "move", "attack_move", "hold", "stop"),
}
"""Those that the manual offers. A class's other methods may change without notice."""
_NOT_BUILT_BY_USERS = ("BattleView", "UnitView", "EnvSpec", "Settings", "ReplaySettings", "Task", "Behaviour")
_INTRODUCED_BY_THEIR_MODULES = ("PPO", "MAT", "DQN", "DDPG")
_MODULES = {
    "paddle": "PaddlePaddle, loaded quietly and tuned for small networks.",
    "parl": "PARL. It is bundled with this package, so import it from here.",
    "nets": "The layers and losses that the stock methods are built from.",
}
_SIGNATURE = textwrap.TextWrapper(87, subsequent_indent="    ", break_on_hyphens=False)
Row = tuple[str, str, str]
"""A flag with its value, its default and its meaning."""


def _prose(text: str) -> str:
    """Help is plain text, in which Markdown must not find tags, emphasis or a table's bars."""
    parts = " ".join(text.split()).split("`")
    for place in range(0, len(parts), 2):
        plain = re.sub(r"([*|])", r"\\\1", parts[place]).replace("<", "&lt;")
        parts[place] = re.sub(r"(?<![\w-])--[a-z][\w-]*|\b\w+:[A-Z][\w.:,]*\w", r"`\g<0>`", plain)
    return "`".join(parts)


def _row(action: argparse.Action) -> Row:
    words = str(action.help) % vars(action)
    default = re.search(r" \[([^\]]*)\](\.?)$", words)
    if default:
        words = words[: default.start()] + default[2]
    value = str(action.metavar or "|".join(action.choices or ()) or action.dest.upper()).replace("'", "")
    if isinstance(action.metavar, tuple):
        value = " ".join(action.metavar)
    if action.nargs == 0 or value == "true|false":
        value = ""
    elif "|" in value:
        words, value = f"{words} Choices: {', '.join(f'`{x}`' for x in value.split('|'))}.", "NAME"
    value += " ..." * (action.nargs == "+")
    shown = default[1].replace("True", "on") if default else ""
    first, *others = action.option_strings or [""]
    names = [f"{first} {value}".strip(), *others]
    return ", ".join(f"`{name}`" for name in names), shown, _prose(words)


def _groups(parser: argparse.ArgumentParser) -> dict[str, list[Row]]:
    groups: dict[str, list[Row]] = {}
    for group in parser._action_groups:
        title = "" if group in (parser._positionals, parser._optionals) else str(group.title)
        for action in group._group_actions:
            if action.help not in (None, argparse.SUPPRESS) and action.dest != "help":
                groups.setdefault(title, []).append(_row(action))
    return groups


def _table(rows: list[Row]) -> str:
    lines = ["| Flag | Default | Meaning |", "|---|---|---|"]
    return "\n".join([*lines, *(f"| {' | '.join(row)} |" for row in rows)])


def _heading(title: str) -> str:
    return title[0].upper() + title[1:]


def _anchor(title: str) -> str:
    return title.lower().replace("'", "").replace(" ", "-")


def _introduction(command: str, parser: argparse.ArgumentParser) -> Iterator[str]:
    summary = " ".join(str(parser.description).split()).replace("Defaults, in brackets,", "The defaults")
    yield f"{summary} [The guide](../{_GUIDES[command]}) says more."
    yield f"```text\nparl-apps {EXAMPLES[command]}\n```"


def _task_page(task: str) -> Iterator[str]:
    parser = make_parser([task])
    yield f"# The settings of {task}"
    yield from _introduction(task, parser)
    yield "Every setting is also [a YAML key and a Python keyword](../settings.md)."
    for title, rows in _groups(parser).items():
        yield from (f"## {_heading(title or 'the run')}", _table(rows))


def _commands_page() -> Iterator[str]:
    shared = {
        title: rows for title, rows in _groups(make_parser(["eval"])).items() if title in _SHARED_GROUPS
    }
    tasks = ", ".join(f"[`{task}`]({task}.md)" for task in TASK_NAMES)
    yield "# Commands"
    yield (
        "Run a command as `parl-apps COMMAND`, or in a checkout as `bash run.sh COMMAND`. "
        f"Each stock training command has a page of its own: {tasks}. "
        "A flag that shows no value is a switch."
    )
    for command in (name for name in COMMANDS if name not in TASK_NAMES):
        parser = make_parser([command])
        yield f"## {command}"
        yield from _introduction(command, parser)
        groups = _groups(parser)
        also = [title for title in groups if groups[title] == shared.get(title)]
        if rows := [row for title in groups if title not in also for row in groups[title]]:
            yield _table(rows)
        if also:
            links = ", ".join(f"[{title}](#{_anchor(title)})" for title in also)
            yield f"It also takes these shared flags: {links}."
        for action in parser._actions:
            for name, inner in action.choices.items() if isinstance(action.choices, dict) else ():
                yield from (f"### {command} {name}", inner.description, _table(_groups(inner)[""]))
    yield "## Shared flags"
    for title, rows in shared.items():
        yield from (f"### {_heading(title)}", _table(rows))


def _call(name: str, function: Any) -> str:
    """Without annotations, whose text depends on the versions of Python and NumPy."""
    given = [each for each in inspect.signature(function).parameters.values() if each.name != "self"]
    return f"{name}{inspect.Signature([each.replace(annotation=each.empty) for each in given])}"


def _entry(name: str, thing: Any) -> Iterator[str]:
    yield f"### {name}"
    if inspect.ismodule(thing):
        yield _MODULES[name]
        for inner in sorted(thing.__all__, key=str.lower) if name == "nets" else ():
            yield from _entry(f"nets.{inner}", getattr(thing, inner))
        return
    is_class = inspect.isclass(thing)
    if not (name in _NOT_BUILT_BY_USERS or (is_class and issubclass(thing, Exception))):
        call = _call(name, thing.__init__ if is_class else thing)
        yield f"```text\n{_SIGNATURE.fill(call)}\n```"
    words = thing.__doc__ or ""
    if not words or name in _INTRODUCED_BY_THEIR_MODULES:
        words = str(inspect.getmodule(thing).__doc__).partition("\n\n")[0] + " " + words
    yield from map(_prose, words.strip().split("\n\n"))
    methods = [
        f"- `{_call(method, function)}`" + (f": {_prose(function.__doc__)}" if function.__doc__ else "")
        for method, function in (vars(thing) if is_class else {}).items()
        if method in _METHODS
        and inspect.isfunction(function)
        and (name, method) != ("nets.Trainable", "step")
    ]
    if methods:
        yield "\n".join(methods)


def _api_page() -> Iterator[str]:
    yield "# The Python API"
    yield (
        "These are all the names of `parl_apps.api`. A call's `**settings` are the flags of "
        "[its command](commands.md), written with underscores. "
        "The letters that end an array's name are [its axes](../glossary.md#axes)."
    )
    for title, (guide, names) in _PARTS.items():
        yield from (f"## {title}", f"[The guide](../{guide}) says more about these.")
        for name in names.split():
            yield from _entry(name, getattr(api, name))


def pages() -> dict[Path, str]:
    parts = {"commands": _commands_page(), "api": _api_page()} | {
        task: _task_page(task) for task in TASK_NAMES
    }
    return {
        FOLDER / f"{name}.md": "\n\n".join([title, _NOTICE, *rest]) + "\n"
        for name, (title, *rest) in parts.items()
    }


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
