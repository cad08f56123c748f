"""The errors that a game prints and then plays on from. They are a detail of its traits."""

from dataclasses import dataclass, field
from pathlib import Path
from threading import Lock

from research.errors import RunError, warn


class ScriptError(RunError):
    """The game has printed an error that the user has not accepted."""


@dataclass
class ScriptErrors:
    """All instances of a game add to one tally, each from the thread that reads its output."""

    are_accepted: bool
    count: int = 0
    # The first one with its place, and the log that holds it.
    first: str = ""
    log: Path | None = None
    _lock: Lock = field(default_factory=Lock, repr=False)

    def add(self, error: str, log: Path) -> None:
        with self._lock:
            if not self.count:
                self.first, self.log = error, log
                if self.are_accepted:
                    warn(f"The game has a script error: {error}\nIts log is {log}")
            self.count += 1

    def require_accepted(self) -> None:
        if self.count and not self.are_accepted:
            raise ScriptError(
                f"The game has a script error: {self.first}\n"
                f"Fix it, or set env.stop_on_errors=false to play on despite it. Its log is {self.log}"
            )

    def account(self) -> str:
        if self.count == 1:
            return f"1 script error, in {self.log}: {self.first}"
        return f"{self.count:,} script errors. The first, in {self.log}: {self.first}"
