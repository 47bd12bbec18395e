import imageio.v3 as imageio
import pytest

from parl_apps import api
from parl_apps.report import video


@pytest.mark.parametrize("suffix", [".gif", ".MP4"])
def test_an_episode_moves_and_a_long_one_is_thinned(tmp_path, monkeypatch, suffix):
    monkeypatch.setattr(video, "MAX_FRAMES", 20)
    path = api.replay("heuristic", env="tennis", max_episode_steps=60, output=tmp_path / f"rally{suffix}")
    frames = imageio.imread(path, extension=suffix.lower())
    assert 10 <= len(frames) <= 21
    assert (frames[0] != frames[-1]).any()
    with pytest.raises(api.UserError, match="never overwritten"):
        api.replay("random", env="tennis", output=path)
