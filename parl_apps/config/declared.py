"""Settings that a user's class declares, in a nested `Settings`, joined to those of its task."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache
from itertools import combinations
from typing import Any, ClassVar, NamedTuple

from pydantic import create_model

from parl_apps import user_code
from parl_apps.envs.settings import GameSettings, Luggage, unpack
from parl_apps.errors import UserError
from parl_apps.settings import Settings, spelled_as_field

# Arguments of the training commands and of `api.train`, and the head of config.yaml.
_TAKEN = {"config", "output", "seeds", "cluster", "key_file", "board", "no_board", "json", "help", "progress"}
_TAKEN |= {"task", "format_version", "extends", "launch", "callback", "trust_code"}


class TaskName(NamedTuple):
    """How another process finds a task again."""

    name: str
    find: Callable[[str], Any]


def checked_declaration(owner: str, declared: Any) -> type[Settings]:
    if not (isinstance(declared, type) and issubclass(declared, Settings)):
        raise UserError(f"{owner}.Settings must be a subclass of api.Settings")
    for name in declared.model_fields:
        if name in _TAKEN or name != name.lower():
            reason = "is the command's own" if name in _TAKEN else "must be in lower case, as flags are"
            raise UserError(f"{owner} declares the setting {name!r}, a name that {reason}; rename it")
    return declared


def declared_by(name: str) -> type[Settings] | None:
    from parl_apps.runtime.backend import paddle, parl  # loads Paddle

    declared = getattr(user_code.find(name, parl.Model, parl.Algorithm, paddle.nn.Layer), "Settings", None)
    return None if declared is None else checked_declaration(name, declared)


@cache
def joined(task: TaskName | None, base: Any, *declared: type[Settings]) -> Any:
    namespace = {"__module__": __name__, "__annotations__": {"origin": ClassVar[Any]}, "origin": (task, base)}
    # A class that another one here extends would make the order of the bases impossible.
    bases = [kind for kind in declared if not any(o is not kind and issubclass(o, kind) for o in declared)]
    bases += [] if any(issubclass(kind, base) for kind in bases) else [base]
    return type(base.__name__, tuple(dict.fromkeys(bases)), namespace)


@cache
def with_shared_checks(declared: type[Settings], shared: type[Settings]) -> Any:
    """A task that restates a shared setting gives it a new default; its type and limits stay."""
    fields: dict[str, Any] = {
        name: (field.rebuild_annotation(), declared.model_fields[name].get_default(call_default_factory=True))
        for name, field in shared.model_fields.items()
        if name in declared.model_fields and not declared.model_fields[name].is_required()
    }
    return create_model(declared.__name__, __base__=declared, **fields)


def _rebuilt(task: TaskName, luggage: Luggage, values: dict[str, Any]) -> Any:
    unpack(luggage)
    return task.find(task.name).settings.parse_stored(values)


class Extensible(Settings):
    code_fields: ClassVar[tuple[str, ...]] = ()
    """The fields that may name a class, which may declare settings."""
    origin: ClassVar[Any] = None
    """On a class made by `joined`: its task, and its settings before any were added."""

    @classmethod
    def code_named_in(cls, values: Mapping[str, Any]) -> dict[str, str]:
        """By field. From Python, the class itself may stand for its name."""
        given = {
            name: value for key, value in values.items() if (name := spelled_as_field(key)) in cls.code_fields
        }
        names = {field: user_code.name_for(code) if callable(code) else code for field, code in given.items()}
        return {field: name for field, name in names.items() if isinstance(name, str) and ":" in name}

    @classmethod
    def extended_for(cls, values: Mapping[str, Any]) -> Any:
        """This class, with the settings of the classes that `values` name."""
        declarations = {name: declared_by(name) for name in cls.code_named_in(values).values()}
        task, base = cls.origin or (None, cls)
        for owner, declared in declarations.items():
            for name in declared.model_fields if declared else ():
                if name in (*base.model_fields, *base.aliases) or hasattr(base, name):
                    raise UserError(f"{owner} declares the setting {name!r}, which the task has; rename it")
        for (one, ours), (other, theirs) in combinations(declarations.items(), 2):
            for name in ours.model_fields.keys() & theirs.model_fields.keys() if ours and theirs else ():
                if ours.model_fields[name].default != theirs.model_fields[name].default:  # type: ignore[union-attr]
                    raise UserError(f"{one} and {other} give the setting {name!r} two defaults; rename one")
        kinds = [declared for declared in declarations.values() if declared]
        if not kinds:
            return cls if cls.model_fields.keys() == base.model_fields.keys() else joined(task, base)
        return joined(task, base, *kinds)

    @classmethod
    def by_field_name(cls, values: Mapping[str, Any]) -> dict[str, Any]:
        return super().by_field_name(values) | cls.code_named_in(values)

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> Any:
        return super(Extensible, cls.extended_for(values)).parse(values)

    @classmethod
    def parse_stored(cls, values: Mapping[str, Any], *, importing: bool = True) -> Any:
        """A run's own settings, less those declared by classes that are not at hand: only learning
        needs them."""
        named, found = cls.code_named_in(values), {}
        for field, name in named.items() if importing else ():
            with suppress(user_code.NotFound):
                declared_by(name)
                found[field] = name
        known = cls.extended_for(found)
        if found != named:
            values = {key: value for key, value in values.items() if key in known.model_fields}
        return super(Extensible, known).parse(values)

    @property
    def own_code(self) -> dict[str, str]:
        """The user's classes that these settings name, by field."""
        return self.code_named_in(vars(self))

    def __reduce_ex__(self, protocol: Any) -> Any:
        """A class made by `joined` has no module to be found in, so it is made again."""
        if self.origin is None:
            return super().__reduce_ex__(protocol)
        task = self.origin[0]
        assert isinstance(self, GameSettings)
        return _rebuilt, (task, self.luggage(task.name), self.model_dump(mode="json"))
