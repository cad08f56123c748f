"""Programs that take an engine's side of its protocol, written from the protocol's description.

Each runs the same small game. An agent sees a cue from 0 to 2, and is paid 1 for choosing it. It observes
[decisions made in this episode, cue, its previous choice, its own number].
"""

import shlex
import sys
from pathlib import Path


def executable(folder, name, *arguments):
    """A file that is launched as a user's game would be. Like many, it is a script around a program."""
    path = Path(folder, f"My {name} game.x86_64")
    words = shlex.join([sys.executable, "-m", f"tests.stand_ins.{name}", *arguments])
    path.write_text(f'#!/bin/sh\nPYTHONPATH={shlex.quote(str(Path(__file__).parents[2]))} {words} "$@"\n')
    path.chmod(0o755)
    return path
