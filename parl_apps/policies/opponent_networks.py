"""An opponent's network as bytes, which go to actors and into runs, whatever becomes of its source."""

import hashlib
import json
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import BaseModel
from safetensors import SafetensorError
from safetensors.numpy import load, save

from parl_apps.config import trust
from parl_apps.envs.contract import EnvSpec, Snapshot
from parl_apps.envs.lookup import is_battle
from parl_apps.envs.opponents import STOCK, Network, networks
from parl_apps.envs.settings import GameSettings
from parl_apps.errors import UserError
from parl_apps.interop.lookup import import_file
from parl_apps.interop.weights.contract import Chain, FileSettings
from parl_apps.policies.armies import Army, armies_of
from parl_apps.policies.certified import CertifiedRecipe, is_certificate, open_smoothed
from parl_apps.policies.load import PolicyRecipe, imported_recipe, warn_of_changed_rules, weights_path
from parl_apps.policies.one_army import Part
from parl_apps.runs.migrations import RUN_VERSION, current_settings
from parl_apps.runs.opponent_files import checksum_in_name
from parl_apps.runs.policy_file import PolicyFile, weights_sha256
from parl_apps.tasks.base.lookup import find_task, stock_settings

_HEADER = "parl_apps_opponent"
_OF_ITS_OWN_RUN = {"opponent", "facts", "provenance", "init_from", "init_acting_only", "init_plain"}


class _Member(BaseModel, defer_build=True):
    task: str | None
    settings: dict[str, Any]
    chain: Chain | None


class Description(BaseModel, defer_build=True):
    format_version: int = RUN_VERSION
    members: list[_Member]
    """One for the team, or one for each agent. A weight's name begins with its member's number."""
    sigma: float = 0.0
    """Of the noise that a certificate's policy sees its observations through."""
    trained_on: str | None = None
    armies: tuple[Army, Army] | None = None
    """Its own and the other one of that game, where they are known."""
    plays_both: bool = False
    """It was trained as rivals, and so has a network for those foes too."""

    @property
    def code(self) -> list[trust.NamedCode]:
        named = ((each.task, each.settings) for each in self.members if each.task)
        return [
            code for task, values in named for code in trust.in_method(task, values, stock_settings(task))
        ]


def _opened(name: str, game: GameSettings, spec: EnvSpec) -> tuple[PolicyRecipe, GameSettings | None]:
    """The policy, and the game that it was trained on if it says. That game is not opened."""
    if is_certificate(name):
        recipe = open_smoothed(name, {"opponent": STOCK}, FileSettings(), None)
        if not (recipe.has_network and recipe.spec.rules_version):
            raise UserError(f"{name} certifies {recipe.source} on {recipe.spec.name}, not a battle's network")
        if recipe.part:
            raise UserError(f"{name} certifies one army of {recipe.source}; name that run instead")
        return recipe, recipe.game
    path = weights_path(name)
    if (ours := PolicyFile.read(path)) is None:
        return imported_recipe(name, game, spec, import_file(path, spec, FileSettings())), None
    trust.check(path, trust.in_method(ours.task, ours.settings, stock_settings(ours.task)))
    settings = find_task(ours.task).settings.parse_stored(ours.settings)
    warn_of_changed_rules(name, settings.facts, spec)
    return PolicyRecipe(name, game, spec, ours.task, settings, ours.weights, ours.acting_only), settings


def _packed(recipe: PolicyRecipe, trained_on: GameSettings | None) -> bytes:
    """Without its own opponents, so that no run stores a chain of them."""
    description = Description(members=[], trained_on=trained_on.env if trained_on else None)
    weights: Snapshot = {}
    for number, member in enumerate(recipe.members or [recipe]):
        settings = member.settings.model_dump(mode="json", exclude=_OF_ITS_OWN_RUN) if member.task else {}
        if member.task and (known := member.settings.facts.unit_types):
            settings["facts"] = {"unit_types": known}
        description.members.append(_Member(task=member.task, settings=settings, chain=member.chain))
        acting = member.acting_weights() if member.task else member.weights
        weights |= {f"{number}.{key}": array.copy() for key, array in acting.items()}
    if isinstance(recipe, CertifiedRecipe):
        description.sigma = recipe.result.sigma
    if trained_on and is_battle(trained_on.env):
        with suppress(UserError):  # a map of the real game that the simulator lacks
            both, own = armies_of(trained_on), trained_on.own_army
            description.armies = both[own], both[1 - own]
        description.plays_both = trained_on.plays_both_armies
    header = description.model_dump_json()
    return save(weights, {_HEADER: json.dumps([header, hashlib.sha256(header.encode()).hexdigest()])})


def _unpacked(content: bytes) -> tuple[Description, Snapshot]:
    weights, header_end = load(content), 8 + int.from_bytes(content[:8], "little")
    header, checksum = json.loads(json.loads(content[8:header_end])["__metadata__"][_HEADER])
    if hashlib.sha256(header.encode()).hexdigest() != checksum:
        raise ValueError("its checksum does not match")
    return Description.model_validate_json(header), weights


def _hold(content: bytes, source: Path, expected: str | None = None) -> str:
    """Returns its checksum, which is of what it computes, whatever file that came in."""
    try:
        description, weights = _unpacked(content)
        forms = [(each.task, each.model_dump(mode="json")["chain"]) for each in description.members]
        checksum = hashlib.sha256(
            json.dumps([weights_sha256(weights), forms, description.sigma]).encode()
        ).hexdigest()
        if checksum != (expected or checksum):
            raise ValueError("its checksum does not match")
    except (SafetensorError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise UserError(
            f"{source} is damaged ({str(error).splitlines()[0]}); replace it with a sound copy"
        ) from None
    current_settings(None, {}, description.format_version, source)  # refuses a later release's
    if expected:
        trust.check(source, description.code)
    else:  # Its source has passed, and a run will keep this copy.
        trust.remember(description.code)
    acting = (name for each in description.members for name in (each.task, each.settings.get("model")))
    networks[checksum] = Network(content, tuple(name for name in acting if name and ":" in name))
    return checksum


def hold_kept(path: Path) -> str:
    """A file that a run or a certificate keeps."""
    try:
        return _hold(path.read_bytes(), path, checksum_in_name(path))
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from None


def hold_named(name: str, game: GameSettings, spec: EnvSpec) -> str:
    """Reads a network for the army that `spec` describes, and returns its checksum."""
    if checksum_in_name(Path(name)):
        return hold_kept(Path(name))
    return _hold(_packed(*_opened(name, game, spec)), Path(name))


def recipe_of(
    name: str, checksum: str, game: GameSettings, spec: EnvSpec, army: int
) -> tuple[PolicyRecipe, Description]:
    """Of a network that is at hand. Refuses one that was trained for other armies."""
    description, weights = _unpacked(networks[checksum].content)
    fits_any_map = all("facts" in member.settings for member in description.members)
    trained = None if fits_any_map else description.armies
    part = Part.playing(trained, game, army) if trained and description.plays_both else None
    if trained and not part and (difference := trained[0].difference(armies_of(game)[army], spec.name)):
        raise UserError(f"it was trained on {description.trained_on}, {difference}")
    recipes = []
    for number, member in enumerate(description.members):
        settings, prefix = None, f"{number}."
        if member.task:
            values = current_settings(member.task, member.settings, description.format_version, Path(name))
            settings = find_task(member.task).settings.parse_stored(values)
        own = {key.removeprefix(prefix): array for key, array in weights.items() if key.startswith(prefix)}
        seen = spec if len(description.members) == 1 else replace(spec, n_agents=1)
        recipes.append(
            PolicyRecipe("its network", game, seen, member.task, settings, own, True, member.chain, part=part)
        )
    if len(recipes) not in (1, spec.n_agents):
        raise UserError(f"it has a network for each of {len(recipes)} agents, but would play {spec.n_agents}")
    team = recipes[0] if len(recipes) == 1 else PolicyRecipe(name, game, spec, members=tuple(recipes))
    return team, description
