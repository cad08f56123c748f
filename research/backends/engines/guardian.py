"""A script that ends a game when the trainer is gone, however that went.

It reads the game's process id, and waits for the end of its input, which comes with the trainer's own.
"""

import os
import signal
import sys
from contextlib import suppress


def end(pid: int) -> None:
    """The game leads a process group of its own, so this also reaches whatever a launcher script started."""
    with suppress(OSError):
        if sys.platform == "win32":
            os.kill(pid, signal.SIGTERM)
        else:
            os.killpg(pid, signal.SIGKILL)


if __name__ == "__main__":
    for game in sys.stdin.read().split():
        end(int(game))
