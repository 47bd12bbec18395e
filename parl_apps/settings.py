"""Frozen settings, and how the text of flags and YAML files becomes them."""

import re
from collections.abc import Callable, Container, Mapping
from functools import cache
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, TypeVar, get_args, get_origin

import yaml
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    create_model,
)
from pydantic import field_validator as validates

from parl_apps.errors import UserError, unknown_name

MAX_YAML_BYTES = 64 * 1024
S = TypeVar("S", bound="Settings")
T = TypeVar("T")


def _allow_exponent(value: object) -> object:
    """People write a million steps as `1e6`, which pydantic takes for a float only."""
    return float(value) if isinstance(value, str) and "e" in value.lower() and value[0].isdigit() else value


Count = Annotated[int, Field(ge=0, lt=2**63), BeforeValidator(_allow_exponent)]
PositiveCount = Annotated[int, Field(gt=0, lt=2**63), BeforeValidator(_allow_exponent)]
Fraction = Annotated[float, Field(ge=0, le=1)]
Shorthand = Annotated[T | None, Field(exclude=True)]
"""A flag that only sets another one, and so is never stored."""


def spelled_as_field(key: str) -> str:
    return key.strip().lower().replace("-", "_")


def flag_for(field: str) -> str:
    return "--" + field.replace("_", "-")


def refuse_idle(idle: Mapping[str, str], given: Container[str]) -> None:
    """`idle` holds the fields that have no effect, each with the reason."""
    for name, reason in idle.items():
        if name in given:
            raise UserError(f"{flag_for(name)} has no effect {reason}; take it out")


def spell_out(named: dict[str, Any], short: str, field: str, convert: Callable[[Any], Any]) -> dict[str, Any]:
    """`named`, with `field` in the place of the shorthand for it."""
    if (value := named.pop(short, None)) is None:
        return named
    if field in named:
        raise UserError(f"{short!r} and {field!r} both set {field}; keep one")
    return named | {field: convert(value)}


class Settings(BaseModel):
    """Each field is a flat flag and a YAML key; its docstring is its help."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", use_attribute_docstrings=True, allow_inf_nan=False, defer_build=True
    )

    aliases: ClassVar[dict[str, str]] = {}
    """Other names for a field: alias -> field. A one-letter alias is a short flag."""

    @validates("*", mode="before")
    @classmethod
    def _read_as_typed(cls, value: object, info: ValidationInfo) -> object:
        annotation = cls.model_fields[str(info.field_name)].annotation
        if isinstance(value, Path) or (get_origin(annotation) is Literal and isinstance(value, int)):
            value = str(value)
        if not isinstance(value, str):
            return [value] if get_origin(annotation) is tuple and type(value) is int else value
        if type(None) in get_args(annotation) and value.lower() in ("", "~", "null", "none"):
            return None
        if annotation in (int, int | None) and re.fullmatch(r"[\d.]+[eE]\+?\d+", value):
            return _allow_exponent(value)  # also where a user's class declares a plain int
        if get_origin(annotation) in (tuple, list):
            return re.findall(r"[^\s,']+", value)
        kinds = [kind for kind in (annotation, *get_args(annotation)) if get_origin(kind) is Literal]
        choices = [choice for kind in kinds for choice in get_args(kind)]
        return next((choice for choice in choices if str(choice).lower() == value.lower()), value)

    @classmethod
    def by_field_name(cls, values: Mapping[str, Any]) -> dict[str, Any]:
        """Spell every key as its field: letter case, hyphens and aliases are resolved.

        A subclass that has a `Shorthand` spells it out here, before any other source of values is joined.
        """
        named: dict[str, Any] = {}
        spelling: dict[str, str] = {}
        for key, value in values.items():
            name = spelled_as_field(key)
            name = cls.aliases.get(name, name)
            if name not in cls.model_fields:
                raise unknown_name("setting", key, [*cls.model_fields, *cls.aliases])
            if name in named:
                raise UserError(f"{spelling[name]!r} and {key!r} both set {name}; keep one")
            named[name], spelling[name] = value, key
        return named

    @classmethod
    def defaults(cls) -> dict[str, Any]:
        optional = {name: field for name, field in cls.model_fields.items() if not field.is_required()}
        return {name: field.get_default(call_default_factory=True) for name, field in optional.items()}

    @classmethod
    def some_of(cls, values: Mapping[str, Any], *names: str) -> Any:
        """Only these fields, each checked by itself: for a decision on which the other values depend."""
        return _part_of(cls, names).parse({name: values[name] for name in names if name in values})

    @classmethod
    def parse(cls: type[S], values: Mapping[str, Any]) -> S:
        """Check values as a user gave them; the first mistake becomes a one-line `UserError`."""
        try:
            return cls(**cls.by_field_name(values))
        except ValidationError as error:
            problem = error.errors()[0]
            reason = problem["msg"].removeprefix("Value error, ")
            where = ".".join(str(part) for part in problem["loc"])
            if problem["type"] == "missing":
                raise UserError(f"{where} is missing") from None
            raise UserError(f"{where}: {reason} (got {problem['input']!r})" if where else reason) from None


@cache
def _part_of(whole: type[Settings], names: tuple[str, ...]) -> type[Settings]:
    fields: dict[str, Any] = {n: (whole.model_fields[n].annotation, whole.model_fields[n]) for n in names}
    return create_model(whole.__name__, __base__=Settings, **fields)


# Part of a message of PyYAML's -> what is wrong.
_PLAIN_WORDS = {
    "could not find expected ':'": "write `name: value`, with a space after the colon",
    "mapping values are not allowed": "it is indented too far, or follows a line without `: `",
    "double-quoted scalar": "a backslash needs single quotes around the value",
    "quoted scalar": "a quote is never closed",
    "flow": "a bracket is never closed, or a comma is missing",
    "block": "it does not line up with the lines above",
    "cannot start any token": "this value needs quotes",
    "single document": "a second `---` begins another document; keep one",
}


class _TextLoader(yaml.BaseLoader):
    """Keeps scalars as text, so a file's values are read exactly as flags are."""

    def __init__(self, content: bytes) -> None:
        super().__init__(content)  # which decodes all of it, by its byte-order mark or as UTF-8
        for number, line in enumerate(self.buffer.splitlines(), 1):
            if re.match(r" *\t\s*[^\s#\0]", line):  # how deep that is depends on the editor
                raise yaml.YAMLError(f"line {number} is indented with a tab; use spaces")

    def peek(self, index: int = 0) -> str:
        """YAML lets a tab stand between words wherever a space may; PyYAML does not. Web pages add \\xa0."""
        character: str = super().peek(index)
        return " " if character in "\t\xa0" else character

    def compose_node(self, parent: Any, index: Any) -> Any:
        # Nested aliases let a small file stand for an enormous one.
        if self.check_event(yaml.AliasEvent):
            raise yaml.YAMLError("aliases (*name) are not supported; write the value out")
        return super().compose_node(parent, index)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        """A line that is only repeated leaves no doubt, and PyMARL2's own files have some."""
        seen: dict[str, Any] = {}
        for key, value in node.value:
            if seen.setdefault(str(key.value), value.value) != value.value:
                raise yaml.YAMLError(
                    f"line {key.start_mark.line + 1}: {key.value!r} is given twice; keep one"
                )
        return super().construct_mapping(node, deep)


def _in_plain_words(error: Exception) -> str:
    if not isinstance(error, yaml.MarkedYAMLError) or error.problem_mark is None:
        return " ".join(str(error).split())
    cause = next(
        (plain for words, plain in _PLAIN_WORDS.items() if words in f"{error.context} {error.problem}"),
        error.problem,
    )
    opened = error.context_mark if "block" not in str(error.context) else None
    mark = opened or error.problem_mark
    text = str(mark.buffer).splitlines()[mark.line : mark.line + 1]
    shown = "".join(text).strip(" \t\0\ufeff")[:60]
    return f"line {mark.line + 1} ({shown!r}): {cause}"


def read_yaml(path: Path) -> dict[str, Any]:
    """A user's YAML mapping, with every scalar left as text for `Settings.parse`."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_YAML_BYTES + 1)
        if len(content) > MAX_YAML_BYTES:
            raise UserError(f"{path} is over the limit of {MAX_YAML_BYTES // 1024} KiB")
        values = yaml.load(content, _TextLoader)
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from None
    except yaml.reader.ReaderError as error:
        if error.encoding != "unicode":
            raise UserError(f"{path} is not UTF-8 text; save it as UTF-8") from None
        raise UserError(f"{path} holds the control character {error.character:#04x}; remove it") from None
    except (yaml.YAMLError, RecursionError) as error:
        raise UserError(f"{path} is not valid YAML: {_in_plain_words(error)}") from None
    if values is None:
        raise UserError(f"{path} is empty")
    if not isinstance(values, dict):
        raise UserError(f"{path} must hold one `name: value` pair a line, with a space after the colon")
    return values
