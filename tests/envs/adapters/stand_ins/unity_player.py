"""A stand-in for a Unity player: `python unity_player.py OPTIONS_JSON [the player's flags]`.

It speaks the real wire protocols through the protobuf library, so it shares no code with our client. Its
game is a counter: an observation holds the episode, the step, the seed, the agent's id and its last action,
and agent n earns n + 1 a step. With `physics` it plays the built-in Tennis instead.
"""

import json
import os
import signal
import sys
import time
from pathlib import Path

import grpc

OPTIONS = json.loads(sys.argv[1])
API4_MESSAGES = {
    "Message": "1 header Header, 2 unity_output Output, 3 unity_input Input",
    "Header": "1 status int32",
    "Output": "1 rl_output RLOutput, 2 greeting Greeting",
    "Input": "1 rl_input RLInput, 2 initialization Initialization",
    "Initialization": "1 seed int32",
    "Greeting": "1 name string, 2 version string, 5 brains *Brain",
    "Brain": "1 size int32, 2 stack int32, 3 actions int32, 6 continuous int32, 8 name string, 9 kind int32",
    "RLInput": "1 actions *ActionsEntry, 3 is_training bool, 4 command int32",
    "ActionsEntry": "1 key string, 2 value Actions",
    "Actions": "1 value *Action",
    "Action": "1 vector *float",
    "RLOutput": "1 global_done bool, 2 infos *InfosEntry",
    "InfosEntry": "1 key string, 2 value Infos",
    "Infos": "1 value *Info",
    "Info": "1 obs *float, 4 last *float, 7 reward float, 8 done bool, 9 max_step_reached bool, 10 id int32",
}


def api4_message_class():
    from google.protobuf import descriptor_pb2, message_factory

    file = descriptor_pb2.FileDescriptorProto(name="api4.proto", package="api4", syntax="proto3")
    for message_name, fields in API4_MESSAGES.items():
        message = file.message_type.add(name=message_name)
        for number, name, kind in map(str.split, fields.split(", ")):
            field = message.field.add(name=name, number=int(number), label=3 if kind[0] == "*" else 1)
            kind = kind.lstrip("*")
            field.type = getattr(field, f"TYPE_{kind.upper()}" if kind.islower() else "TYPE_MESSAGE")
            if not kind.islower():
                field.type_name = f".api4.{kind}"
    return message_factory.GetMessages([file])["api4.Message"]


def connect(port_flag, service, message_class):
    """Gives a function that makes one call and returns the input in its reply."""
    channel = grpc.insecure_channel(f"localhost:{sys.argv[sys.argv.index(port_flag) + 1]}")
    rpc = channel.unary_unary(f"/communicator_objects.{service}/Exchange")
    calls = 0

    def call(**output):
        nonlocal calls
        calls += 1
        request = message_class(header={"status": 200}, unity_output=output).SerializeToString()
        if calls == OPTIONS.get("fail_at"):
            request = fail(message_class)
        reply = message_class.FromString(rpc(request))
        if reply.header.status != 200:
            sys.exit()
        return reply.unity_input

    return call


def fail(message_class):
    if OPTIONS["failure"] == "die":
        print("Segmentation fault in the stand-in", flush=True)
        os._exit(11)
    if OPTIONS["failure"] == "hang":
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        time.sleep(600)
    return (
        b"\x12\x7fcut"
        if OPTIONS["failure"] == "garble"
        else message_class(header={"status": 400}).SerializeToString()
    )


class Counter:
    def __init__(self, seed, first_id=0, length=None):
        self.seed, self.ids, self.length = seed, [first_id, first_id + 1], length or OPTIONS.get("length", 5)
        self.episode = 0
        self.restart()

    def restart(self):
        self.episode += 1
        self.steps, self.actions = 0, [[0, 0], [0, 0]]

    def step(self, actions):
        self.steps, self.actions = self.steps + 1, [action or [0, 0] for action in actions]
        return [1, 2], self.steps == self.length

    def obs(self, agent):
        return [self.episode, self.steps, self.seed, self.ids[agent], *self.actions[agent]] + [0] * 18


class Crawlers:
    """Agents that each end, and start again, in their own time."""

    def __init__(self, seed):
        self.games = [Counter(seed, length=length) for length in OPTIONS["own_lengths"]]

    def restart(self):
        for game in self.games:
            game.restart()

    def step(self, actions):
        self.done = [game.step(actions)[1] for game in self.games]
        for game, done in zip(self.games, self.done, strict=True):
            if done:
                game.restart()
        return [1, 2], False

    def obs(self, agent):
        return self.games[agent].obs(agent)


class Physics:
    def __init__(self, seed):
        import numpy as np

        from parl_apps.envs.tennis.env import Tennis

        self.env, self.rng = Tennis(1, 1001), np.random.default_rng(seed)

    def restart(self):
        self.now = self.env.reset([True], self.rng.integers(2**32, size=1))

    def step(self, actions):
        self.now = self.env.step([actions])
        return self.now.reward_EN[0].tolist(), bool(self.now.done_E[0])

    def obs(self, agent):
        return self.now.obs_ENO[0, agent].tolist()


def play_api4():
    call = connect("--port", "UnityToExternal", api4_message_class())
    brain = {"size": 8, "stack": 3, "actions": 2, "name": "TennisBrain", "kind": 2}
    brain["continuous"] = int(not OPTIONS.get("discrete"))
    greeting = {"name": "Academy", "version": OPTIONS.get("version", "API-4"), "brains": [brain]}
    kind = Physics if OPTIONS.get("physics") else Crawlers if "own_lengths" in OPTIONS else Counter
    game = kind(call(greeting=greeting).initialization.seed)
    command = call().rl_input
    while True:
        rewards, done = [0, 0], False
        if command.command == 0:
            (entry,) = command.actions
            assert entry.key == "TennisBrain"
            rewards, done = game.step([list(action.vector) for action in entry.value.value])
        if command.command == 1 or done:  # So the observation sent with `done` opens the next episode.
            game.restart()
        timed_out = done and OPTIONS.get("times_out", False)
        infos = [
            {
                "obs": game.obs(n),
                "reward": rewards[n],
                "done": game.done[n] if kind is Crawlers and command.command == 0 else done,
                "max_step_reached": timed_out,
                "id": -n - 8,
            }
            for n in range(2)
        ]
        command = call(rl_output={"infos": [{"key": "TennisBrain", "value": {"value": infos}}]}).rl_input


def play_current():
    """Two teams on each court. Endings come in a message of their own, or with the next opening."""
    from mlagents_envs.communicator_objects.unity_message_pb2 import UnityMessageProto

    call = connect("--mlagents-port", "UnityToExternalProto", UnityMessageProto)
    greeting = {"communication_version": OPTIONS.get("version", "1.5.0"), "package_version": "2.0.0"}
    greeting["capabilities"] = {"baseRLCapabilities": True}
    seed = call(rl_initialization_output=greeting).rl_initialization_input.seed
    lengths = OPTIONS.get("lengths", [None])
    courts = [Counter(seed, 2 * n, length) for n, length in enumerate(lengths)]
    # With several courts, the second team's ids run the other way: order does not tell who plays whom.
    for court, opposite in zip(courts, [court.ids[1] for court in reversed(courts)], strict=True):
        court.ids[1] = opposite
    teams = ["Tennis?team=0", "Tennis?team=1"]
    actions = {"num_discrete_actions": 1, "discrete_branch_sizes": [3]}
    actions = actions if OPTIONS.get("discrete") else {"num_continuous_actions": 2}
    behaviours = {"brain_parameters": [{"brain_name": team, "action_spec": actions} for team in teams]}

    def row(court, agent, reward=0, done=False):
        obs = {"shape": [24], "float_data": {"data": court.obs(agent)}}
        if OPTIONS.get("camera"):  # Channels come first, as in newer builds.
            obs = {"shape": [3, 8, 8], "compression_type": 1, "compressed_data": b"a picture"}
        timed_out = done and OPTIONS.get("times_out", False)
        ending = {"done": done, "max_step_reached": timed_out}
        paid = (
            {"group_id": 1 + court.ids[0], "group_reward": reward}
            if OPTIONS.get("groups")
            else {"reward": reward}
        )
        return agent, {"id": court.ids[agent], "observations": [obs], **paid, **ending}

    def send(rows, **more):
        output = UnityMessageProto().unity_output.rl_output
        for agent, info in rows:
            output.agentInfos[teams[agent]].value.add(**info)
        return call(rl_output=output, **more).rl_input

    command = call().rl_input
    while True:
        if command.command == 1:
            for court in courts:
                court.restart()
            rows = [row(court, n) for court in courts for n in range(2)]
            command, behaviours = send(rows, rl_initialization_output=behaviours), {}
            continue
        endings, decisions = [], []
        for place, court in enumerate(courts):
            chosen = [list(command.agent_actions[team].value[place].continuous_actions) for team in teams]
            rewards, done = court.step(chosen)
            if done:
                endings += [row(court, n, rewards[n], done) for n in range(2)]
                court.restart()
            decisions += [row(court, n, 0 if done else rewards[n]) for n in range(2)]
        if endings and OPTIONS.get("endings_alone"):
            command, endings = send(endings), []
            if command.command == 1:
                continue
        command = send(endings + decisions)


if __name__ == "__main__":
    Path(OPTIONS["record"], str(os.getpid())).write_text(json.dumps(sys.argv[2:]))
    Path("unity-environment.log").touch()
    play_api4() if OPTIONS["protocol"] == "api4" else play_current()
