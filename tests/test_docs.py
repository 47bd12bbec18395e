"""The manual's commands and code run as written, only shorter, and its reference is that of the code."""

import re
import runpy
import shlex
import shutil
from contextlib import contextmanager
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from unittest.mock import Mock

import pytest
from matplotlib.figure import Figure

from docs.tooling import reference
from parl_apps import api
from parl_apps.cli.flags import given
from parl_apps.cli.main import main, read_command
from parl_apps.config.presets import resolve
from parl_apps.experiments.schedule import ThisMachine
from parl_apps.tasks.base.lookup import TASK_NAMES, find_task
from parl_apps.training.plan import Plan
from tests.short_runs import REPOSITORY

PAGES = [*sorted(REPOSITORY.glob("*.md")), *sorted(REPOSITORY.glob("docs/*.md"))]
CHECKED_ONLY = {
    "a real game": r"smac:|smacv2:|unity:|--env-path",
    "a package that is not installed": r"mpe2|lbforaging|sisl|my_package",
    "the reader's own files": r"\.(pth|zip|pdparams)\b|epymarl/|results/sacred|ODIS/|eval theirs",
    "other machines, or a server that stays": r"cluster|--device gpu|^board|^doctor",
    "a team that has learned": r"--mean-return",
    "many seconds, however short": r"atari:|qmix-all-maps|^sweep smac",
}
"""What a command needs, if only its flags and settings can be checked."""
SHORT_RUN = {
    **{"steps": 8, "actors": 0, "envs_per_actor": 2, "round_steps": 6, "updates": 1},
    **{"batch_size": 2, "memory_warmup_size": 2, "env_steps_per_update": 8, "episodes_per_update": 2},
    **{"epochs": 1, "minibatches": 1, "test_episodes": 1, "final_episodes": 1},
}
CUT_EPISODES = {"max_episode_steps": 4}
WHOLE_EPISODES = {"steps": 128, "env_steps_per_update": 64}
"""For the tutorial, which names a report's files. Cut episodes would make another game, with other files."""
SHORTER = {
    r"^(eval|record|tournament) ": "--episodes 4",
    r"^replay (?!.*--(lost|episode)).*\.html": "--show 1 --episodes 1",
    r"^replay .*--lost": "--show 1",
    r"^replay (?!.*(\.html|--episode))": "--max-episode-steps 3",
    r"^exploit ": "--episodes 2",
    r"^attack ": "--steps 1 --episodes 2",
    r"^certify .*actions": "--m 4",
    r"^certify(?!.*actions)": "--m 16 --horizon 3",
    r"^resume .*--steps": "--steps 16",
    r"^sweep (?!compare)": "--seeds 0 --check",
    r"^sweep compare": "--seeds 0",
    r"^(qmix|ppo|dqn|ddpg|train|resume|sweep)\b": "--no-board",
}
"""Flags that are added to the commands that match. Of two values of a flag, the later counts."""


def blocks(page):
    return re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)


@contextmanager
def everything_shortened(folder, episodes=CUT_EPISODES):
    """A run is planned with the settings as written, and then trains here on a few short episodes."""
    plan_as_written = Plan.new

    def short_plan(*arguments):
        plan = plan_as_written(*arguments)
        short = {
            name: value for name, value in SHORT_RUN.items() if vars(plan.settings).get(name) is not None
        }
        return replace(plan, settings=plan.settings.model_copy(update=short | episodes))

    def train_here(machine, job, running):
        api.resume(job.run.path)
        return Mock(**{"rows.return_value": [], "new_words.return_value": "", "failure.return_value": None})

    def blank_figure(figure, target, **options):
        if not hasattr(target, "write"):
            Path(target).touch()

    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.delenv("PARL_APPS_LOGS", raising=False)
        patch.setattr(Plan, "new", short_plan)
        patch.setattr(ThisMachine, "start", train_here)
        patch.setattr(api, "add_pictures", lambda summary: summary)
        patch.setattr(Figure, "savefig", blank_figure)
        yield


@pytest.fixture(scope="module")
def first_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tutorial")
    with everything_shortened(folder):
        api.train("qmix", output="logs/first")
    return folder


def check_settings(arguments):
    args = read_command(arguments)
    if args.command in TASK_NAMES:
        resolve(find_task(args.command), given(args))
    for each in vars(args.module).values():
        if isinstance(each, type) and issubclass(each, api.Settings):
            each.parse(given(args))


def run_line(line, shown_below, capsys):
    if module := re.match(r"\S*python -m (?!pip)(\S+)", line):
        assert find_spec(module[1]), line
    if script := re.match(r"\S*python (\S+\.py)", line):
        assert (REPOSITORY / script[1]).is_file(), line
    if not (ours := re.match(r"(?:bash run\.sh|parl-apps) (?!test|-)(.*)", line)):
        return
    arguments = shlex.split(ours[1], comments=True)
    command = " ".join(arguments)
    check_settings(arguments)
    if any(re.search(pattern, command) for pattern in CHECKED_ONLY.values()):
        return
    added = " ".join(flags for pattern, flags in SHORTER.items() if re.search(pattern, command))
    status, error = main([*arguments, *added.split()]), capsys.readouterr().err
    if shown_below.startswith("error: "):
        assert (status, error.strip()) == (2, shown_below), line
    else:
        assert status == 0, f"{line}\n{error}"


@pytest.mark.parametrize("page", list(filter(blocks, PAGES)), ids=lambda page: page.name)
def test_a_page_works_as_written(page, first_run, tmp_path, capsys):
    is_tutorial = page.name == "tutorial.md"
    if not is_tutorial:
        shutil.copytree(first_run, tmp_path, dirs_exist_ok=True)
    variables = {"__name__": "__main__"}
    with everything_shortened(tmp_path, WHOLE_EPISODES if is_tutorial else CUT_EPISODES):
        for language, text in blocks(page):
            if file := re.match(r"# (\S+\.(?:py|yaml))\n", text):
                Path(file[1]).write_text(text, encoding="utf-8")
            elif language == "python":
                exec(compile(text, page.name, "exec"), variables)
            elif language in ("bash", "console"):
                lines = text.replace("\\\n", " ").splitlines()
                for line, below in zip(lines, [*lines[1:], ""], strict=True):
                    if language == "bash" or line.startswith("$ "):
                        run_line(line.removeprefix("$ "), below, capsys)
    for figure in re.findall(r"`(logs/\S+\.png)`", page.read_text(encoding="utf-8")):
        assert (tmp_path / figure).is_file()


def test_links_lead_somewhere_in_the_repository():
    """The site's build checks them as the site has them."""
    for page in [*PAGES, *reference.FOLDER.iterdir()]:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
            target = page.parent / path if path else page
            assert target.exists(), (page.name, path)
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
                anchors = [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
                assert anchor in anchors, (page.name, path)


def test_the_reference_is_that_of_the_code():
    pages = reference.pages()
    assert set(pages) == set(reference.FOLDER.iterdir())
    outdated = [path.name for path, text in pages.items() if path.read_text(encoding="utf-8") != text]
    assert not outdated, "run `python -m docs.tooling.reference`"


def test_the_public_names_are_the_documented_ones():
    names = re.findall(
        r"^### (\w+)$", (reference.FOLDER / "api.md").read_text(encoding="utf-8"), re.MULTILINE
    )
    assert sorted(names) == sorted(api.__all__)


@pytest.fixture
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PARL_APPS_LOGS", raising=False)


def test_a_users_own_game_and_model_learn_on_xparl_and_are_certified(in_an_empty_folder, capsys):
    runpy.run_path(str(REPOSITORY / "examples" / "own_game_and_model.py"), run_name="__main__")
    out = capsys.readouterr().out
    assert "sound: 1\nMean return: 10.0\n" in out
    assert "95%" in out


def test_a_trained_team_plays_in_a_smac_style_loop(in_an_empty_folder, capsys):
    runpy.run_path(str(REPOSITORY / "examples" / "smac_style_loop.py"), run_name="__main__")
    assert "Battles played: 10" in capsys.readouterr().out
