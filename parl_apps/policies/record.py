"""The episodes of an evaluation as arrays, for offline learning. docs/formats.md describes the file."""

import json
import logging
import shutil
import tempfile
import zipfile
from contextlib import ExitStack, closing
from functools import partial
from itertools import chain
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from parl_apps.config import trust
from parl_apps.envs.contract import Array, EnvSpec, Floats, Policy, Step
from parl_apps.envs.lookup import is_battle, map_file
from parl_apps.errors import UserError
from parl_apps.policies.evaluate import EvalSettings, Progress, evaluation, evaluation_chance
from parl_apps.policies.load import PolicyRecipe
from parl_apps.policies.own import PolicySource
from parl_apps.policies.skill import at_level, explored
from parl_apps.policies.witness import Witness
from parl_apps.rollout.episodes import Episode
from parl_apps.runs.files import new_file, whole_file
from parl_apps.runs.folder import RunFolder
from parl_apps.runs.migrations import RECORDING_VERSION
from parl_apps.settings import Fraction, read_yaml

MAX_EPISODE_BYTES = 2**30
"""Of the episodes in progress together, were each to reach the step limit. Finished ones wait on disk."""
_SEEN = ("observations", "state", "masks")
_log = logging.getLogger(__name__)


class RecordSettings(EvalSettings):
    exploration: Fraction = 0.0
    """Each agent's chance, at each step, of a random action in the place of the policy's."""
    mean_return: float | None = None
    """Record at this level: the run's first kept policy to reach it plays, and explores the excess away."""
    scores: bool = False
    """Also store the network's score of every action: a value, or a logit."""


class _Scoring(Witness):
    """Keeps the scores behind the latest actions."""

    score_ENA: Floats

    def act(self, step: Step, memory_ENM: Floats, rng: np.random.Generator) -> tuple[Array, Floats]:
        acted = super().act(step, memory_ENM, rng)
        if (score_ENA := self.all_scores()) is None:
            raise UserError("this policy does not act on a network's scores; drop --scores")
        self.score_ENA = score_ENA
        return acted


def _row_type(spec: EnvSpec, with_scores: bool) -> np.dtype:
    """What is seen after a reset or a step, and what that step was."""
    team = (spec.n_agents,)
    return np.dtype(
        [
            ("observations", np.uint8 if spec.pixels else np.float32, (*team, *spec.obs_shape)),
            ("state", np.float32, (spec.state_size,)),
            ("masks", np.bool_, (*team, spec.n_actions)),
            ("actions", np.int64, team)
            if spec.discrete
            else ("actions", np.float32, (*team, spec.n_actions)),
            ("rewards", np.float32, team),
            ("terminated", np.bool_),
            ("truncated", np.bool_),
            *[("scores", np.float32, (*team, spec.n_actions))] * with_scores,
        ]
    )


def _arrays_of(episode: Episode, row_type: np.dtype) -> dict[str, Array]:
    """A row holds what was seen, what was then done, and what came of it."""
    rows = np.frombuffer(b"".join(episode.kept), row_type)
    steps = {name: rows[name][:-1] if name in _SEEN else rows[name][1:] for name in row_type.names or ()}
    if episode.marks:
        steps["attacks"] = np.array(sum(episode.marks.values()), np.float32)
    whole = {f"final_{name}": rows[name][-1:] for name in _SEEN}
    whole |= {"lengths": np.array([episode.length], np.int64), "returns": episode.return_N[None]}
    return steps | whole | {name: np.array([value]) for name, value in episode.measures.items()}


class _GrowingArray:
    """Its rows wait in a nameless file, so that memory does not grow with the recording."""

    def __init__(self, file: IO[bytes], like: Array) -> None:
        self._file, self._dtype, self._row_shape, self._n_rows = file, like.dtype, like.shape[1:], 0

    def extend(self, rows: Array) -> None:
        self._file.write(rows.tobytes())
        self._n_rows += len(rows)

    def write_npy(self, target: IO[bytes]) -> None:
        header = {"descr": self._dtype.str, "fortran_order": False, "shape": (self._n_rows, *self._row_shape)}
        npy.write_array_header_1_0(target, header)
        self._file.seek(0)
        shutil.copyfileobj(self._file, target)
        self._file.close()


def _description(recipe: PolicyRecipe, options: RecordSettings, exploration: float) -> dict[str, Any]:
    spec, game = recipe.spec, recipe.game.model_dump(mode="json", exclude_defaults=True, exclude={"env"})
    if (file := map_file(spec.name)) and not recipe.game.facts.map_content:
        game["facts"] = game.get("facts", {}) | {"map_content": read_yaml(file)}
    attack: dict[str, Any] = {"attack": recipe.attacker.as_settings()} if recipe.attacker else {}
    attack |= {"losing_lines": recipe.lines.source} if recipe.lines else {}
    return {
        "env": spec.name,
        "game": spec.title,
        "game_settings": game,
        "max_steps": None if spec.open_ended else spec.max_steps,
        "action_bounds": spec.action_bounds,
        "policy": recipe.source,
        "policy_sha256": recipe.sha256,
        "seed": options.seed,
        "obs_noise": options.obs_noise,
        "exploration": exploration,
    } | attack


def _slots(recipe: PolicyRecipe, n_episodes: int, row_bytes: int) -> int:
    episode_bytes = (recipe.spec.max_steps + 1) * row_bytes
    if episode_bytes > MAX_EPISODE_BYTES:
        most_steps = max(1, MAX_EPISODE_BYTES // row_bytes - 1)
        raise UserError(
            f"one episode of {recipe.spec.name} may take {episode_bytes / 2**30:,.1f} GiB, over the limit of"
            f" {MAX_EPISODE_BYTES // 2**30} GiB; give --max-episode-steps {most_steps} or less"
        )
    return min(recipe.slots(n_episodes), MAX_EPISODE_BYTES // episode_bytes)


def _at_the_level_asked(
    recipe: PolicyRecipe, options: RecordSettings, progress: Progress | None
) -> tuple[PolicyRecipe, float]:
    """Who plays, and with what exploration."""
    if options.mean_return is None:
        return recipe, options.exploration

    def mean_return(player: PolicyRecipe, chance: float, most_episodes: int) -> float:
        how = (min(options.episodes, most_episodes), options.seed, options.obs_noise)
        played = evaluation(player, *how, wrap=partial(explored, spec=recipe.spec, chance=chance))
        found = float(np.mean([episode.return_N.mean() for episode in played]))
        if progress:
            progress(0, options.episodes, f"trying a level that returns {found:.2f}")
        return found

    kept = RunFolder(Path(recipe.source).expanduser()).kept_policies() if recipe.has_network else []
    players = chain(map(options.open, kept), [recipe])
    player, chance = at_level(options.mean_return, players, options.exploration, mean_return)
    if not kept and recipe.has_network:
        _log.info("Random actions alone set this level, and cloning sees through them; see --keep-policies")
    return player, chance


@trust.takes_trust_code
def record(
    policy: PolicySource,
    *,
    output: str | Path | None = None,
    progress: Progress | None = None,
    **settings: Any,
) -> Path:
    """Write episodes to a new `.npz` file, and return its path. By default they are `evaluate`'s."""
    options = RecordSettings.parse(settings)
    recipe = options.open(policy)
    options = options.fitted_to(recipe)
    path, row_type = new_file(output, recipe.spec.name, (".npz",)), _row_type(recipe.spec, options.scores)
    n_envs = _slots(recipe, options.episodes, row_type.itemsize)
    recipe, exploration = _at_the_level_asked(recipe, options, progress)
    scoring: _Scoring | None = None

    def wrap(policy: Policy) -> Policy:
        nonlocal scoring
        scoring = _Scoring(policy) if options.scores else None
        return explored(scoring or policy, recipe.spec, exploration)

    def row(step: Step, slot: int, action_N: Array | None) -> bytes:
        seen = step.obs_ENO[slot], step.state_ES[slot], step.mask_ENA[slot]
        outcome = step.reward_EN[slot], step.terminated_E[slot], step.truncated_E[slot]
        scores = [0 if action_N is None else scoring.score_ENA[slot]] if scoring else []
        return np.array((*seen, 0 if action_N is None else action_N, *outcome, *scores), row_type).tobytes()

    how = (options.episodes, options.seed, options.obs_noise, progress)
    played = evaluation(recipe, *how, keep=row, n_envs=n_envs, wrap=wrap)
    growing: dict[str, _GrowingArray] = {}
    n_steps, total_return, opponents = 0, 0.0, []
    with whole_file(path) as file, closing(played), ExitStack() as waiting:
        for episode in played:
            n_steps, total_return = n_steps + episode.length, total_return + episode.return_N.mean()
            opponents += [episode.opponent] * bool(episode.opponent)
            for name, rows in _arrays_of(episode, row_type).items():
                if name not in growing:
                    growing[name] = _GrowingArray(
                        waiting.enter_context(tempfile.TemporaryFile(dir=path.parent)), rows
                    )
                growing[name].extend(rows)
        small = {
            "format_version": RECORDING_VERSION,
            "info": json.dumps(_description(recipe, options, exploration)),
            "seeds": evaluation_chance(options.episodes, options.seed, recipe.lines)[0],
        }
        small |= {"opponents": opponents} if opponents else {}
        with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            for name, value in small.items():
                with archive.open(f"{name}.npy", "w") as member:
                    npy.write_array(member, np.asarray(value), allow_pickle=False)
            for name, array in growing.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    array.write_npy(member)
    if recipe.source == "heuristic" and is_battle(recipe.spec.name):
        _log.warning(
            "SMAC's heuristic attacks enemies that are out of range, so some of its actions are masked"
        )
    chosen = f", by {recipe.source} with --exploration {exploration:g}" * (options.mean_return is not None)
    _log.info(
        f"{recipe.spec.title}: {options.episodes:,} episodes, {n_steps:,} steps, mean return"
        f" {total_return / options.episodes:.2f}{chosen}"
    )
    return path
