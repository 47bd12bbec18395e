import resource

import numpy as np
import pytest

from parl_apps.errors import UserError
from parl_apps.runs.episode_log import EpisodeLog, read_episodes
from parl_apps.runs.files import append
from parl_apps.runs.metrics import read_metrics

EPISODES = "episode,env_steps,mean_return\n1,10,0.5\n2,20,-1.25\n3,30,2.75\n"
METRICS = '{"env_steps": 0, "eval_reward": 0.5}\n{"env_steps": 10, "eval_reward": 1.5}\n'
AS_EDITORS_SAVE = {
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "CR": lambda text: text.replace("\n", "\r").encode(),
    "no last line end": lambda text: text.rstrip().encode(),
    "blank lines": lambda text: text.replace("\n", "\n\n").encode(),
    "byte-order mark": lambda text: text.encode("utf-8-sig"),
    "torn by a kill": lambda text: (text + '{"4').encode(),
}
IN_OTHER_FORMS = {
    "UTF-16": EPISODES.encode("utf-16"),
    "semicolons": EPISODES.replace(",", ";").replace(".", ",").encode(),
    "sorted by score": b"episode,env_steps,mean_return\n3,30,2.75\n1,10,0.5\n2,20,-1.25\n",
    "a column renamed": EPISODES.replace("env_steps", "Env Steps").encode(),
    "a row lost": EPISODES.replace("2,20,-1.25\n", "").encode(),
    "the last row lost": EPISODES.removesuffix("3,30,2.75\n").encode(),
    "the last row cut": EPISODES.removesuffix(",2.75\n").encode(),
    "a date for a number": EPISODES.replace("0.5", "01-May").encode(),
    "with notes": b'episode,note,env_steps,mean_return\n1,"good, this",10,0.5\n',
}


def go_on(folder, n_kept=3, **scores):
    log = EpisodeLog(folder, n_kept)
    log.write([{"episode": n_kept + 1, "env_steps": 40, **(scores or {"mean_return": 3.0})}])
    return (folder / "episodes.csv").read_text()


@pytest.mark.parametrize("form", AS_EDITORS_SAVE)
def test_metrics_saved_again_lose_no_row(form, tmp_path):
    (tmp_path / "metrics.jsonl").write_bytes(AS_EDITORS_SAVE[form](METRICS))
    assert [row["eval_reward"] for row in read_metrics(tmp_path)] == [0.5, 1.5]


def test_metrics_in_another_encoding_are_named(tmp_path):
    (tmp_path / "metrics.jsonl").write_text(METRICS, encoding="utf-16")
    with pytest.raises(UserError, match=r"metrics\.jsonl is not UTF-8"):
        read_metrics(tmp_path)


@pytest.mark.parametrize("form", AS_EDITORS_SAVE)
def test_episodes_saved_again_lose_no_row(form, tmp_path):
    (tmp_path / "episodes.csv").write_bytes(AS_EDITORS_SAVE[form](EPISODES))
    assert go_on(tmp_path) == EPISODES + "4,40,3.0\n"


@pytest.mark.parametrize("form", IN_OTHER_FORMS)
def test_episodes_in_another_form_are_set_aside_and_never_overwritten(form, tmp_path, caplog):
    for number in (1, 2):
        (tmp_path / "episodes.csv").write_bytes(IN_OTHER_FORMS[form])
        assert go_on(tmp_path) == "episode,env_steps,mean_return\n4,40,3.0\n"
        assert f"it is kept as episodes-set-aside-{number}.csv" in caplog.text
    assert [path.read_bytes() for path in tmp_path.glob("*aside*")] == [IN_OTHER_FORMS[form]] * 2


def test_episodes_past_the_checkpoint_are_played_again(tmp_path):
    (tmp_path / "episodes.csv").write_text(EPISODES)
    assert go_on(tmp_path, 1) == "episode,env_steps,mean_return\n1,10,0.5\n2,40,3.0\n"


def test_columns_may_come_and_go(tmp_path):
    (tmp_path / "episodes.csv").write_text(EPISODES)
    assert go_on(tmp_path, 1, success=1.0).splitlines() == [
        "episode,env_steps,mean_return,success",
        "1,10,0.5,",
        "2,40,,1.0",
    ]
    np.testing.assert_array_equal(read_episodes(tmp_path)["success"], [np.nan, 1])


def test_a_deleted_log_begins_again_and_says_so(tmp_path, caplog):
    for _ in range(2):
        assert go_on(tmp_path) == "episode,env_steps,mean_return\n4,40,3.0\n"
    assert caplog.text.count("lacks the first 3 episodes") == 2


def test_an_append_that_does_not_fit_is_taken_back(tmp_path):
    path, limits = tmp_path / "log", resource.getrlimit(resource.RLIMIT_FSIZE)
    path.write_bytes(b"whole\n")
    resource.setrlimit(resource.RLIMIT_FSIZE, (8, limits[1]))
    try:
        with pytest.raises(OSError, match=str(path)):
            append(path, b"half of this\n")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert path.read_bytes() == b"whole\n"
