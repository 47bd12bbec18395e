import linecache
import sys
import types

import pytest

from parl_apps import user_code
from parl_apps.runs.code_checksums import checksum

FILES = {
    "summed/__init__.py": "import gymnasium\ngymnasium.register('Summed-v0', 'summed.registered:Game')",
    "summed/game.py": "from . import rules\ndef f():\n import summed_late\n import_module('summed_named')",
    "summed/rules.py": "from .deep.prices import PAY",
    "summed/deep/prices.py": "PAY = 1",
    "summed/registered.py": "",
    "summed/unused.py": "",
    "summed_late.py": "import summed.game",
    "summed_named.py": "",
}


@pytest.mark.parametrize("edited", FILES)
def test_a_module_counts_if_it_is_imported_and_comments_never_do(tmp_path, monkeypatch, edited):
    for name, text in FILES.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    before, text = checksum("summed.game:Game"), FILES[edited]
    (tmp_path / edited).write_text(f'"""About."""\n\n{text}  # é\n', "utf-8-sig", newline="\r\n")
    assert checksum("summed.game:Game") == before
    (tmp_path / edited).write_text(f"{text}\nx = 0")
    assert (checksum("summed.game:Game") == before) == ("unused" in edited)
    assert "summed" not in sys.modules


def test_of_a_script_only_what_the_class_uses_counts(tmp_path, monkeypatch):
    def of_script(pay, steps):
        path, script = tmp_path / "script.py", types.ModuleType("__main__")
        path.write_text(
            f"PAY = {pay}\nclass Summed:\n    def step(self):\n        return PAY\nsteps = {steps}"
        )
        linecache.checkcache(str(path))
        exec(compile(path.read_text(), str(path), "exec"), vars(script))
        return checksum(user_code.name_for(script.Summed))

    assert of_script(1, 10) == of_script(1, 200) != of_script(3000, 200)
    assert checksum("absent_from_this_machine:Game") is None
