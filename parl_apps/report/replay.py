"""`replay` as one call: a video of one episode, or a page of several."""

import logging
from pathlib import Path
from typing import Any

from parl_apps.config import trust
from parl_apps.config.threat import in_words
from parl_apps.envs.lookup import is_battle, options_of
from parl_apps.envs.settings import GameSettings
from parl_apps.errors import UserError
from parl_apps.policies.certified import CertifiedRecipe, is_certificate
from parl_apps.policies.evaluate import EvalSettings, Progress
from parl_apps.policies.load import PolicyRecipe
from parl_apps.policies.own import PolicySource
from parl_apps.report.video import film_chosen
from parl_apps.report.viewer.choice import ViewerSettings, film
from parl_apps.report.viewer.page import as_html
from parl_apps.runs.certificate import read_certificate
from parl_apps.runs.files import new_file, whole_file
from parl_apps.settings import refuse_idle

_log = logging.getLogger(__name__)


def _idle(options: ViewerSettings, *, is_page: bool) -> dict[str, str]:
    if is_page:
        return {"show": "with --episode, which picks one"} if options.episode else {}
    if "episodes" in options.model_fields_set and not (options.episode or options.lost):
        raise UserError(
            "a video shows one episode; pick it from --episodes with --episode N or --lost, "
            "or write an .html page"
        )
    return dict.fromkeys(("show", "beside"), "on a video; give --output a name that ends in .html")


def _beside(source: PolicySource, first: PolicyRecipe, options: ViewerSettings) -> PolicyRecipe:
    """On the first policy's game, whatever it was trained on."""
    names = {"env", "max_episode_steps", "facts", *options_of(first.game.env)}
    game = first.game.model_dump(include=names & set(GameSettings.model_fields))
    how = options.model_dump(include={"device", "attacker", "losing_lines"}, exclude_none=True)
    try:
        return EvalSettings.parse(game | how).open(source)
    except UserError as error:
        raise UserError(f"--beside: {error}") from None


def _page(recipe: PolicyRecipe, options: ViewerSettings, progress: Progress | None) -> bytes:
    others = [] if options.beside is None else [_beside(options.beside, recipe, options)]
    sides, picked = film([recipe, *others], options, progress)
    _log.info("%s", picked)
    notes = [picked, *["These counts and picks are the first policy's."] * bool(others)]
    if recipe.spec.side_N and is_battle(recipe.spec.name):
        notes.append(f"Won and lost are said of {recipe.spec.side_N[0]}.")
    if options.obs_noise:
        notes.append(f"The agents see through noise of {options.obs_noise:g}.")
    if recipe.attacker:
        notes.append(f"Under attack: {in_words(recipe.attacker.as_settings())}.")
    return as_html(sides, notes)


def _stands_for_its_lines(policy: PolicySource, options: ViewerSettings) -> bool:
    """A certificate that has losing lines shows them, unless other episodes are asked for."""
    others = {"seed", "obs_noise", "attacker", "losing_lines", *GameSettings.model_fields}
    if others & options.model_fields_set or not is_certificate(policy):
        return False
    return any(start.outcome == "lost" for start in read_certificate(Path(policy).expanduser()).stated.starts)


@trust.takes_trust_code
def replay(
    policy: PolicySource,
    *,
    output: str | Path | None = None,
    progress: Progress | None = None,
    **settings: Any,
) -> Path:
    """Write one episode to a new `.gif` or `.mp4` file, or several to an `.html` page. Returns its path."""
    options = ViewerSettings.parse(settings)
    is_page = Path(output or "").suffix.lower() == ".html"
    refuse_idle(_idle(options, is_page=is_page), options.model_fields_set)
    if _stands_for_its_lines(policy, options):
        options = options.model_copy(update={"losing_lines": str(policy)})
    recipe, *others = options.open(policy, on_several=options.env is None).on_each_map()
    if others:
        _log.info(
            "Replaying %s, the first of the run's maps; `replay --env` chooses another", recipe.spec.name
        )
    options = options.fitted_to(recipe)
    if isinstance(recipe, CertifiedRecipe) and not {"seed", "episode", "lost"} & options.model_fields_set:
        options = options.model_copy(update={"seed": recipe.certificate.seed})
    path = new_file(output, recipe.spec.name, (".gif", ".mp4", ".html"))
    if is_page:
        content = _page(recipe, options, progress)
        with whole_file(path) as file:
            file.write(content)
    else:
        film_chosen(recipe, options, progress).write(path)
    return path
