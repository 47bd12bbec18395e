"""One HTML file that needs no other. All text is escaped here, and nothing else writes markup."""

import base64
from collections.abc import Mapping, Sequence
from html import escape

from parl_apps import __version__
from parl_apps.report.formats import Lines

_PROSE_COLUMNS = ("run", "certified", "certificate")
_HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="generator" content="parl-apps VERSION">
<link rel="icon" href="data:,">
<title>parl-apps report</title>
<style>
body { font: 15px/1.5 system-ui, sans-serif; color: #1c2530; background: #fff; max-width: 66rem;
       margin: 2rem auto; padding: 0 1rem; overflow-wrap: break-word; }
h2 { margin: 2.5rem 0 0; padding-top: 1rem; border-top: 2px solid #d5dbe1; }
h3 { margin: 1.5rem 0 .3rem; font-size: 1rem; }
p, figcaption { color: #55606c; margin: .3rem 0; }
a { color: #0072b2; }
.table { overflow-x: auto; }
table { border-collapse: collapse; font-size: 14px; font-variant-numeric: tabular-nums; }
th, td { padding: .3rem 1.2rem .3rem 0; text-align: left; border-bottom: 1px solid #e3e7eb; }
th { border-color: #55606c; vertical-align: bottom; }
td { white-space: nowrap; vertical-align: top; }
td.prose { white-space: normal; overflow-wrap: anywhere; min-width: 9rem; }
.figures { display: flex; flex-wrap: wrap; gap: 0 2rem; margin-top: 1.2rem; }
figure { margin: 0; width: 31rem; max-width: 100%; }
.wide figure { width: 100%; }
img { width: 100%; }
figcaption { font-size: 12px; text-align: center; }
.warnings { background: #fff6e0; border-left: 4px solid #e69f00; padding: .6rem 1rem .6rem 2rem; }
</style>
<h1>parl-apps report</h1>
""".replace("VERSION", __version__)


def _tag(name: str, text: str, attributes: str = "") -> str:
    return f"<{name}{attributes}>{escape(text)}</{name}>"


class Page:
    def __init__(self) -> None:
        self._parts: list[str] = []
        self._links: list[str] = []

    def section(self, title: str, text: str) -> None:
        anchor = f"section-{len(self._links) + 1}"
        self._links.append("<li>" + _tag("a", title, f' href="#{anchor}"') + "</li>")
        self._parts += [_tag("h2", title, f' id="{anchor}"'), _tag("p", text)]

    def note(self, text: str, title: str | None = None) -> None:
        self._parts += [_tag("h3", title) if title else "", _tag("p", text)]

    def table(self, title: str, cells: Lines) -> None:
        headings, *rows = cells
        classes = [' class="prose"' if heading in _PROSE_COLUMNS else "" for heading in headings]
        lines = ["".join(_tag("th", heading) for heading in headings)]
        lines += ["".join(_tag("td", *cell) for cell in zip(row, classes, strict=True)) for row in rows]
        body = "\n".join(f"<tr>{line}</tr>" for line in lines)
        self._parts += [_tag("h3", title), f'<div class="table"><table>\n{body}\n</table></div>']

    def figures(self, png_by_name: Mapping[str, bytes], wide: bool) -> None:
        shown = (
            f'<figure><img alt="{escape(name)}" src="data:image/png;base64,{base64.b64encode(png).decode()}">'
            f"{_tag('figcaption', f'{name}.pdf')}</figure>"
            for name, png in png_by_name.items()
        )
        self._parts.append(f'<div class="figures{" wide" * wide}">{"".join(shown)}</div>')

    def html(self, warnings: Sequence[str]) -> str:
        items = "".join(_tag("li", warning) for warning in warnings)
        box = f'<h3>Warnings</h3><ul class="warnings">{items}</ul>' if warnings else ""
        return "\n".join([_HEAD, f"<ul>{''.join(self._links)}</ul>", box, *self._parts, "</html>\n"])
