"""A session with a Unity player. Its calls carry observations, and the answers to them carry actions."""

import socket
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from queue import Empty, SimpleQueue
from time import monotonic
from typing import TYPE_CHECKING, Any

import grpc

from research.backends.shared.engines.link import (
    LOOPBACK,
    MAX_MESSAGE_BYTES,
    BadMessage,
    GameLost,
    Link,
    free_port,
    understood,
)
from research.backends.shared.engines.protos import GRPC_OPTIONS, parsed
from research.backends.shared.worlds.game import Actions, AgentGroup, GroupResults
from research.backends.unity.behaviour import Behaviour
from research.backends.unity.channels import Channels
from research.backends.unity.schema import CARRY_ON, CLOSING, METHOD, wire
from research.core.errors import UserError
from research.core.reset_options import options_of_slot
from research.core.rows import Info

if TYPE_CHECKING:
    from research.backends.unity import Options

DRAIN_SECONDS = 1
PROTOCOL_VERSION = "1.5.0"
PACKAGE_VERSION = "1.1.0"
# How long the survey goes on while a behaviour that the config names has not shown itself.
MAX_SURVEY_STEPS = 2000


class Exchange:
    """The gRPC server that the game calls. It holds each call until the trainer has its answer."""

    def __init__(self, port: int) -> None:
        self.port = free_port(port)
        self._requests: SimpleQueue[bytes | None] = SimpleQueue()
        self._answers: SimpleQueue[bytes] = SimpleQueue()
        self._peer: str | None = None
        self._farewell: bytes | None = None
        _, service, method = METHOD.split("/")
        # Taken as a stream of one, a request that is too large shows here, and not only to the game.
        handler = grpc.method_handlers_generic_handler(
            service, {method: grpc.stream_unary_rpc_method_handler(self._serve)}
        )
        self._threads = ThreadPoolExecutor(2)
        self._server = grpc.server(
            self._threads, [handler], options=[*GRPC_OPTIONS, ("grpc.so_reuseport", 0)]
        )
        self._server.add_insecure_port(f"{LOOPBACK}:{self.port}")
        if _has_ipv6_loopback(self.port):  # The game dials localhost, which may mean either.
            self._server.add_insecure_port(f"[::1]:{self.port}")
        self._server.start()

    def poll(self, seconds: float) -> bytes | None:
        with suppress(Empty):
            if (request := self._requests.get(timeout=seconds)) is None:
                raise BadMessage(f"it is cut off, or is over the limit of {MAX_MESSAGE_BYTES:,} bytes.")
            return request
        return None

    def answer(self, payload: bytes) -> None:
        self._answers.put(payload)

    def close(self, farewell: bytes) -> None:
        self._farewell = farewell
        self.answer(farewell)
        self._server.stop(DRAIN_SECONDS).wait(2 * DRAIN_SECONDS)
        self._threads.shutdown(wait=False)

    def _serve(self, requests: Iterator[bytes], context: grpc.ServicerContext) -> bytes:
        self._peer = self._peer or context.peer()
        if context.peer() != self._peer:
            context.abort(grpc.StatusCode.UNAVAILABLE, "This trainer already has its game.")
        request = None
        with suppress(grpc.RpcError, StopIteration):
            request = next(requests)
        self._requests.put(request)
        # The trainer may pause for any time. This ends with the call, which `close` or the game's death ends.
        while self._farewell is None and context.is_active():
            with suppress(Empty):
                return self._answers.get(timeout=DRAIN_SECONDS)
        return self._farewell or b""


def _has_ipv6_loopback(port: int) -> bool:
    with suppress(OSError), socket.create_server(("::1", port), family=socket.AF_INET6):
        return True
    return False


_CAPABILITIES = {
    field.name: field.name != "trainingAnalytics" for field in wire.Capabilities.DESCRIPTOR.fields
}


class UnityLink(Link):
    """A session with one Unity player."""

    engine = "Unity"
    editor_port = 5004
    why_unconnected = "It has to be a build with the ML-Agents package, and with an agent in its first scene."
    why_silent = (
        "Unity calls only when an agent asks for a decision, so check for a Decision Requester, and that the "
        "Behavior Type is Default."
    )
    may_idle = True
    idle_reason = "Unity's agents need not decide at the same time"

    def __init__(
        self,
        command: list[str],
        options: "Options",
        channels: Channels,
        port: int,
        seed: int,
        takes_masks: bool,
    ) -> None:
        self._takes_masks = takes_masks
        self._exchange = Exchange(port)
        self.port = self._exchange.port
        self._command = command
        self._options = options
        self._channels = channels
        self._seed = seed
        self._behaviours: dict[str, Behaviour] = {}
        self._package_version: str | None = None
        self._opening: GroupResults | None = None
        channels.start_over()

    def command(self) -> list[str]:
        graphics = [] if self._options.window else ["-batchmode", "-nographics"]
        return [
            *self._command,
            *graphics,
            "--mlagents-port",
            str(self.port),
            "-logFile",
            "-",  # The standard output.
            *self._options.arguments,
        ]

    def connect(self, seconds: float, known: Mapping[str, AgentGroup]) -> None:
        hello = self._next_call(seconds, self.unconnected(seconds)).rl_initialization_output
        self._package_version = hello.package_version
        if hello.communication_version.partition(".")[0] != PROTOCOL_VERSION.partition(".")[0]:
            raise UserError(
                f"The game speaks version {hello.communication_version!r} of the protocol, and this trainer "
                f"{PROTOCOL_VERSION}. Build it with ML-Agents 1.0 or later; the first numbers have to agree."
            )
        greeting = {
            "seed": self._seed,
            "communication_version": PROTOCOL_VERSION,
            "package_version": PACKAGE_VERSION,
        }
        greeting |= {"capabilities": _CAPABILITIES, "num_areas": self._options.num_areas}
        self._answer(wire.Message(unity_input={"rl_initialization_input": greeting}))
        self._next_call(seconds, self.unconnected(seconds))
        self._survey(known)

    def reset(self, seed: int | None, options: Info) -> GroupResults:
        opening = self._opening
        self._opening = None
        for name, value in options_of_slot(options, 0).items():
            self._channels.set_parameter(name, float(value))
        if opening is not None and not options:
            return opening
        for behaviour in self._behaviours.values():
            behaviour.forget()
        self._answer(self._input("RESET"))
        return self.receive()

    def send(self, actions: Actions) -> None:
        message = self._input("STEP")
        for name, behaviour in self._behaviours.items():
            behaviour.answer(actions.get(name), message.unity_input.rl_input.agent_actions)
        self._answer(message)

    def receive(self) -> GroupResults:
        return self._take(self._next_output())

    def close(self) -> bool:
        self._exchange.close(wire.Message(header={"status": CLOSING}).SerializeToString())
        return self._package_version is not None

    def take_statistics(self) -> dict[str, float]:
        return self._channels.take_statistics()

    def _survey(self, known: Mapping[str, AgentGroup]) -> None:
        """Plays a few steps to count the agents.

        Unity never says how many agents it has. They show only when they ask for a decision.
        """
        options = self._options
        steps = 0
        wanted = {name.lower() for name in (*options.named_kinds(), *known)}
        self._answer(self._input("RESET"))
        self._take(output := self._next_output())
        while steps < options.survey_steps or (steps < MAX_SURVEY_STEPS and not self._has_met(wanted)):
            self.send({})
            self._take(self._next_output())
            steps += 1
        for name, behaviour in self._behaviours.items():
            # With another seed, an instance may count other numbers than the first did.
            behaviour.n_rows = (
                known[name].n_agents if name in known else options.max_agents or max(1, behaviour.most_agents)
            )
            behaviour.forget()
            if known and name not in known:
                raise _too_late(name)
        self.agent_groups = {name: self._behaviours[name].agent_group for name in sorted(self._behaviours)}
        options.require_drawn(self.agent_groups)
        if not self.agent_groups:
            raise BadMessage(f"none of its first {steps:,} has an agent.")
        self._opening = None if steps else self._take(output)
        self._channels.take_statistics()

    def _has_met(self, wanted: set[str]) -> bool:
        met = {spelling.lower() for name in self._behaviours for spelling in (name, name.partition("?")[0])}
        return bool(met) and wanted <= met

    def _take(self, output: Any) -> GroupResults:
        entries = output.rl_output.agentInfos
        with understood("a step"):
            for parameters in output.rl_initialization_output.brain_parameters:
                if (name := parameters.brain_name) not in self._behaviours:
                    if self.agent_groups:
                        raise _too_late(name)
                    first = entries[name].value[0]
                    self._behaviours[name] = Behaviour(
                        parameters,
                        first,
                        str(self._package_version),
                        self._options.group_rewards,
                        entity_lists=not self._options.format_1,
                        takes_masks=self._takes_masks,
                    )
            return {name: behaviour.take(entries[name].value) for name, behaviour in self._behaviours.items()}

    def _input(self, command: str) -> Any:
        return wire.Message(
            unity_input={
                "rl_input": {"command": command, "side_channel": self._channels.outgoing(self._seed)}
            }
        )

    def _answer(self, message: Any) -> None:
        message.header.status = CARRY_ON
        self._exchange.answer(message.SerializeToString())

    def _next_output(self) -> Any:
        output = self._next_call(self._options.timeout, self.silent(self._options.timeout))
        with understood("a side channel"):
            self._channels.take_in(output.rl_output.side_channel)
        return output

    def _next_call(self, seconds: float, failure: str) -> Any:
        message = parsed(wire.Message, self.wait(self._exchange.poll, monotonic() + seconds, failure))
        if message.header.status != CARRY_ON:
            raise GameLost("said that it is closing. Someone stopped it, or it quit by itself.")
        return message.unity_output


def _too_late(behaviour: str) -> UserError:
    return UserError(
        f"{behaviour} came after the survey, so nobody plays it. Name it in env.train, or give it a player "
        f"as in +env.others.{behaviour.partition('?')[0]}=default. The survey then waits for it, up to "
        f"{MAX_SURVEY_STEPS:,} steps or env.survey_steps."
    )
