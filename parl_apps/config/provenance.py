"""Where a run's values came from, so that what was derived can be derived again."""

import json
import zlib
from collections.abc import Collection, Mapping
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from parl_apps.envs.settings import typed
from parl_apps.settings import PositiveCount, Settings

_THE_GAME = ("env", "env_args", "max_episode_steps", "opponent")
FROM_THE_GAME = {"success_threshold": _THE_GAME, "sides": ("env", "env_args"), "court": ("env",)}
"""Each with the settings that it follows."""
DERIVABLE = (*FROM_THE_GAME, "lr_anneal_steps")


def _comparable(values: Any) -> Any:
    """In one form, whether they come as text or from settings. Long `env_args` are not stored twice."""
    values = typed(values)
    if isinstance(values, dict) and isinstance(arguments := values.get("env_args"), dict) and arguments:
        values["env_args"] = f"crc {zlib.crc32(json.dumps(arguments, sort_keys=True).encode())}"
    return values


def _some(values: Mapping[str, Any], names: Collection[str]) -> dict[str, Any]:
    held = {name: values.get(name) for name in names}
    return dict(_comparable({name: list(x) if isinstance(x, tuple) else x for name, x in held.items()}))


_Values = Annotated[dict[str, Any], BeforeValidator(_comparable)]


class Provenance(Settings):
    """It changes nothing that is learned, so two runs may differ here and still be alike."""

    given: tuple[str, ...] = ()
    """The settings that the user gave."""
    derived: _Values = Field(default_factory=dict)
    """What the run worked out. The values are kept here too, so that an edit of one shows."""
    game: _Values = Field(default_factory=dict)
    """The game that they were worked out for."""
    shortest_span: PositiveCount | None = None
    """The preset's `lr_anneal_steps`. The run's own is that or its `steps`, whichever is more."""

    def recording(self, values: Mapping[str, Any]) -> "Provenance":
        derived = [name for name in DERIVABLE if name not in self.given]
        return self.model_copy(update={"derived": _some(values, derived), "game": _some(values, _THE_GAME)})

    def with_given(self, names: Collection[str]) -> "Provenance":
        return self.model_copy(update={"given": tuple(sorted({*self.given, *names}))})

    def with_edits_in(self, values: Mapping[str, Any]) -> "Provenance":
        """A derived value that has been changed by hand is a given one."""
        now = _some(values, self.derived)
        return self.with_given([name for name in now if name in values and now[name] != self.derived[name]])

    def outdated_by(self, values: Mapping[str, Any]) -> list[str]:
        """What was derived from another game than the one in `values`."""
        return [
            name
            for name, sources in FROM_THE_GAME.items()
            if name in self.derived.keys() - self.given
            and _some(values, sources) != _some(self.game, sources)
        ]
