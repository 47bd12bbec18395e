"""Lets a script written for PARL keep its plain `import parl`, though PARL is bundled and not installed."""

import importlib
import sys
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType

_BACKEND = "parl_apps.runtime.backend"


class _BundledParl(MetaPathFinder, Loader):
    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name == "parl" and _BACKEND not in sys.modules else None

    def exec_module(self, module: ModuleType) -> None:
        """The importer is given whatever stands in `sys.modules` afterwards."""
        del sys.modules["parl"]
        importlib.import_module(_BACKEND)


def offer_parl() -> None:
    """Nothing is loaded until it is asked for, and a PARL that is installed comes first."""
    sys.meta_path.append(_BundledParl())
