"""QMIX's settings. The defaults suit a built-in battle that has no preset of its own."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Annotated, Any, ClassVar, Literal

from pydantic import AfterValidator, Field, NonNegativeFloat, PositiveFloat, model_validator

from parl_apps.config.schema import (
    ANY_MAP,
    MESSAGE_FIELDS,
    OWN_MODEL,
    BattleSettings,
    LeagueSettings,
    MessageSettings,
    OwnParts,
    ReplaySettings,
    RunLength,
)
from parl_apps.config.threat import AdversarySettings
from parl_apps.envs.contract import EnvSpec
from parl_apps.envs.lookup import is_battle
from parl_apps.nets.inputs import Inputs
from parl_apps.settings import Fraction, PositiveCount

_Width = Annotated[PositiveCount, Field(le=2048)]
MIXERS = ("qmix", "qplex", "qplex-exp", "vdn", "none")
_EPISODES_READ_AT_ONCE = 32
_OF_PLAYING = (
    *("steps", "episodes", "test_steps", "lr_anneal_steps", "envs_per_actor", "round_steps"),
    *("env_steps_per_update", "episodes_per_update", "priority_anneal_steps"),
    *("replay_buffer_size", "replay_memory_mb", "memory_warmup_size"),
    *("exploration_start", "min_exploration"),
    *("exploration_steps", "exploration_decay", "exploration_decay_per_update"),
)
_OF_VALUES = (
    *("gamma", "td_lambda", "double_q", "update_target_interval", "target_tau", "continuing_episode"),
    *("standardise_rewards", "reward_scalarisation", "prioritised_replay"),
)


def _known_mixer(name: str) -> str:
    if ":" not in name and name.lower() not in MIXERS:
        raise ValueError(f"must be {', '.join(MIXERS)} or MODULE:CLASS")
    return name if ":" in name else name.lower()


class QMIXSettings(
    OwnParts, AdversarySettings, LeagueSettings, MessageSettings, BattleSettings, ReplaySettings
):
    code_fields: ClassVar[tuple[str, ...]] = (*OwnParts.code_fields, "mixer")
    architecture: ClassVar[tuple[str, ...]] = (
        "model",
        "agent",
        "rnn_hidden_dim",
        "use_rnn",
        "use_layer_norm",
        "obs_last_action",
        "obs_agent_id",
        *MESSAGE_FIELDS,
    )
    critic_architecture: ClassVar[tuple[str, ...]] = (
        "mixer",
        "qplex_heads",
        "qplex_layers",
        "state_last_action",
        "mixing_embed_dim",
        "hypernet_layers",
        "hypernet_embed_dim",
    )

    env: str = "battle:3m"
    steps: PositiveCount = 10_000_000
    envs_per_actor: PositiveCount = 64
    round_steps: PositiveCount = 16
    env_steps_per_update: PositiveFloat = 512.0
    batch_size: PositiveCount = 32
    replay_buffer_size: PositiveCount = 5000
    memory_warmup_size: PositiveCount = 32
    lr: PositiveFloat = 3e-3
    optimizer: Literal["soap", "adam", "rmsprop"] = "soap"
    lr_decay: NonNegativeFloat = 5e-4
    weight_decay: NonNegativeFloat = 0.1
    min_exploration: Fraction = 0.05
    exploration_steps: PositiveCount | None = None
    exploration_decay: NonNegativeFloat | None = 5e-6
    test_steps: PositiveCount = 50_000
    test_episodes: PositiveCount = 64
    final_episodes: PositiveCount = 256

    replay_memory_mb: PositiveCount = 2000
    """Megabytes for stored episodes; the oldest are dropped early if they do not fit."""
    episodes_per_update: PositiveCount | None = None
    """Update after every so many episodes, as PyMARL does, in place of env_steps_per_update."""
    prioritised_replay: bool = False
    """Replay most often the episodes whose TD errors were largest."""
    priority_alpha: Annotated[Fraction, Field(gt=0)] = 0.6
    """An episode's chance is in proportion to its error to this power."""
    priority_beta: Fraction = 0.4
    """How far importance weights undo those uneven chances: 0 not at all, and 1 wholly."""
    priority_anneal_steps: PositiveCount | None = None
    """Raise --priority-beta in a straight line, to 1 after this many environment steps."""
    bfloat16: bool = True
    """In updates, round the factors of large matrix products to bfloat16, on processors that gain by it."""

    rnn_hidden_dim: _Width = 64
    """Width of the agents' GRU."""
    use_rnn: bool = True
    """Off, a ReLU layer takes the place of the stock network's GRU, as in EPyMARL."""
    use_layer_norm: bool = False
    """Normalise what the stock network's last layer reads, as PyMARL2 can."""
    obs_last_action: bool = True
    """Give each agent its last action, one-hot, after its observation."""
    obs_agent_id: bool = True
    """Give each agent its id, one-hot, after that."""
    state_last_action: bool = True
    """Leave the agents' last actions in the state that the mixer reads (battles)."""
    mixer: Annotated[str, AfterValidator(_known_mixer)] = "qmix"
    """What makes the team's value: qmix, qplex, qplex-exp, vdn (a sum), none (IQL) or MODULE:CLASS."""
    mixing_embed_dim: _Width = 32
    """Width of the mixer's hidden layer."""
    hypernet_layers: Annotated[int, Field(ge=1, le=2)] = 2
    """Layers in the hypernetworks that make the mixer's weights: 1 or 2."""
    hypernet_embed_dim: _Width = 64
    """Hidden width of two-layer hypernetworks."""

    qplex_heads: Annotated[PositiveCount, Field(le=64)] = 4
    """Heads whose sum weighs each agent's advantage (with --mixer qplex or qplex-exp)."""
    qplex_layers: Annotated[int, Field(ge=1, le=3)] = 1
    """Layers in each head's networks: QPLEX's authors take 1 on SMAC and 3 on matrix games."""

    double_q: bool = True
    """Let the online network choose the actions that the target network values."""
    td_lambda: Fraction = 0.6
    """How far targets follow the recorded episode: 0 is one-step Q-learning, 1 the whole return."""
    update_target_interval: PositiveCount = 20
    """Updates between copies to the target network."""
    target_tau: Annotated[Fraction, Field(gt=0)] = 1.0
    """Share of the way that the target network moves at each copy."""
    continuing_episode: bool = True
    """Bootstrap at a time limit. Off, the limit counts as an ending, as with SMAC's defaults."""
    standardise_rewards: bool = False
    """Learn from rewards less their running mean, over their running deviation, as EPyMARL does."""
    reward_scalarisation: Literal["mean", "sum"] = "mean"
    """How the agents' rewards make the one that is learned from. Scores are always of the mean."""

    dataset: Annotated[str, Field(min_length=1)] | None = None
    """Learn from these recorded episodes alone: a file of `record`'s, or ODIS's h5 file or folder."""
    offline: Literal["bc", "cql", "icq", "none"] = "cql"
    """How a --dataset is learned from: by cloning, CQL, ICQ, or plain Q-learning."""
    updates: PositiveCount = 2500
    """Updates to train for, with --dataset."""
    test_updates: PositiveCount = 250
    """Updates between evaluations, with --dataset."""
    conservatism: PositiveFloat = 0.8
    """The weight of CQL's penalty. More keeps closer to the dataset's actions."""
    advantage_temperature: PositiveFloat = 0.3
    """ICQ imitates an action e times as much for each such gain in return. More keeps closer to the data."""

    @property
    def offline_method(self) -> str | None:
        return self.offline if self.dataset else None

    @property
    def gives_logits(self) -> bool:
        """Whether the agent network is a policy, whose scores no mixer reads."""
        return self.offline_method in ("bc", "icq")

    @property
    def run_length(self) -> RunLength:
        if not self.dataset:
            return super().run_length
        return RunLength("updates", "updates", self.updates, self.test_updates)

    @property
    def n_slots(self) -> int:
        return _EPISODES_READ_AT_ONCE if self.dataset else super().n_slots

    @classmethod
    def dataset_in(cls, chosen: Mapping[str, Any]) -> str | None:
        return cls.some_of(chosen, "dataset").dataset  # type: ignore[no-any-return]

    def inputs(self, spec: EnvSpec) -> Inputs:
        return Inputs(spec, self.obs_last_action, self.obs_agent_id or self.agent == "any-map")

    def as_the_mixer_sees(self, spec: EnvSpec) -> EnvSpec:
        """A battle's state ends with the last actions, which may be left out."""
        if self.state_last_action or not is_battle(self.env):
            return spec
        return replace(spec, state_size=spec.state_size - spec.n_agents * spec.n_actions)

    @classmethod
    def by_field_name(cls, values: Mapping[str, Any]) -> dict[str, Any]:
        """A pace in steps that is given takes the place of a preset's pace in episodes."""
        named = super().by_field_name(values)
        return {"episodes_per_update": None} | named if "env_steps_per_update" in named else named

    @classmethod
    def making_way(cls, preset: Mapping[str, Any], chosen: Mapping[str, Any]) -> dict[str, Any]:
        values, given = super().making_way(preset, chosen), {**preset, **chosen}
        if cls.some_of(given, "model").model:  # It names the acting network too.
            values.pop("agent", None)
        if cls.dataset_in(given) and not is_battle(cls.some_of(given, "env").env):  # It has no units.
            values.pop("agent", None)
        # A preset's buffer grows to hold the user's warm-up, and its warm-up shrinks to fit their buffer.
        sizes = dict(cls.some_of(given, "replay_buffer_size", "memory_warmup_size"))
        if sizes.keys() <= preset.keys():
            values |= {"replay_buffer_size": max(sizes.values()), "memory_warmup_size": min(sizes.values())}
        return values

    def bound_to_one_map(self) -> list[str]:
        bound = [f"--mixer {self.mixer}"] * self.mixer.startswith("qplex") + ["--dataset"] * bool(
            self.dataset
        )
        return bound + super().bound_to_one_map()

    def left_to(self, spec: EnvSpec) -> dict[str, Any]:
        self.check_messages(spec, self.rnn_hidden_dim, self.use_rnn)
        return super().left_to(spec)

    def idle(self, spec: EnvSpec) -> dict[str, str]:
        idle = super().idle(spec) | self._idle_in_the_mixer() | self.idle_league() | self.idle_adversary()
        idle |= self.idle_messages(self._own_model(spec))
        if not self.prioritised_replay:
            of_priorities = ("priority_alpha", "priority_beta", "priority_anneal_steps")
            idle |= dict.fromkeys(of_priorities, "without --prioritised-replay")
        elif self.priority_beta == 1:
            idle["priority_anneal_steps"] = "with --priority-beta 1"
        if self.episodes_per_update is not None:
            idle["env_steps_per_update"] = "beside --episodes-per-update"
        if self.model:
            idle |= dict.fromkeys(("rnn_hidden_dim", "use_rnn", "use_layer_norm"), OWN_MODEL)
        if self.agent == "any-map":
            idle["obs_agent_id"] = f"{ANY_MAP}, which reads no id"
        if self.unit_types(spec) and self.mixer == "qmix":
            idle |= dict.fromkeys(("state_last_action", "hypernet_layers"), "on the mixer that fits any map")
            idle.pop("hypernet_embed_dim", None)
        if spec.n_agents == 1:
            idle["reward_scalarisation"] = f"on {spec.name}, which has one agent"
        if not is_battle(self.env):
            idle["state_last_action"] = f"on {self.env}, being for battles"
        return idle | self._idle_by_the_source()

    def _idle_by_the_source(self) -> dict[str, str]:
        own = {"cql": "conservatism", "icq": "advantage_temperature"}
        if not self.dataset:
            return dict.fromkeys(("offline", "updates", "test_updates", *own.values()), "without --dataset")
        unused = [name for method, name in own.items() if method != self.offline]
        unused += {"bc": [*_OF_VALUES, *self.critic_architecture], "icq": ["double_q"]}.get(self.offline, [])
        playing = "with --dataset, where nothing is played but evaluations and a run lasts --updates"
        return dict.fromkeys(unused, f"with --offline {self.offline}") | dict.fromkeys(_OF_PLAYING, playing)

    def _own_model(self, spec: EnvSpec) -> Any:
        if not self.model:
            return None
        from parl_apps.tasks.base.plugins import own_layer  # loads Paddle

        return own_layer("model", self, self.inputs(spec).for_network)

    def _idle_in_the_mixer(self) -> dict[str, str]:
        hypernets = ("hypernet_layers", "hypernet_embed_dim")
        if self.mixer == "qmix":
            unused = ["qplex_heads"]
        elif self.mixer in ("vdn", "none"):
            unused = ["qplex_heads", "mixing_embed_dim", *hypernets]
            unused += ["state_last_action"] * (self.algorithm is None)
        elif ":" in self.mixer:
            unused = ["qplex_heads", "mixing_embed_dim", *hypernets]
        else:
            unused = ["mixing_embed_dim"]
        unused += ["qplex_layers"] * (self.mixer != "qplex")
        is_shallow = self.hypernet_layers == 1 and (self.mixer != "qplex" or self.qplex_layers == 1)
        idle = {"hypernet_embed_dim": "with --hypernet-layers 1"} if is_shallow else {}
        return idle | dict.fromkeys(unused, f"with --mixer {self.mixer}, which does not read it")

    @model_validator(mode="after")
    def _check_layer_norm(self) -> "QMIXSettings":
        if self.agent != "flat" and self.use_layer_norm:
            raise ValueError(
                f"--agent {self.agent} has no layer norm; add --agent flat, or drop --use-layer-norm"
            )
        return self
