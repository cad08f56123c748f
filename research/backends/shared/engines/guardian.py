"""A script that ends a game when the trainer is gone, however that went.

It reads the game's process id, and waits for the end of its input, which comes with the trainer's own.
"""

import os
import signal
import sys
from contextlib import suppress

import psutil


def end(game: psutil.Process) -> None:
    """Kills a game and all that it has started, since many a game is the child of a launcher."""
    if psutil.pid_exists(game.pid) and not game.is_running():
        return  # Its id has gone to another process.
    for process in [game, *_descendants(game)]:
        with suppress(psutil.Error):
            process.kill()
    if sys.platform != "win32":
        # Here an orphan forgets its parent, but stays in the group that the game leads.
        with suppress(OSError):
            os.killpg(game.pid, signal.SIGKILL)


def _descendants(game: psutil.Process) -> list[psutil.Process]:
    """Finds a game's descendants. Unlike `game.children`, this works once a launcher has ended."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.create_time() >= game.create_time() and process.ppid() == game.pid:
                found += [process, *process.children(recursive=True)]
    return found


if __name__ == "__main__":
    with suppress(psutil.NoSuchProcess, ValueError):  # No game was started, or it is gone already.
        watched = psutil.Process(int(sys.stdin.readline()))
        sys.stdin.read()
        end(watched)
