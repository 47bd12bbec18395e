"""`report.html`, which needs no other file. Only the template writes markup, and it escapes all text."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import jinja2

from parl_apps import __version__
from parl_apps.report.formats import Best
from parl_apps.report.statistics import BOOTSTRAP_DRAWS


@dataclass
class Section:
    title: str
    about: str
    parts: list[dict[str, Any]] = field(default_factory=list)
    """Each is a `heading` with a table's `lines`, or PNG `pictures` by name, or a `note`."""


def as_html(sections: Sequence[Section], warnings: Sequence[str]) -> str:
    loader = jinja2.PackageLoader("parl_apps.report", ".")
    templates = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    templates.filters["base64"] = lambda content: base64.b64encode(content).decode()
    templates.tests["best"] = lambda cell: isinstance(cell, Best)
    return templates.get_template("page.html").render(
        sections=sections, warnings=warnings, version=__version__, draws=f"{BOOTSTRAP_DRAWS:,}"
    )
