"""A user's mixer, model, loss or whole task gets all that a stock run has."""

import importlib
import json
import pickle
import subprocess
import sys
from unittest import mock

import numpy as np
import pytest

from parl_apps import api, user_code
from parl_apps.api import nets
from parl_apps.cli.main import main
from parl_apps.config.presets import resolve
from parl_apps.envs.lookup import describe
from parl_apps.nets.batch import Batch
from parl_apps.runs.folder import read_config
from parl_apps.runs.metrics import read_metrics
from parl_apps.tasks.base.lookup import find_task
from parl_apps.tasks.base.plugins import make_behaviour, make_learner
from parl_apps.training.dry_run import dry_run
from parl_apps.training.resume import resume
from parl_apps.training.train import train
from tests.short_runs import REPOSITORY, SHORT, flags, what_was_learned
from tests.tasks.probes import BATTLE, episodes
from tests.tasks.qmix.test_learning import two_step_game

OWN = "tests.tasks.own_methods"
MIXER, LOSS = "examples.own_mixer:AttentionMixer", "examples.own_loss:OptimisticQMIX"
REINFORCE, NETWORK = "examples.own_task:Reinforce", "examples.own_network:DeeperAgent"
ACTOR_CRITIC = "examples.own_actor_critic:ActorCritic"
BRIEF = {"steps": 400, "env_steps_per_update": 50, "max_episode_steps": 20}
ON_POLICY = {"actors": 0, "round_steps": 25, "steps": 400, "test_episodes": 2, "final_episodes": 2}


def test_a_mixer_and_a_loss_from_the_command_line(tmp_path, capsys):
    run, config = tmp_path / "run", tmp_path / "method.yaml"
    config.write_text(f"Algorithm: {LOSS}\nheads: 2\n")
    own = ["--config", config, "--mixer", MIXER, "--optimism", "5e-1", "--output", run, "--no-board"]
    assert main([*flags("qmix", **BRIEF), *map(str, own)]) == 0
    assert read_config(run / "config.yaml")[1].items() >= {"heads": "2", "optimism": "0.5"}.items()
    assert 1 / 3 <= read_metrics(run)[-1]["train_largest_share"] <= 1
    assert b"train_underestimate_loss" in (run / "vdlrecords.log").read_bytes()

    report = api.report(run, tmp_path / "report", baselines="none")
    assert (
        "OptimisticQMIX+AttentionMixer (tuned),1,0,underestimate_loss" in (report / "metrics.csv").read_text()
    )
    assert api.evaluate(run, episodes=2)["episodes"] == 2
    assert api.certify(run, method="gre", m=20, attack=True, horizon=3).results[0].attack
    warm = train("qmix", output=tmp_path / "warm", init_from=run, **SHORT["qmix"] | BRIEF)
    assert read_config(tmp_path / "warm" / "config.yaml")[1]["heads"] == "2" and warm["updates"]

    with pytest.raises(SystemExit):
        main(["qmix", "--mixer", MIXER, "--help"])
    assert "Weighted sums of the agents' values. [4]" in " ".join(capsys.readouterr().out.split())


@pytest.mark.parametrize(
    ("task", "settings", "metric"),
    [
        ("qmix", {"model": f"{OWN}:Packed", "algorithm": f"{OWN}:Reconstructing"}, "reconstruction"),
        ("qmix", {"model": f"{OWN}:Stepped", "mixer": f"{OWN}:AsksForAll"}, "loss"),
        ("dqn", {"algorithm": f"{OWN}:Conservative"}, "gap"),
        ("ddpg", {"algorithm": f"{OWN}:Cloning"}, "distance"),
        (
            "ppo",
            {
                "algorithm": f"{OWN}:Remembering",
                "model": NETWORK,
                "lr_anneal_steps": 900,
                "envs_per_actor": 4,
            },
            "drift",
        ),
        (REINFORCE, {"obs_noise": 0.1}, "loss"),
        ("qmix", {"mixer": f"{OWN}:Annealed", "algorithm": f"{OWN}:Prioritised"}, "least_weight"),
        ("qmix", {"algorithm": "examples.exploration_bonus:CuriousQMIX"}, "novelty"),
        ("dqn", {"algorithm": f"{OWN}:Ensemble"}, "gap"),
        ("dqn", {"algorithm": f"{OWN}:Resetting"}, "loss"),
        ("ppo", {"model": f"{OWN}:Talk", "recurrent": True, "critic": "local", "envs_per_actor": 4}, "loss"),
    ],
)
def test_a_resume_is_bit_for_bit(task, settings, metric, tmp_path, caplog):
    settings = (
        (ON_POLICY if task in ("ppo", REINFORCE) else SHORT[task] | BRIEF) | settings | {"test_steps": 10_000}
    )
    if "model" in settings:
        settings.pop("rnn_hidden_dim", None)
    train(task, output=tmp_path / "whole", **settings | {"steps": 800})
    train(task, output=tmp_path / "halves", **settings)
    resume(tmp_path / "halves", steps=800)
    assert what_was_learned(tmp_path / "whole") == what_was_learned(tmp_path / "halves")
    assert read_metrics(tmp_path / "whole")[-1][f"train_{metric}"] != 0
    assert not [record for record in caplog.records if record.levelname == "WARNING"]


def test_a_packed_network_is_exported_a_step_at_a_time(tmp_path):
    settings = {name: value for name, value in SHORT["qmix"].items() if name != "rnn_hidden_dim"}
    train("qmix", output=tmp_path, model=f"{OWN}:Packed", width=5, **settings | BRIEF)
    exported = api.paddle.jit.load(str(api.export(tmp_path) / "policy"))
    values, hidden = exported(api.paddle.ones([2, 42]), api.paddle.zeros([2, 5]))
    assert (values.shape, hidden.shape) == ([2, 9], [2, 5])
    np.testing.assert_allclose(values[0], values[1], atol=1e-6)  # Paddle rounds each row its own way


def test_dropout_is_on_in_the_loss_alone():
    task = find_task("qmix")
    algorithm = make_learner(task, task.settings.parse({"model": f"{OWN}:Packed"}), BATTLE).alg
    algorithm.model.agent.norm._momentum = 1.0
    batch = episodes(BATTLE, [9, 9, 4], np.random.default_rng(0))
    one, other = (algorithm.values(Batch(**vars(batch))) for _ in range(2))
    assert (one.return_RV == other.return_RV).all() and (one.team_q_RV != other.team_q_RV).any()
    assert not any(layer.training for layer in algorithm.model.sublayers())


def test_the_examples_learn_the_two_step_game(learner):
    team = learner(two_step_game, 3, 2, td_lambda=0, mixer=MIXER, algorithm=LOSS, optimism=20, lr=0.01)
    team.learn(300)
    assert team.greedy_return() == 8


def test_a_whole_task_learns_on_policy(tmp_path, capsys):
    arguments = ["--actors=0", "--steps=2e4", "--width=16", "--final-episodes=10", "--test-episodes=4"]
    assert main(["train", REINFORCE, *arguments, "--no-board", "--json", "--output", str(tmp_path)]) == 0
    summary = json.loads(capsys.readouterr().out)
    assert summary["final"]["mean_return"] > 100  # random play lasts 22 steps
    assert summary["replayed_transitions"] == summary["env_steps"]
    assert api.certify(tmp_path, method="loact", m=200, horizon=2, max_episodes=1).results[0].steps == 2
    assert api.paddle.jit.load(str(api.export(tmp_path) / "policy"))(api.paddle.ones([1, 4])).shape == [1, 2]
    with pytest.raises(api.UserError, match="steps: Input should be greater than 0"):
        api.train(REINFORCE, steps=0)


def test_an_on_policy_learner_gets_rounds_played_with_its_latest_weights(tmp_path):
    from examples import own_task

    class Telling(own_task.Softmax):
        def act(self, step, memory, rng, exploration):
            seen = self.scores(api.paddle.to_tensor(step.obs_ENO), step, memory).numpy()
            return *super().act(step, memory, rng, exploration)[:2], {"logits": seen}

    class Checking(own_task.PolicyGradient):
        def learn(self, trajectory, rng):
            now = self.model(api.paddle.to_tensor(trajectory.obs_TENO)).numpy()
            return super().learn(trajectory, rng) | {"drift": np.abs(now - trajectory.extras["logits"]).max()}

    class Task(own_task.Reinforce):
        Behaviour, Learner = Telling, Checking

    train(Task, output=tmp_path, **ON_POLICY | {"steps": 800, "obs_noise": 0.5})
    assert read_metrics(tmp_path)[-1]["train_drift"] < 1e-6


def test_actors_build_the_acting_network_alone():
    for name, prefix in (("qmix", "agent."), ("ddpg", "actor_model.")):
        task = find_task(name)
        settings = resolve(task, {"mixer": f"{OWN}:BuiltFromSizes"} if name == "qmix" else {})
        acting = make_behaviour(task, settings, describe(settings)).model.state_dict()
        whole = make_learner(task, resolve(task, {}), describe(settings)).model.state_dict()
        assert [prefix + key for key in acting] == [key for key in whole if key.startswith(prefix)]


@pytest.mark.parametrize(
    ("task", "flag", "name", "message"),
    [
        ("qmix", "mixer", "Flat", "must return a tensor of [R, 1], here [24, 1], but returned [24]"),
        ("qmix", "mixer", "Stateless", "forward must take (q_RN, state_RS), but takes (q_RN)"),
        ("qmix", "mixer", "AsksForTheMoon", "hidden_RNH, but asks for moon"),
        ("qmix", "mixer", "BuiltFromSizes", "(spec) or (spec, settings), but takes (n_agents, state_size)"),
        ("qmix", "mixer", "TakesGamma", "declares the setting 'gamma', which the task has"),
        ("qmix", "mixer", "Absent", "cannot find"),
        ("qmix", "model", "ValuesOnly", "must return (values, hidden), but returned [12, 9]"),
        ("qmix", "model", "IgnoresPacking", "other values for whole episodes than a step at a time"),
        ("qmix", "model", "Flat", "lacks hidden_size"),
        ("qmix", "algorithm", "Untrained", "depends on decoder, which nothing trains"),
        ("qmix", "algorithm", "LossPerRow", "one number, here [], but returned [24, 1]"),
        ("qmix", "algorithm", "LossOfBatch", "loss must take (batch, values), but takes (batch)"),
        ("qmix", "algorithm", "Detached", "loss has no gradient"),
        ("qmix", "algorithm", "MetricPerRow", "'returns' must be one number"),
        ("qmix", "algorithm", "Predicting", "would never run"),
        ("qmix", "algorithm", "Conservative", "must be a subclass of api.QMIX"),
        ("qmix", "mixer", "AsksAmiss", "hidden_RNH, but asks for hidden_RN"),
        ("qmix", "mixer", "CutMixer", "no gradient reaches agent.fc1.weight and 7 more"),
        ("qmix", "model", "PlainList", "PlainList.stack.0 lies in a plain list"),
        ("ppo", "model", "PlainList", "use nn.LayerList"),
        ("dqn", "model", "LooseParameter", "use nn.ParameterList"),
        ("dqn", "model", "Spare", "no gradient reaches spare.weight and 1 more"),
        ("ddpg", "model", "SharedEncoder", "nothing trains"),
        ("qmix", "model", "Cooling", "model.agent.calls changes in training and changes the actions"),
        ("qmix", "algorithm", "Unseeded", "a resumed run would differ"),
        ("qmix", "algorithm", "Counting", "ticks (a count) changes in training, but no checkpoint"),
        ("qmix", "algorithm", "LateBonus", "batch.reward_R is assigned, but nothing reads it"),
        ("qmix", "algorithm", "BonusPerAgent", "batch.reward_R must stay a tensor of [24]"),
        ("ppo", "algorithm", "RewardingPPO", "batch.reward_B is assigned, but nothing reads it"),
        ("ddpg", "algorithm", "WithCriticLoss", "critic_loss would never run"),
        ("dqn", "algorithm", "Mistyped", "Mistyped.value would never run"),
        ("qmix", "model", "Centring", "an attribute of the acting network or of its Behaviour changes"),
        ("dqn", "algorithm", "BareTemperature", "depends on temperature, which nothing trains"),
        ("ppo", "model", "Eavesdropping", "one game's values depend on another's rows"),
        ("dqn", "model", "OneColumn", "here [4, 3], but returned [4, 1]"),
        ("ddpg", "model", "OneColumn", "lacks actor_model, critic_model, policy, value"),
    ],
)
def test_a_mistake_is_named_before_anything_starts(task, flag, name, message, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(subprocess, "Popen", None)
    assert main([*flags(task, actors=1), f"--{flag}={OWN}:{name}", "--output", str(tmp_path / "run")]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert (name in line or message.startswith("batch.")) and message in line and not any(tmp_path.iterdir())


def test_a_weight_cannot_have_two_optimisers():
    with pytest.raises(api.UserError, match="already trained"):
        train("qmix", algorithm=f"{OWN}:TrainsTwice")


def test_a_reloaded_module_is_what_runs(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    source = "from parl_apps import api\nclass A(api.QMIX):\n    version = {}\n"
    (tmp_path / "edited.py").write_text(source.format(1))
    assert user_code.find("edited:A", api.QMIX).version == 1
    (tmp_path / "edited.py").write_text(source.format(22))
    importlib.reload(sys.modules["edited"])
    assert user_code.find("edited:A", api.QMIX).version == 22


@pytest.mark.parametrize(
    ("task", "field", "name"),
    [("qmix", "model", "Unusual"), ("ppo", "model", "Unusual"), ("dqn", "algorithm", "WithHelpers")],
)
def test_a_sound_class_raises_no_alarm(task, field, name):
    task = find_task(task)
    dry_run(task, task.settings.parse({field: f"{OWN}:{name}", "envs_per_actor": 4}), BATTLE)


def test_a_loss_on_what_a_network_with_dropout_kept_reaches_its_weights():
    task = find_task("qmix")
    algorithm = make_learner(task, task.settings.parse({"model": f"{OWN}:Unusual"}), BATTLE).alg
    algorithm.values(Batch(**vars(episodes(BATTLE, [9, 9, 4], np.random.default_rng(0)))))
    assert not algorithm.model.agent.posterior.loc.stop_gradient


def test_a_run_that_has_begun_goes_on_with_its_fault_named(tmp_path, caplog):
    with mock.patch("parl_apps.training.dry_run.dry_run"):
        train("qmix", output=tmp_path, mixer=f"{OWN}:CutMixer", **SHORT["qmix"] | BRIEF)
    assert resume(tmp_path, steps=600)["env_steps"] >= 600
    assert "no gradient reaches agent.fc1.weight and 7 more" in caplog.text


def test_a_task_built_from_the_public_critic_and_loss_learns(tmp_path):
    summary = train(ACTOR_CRITIC, output=tmp_path, actors=0, steps=2e4, final_episodes=10, test_episodes=4)
    assert summary["final"]["mean_return"] > 100  # random play lasts 22 steps
    assert read_metrics(tmp_path)[-1]["train_explained_variance"] > 0


def test_a_task_built_on_the_public_episode_buffer_learns(tmp_path):
    from examples.own_task import Softmax

    class MonteCarlo(api.ReplayLearner):
        def __init__(self, settings, spec):
            replay = api.EpisodeReplay(spec, settings.n_slots, capacity=100)
            super().__init__(Softmax(settings, spec), settings, spec, replay=replay)
            self.network = nets.Trainable(self.model, settings)

        def learn(self, batch, rng):
            tensor = api.paddle.to_tensor
            q_RN = nets.chosen(self.model(tensor(batch.obs_RNO)), tensor(batch.action_RN))
            rows = batch.reward_R, q_RN, batch.previous_R, batch.acted_R
            return_RN = nets.lambda_returns(*rows, gamma=0.5, td_lambda=1)
            self.replay.prioritise(batch, abs(q_RN.numpy() - return_RN)[:, 0])
            loss = nets.masked_td_loss(q_RN, tensor(return_RN), tensor(batch.acted_R, "float32"))
            self.model.metrics = {"first_value": q_RN[0, 0]}
            return {"grad_norm": self.network.minimize(loss)}

    class Task(api.Task):
        class Settings(api.ReplaySettings):
            width: int = 8

        Behaviour, Learner = Softmax, MonteCarlo

    settings = {"env": "gym:CartPole-v1", "memory_warmup_size": 8, "batch_size": 40, "lr": 0.03}
    train(Task, output=tmp_path, **ON_POLICY | settings | {"steps": 1200, "test_steps": 200})
    # Each step pays 1, and no episode is short.
    assert read_metrics(tmp_path)[-1]["train_first_value"] == pytest.approx(2, abs=0.15)


def test_users_exceptions_keep_their_traceback(tmp_path, monkeypatch):
    with pytest.raises(FileNotFoundError, match="my own table") as raised:
        main([*flags("qmix"), f"--mixer={OWN}:Raises"])
    assert raised.traceback[-1].path.name == "own_methods.py"
    (tmp_path / "needy.py").write_text("import a_package_that_is_absent\n")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path[:])
    with pytest.raises(ModuleNotFoundError, match="a_package_that_is_absent"):
        main(["qmix", "--mixer", "needy:Mixer"])


def test_a_class_reaches_a_machine_that_lacks_its_module(tmp_path, monkeypatch):
    (tmp_path / "only_here.py").write_text("class Thing:\n    answer = 42\n")
    with monkeypatch.context() as here:
        here.syspath_prepend(tmp_path)
        sent = pickle.dumps(user_code.named_in([user_code.name_for(__import__("only_here").Thing)]))
    del sys.modules["only_here"], user_code._handed_over["only_here:Thing"]
    user_code.receive(pickle.loads(sent))
    assert user_code.find("only_here:Thing").answer == 42


def test_a_built_object_reaches_a_machine_that_lacks_its_module(tmp_path, monkeypatch):
    (tmp_path / "built_here.py").write_text("class Thing:\n    answer = 42\n")
    with monkeypatch.context() as here:
        here.syspath_prepend(tmp_path)
        name = user_code.name_for(user_code.Built(__import__("built_here").Thing()))
        sent = pickle.dumps(user_code.named_in([name]))
    del sys.modules["built_here"], user_code._handed_over[name]
    user_code.receive(pickle.loads(sent))
    assert user_code.find(name)(None).answer == 42


def test_a_class_of_the_calling_script_trains_seeds_on_xparl_and_plays_without_it(tmp_path):
    settings = SHORT["qmix"] | BRIEF | {"actors": 1}
    script = (REPOSITORY / "examples" / "own_mixer.py").read_text()
    script += f"\napi.train('qmix', mixer=AttentionMixer, heads=2, seeds=[0], output='runs', **{settings})\n"
    (tmp_path / "script.py").write_text(script)
    subprocess.run([sys.executable, "script.py"], cwd=tmp_path, check=True)
    train("qmix", mixer=MIXER, heads=2, output=tmp_path / "here", **settings | {"actors": 0})
    assert what_was_learned(tmp_path / "runs" / "seed-0") == what_was_learned(tmp_path / "here")
    assert api.evaluate(tmp_path / "runs" / "seed-0", episodes=2) == api.evaluate(
        tmp_path / "here", episodes=2
    )
    assert (
        "QMIX+AttentionMixer" in (api.report(tmp_path / "runs", tmp_path / "report") / "runs.csv").read_text()
    )
