"""A game in words, for a person at a terminal. It is a detail of the game's traits."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Narration:
    """Each is None where the game has no words of its own."""

    # What a slot's player may know now.
    view: Callable[[int], str] | None = None
    # The name of one of the policy's actions.
    action: Callable[[Any], str] | None = None
