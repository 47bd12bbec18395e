"""Sorting runs into games, and within each into those that may be averaged."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import PurePath

from parl_apps.envs.opponents import RIVAL, identity_of, in_words, label_of
from parl_apps.envs.settings import GameSettings
from parl_apps.envs.several_maps import in_short
from parl_apps.errors import UserError, unknown_name
from parl_apps.report import variants
from parl_apps.report.games import ALGORITHMS, Game, measure_label
from parl_apps.report.records import some_of
from parl_apps.report.run import Run, Warn
from parl_apps.report.variants import COSMETIC, shown
from parl_apps.settings import spelled_as_field

_UNNAMED = ("env", "sides", "facts", "opponent")
_OF_THE_GAME = {"env_code": "code", "battle_rules": "rules"}
_RIVAL = in_words([RIVAL])


def _numbered(words: str, kind: str, content: str, known: dict[str, str]) -> str:
    """`known` gathers the words for each content. A later content of the same words gains a version."""
    n_earlier = sum(each.partition(f", {kind} version")[0] == words for each in known.values())
    return known.setdefault(content, words + f", {kind} version {n_earlier + 1}" * bool(n_earlier))


def _opponent_of(run: Run, known: dict[str, str]) -> str:
    """A moved file is the same opponent; edited code is not."""
    names, facts = run.settings["opponent"], run.settings["facts"]
    code = sorted((field, sums) for field, sums in facts["code"].items() if field.startswith("opponent "))
    content = shown([identity_of(names, facts["opponents"]), code])
    words = in_words([label_of(name, facts["opponents"]) for name in names])
    return _numbered(words, "opponent", content, known)


def _dataset_of(run: Run, known: dict[str, str]) -> str:
    """A moved file is the same dataset."""
    if not (data := run.settings["facts"].get("data")):
        return ""
    words = f", learned from {PurePath(run.settings['dataset']).name}"
    return _numbered(words, "dataset", data["sha256"], known)


def _game_of(run: Run, maps: dict[str, dict[str, str]], opponents: dict[str, str]) -> Game:
    """`maps` gathers, by the name of a map's file, the game of each content. A moved file is the same map."""
    options = {
        name: run.settings[name]
        for name, default in GameSettings(env="").model_dump(mode="json").items()
        if name not in COSMETIC and run.settings[name] != default
    }
    name = in_short(options["env"])
    if content := run.settings["facts"]["map_content"]:
        known = maps.setdefault(PurePath(name).name, {})
        n_earlier = sum(each.startswith(name) for each in known.values())
        name = known.setdefault(shown(content), name + f", map version {n_earlier + 1}" * bool(n_earlier))
        options["env"] = name.partition(", map version")[0]
    name += "".join(f", {key}={shown(value)}" for key, value in options.items() if key not in _UNNAMED)
    noise = run.settings["obs_noise"] if run.settings.get("test_with_noise") else 0.0
    game = Game(name, options, noise)
    if game.family == "battle":
        game.opponent = _opponent_of(run, opponents)
    return replace(game, name=name + game.against + f", under noise of {noise:g}" * bool(noise))


def _games_of(runs: Sequence[Run], pool: Collection[str], measure: str | None) -> dict[Run, list[Game]]:
    """Each run's, or where agents are rivals one for each side. Other code or rules make another game."""
    maps: dict[str, dict[str, str]] = {}
    opponents: dict[str, str] = {}
    datasets: dict[str, str] = {}
    alike: dict[str, dict[Run, Game]] = {}
    for run in runs:
        game = _game_of(run, maps, opponents)
        game.name += _dataset_of(run, datasets)
        alike.setdefault(game.name, {})[run] = replace(game, chosen_measure=measure)
    found = {}
    for group in alike.values():
        differing = variants.differences(list(group), pool)
        for place, (run, game) in enumerate(group.items()):
            for key, word in _OF_THE_GAME.items():
                game.name += f", {word} {differing[key][place]}" if key in differing else ""
            sides = [side[1] for column in run.columns if (side := re.fullmatch("eval_(.+)_return", column))]
            is_of_rivals = len(sides) > 1 and (
                len(game.options.get("sides", ())) > 1 or game.opponent == _RIVAL
            )
            found[run] = [game]
            if is_of_rivals and measure in (None, "mean_return"):
                found[run] = [
                    Game(
                        f"{game.name}, side {side}",
                        game.options,
                        game.noise,
                        side,
                        game.opponent,
                        chosen_measure=measure,
                    )
                    for side in sides
                ]
    return found


def _algorithm_of(run: Run, by: Sequence[str]) -> str:
    known = run.settings | variants.traits(run)
    return " ".join([run.label or run.method, *(f"{key}={shown(known[key])}" for key in by if key in known)])


def _stock_order(names: Iterable[str]) -> list[str]:
    rank = {name: place for place, name in enumerate(ALGORITHMS)}
    return sorted(set(names), key=lambda name: (rank.get(name.split()[0], len(rank)), name))


def _kept_apart(game: Game, pool: Collection[str], warn: Warn) -> dict[str, list[Run]]:
    """Its runs by algorithm, where those of one name differ in nothing but their seed."""
    apart: dict[str, list[Run]] = {}
    for name, runs in game.runs.items():
        judged = [variants.stand_in(run, runs) for run in runs]
        if not (differing := variants.differences(judged, {*pool, *_OF_THE_GAME})):
            apart.setdefault(name, []).extend(runs)
            continue
        listed = "; ".join(f"{key}: {some_of(list(dict.fromkeys(seen)))}" for key, seen in differing.items())
        warn(
            f"{name} on {game.name}: the runs differ in more than their seed ({listed}), so they are kept "
            f"apart; `report --pool {' '.join(differing)}` averages them all the same"
        )
        for run, suffix in zip(runs, variants.suffixes(differing), strict=True):
            apart.setdefault(name + suffix, []).append(run)
    return apart


def _runs_that_count(label: str, runs: Sequence[Run], warn: Warn) -> list[Run]:
    """Those that finished or diverged, and no seed twice."""
    if unfinished := [run for run in runs if not (run.summary or run.diverged)]:
        mend = (
            "they hold no summary.json, and `resume` finishes them"
            if unfinished[0].task
            else "`--up-to STEPS` counts those that got that far"
        )
        warn(
            f"{label}: {len(unfinished)} of {len(runs)} runs are unfinished and left out of the statistics "
            f"({some_of([run.name for run in unfinished])}); {mend}"
        )
    counted: list[Run] = []
    for run in (run for run in runs if run.summary or run.diverged):
        seed = run.settings["seed"]
        same_seed = [other for other in counted if other.settings["seed"] == seed]
        if twins := [other for other in same_seed if not variants.differences([run, other], ())]:
            warn(
                f"{label}: {run.name} repeats seed {seed} and the settings of {twins[0].name}; it is left out"
            )
            continue
        if same_seed:
            warn(
                f"{label}: {run.name} repeats seed {seed} of {same_seed[0].name}, so they are not independent"
            )
        counted.append(run)
    if diverged := [run.name for run in counted if run.diverged]:
        warn(
            f"{label}: {len(diverged)} of {len(counted)} runs diverged ({some_of(diverged)}). "
            "The scores are of the others alone, which flatters the algorithm"
        )
    return counted


def _count_runs(game: Game, by: Sequence[str], warn: Warn) -> None:
    if lacking := [run.name for run in game.all_runs if not run.has(game.measure)]:
        mend = "; choose another --measure" if game.chosen_measure else ", and its other runs nothing else"
        raise UserError(f"on {game.name}, {some_of(lacking)} logged no {measure_label(game.measure)}{mend}")
    for name, group in game.runs.items():
        ended = _runs_that_count(f"{name} on {game.name}", group, warn)
        game.diverged[name] = sum(run.diverged for run in ended)
        if finished := [run for run in ended if not run.diverged]:
            game.counted[name] = finished
    budgets = {name: max(run.settings[run.unit] for run in group) for name, group in game.counted.items()}
    if game.unit not in by and len(set(budgets.values())) > 1:
        listed = "; ".join(f"{name}: {steps:,}" for name, steps in budgets.items())
        warn(f"{game.name}: the algorithms were given unequal --{game.unit} ({listed})")


def _known_names(names: Iterable[str], runs: Sequence[Run]) -> list[str]:
    known = {name for run in runs for name in (*run.settings, *variants.traits(run))}
    names = list(map(spelled_as_field, names))
    if unknown := [name for name in names if name not in known]:
        raise unknown_name("setting", unknown[0], known)
    return names


def group_runs(
    runs: Sequence[Run],
    by: Sequence[str],
    warn: Warn,
    rename: Mapping[str, str] | None = None,
    pool: Sequence[str] = (),
    measure: str | None = None,
) -> list[Game]:
    """By game, then by algorithm and by its settings, but for those in `pool`. Labels keep their order."""
    by, pool, rename = _known_names(by, runs), _known_names(pool, runs), rename or {}
    if "opponent" in (*by, *pool):
        raise UserError(
            "each opponent makes another game, which is named for it and never pooled; leave it out"
        )
    names = {run: _algorithm_of(run, by) for run in runs}
    labelled = [name for run, name in names.items() if run.label]
    order = dict.fromkeys([*labelled, *_stock_order(names.values())])
    games: dict[str, Game] = {}
    by_seed = sorted(runs, key=lambda run: str(run.settings["seed"]).zfill(20))
    for run, its_games in _games_of(by_seed, pool, measure).items():
        for game in its_games:
            games.setdefault(game.name, game).runs.setdefault(names[run], []).append(run)
    valid = set(games)
    for game in games.values():
        game.label = rename.get(game.name)
        game.runs = {name: game.runs[name] for name in order if name in game.runs}
        apart, game.runs = _kept_apart(game, pool, warn), {}
        for name, group in apart.items():
            # A new name for QMIX also holds for `QMIX (tuned)` and for `QMIX (tuned) lr=0.01`.
            olds = [name, names[group[0]], names[group[0]].partition(" (")[0]]
            valid.update(olds)
            old = next((old for old in olds if old in rename), None)
            game.runs.setdefault(rename[old] + name.removeprefix(old) if old else name, []).extend(group)
        game.runs = _kept_apart(game, pool, warn)  # two may have been given one name
        _count_runs(game, by, warn)
    if unknown := [old for old in rename if old not in valid]:
        raise unknown_name("algorithm or game", unknown[0], sorted(valid))
    return [games[name] for name in sorted(games)]
