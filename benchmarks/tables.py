"""What the benchmarks of docs/results.md share: each makes its parser here, and gives `run` its measure."""

import argparse
import shlex
import sys
import time
from collections.abc import Callable, Iterable
from pathlib import Path

from benchmarks import record
from parl_apps.errors import UserError

Tables = dict[str, record.Rows]
"""By the names of their places in the page."""


def place(text: str) -> Path:
    """A link is not followed, since a virtual environment's Python is one."""
    if not Path(text).exists():
        raise argparse.ArgumentTypeError(f"{text} does not exist")
    return Path(text).absolute()


def new_parser(about: str | None, *, folder: bool = False) -> argparse.ArgumentParser:
    """Give it a `seed` or `seeds`, as a flag or as a default."""
    parser = argparse.ArgumentParser(description=about, formatter_class=argparse.RawTextHelpFormatter)
    if folder:
        about_folder = "keeps the work, so that the command goes on where it stopped"
        parser.add_argument("folder", type=lambda text: Path(text).resolve(), help=about_folder)
    parser.add_argument("--store", action="store_true", help="write the tables into the manual")
    if folder:
        parser.add_argument("--commit", help="with --store: the commit that did all the work in the folder")
    return parser


def cpu_seconds(work: Callable[[], object]) -> float:
    started = time.process_time()
    work()
    return time.process_time() - started


def span(values: Iterable[float], form: str) -> str:
    least, *rest = (form.format(value) for value in sorted(values))
    return f"{least} to {rest[-1]}" if rest and rest[-1] != least else least


def _command(parser: argparse.ArgumentParser, args: argparse.Namespace, module: str) -> str:
    """With no path of this machine."""
    words = ["python", "-m", module]
    for name, value in vars(args).items():
        if name == "folder":
            words.append("FOLDER")
        elif name not in ("store", "commit", "seed", "seeds") and value != parser.get_default(name):
            values = [] if value is True else value if isinstance(value, list) else [value]
            words += [f"--{name.replace('_', '-')}", *("PATH" if isinstance(v, Path) else v for v in values)]
    return shlex.join(map(str, words))


def run(parser: argparse.ArgumentParser, measure: Callable[[argparse.Namespace], Tables]) -> None:
    args, module = parser.parse_args(), sys.modules["__main__"].__spec__.name
    folder, commit = vars(args).get("folder"), vars(args).get("commit")
    try:
        origin = record.origin(commit) if args.store else {}
        if origin and folder and (not commit or (folder / record.ORIGIN_FILE).exists()):
            record.claim(folder, origin)
        elif folder and (folder / record.ORIGIN_FILE).exists():
            record.claim(folder, record.origin())
        tables = measure(args)
        print(*map(record.markdown, tables.values()), sep="\n\n", flush=True)
        if args.store:
            if record.origin(commit) != origin:
                raise UserError("the source changed while it was measured; measure it again")
            how = {"command": _command(parser, args, module), "seeds": vars(args).get("seeds") or [args.seed]}
            record.store(module.rpartition(".")[2], {**how, **origin, "tables": tables}, folder)
    except UserError as error:
        parser.exit(2, f"error: {error}\n")
