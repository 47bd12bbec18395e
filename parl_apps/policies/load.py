"""From what a user names as a policy to something that plays."""

from __future__ import annotations

import hashlib
import logging
import math
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from parl_apps.config import trust
from parl_apps.config.presets import resolve
from parl_apps.envs.contract import BatchEnv, EnvSpec, Policy, Scripted, Snapshot
from parl_apps.envs.lookup import canonical_name, describe, is_battle, make_env, maps_in, options_of
from parl_apps.envs.opponents import OWN_PREFIX, STOCK
from parl_apps.envs.settings import Facts, GameSettings, facts_in, named_anew
from parl_apps.envs.several_maps import one_map_only, short_name
from parl_apps.errors import UserError
from parl_apps.interop.lookup import import_file
from parl_apps.interop.pymarl.checkpoint import find_agent
from parl_apps.interop.weights.contract import Chain, FileSettings, ImportedWeights
from parl_apps.nets.unit_columns import check_knows
from parl_apps.nets.weights import load_weights, shape_differences
from parl_apps.policies import own, zoo
from parl_apps.policies.armies import armies_of
from parl_apps.policies.one_army import OneArmy, Part
from parl_apps.rollout.episodes import NoisyPolicy, RandomPolicy, scoring_slots
from parl_apps.runs.folder import RunFolder
from parl_apps.runs.opponent_files import offer_opponents
from parl_apps.runs.policy_file import PolicyFile, weights_sha256
from parl_apps.settings import flag_for
from parl_apps.tasks.base.contract import Behaviour, Greedy, has_scores
from parl_apps.tasks.base.lookup import check_fit, find_task, stock_settings
from parl_apps.threats.attacker import ATTACKER, ATTACKER_FILE, Attacker
from parl_apps.threats.lines import Following, LosingLines
from parl_apps.threats.victim import Victim

if TYPE_CHECKING:
    from parl_apps.runtime.backend import paddle
    from parl_apps.tasks.base.learner import Learner

BASELINES = ("random", "heuristic")
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class PolicyRecipe:
    """A policy and its game as plain data, so that any process can build them."""

    source: str
    game: GameSettings
    spec: EnvSpec
    task: str | None = None
    """None for a baseline, a user's class, or a network that no stock task has."""
    settings: Any = None
    weights: Snapshot = field(default_factory=dict)
    acting_only: bool = False
    """The zoo's files and other projects' hold no critic or mixer."""
    chain: Chain | None = None
    """What to build around the weights, where no task does."""
    members: tuple[PolicyRecipe, ...] = ()
    """A network for each agent, where they share none."""
    statistics: Path | None = None
    """The file that scales its observations, where the source does not hold that."""
    part: Part | None = None
    """Where its networks are for both armies of a battle, and it plays one."""
    attacker: Attacker | None = None
    """Whom it is scored, recorded and replayed under."""
    lines: LosingLines | None = None
    """Or the episodes in which it is, with their forced actions."""

    @property
    def has_network(self) -> bool:
        """Whether there is a `behaviour`."""
        return bool(self.task or self.chain or self.members)

    @property
    def is_own(self) -> bool:
        return self.source.startswith(OWN_PREFIX)

    @property
    def sha256(self) -> str:
        """Of the weights; for a user's class, of its name and its module's text."""
        if self.has_network and not self.members:
            return weights_sha256(self.weights)
        text = self.source + own.source_text(self.source) if self.is_own else self.source
        return hashlib.sha256(("".join(each.sha256 for each in self.members) or text).encode()).hexdigest()

    @property
    def own_noise(self) -> float:
        """What the policy itself adds to its observations."""
        return 0.0

    def count_weights(self) -> int:
        return sum(array.size for array in self.weights.values())

    def slots(self, n_episodes: int) -> int:
        """How many games to score it on side by side."""
        return 1 if self.is_own else scoring_slots(self.spec, n_episodes)

    def build(self, env: BatchEnv | None = None) -> Policy:
        """A heuristic is made for the `env` that it will play."""
        if self.has_network:
            return Greedy(self.behaviour())
        if self.is_own:
            return own.OwnPolicy(self.source, self.spec)
        if self.source == "random":
            return RandomPolicy(self.spec)
        if env is None:
            with closing(make_env(self.game, 1)) as own_env:
                return self.build(own_env)
        if not isinstance(env, Scripted):
            raise UserError(f"{self.spec.name} has no scripted heuristic; `random` plays any game")
        return env.heuristic()

    def scoring_network(self) -> Behaviour | None:
        behaviour = self.behaviour() if self.has_network else Behaviour()
        return behaviour if has_scores(behaviour) else None

    def victim(self, policy: NoisyPolicy) -> Victim:
        return Victim(policy, self.scoring_network(), math.hypot(policy.sigma, self.own_noise))

    def as_played(self, policy: Policy, obs_noise: float) -> Policy:
        """What `build` gave, behind the noise, and that behind any attacker."""
        noisy = NoisyPolicy(policy, obs_noise)
        if self.lines:
            return Following(noisy, self.lines.forced)
        return self.attacker.against(self.victim(noisy), self.spec) if self.attacker else noisy

    def behaviour(self) -> Behaviour:
        from parl_apps.interop.weights.behaviours import ChainBehaviour, OneEach  # loads Paddle
        from parl_apps.tasks.base.plugins import make_behaviour

        if self.members:
            return OneEach([member.behaviour() for member in self.members])
        if self.chain:
            chained = ChainBehaviour(self.chain, self.weights, self.spec)
            self._load(chained.model, self.weights)
            return chained
        self.check_knows_the_units()
        behaviour = make_behaviour(
            find_task(str(self.task)), self.settings, self.part.whole if self.part else self.spec
        )
        self._load(behaviour.model, self.acting_weights())
        return OneArmy(behaviour, self.part) if self.part else behaviour

    def check_knows_the_units(self) -> None:
        if self.task and (known := self.settings.facts.unit_types):
            for spec in self.spec.maps or [self.spec]:
                check_knows(self.source, known, spec)

    def on_one_map(self) -> PolicyRecipe:
        """Itself, or a refusal."""
        if self.spec.maps:
            raise one_map_only([short_name(spec) for spec in self.spec.maps])
        return self

    def on_each_map(self) -> list[PolicyRecipe]:
        """Itself, unless its game has several."""
        settings, game = self.settings, self.game
        return [
            replace(self, game=game.on(spec.name), spec=spec, settings=settings and settings.on(spec.name))
            for spec in self.spec.maps
        ] or [self]

    def acting_weights(self) -> Snapshot:
        part = "" if self.acting_only else find_task(str(self.task)).acting_part
        prefix = f"{part}." if part else ""
        return {k.removeprefix(prefix): w for k, w in self.weights.items() if k.startswith(prefix)}

    def load_into(self, learner: Learner, *, whole: bool = True) -> bool:
        """The acting network must fit. Returns whether the rest came too, as it does if it fits."""
        self._load(learner.behaviour.model, self.acting_weights())
        if whole := whole and not self.acting_only and not shape_differences(learner.model, self.weights):
            load_weights(learner.model, self.weights)
        learner.adopt_weights()
        return whole

    def _load(self, layer: paddle.nn.Layer, weights: Snapshot) -> None:
        if differences := shape_differences(layer, weights):
            raise UserError(f"{self.source} does not fit {self.spec.name}: {'; '.join(differences[:3])}")
        load_weights(layer, weights)


def _open_game(options: Mapping[str, Any], trained_with: Mapping[str, Any]) -> tuple[GameSettings, EnvSpec]:
    """The game as it was in training, but for what `options` change, under today's rules."""
    options = GameSettings.by_field_name(options)
    env = canonical_name(options.get("env") or trained_with["env"])
    same_game = bool(trained_with) and env in (trained_with["env"], *maps_in(trained_with["env"]))
    inherited = GameSettings.model_fields if same_game else set(options_of(env)) - {"env_args", "court"}
    kept = {name: trained_with[name] for name in inherited if name in trained_with}
    if not same_game and len(set(kept.get("sides", ()))) == 1:
        del kept["sides"]  # It says nothing of this game. Rivals' sides stay, since each has its networks.
    if "opponent" not in {*inherited, *options} and set(trained_with.get("opponent", ())) - {STOCK}:
        _log.warning("%s has no --opponent, so those that the policy was trained against are left out", env)
    facts = facts_in(trained_with).model_dump(exclude=named_anew(options))
    facts |= facts_in(options).model_dump(exclude_unset=True)
    values = {**kept, **options, "env": env, "facts": facts}
    spec = describe(GameSettings.parse(values))
    facts["battle_rules"] = [spec.rules_version] if spec.rules_version else []
    return GameSettings.parse(values | dict(spec.settled)), spec


def weights_path(source: str) -> Path:
    if zoo.is_zoo(source):
        return zoo.team_file(source)
    path = Path(source).expanduser()
    if (path / ATTACKER_FILE).is_file():
        return path / ATTACKER_FILE
    if path.is_dir():
        if not RunFolder(path).config.exists() and (agent := find_agent(path)):
            return agent
        path = RunFolder.existing(path).best_policy
        if not path.exists():
            if RunFolder(path.parents[1]).summary.exists():
                raise UserError(f"{path} is missing; delete summary.json, and `resume` writes both again")
            raise UserError(f"{source} has not saved a policy yet ({path.name}); `resume` trains it further")
    if not path.exists():
        raise UserError(
            f"{source} does not exist; a policy is a run folder, a weights file, zoo:MAP, "
            "python:MODULE:CLASS, random or heuristic"
        )
    return path


def _check_trust(path: Path, policy: PolicyFile, game_options: Mapping[str, Any]) -> None:
    """Its own game or opponents need none if others are played in their place."""
    named = trust.in_method(policy.task, policy.settings, stock_settings(policy.task))
    played, other = dict(policy.settings), game_options.get("env")
    if other and canonical_name(other) != canonical_name(played["env"]):
        del played["env"]
    if "opponent" in game_options:
        played.pop("opponent", None)
    trust.check(path, trust.in_game(played) + named)


def imported_recipe(
    source: str, game: GameSettings, spec: EnvSpec, networks: Sequence[ImportedWeights]
) -> PolicyRecipe:
    if len(networks) > 1:
        members = (imported_recipe(source, game, replace(spec, n_agents=1), [each]) for each in networks)
        return PolicyRecipe(source, game, spec, members=tuple(members))
    (network,) = networks
    settings = network.task and resolve(find_task(network.task), {**network.settings, **game.model_dump()})
    recipe = PolicyRecipe(source, game, spec, network.task, settings, network.weights, acting_only=True)
    return replace(recipe, chain=network.chain, statistics=network.statistics)


def changed_rules(stored: Facts, spec: EnvSpec) -> tuple[int, int] | None:
    """An earlier version of the battle rules that `stored` names, and today's, if both games are battles."""
    others = [version for version in stored.battle_rules if version != spec.rules_version]
    return (others[-1], spec.rules_version) if others and spec.rules_version else None


def warn_of_changed_rules(source: str, facts: Facts, spec: EnvSpec) -> None:
    if versions := changed_rules(facts, spec):
        trained = "partly trained" if len(facts.battle_rules) > 1 else "trained"
        _log.warning(
            "%s was %s under version %d of the battle simulator's rules, and plays under version %d",
            *(source, trained, *versions),
        )


def _part_played(source: str, stored: Mapping[str, Any], game: GameSettings) -> Part | None:
    trained = GameSettings.parse(
        {name: stored[name] for name in stored.keys() & {"env", "opponent", "facts"}}
    )
    if trained.plays_both_armies == game.plays_both_armies:
        return None
    if game.plays_both_armies:
        raise UserError(
            f"{source} plays one army, and --opponent rival needs a policy that was trained for both;"
            f" to play it against itself, give --opponent {source}"
        )
    if not is_battle(game.env):
        raise UserError(f"{source} was trained on {trained.env} as rivals, and plays only battles")
    try:
        part = Part.playing(armies_of(trained), game, game.own_army)
    except UserError as error:
        raise UserError(f"{source} does not fit {game.env}: {error}") from None
    _log.info("%s was trained as rivals, and its %s army plays", source, part.side)
    return part


def open_policy(
    source: own.PolicySource, game_options: Mapping[str, Any], file_settings: FileSettings | None = None
) -> PolicyRecipe:
    """`source` is a run folder (its best policy), a weights file, `zoo:MAP`, a user's class or a baseline."""
    source, file_settings = own.source_name(source), file_settings or FileSettings()
    if is_own := source.startswith(OWN_PREFIX):
        own.find_builder(source)
    path = None if is_own or source.lower() in BASELINES else weights_path(source)
    ours = PolicyFile.read(path) if path else None
    if ours and ours.task == ATTACKER:
        raise UserError(f"{source} holds an attacker; name a policy, and add --attacker {source}")
    if (ours or not path) and (said := file_settings.said.keys() - {"obs_last_action"}):
        raise UserError(f"{flag_for(min(said))} is for another project's weights file, which {source} is not")
    if path and ours:
        _check_trust(path, ours, game_options)
        offer_opponents(path.parent)
    if ours is None and not game_options.get("env"):
        raise UserError(f"{source} does not say which game it plays; add --env, such as --env battle:3m")
    game, spec = _open_game(game_options, ours.settings if ours else {})
    if path is None:
        return PolicyRecipe(source if is_own else source.lower(), game, spec)
    if ours is not None:
        task = find_task(ours.task)
        part = _part_played(source, ours.settings, game)
        check_fit(task, spec)
        facts = facts_in(ours.settings)
        warn_of_changed_rules(source, facts, spec)
        settings = task.settings.parse_stored({**ours.settings, **game.model_dump()})
        if ours.made_by:
            rules = facts.battle_rules[-1:]
            _log.info("%s was trained by `%s`, under version %d of the rules", source, ours.made_by, *rules)
        return PolicyRecipe(
            source, game, spec, task.name, settings, ours.weights, ours.acting_only, part=part
        )
    return imported_recipe(source, game, spec, import_file(path, spec, file_settings))
