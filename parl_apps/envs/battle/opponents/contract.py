"""Who plays an army."""

from typing import Protocol

from parl_apps.envs.battle.battles import Battles
from parl_apps.envs.contract import Flags, Floats


class Commander(Protocol):
    """One that keeps anything outside its memory sets `hides_state`, and so relives a restored battle."""

    @property
    def name(self) -> str: ...

    @property
    def by_agents(self) -> bool:
        """Whether its units are agents, which take SMAC's actions. Otherwise they take orders."""

    @property
    def memory_size(self) -> int:
        """Floats that it keeps for each of its units. The caller zeroes them when an episode starts."""

    def command(self, battles: Battles, army: int, chosen_E: Flags, memory_ENM: Floats) -> None:
        """Before a step: write the army's actions or orders, and its memory, in the chosen slots alone."""


class Stock:
    """The game's own AI, which only follows the map's opening order."""

    name, by_agents, memory_size = "stock", False, 0

    def command(self, battles: Battles, army: int, chosen_E: Flags, memory_ENM: Floats) -> None:
        """It gives no orders."""
