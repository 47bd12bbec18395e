"""Flags made from settings classes. Values stay text, so a flag is read exactly as a YAML key is."""

import argparse
import inspect
import re
import shlex
from collections.abc import Sequence
from fnmatch import fnmatch
from typing import Any, Literal, NoReturn, get_args, get_origin

from parl_apps.envs.settings import REWARD_OPTIONS
from parl_apps.errors import UserError, unknown_name
from parl_apps.settings import Settings, flag_for

_SETTING = "setting:"
_COMMON, _OTHERS = "options", "tuning"
_GROUPS = {
    _COMMON: "env scenario gym_id opponent threat attacker steps episodes episode lost seed "
    "stop_when_solved init_* actors device method sigma m horizon attack by baselines rank_by up_to focus "
    "folders show beside",
    "networks and method": "agent model algorithm mixer critic td3 dueling recurrent hidden_sizes *_dim "
    "hypernet_* qplex_* use_* layer_norm normalize_* obs_last_action obs_agent_id state_last_action "
    "agent_specific_state team_method share_weights mat_* messages message_*",
    _OTHERS: "",
    "exploration": "*exploration* noise_* initial_std entropy_weight",
    "a league": "league_* challenger_*",
    "a dataset": "dataset offline updates conservatism advantage_temperature",
    "attacks": "adversary budget budget_norm forced_action traitor adversary_* losing_lines",
    "evaluation": "test_* final_episodes success_threshold score obs_noise",
    "another project's weights": "dqn_type activation squash vec_normalize",
    "the game": "env_args max_episode_steps army vary_rules prob_obs_enemy action_mask sides fixed_start "
    "restrict_actions",
    "a battle's rewards": " ".join(REWARD_OPTIONS),
    "StarCraft II and Unity": "difficulty sc2_replay_dir env_path no_graphics court",
}
"""The parts of `--help`, in order, with patterns for their fields."""
_VALUE_NAMES = {
    "env": "GAME",
    "scenario": "MAP",
    "gym_id": "ID",
    "env_args": "NAME=VALUE",
    "env_path": "PATH",
    "sc2_replay_dir": "DIR",
    "cluster": "HOST:PORT",
    "key_file": "FILE",
    "attacker": "DIR",
    "losing_lines": "DIR",
    "dataset": "FILE",
    "vec_normalize": "FILE|raw",
    "by": "SETTING",
    "focus": "ALGORITHM",
    "sides": "SIDE",
    "hidden_sizes": "WIDTH",
    **dict.fromkeys(("init_from", "load_checkpoint", "beside"), "POLICY"),
    **dict.fromkeys(("model", "algorithm"), "MODULE:CLASS"),
}


def _hyphenated(argument: str) -> str:
    """`--batch_size=8` and `--batch-size=8` are one flag."""
    name, equals, value = argument.partition("=")
    return name.lower().replace("_", "-") + equals + value if name.startswith("--") else argument


class Parser(argparse.ArgumentParser):
    """Answers a mistake with one line, and a mistyped flag with the nearest valid one."""

    def __init__(self, example: str = "", **options: Any) -> None:
        super().__init__(
            allow_abbrev=False,
            epilog=f"example:\n  parl-apps {example}",
            formatter_class=argparse.RawDescriptionHelpFormatter,
            **options,
        )
        # Before Python 3.13, argparse takes `-1e3` for a flag.
        self._negative_number_matcher = re.compile(r"-\.?\d")

    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message}; see `{self.prog} --help`")

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        """Nothing may be left over. A subcommand's parser is called by this name too."""
        parsed, left_over = super().parse_known_args(list(map(_hyphenated, args)), namespace)
        if flags := [argument for argument in left_over if argument.startswith("-")]:
            raise unknown_name("flag", flags[0].partition("=")[0], self._option_string_actions)
        if left_over:
            self.error(f"unexpected argument {left_over[0]!r}")
        return parsed, []


def _help(settings: type[Settings], name: str, default: Any) -> str:
    """A subclass that only changes a default keeps its parent's words."""
    ancestors = [ancestor for ancestor in inspect.getmro(settings) if issubclass(ancestor, Settings)]
    fields = [ancestor.model_fields[name] for ancestor in ancestors if name in ancestor.model_fields]
    text = next((field.description for field in fields if field.description), "")
    if default not in (None, {}, ()) and default is not False:
        text += f" [{' '.join(map(str, default)) if isinstance(default, tuple) else default}]"
    return text.replace("%", "%%")


def _value_name(annotation: Any) -> str:
    """That of an optional setting, or of a list, is its item's."""
    if get_origin(annotation) is Literal:
        return "|".join(map(str, get_args(annotation)))
    if inner := get_args(annotation):
        return _value_name(inner[0])
    return {bool: "true|false", int: "N", float: "NUMBER"}.get(annotation, "NAME")


def _place(name: str) -> tuple[str, int]:
    """A field's part of the help, and its rank there."""
    for title, patterns in _GROUPS.items():
        for rank, pattern in enumerate(patterns.split()):
            if fnmatch(name, pattern):
                return title, rank
    return _OTHERS, 0


def add_settings(
    parser: argparse.ArgumentParser, settings: type[Settings], *, shown: Settings | None = None
) -> None:
    """A flag for every field and alias. `shown` holds the defaults to print, where a preset changes them."""
    groups = {title: parser if title == _COMMON else parser.add_argument_group(title) for title in _GROUPS}
    defaults = settings.defaults() | dict(shown or {})
    for name in sorted(settings.model_fields, key=_place):
        if name in ("facts", "provenance"):
            continue
        group, annotation = groups[_place(name)[0]], settings.model_fields[name].annotation
        aliases = [alias for alias, meant in settings.aliases.items() if meant == name]
        flags = [flag_for(name), *(f"-{alias}" if len(alias) == 1 else flag_for(alias) for alias in aliases)]
        options: dict[str, Any] = {"dest": _SETTING + name, "default": argparse.SUPPRESS}
        if annotation is bool:
            group.add_argument(
                flag_for(f"no_{name}"), **options, action="store_const", const=False, help=argparse.SUPPRESS
            )
            options |= {"nargs": "?", "const": True}
        elif get_origin(annotation) in (tuple, list, dict):
            options["nargs"] = "+"
        value_name = _VALUE_NAMES.get(name) or _value_name(annotation)
        group.add_argument(
            *flags, **options, metavar=value_name, help=_help(settings, name, defaults.get(name))
        )


def given(args: argparse.Namespace) -> dict[str, Any]:
    """The settings that the user typed."""
    return {
        name.removeprefix(_SETTING): shlex.join(value) if isinstance(value, list) else value
        for name, value in vars(args).items()
        if name.startswith(_SETTING)
    }


def peek(parser: argparse.ArgumentParser, names: Sequence[str]) -> dict[str, str]:
    """Those flags that decide which others there are. One that lacks its value is refused later."""
    early = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    for name in names:
        early.add_argument(flag_for(name), nargs="?")
    found = early.parse_known_args(list(map(_hyphenated, parser.get_default("arguments"))))[0]
    return {name: value for name, value in vars(found).items() if value is not None}


def add_trust_code(parser: argparse.ArgumentParser) -> bool:
    """Returns whether it is given: a run's config may name classes that add flags."""
    parser.add_argument(
        "--trust-code",
        action="store_true",
        help="Let a run or a certificate from elsewhere import or start what it names, now and later.",
    )
    return "--trust-code" in map(_hyphenated, parser.get_default("arguments"))


def add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="Print one JSON object and nothing else.")


def add_policy(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s POLICY [FLAGS]"
    parser.add_argument(
        "policy",
        metavar="POLICY",
        help="A run, a certificate, a weights file, zoo:MAP, python:MODULE:CLASS, random or heuristic.",
    )
