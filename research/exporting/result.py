"""What a target hands over to be written."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Export:
    """A checked export."""

    content: bytes
    # A few words on what it takes and how it was checked.
    account: str
    # The scripts of our Godot nodes that go beside it, and what to do with them.
    nodes: tuple[Path, ...] = ()
    usage: str = ""
