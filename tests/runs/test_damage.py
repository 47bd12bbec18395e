"""With any one file of a run cut, edited or deleted, a command gives the right result or names that file.

A text file that still reads as sound is the exception: it is taken at its word.
"""

import itertools
import logging
import os
import random
import re
import shutil

import pytest

from parl_apps.errors import UserError
from parl_apps.policies.evaluate import evaluate
from parl_apps.policies.export import export
from parl_apps.report.groups import _runs_that_count
from parl_apps.report.records import find_runs
from parl_apps.training.resume import resume
from parl_apps.training.train import train
from tests.short_runs import SHORT, what_was_learned

TINY = SHORT["qmix"] | {"steps": 60, "test_steps": 30, "round_steps": 15, "envs_per_actor": 2}
TINY |= {"max_episode_steps": 12, "memory_warmup_size": 2, "batch_size": 2, "optimizer": "adam"}
TINY |= {"test_episodes": 2, "final_episodes": 2, "mixing_embed_dim": 2, "hypernet_embed_dim": 2}
FILES = ["config.yaml", "metrics.jsonl", "episodes.csv", "summary.json", "vdlrecords.log"]
FILES += [f"checkpoints/{name}.safetensors" for name in ("best", "latest")]
FILES += ["the older checkpoint", "the newer checkpoint"]


def cut(content, chance):
    return content[: chance.randrange(len(content))]


def cut_after_a_line(content, chance):
    return content[: cut(content, chance).rfind(b"\n") + 1]


def flip_a_bit(content, chance):
    place = chance.randrange(len(content))
    return content[:place] + bytes([content[place] ^ 1 << chance.randrange(8)]) + content[place + 1 :]


def change_a_digit(content, chance):
    place = chance.choice([found.start() for found in re.finditer(rb"\d", content)])
    return (
        content[:place]
        + chance.choice([b"%d" % digit for digit in range(10) if digit + 48 != content[place]])
        + content[place + 1 :]
    )


def drop_a_line(content, chance):
    lines = content.splitlines(keepends=True)
    del lines[chance.randrange(len(lines))]
    return b"".join(lines)


def delete(content, chance):
    return None


HARMS = (delete, cut, cut_after_a_line, flip_a_bit, change_a_digit, drop_a_line)
TEXT_FILES = ("config.yaml", "metrics.jsonl", "episodes.csv", "summary.json")
# By default every other pairing. DAMAGE_SEEDS=20 tries them all, at 20 places each.
CASES = list(itertools.product(FILES, HARMS, range(int(os.environ.get("DAMAGE_SEEDS", 0))))) or [
    (file, harm, 0) for place, file in enumerate(FILES) for harm in HARMS[place % 2 :: 2]
]


def result_of(summary):
    return {name: value for name, value in summary.items() if not re.search("seconds|run", name)}


def reported(run):
    warn = logging.getLogger("parl_apps").warning
    (found,) = find_runs([run], warn)
    _runs_that_count("QMIX", [found], warn)
    curves = {name: column.tolist() for name, column in found.columns.items()}
    return found.task, found.settings, curves, result_of(found.summary)


def exported(run):
    path = export(run, format="pymarl", output=run.with_name("agent.npz"))
    content = path.read_bytes()
    path.unlink()
    return len(content), evaluate(run, episodes=2)


# Those that may write come last.
COMMANDS = {
    "eval and export": exported,
    "report": reported,
    "resume": lambda run: result_of(resume(run)),
    "resume --steps": lambda run: (result_of(resume(run, steps=90)), what_was_learned(run)),
}


def contents(run):
    return {path: path.read_bytes() for path in run.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    """A finished run, and what each command makes of it."""
    run = tmp_path_factory.mktemp("sound") / "run"
    train("qmix", output=run, **TINY)
    copy = shutil.copytree(run, tmp_path_factory.mktemp("copy") / "run")
    return run, {name: command(copy) for name, command in COMMANDS.items()}


@pytest.mark.parametrize(("file", "harm", "seed"), CASES)
def test_each_command_is_right_or_names_the_file(sound, file, harm, seed, tmp_path, caplog):
    original, right = sound
    run = shutil.copytree(original, tmp_path / "run")
    seed = f"{file} {harm.__name__} {seed}"
    if file.endswith("checkpoint"):
        file = f"checkpoints/{sorted(run.glob('checkpoints/state-*'))['newer' in file].name}"
    harmed = harm((run / file).read_bytes(), random.Random(seed))
    (run / file).unlink() if harmed is None else (run / file).write_bytes(harmed)
    naming = re.compile(re.escape(file.rpartition("/")[2]) + r"|state-\*\.npz" * ("state-" in file))
    for name, command in COMMANDS.items():
        before = contents(run)
        caplog.clear()
        try:
            result = command(run)
        except UserError as refusal:
            assert naming.search(str(refusal)), (name, refusal)
            assert contents(run) == before, name
        else:
            is_an_edit = file in TEXT_FILES and harmed is not None
            assert result == right[name] or naming.search(caplog.text) or is_an_edit, name
            may_write = name == "resume --steps" or (name == "resume" and run / "summary.json" not in before)
            assert may_write or contents(run) == before, name
