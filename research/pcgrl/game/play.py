"""A level as a person plays it, key by key, by the moves that judge it."""

import numpy as np

from research.core.errors import UserError
from research.core.rows import Array
from research.pcgrl.game.attempt import (
    LOST,
    NO_MOVE,
    WON,
    advance,
    attempt_type,
    forced_move,
    place_player,
)
from research.pcgrl.game.built_in import as_game, is_maze
from research.pcgrl.game.file import Game
from research.pcgrl.game.moves import JUMPING, MAX_CELLS, Record, Role
from research.pcgrl.game.problem import examine, set_up, verdict_of
from research.pcgrl.problem import MAX_SIDE, Problem
from research.pcgrl.verdicts import cells_in

Cell = tuple[int, int]

# A person can play a puzzle with more crates than the search follows.
MOST_CRATES = 256
_ROOMY_ATTEMPT = attempt_type(MAX_CELLS, MOST_CRATES)


class Play:
    """One attempt at a level, whether or not it can be finished. Falls and slides go on by themselves."""

    def __init__(self, problem: Problem, level: Array) -> None:
        if max(level.shape) > MAX_SIDE:
            raise UserError(f"Levels of up to {MAX_SIDE}x{MAX_SIDE} can be played.")
        self._game, self._level = as_game(problem, level)
        if len(self._cells(Role.CRATE)) > MOST_CRATES:
            raise UserError(f"Levels with up to {MOST_CRATES} crates can be played.")
        self._start = start_of(self._game, self._level)
        self._attempt = np.zeros(1, _ROOMY_ATTEMPT)[0]
        set_up(self._attempt["board"], self._game)
        self._is_maze = is_maze(problem)
        # The game uses so many of the `DIRECTIONS`.
        self.n_moves = int(self._attempt["board"]["n_moves"])
        # The tiles to draw the player and the crates with, where the problem has such.
        self.player_tile = None if self._is_maze else next(iter(self._game.ids(Role.START)), None)
        self.crate_tile = next(iter(self._game.ids(Role.CRATE)), None)
        # Where a maze ends, which no tile of it shows.
        self.finish = next(iter(self._cells(Role.EXIT)), None) if self._is_maze else None
        self._restart()

    @property
    def moves(self) -> int:
        """The cells that the player has moved by, in falls and slides too."""
        return int(self._attempt["moves"])

    @property
    def player(self) -> Cell:
        return player_of(self._attempt)

    @property
    def crates(self) -> list[Cell]:
        """The cells of the crates that have not fallen off the map."""
        return crates_of(self._attempt)

    @property
    def targets(self) -> list[Cell]:
        return cells_in(_on_the_map(self._attempt, self._attempt["board"]["role"]) == Role.TARGET)

    @property
    def map(self) -> Array:
        """The level in the problem's tiles, without the player, the crates and what has been taken."""
        tiles = still_tiles(self._game, self._attempt)
        if self.finish:
            tiles[self.finish[::-1]] = self._game.floor
        return tiles

    @property
    def is_jumping(self) -> bool:
        return not self.is_dead and bool(self._attempt["state"]["phase"] >= JUMPING)

    @property
    def is_dead(self) -> bool:
        return bool(self._attempt["outcome"] == LOST)

    @property
    def is_won(self) -> bool:
        return bool(self._attempt["outcome"] == WON)

    @property
    def task(self) -> str | None:
        """What the player has to do next, or None if they have won."""
        game = self._game
        if self.is_won:
            return None
        if left := self._attempt["items_left"]:
            return f"Take {left} more"
        if left := len(set(self.targets) - set(self.crates)):
            return f"Fill {left} more"
        if game.exit_edge:
            return f"Reach the {game.exit_edge} edge"
        lacks_key = self._attempt["board"]["has_locked_exit"] and not self._attempt["state"]["keys"]
        wanted = game.ids(Role.KEY if lacks_key else Role.EXIT)
        return f"Go to the {' or '.join(game.palette[tile] for tile in wanted)}"

    def press(self, move: int) -> None:
        """Makes one of the `DIRECTIONS`, if it can be made."""
        self.trail: list[Cell] = []
        if 0 <= move < self.n_moves:
            self._go_on(move)
        if self.trail:
            self.pressed.append(move)

    def undo(self) -> bool:
        """Takes back the last press that moved the player, and returns whether there was one."""
        pressed = self.pressed
        self._restart()
        for move in pressed[:-1]:
            self.press(move)
        self.trail = []
        return bool(pressed)

    def _restart(self) -> None:
        place_player(self._attempt, self._level, *self._start)
        # The presses that moved the player, and the cells that the last press led through.
        self.pressed: list[int] = []
        self.trail = [self.player]
        self._go_on(forced_move(self._attempt))

    def _go_on(self, move: int) -> None:
        while move != NO_MOVE and advance(self._attempt, move):
            self.trail.append(self.player)
            move = forced_move(self._attempt)

    def _cells(self, role: Role) -> list[Cell]:
        return cells_in(np.isin(self._level, self._game.ids(role)))


def start_of(game: Game, level: Array) -> Cell:
    """Where the player begins: on the first start tile or, on an edge, where the judge's best route does."""
    if not game.start_edge:
        starts = cells_in(np.isin(level, game.ids(Role.START)))
        if not starts:
            raise UserError(f"There is no {game.palette[game.ids(Role.START)[0]]} to begin at.")
        return starts[0]
    found = examine(game, level)[1]
    if not found["route_length"]:
        raise UserError(verdict_of(game, level).reason)
    x, y = found["route"][0].tolist()
    return x, y


def still_tiles(game: Game, attempt: Record) -> Array:
    """An attempt's map without the player, the crates, and the items, keys and locks that are gone."""
    board = attempt["board"]
    tiles = _on_the_map(attempt, board["tile"])
    is_visited = _on_the_map(attempt, attempt["visits"]) > 0
    is_gone = is_visited & np.isin(tiles, game.ids(Role.ITEM, Role.KEY, Role.LOCK))
    still = np.where(is_gone | np.isin(tiles, game.ids(Role.START, Role.CRATE)), game.floor, tiles)
    if targets := game.ids(Role.TARGET):
        still[board["on_target"][tiles] > 0] = targets[0]
    return still.astype(np.uint8)


def player_of(attempt: Record) -> Cell:
    return _place(attempt, attempt["state"]["cell"])


def crates_of(attempt: Record) -> list[Cell]:
    """The cells of an attempt's crates, without those that have fallen off the map."""
    return [
        _place(attempt, cell) for cell in attempt["state"]["crates"][: attempt["board"]["n_crates"]] if cell
    ]


def _on_the_map(attempt: Record, by_cell: Array) -> Array:
    """One of an attempt's tables by cell, as rows and without the frame."""
    width, height = attempt["board"]["width"], attempt["board"]["height"]
    return by_cell[: (height + 2) * (width + 2)].reshape(height + 2, width + 2)[1:-1, 1:-1]


def _place(attempt: Record, cell: int) -> Cell:
    row, column = divmod(int(cell), int(attempt["board"]["width"]) + 2)
    return column - 1, row - 1
