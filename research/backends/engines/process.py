"""One running game, with its log."""

import os
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from rich.text import Text

from research.backends.engines import guardian
from research.errors import UserError

KILL_SECONDS = 10
TAIL_LINES, TAIL_BYTES = 12, 2000


class GameProcess:
    def __init__(self, command: Sequence[str], log: Path) -> None:
        self.log = log
        log.parent.mkdir(parents=True, exist_ok=True)
        # gRPC would send even a connection to this machine through a proxy.
        environment = {
            name: value
            for name, value in os.environ.items()
            if name.lower() not in ("http_proxy", "https_proxy")
        }
        # Each has a session of its own, since Ctrl-C must leave the game running until the trainer has saved.
        self._guardian = subprocess.Popen(
            [sys.executable, "-I", "-S", guardian.__file__],
            stdin=subprocess.PIPE,
            bufsize=0,
            start_new_session=True,
        )
        try:
            with log.open("ab") as output:
                self._game = subprocess.Popen(
                    command,
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=subprocess.STDOUT,
                    env=environment,
                    start_new_session=True,
                )
        except OSError as error:
            self._dismiss_guardian()
            raise UserError(
                f"{command[0]} cannot be run: {error.strerror}. Is it a program for this system?"
            ) from None
        assert self._guardian.stdin is not None
        self._guardian.stdin.write(str(self._game.pid).encode())

    def exit_code(self, seconds: float = 0) -> int | None:
        """None if it still runs after that long."""
        with suppress(subprocess.TimeoutExpired):
            return self._game.wait(seconds)
        return None

    def stop(self, grace_seconds: float = 0) -> None:
        self.exit_code(grace_seconds)
        guardian.end(self._game.pid)
        self._dismiss_guardian()
        self.exit_code(KILL_SECONDS)

    def log_tail(self) -> str:
        with suppress(OSError), self.log.open("rb") as file:
            file.seek(max(0, self.log.stat().st_size - TAIL_BYTES))
            lines = Text.from_ansi(file.read().decode(errors="replace")).plain.splitlines()
            if shown := [f"  {line}" for line in lines if line.strip()][-TAIL_LINES:]:
                return "\n".join([f"The end of its log, {self.log}:", *shown])
        return f"Its log, {self.log}, is empty."

    def _dismiss_guardian(self) -> None:
        self._guardian.kill()
        self._guardian.communicate(timeout=KILL_SECONDS)
