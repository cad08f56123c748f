"""A Schola game of either generation, following the plugin's documented order of events."""

import random
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from queue import Empty, Queue

import grpc

from research.backends.unreal import schema
from tests.stand_ins.faults import fault_at, parser_with_faults

parser = parser_with_faults()
parser.add_argument("--generation", type=int, default=2)
parser.add_argument("--environments", type=int, default=2)
parser.add_argument("--agents", type=int, default=2)
parser.add_argument(
    "--everything", action="store_true", help="every kind of space, and not one vector and choice"
)
parser.add_argument("--nested", action="store_true")
parser.add_argument("--padding", type=int, default=0, help="further values in the vector")
parser.add_argument("--odd-type", help="the agent type of a last agent with other spaces")
parser.add_argument("--timeout", type=float, default=30)
options, engine_arguments = parser.parse_known_args()
# The engine takes the first word without a dash for its map.
print("map:", next((word for word in engine_arguments if not word.startswith("-")), "default"), flush=True)
FIRST = options.generation == 1
wire = schema.first if FIRST else schema.second
SIDE = 8


def box(size, low, high, shape=()):
    return {"box_space": {"dimensions": [{"low": low, "high": high}] * size, "shape_dimensions": shape}}


def whole(kind, parts):
    """A space or a point from its named parts."""
    if FIRST:
        return {"values": list(parts.values())} | ({"labels": list(parts)} if kind == "space" else {})
    if len(parts) == 1:
        return next(iter(parts.values()))
    field = "spaces" if kind == "space" else "values"
    return {f"dict_{kind}": {field: {"all": {f"dict_{kind}": {field: parts}}} if options.nested else parts}}


def choices(kind, *values):
    if FIRST or len(values) > 1:
        return {
            f"{'' if FIRST else 'multi_'}discrete_{kind}": {"high" if kind == "space" else "values": values}
        }
    return {f"discrete_{kind}": {"high" if kind == "space" else "value": values[0]}}


def flags(kind, value):
    return {f"{'' if FIRST else 'multi_'}binary_{kind}": {"shape" if kind == "space" else "values": value}}


class Agent:
    """The first of an environment times out after `length` steps, and the others terminate after 2."""

    def __init__(self, environment, index):
        self.environment, self.index = environment, index
        self.number = environment.number * options.agents + index
        self.odd = options.odd_type is not None and self.number == options.environments * options.agents - 1

    def begin(self):
        self.steps, self.cue, self.choice, self.reward = 0, self.environment.random.randrange(3), -1, 0
        self.terminated = self.truncated = self.told = False

    def define(self):
        observations, actions = (
            {"vector": box(4 + options.padding + self.odd, -1, 999)},
            {"pick": choices("space", 3)},
        )
        if options.everything:
            observations |= {
                "eye": box(3 * SIDE * (SIDE + 2), 0, 1, (3, SIDE, SIDE + 2)),
                "cue": choices("space", 3),
            }
            observations |= {"pair": choices("space", 3, 4), "lit": flags("space", 2)}
            actions |= {"move": box(2, -2, 2), "aim": choices("space", 3, 2), "buttons": flags("space", 2)}
        label = {"name" if FIRST else "agent_type": options.odd_type if self.odd else "runner"}
        return {"obs_space": whole("space", observations), "action_space": whole("space", actions), **label}

    def observe(self):
        vector = [self.steps, self.cue, self.choice, self.number] + [0.5] * (options.padding + self.odd)
        parts = {"vector": {"box_point": {"values": vector}}}
        if options.everything:
            pixels = [
                c == self.cue and y == 1 for c in range(3) for y in range(SIDE) for _ in range(SIDE + 2)
            ]
            mislabelled = {} if FIRST else {"shape": [3, SIDE + 2, SIDE]}
            parts |= {
                "eye": {"box_point": {"values": map(float, pixels), **mislabelled}},
                "cue": choices("point", self.cue),
            }
            parts |= {"pair": choices("point", self.cue, 3), "lit": flags("point", [True, False])}
        return {
            "observations": whole("point", parts),
            "info": {"length": str(self.environment.length), "mood": "fine"},
        }

    def act(self, point):
        if self.terminated or self.truncated:
            return
        if FIRST:
            self.choice = point.values[0].discrete_point.values[0]
        else:
            leaf = point.dict_point.values["all"] if options.nested else point
            leaf = leaf.dict_point.values["pick"] if options.everything else leaf
            assert leaf.WhichOneof("kind") == "discrete_point"
            self.choice = leaf.discrete_point.value
        if options.everything:
            print("action", " ".join(str(point).split()), flush=True)
        self.reward = float(self.choice == self.cue)
        self.steps, self.cue = self.steps + 1, self.environment.random.randrange(3)
        self.terminated = self.index > 0 and self.steps == 2
        self.truncated = not self.terminated and self.steps >= self.environment.length

    def state(self):
        self.told = self.terminated or self.truncated
        ending = (
            {"status": 2 if self.terminated else int(self.truncated)}
            if FIRST
            else {"terminated": self.terminated, "truncated": self.truncated}
        )
        return {**self.observe(), "reward": self.reward, **ending}


class Environment:
    def __init__(self, number):
        self.number, self.random, self.length, self.finished = number, random.Random(), 4 + number % 2, False
        self.agents = {
            (index if FIRST else f"agent{index}"): Agent(self, index) for index in range(options.agents)
        }

    def settle(self, settings):
        if settings.HasField("seed"):
            self.random.seed(settings.seed)
            print("seed", settings.seed, flush=True)
        self.length = int(settings.options.get("length", self.length))

    def restart(self):
        self.finished = False
        for agent in self.agents.values():
            agent.begin()
        return {"agent_states": {name: agent.observe() for name, agent in self.agents.items()}}

    def state(self):
        # A finished agent is left out in generation 1, and repeats its last state in generation 2.
        states = {name: agent.state() for name, agent in self.agents.items() if not (FIRST and agent.told)}
        self.finished = all(agent.told for agent in self.agents.values())
        return {"agent_states": states}


environments = [Environment(number) for number in range(options.environments)]
started, definitions, updates, replies, initial_states = (Queue() for _ in range(5))


def restart_finished():
    return {"environment_states": {own.number: own.restart() for own in environments if own.finished}}


def first_generation_frame(update, is_first_frame):
    def queue_restarts():
        if (initial := restart_finished())["environment_states"]:
            initial_states.put(wire.InitialTrainingState(**initial).SerializeToString())

    for number, own in update.updates.items():
        if own.HasField("reset"):
            environments[number].settle(own.reset)
            environments[number].finished = True
        for name, agent_update in sorted(own.step.updates.items()):
            environments[number].agents[name].act(agent_update.actions)
    queue_restarts()
    reply = wire.TrainingState(environment_states=[own.state() for own in environments])
    if not is_first_frame:
        queue_restarts()
    return reply


def second_generation_frame(update, is_first_frame):
    if update.HasField("reset"):
        for number, settings in update.reset.environments.items():
            environments[number].settle(settings)
        for own in environments:
            own.finished = True
        return wire.State(initial_state=restart_finished())
    for own, step in zip(environments, update.step.environments, strict=True):
        for name, point in sorted(step.updates.items()):
            own.agents[name].act(point)
    states = [own.state() for own in environments]
    return wire.State(training_state={"environment_states": states}, initial_state=restart_finished())


def spoiled(reply, fault):
    if fault == "short":
        reply.training_state.environment_states[0].agent_states["agent0"].observations.box_point.values.pop()
    if fault == "unfilled":
        reply.training_state.environment_states[0].agent_states["agent0"].observations.Clear()
    return (
        {"garbage": b"\xff" * 9, "oversized": bytes(2**21)}[fault]
        if fault in ("garbage", "oversized")
        else reply.SerializeToString()
    )


def session():
    started.get()
    agents = [{name: agent.define() for name, agent in own.agents.items()} for own in environments]
    definition = wire.TrainingDefinition(
        environment_definitions=[{"agent_definitions": own} for own in agents]
    )
    if options.fault == "text_space":
        definition.environment_definitions[0].agent_definitions["agent0"].obs_space.Clear()
    definitions.put(definition.SerializeToString())
    for frame in range(sys.maxsize):
        try:
            update = (wire.TrainingStateUpdate if FIRST else wire.StateUpdate).FromString(
                updates.get(timeout=options.timeout)
            )
        except Empty:
            print("Error: timed out waiting for an update", flush=True)
            time.sleep(600)
        if update.status:
            return replies.put(b"")
        fault = fault_at(options, frame + 1)
        replies.put(
            spoiled((first_generation_frame if FIRST else second_generation_frame)(update, frame == 0), fault)
        )
    return None


def main():
    fault_at(options, 0)
    methods = {
        "StartGymConnector": lambda request, context: started.put(request) or b"",
        "RequestTrainingDefinition": lambda request, context: definitions.get(),
        "UpdateState": lambda request, context: updates.put(request) or replies.get(),
    } | ({"RequestInitialTrainingState": lambda request, context: initial_states.get()} if FIRST else {})
    handlers = {name: grpc.unary_unary_rpc_method_handler(method) for name, method in methods.items()}
    service = "Schola.Other" if options.fault == "other_service" else "Schola.GymService"
    server = grpc.server(ThreadPoolExecutor(4), [grpc.method_handlers_generic_handler(service, handlers)])
    # The engine searches its command line for this text, and reads what follows.
    port = " ".join(sys.argv).partition("ScholaPort" if FIRST else "ScholaPort=")[2].split()[0]
    server.add_insecure_port(f"127.0.0.1:{int(port)}")
    server.start()
    while True:  # It does not exit when a trainer leaves.
        session()


main()
