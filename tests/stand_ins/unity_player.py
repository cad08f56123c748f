"""A Unity player, following the documented order of events in ML-Agents' physics tick."""

import io
import random
import struct
import sys
from itertools import count
from uuid import UUID

import grpc
import numpy as np
from PIL import Image

from research.backends.unity.schema import METHOD, wire
from tests.stand_ins.faults import fault_at, parser_with_faults

parser = parser_with_faults()
parser.add_argument("--mlagents-port", type=int)
parser.add_argument("-logFile")
parser.add_argument("--agents", type=int, default=4)
parser.add_argument("--crowd", action="store_true", help="the seed decides how many more there are")
parser.add_argument("--period", type=int, default=1, help="ticks between an agent's decisions")
parser.add_argument("--stagger", action="store_true", help="give the agents different offsets")
parser.add_argument(
    "--respawn", action="store_true", help="an agent is away for a while, and returns with a new id"
)
parser.add_argument("--actions", default="discrete", choices=["discrete", "branches", "continuous", "hybrid"])
parser.add_argument("--masks", action="store_true", help="forbid the choice after the cue")
parser.add_argument(
    "--sensors", choices=["channels_first", "channels_last"], help="add a camera and entities"
)
parser.add_argument("--rivals", type=int, help="the tick on which two agents of a second behaviour appear")
parser.add_argument("--padding", type=int, default=0, help="further values in the vector")
parser.add_argument("--long", action="store_true", help="every episode lasts 100 periods")
parser.add_argument("--version", default="1.5.0")
options, _ = parser.parse_known_args()

ENGINE = UUID("e951342c-4f7e-11ea-b238-784f4387d1f7").bytes_le
PARAMETERS = UUID("534c891e-810f-11ea-a9d0-822485860400").bytes_le
STATISTICS = UUID("a1d8f7b7-cec8-50f9-b78b-d3e165a78520").bytes_le
ANALYTICS = UUID("b664a4a9-d86f-5a5f-95cb-e8353a7e8356").bytes_le
N_CONTINUOUS = {"continuous": 3, "hybrid": 2}.get(options.actions, 0)
BRANCHES = {"discrete": [3], "branches": [3, 2], "continuous": [], "hybrid": [3]}[options.actions]
SIDE = 8
ids, parameters, queued, outgoing = count(), {}, [], bytearray()


class Agent:
    """An episode terminates at the third miss, and is interrupted after `length` periods."""

    def __init__(self, number, behaviour, away=0):
        self.number, self.behaviour, self.away = number, behaviour, away
        self.offset = number % options.period if options.stagger else 0
        self.id, self.told_of_end = next(ids), False
        self.begin()

    def begin(self):
        self.ticks = self.decisions = self.misses = self.reward = self.group_reward = 0
        self.cue, self.choice, self.action = random.randrange(3), -1, None
        self.length = parameters.get("length", lambda: 5)()

    def report(self, **ending):
        vector = [self.decisions, self.cue, self.choice, self.number] + [0.5] * options.padding
        observations = [
            {"shape": [len(vector)], "float_data": {"data": vector}, "dimension_properties": [1], "name": "a"}
        ]
        entry = wire.AgentInfo(
            id=self.id, reward=self.reward, group_id=1, group_reward=self.group_reward, **ending
        )
        entry.MergeFrom(
            wire.AgentInfo(observations=observations + (self.more_sensors() if options.sensors else []))
        )
        if options.masks:
            entry.action_mask.extend(option == (self.cue + 1) % 3 for option in range(sum(BRANCHES)))
        queued.append((self, entry))
        self.reward = self.group_reward = 0
        self.told_of_end = bool(ending)

    def more_sensors(self):
        pixels = np.zeros((SIDE, SIDE + 2, 3), np.uint8)
        pixels[1, :, self.cue] = 255
        Image.fromarray(pixels).save(file := io.BytesIO(), "PNG")
        shape = [3, SIDE, SIDE + 2] if options.sensors == "channels_first" else [SIDE, SIDE + 2, 3]
        return [
            {"shape": shape, "compression_type": "PNG", "compressed_data": file.getvalue(), "name": "b"},
            {
                "shape": [2, 2],
                "float_data": {"data": [1, 2, 0, 0]},
                "dimension_properties": [4, 1],
                "name": "c",
            },
        ]

    def act(self):
        if self.action is not None:
            numbers, choices = self.action.continuous_actions, self.action.discrete_actions
            assert (len(numbers), len(choices)) == (N_CONTINUOUS, len(BRANCHES)), self.action
            assert all(-1 <= number <= 1 for number in numbers)
            self.choice = choices[0] if BRANCHES else int(np.argmax(numbers))
            assert not (options.masks and self.choice == (self.cue + 1) % 3), "a forbidden action"
            self.reward, self.group_reward = self.reward + (self.choice == self.cue), 0.25
            self.misses += self.choice != self.cue
            self.decisions, self.cue, self.action = self.decisions + 1, random.randrange(3), None
        if options.long:
            self.misses, self.length = 0, 100
        interrupted = self.ticks >= self.length * options.period
        if self.misses == 3 or interrupted:
            if not self.told_of_end:
                self.report(done=True, max_step_reached=self.misses < 3)
            record("Game/Misses", self.misses)
            self.begin()
            if options.respawn:
                self.id, self.away, self.told_of_end = next(ids), random.randrange(4), False


def record(name, value):
    payload = struct.pack(f"<i{len(name)}sfi", len(name), name.encode(), value, 0)
    outgoing.extend(STATISTICS + struct.pack("<i", len(payload)) + payload)


def read_side_channels(data):
    while data:
        channel, length = struct.unpack_from("<16si", data)
        payload, data = data[20 : 20 + length], data[20 + length :]
        first = struct.unpack_from("<i", payload)[0]
        if channel == ENGINE and first == 2:
            print("time scale", *struct.unpack_from("<f", payload, 4), flush=True)
        elif channel == PARAMETERS:
            name, values = payload[4 : 4 + first].decode(), payload[4 + first :]
            if values[0] == 0:
                parameters[name] = lambda value=struct.unpack("<if", values)[1]: value  # noqa: B008
            else:
                _, seed, _, low, high = struct.unpack("<iiiff", values)
                parameters[name] = lambda draw=random.Random(seed).uniform, ends=(low, high): draw(*ends)  # noqa: B008
        elif channel not in (ENGINE, ANALYTICS):  # A channel of the game's own, which echoes.
            outgoing.extend(channel + struct.pack("<i", length) + payload)


def exchange(call, message, fault=None):
    message.header.status = 400 if fault == "stopped" else 200
    payload = {"garbage": b"\xff" * 9, "oversized": bytes(2**21)}.get(fault) if fault else None
    try:
        answer = wire.Message.FromString(call(payload or message.SerializeToString()))
    except grpc.RpcError:
        sys.exit(1)
    if answer.header.status != 200 or fault == "stopped":
        sys.exit(0)
    return answer.unity_input


def spoil(entry, fault):
    match fault:
        case "other_sensors":
            entry.observations[0].float_data.data.append(0)
        case "nan":
            entry.observations[0].float_data.data[0] = np.nan
        case "broken_png":
            entry.observations[1].compressed_data = entry.observations[1].compressed_data.replace(
                b"IDAT", b"IDAX"
            )
        case "huge_png":
            Image.new("RGB", (3000, 3000)).save(file := io.BytesIO(), "PNG")
            entry.observations[1].compressed_data = file.getvalue()


def step(call, announced, fault):
    """Returns whether the trainer asked for a reset."""
    message = wire.Message()
    output = message.unity_output
    spoil(queued[-1][1], fault)
    for agent, entry in queued:
        if agent.behaviour not in announced:
            announced.append(agent.behaviour)
            spec = {
                "num_continuous_actions": N_CONTINUOUS,
                "num_discrete_actions": len(BRANCHES),
                "discrete_branch_sizes": BRANCHES,
            }
            output.rl_initialization_output.brain_parameters.add(
                brain_name=agent.behaviour, is_training=True, action_spec=spec
            )
        output.rl_output.agentInfos[agent.behaviour].value.append(entry)
    for behaviour in announced:
        output.rl_output.agentInfos.get_or_create(behaviour)
    output.rl_output.side_channel = bytes(outgoing)
    asking = [agent for agent, entry in queued if not entry.done]
    del outgoing[:], queued[:]

    answer = exchange(call, message, fault).rl_input
    read_side_channels(answer.side_channel)
    assert set(answer.agent_actions) <= set(announced)
    for behaviour, actions in answer.agent_actions.items() if answer.command == 0 else ():
        own = [agent for agent in asking if agent.behaviour == behaviour]
        for agent, action in zip(own, actions.value, strict=True):
            agent.action = action
    return answer.command == 1


def main():
    fault_at(options, 0)
    call = grpc.insecure_channel(f"localhost:{options.mlagents_port}").unary_unary(METHOD)
    capabilities = {field.name: True for field in wire.Capabilities.DESCRIPTOR.fields}
    hello = {
        "name": "AcademySingleton",
        "communication_version": options.version,
        "capabilities": capabilities,
    }
    hello["package_version"] = "2.3.0" if options.sensors == "channels_last" else "3.0.0-exp.1"
    greeting = exchange(
        call, wire.Message(unity_output={"rl_initialization_output": hello})
    ).rl_initialization_input
    first = exchange(call, wire.Message())
    assert greeting.HasField("capabilities")
    assert first.HasField("rl_input")
    print(f"{greeting.num_areas} training areas", flush=True)
    random.seed(greeting.seed)
    print("seed", greeting.seed, flush=True)
    read_side_channels(first.rl_input.side_channel)

    agents = [
        Agent(number, "Runner?team=0")
        for number in range(options.agents + greeting.seed % 13 * options.crowd)
    ]
    agents += [Agent(10 + n, "Rival?team=1", options.rivals) for n in range(2 * (options.rivals is not None))]
    announced, tick, calls = [], 0, 0
    while True:
        present = [agent for agent in agents if not agent.away]
        for agent in agents:
            agent.away = max(0, agent.away - 1)
        for agent in present:
            agent.ticks += 1
            if tick % options.period == agent.offset:
                agent.report()
        tick += 1
        if queued and step(call, announced, fault_at(options, calls := calls + 1)):
            tick = 0
            for agent in agents:
                agent.begin()
                agent.reward = (
                    100  # This tick's last part still runs, and the trainer has to discard what it pays.
                )
        for agent in present:
            agent.act()


main()
