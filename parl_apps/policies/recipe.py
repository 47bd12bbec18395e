"""From what a user names as a policy to something that plays."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from parl_apps.envs.contract import BatchEnv, EnvSpec, Policy, Scripted, Snapshot
from parl_apps.envs.lookup import canonical_name, describe, make_env, names_code, options_of
from parl_apps.envs.settings import GameSettings
from parl_apps.errors import UserError
from parl_apps.nets.weights import load_weights, shape_differences
from parl_apps.policies import pymarl, torch_dqn
from parl_apps.rollout.episodes import RandomPolicy
from parl_apps.runs.folder import RunFolder, read_config
from parl_apps.runs.policy_file import PolicyFile, weights_sha256
from parl_apps.runs.weights_files import read_arrays
from parl_apps.tasks.contract import Behaviour, Greedy
from parl_apps.tasks.lookup import check_fit, find_task
from parl_apps.tasks.presets import resolve

if TYPE_CHECKING:
    from parl_apps.runtime.backend import paddle
    from parl_apps.tasks.learner import Learner

BASELINES = ("random", "heuristic")
# A reader returns None if the arrays are not its kind, and raises if they are but do not fit the game.
_READERS = (("qmix", pymarl.import_weights), ("dqn", torch_dqn.import_weights))


@dataclass(frozen=True)
class PolicyRecipe:
    """A policy and its game as plain data, so that any process can build them."""

    source: str
    game: GameSettings
    spec: EnvSpec
    task: str | None = None
    """None for a baseline."""
    settings: Any = None
    weights: Snapshot = field(default_factory=dict)
    acting_only: bool = False
    """Other projects' files hold no critic or mixer."""

    @property
    def sha256(self) -> str:
        return weights_sha256(self.weights) if self.task else hashlib.sha256(self.source.encode()).hexdigest()

    def build(self, env: BatchEnv | None = None) -> Policy:
        """A heuristic is made for the `env` that it will play."""
        if self.task is not None:
            return Greedy(self.behaviour())
        if self.source == "random":
            return RandomPolicy(self.spec)
        if env is None:
            with closing(make_env(self.game, 1)) as own_env:
                return self.build(own_env)
        if not isinstance(env, Scripted):
            raise UserError(f"{self.spec.name} has no scripted heuristic; `random` plays any game")
        return env.heuristic()

    def behaviour(self) -> Behaviour:
        from parl_apps.tasks.building import make_behaviour  # loads Paddle

        task = find_task(str(self.task))
        behaviour = make_behaviour(task, self.settings, self.spec)
        prefix = f"{task.acting_part}." if task.acting_part and not self.acting_only else ""
        self._load(
            behaviour.model,
            {k.removeprefix(prefix): w for k, w in self.weights.items() if k.startswith(prefix)},
        )
        return behaviour

    def load_into(self, learner: Learner) -> None:
        self._load(learner.behaviour.model if self.acting_only else learner.model, self.weights)
        learner.adopt_weights()

    def _load(self, layer: paddle.nn.Layer, weights: Snapshot) -> None:
        if differences := shape_differences(layer, weights):
            raise UserError(f"{self.source} does not fit {self.spec.name}: {'; '.join(differences[:3])}")
        load_weights(layer, weights)


def _game(options: Mapping[str, Any], trained_with: Mapping[str, Any]) -> GameSettings:
    """The game as it was in training, but for what `options` change."""
    options = GameSettings.by_field_name(options)
    env = canonical_name(options.get("env") or trained_with["env"])
    same_game = env == trained_with.get("env")
    inherited = (
        GameSettings.model_fields if same_game else {*options_of(env), "input_layout"} - {"env_args", "court"}
    )
    kept = {name: trained_with[name] for name in inherited if name in trained_with}
    if options.get("env"):  # a map that is named anew is read anew
        kept.pop("map_content", None)
    return GameSettings.parse({**kept, **options, "env": env})


def _weights_path(source: str) -> Path:
    path = Path(source).expanduser()
    if path.is_dir():
        path = RunFolder.existing(path).best_policy
        if not path.exists():
            if RunFolder(path.parents[1]).summary.exists():
                raise UserError(f"{path} is missing; delete summary.json, and `resume` writes both again")
            raise UserError(f"{source} has not saved a policy yet ({path.name}); `resume` trains it further")
    if not path.exists():
        raise UserError(
            f"{source} does not exist; a policy is a run folder, a weights file, random or heuristic"
        )
    return path


def _check_named_in_the_open(path: Path, policy: PolicyFile) -> None:
    """A weights file alone must not start a program or import code: a readable config.yaml has to agree."""
    named = {field: str(policy.settings.get(field)) for field in ("env", "model", "mixer", "algorithm")}
    code = {field: name for field, name in {**named, "task": policy.task}.items() if ":" in name}
    if len(code) == ("env" in code) and not names_code(named["env"]):
        return
    config = RunFolder(path.resolve().parent.parent).config
    task, values = read_config(config) if config.is_file() else (None, {})
    if any({**values, "task": task}.get(field) != name for field, name in code.items()):
        classes = " and ".join(f"the {field} {name}" for field, name in code.items() if field != "env")
        asked = f"{named['env']} with {classes}" if classes else named["env"]
        raise UserError(f"{path} asks to run {asked}; if you trust that, name the game with --env")


def open_policy(
    source: str | Path, game_options: Mapping[str, Any], dqn_type: str | None = None
) -> PolicyRecipe:
    """`source` is a run folder (its best policy), a weights file, `random` or `heuristic`."""
    source = str(source)
    path = None if source.lower() in BASELINES else _weights_path(source)
    ours = PolicyFile.read(path) if path else None
    if path and ours and not game_options.get("env"):
        _check_named_in_the_open(path, ours)
    if ours is None and not game_options.get("env"):
        raise UserError(f"{source} does not say which game it plays; add --env, such as --env battle:3m")
    game = _game(game_options, ours.settings if ours else {})
    spec = describe(game)
    game = game.model_copy(update=dict(spec.settled))
    if path is None:
        return PolicyRecipe(source.lower(), game, spec)
    if ours is not None:
        task = find_task(ours.task)
        check_fit(task, spec)
        settings = task.settings.parse_stored({**ours.settings, **game.model_dump()})
        return PolicyRecipe(source, game, spec, task.name, settings, ours.weights)
    arrays = read_arrays(path)
    for name, import_weights in _READERS:
        if imported := import_weights(arrays, spec, dqn_type):
            task = find_task(name)
            check_fit(task, spec)
            settings = resolve(task, {**imported.settings, **game.model_dump()})
            return PolicyRecipe(source, game, spec, task.name, settings, imported.weights, acting_only=True)
    raise UserError(
        f"{source} is neither a PyMARL agent nor a DQN network that is known here; "
        f"its first keys are {', '.join(list(arrays)[:4])}"
    )
