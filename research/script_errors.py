"""The errors that a game prints and then plays on from. They are a detail of its traits."""

from dataclasses import dataclass, field
from pathlib import Path
from threading import Lock

from research.errors import warn


@dataclass
class ScriptErrors:
    """All instances of a game add to one tally, each from the thread that reads its output."""

    # A sentence for the warning.
    advice: str
    count: int = 0
    # The first one with its place, and the log that holds it.
    first: str = ""
    log: Path | None = None
    _lock: Lock = field(default_factory=Lock, repr=False)

    def add(self, error: str, log: Path) -> None:
        with self._lock:
            if not self.count:
                self.first, self.log = error, log
                warn(f"The game has a script error: {error}\nIts log is {log}. {self.advice}")
            self.count += 1

    def account(self) -> str:
        if self.count == 1:
            return f"1 script error, in {self.log}: {self.first}"
        return f"{self.count:,} script errors. The first, in {self.log}: {self.first}"
