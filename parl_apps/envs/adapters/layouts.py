"""How a Python game's values reach the networks. Weights keep the layout that they were trained with."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from parl_apps.envs.adapters.constructor import Constructor
from parl_apps.envs.adapters.sides import ONE_TEAM
from parl_apps.envs.adapters.team import Team
from parl_apps.envs.settings import GameSettings


class _OneKind(Team):
    """All agents share one network. Where their actions are continuous, ids in what they see part them."""

    def __init__(
        self, game: str, agents: Sequence[Any], observations: Sequence[Any], actions: Sequence[Any]
    ) -> None:
        super().__init__(game, agents, observations, actions)
        self.kind_N = ()
        sizes = {reader.size for reader in self._readers}
        if self.bounds is not None and (self._rescales or len(sizes) > 1):
            self.blank_NO = np.hstack([self.blank_NO, np.eye(len(agents), dtype=np.float32)])


class _FirstLayout(Constructor):
    """One team of one kind, with neither `get_state()` nor a likely step limit looked for."""

    team_class = _OneKind
    state_methods = ()
    likely_limits = ()
    default_sides = ONE_TEAM


def constructor_for(name: str, title: str, build: Callable[..., Any], game: GameSettings) -> Constructor:
    return (_FirstLayout if game.facts.input_layout == 1 else Constructor)(name, title, build, game)
