"""What `smac:` and `smacv2:` games share: checking the installation and opening a game per slot."""

import importlib
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from parl_apps.envs.adapters.slots import Slots
from parl_apps.envs.adapters.starcraft.game import StarCraftGame
from parl_apps.envs.adapters.starcraft.host import Scenario
from parl_apps.envs.adapters.starcraft.install import game_problem, install_command, package_problem
from parl_apps.envs.contract import Entities, EnvSpec
from parl_apps.envs.settings import GameSettings, own_rewards
from parl_apps.errors import UserError
from parl_apps.runtime.watchdog import patience

_IMPORT_SECONDS = 120


def _refuse(problem: str | None, name: str) -> None:
    if problem:
        raise UserError(f"{problem}. The built-in simulator needs none of this: --env battle:{name}")


def map_registry(package: str, name: str) -> dict[str, dict[str, Any]]:
    """The package's maps, once it is known to be the right package and to load."""
    _refuse(package_problem(package), name)
    try:
        with patience(_IMPORT_SECONDS):
            maps = importlib.import_module(f"{package}.env.starcraft2.maps.smac_maps")
    except (ImportError, TypeError) as error:  # PySC2's generated code raises TypeError under protobuf 4.
        raise UserError(
            f"{package} is installed but does not load ({str(error).splitlines()[0]});"
            f" reinstall it with its dependencies: {install_command(package)}"
        ) from None
    return dict(maps.get_smac_map_registry())


def _replay_folder(path: str | None) -> Path | None:
    if not path:
        return None
    folder = Path(path).expanduser().absolute()  # The game would put a relative one under its own folder.
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UserError(f"--sc2-replay-dir: cannot make the folder {folder}: {error.strerror}") from None
    return folder


def _type_names(name: str, n_bits: int) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The packages name no unit, so the simulator's map of that name does, if it has as many type bits."""
    from parl_apps.envs.battle.maps import load_map, type_names  # loads Numba

    with suppress(UserError):
        if len((twin := load_map(name)[1]).type_bits) == n_bits:
            return type_names(twin, 0)
    return (), ()


def _entities(name: str, env: Any, obs_size: int) -> Entities:
    """In both packages the medivac's is the last type bit, which ends an observation."""
    (n_enemies, enemy_size), (_, ally_size) = env.get_obs_enemy_feats_size(), env.get_obs_ally_feats_size()
    healer_columns = (obs_size - 1,) * (env.map_type in ("MMM", "terran_gen"))
    first_enemy, first_target = env.get_obs_move_feats_size(), env.n_actions_no_attack
    names = _type_names(name, env.unit_type_bits)
    return Entities(first_enemy, n_enemies, enemy_size, ally_size, first_target, healer_columns, *names)


def open_battles(
    name: str, scenario: Scenario, map_file: str, n_envs: int, game: GameSettings, training: bool
) -> Slots:
    _refuse(game_problem(scenario.package, map_file), name)
    # Our defaults are the packages' own.
    rewards = own_rewards(game)
    scenario = replace(scenario, options=scenario.options | rewards)
    sample = scenario.build()
    sizes = sample.get_env_info()
    spec = EnvSpec(
        name=f"{scenario.package}:{name}",
        title=f"{name} in StarCraft II ({scenario.package}, difficulty {game.difficulty})",
        n_agents=int(sizes["n_agents"]),
        obs_shape=(int(sizes["obs_shape"]),),
        n_actions=int(sizes["n_actions"]),
        max_steps=min(game.max_episode_steps or sizes["episode_limit"], sizes["episode_limit"]),
        state_size=int(sizes["state_shape"]),
        headline="win_rate",
        external=True,
        entities=_entities(name, sample, int(sizes["obs_shape"])),
    )
    replay_folder = None if training else _replay_folder(game.sc2_replay_dir)
    games = [StarCraftGame(scenario, spec.max_steps, replay_folder) for _ in range(n_envs)]
    return Slots(spec, games, ["win_rate", "dead_allies", "dead_enemies"])
