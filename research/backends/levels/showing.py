"""An attempt as a person sees it: as a picture, or as text."""

import numpy as np
from PIL import Image, ImageDraw

from research.backends.levels.pool import LevelPool
from research.core.rows import Array
from research.pcgrl.art import TILE_PIXELS, Art
from research.pcgrl.game.file import Game
from research.pcgrl.game.moves import JUMPING, Record, Role
from research.pcgrl.game.play import crates_of, player_of, still_tiles

# In the order of the `DIRECTIONS`.
MOVE_NAMES = ("left", "right", "down", "up", "up-left", "up-right", "down-left", "down-right")
PLAYER_SIGN = "@"
LONGEST_SIDE_PIXELS = 1536
PLAYER_COLOUR = (31, 122, 224)
FINISH_COLOUR = (23, 160, 106)


def placed_tiles(game: Game, attempt: Record) -> Array:
    """An attempt's map as it stands, with the crates and, if it has a tile, the player."""
    tiles = still_tiles(game, attempt)
    is_target = np.isin(tiles, game.ids(Role.TARGET))
    for role, cells in ((Role.CRATE, crates_of(attempt)), (Role.START, [player_of(attempt)])):
        for x, y in cells:
            if (choices := game.ids(role)) and y < len(tiles):  # A player may have fallen off the map.
                tiles[y, x] = min(choices, key=lambda tile: game.tiles[tile].on_target != is_target[y, x])
    return tiles


def as_text(pool: LevelPool, slot: int, attempt: Record) -> str:
    """The name of a slot's level, and a row of signs for each of its rows."""
    signs = np.array(pool.game.palette.signs)[placed_tiles(pool.game, attempt)]
    x, y = player_of(attempt)
    if not _has_player_tile(pool) and y < len(signs):
        signs[y, x] = PLAYER_SIGN
    in_the_air = ", in a jump" if attempt["state"]["phase"] >= JUMPING else ""
    title = f"{pool.names[pool.playing[slot]]}, after {attempt['moves']} moves{in_the_air}"
    return "\n".join([title, *map("".join, signs)])


def _has_player_tile(pool: LevelPool) -> bool:
    """Whether the problem itself has one. A maze and a game that starts on an edge have none."""
    return any(tile < len(pool.problem.palette) for tile in pool.game.ids(Role.START))


class Painter:
    """Draws the attempts of a batch, all to the same scale."""

    def __init__(self, pool: LevelPool) -> None:
        self._pool = pool
        self._art = Art(pool.problem.palette)
        self._border = pool.problem.palette.index(pool.problem.border)
        self.pixels = min(TILE_PIXELS, LONGEST_SIDE_PIXELS // (max(pool.size) + 2))

    def level(self, attempt: Record) -> Array:
        """An RGB picture of the level alone."""
        return self._draw(attempt, placed_tiles(self._pool.game, attempt), (0, 0))

    def framed(self, attempt: Record) -> Array:
        """An RGB picture of the level in its border. All have one size, so that they make a film."""
        game = self._pool.game
        tiles = placed_tiles(game, attempt)
        height, width = tiles.shape
        canvas = np.full((self._pool.size[1] + 2, self._pool.size[0] + 2), self._border)
        top, left = (np.subtract(canvas.shape, tiles.shape) // 2).tolist()
        canvas[top : top + height, left : left + width] = tiles
        if game.pits:
            canvas[top + height :, left : left + width] = game.floor
        return self._draw(attempt, canvas, (left, top))

    def _draw(self, attempt: Record, tiles: Array, corner: tuple[int, int]) -> Array:
        """Draws tiles in which the level begins at `corner`, and marks for what has no picture."""
        pool = self._pool
        pixels = self.pixels
        has_picture = tiles < len(pool.problem.palette)
        picture = Image.fromarray(self._art.picture(np.where(has_picture, tiles, pool.game.floor), pixels))
        pen = ImageDraw.Draw(picture)
        for place in np.argwhere(~has_picture & np.isin(tiles, pool.game.ids(Role.EXIT))):
            middle = (place[::-1] + 0.5) * pixels
            pen.circle(middle.tolist(), 0.36 * pixels, outline=FINISH_COLOUR, width=max(1, pixels // 8))
        if not _has_player_tile(pool):
            middle = (np.add(player_of(attempt), corner) + 0.5) * pixels
            pen.circle(middle.tolist(), 0.33 * pixels, fill=PLAYER_COLOUR)
        return np.asarray(picture)
