"""Flags made from settings classes. Values stay text, so a flag is read exactly as a YAML key is."""

import argparse
import inspect
import re
import shlex
from collections.abc import Sequence
from typing import Any, Literal, NoReturn, get_args, get_origin

from parl_apps.errors import UserError, unknown_name
from parl_apps.settings import Settings, flag_for

_SETTING = "setting:"


def _alias_flag(alias: str) -> str:
    return f"-{alias}" if len(alias) == 1 else flag_for(alias)


def _hyphenated(argument: str) -> str:
    """`--batch_size=8` and `--batch-size=8` are one flag."""
    name, equals, value = argument.partition("=")
    return name.lower().replace("_", "-") + equals + value if name.startswith("--") else argument


class Parser(argparse.ArgumentParser):
    """Answers a mistake with one line, and a mistyped flag with the nearest valid one."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**{"allow_abbrev": False, **options})
        # Before Python 3.13, argparse takes `-1e3` for a flag.
        self._negative_number_matcher = re.compile(r"-\.?\d")

    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message}; see `{self.prog} --help`")

    def read(self, arguments: Sequence[str]) -> argparse.Namespace:
        parsed, left_over = self.parse_known_args([_hyphenated(argument) for argument in arguments])
        if flags := [argument for argument in left_over if argument.startswith("-")]:
            raise unknown_name("flag", flags[0].partition("=")[0], self._flags())
        if left_over:
            self.error(f"unexpected argument {left_over[0]!r}")
        return parsed

    def _flags(self) -> list[str]:
        subcommands = [
            parser
            for action in self._actions
            if isinstance(action, argparse._SubParsersAction)
            for parser in action.choices.values()
        ]
        return [*self._option_string_actions, *(flag for parser in subcommands for flag in parser._flags())]


def _help(settings: type[Settings], name: str, default: Any) -> str:
    """A subclass that only changes a default keeps its parent's words."""
    ancestors = [ancestor for ancestor in inspect.getmro(settings) if issubclass(ancestor, Settings)]
    fields = [ancestor.model_fields[name] for ancestor in ancestors if name in ancestor.model_fields]
    text = next((field.description for field in fields if field.description), "")
    if default not in (None, {}, ()) and default is not False:
        text += f" [{' '.join(map(str, default)) if isinstance(default, tuple) else default}]"
    return text.replace("%", "%%")


def _defaults(settings: type[Settings], shown: Settings | None) -> dict[str, Any]:
    stated = {name: field for name, field in settings.model_fields.items() if not field.is_required()}
    return {name: field.get_default(call_default_factory=True) for name, field in stated.items()} | dict(
        shown or {}
    )


def add_settings(
    parser: argparse.ArgumentParser,
    settings: type[Settings],
    *,
    shown: Settings | None = None,
    hide: Sequence[str] = (),
) -> None:
    """A flag for every field, alias and shorthand.

    `shown` holds the defaults to print, where a preset changes them. Hidden flags work, but are not listed.
    """
    group, defaults = parser.add_argument_group("settings [and their defaults]"), _defaults(settings, shown)
    for name, field in settings.model_fields.items():
        flags = [
            flag_for(name),
            *(_alias_flag(alias) for alias, meant in settings.aliases.items() if meant == name),
        ]
        options: dict[str, Any] = {"dest": _SETTING + name, "default": argparse.SUPPRESS, "metavar": "X"}
        if field.annotation is bool:
            group.add_argument(
                f"--no-{flags[0][2:]}", **options, action="store_const", const=False, help=argparse.SUPPRESS
            )
            options |= {"nargs": "?", "const": True, "metavar": "true|false"}
        elif get_origin(field.annotation) in (tuple, list, dict):
            options["nargs"] = "+"
        elif get_origin(field.annotation) is Literal:
            options["metavar"] = "|".join(map(str, get_args(field.annotation)))
        group.add_argument(
            *flags,
            **options,
            help=argparse.SUPPRESS if name in (*hide, "facts") else _help(settings, name, defaults.get(name)),
        )


def given(args: argparse.Namespace) -> dict[str, Any]:
    """The settings that the user typed."""
    return {
        name.removeprefix(_SETTING): shlex.join(value) if isinstance(value, list) else value
        for name, value in vars(args).items()
        if name.startswith(_SETTING)
    }


def peek(parser: argparse.ArgumentParser, names: Sequence[str]) -> dict[str, str]:
    """Those flags that decide which others there are."""
    early = Parser(prog=parser.prog, add_help=False)
    for name in names:
        early.add_argument(flag_for(name), default=argparse.SUPPRESS)
    return vars(early.parse_known_args([_hyphenated(word) for word in parser.get_default("arguments")])[0])


def add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="Print one JSON object and nothing else.")


def add_policy(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s POLICY [FLAGS]"
    parser.add_argument(
        "policy",
        metavar="POLICY",
        help="A run, a certificate, a weights file, zoo:MAP, python:MODULE:CLASS, random or heuristic.",
    )
