"""One running game, with its log."""

import os
import re
import signal
import subprocess
import sys
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from threading import Thread
from typing import IO

import psutil

from research.backends.shared.engines import guardian
from research.core.errors import UserError, without_secrets
from research.system.processes import DETACHED

# A file keeps its beginning, which usually holds the cause, and the latest lines.
HEAD_BYTES = 1_000_000
KEPT_LINES = 500
LINE_BYTES = 2000
SHOWN_LINES = 12
SHOWN_COLUMNS = 300
_GAP = b"\n[Output is left out here, to keep this log small. Its last lines follow.]\n"
_COLOURS = re.compile(r"\x1b\[[0-9;]*m")
KILL_SECONDS = 10


class GameLog:
    """A game's output: a file of bounded size, and the lines that show why it failed."""

    def __init__(self, path: Path, read_line: Callable[[str], None] = lambda line: None) -> None:
        """`read_line` gets each line that is not blank, and an empty one at the end."""
        path.parent.mkdir(parents=True, exist_ok=True)
        self.path = path
        self._read_line = read_line
        self._shown = deque[str](maxlen=SHOWN_LINES)

    def copy_from(self, output: IO[bytes]) -> None:
        """Copies the game's output until that ends. A full disk must not block the game, so it reads on."""
        overflow = deque[bytes](maxlen=KEPT_LINES)
        with output, self.path.open("ab", buffering=0) as file:
            room = HEAD_BYTES - file.tell()
            while line := output.readline(LINE_BYTES):
                line = _without_secrets(line)
                room -= len(line)
                if room < 0:
                    overflow.append(line)
                else:
                    with suppress(OSError):
                        file.write(line)
                self._take(line)
            if overflow:
                with suppress(OSError):
                    file.truncate(min(file.tell(), HEAD_BYTES))
                    file.write(_GAP + b"".join(overflow))
        self._read_line("")

    def tail(self) -> str:
        if not (lines := [f"  {line[:SHOWN_COLUMNS]}" for line in self._shown.copy()]):
            return f"Its log, {self.path}, is empty."
        return "\n".join([f"The end of its log, {self.path}:", *lines])

    def _take(self, line: bytes) -> None:
        if text := _COLOURS.sub("", line.decode(errors="replace")).rstrip():
            self._shown.append(text)
            self._read_line(text)


def _without_secrets(line: bytes) -> bytes:
    """Hides secrets in a line, since a game may print its arguments.

    Bytes that are not UTF-8 stay as they are.
    """
    return without_secrets(line.decode(errors="surrogateescape")).encode(errors="surrogateescape")


class GameProcess:
    """A launched game, with the guardian that ends it when the trainer is gone."""

    def __init__(
        self, command: Sequence[str], log: GameLog, variables: Mapping[str, str] | None = None
    ) -> None:
        """Launches the game, with `variables` added to its environment."""
        self.log = log
        # gRPC would send even a connection to this machine through a proxy.
        environment = {
            name: value
            for name, value in os.environ.items()
            if name.lower() not in ("http_proxy", "https_proxy")
        }
        # Both are detached, since Ctrl-C must leave the game running until the trainer has saved.
        self._guardian = subprocess.Popen(
            [sys.executable, "-P", guardian.__file__], stdin=subprocess.PIPE, bufsize=0, **DETACHED
        )
        try:
            self._game = psutil.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                env={**environment, **(variables or {})},
                **DETACHED,
            )
        except OSError as error:
            self._dismiss_guardian()
            raise UserError(
                f"{command[0]} cannot be run: {error.strerror}. Is it a program for this system?"
            ) from None
        assert self._guardian.stdin is not None
        self._guardian.stdin.write(f"{self._game.pid}\n".encode())
        self._reader = Thread(target=log.copy_from, args=(self._game.stdout,), daemon=True)
        self._reader.start()

    def exit_code(self, seconds: float = 0) -> int | None:
        """Waits for the game's exit code. Returns None if it still runs after that long."""
        with suppress(psutil.TimeoutExpired):
            return self._game.wait(seconds)
        return None

    def interrupt(self) -> None:
        """Asks the program to save its work and end."""
        with suppress(psutil.NoSuchProcess):
            if sys.platform == "win32":
                self._game.send_signal(signal.CTRL_BREAK_EVENT)
            else:
                self._game.terminate()

    def run_to_end(self, seconds: float) -> int | None:
        """Waits for the game to end. Returns its exit code, or None if it had to be stopped."""
        try:
            return self.exit_code(seconds)
        finally:
            self.stop()

    def stop(self, grace_seconds: float = 0) -> None:
        """Ends the game and all that it has started, and waits until its log is whole."""
        self.exit_code(grace_seconds)
        guardian.end(self._game)
        self._dismiss_guardian()
        self.exit_code(KILL_SECONDS)
        self._reader.join(KILL_SECONDS)

    def _dismiss_guardian(self) -> None:
        self._guardian.kill()
        self._guardian.communicate(timeout=KILL_SECONDS)
