import pytest

from parl_apps.config.presets import read_layers, resolve, shipped_presets
from parl_apps.envs.battle.maps import map_names
from parl_apps.errors import UserError
from parl_apps.settings import MAX_YAML_BYTES
from parl_apps.tasks.base.lookup import find_task
from parl_apps.training.chosen import chosen_values
from parl_apps.training.plan import Plan
from tests.short_runs import REPOSITORY

QMIX = find_task("qmix")
CLEAN = "steps: 1000000\nlr: 0.0005\ndouble_q: false\noptimizer: rmsprop\n"


def settings_from(tmp_path, content, **flags):
    path = tmp_path / "config.yaml"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return resolve(QMIX, chosen_values(QMIX, path, flags).values)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "\n\n" + CLEAN.replace("\n", "  \n\n"),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.upper(),
        CLEAN.replace(": ", ":\t"),
        CLEAN.replace("\n", "\t\n\t\n\t# a note\n") + "\t",
        "training-steps: 1e6\nlr: 5e-4\ndouble-q: no\noptimizer: RMSprop",
        "steps: 1_000_000\nlr: '5E-4'\ndouble_q: Off\noptimizer: rmsprop # as PyMARL",
    ],
)
def test_a_file_as_people_type_it_reads_as_the_clean_one(tmp_path, content):
    settings = settings_from(tmp_path, content)
    assert (settings.steps, settings.lr, settings.double_q, settings.optimizer) == (
        10**6,
        5e-4,
        False,
        "rmsprop",
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("batchsize: 8", "did you mean 'batch_size'"),
        ("lr: 1\nlr: 2", "line 2: 'lr' is given twice"),
        ("steps: 1\ntraining_steps: 2", "both set steps"),
        ("steps: 1.5", "steps"),
        ("lr: 0,001", "'0,001'"),
        ("lr: nan", "finite"),
        ("gamma: 2", "gamma"),
        ("seed: 1\n\tlr: 1", "line 2 is indented with a tab"),
        ("seed: 1\nlr:1\ngamma: 1", r"line 2 \('lr:1'\): .* a space after the colon"),
        ("seed: 1\n  lr: 1", "line 2 .* indented too far"),
        ("env: 'paddle\nlr: 1", "line 1 .* never closed"),
        ("- lr", "name: value"),
        ("# nothing yet\n", "is empty"),
        ("a: &x [1]\nb: *x", "aliases"),
        ("extends: config.yaml", "leads back to it"),
        ("extends: qmix-hrad", "did you mean 'qmix-hard'"),
        ("extends: other.yaml", "other.yaml, which is no file"),
        ("extends: [qmix-hard, qmix-smac]", "one preset's name or one file"),
        ("task: dqn", "settings for dqn"),
        ("format_version: 4", "upgrade"),
        ("lr: 1 # caf\xe9".encode("latin-1"), "UTF-8"),
        ("#" * (MAX_YAML_BYTES + 1), "limit"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_file_gets_one_line_naming_the_cause(tmp_path, content, message):
    with pytest.raises(UserError, match=message) as caught:
        settings_from(tmp_path, content)
    assert "\n" not in str(caught.value)


def test_flags_beat_the_file_which_beats_the_preset_which_beats_the_defaults(tmp_path):
    preset = resolve(QMIX, {"env": "battle:3m"})
    assert preset.steps != QMIX.settings().steps
    mixed = settings_from(tmp_path, "scenario: 3m\nlr: 0.25\ngamma: 0.5", gamma="0.75")
    assert (mixed.steps, mixed.lr, mixed.gamma) == (preset.steps, 0.25, 0.75)


@pytest.mark.parametrize("name", shipped_presets())
def test_every_shipped_preset_is_valid(name):
    task = find_task(name.partition("-")[0])
    settings = resolve(task, chosen_values(task, name, {}).values)
    assert task.settings.parse(settings.model_dump(mode="json")) == settings
    assert getattr(settings, "memory_warmup_size", 0) <= getattr(settings, "replay_buffer_size", 0)


def test_game_arguments_are_typed_once_and_for_all():
    settings = QMIX.settings.parse(
        {"env_args": """quoted='"5"' n=3 fast=True lr=1e-5 sizes=[1,2] name=big""", "difficulty": 3}
    )
    assert settings.env_args == {
        "n": 3,
        "fast": True,
        "lr": 1e-5,
        "sizes": [1, 2],
        "name": "big",
        "quoted": '"5"',
    }
    assert QMIX.settings.parse(settings.model_dump()) == settings


def test_each_of_smacs_maps_has_a_tuned_preset():
    untuned = QMIX.settings()
    for name in map_names()[:23]:
        assert resolve(QMIX, {"env": f"battle:{name}"}).rnn_hidden_dim < untuned.rnn_hidden_dim, name


def test_a_preset_adds_to_the_one_that_it_extends():
    kind, own = (resolve(QMIX, {"env": f"battle:{name}"}) for name in ("Corridor", "6h_VS_8z"))
    assert own.batch_size == kind.batch_size != QMIX.settings().batch_size
    assert own.td_lambda < kind.td_lambda


def test_a_users_file_extends_a_file_beside_it_and_that_a_preset(tmp_path):
    (tmp_path / "base.yml").write_text("Extends: QMIX-PyMARL\nlr: 0.25\ngamma: 0.5\nexploration_decay: 0.1")
    settings = settings_from(tmp_path, "extends: base.yml\ngamma: 0.75")
    assert (settings.optimizer, settings.lr, settings.gamma) == ("rmsprop", 0.25, 0.75)
    assert (settings.exploration_decay, settings.exploration_steps) == (0.1, None)


@pytest.mark.parametrize(
    ("chosen", "agent"),
    [
        ({}, "entity"),
        ({"model": None, "use_layer_norm": False, "obs_agent_id": True}, "entity"),
        ({"stop_when_solved": True}, "entity"),
        ({"obs_agent_id": "no"}, "entity"),
        ({"agent": "flat"}, "flat"),
        ({"model": "examples.own_network:DeeperAgent"}, "flat"),
    ],
)
def test_a_presets_network_yields_only_to_another_that_the_user_names(chosen, agent):
    assert resolve(QMIX, {"env": "battle:mmm2", **chosen}).agent == agent


def test_a_presets_sizes_make_room_for_the_users():
    assert resolve(QMIX, {"env": "battle:25m", "memory_warmup_size": "1e3"}).replay_buffer_size == 1000
    assert resolve(QMIX, {"env": "battle:25m", "replay_buffer_size": 50}).memory_warmup_size == 50


def test_a_presets_learning_rate_lasts_as_long_as_the_run():
    def span(**flags):
        return Plan.new("dqn", None, flags).settings.lr_anneal_steps

    assert span(steps="1e7") == 10**7
    assert span(steps=100) == resolve(find_task("dqn"), {}).lr_anneal_steps
    assert span(steps="1e7", lr_anneal_steps=5) == 5


def test_a_preset_adds_nothing_to_the_settings_of_an_older_run():
    old = REPOSITORY / "tests" / "training" / "format-1"
    flags = {"env": "battle:MMM2", "stop_when_solved": True}
    assert resolve(QMIX, chosen_values(QMIX, old / "qmix", flags).values).agent == "flat"
    dqn = find_task("dqn")
    assert resolve(dqn, chosen_values(dqn, old / "dqn", {}).values).lr_anneal_steps is None


@pytest.mark.parametrize("published", ["qmix-pymarl", "qmix-pymarl2", "qmix-qplex", "ppo-mappo"])
def test_no_maps_tuning_shows_through_the_published_settings(published):
    task = find_task(published.partition("-")[0])
    chosen = {name: value for layer in read_layers(task, published).values() for name, value in layer.items()}
    apart = {"env", "env_steps_per_update"}  # The pace is given in episodes.
    first, *others = (
        resolve(task, chosen | {"env": f"battle:{name}"}).model_dump(exclude=apart) for name in map_names()
    )
    for other in others:
        assert other == first
