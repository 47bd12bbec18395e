"""`report` as one call: runs in, a folder of tables and figures out."""

import logging
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal

from parl_apps.errors import RunError, UserError
from parl_apps.policies.evaluate import Progress, score
from parl_apps.policies.recipe import open_policy
from parl_apps.report.groups import Game, group_runs, suites
from parl_apps.report.records import Warn, find_runs
from parl_apps.runs.files import whole_file
from parl_apps.runs.folder import check_output_is_free, new_folder
from parl_apps.settings import Settings

# The simulators, Gymnasium's own games and the particle games. Any other may be slow or start a program.
_PLAYED_UNASKED = re.compile(r"battle:.*|tennis|paddle|gym:[^:/]*|pettingzoo:mpe2\..*")
_log = logging.getLogger(__name__)


class ReportSettings(Settings):
    by: tuple[str, ...] = ()
    """Keep runs apart by these settings too, as in --by lr batch_size."""
    baselines: Literal["auto", "all", "none"] = "auto"
    """Where to play the random and heuristic baselines: auto starts no outside game, all does."""


def _play_baselines(game: Game, warn: Warn) -> None:
    runs = [run for group in game.runs.values() for run in group]
    episodes = max(run.settings["final_episodes"] for run in runs)
    options = {**game.options, "no_graphics": runs[0].settings["no_graphics"]}
    for name in ("random", "heuristic"):
        try:
            game.baselines[name] = score(open_policy(name, options), episodes, seed=0)
        except (UserError, RunError) as error:
            # Once `random` has played, the only mistake left is to ask for a heuristic where there is none.
            if name == "random" or isinstance(error, RunError):
                warn(f"{game.name} has no {name} baseline: {error}")
            return


def report(
    runs: str | Path | Iterable[str | Path],
    output: str | Path | None = None,
    *,
    progress: Progress | None = None,
    **settings: Any,
) -> Path:
    """Compare run folders, or folders of them. Settings are the flags of `report`.

    Returns the new folder, which holds `report.html`: `output`, or else one under `logs/`.
    """
    options, warnings = ReportSettings.parse(settings), []
    folder = None if output is None else Path(output).expanduser()
    check_output_is_free(folder)

    def warn(message: str) -> None:
        warnings.append(message)
        _log.warning("%s", message)

    sources = [runs] if isinstance(runs, (str, Path)) else list(runs)
    games = group_runs(find_runs(sources, warn), options.by, warn)
    from parl_apps.report.contents import Contents  # matplotlib takes a second to load
    from parl_apps.report.figures import looks_for

    contents = Contents(looks_for(games))
    for done, game in enumerate(games):
        if progress:
            progress(done, len(games), game.name)
        unasked = _PLAYED_UNASKED.fullmatch(game.options["env"])
        if options.baselines == "all" or (options.baselines == "auto" and unasked):
            _play_baselines(game, warn)
        elif options.baselines == "auto":
            warn(f"{game.name} has no baselines, as that would start the game; `--baselines all` plays them")
        _log.info("%s", contents.add_game(game))
    for suite in suites(games):
        contents.add_suite(suite, warn)

    files, folder = contents.finish(warnings), new_folder(folder, "report")
    for name, content in files.items():
        with whole_file(folder / name) as file:
            file.write(content)
    return folder
