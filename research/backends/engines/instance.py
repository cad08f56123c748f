"""One copy of a game: launching it, and what happens when it fails."""

import os
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from time import monotonic
from typing import TypeAlias

from research.backends.backend import GameQuitError
from research.backends.engines.link import NO_DISPLAY, BadMessage, GameLost, Link
from research.backends.engines.log import GameLog
from research.backends.engines.options import EngineOptions
from research.backends.engines.process import GameProcess
from research.backends.worlds.game import AgentGroup
from research.contract import slot_seeds
from research.errors import RunError, UserError, warn
from research.script_errors import ScriptErrors

# From a port and a seed to a link that is ready for its game.
MakeLink: TypeAlias = Callable[[int, int], Link]

CONNECT_SECONDS, EDITOR_SECONDS = 60, 600
EXIT_SECONDS = 3
# Engines take signed 32-bit seeds.
SEEDS = 2**31


class Instance:
    def __init__(
        self,
        make_link: MakeLink,
        options: EngineOptions,
        port: int,
        seed: int,
        log: Path,
        errors: ScriptErrors,
    ) -> None:
        self.seed, self.relaunches = seed, 0
        self.played = False
        self._make_link, self._options, self._port, self._log = make_link, options, port, log
        self._errors = errors
        self._link: Link | None = None

    @property
    def running(self) -> bool:
        return self._link is not None

    @property
    def link(self) -> Link:
        assert self._link is not None
        return self._link

    def launch(self) -> None:
        self._link, self.played = self._make_link(self._port, self.seed), False
        if self._options.launches():
            log = GameLog(self._log, partial(self._read_output, self.link))
            self.link.process = GameProcess(self.link.command(), log)
        else:
            print(
                f"Waiting for {self.link.engine} on port {self.link.port}. Press Play in the editor.",
                file=sys.stderr,
            )

    def connect(self, known: Mapping[str, AgentGroup]) -> None:
        usual = CONNECT_SECONDS if self._options.launches() else EDITOR_SECONDS
        self.link.connect(self._options.connect_timeout or usual, known)

    def release(self) -> tuple[GameProcess | None, bool]:
        """Closes the link. Returns the process, and whether it is ending by itself."""
        link, self._link = self._link, None
        return (None, False) if link is None else (link.process, link.close())

    @contextmanager
    def watched(self, *, may_relaunch: bool) -> Iterator[None]:
        """Turns a failure into an error, or into a warning after which the instance is no longer running."""
        try:
            yield
        except (GameLost, BadMessage) as failure:
            account, has_quit = self._stop_after(failure)
            allowed = may_relaunch and self._options.launches() and self._options.relaunches
            if isinstance(failure, BadMessage) or not allowed:
                raise (GameQuitError if has_quit else RunError)(account) from None
            if self.relaunches == self._options.relaunches:
                raise RunError(
                    f"{account}\nIt was relaunched {self.relaunches} times (env.relaunches)."
                ) from None
            self.relaunches += 1
            # With its first seed, it would meet the same episodes and the same crash again.
            self.seed = slot_seeds(self.seed, 1)[0] % SEEDS
            warn(f"{account}\nLaunching it again ({self.relaunches} of {self._options.relaunches}).")
        except UserError as error:
            if self._options.launches():
                error.add_note(f"The game's log is {self._log}")
            raise

    def _read_output(self, link: Link, line: str) -> None:
        if error := link.read_output(line):
            self._errors.add(error, self._log)

    def _stop_after(self, failure: Exception) -> tuple[str, bool]:
        """Returns what happened, and whether the game had connected and then quit in the ordinary way."""
        link, process = self.link, self.link.process
        what = (
            f"sent a message that cannot be used: {failure}"
            if isinstance(failure, BadMessage)
            else str(failure)
        )
        # A connection closes a moment before its process is seen to end.
        code = process.exit_code(1) if process and isinstance(failure, GameLost) else None
        stop_all([self], grace_seconds=0)
        if code is not None:
            how = f"was killed by signal {-code}" if code < 0 else f"quit with exit code {code}"
            if link.agent_groups:
                what = f"{how}. It crashed, or quit by itself."
            else:
                what = f"{how} before it connected. {self._why_unconnected(link)}"
        log = f"\n{process.log.tail()}" if process else ""
        has_quit = code == 0 and bool(link.agent_groups)
        return f"The {link.engine} game on port {link.port} {what}{log}", has_quit

    def _why_unconnected(self, link: Link) -> str:
        has_display = sys.platform != "linux" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY")))
        if obstacle := link.obstacle():
            return obstacle
        return NO_DISPLAY if self._options.window and not has_display else link.why_unconnected


def stop_all(instances: list[Instance], grace_seconds: float = EXIT_SECONDS) -> None:
    released = [instance.release() for instance in instances]
    deadline = monotonic() + grace_seconds
    for process, ends_by_itself in released:
        if process is not None:
            process.stop(max(0, deadline - monotonic()) if ends_by_itself else 0)
