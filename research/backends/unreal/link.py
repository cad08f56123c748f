"""A session with a Schola game, which is the gRPC server."""

from collections.abc import Mapping
from contextlib import suppress
from time import monotonic
from typing import TYPE_CHECKING, Any

import grpc

from research.backends.shared.engines.link import (
    HUNG_UP,
    LOOPBACK,
    MAX_AGENTS,
    MAX_MESSAGE_BYTES,
    BadMessage,
    GameLost,
    Link,
    free_port,
    understood,
)
from research.backends.shared.engines.options import as_setting
from research.backends.shared.engines.protos import GRPC_OPTIONS
from research.backends.shared.worlds.game import Actions, AgentGroup, GroupResults
from research.backends.shared.worlds.options import trained_kinds
from research.backends.unreal.agents import Group, groups_of
from research.backends.unreal.generations import Generation, generation_of
from research.backends.unreal.schema import DEFINITION, INITIAL, SERVICE, START, UPDATE
from research.core.contract import game_seed, slot_seeds
from research.core.reset_options import options_of_slot
from research.core.rows import Info

if TYPE_CHECKING:
    from research.backends.unreal import Options

CLOSE_SECONDS = 1
# The game listens only once it has loaded, and gRPC would wait ever longer between its attempts.
_RETRY_SOON = [(f"grpc.{bound}_reconnect_backoff_ms", 200) for bound in ("initial", "max")]


class UnrealLink(Link):
    """A session with one Unreal game."""

    engine = "Unreal"
    editor_port = 8000
    why_unconnected = "Its level needs a Schola gym connector, listening on that port."
    why_silent = (
        "The engine stops answering for good once it has waited longer than the Timeout in its gym "
        "connector's settings, 30 s by default. Raise that in the Unreal project, or make the updates "
        "shorter."
    )
    reseeds = True
    may_idle = True
    idle_reason = "an Unreal agent may finish before the others in its environment"

    def __init__(self, command: list[str], options: "Options", port: int, seed: int) -> None:
        self.port = free_port(port) if command else port
        self._command = command
        self._options = options
        settings = [
            *GRPC_OPTIONS,
            *_RETRY_SOON,
            ("grpc.enable_http_proxy", 0),
            ("grpc.use_local_subchannel_pool", 1),
        ]
        self._channel = grpc.insecure_channel(f"{LOOPBACK}:{self.port}", settings)
        self._methods = {
            name: self._channel.unary_unary(SERVICE + name) for name in (START, DEFINITION, UPDATE, INITIAL)
        }
        self._generation: Generation | None = None
        self._groups: dict[str, Group] = {}
        self._pending: Any = None

    def command(self) -> list[str]:
        options = self._options
        # The engine takes the first word without a dash for the map, so the port must not stand alone.
        arguments = [options.map] if options.map else []
        arguments += ["-UNATTENDED", "-WINDOWED" if options.window else "-nullRHI"]
        arguments += ["-LOG", "-stdout", *(["-BENCHMARK", f"-FPS={options.fps}"] if options.fps else [])]
        # The two generations spell the port differently, and each finds its own first in this order.
        arguments += ["-ScholaDisableScript", f"-ScholaPort{self.port}", f"-ScholaPort={self.port}"]
        return [*self._command, *arguments, *options.arguments]

    def connect(self, seconds: float, known: Mapping[str, AgentGroup]) -> None:
        # An empty start request asks for resets in the same step.
        self._pending = self._methods[START].future(b"", timeout=seconds, wait_for_ready=True)
        self._reply(seconds, self.unconnected(seconds))
        definition = self._call(DEFINITION, b"")
        with understood("the training definition"):
            self._generation = generation = generation_of(definition, self._call)
            if sum(map(len, generation.environments)) > MAX_AGENTS:
                raise ValueError(f"there are more than {MAX_AGENTS:,} agents")
            self._groups = groups_of(generation, by_label=self._options.train is not None)
        self.agent_groups = {name: group.agent_group for name, group in self._groups.items()}
        self._options.require_drawn(self.agent_groups)

    def reset(self, seed: int | None, options: Info) -> GroupResults:
        assert self._generation is not None
        count = len(self._generation.environments)
        fixed = self._options.reset_options
        settings: list[Info] = [
            {"options": {name: as_setting(value) for name, value in fixed.items()}} for _ in range(count)
        ]
        if seed is not None:
            for setting, environment_seed in zip(settings, slot_seeds(seed, count), strict=True):
                setting["seed"] = game_seed(environment_seed)
        if options:
            members = self._groups[trained_kinds(self._options.train, self.agent_groups)[0]].members
            for row, (environment, _) in enumerate(members):
                for name, value in options_of_slot(options, row).items():
                    settings[environment]["options"][name] = as_setting(value)
        with understood("a reset"):
            initial = self._generation.reset(settings)
            if len(initial) < count:
                raise ValueError(f"only {len(initial)} of the {count} environments have a state")
            return {name: group.take(None, initial) for name, group in self._groups.items()}

    def send(self, actions: Actions) -> None:
        assert self._generation is not None
        request, place_of = self._generation.new_step()
        for name, group in self._groups.items():
            group.answer(actions[name], place_of)
        self._request = request.SerializeToString()
        self._start(UPDATE, self._request)

    def receive(self) -> GroupResults:
        assert self._generation is not None
        with understood("a step"):
            states, initial = self._generation.finish_step(self._request, self._answer())
            if len(states) != len(self._generation.environments):
                raise ValueError(
                    f"{len(states)} of the {len(self._generation.environments)} environments have a state"
                )
            results = {name: group.take(states, initial) for name, group in self._groups.items()}
            if any(result.ended.any() for result in results.values()):
                self._require_restarts()
        return results

    def close(self) -> bool:
        if self._generation is not None and self._pending.done():
            with suppress(grpc.RpcError):
                self._methods[UPDATE](self._generation.closing, timeout=CLOSE_SECONDS)
        self._channel.close()
        return False  # It waits for another trainer.

    def _require_restarts(self) -> None:
        agents = [
            pair
            for group in self._groups.values()
            for pair in zip(group.members, group.finished, strict=True)
        ]
        going_on = {environment for (environment, _), finished in agents if not finished}
        if stuck := {environment for (environment, _), _ in agents} - going_on:
            raise ValueError(
                f"all agents of environment {min(stuck)} have finished, but it does not restart. "
                "The game has to keep a finished agent's flags set until the episode is over"
            )

    def _start(self, method: str, request: bytes) -> None:
        self._pending = self._methods[method].future(request, timeout=self._options.timeout)

    def _answer(self) -> bytes:
        return self._reply(self._options.timeout, self.silent(self._options.timeout))

    def _call(self, method: str, request: bytes) -> bytes:
        self._start(method, request)
        return self._answer()

    def _reply(self, seconds: float, failure: str) -> bytes:
        try:
            return self.wait(self._poll, monotonic() + seconds, failure)
        except grpc.RpcError as error:
            match error.code():
                case grpc.StatusCode.DEADLINE_EXCEEDED:
                    raise GameLost(failure) from None
                case grpc.StatusCode.RESOURCE_EXHAUSTED:
                    raise BadMessage(f"it is over the limit of {MAX_MESSAGE_BYTES:,} bytes.") from None
                case grpc.StatusCode.UNIMPLEMENTED:
                    raise BadMessage("it lacks Schola's gym service. Is it Schola 1.0 to 2.1?") from None
            raise GameLost(HUNG_UP) from None

    def _poll(self, seconds: float) -> bytes | None:
        with suppress(grpc.FutureTimeoutError):
            return self._pending.result(seconds)
        return None
