"""`attack`: a fresh attacker learns against a frozen policy, and the policy is scored under it."""

from collections import deque
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from parl_apps.adversaries.trainee import Practice, Trainee
from parl_apps.config import trust
from parl_apps.config.schema import Widths
from parl_apps.config.threat import ThreatName, ThreatSettings
from parl_apps.envs.contract import is_rate
from parl_apps.envs.settings import idle_rewards
from parl_apps.errors import UserError
from parl_apps.policies.evaluate import MAX_EPISODES, Progress, ScoreSettings, score
from parl_apps.policies.load import PolicyRecipe
from parl_apps.policies.opponents import open_game
from parl_apps.policies.own import PolicySource
from parl_apps.rollout.episodes import NoisyPolicy
from parl_apps.rollout.seeds import Stream, stream
from parl_apps.runs.files import FORMAT_VERSION, write_json
from parl_apps.runs.folder import check_output_is_free, new_folder
from parl_apps.settings import PositiveCount, refuse_idle
from parl_apps.tasks.base.lookup import find_task
from parl_apps.threats.attacker import (
    ATTACKER_FILE,
    HIDDEN_SIZES,
    Attacker,
    Description,
    check_victim,
    learning_settings,
    pace,
)
from parl_apps.threats.game import attackers_game

RESULT_FILE = "attack.json"
_RECENT_EPISODES = 500


class AttackSettings(ThreatSettings, ScoreSettings):
    threat: ThreatName | None = None
    """What the attacker may do: force some actions, play one agent, or change what the agents see."""
    steps: PositiveCount = 1_000_000
    """Environment steps that the attacker trains for. Give it as many as the policy had."""
    episodes: Annotated[PositiveCount, Field(le=MAX_EPISODES)] = 500
    """Fresh episodes for each score: unattacked, under random attacks, and under the attacker."""
    hidden_sizes: Widths = HIDDEN_SIZES
    """Widths of the attacker's hidden layers."""


def _trained(
    recipe: PolicyRecipe, about: Description, options: AttackSettings, progress: Progress | None
) -> Attacker:
    threat, ppo, headline = Attacker(about).threat(recipe.spec), find_task("ppo"), recipe.spec.headline
    chosen = {"seed": options.seed, "hidden_sizes": about.hidden_sizes, "lr_anneal_steps": options.steps}
    settings = learning_settings(**chosen, **pace(recipe.spec, options.steps, alone=recipe.is_own))
    n_envs, n_rows = settings.envs_per_actor, settings.round_steps
    trainee, recent = Trainee(ppo, settings, threat.spec), deque[float](maxlen=_RECENT_EPISODES)
    with closing(open_game(recipe.game, n_envs)) as env:
        victim = recipe.victim(NoisyPolicy(recipe.build(env), options.obs_noise))
        game = attackers_game(env, n_envs, threat, victim)
        practice, rng = Practice(ppo, settings, game), stream(options.seed, Stream.ACTOR)
        game.rng = rng
        while trainee.env_steps < options.steps:
            if progress:
                note = f"{headline.replace('_', ' ')} {np.mean(recent):.1%}" if recent else ""
                progress(trainee.env_steps, options.steps, note)
            trajectory, episodes = practice.play_on(trainee.briefing(), n_rows, rng)
            recent.extend(episode.measures[headline] for episode in episodes if is_rate(headline))
            trainee.absorb([trajectory])
            trainee.update()
    return Attacker(about, trainee.learner.acting_weights(), trainee.env_steps)


@trust.takes_trust_code
def attack(
    policy: PolicySource,
    *,
    output: str | Path | None = None,
    progress: Progress | None = None,
    **settings: Any,
) -> dict[str, Any]:
    """Train an attacker, and save it in a new folder. Returns `evaluate`'s scores under it.

    Those of the same episodes with no attack, and with random ones, are under `unattacked` and `random`.
    """
    options, output = AttackSettings.parse(settings), None if output is None else Path(output).expanduser()
    if options.threat is None:
        raise UserError("say what the attacker may do: --threat actions, traitor or observations")
    refuse_idle(options.idle_under(options.threat, "--threat"), options.model_fields_set)
    check_output_is_free(output)
    recipe, powers = options.open(policy), options.powers(options.threat)
    refuse_idle(idle_rewards(recipe.game), options.model_fields_set)
    powers.check(recipe.spec, "--threat")
    check_victim(powers, recipe.source, has_scores=recipe.scoring_network() is not None)

    def scores_under(attacker: Attacker | None) -> dict[str, Any]:
        how = options.episodes, options.seed, options.obs_noise, progress
        return score(replace(recipe, attacker=attacker), *how)

    unattacked = scores_under(None)
    about = Description(
        **powers._asdict(),
        env=recipe.spec.name,
        length=unattacked["mean_length"],
        hidden_sizes=options.hidden_sizes,
        policy=recipe.source,
        policy_sha256=recipe.sha256,
    )
    existed = output is not None and output.exists()
    folder = new_folder(output, f"attack-{options.threat}-{recipe.spec.name}")
    try:
        attacker = _trained(recipe, about, options, progress)
    except BaseException:
        if not existed:
            folder.rmdir()
        raise
    attacker.write(folder / ATTACKER_FILE)
    result = scores_under(attacker) | {
        "policy": recipe.source,
        "headline": recipe.spec.headline,
        "attacker_steps": attacker.env_steps,
        "unattacked": unattacked,
        "random": scores_under(Attacker(about)),
    }
    write_json(folder / RESULT_FILE, {"format_version": FORMAT_VERSION, **result})
    return result | {"folder": str(folder)}
