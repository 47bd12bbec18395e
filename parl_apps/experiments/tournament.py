"""`tournament` as one call: each entrant against each other, on one map."""

import logging
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from parl_apps.config import trust
from parl_apps.envs.battle.battles import Battles
from parl_apps.envs.battle.opponents.contract import Commander
from parl_apps.envs.contract import Array, Seeds
from parl_apps.envs.opponents import ARMIES, names_in
from parl_apps.envs.settings import GameSettings
from parl_apps.errors import UserError
from parl_apps.experiments.tournament_settings import TournamentSettings
from parl_apps.policies.evaluate import Progress, interval_95
from parl_apps.policies.opponents import Misfit, commanders
from parl_apps.report.ratings import ratings
from parl_apps.rollout.seeds import Purpose, draw_seeds
from parl_apps.runs.files import FORMAT_VERSION, write_all
from parl_apps.runs.folder import check_output_is_free, new_folder

MAX_ENTRANTS = 32
_SLOTS = 128
_OUTCOMES = {"wins": "win_rate", "draws": "draw_rate", "losses": "loss_rate"}
_log = logging.getLogger(__name__)


class _Player(NamedTuple):
    """An entrant, as one army."""

    name: str
    pool: Sequence[Commander]
    """One is drawn for each battle."""


def _enter(name: str, game: GameSettings, battles: Battles) -> dict[int, _Player]:
    """By army, wherever it fits."""
    players: dict[int, _Player] = {}
    reason = ""
    game = game.model_copy(update={"opponent": (name,)})
    for army in (1, 0):
        try:
            pool = [each for each, _ in commanders(game, battles, army)]
        except UserError as error:
            reason = error.args[-1]
            if not battles.is_even and (army or players):
                continue
            if isinstance(error, Misfit):
                entrant, env, _ = error.args
                mend = "Leave it out, or choose another --env"
                raise UserError(f"{entrant} fits neither army of {env}: {reason}. {mend}") from None
            raise
        players[army] = _Player(pool[0].name if len(pool) == 1 else name.lower(), pool)
    if len(players) == 1:
        ((army, player),) = players.items()
        _log.info("%s fits only the %s of this map, and plays those: %s", player.name, ARMIES[army], reason)
    return players


def _play(battles: Battles, players: Sequence[_Player], seed_R: Seeds, rng: np.random.Generator) -> Array:
    """Each battle's place among the first army's `_OUTCOMES`. There are no more seeds than slots."""
    n_envs = len(battles.battles_E)
    drawn_2E = [rng.integers(len(player.pool), size=n_envs) for player in players]
    by_agents_2E = [
        np.array([each.by_agents for each in player.pool])[drawn_E]
        for player, drawn_E in zip(players, drawn_2E, strict=True)
    ]
    battles.reset(np.arange(n_envs) < len(seed_R), np.resize(seed_R, n_envs), np.transpose(by_agents_2E))
    at_work = [
        (
            each,
            army,
            drawn_2E[army] == number,
            np.zeros((n_envs, spec.n_agents, each.memory_size), np.float32),
        )
        for army, spec in enumerate(battles.specs)
        for number, each in enumerate(players[army].pool)
    ]
    while (live_E := battles.live_E).any():
        for commander, army, its_own_E, memory_ENM in at_work:
            if (chosen_E := live_E & its_own_E).any():
                commander.command(battles, army, chosen_E, memory_ENM)
        battles.advance()
    won_R2 = battles.battles_E["won"][: len(seed_R)].astype(int)
    return 1 - won_R2[:, 0] + won_R2[:, 1]


def _match(battles: Battles, players: Sequence[_Player], options: TournamentSettings) -> Iterator[Array]:
    """Outcomes, a batch at a time. The battles are this pair's own, so no other entrant changes them."""
    # A built object's name ends in a token, which is another in each process.
    names = (player.name.partition("#")[0].encode(errors="backslashreplace") for player in players)
    rng = np.random.default_rng((options.seed, *map(zlib.crc32, names)))
    seed_R, n_envs = draw_seeds(Purpose.SCORING, options.episodes, rng), len(battles.battles_E)
    for start in range(0, len(seed_R), n_envs):
        yield _play(battles, players, seed_R[start : start + n_envs], rng)


def _row(pair: tuple[str, str], count_3: Array) -> dict[str, Any]:
    row: dict[str, Any] = {"entrant": pair[0], "opponent": pair[1], "battles": int(count_3.sum())}
    for (outcome, rate), count in zip(_OUTCOMES.items(), count_3.tolist(), strict=True):
        ends = interval_95(np.arange(row["battles"]) < count, is_rate=True) or []
        interval = [round(end, 12) for end in ends]  # or no wins would have a lower end just above 0
        row |= {outcome: count, rate: count / row["battles"], f"{rate}_ci95": interval}
    return row


def _ratings(table: Sequence[dict[str, Any]], is_even: bool) -> list[dict[str, Any]]:
    """On an uneven map an army is a part of the strength, so an entrant has a rating for each."""
    armies = ("both", "both") if is_even else ARMIES
    pairs = [((row["entrant"], armies[0]), (row["opponent"], armies[1])) for row in table]
    players = sorted({player for pair in pairs for player in pair})
    points_PP = np.zeros((len(players), len(players)))
    for row, pair in zip(table, pairs, strict=True):
        one, other = map(players.index, pair)
        points_PP[one, other] = row["wins"] + row["draws"] / 2
        points_PP[other, one] = row["losses"] + row["draws"] / 2
    rated = zip(players, *(each.tolist() for each in ratings(points_PP)), strict=True)
    rows = [
        {"entrant": name, "army": army, "rating": rating, "rating_ci95": [rating - half, rating + half]}
        for (name, army), rating, half in rated
    ]
    return sorted(rows, key=lambda row: (row["army"], -row["rating"]))


def _pairs(names: Sequence[str], game: GameSettings, battles: Battles) -> list[tuple[_Player, _Player]]:
    if not 2 <= len(names) <= MAX_ENTRANTS:
        raise UserError(f"a tournament takes from 2 to {MAX_ENTRANTS} entrants, but got {len(names)}")
    entrants = [_enter(name, game, battles) for name in names]
    ((name, count),) = Counter(next(iter(each.values())).name for each in entrants).most_common(1)
    if count > 1:
        raise UserError(f"{name} is entered {count} times; name each entrant once")
    sides = [[each[army] for each in entrants if army in each] for army in range(2)]
    for army, side in zip(ARMIES, sides, strict=True):
        if not side:
            raise UserError(f"no entrant fits the {army} of {game.env}; add one that does, such as stock")
    # Against itself, an entrant tells something only if the armies differ.
    return [pair for pair in product(*sides) if not battles.is_even or pair[0].name != pair[1].name]  # type: ignore[misc]


@trust.takes_trust_code
def tournament(
    entrants: Sequence[Any],
    output: str | Path | None = None,
    *,
    progress: Progress | None = None,
    **settings: Any,
) -> dict[str, Any]:
    """Play each against each. Entrants are whatever `opponent` takes; settings are the command's flags.

    Returns what `tournament.json` holds, with its folder under `folder`: `output`, or else one under `logs/`.
    """
    options = TournamentSettings.parse(settings)
    game, folder = options.game(), None if output is None else Path(output).expanduser()
    check_output_is_free(folder)
    battles = Battles(game, min(options.episodes, _SLOTS))
    names = names_in(entrants)
    if not all(isinstance(name, str) and name for name in names):
        raise UserError("an entrant is a name, a path or a class, as --opponent takes them")
    pairs = _pairs(names, game, battles)
    counts: dict[tuple[str, str], Array] = {}
    for first, second in pairs:
        count_3 = counts[first.name, second.name] = np.zeros(3, int)
        for outcome_R in _match(battles, (first, second), options):
            count_3 += np.bincount(outcome_R, minlength=3)
            if progress:
                progress(
                    (len(counts) - 1) * options.episodes + count_3.sum(),
                    len(pairs) * options.episodes,
                    "battles",
                )
    matches = table = [_row(pair, count_3) for pair, count_3 in counts.items()]
    if battles.is_even:
        table = [_row(pair, count_3 + counts[pair[1], pair[0]][::-1]) for pair, count_3 in counts.items()]
    spec = battles.specs[0]
    result = {
        "format_version": FORMAT_VERSION,
        "env": spec.name,
        "game": spec.title,
        "rules_version": spec.rules_version,
        "max_episode_steps": spec.max_steps,
        "episodes": options.episodes,
        "seed": options.seed,
        "is_even": battles.is_even,
        "ratings": _ratings(table, battles.is_even),
        "table": table,
        "matches": matches,
    }
    from parl_apps.report.tournament import files  # matplotlib and pandas take a second to load

    contents, folder = files(result), new_folder(folder, f"tournament-{Path(battles.map_name).stem}")
    write_all({folder / name: content for name, content in contents.items()})
    return {**result, "folder": str(folder)}
