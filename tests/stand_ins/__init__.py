"""Programs that take an engine's side of its protocol, written from the protocol's description.

Each runs the same small game. An agent sees a cue from 0 to 2, and is paid 1 for choosing it. It observes
[decisions made in this episode, cue, its previous choice, its own number].
"""

import sys
from pathlib import Path

import oslex

# These take a second to import gRPC and their schemas, so a test's process forks them.
SLOW_TO_START = ("unity_player", "unreal_engine")


def executable(folder, name, *arguments):
    """A file that is launched as a user's game would be. Like many, it is a script around a program."""
    root = oslex.quote(str(Path(__file__).parents[2]))
    program = [sys.executable, "-m", f"tests.stand_ins.{name}", *arguments]
    words = oslex.join(program)
    if sys.platform == "win32":
        path, script = Path(folder, f"My {name} game.bat"), f"@set PYTHONPATH={root}\n@{words} %*\n"
    else:
        path, script = Path(folder, f"My {name} game.x86_64"), f'#!/bin/sh\nPYTHONPATH={root} {words} "$@"\n'
    path.write_text(script)
    path.chmod(0o755)
    if name in SLOW_TO_START:
        from tests import forking  # Not above, since each stand-in imports this module as it starts.

        forking.SCRIPTS[str(path.resolve())] = program
    return path
