"""The stored figures of docs/data/, where they come from, and the tables of docs/results.md that show them.

python -m benchmarks.record    # writes the page's tables again from the stored figures
"""

import json
import platform
import re
import shutil
import subprocess
from pathlib import Path
from typing import Any

import psutil

from parl_apps.errors import UserError
from parl_apps.runs.files import whole_file, write_json

ROOT = Path(__file__).resolve().parents[1]
PAGE, DATA, IMAGES = (ROOT / "docs" / name for name in ("results.md", "data", "images"))
ORIGIN_FILE = "origin.json"
_SOURCE = ("--", ".", ":!docs", ":!*.md")
"""Storing figures changes the manual, so the manual is no part of what was measured."""
_PLACE = re.compile(r"^<!-- table: (\S+) -->\n.*?^<!-- end of table -->$", re.DOTALL | re.MULTILINE)

Rows = list[dict[str, Any]]
"""Each row's cells, as they are shown, by their columns' titles."""
Record = dict[str, Any]
"""A benchmark's command, seeds, origin and tables."""


def _git(*arguments: str) -> str:
    done = subprocess.run(["git", *arguments], cwd=ROOT, capture_output=True, text=True, check=False)
    if done.returncode:
        raise UserError(f"figures are stored with their commit, but git says: {done.stderr.strip()}")
    return done.stdout.strip()


def _processor() -> str:
    info = Path("/proc/cpuinfo")
    named = re.search(r"^model name\s*: (.+)", info.read_text() if info.exists() else "", re.MULTILINE)
    return " ".join(named[1].split()) if named else platform.machine()


def origin(commit: str | None = None) -> dict[str, Any]:
    """This machine, and the given commit or else the last one that changed the source."""
    if not commit and (changes := _git("status", "--porcelain", *_SOURCE)):
        raise UserError(f"the source differs from its commit; commit or undo these changes first:\n{changes}")
    return {
        "commit": _git("log", "-1", "--format=%H", *([commit, "--"] if commit else _SOURCE))[:10],
        "processor": _processor(),
        "cores": len(psutil.Process().cpu_affinity()),
    }


def claim(folder: Path, now: dict[str, Any]) -> None:
    """Marks an empty folder with its origin, and refuses one that has another."""
    if (mark := folder / ORIGIN_FILE).exists():
        for name, then in json.loads(mark.read_bytes()).items():
            if then != now[name]:
                raise UserError(f"{folder} was begun with {name} {then}, not {now[name]}; use a new folder")
    elif folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise UserError(f"{folder} holds work of an unknown commit; use a new folder")
    else:
        folder.mkdir(parents=True, exist_ok=True)
        write_json(mark, now)


def markdown(rows: Rows) -> str:
    titles = list(dict.fromkeys(title for row in rows for title in row))
    head, *body = [titles, *([str(row.get(title, "")) for title in titles] for row in rows)]
    return "\n".join([f"| {' | '.join(head)} |", "|---" * len(head) + "|", *map(_line, body)])


def _line(cells: list[str]) -> str:
    return "|" + "".join(f" {cell} |" if cell else " |" for cell in cells)


def _label(record: Record) -> str:
    seeds = record["seeds"]
    with_seeds = f", with seed{'s' * (len(seeds) > 1)} {', '.join(map(str, seeds))}" if seeds else ""
    cores = f"{record['cores']} core{'s' * (record['cores'] > 1)}"
    where = f"Measured at commit {record['commit']}, on {cores} of {record['processor']}."
    return f"*From `{record['command']}`{with_seeds}. {where}*"


def stored() -> dict[str, Record]:
    return {path.stem: json.loads(path.read_bytes()) for path in sorted(DATA.glob("*.json"))}


def page_for(records: dict[str, Record]) -> str:
    """The page, with each table in the place that bears its name."""
    text = PAGE.read_text(encoding="utf-8")
    shown = {
        name: f"<!-- table: {name} -->\n\n{markdown(rows)}\n\n{_label(record)}\n\n<!-- end of table -->"
        for record in records.values()
        for name, rows in record["tables"].items()
    }
    if unmatched := set(shown) ^ set(_PLACE.findall(text)):
        raise UserError(f"these tables need both figures and a place in {PAGE.name}: {sorted(unmatched)}")
    return _PLACE.sub(lambda place: shown[place[1]], text)


def _write_page(text: str) -> None:
    with whole_file(PAGE) as file:
        file.write(text.encode())


def store(name: str, record: Record, folder: Path | None) -> None:
    """With the pictures that the benchmark left in its folder."""
    text = page_for(stored() | {name: record})
    write_json(DATA / f"{name}.json", record)
    for picture in folder.glob("*.png") if folder else ():
        shutil.copyfile(picture, IMAGES / picture.name)
    _write_page(text)


if __name__ == "__main__":
    _write_page(page_for(stored()))
