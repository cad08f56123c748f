"""What a game with several levels tells a playtest about them."""

from collections.abc import Callable
from dataclasses import dataclass

from research.core.rows import Array


@dataclass(frozen=True)
class Scenery:
    """A detail of the traits: the level that each slot plays now. Equal names stand for equal levels."""

    name: Callable[[int], str]
    # An RGB picture of the whole level. The position (0, 0) is the middle of its top left cell.
    picture: Callable[[int], Array]
    cell_pixels: int
