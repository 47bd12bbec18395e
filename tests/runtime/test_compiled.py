import subprocess
import sys

from parl_apps.envs.battle import engine
from parl_apps.runtime.compiled import kernel_files

CALLER = """
from kernels import middle, plain
from parl_apps.runtime.compiled import cached

@cached()
def answer():
    return middle.doubled()

print(answer(), answer.stats.cache_hits.total())
"""
MIDDLE = "from kernels.deep import njit, one\n@njit\ndef doubled():\n    return 2 * one()\n"
DEEP = "from numba import njit\n@njit\ndef one():\n    return {}\n"


def test_a_kernel_is_compiled_anew_only_when_a_kernel_that_it_may_call_changes(tmp_path):
    def answer_and_hits(**sources):
        for name, source in sources.items():
            (tmp_path / "kernels" / f"{name}.py").write_text(source)
        program = f"import sys; sys.path.append({str(tmp_path)!r}); import kernels.caller"
        return subprocess.check_output([sys.executable, "-Bc", program], text=True).split()

    (tmp_path / "kernels").mkdir()
    assert answer_and_hits(caller=CALLER, middle=MIDDLE, deep=DEEP.format(1), plain="") == ["2", "0"]
    assert answer_and_hits(plain="# No kernel here.") == ["2", "1"]
    assert answer_and_hits(deep=DEEP.format(3)) == ["6", "0"]


def test_the_battle_s_cache_follows_the_random_stream_and_not_the_drawing():
    names = {path.name for path in kernel_files(engine.__name__)}
    assert {"simulator.py", "combat.py", "units.py"} <= names
    assert not {"drawing.py", "contract.py", "settings.py"} & names
