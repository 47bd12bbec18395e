"""What a dataset settles of a run: its game, and the facts by which it is known again."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from parl_apps.config import trust
from parl_apps.config.presets import blaming_file
from parl_apps.envs.contract import EnvSpec
from parl_apps.envs.lookup import canonical_name, is_battle
from parl_apps.envs.settings import REWARD_OPTIONS, DataFacts, GameSettings
from parl_apps.errors import UserError
from parl_apps.replay.dataset.reading import Dataset
from parl_apps.settings import flag_for

_OF_THE_MACHINE = {"sc2_replay_dir", "no_graphics"}


def _recorded_on(dataset: Dataset) -> GameSettings | None:
    values = dataset.game()
    with blaming_file(dataset.path):
        return None if values is None else GameSettings.parse(values | {"env": canonical_name(values["env"])})


def with_recorded_game(name: str, values: Mapping[str, Any]) -> dict[str, Any]:
    """What the user chose, over the settings of the game that the dataset names."""
    dataset = Dataset(name)
    chosen, game = {**values, "dataset": str(dataset.path)}, _recorded_on(dataset)
    if game is None and "env" not in values and not values.get("init_from"):
        raise UserError(f"{dataset.path} does not say which game it is of; add --env, such as battle:3m")
    if game is None or canonical_name(str(values.get("env", game.env))) != game.env:
        return chosen
    is_its_own = "opponent" not in values
    facts = game.facts.model_dump(include={"map_content", "input_layout", *["opponents"] * is_its_own})
    recorded = game.model_dump(exclude_defaults=True, exclude={"facts", *_OF_THE_MACHINE})
    trust.check(
        dataset.path, trust.in_game(recorded | {key: values[key] for key in recorded if key in values})
    )
    return recorded | chosen | {"facts": facts | values.get("facts", {})}


def _map_of(env: str) -> str:
    """A map is the same in the simulator and in StarCraft II, and wherever its file lies."""
    return Path(env.partition(":")[2]).name.lower() if is_battle(env) else env


def data_facts(settings: Any, spec: EnvSpec, *, resuming: bool) -> DataFacts:
    dataset, begun_with = Dataset(settings.dataset), settings.facts.data
    if resuming and begun_with:
        if dataset.sha256() != begun_with.sha256:
            raise UserError(
                f"{dataset.path} has changed since the run began; put it back as it was, or start a new run"
            )
        return begun_with  # type: ignore[no-any-return]
    if game := _recorded_on(dataset):
        if _map_of(game.env) not in (_map_of(settings.env), _map_of(spec.name)):
            raise UserError(
                f"{dataset.path}: the array info says that it was recorded on {game.env}, and not on "
                f"{spec.name}; drop --env"
            )
        for option in REWARD_OPTIONS:
            if (recorded := getattr(game, option)) != getattr(settings, option):
                raise UserError(
                    f"{dataset.path}: the array rewards was recorded with {flag_for(option)} {recorded}, "
                    "which no setting can change; give that value, or record it again"
                )
    return dataset.measured(spec)
