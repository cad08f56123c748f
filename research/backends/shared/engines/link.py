"""One connection to one instance of a game: the part that each engine writes for itself."""

import os
import socket
import struct
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from time import monotonic
from types import MappingProxyType
from typing import ClassVar, TypeVar

from research.backends.shared.engines.process import GameProcess
from research.backends.shared.worlds.game import Actions, AgentGroup, GroupResults
from research.core.errors import UserError
from research.core.rows import Info

Result = TypeVar("Result")

LOOPBACK = "127.0.0.1"
MAX_MESSAGE_BYTES = 256 * 2**20
MAX_AGENTS = 65_536
POLL_SECONDS = 0.1
HUNG_UP = "closed the connection. It crashed, or was stopped."
NO_DISPLAY = (
    "There is no display for its window. Run the command on a desktop, set DISPLAY, "
    "or put xvfb-run before it."
)


class GameLost(Exception):  # noqa: N818
    """The game died, hung up or fell silent. The message continues a sentence that begins with the game."""


class BadMessage(Exception):  # noqa: N818
    """The game sent what the protocol does not allow, so launching it again would not help."""


class Link(ABC):
    """The connection to one instance of a game, in its engine's protocol."""

    engine: ClassVar[str]
    editor_port: ClassVar[int]
    # The likely causes, for the errors of a game that never connects and of one that falls silent.
    why_unconnected: ClassVar[str]
    why_silent: ClassVar[str]
    # Whether a reset can take a seed and options. Without, a new seed takes a new process.
    reseeds: ClassVar[bool] = False
    may_idle: ClassVar[bool] = False
    idle_reason: ClassVar[str] = ""
    # Whether `read_output` knows the engine's script errors.
    reads_errors: ClassVar[bool] = False

    # Set by the constructor, which takes the port, or 0 for a free one, before any game is launched.
    port: int
    # Set by `connect`.
    agent_groups: Mapping[str, AgentGroup] = MappingProxyType({})
    process: GameProcess | None = None

    @abstractmethod
    def command(self) -> list[str]: ...

    @abstractmethod
    def connect(self, seconds: float, known: Mapping[str, AgentGroup]) -> None:
        """Meets the game, and learns what it shows and takes. `known` is what an earlier instance did."""

    @abstractmethod
    def reset(self, seed: int | None, options: Info) -> GroupResults: ...

    @abstractmethod
    def send(self, actions: Actions) -> None:
        """Starts a step, and does not wait for it."""

    @abstractmethod
    def receive(self) -> GroupResults: ...

    @abstractmethod
    def close(self) -> bool:
        """Says goodbye if it can, and frees the port. Returns whether the game will now end by itself."""

    def take_statistics(self) -> dict[str, float]:
        return {}

    def read_output(self, line: str) -> str | None:
        """Gets each line that a launched game prints, on another thread. Returns a script error, if any."""
        return None

    def obstacle(self) -> str | None:
        """Returns what a starting game's output shows to be wrong with it, if anything."""
        return None

    def wait(self, poll: Callable[[float], Result | None], deadline: float, failure: str) -> Result:
        """Calls `poll` with the seconds that it may block, until it has a result. It watches the process."""
        while (result := poll(POLL_SECONDS)) is None:
            if self.process is not None and self.process.exit_code() is not None:
                raise GameLost("ended.")
            if not self.agent_groups and (obstacle := self.obstacle()):
                raise GameLost(f"cannot be played. {obstacle}")
            if monotonic() > deadline:
                raise GameLost(failure)
        return result

    def unconnected(self, seconds: float) -> str:
        return f"did not connect within {seconds:g} s (env.connect_timeout). {self.why_unconnected}"

    def silent(self, seconds: float) -> str:
        return f"gave no answer for {seconds:g} s (env.timeout). {self.why_silent}"


def listen(port: int) -> socket.socket:
    """Listens on loopback. Port 0 takes a free one."""
    try:
        return socket.create_server((LOOPBACK, port))
    except OSError as error:
        raise UserError(
            f"Port {port} cannot be had: {os.strerror(error.errno or 0)}. End the run that uses it, "
            "or choose another env.port."
        ) from None


def free_port(port: int) -> int:
    with listen(port) as listener:
        return listener.getsockname()[1]


@contextmanager
def understood(what: str) -> Iterator[None]:
    """Turns the errors of reading a message that has the wrong form into a `BadMessage`."""
    try:
        yield
    except UserError:
        raise
    except KeyError as error:
        raise BadMessage(f"in {what}, {error} is missing.") from None
    except (
        ValueError,
        TypeError,
        IndexError,
        AttributeError,
        OverflowError,
        RecursionError,
        struct.error,
    ) as error:
        raise BadMessage(f"in {what}, {str(error).rstrip('.')[:300]}.") from None
