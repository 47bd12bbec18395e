import resource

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
    "blank lines": lambda text: ("\n" + text.replace("\n", " \n\n")).encode(),
    "byte-order mark": lambda text: text.encode("utf-8-sig"),
    "UTF-16": lambda text: text.encode("utf-16"),
    "torn by a kill": lambda text: (text + '{"4').encode(),
}
AS_SPREADSHEETS_SAVE = {
    "semicolons": lambda text: text.replace(",", ";").replace(".", ",").encode(),
    "quoted": lambda text: "".join('"' + row.replace(",", '","') + '"\n' for row in text.split()).encode(),
    "sorted": lambda text: "\n".join(sorted(text.split(), reverse=True)).encode(),
    "empty rows": lambda text: (text + ",,\n").encode(),
    "last number cut": lambda text: text[:-2].encode(),
}


def go_on(folder, n_kept=3, last=2.75, **scores):
    log = EpisodeLog(folder, n_kept, {"mean_return": last})
    log.rewind()
    log.write([{"episode": n_kept + 1, "env_steps": 40, **(scores or {"mean_return": 3.0})}])
    return (folder / "episodes.csv").read_text()


@pytest.mark.parametrize("form", AS_EDITORS_SAVE)
def test_metrics_saved_again_lose_no_row(form, tmp_path):
    (tmp_path / "metrics.jsonl").write_bytes(AS_EDITORS_SAVE[form](METRICS))
    assert [row["eval_reward"] for row in read_metrics(tmp_path)] == [0.5, 1.5]


@pytest.mark.parametrize("form", AS_EDITORS_SAVE | AS_SPREADSHEETS_SAVE)
def test_episodes_saved_again_lose_no_row(form, tmp_path):
    (tmp_path / "episodes.csv").write_bytes((AS_EDITORS_SAVE | AS_SPREADSHEETS_SAVE)[form](EPISODES))
    assert go_on(tmp_path) == EPISODES + "4,40,3.0\n"


def test_episodes_past_the_checkpoint_are_played_again(tmp_path):
    (tmp_path / "episodes.csv").write_text(EPISODES)
    assert go_on(tmp_path, 1, 0.5) == "episode,env_steps,mean_return\n1,10,0.5\n2,40,3.0\n"


def test_columns_may_come_and_go(tmp_path):
    (tmp_path / "episodes.csv").write_text('episode,note,env_steps,mean_return\n1,"good, this",10,0.5\n')
    assert go_on(tmp_path, 1, 0.5, success=1.0).splitlines() == [
        "episode,note,env_steps,mean_return,success",
        '1,"good, this",10,0.5,',
        "2,,40,,1.0",
    ]
    assert read_episodes(tmp_path)["env_steps"].tolist() == [10, 40]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (EPISODES.replace("2,20,-1.25\n", ""), "episode 2 is missing"),
        (EPISODES[:-9], "episode 3 is missing"),
        ("", "episode 1 is missing"),
        (EPISODES + "mean,,0.6\n", "line 5"),
        (EPISODES.replace("0.5", "01-May"), "text in place of a number"),
    ],
)
def test_lost_episodes_are_named(text, cause, tmp_path):
    (tmp_path / "episodes.csv").write_text(text)
    with pytest.raises(UserError, match=f"episodes.csv is damaged: .*{cause}"):
        go_on(tmp_path)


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
