"""From the names in `opponent` to a game in which they play the other army.

The battles' modules are imported where they are used, since they load Numba.
"""

from __future__ import annotations

from collections import Counter
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from parl_apps.envs.contract import BatchEnv
from parl_apps.envs.lookup import describe, make_env, maps_in, options_of
from parl_apps.envs.opponents import LEAGUE, OWN_PREFIX, RIVAL, STOCK, WITHOUT, label_of, networks
from parl_apps.envs.settings import Game, GameSettings
from parl_apps.errors import UserError, near_miss
from parl_apps.policies import own, zoo
from parl_apps.policies.load import BASELINES, PolicyRecipe
from parl_apps.policies.opponent_networks import hold_kept, hold_named, recipe_of
from parl_apps.rollout.episodes import NoisyPolicy
from parl_apps.runs.opponent_files import offered
from parl_apps.tasks.base.lookup import find_task

if TYPE_CHECKING:
    from parl_apps.envs.battle.battles import Battles
    from parl_apps.envs.battle.opponents.contract import Commander


class Misfit(UserError):
    """A network cannot play an army. Its arguments are its name, the game's name and the reason."""

    def __str__(self) -> str:
        return (
            "the opponent {} does not fit the other army of {}: {}. "
            "Choose another with --opponent, such as stock"
        ).format(*self.args)


def is_a_path(name: str) -> bool:
    """A built-in name comes before a file's, which is then written ./NAME."""
    from parl_apps.envs.battle.opponents.scripts import is_script

    is_a_word = name.lower() in (STOCK, RIVAL, LEAGUE, *BASELINES) or is_script(name)
    return not (is_a_word or zoo.is_zoo(name) or name.lower().startswith((OWN_PREFIX, WITHOUT)))


def canonical_opponent(name: str) -> str:
    """One spelling for each, which holds in any working directory."""
    if is_a_path(name):
        return str(Path(name).expanduser().absolute())
    if zoo.is_zoo(name):
        return zoo.PREFIX + zoo.team_file(name).stem
    return name if name.startswith(OWN_PREFIX) else name.lower()


def _read(name: str, game: GameSettings, army: int) -> str:
    """The checksum of the network that lies there now."""
    from parl_apps.envs.battle.battles import Battles
    from parl_apps.envs.battle.opponents.scripts import SCRIPT_NAMES

    if is_a_path(name) and not Path(name).expanduser().exists():
        words = (STOCK, *SCRIPT_NAMES, *BASELINES, LEAGUE, RIVAL)
        meant = near_miss(name, words)
        raise UserError(
            f"the opponent {name} does not exist"
            + (f"; did you mean {meant}? An" if meant else "; an")
            + " opponent is "
            f"{', '.join(words)}, a run folder, a weights file, zoo:MAP or python:MODULE:CLASS"
        )
    return hold_named(canonical_opponent(name), game, Battles(game.on(maps_in(game.env)[0]), 1).specs[army])


def is_unchanged(name: str, game: GameSettings, army: int) -> bool:
    """Whether a network is still where it was named, as it was then."""
    with suppress(UserError):
        return _read(name, game, army) == game.facts.opponents[name]
    return False


def _find_again(name: str, game: GameSettings, army: int) -> None:
    if (checksum := game.facts.opponents[name]) in networks:
        return
    if checksum in offered and offered[checksum].exists():
        hold_kept(offered[checksum])
    elif not is_unchanged(name, game, army):
        raise UserError(
            f"the opponent {name} has changed or gone, and no copy of it is here; name another with "
            f"--opponent, or the file opponent-{checksum}.safetensors if a run has kept it"
        )


def _settled(game: Game, army: int) -> Game:
    """Each name in its one spelling, and each network at hand, with its checksum among the facts."""
    if game.opponent == (STOCK,) and not game.facts.opponents:
        return game
    if "opponent" not in options_of(game.env) or game.plays_both_armies:
        return game.model_copy(update={"facts": game.facts.model_copy(update={"opponents": {}})})
    names, by_checksum = [], dict[str, str]()
    for given in game.opponent:
        if given == RIVAL:
            raise UserError(
                f"--opponent {RIVAL} gives both armies to one policy, so it goes with no other name"
            )
        name = given if given in game.facts.opponents else canonical_opponent(given)
        if name in game.facts.opponents:
            _find_again(name, game, army)
            name = by_checksum.setdefault(game.facts.opponents[name], name)
        elif is_a_path(name) or zoo.is_zoo(name):
            name = by_checksum.setdefault(_read(given, game, army), name)
        names.append(name)
    facts = game.facts.model_copy(update={"opponents": {name: each for each, name in by_checksum.items()}})
    return game.model_copy(update={"opponent": tuple(names), "facts": facts})


def _by_network(name: str, game: GameSettings, battles: Battles, army: int) -> Commander:
    from parl_apps.policies.commanders import ByPolicy, global_chance_kept

    checksum, spec, trained = game.facts.opponents[name], battles.specs[army], ""
    try:
        recipe, description = recipe_of(name, checksum, game, spec, army)
        trained = f"it was trained on {description.trained_on}, and " * bool(description.trained_on)
        if recipe.task and (misfit := find_task(recipe.task).misfit(spec)):
            raise UserError(f"{recipe.task} cannot play it: {misfit}")
        from parl_apps.nets.dense_kernels import LARGEST_THIN_MATRIX  # loads Paddle
        from parl_apps.runtime import backend  # noqa: F401

        with global_chance_kept():  # Building a network seeds Paddle.
            policy = recipe.build()
    except UserError as error:
        raise Misfit(name, spec.name, f"{trained}{error}") from None
    # Our own kernels take each row's sums in one order. A BLAS, or a user's layer, need not.
    by_our_kernels = not networks[checksum].code and all(
        each.task and max(array.size for array in each.weights.values()) <= LARGEST_THIN_MATRIX
        for each in recipe.members or [recipe]
    )
    label, sigma = label_of(name, game.facts.opponents), description.sigma
    return ByPolicy(label, NoisyPolicy(policy, sigma), in_batches=by_our_kernels and not sigma)


def _is_misplaced(name: str, battles: Battles, army: int) -> bool:
    """SMAC-Hard's scripts know the enemies' units and places, which only an even map gives the allies too."""
    return name.partition(":")[0] == "hard" and not (army or battles.is_even)


def _named(name: str, game: GameSettings, battles: Battles, army: int) -> list[Commander]:
    from parl_apps.envs.battle.opponents.contract import Stock
    from parl_apps.envs.battle.opponents.own_script import OwnScript, is_own_script
    from parl_apps.envs.battle.opponents.scripts import every_script, scripts_named
    from parl_apps.policies.commanders import ByChance, ByHeuristic, ByOwnPolicy

    if name in game.facts.opponents:
        return [_by_network(name, game, battles, army)]
    if name.startswith(OWN_PREFIX):
        code = own.find_code(name)
        is_script = is_own_script(getattr(code, "func", code))
        if not is_script and isinstance(code, type) and not hasattr(code, "act"):
            raise UserError(f"{name} has neither a script's command(battle) nor a policy's act(obs, mask)")
        return [OwnScript(name) if is_script else ByOwnPolicy(name, battles.specs[army])]
    if name == LEAGUE:
        fitting = [each for each in every_script(battles.map_name) if not _is_misplaced(each, battles, army)]
        return [_named(each, game, battles, army)[0] for each in (STOCK, "heuristic", *fitting)]
    if _is_misplaced(name, battles, army):
        raise UserError(
            f"{name} is written for the enemies of {battles.map_name}, and cannot play its allies"
        )
    if name in BASELINES:
        return [ByChance() if name == "random" else ByHeuristic()]
    return [Stock()] if name == STOCK else list(scripts_named(name, battles.map_name))


def _leave_out(name: str, found: dict[str, tuple[Commander, float]]) -> None:
    script = name.removeprefix(WITHOUT)
    if not (keys := [key for key in found if script in (key, key.partition(":")[0])]):
        among = ", ".join(sorted(commander.name for commander, _ in found.values())) or "none"
        raise UserError(f"{name} leaves nobody out; the opponents are {among}")
    for key in keys:
        del found[key]
    if not found:
        raise UserError(f"{name} leaves out the last opponent; keep one, or name another")


def commanders(game: GameSettings, battles: Battles, army: int) -> list[tuple[Commander, float]]:
    """Those that `game.opponent` names, for one army, each with its share of the episodes.

    They are in the order of their content, so that neither the names' order nor a path changes an episode.
    """
    if game.plays_both_armies:
        raise UserError(f"{RIVAL} is no policy; name the run in which the rivals were trained")
    game = _settled(game, army)
    found: dict[str, tuple[Commander, float]] = {}
    left_out = {name for name in game.opponent if name.startswith(WITHOUT)}
    for name, count in sorted(Counter(name for name in game.opponent if name not in left_out).items()):
        pool = _named(name, game, battles, army)
        for commander in pool:
            key = game.facts.opponents.get(name, commander.name)
            share = count / len(game.opponent) / len(pool)
            found[key] = commander, share + found.get(key, (None, 0))[1]
    for name in sorted(left_out, reverse=True):  # a pool's member before the pool
        _leave_out(name, found)
    return [found[key] for key in sorted(found)]


def open_game(game: GameSettings, n_envs: int, *, training: bool = False, drawing: bool = False) -> BatchEnv:
    """Any game, as `make_env` opens it, with its opponents. Only a network among them loads Paddle."""
    game = _settled(game, 1 - game.own_army)
    env = make_env(game, n_envs, training=training, drawing=drawing)
    if game.opponent not in ((STOCK,), (RIVAL,)):
        from parl_apps.envs.battle.env import BattleEnv

        assert isinstance(env, BattleEnv)
        env.face(*zip(*commanders(game, env.battles, 1 - env.army), strict=True))
    return env


def with_opponents(game: Game) -> Game:
    """The same game for good: each network is read and noted by its checksum. Any misfit is refused now."""
    game = _settled(game, 1 - game.own_army)
    if game.opponent != (STOCK,):
        for each in maps_in(game.env):
            open_game(game.on(each), 1).close()
    return game


def facing_opponents(recipe: PolicyRecipe) -> PolicyRecipe:
    """Call before a policy's game is played or stored. To act or to be exported, it needs no opponent."""
    if (game := with_opponents(recipe.game)) == recipe.game:
        return recipe
    settled = {"opponent": game.opponent, "facts": game.facts}
    settings = recipe.settings and recipe.settings.model_copy(update=settled)
    return replace(recipe, game=game, spec=describe(game), settings=settings)
