"""One running game, with its log."""

import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from threading import Thread

import psutil

from research.backends.engines import guardian
from research.backends.engines.log import GameLog
from research.errors import UserError
from research.processes import DETACHED

KILL_SECONDS = 10


class GameProcess:
    def __init__(
        self, command: Sequence[str], log: GameLog, variables: Mapping[str, str] | None = None
    ) -> None:
        """`variables` are added to its environment."""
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
        """None if it still runs after that long."""
        with suppress(psutil.TimeoutExpired):
            return self._game.wait(seconds)
        return None

    def run_to_end(self, seconds: float) -> int | None:
        """Its exit code, or None if it had to be stopped after that long."""
        try:
            return self.exit_code(seconds)
        finally:
            self.stop()

    def stop(self, grace_seconds: float = 0) -> None:
        """Afterwards its log is whole."""
        self.exit_code(grace_seconds)
        guardian.end(self._game)
        self._dismiss_guardian()
        self.exit_code(KILL_SECONDS)
        self._reader.join(KILL_SECONDS)

    def _dismiss_guardian(self) -> None:
        self._guardian.kill()
        self._guardian.communicate(timeout=KILL_SECONDS)
