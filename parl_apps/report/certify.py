"""`certify` as one call: the certificate, its plot and, if asked for, a video."""

from contextlib import closing
from pathlib import Path
from typing import Any

from parl_apps.certify.settings import CertifySettings
from parl_apps.config import trust
from parl_apps.extras import extra
from parl_apps.policies.evaluate import Progress
from parl_apps.policies.opponents import open_game
from parl_apps.policies.own import PolicySource
from parl_apps.report.video import NotDrawableError, record_episode
from parl_apps.rollout.episodes import FixedActions, NoisyPolicy
from parl_apps.runs.certificate import Certificate


@trust.takes_trust_code
def certify(
    policy: PolicySource | None = None,
    *,
    output: str | Path | None = None,
    progress: Progress | None = None,
    **settings: Any,
) -> Certificate:
    """Certify a run folder, a weights file, `random` or `heuristic`; with none, train a small policy first.

    Settings are the flags of `certify`. After Ctrl-C the certificate holds what was proved by then, and its
    `interrupted` is set.
    """
    options = CertifySettings.parse(settings)
    from parl_apps.certify.run import prove  # loads Numba and SciPy

    certificate = prove(policy, options, None if output is None else Path(output).expanduser(), progress)
    with extra("plot"):
        from parl_apps.report.certificate import draw_certificate  # matplotlib takes a second to load

        draw_certificate(certificate)
    if options.capture_video and not certificate.interrupted:
        with extra("video"):
            _record(certificate, options)
    return certificate


def _record(certificate: Certificate, options: CertifySettings) -> None:
    """The first sigma's first episode: its certified actions, or for gre a fresh noisy one."""
    recipe, result = options.open(certificate.folder), certificate.results[0]
    actions = result.episodes[0].actions if result.episodes else None
    if actions == []:
        raise NotDrawableError("no step was played")
    steps = len(actions) if actions else certificate.game.horizon
    with closing(
        open_game(recipe.game.model_copy(update={"max_episode_steps": steps}), 1, drawing=True)
    ) as env:
        policy = (
            FixedActions([each] for each in actions)
            if actions
            else NoisyPolicy(recipe.build(env), result.sigma)
        )
        record_episode(env, policy, certificate.seed, certificate.folder / "episode.gif")
