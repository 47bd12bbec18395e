"""Where a run's values came from, so that what was derived can be derived again."""

from collections.abc import Collection, Mapping
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from parl_apps.envs.settings import typed
from parl_apps.settings import PositiveCount, Settings

FROM_THE_GAME = ("success_threshold", "sides", "court")
DERIVABLE = (*FROM_THE_GAME, "lr_anneal_steps")
_THE_GAME = ("env", "env_args", "max_episode_steps")
_Values = Annotated[dict[str, Any], BeforeValidator(typed)]


def _some(values: Mapping[str, Any], names: Collection[str]) -> dict[str, Any]:
    """In one form, whether they come as text or from settings."""
    held = {name: values.get(name) for name in names}
    return dict(typed({name: list(x) if isinstance(x, tuple) else x for name, x in held.items()}))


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
        if _some(values, self.game) == self.game:
            return []
        return [name for name in FROM_THE_GAME if name in self.derived and name not in self.given]
