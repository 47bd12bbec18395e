"""What a dataset settles of a run: its game, and the facts by which it is known again."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from parl_apps.config import trust
from parl_apps.config.presets import blaming_file
from parl_apps.envs.contract import EnvSpec
from parl_apps.envs.faults import shown
from parl_apps.envs.lookup import canonical_name, is_battle, map_file
from parl_apps.envs.settings import REWARD_OPTIONS, DataFacts, Facts, GameSettings, facts_in
from parl_apps.errors import UserError
from parl_apps.replay.dataset.reading import Dataset
from parl_apps.settings import flag_for

_OF_THE_MACHINE = {"sc2_replay_dir", "no_graphics"}


def _recorded_on(dataset: Dataset) -> GameSettings | None:
    values = dataset.game()
    with blaming_file(dataset.path):
        return None if values is None else GameSettings.parse(values | {"env": canonical_name(values["env"])})


def _is_the_same(recorded: GameSettings, env: str, facts: Facts) -> bool:
    """A simulated battle is known by its map, however that is spelled and wherever its file lies."""
    if not all(each.startswith("battle:") for each in (recorded.env, env)):
        return recorded.env == env
    if (file := map_file(recorded.env)) and not (recorded.facts.map_content or file.exists()):
        return bool(map_file(env))  # Nothing else says what the map was, so the user's word stands.
    from parl_apps.envs.battle.maps import load_map  # loads Numba

    then = load_map(recorded.env.removeprefix("battle:"), recorded.facts.map_content)[1]
    return then == load_map(env.removeprefix("battle:"), facts.map_content)[1]


def with_recorded_game(name: str, values: Mapping[str, Any]) -> dict[str, Any]:
    """What the user chose, over the settings of the game that the dataset names."""
    dataset = Dataset(name)
    chosen, game = {**values, "dataset": str(dataset.path)}, _recorded_on(dataset)
    if game is None and "env" not in values and not values.get("init_from"):
        raise UserError(f"{dataset.path} does not say which game it is of; add --env, such as battle:3m")
    if game is None:
        return chosen
    if "env" in values and not _is_the_same(game, canonical_name(str(values["env"])), facts_in(values)):
        return chosen
    is_its_own = "opponent" not in values
    facts = game.facts.model_dump(include={"map_content", "input_layout", *["opponents"] * is_its_own})
    recorded = game.model_dump(exclude_defaults=True, exclude={"facts", *_OF_THE_MACHINE})
    trust.check(
        dataset.path, trust.in_game(recorded | {key: values[key] for key in recorded if key in values})
    )
    return recorded | chosen | {"facts": facts | values.get("facts", {})}


def _check_it_is_of(dataset: Dataset, game: GameSettings, settings: Any, spec: EnvSpec) -> None:
    says = f"{dataset.path}: the array info says that it was recorded"
    # A map is the same in the simulator and in StarCraft II.
    names = {env.partition(":")[2].lower() for env in (settings.env, spec.name) if is_battle(env)}
    is_twin = is_battle(game.env) and not map_file(game.env) and game.env.partition(":")[2].lower() in names
    if not (is_twin or any(_is_the_same(game, env, settings.facts) for env in (settings.env, spec.name))):
        other = "as that file was then" if game.env == spec.name else f"and not on {spec.name}"
        raise UserError(f"{says} on {game.env}, {other}; drop --env")
    if game.env_args != settings.env_args:
        raise UserError(f"{says} with the arguments {shown(game.env_args)}; drop --env-args")
    for option in REWARD_OPTIONS:
        if (recorded := getattr(game, option)) != getattr(settings, option):
            raise UserError(
                f"{dataset.path}: the array rewards was recorded with {flag_for(option)} {recorded}, "
                "which no setting can change; give that value, or record it again"
            )


def data_facts(settings: Any, spec: EnvSpec, *, resuming: bool) -> DataFacts:
    begun_with: DataFacts | None = settings.facts.data if resuming else None
    if begun_with and not Path(settings.dataset).expanduser().exists():
        raise UserError(
            f"{settings.dataset} has moved or gone; put it back, or write its new path as dataset"
        )
    dataset = Dataset(settings.dataset)
    if begun_with:
        if dataset.sha256() != begun_with.sha256:
            raise UserError(
                f"{dataset.path} has changed since the run began; put it back as it was, or start a new run"
            )
        return begun_with
    if game := _recorded_on(dataset):
        _check_it_is_of(dataset, game, settings, spec)
    return dataset.measured(spec)
