"""Zelda, the mazes and Sokoban as games, so that a game file's board and moves play them too."""

from dataclasses import replace
from functools import lru_cache
from itertools import pairwise

import numpy as np

from research.core.errors import UserError
from research.core.rows import Array
from research.pcgrl.game.file import Game, Tile
from research.pcgrl.game.moves import Role
from research.pcgrl.game.problem import GameProblem
from research.pcgrl.level_files.legend import symbols
from research.pcgrl.problem import Problem

_PUSHING_ROLES = {
    "player": Role.START,
    "crate": Role.CRATE,
    "target": Role.TARGET,
    "player-on-target": Role.START,
    "crate-on-target": Role.CRATE,
}
# A maze has no tiles for the ends of its way, so its game has these two after the maze's own.
_MAZE_ENDS = {"start": Role.START, "exit": Role.EXIT}


@lru_cache(maxsize=16)
def game_of(problem: Problem) -> Game:
    """The game in which a problem's levels are played. Its tiles have the problem's ids."""
    if isinstance(problem, GameProblem):
        return problem.game
    if problem.moves is None:
        raise UserError(
            f"The levels of {problem.title} cannot be played here. "
            "Those of a game file, zelda, the mazes and Sokoban can."
        )
    roles = [Role.WALL if name in problem.obstacles else Role.NONE for name in problem.palette]
    ends = _MAZE_ENDS if is_maze(problem) else {}
    names = [*problem.palette, *ends]
    tiles = list(map(Tile, names, symbols(names), [*roles, *ends.values()]))
    return Game(
        name=problem.title,
        tiles=tuple(_pushing(tiles) if problem.moves == "push" else _walking(tiles, problem.landmarks)),
        size=problem.size,
        side_view=False,
        pits=False,
        arcs=(),
        start_edge=None,
        exit_edge=None,
        goals=(),
        examples={},
        examples_digest="",
    )


def is_maze(problem: Problem) -> bool:
    """Whether the player walks from one end of the level's route to the other, for want of landmarks."""
    return problem.moves == "walk" and len(problem.landmarks) < 2


def as_game(problem: Problem, level: Array) -> tuple[Game, Array]:
    """A problem's game, and a copy of a level in that game's tiles."""
    game = game_of(problem)
    level = np.array(level, np.uint8, order="C")
    has_floor = not np.isin(level, game.ids(Role.WALL)).all()
    if is_maze(problem) and has_floor and (way := problem.verdict(level, playable=True).route):
        start, end = range(len(problem.palette), len(game.tiles))
        level[way[-1][::-1]] = end
        level[way[0][::-1]] = start
    return game, level


def _pushing(tiles: list[Tile]) -> list[Tile]:
    return [
        replace(tile, role=_PUSHING_ROLES[tile.name], on_target=tile.name.endswith("-on-target"))
        if tile.name in _PUSHING_ROLES
        else tile
        for tile in tiles
    ]


def _walking(tiles: list[Tile], landmarks: tuple[str, ...]) -> list[Tile]:
    """The player begins at the first landmark, takes the others, and ends at the last.

    A landmark that is an obstacle stays shut until the one before it is taken, as zelda's door does.
    """
    if len(landmarks) < 2:
        return tiles
    names = [tile.name for tile in tiles]
    first, *later = map(names.index, landmarks)
    changed = {tile: replace(tiles[tile], role=Role.ITEM) for tile in later}
    for before, tile in pairwise(later):
        if tiles[tile].role == Role.WALL and changed[before].role == Role.ITEM:
            changed[before] = replace(tiles[before], role=Role.KEY, opens=(tile,))
            changed[tile] = replace(tiles[tile], role=Role.LOCK)
    changed[first] = replace(tiles[first], role=Role.START)
    changed[later[-1]] = replace(tiles[later[-1]], role=Role.EXIT)
    return [changed.get(index, tile) for index, tile in enumerate(tiles)]
