"""Playing the smoothed policy that a certificate names."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from scipy.special import ndtr

from benchmarks.reliability.coverage import write_rounding_policy
from parl_apps import api
from parl_apps.certify.run import prove
from parl_apps.certify.settings import CertifySettings
from parl_apps.errors import UserError
from parl_apps.policies.evaluate import PlaySettings
from parl_apps.runs.policy_file import PolicyFile

STORED_RUN = Path(__file__).parents[1] / "training/format-1/dqn"
DIAL = {"env": "python:benchmarks.reliability.coverage:Dial", "env_args": {"at": 1.0}}
"""The plain policy always wins; under noise, only while its number stays above a half."""


def certified(folder, policy=None, **settings):
    policy = policy or write_rounding_policy(folder / "policy.npz", 2)
    settings = {"activation": "relu", **settings} if str(policy).endswith(".npz") else settings
    return prove(policy, CertifySettings.parse({"m": 50, **settings}), folder / "certificate", None)


def test_the_noisy_policy_plays_from_a_moved_folder_with_its_weights_gone(tmp_path):
    certificate = certified(tmp_path, **DIAL, method="gre", sigma=(0.5, 0.01))
    (tmp_path / "policy.npz").unlink()
    moved = certificate.folder.rename(tmp_path / "moved")
    assert api.evaluate(moved)["smoothing"] == {"kind": "one_sample", "sigma": certificate.stated.sigma}
    low, high = api.evaluate(moved, sigma=0.5, episodes=400)["mean_return_ci95"]
    assert low < ndtr(1) < high < 1

    def actions(**settings):
        player = api.load_policy(moved / "certificate.json", sigma=0.5, **settings)
        return [int(player.act([0.5])) for _ in range(60)]

    assert actions(seed=1) == actions(seed=1) != actions() != actions()
    with pytest.raises(UserError, match=r"it has 0\.5, 0\.01"):
        api.evaluate(moved, sigma=0.3)
    with pytest.raises(UserError, match="no certificate"):
        api.evaluate("random", env="paddle", sigma=0.3)


@pytest.mark.parametrize("smoothing", ["mean", "vote"])
def test_the_averaged_policy_takes_the_certified_actions(tmp_path, smoothing):
    """The plain policy takes action 1 here, but under this much noise the outer actions are likelier."""
    policy = write_rounding_policy(tmp_path / "policy.npz", 3)
    game = {"env": DIAL["env"], "env_args": {"at": 1.4, "pays": [0, 1, 2]}}
    clipping = {"q_range": "1 2"} if smoothing == "mean" else {}
    certificate = certified(
        tmp_path,
        policy,
        **game,
        **clipping,
        method="loact",
        max_episodes=1,
        m=2000,
        sigma=3,
        smoothing=smoothing,
    )
    assert certificate.results[0].episodes[0].actions == [2]
    assert (
        api.load_policy(policy, **game, activation="relu").act([1.4]),
        api.load_policy(certificate.folder).act([1.4]),
    ) == (
        1,
        2,
    )
    assert api.evaluate(certificate.folder, episodes=2)["mean_return"] == 2


def test_another_project_s_file_is_read_as_it_was_when_certified(tmp_path):
    first = certified(tmp_path, **DIAL, method="gre", activation="tanh")
    again = prove(first.folder, CertifySettings.parse({"method": "gre", "m": 50}), tmp_path / "again", None)
    assert PlaySettings().open(again.folder).chain.activation == "tanh"


def test_a_replay_shows_the_certified_start_and_horizon(tmp_path):
    certificate = certified(tmp_path, "heuristic", env="paddle", method="gre", horizon=9, seed=7)
    assert api.evaluate(certificate.folder, episodes=2)["mean_length"] == 9
    videos = [
        api.replay(certificate.folder, output=tmp_path / f"{index}.gif", **seed).read_bytes()
        for index, seed in enumerate([{}, {"seed": 7}, {"seed": 0}])
    ]
    assert videos[0] == videos[1] != videos[2]


def test_other_weights_or_classes_than_those_certified_are_refused(tmp_path):
    kept = certified(tmp_path, STORED_RUN, method="gre", horizon=3).folder / "policy.safetensors"
    assert api.evaluate(kept.parent, episodes=1)["mean_length"] == 3
    policy = PolicyFile.read(kept)
    doubled = {name: 2 * array for name, array in policy.weights.items()}
    PolicyFile("dqn", policy.settings, 0, doubled).write(kept)
    with pytest.raises(UserError, match="no longer the policy"):
        api.evaluate(kept.parent)
    PolicyFile("dqn", policy.settings | {"model": "other:Model"}, 0, policy.weights).write(kept)
    with pytest.raises(UserError, match="other classes"):
        api.evaluate(kept.parent)
    kept.unlink()
    with pytest.raises(UserError, match="missing"):
        api.evaluate(kept.parent)


def test_a_certificate_of_format_1_plays_the_weights_of_its_run(tmp_path):
    run = shutil.copytree(STORED_RUN, tmp_path / "run")
    folder = shutil.copytree(Path(__file__).with_name("format-1"), run / "certificates/loact-1")
    assert api.read_certificate(folder).results[0].episodes[0].certified_steps == 3
    assert api.evaluate(folder, episodes=2)["smoothing"] == {"kind": "vote", "sigma": 0.1}
    shutil.rmtree(run / "checkpoints")
    with pytest.raises(UserError, match="no longer holds"):
        api.evaluate(folder)


@pytest.mark.parametrize("version", [2, 3])
def test_a_stored_certificate_stays_readable_and_playable(version):
    folder = Path(__file__).with_name(f"format-{version}")
    certificate = api.read_certificate(folder)
    stored = json.loads((folder / "certificate.json").read_text())
    stored["policy"]["reading"] = stored["policy"]["reading"] or {"assumed": True}
    assert certificate.model_dump(mode="json", exclude_unset=version < 3) == stored
    assert certificate.results[0].episodes[0].certified_steps == 3
    assert [api.load_policy(folder).act(np.array([0, 0, lean, 0])) for lean in (-0.1, 0.1)] == [0, 1]
