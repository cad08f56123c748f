"""A game's output: a file of bounded size, and the lines that show why it failed."""

import re
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import IO

from research.errors import without_secrets

# A file keeps its beginning, which usually holds the cause, and the latest lines.
HEAD_BYTES, KEPT_LINES = 1_000_000, 500
LINE_BYTES = 2000
SHOWN_LINES, SHOWN_COLUMNS = 12, 300
_GAP = b"\n[Output is left out here, to keep this log small. Its last lines follow.]\n"
_COLOURS = re.compile(r"\x1b\[[0-9;]*m")


class GameLog:
    def __init__(self, path: Path, read_line: Callable[[str], None] = lambda line: None) -> None:
        """`read_line` gets each line that is not blank, and an empty one at the end."""
        path.parent.mkdir(parents=True, exist_ok=True)
        self.path, self._read_line = path, read_line
        self._shown = deque[str](maxlen=SHOWN_LINES)

    def copy_from(self, output: IO[bytes]) -> None:
        """Returns when the game's output ends. A full disk must not block the game, so this reads on."""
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
    """A game may print its arguments. Bytes that are not UTF-8 stay as they are."""
    return without_secrets(line.decode(errors="surrogateescape")).encode(errors="surrogateescape")
