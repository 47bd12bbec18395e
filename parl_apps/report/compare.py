"""`report` as one call: runs in, a folder of tables and figures out."""

import logging
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator

from parl_apps.config import trust
from parl_apps.errors import RunError, UserError
from parl_apps.policies import zoo
from parl_apps.policies.evaluate import Progress, score
from parl_apps.policies.load import open_policy
from parl_apps.report import rules
from parl_apps.report.games import ZOO, Game, suites
from parl_apps.report.groups import group_runs
from parl_apps.report.records import find_runs
from parl_apps.report.run import Policy, Run, Warn
from parl_apps.runs.files import write_all
from parl_apps.runs.folder import check_output_is_free, new_folder
from parl_apps.settings import PositiveCount, Settings, spelled_as_field

# The simulators, Gymnasium's own games and the particle games. Any other may be slow or start a program.
_PLAYED_UNASKED = re.compile(r"battle:.*|tennis|paddle|gym:[^:/]*|pettingzoo:mpe2\..*")
MAX_LABEL_LENGTH = 200
_EPISODES = 32
_log = logging.getLogger(__name__)


def _as_logged(measure: str) -> str:
    name = spelled_as_field(measure)
    return f"mean_{name}" if name in ("return", "length", "score") else name


class ReportSettings(Settings):
    by: tuple[str, ...] = ()
    """Name these settings in every label, as in --by lr batch_size."""
    pool: tuple[str, ...] = ()
    """Average runs although they differ in these settings. Otherwise only their seeds may differ."""
    measure: Annotated[str, AfterValidator(_as_logged)] | None = None
    """What to compare by, such as return or win_rate; by default each game's own headline."""
    baselines: Literal["auto", "all", "none"] = "auto"
    """Where to play the baselines (random, heuristic and the zoo): auto starts no outside game, all does."""
    rank_by: Literal["auto", "best", "last"] = "auto"
    """The policy by which algorithms are ranked: auto takes the best, unless some run has only its last."""
    up_to: PositiveCount | None = None
    """Compare the runs at this many steps, or updates on a dataset, as if they had ended there."""
    focus: str | None = None
    """Set this algorithm against each of the others in the probability of improvement."""
    folders: bool = False
    """Sort the figures into figures/ and the LaTeX tables into latex/, as a sweep does."""


def _check_trust(game: Game) -> None:
    trust.check(game.all_runs[0].name, trust.in_game(game.options))


def _baselines_of(game: Game) -> dict[str, str]:
    """Against another opponent, the zoo shows what training on the stock AI is worth there."""
    name = game.options["env"].removeprefix("battle:")
    has_team = game.against and not game.side and "army" not in game.options and zoo.find_team(name)
    return {"random": "random", "heuristic": "heuristic"} | ({ZOO: zoo.PREFIX + name} if has_team else {})


def _play_baselines(game: Game, warn: Warn) -> None:
    episodes = max(run.settings.get("final_episodes", _EPISODES) for run in game.all_runs)
    options = {**game.options, "no_graphics": game.all_runs[0].settings["no_graphics"]}
    for name, policy in _baselines_of(game).items():
        try:
            _check_trust(game)
            game.baselines[name] = score(open_policy(policy, options), episodes, 0, game.noise)
        except (UserError, RunError) as error:
            # Once `random` has played, the only mistake left is to ask for a heuristic where there is none.
            if name != "heuristic" or isinstance(error, RunError):
                warn(f"{game.name} has no {name} baseline: {error}")
            return


def _ranking_policy(runs: Sequence[Run], wanted: str) -> Policy:
    """Our best against their last would flatter us."""
    lacking = next((run for run in runs if run.summary and "final" not in run.summary), None)
    if lacking and wanted == "best":
        raise UserError(f"{lacking.name} has no score of a best policy here; drop --rank-by best")
    return "last" if lacking or wanted == "last" else "best"


def _warn_of_mixed_rules(games: list[Game], warn: Warn) -> None:
    of_runs = {version for game in games for version in game.rules_versions}
    of_baselines = [played.get("rules_version") for game in games for played in game.baselines.values()]
    if len(versions := of_runs | {version for version in of_baselines if version is not None}) > 1:
        warn(
            f"these scores come from versions {rules.listed(versions)} of the battle simulator's rules, and "
            f"do not compare: the runs were trained under {rules.listed(of_runs)}, and baselines are always "
            "played under the newest. The table of runs gives each run's version"
        )


def _checked_names(names: Iterable[object]) -> list[str]:
    names = [" ".join(str(name).split()) for name in names]
    if not all(0 < len(name) <= MAX_LABEL_LENGTH for name in names):
        raise UserError(f"a label takes from 1 to {MAX_LABEL_LENGTH} characters")
    return names


def _focus_in(games: Sequence[Game], wanted: str | None) -> str | None:
    """A label in any case; QMIX also stands for `QMIX (tuned)` where it can be no other."""
    if wanted is None:
        return None
    names = list(dict.fromkeys(name for game in games for name in game.counted))
    for spelled in (str, str.casefold, lambda name: re.sub(r" \(.*?\)", "", name).casefold()):
        if len(found := [name for name in names if spelled(name) == spelled(wanted.strip())]) == 1:
            return found[0]
    raise UserError(
        f"--focus takes one of the algorithms that have finished ({'; '.join(names)}), not {wanted!r}"
    )


def report_files(
    sources: Sequence[str | Path],
    options: ReportSettings,
    progress: Progress | None = None,
    labels: Sequence[str] = (),
    rename: Mapping[str, str] | None = None,
) -> dict[str, bytes]:
    """Each file of the report, by its path in the report's folder."""
    warnings: list[str] = []

    def warn(message: str) -> None:
        warnings.append(message)
        _log.warning("%s", message)

    runs = [run.up_to(options.up_to) if options.up_to else run for run in find_runs(sources, warn, labels)]
    policy = _ranking_policy(runs, options.rank_by)
    games = group_runs(runs, options.by, warn, rename, options.pool, options.measure)
    focus = _focus_in(games, options.focus)
    from parl_apps.report.contents import Contents  # matplotlib and pandas take a second to load
    from parl_apps.report.figures import lacks_letters
    from parl_apps.report.formats import needs_unicode

    names = {name: None for game in games for name in (game.title, *game.runs)}
    for name in filter(needs_unicode, names):
        warn(f"pdfLaTeX prints code points for letters of {name!r}; use XeLaTeX and a font that has them")
    for name in filter(lacks_letters, names):
        warn(f"the figures' fonts lack letters of {name!r}; install Noto Sans CJK, or choose another label")
    for done, game in enumerate(games):
        if progress:
            progress(done, 2 * len(games), game.name)
        if options.baselines == "all":  # Where nobody asked for them, they are only left out.
            _check_trust(game)
        unasked = _PLAYED_UNASKED.fullmatch(game.options["env"])
        if options.baselines == "all" or (options.baselines == "auto" and unasked):
            _play_baselines(game, warn)
        elif options.baselines == "auto" and any(run.task for run in game.all_runs):
            warn(f"{game.name} has no baselines, as that would start the game; `--baselines all` plays them")
    contents = Contents(games, policy, focus, options.folders)
    for done, game in enumerate(games, len(games)):
        if progress:
            progress(done, 2 * len(games), game.name)
        scores = contents.add_game(game)
    for suite in suites(games, policy):
        contents.add_suite(suite, warn)
    _warn_of_mixed_rules(games, warn)
    _log.info("%s", scores if len(games) == 1 and not options.folders else contents.overview())
    return contents.finish(warnings)


@trust.takes_trust_code
def report(
    runs: str | Path | Iterable[str | Path],
    output: str | Path | None = None,
    *,
    labels: str | Sequence[str] = (),
    rename: Mapping[str, str] | None = None,
    progress: Progress | None = None,
    **settings: Any,
) -> Path:
    """Compare run folders, ours or sacred's, or folders of them. Settings are the flags of `report`.

    `labels` names the runs of each folder given; `rename` maps an algorithm's or a game's name to another.
    Returns the new folder, which holds `report.html`: `output`, or else one under `logs/`.
    """
    options = ReportSettings.parse(settings)
    folder = None if output is None else Path(output).expanduser()
    check_output_is_free(folder)
    sources = [runs] if isinstance(runs, (str, Path)) else list(runs)
    labels = _checked_names([labels] if isinstance(labels, str) else labels)
    if labels and len(labels) != len(sources):
        raise UserError(f"--labels takes one for each of the {len(sources)} folder(s), but got {len(labels)}")
    rename = dict(zip(rename, _checked_names(rename.values()), strict=True)) if rename else None
    files, was_there = report_files(sources, options, progress, labels, rename), folder and folder.exists()
    folder = new_folder(folder, "report")
    if not was_there:
        folder.rmdir()  # `write_all` takes back the folders that it made itself
    write_all({folder / name: content for name, content in files.items()})
    return folder
