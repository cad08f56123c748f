"""The addon's side of its protocol, for the forms that the example game does not have."""

import json
import random
import socket
import struct

from tests.stand_ins.faults import fault_at, parser_with_faults

parser = parser_with_faults()
parser.add_argument("--port", type=int)
parser.add_argument("--env_seed", type=int)
parser.add_argument("--convention", default="cosmic", choices=["cosmic", "plugin", "none", "flag"])
parser.add_argument("--actions", default="pick", help="any of pick, move and aim, in the order to declare")
parser.add_argument("--policies", default="shared_policy,shared_policy")
parser.add_argument("--old", action="store_true", help="the older addon's layout")
parser.add_argument("--sensors", action="store_true", help="add a camera and a discrete observation")
parser.add_argument("--camera", default="3,4,6", help="the size that the camera declares")
parser.add_argument("--errors", type=int, default=0, help="script errors for each action")
parser.add_argument("--errors-after", type=int, default=0, help="the actions of an agent before those")
parser.add_argument("--length", type=int, default=3, help="the steps until a timeout")
parser.add_argument(
    "--late", type=int, default=0, help="further steps until a timeout, but not a termination"
)
options, engine_arguments = parser.parse_known_args()
ACTIONS = {"pick": (3, "discrete"), "move": (2, "continuous"), "aim": (5, "discrete")}
HEIGHT, WIDTH = 4, 6
SCRIPT_ERROR = "SCRIPT ERROR: Invalid index 7.\n          at: set_action (res://car.gd:12)\n"


class Agent:
    """Even numbers time out after 3 steps, and odd ones terminate after 4."""

    def __init__(self, number):
        self.number, self.reward, self.done, self.info = number, 0, False, {}
        self.actions = 0
        self.begin()

    def begin(self):
        self.steps, self.cue, self.choice = 0, random.randrange(3), -1

    def observe(self):
        seen = {"obs": [self.steps, self.cue, self.choice, self.number]}
        if options.sensors:
            pixels = bytes(
                value for y in range(HEIGHT) for x in range(WIDTH) for value in (y, x, self.cue, 255)
            )
            seen |= {"eye": None if "--headless" in engine_arguments else pixels.hex(), "cue": self.cue}
        return seen

    def act(self, action):
        print(f"agent {self.number}:", json.dumps(action), flush=True)
        self.actions += 1
        if self.actions > options.errors_after:
            print(SCRIPT_ERROR * options.errors, end="", flush=True)
        self.choice = action.get("pick", 0)
        self.reward += int(self.choice == self.cue)
        self.steps, self.cue, self.info = (
            self.steps + 1,
            random.randrange(3),
            {"note": "text", "far": "INFINITY"},
        )
        if self.steps == options.length + (1 if self.number % 2 else options.late):
            timed_out, last = self.number % 2 == 0, self.observe()
            self.done = True
            self.info = {"level": 7} | {
                "cosmic": {"truncated": True, "terminal_obs": last["obs"]} if timed_out else {},
                "plugin": {"TimeLimit.truncated": timed_out, "terminal_observation": last},
                "none": {},
                "flag": {"truncated": timed_out},
            }[options.convention]
            self.begin()


def describe(names):
    observations = {"obs": {"size": [4], "space": "box"}}
    if options.sensors:
        observations |= {
            "eye": {"size": json.loads(f"[{options.camera}]"), "space": "box"},
            "cue": {"size": 3, "space": "discrete"},
        }
    actions = {
        name: dict(zip(("size", "action_type"), ACTIONS[name], strict=True))
        for name in options.actions.split(",")
    }
    if options.old:
        return {"observation_space": observations, "action_space": actions, "n_agents": len(names)}
    by_agent = [actions | ({"boo": actions["pick"]} if name == "ghost" else {}) for name in names]
    if options.fault == "uneven":
        by_agent[1] = {"other": actions["pick"]}
    return {
        "observation_space": [observations] * len(names),
        "action_space": by_agent,
        "n_agents": len(names),
        "agent_policy_names": names,
    }


def main():
    fault_at(options, 0)
    random.seed(options.env_seed)
    names, steps = options.policies.split(","), 0
    agents = [Agent(number) for number in range(len(names))]
    stream = socket.create_connection(("127.0.0.1", options.port)).makefile("rwb")
    while header := stream.read(4):
        message, fault = json.loads(stream.read(struct.unpack("<I", header)[0])), None
        match message["type"]:
            case "handshake":
                continue
            case "close":
                return
            case "env_info":
                reply = {"type": "env_info", **describe(names)}
            case "call":
                cleared = {"zero_reward": "reward", "set_done_false": "done"}.get(message["method"])
                for agent in agents if cleared else ():
                    setattr(agent, cleared, False)
                reply = {"type": "call", "returns": [None] * len(agents)}
            case "reset":
                for agent in agents:
                    # What the interrupted episode leaves behind shows up in the next step.
                    agent.reward, agent.done = 100, True
                    agent.begin()
                reply = {"type": "reset", "obs": [agent.observe() for agent in agents]}
            case "action":
                fault = fault_at(options, steps := steps + 1)
                for agent, action in zip(agents, message["action"], strict=True):
                    agent.act(action)
                reply = {"type": "step", "obs": [agent.observe() for agent in agents]}
                reply |= {
                    key: [getattr(agent, key) for agent in agents]
                    for key in ("reward", "done", "info")[: 3 - options.old]
                }
                for agent in agents:
                    agent.reward, agent.done = 0, False
        match fault:
            case "short":
                reply["obs"].pop()
            case "vector2":
                reply["obs"][0]["obs"][0] = "(1.0, 2.0)"
            case "nan":
                reply["obs"][0]["obs"][0] = None
            case "wrong_type":
                reply["type"] = "call"
        payload = (
            b"{not json"
            if fault == "garbage"
            else json.dumps(reply).replace('"INFINITY"', "1e99999").encode()
        )
        stream.write(struct.pack("<I", 2**31 if fault == "oversized" else len(payload)) + payload)
        stream.flush()


main()
