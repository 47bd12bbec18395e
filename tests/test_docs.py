"""The manual's code runs, its commands are ones that the program takes, and its links lead somewhere."""

import re
import runpy
import shlex

import pytest

from parl_apps import api
from parl_apps.cli.main import read_command
from tests.short_runs import REPOSITORY

PAGES = [REPOSITORY / "README.md", *sorted((REPOSITORY / "docs").glob("*.md"))]
every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PARL_APPS_LOGS", raising=False)


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name
)
def test_python_blocks_run(page):
    exec(compile("\n".join(blocks(page, "python")), page.name, "exec"), {"__name__": "__main__"})


@every_page
def test_commands_use_real_flags(page):
    lines = "\n".join(blocks(page, "bash")).replace("\\\n", " ")
    for command in re.findall(r"(?:bash run\.sh|^parl-apps) (?!test|-)([^&|;>\n]+)", lines, re.MULTILINE):
        read_command(shlex.split(command, comments=True))


@every_page
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings
            ]


def test_the_public_names_are_the_documented_ones():
    table = [
        line.split("|")[1]
        for line in (REPOSITORY / "docs" / "python.md").read_text().partition("\n## ")[0].splitlines()
        if line.startswith("| `")
    ]
    assert set(re.findall(r"`(\w+)", " ".join(table))) == set(api.__all__)
    assert all(getattr(api, name) for name in api.__all__)


def test_a_users_own_game_and_model_learn_on_xparl_and_are_certified(capsys):
    runpy.run_path(str(REPOSITORY / "examples" / "own_game_and_model.py"), run_name="__main__")
    out = capsys.readouterr().out
    assert "sound: 1\nMean return: 10.0\n" in out
    assert "95%" in out


def test_a_trained_team_plays_in_a_smac_style_loop(capsys):
    runpy.run_path(str(REPOSITORY / "examples" / "smac_style_loop.py"), run_name="__main__")
    assert "Battles played: 10" in capsys.readouterr().out
