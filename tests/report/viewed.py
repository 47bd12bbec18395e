"""A network and a game for the viewer's tests, and a page's data as arrays."""

import base64
import json
import re
import zlib

import gymnasium
import numpy as np

from parl_apps.api import nets, paddle, parl
from parl_apps.nets.weights import weights_of
from parl_apps.policies.load import open_policy
from parl_apps.runs.policy_file import PolicyFile
from parl_apps.tasks.base.lookup import find_task
from parl_apps.tasks.base.plugins import make_learner

MARKUP = "</script><img src=x onerror=alert(1)>"


class Attentive(parl.Model):
    """Each agent attends to the next one alone."""

    hidden_size = 4

    def __init__(self, spec):
        super().__init__()
        self.n_agents, self.values = spec.n_agents, nets.Linear(spec.input_size, spec.n_actions)

    def forward(self, inputs, hidden):
        next_NN = paddle.eye(self.n_agents).roll(1, axis=1)
        n_teams = len(inputs) // self.n_agents
        self.metrics = {MARKUP: next_NN.tile([n_teams, 1, 1]), "size": 2.5, "huge": paddle.zeros([2**15])}
        return self.values(inputs), hidden + 1


class Lamp(gymnasium.Env):
    """Ignores its seed. It starts from its episode's number, and every third episode is lost."""

    observation_space, action_space = gymnasium.spaces.Box(0, 999, (1,)), gymnasium.spaces.Discrete(2)
    render_mode, episodes = "rgb_array", 0

    def reset(self, seed=None, options=None):
        Lamp.episodes, self.steps = Lamp.episodes + 1, 0
        self.number = getattr(self, "number", 0) + 1
        return np.float32([Lamp.episodes]), {}

    def step(self, action):
        self.steps += 1
        return np.float32([0]), 1.0, self.steps == 20, False, {"is_success": self.number % 3 != 0}

    def render(self):
        return np.full((30, 40, 3), (10 * self.steps, 0, 200), np.uint8)


def untrained(path, task, env, **settings):
    """Writes a policy file, and returns the learner that has its weights."""
    found, spec = find_task(task), open_policy("random", {"env": env}).spec
    parsed = found.settings.parse({"env": env, **settings})
    learner = make_learner(found, parsed, spec)
    PolicyFile(task, parsed.model_dump(mode="json"), 0, weights_of(learner.model)).write(path)
    return learner


def page_data(path):
    return json.loads(re.search(r'<script id="data"[^>]*>(.*?)</script>', path.read_text())[1])


def take_of(path, policy=0, episode=0):
    packed = re.search(rf'<script id="take-{policy}-{episode}"[^>]*>(.*?)</script>', path.read_text())[1]
    header, _, rest = zlib.decompress(base64.b64decode(packed)).partition(b"\n")
    take = json.loads(header)
    for name, kind, shape in take.pop("arrays"):
        size = np.prod(shape) * int(kind[1])
        planes, rest = np.frombuffer(rest[:size], np.uint8).reshape(int(kind[1]), -1), rest[size:]
        take[name] = planes.T.copy().view(kind).reshape(shape)
    return take
