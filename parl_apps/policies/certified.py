"""The smoothed policy that a certificate names, from the certificate's folder."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from pathlib import Path
from typing import Any

import numpy as np

from parl_apps.config import trust
from parl_apps.envs.contract import BatchEnv, Policy
from parl_apps.envs.lookup import canonical_name
from parl_apps.envs.opponents import STOCK
from parl_apps.envs.settings import facts_in
from parl_apps.errors import UserError
from parl_apps.interop.assumed import Reading
from parl_apps.interop.weights.contract import FileSettings
from parl_apps.policies.load import (
    PolicyRecipe,
    changed_rules,
    open_policy,
    weights_path,
)
from parl_apps.policies.own import PolicySource
from parl_apps.rollout.episodes import NoisyPolicy
from parl_apps.runs.certificate import (
    CERTIFICATE_FILE,
    Certificate,
    PolicyRecord,
    Result,
    read_certificate,
)
from parl_apps.runs.files import whole_file
from parl_apps.runs.opponent_files import keep_opponents, offer_opponents
from parl_apps.runs.policy_file import PolicyFile, weights_sha256
from parl_apps.settings import flag_for

_STATISTICS_FILE = "vecnormalize.pkl"
_log = logging.getLogger(__name__)


class Draws(IntEnum):
    """Each has its own noise: a bound is void on noise that helped to choose what it is about."""

    RANGE = 1
    PILOT = 2
    PROOF = 3
    ATTACK = 4
    TACTICS = 5
    CHECKS = 6


def noise_seed(stream: Draws, sigma: float, seed: int, block: int = 0) -> tuple[int, ...]:
    return int(stream), block, int(np.float32(sigma).view(np.uint32)), seed


@dataclass(frozen=True)
class CertifiedRecipe(PolicyRecipe):
    certificate: Certificate = field(kw_only=True)
    result: Result = field(kw_only=True)

    @property
    def smoothing(self) -> dict[str, Any]:
        return {"kind": self.certificate.smoothing, "sigma": self.result.sigma}

    @property
    def own_noise(self) -> float:
        return self.result.sigma

    def build(self, env: BatchEnv | None = None) -> Policy:
        """A mean or a vote is taken over the very samples that the certificate was proved on."""
        sigma = self.result.sigma
        if self.certificate.smoothing == "one_sample":
            return NoisyPolicy(super().build(env), sigma)
        from parl_apps.policies.smoothing import Bank, SmoothedAgent, Smoothing  # loads Paddle

        seed = noise_seed(Draws.PROOF, sigma, self.certificate.seed)
        bank = Bank(seed, sigma, self.result.samples, self.spec.obs_shape)
        return SmoothedAgent(Smoothing(self.behaviour(), self.spec), bank, self.result.q_range)


@dataclass(frozen=True)
class SearchedRecipe(PolicyRecipe):
    """The plain policy of a certificate against forced actions."""

    certificate: Certificate = field(kw_only=True)

    def slots(self, n_episodes: int) -> int:
        return super().slots(n_episodes) if self.certificate.stated.in_batches else 1


def is_certificate(source: PolicySource) -> bool:
    if not isinstance(source, str | Path):
        return False
    path = Path(source).expanduser()
    return (path / CERTIFICATE_FILE).is_file() or (path.suffix.lower() == ".json" and path.is_file())


def _code_named(task: str, settings: Mapping[str, Any]) -> dict[str, str]:
    named = {"task": task, **{name: settings.get(name) for name in ("model", "mixer", "algorithm")}}
    return {name: str(value) for name, value in named.items() if ":" in str(value)}


def keep_policy(recipe: PolicyRecipe, read_with: FileSettings, folder: Path) -> PolicyRecord:
    """Weights are copied beside their certificate, since a run's best policy changes when it is resumed."""
    keep_opponents(folder, recipe.game.facts.opponents.values())
    record = PolicyRecord(source=recipe.source, task=recipe.task, sha256=recipe.sha256)
    if not recipe.has_network:
        return record
    if recipe.task and not (recipe.acting_only or recipe.part):
        settings, name = recipe.settings.model_dump(mode="json"), "policy.safetensors"
        PolicyFile(recipe.task, settings, 0, recipe.weights).write(folder / name)
        return record.model_copy(update={"file": name, "code": _code_named(recipe.task, settings)})
    original = weights_path(recipe.source)
    with whole_file(kept := folder / f"policy{original.suffix}") as file:
        file.write(original.read_bytes())
    earlier = read_certificate(original.parent).policy if is_certificate(original.parent) else record
    reading = (earlier.reading if earlier.file == original.name else {}) | read_with.said
    if recipe.statistics:
        with whole_file(folder / _STATISTICS_FILE) as file:
            file.write(recipe.statistics.read_bytes())
        reading["vec_normalize"] = _STATISTICS_FILE
    return record.model_copy(update={"file": kept.name, "reading": reading})


def _source_of(certificate: Certificate) -> str | Path:
    record = certificate.policy
    if record.file:
        if not (kept := certificate.folder / Path(record.file).name).is_file():
            raise UserError(f"{kept} is missing; it holds the weights that were certified")
        if (policy := PolicyFile.read(kept)) and _code_named(policy.task, policy.settings) != record.code:
            raise UserError(f"{kept} asks to run other classes than its certificate names")
        return kept
    if record.task is None:
        return record.source
    for path in filter(Path.is_file, record.places):
        if not (policy := PolicyFile.read(path)):
            return path  # another project's file, which is compared once it has been read
        if weights_sha256(policy.weights) == record.sha256:
            return path
    raise UserError(f"{record.source} no longer holds the weights that {certificate.folder} certifies")


def _certified_game(certificate: Certificate) -> dict[str, Any]:
    game = certificate.game
    stored = {"env": game.env, "opponent": [STOCK], **game.options}
    if not game.whole_episodes:
        stored["max_episode_steps"] = game.horizon
    return stored


def code_in(certificate: Certificate, *, with_game: bool = True) -> list[trust.NamedCode]:
    """Beside what its policy file names."""
    game = trust.in_game(_certified_game(certificate) | {"env": certificate.game.env}) if with_game else []
    return game + trust.in_policy_name(certificate.policy.source)


def _reading(certificate: Certificate, read_with: FileSettings) -> Reading:
    stored = certificate.policy.reading
    for name in ("activation", "squash", "vec_normalize"):  # The checksum does not always cover these.
        if name in read_with.said and read_with.said[name] != stored.get(name):
            raise UserError(
                f"{certificate.folder} says how its policy is read, so leave {flag_for(name)} out"
            )
    reading = stored | read_with.said
    if reading.get("vec_normalize") == _STATISTICS_FILE:
        reading["vec_normalize"] = str(certificate.folder / _STATISTICS_FILE)
    return Reading.parse(reading)


def _plain(
    certificate: Certificate, game_options: Mapping[str, Any], read_with: FileSettings
) -> PolicyRecipe:
    """On the certified game, but for what `game_options` change."""
    record, game, stored = certificate.policy, certificate.game, _certified_game(certificate)
    if canonical_name(game_options.get("env") or game.env) != canonical_name(game.env):
        stored = {}
    trust.check(certificate.folder, code_in(certificate, with_game=bool(stored)))
    offer_opponents(certificate.folder)
    if "opponent" in game_options and "facts" in stored:
        stored["facts"] = stored["facts"] | {"opponents": {}}
    options = {**stored, **game_options, "env": game_options.get("env") or game.env}
    recipe = open_policy(_source_of(certificate), options, _reading(certificate, read_with))
    if recipe.sha256 != record.sha256:
        raise UserError(f"{recipe.source} is no longer the policy that {certificate.folder} certifies")
    return recipe


def open_plain(
    source: PolicySource, game_options: Mapping[str, Any], read_with: FileSettings
) -> PolicyRecipe:
    """As `open_policy`, but a certificate stands for its policy before smoothing."""
    if is_certificate(source):
        certificate = read_certificate(Path(source).expanduser())
        return _plain(certificate, game_options, read_with)
    return open_policy(source, game_options, read_with)


def open_smoothed(
    source: PolicySource, game_options: Mapping[str, Any], read_with: FileSettings, sigma: float | None
) -> PolicyRecipe:
    """As `open_policy`, but a certificate stands for the policy that it certifies at `sigma`."""
    if not is_certificate(source):
        if sigma is not None:
            raise UserError(f"--sigma picks one of a certificate's policies, and {source} is no certificate")
        return open_policy(source, game_options, read_with)
    certificate = read_certificate(Path(source).expanduser())
    results: dict[float | None, Result] = {result.sigma: result for result in certificate.results}
    results[None] = certificate.stated
    if sigma is not None and certificate.smoothing == "none":
        raise UserError(f"{source} certifies a policy that is not smoothed; leave --sigma out")
    if sigma not in results:
        sigmas = ", ".join(f"{result.sigma:g}" for result in certificate.results)
        raise UserError(f"{source} certifies nothing at --sigma {sigma:g}; it has {sigmas}")
    recipe = _plain(certificate, game_options, read_with)
    if versions := changed_rules(facts_in(certificate.game.options), recipe.spec):
        _log.warning(
            "%s holds under version %d of the battle simulator's rules, not version %d; certify it again",
            *(source, *versions),
        )
    if certificate.smoothing == "none":
        return SearchedRecipe(**vars(recipe), certificate=certificate)
    return CertifiedRecipe(**vars(recipe), certificate=certificate, result=results[sigma])
