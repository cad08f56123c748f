"""The addon's protocol: JSON objects behind their length, over a TCP connection that the game opens."""

import json
import re
import socket
import struct
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from select import select
from time import monotonic
from typing import TYPE_CHECKING, Any

import numpy as np
import orjson

from research.backends.godot.agents import Endings, Policy, policies_in
from research.backends.shared.backend import EnvironmentSpec
from research.backends.shared.engines.link import (
    HUNG_UP,
    MAX_MESSAGE_BYTES,
    NO_DISPLAY,
    POLL_SECONDS,
    BadMessage,
    GameLost,
    Link,
    listen,
    understood,
)
from research.backends.shared.worlds.game import Actions, AgentGroup, GroupResults
from research.core.errors import UserError, suggest
from research.core.reset_options import options_of_slot
from research.core.rows import Info

if TYPE_CHECKING:
    from research.backends.godot import Options

_ERROR = "SCRIPT ERROR:"
# The addon prints the first as its Sync node starts and, in training mode, the second right afterwards.
_SYNC_STARTS = "physics ticks "
_SYNC_CONNECTS = "Waiting for one second"
PATIENCE_SECONDS = 5
_NO_WINDOW = "Unable to create DisplayServer"
_NO_MODEL = re.compile(r"Onnx Model Path set on|has no onnx model path set|ONNXInference\.cs")
_NO_LOADER = re.compile(r"No loader found for resource: (res://.*\.cs)\b")
_SET_TRAINING = "Set its Control Mode to Training, or name the training scene in env.scene."
# A controller's method that returns its present task, and the key under which `set_action` gets the next.
TASK_METHOD = "get_task"
TASK_KEY = "new_task"
_LENGTH = struct.Struct("<I")
# How long the trainer stays awake for a reply, if it has a core that no game needs.
SPIN_SECONDS = 0.002
_READ_BYTES = 2**18


class GodotOutput:
    """Reads what a Godot game prints: its script errors, and why it cannot be trained."""

    def __init__(self, failed_assets: Sequence[str]) -> None:
        self._failed_assets = failed_assets
        # What makes waiting for it pointless.
        self._fatal: str | None = None
        self._error: str | None = None
        # The first sign of why it might not connect.
        self._cause: str | None = None
        self._sync_started_at: float | None = None
        self._connects = False

    def read(self, line: str) -> str | None:
        """Reads a line. Returns a script error once the line after it, which holds its place, has come."""
        error = self._error
        self._error = None
        if line.startswith(_ERROR):
            self._error = line.removeprefix(_ERROR).strip()
        elif line.startswith("ERROR") and (missed := self._missed_asset(line)):
            self._error = self._fatal = missed
        if not self._connects:
            self._read_start(line)
        if error and (place := line.strip()).startswith("at: "):
            return f"{error} At {place.removeprefix('at: ')}"
        return error

    def obstacle(self) -> str | None:
        if self._fatal:
            return self._fatal
        if self._connects or self._sync_started_at is None:
            return None
        if monotonic() < self._sync_started_at + PATIENCE_SECONDS:
            return None
        return (
            self._cause
            or f"Its Sync node has nobody to train, as in human or inference mode. {_SET_TRAINING}"
        )

    def _missed_asset(self, line: str) -> str | None:
        asset = next((asset for asset in self._failed_assets if asset in line), None)
        return asset and f"It needs {asset}, which Godot could not import. import.log says why."

    def _read_start(self, line: str) -> None:
        if _NO_WINDOW in line:
            self._fatal = NO_DISPLAY
        elif line.startswith(_SYNC_CONNECTS):
            self._connects = True
        elif line.startswith(_SYNC_STARTS):
            self._sync_started_at = monotonic()
        elif self._cause is None:
            self._cause = _cause_in(line)


def _cause_in(line: str) -> str | None:
    if _NO_MODEL.search(line):
        return f"Its Sync node, or a controller, is in inference mode. {_SET_TRAINING}"
    if script := _NO_LOADER.search(line):
        return (
            f"It is a C# project, and this Godot cannot load {script[1]}. "
            "Name Godot's .NET build in env.godot, and build the project in its editor once."
        )
    return None


def task_names(returns: Any) -> list[str]:
    """Lists the parameters in the tasks that the controllers returned. One without any gives null."""
    tasks = [task for task in returns if isinstance(task, dict)] if isinstance(returns, list) else []
    return list(dict.fromkeys(name for task in tasks for name in task))


def checked_task(options: Info, names: Collection[str]) -> Info:
    for name in options:
        if not names:
            raise UserError(
                f"The Godot game takes no parameter {name}, nor any other. "
                f"Give its controller a {TASK_METHOD}(), as docs/lessons.md shows."
            )
        if name not in names:
            raise UserError(f"The Godot game takes no parameter {name}. {suggest(name, names)}")
    return {name: np.asarray(value).tolist() for name, value in options.items()}


@dataclass(frozen=True)
class Setup:
    """What the links to all instances of a game share."""

    command: list[str]
    options: "Options"
    spec: EnvironmentSpec
    action_repeat: int | None
    failed_assets: list[str]
    endings: Endings


class GodotLink(Link):
    """A session with one Godot game."""

    engine = "Godot"
    editor_port = 11008
    why_unconnected = (
        "Its scene needs the addon's Sync node in training mode, and its scripts have to parse. "
        "Scripts in C# need Godot's .NET build."
    )
    why_silent = "A script may be stuck or have failed. If the game is just slow, raise that."
    reads_errors = True

    def __init__(self, setup: Setup, port: int, seed: int) -> None:
        self._socket = listen(port)
        self.port = self._socket.getsockname()[1]
        self._command = [*setup.command, f"--port={self.port}", f"--env_seed={seed}"]
        self._setup = setup
        self._options = setup.options
        self._output = GodotOutput(setup.failed_assets)
        self._spin_seconds = SPIN_SECONDS if setup.spec.threads > self._options.instances else 0
        self._received = bytearray()
        self._chunk = memoryview(bytearray(_READ_BYTES))
        self._silence = self.silent(self._options.timeout)
        self._policies: dict[str, Policy] = {}
        self._opening: GroupResults | None = None
        self._task_names: list[str] | None = None

    def command(self) -> list[str]:
        return self._command

    def read_output(self, line: str) -> str | None:
        return self._output.read(line)

    def obstacle(self) -> str | None:
        return self._output.obstacle()

    def connect(self, seconds: float, known: Mapping[str, AgentGroup]) -> None:
        with self._socket as listener:
            listener.settimeout(POLL_SECONDS)
            self._socket, _ = self.wait(self._accept, monotonic() + seconds, self.unconnected(seconds))
        self._socket.settimeout(POLL_SECONDS)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._write({"type": "handshake", "major_version": "0", "minor_version": "7"})
        self._write({"type": "env_info"})
        description = self._read("env_info")
        # Only an observation tells a camera from a vector, and how many channels it has.
        first = self._reset()
        with understood("env_info"):
            self._policies = policies_in(
                description, first["obs"], self._options.action_order, self._setup.action_repeat
            )
            self._n_agents = int(description["n_agents"])
        self.agent_groups = {name: policy.agent_group for name, policy in self._policies.items()}
        self._opening = self._reports(first)

    def reset(self, seed: int | None, options: Info) -> GroupResults:
        opening = self._opening
        self._opening = None
        if options:
            self._send_task(options_of_slot(options, 0))
        elif opening is not None:
            return opening
        return self._reports(self._reset())

    def send(self, actions: Actions) -> None:
        by_agent: list[Any] = [None] * self._n_agents
        for name, policy in self._policies.items():
            for agent, action in zip(policy.agents, policy.encode(actions[name]), strict=True):
                by_agent[agent] = action
        self._write({"type": "action", "action": by_agent})

    def receive(self) -> GroupResults:
        # Waking from a sleep takes about a tenth of a fast game's step. Looking again and again does not.
        patience = monotonic() + self._spin_seconds
        while monotonic() < patience and not select([self._socket], [], [], 0)[0]:
            pass
        return self._reports(self._read("step"))

    def close(self) -> bool:
        with suppress(OSError), self._socket:
            self._socket.settimeout(POLL_SECONDS)
            self._socket.sendall(_framed({"type": "close"}))
        self._setup.endings.conclude()
        return bool(self.agent_groups)

    def _send_task(self, options: Info) -> None:
        """Sends reset options as a step.

        The addon has no message for them, but hands a controller whatever stands beside its actions.
        """
        if self._task_names is None:
            self._task_names = task_names(self._call(TASK_METHOD))
        task = checked_task(options, self._task_names)
        by_agent: list[Any] = [None] * self._n_agents
        for policy in self._policies.values():
            action = policy.default_action() | {TASK_KEY: task}
            for agent in policy.agents:
                by_agent[agent] = action
        self._write({"type": "action", "action": by_agent})
        self._read("step")

    def _call(self, method: str) -> Any:
        self._write({"type": "call", "method": method})
        return self._read("call").get("returns")

    def _reset(self) -> Info:
        self._write({"type": "reset"})
        reply = self._read("reset")
        # The addon would report the rewards and ends from before a reset in the step after it.
        for method in ("zero_reward", "set_done_false"):
            self._call(method)
        return reply

    def _reports(self, message: Info) -> GroupResults:
        with understood(message["type"]):
            if message["type"] == "reset":
                message = {
                    "obs": message["obs"],
                    "reward": [0] * self._n_agents,
                    "done": [False] * self._n_agents,
                }
            lists = [
                message["obs"],
                message["reward"],
                message["done"],
                message.get("info") or [{}] * self._n_agents,
            ]
            if any(len(values) != self._n_agents for values in lists):
                raise ValueError(f"it does not have one entry for each of the {self._n_agents} agents")
            return {
                name: policy.decode(self._setup.endings, *lists) for name, policy in self._policies.items()
            }

    def _accept(self, seconds: float) -> Any:
        with suppress(TimeoutError):
            return self._socket.accept()
        return None

    def _write(self, message: Info) -> None:
        unsent = memoryview(_framed(message))

        def send_more(seconds: float) -> bool | None:
            nonlocal unsent
            with suppress(TimeoutError):
                unsent = unsent[self._socket.send(unsent) :]
            return None if unsent else True

        try:
            self.wait(send_more, monotonic() + self._options.timeout, self._silence)
        except OSError:
            raise GameLost(HUNG_UP) from None

    def _read(self, expected: str) -> Info:
        payload = self.wait(self._next_payload, monotonic() + self._options.timeout, self._silence)
        with understood(expected):
            try:
                message = orjson.loads(payload)
            except orjson.JSONDecodeError:
                message = json.loads(payload)  # Godot writes infinity as 1e99999, which orjson refuses.
            if message["type"] != expected:
                raise ValueError(f"its type is {message['type']!r:.40}")
        return message

    def _next_payload(self, seconds: float) -> bytearray | None:
        try:
            count = self._socket.recv_into(self._chunk)
        except TimeoutError:
            return None
        except OSError:
            count = 0
        if not count:
            raise GameLost(HUNG_UP)
        self._received += self._chunk[:count]
        if len(self._received) < _LENGTH.size:
            return None
        if (length := _LENGTH.unpack_from(self._received)[0]) > MAX_MESSAGE_BYTES:
            raise BadMessage(f"it announces {length:,} bytes, and the limit is {MAX_MESSAGE_BYTES:,}.")
        if len(self._received) > _LENGTH.size + length:
            raise BadMessage("it is followed by more that nobody asked for.")
        if len(self._received) < _LENGTH.size + length:
            return None
        payload = self._received[_LENGTH.size :]
        self._received = bytearray()
        return payload


def _framed(message: Info) -> bytes:
    payload = orjson.dumps(message)
    return _LENGTH.pack(len(payload)) + payload
