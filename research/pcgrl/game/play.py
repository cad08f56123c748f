"""A level of a game file as a person plays it, key by key, by the moves that judge it."""

import numpy as np

from research.core.errors import UserError
from research.core.rows import Array
from research.pcgrl.game.file import Game
from research.pcgrl.game.moves import (
    BLOCKED,
    BOARD,
    DIED,
    DOWN,
    JUMPING,
    STATE,
    STILL,
    Role,
    is_held,
    lay_out,
    step,
)
from research.pcgrl.game.problem import set_up, verdict_of

Cell = tuple[int, int]


class Play:
    """One attempt at a playable level. Falls and slides, in which there is no choice, go on by themselves."""

    def __init__(self, game: Game, level: Array) -> None:
        route = verdict_of(game, level).route
        if not route:
            raise UserError("Only a level that can be finished can be played.")
        self._game = game
        self._level = np.array(level, np.uint8, order="C")
        self._board = np.zeros(1, BOARD)[0]
        self._state, self._after = np.zeros(2, STATE)
        set_up(self._board, game)
        lay_out(self._board, self._level, self._state)
        self._items, self._targets, self._exits = map(self._cells, (Role.ITEM, Role.TARGET, Role.EXIT))
        self._stride = level.shape[1] + 2
        x, y = route[0]
        self._state["cell"] = (y + 1) * self._stride + x + 1
        self._state["keys"] = self._board["bit"][self._state["cell"]]
        # The game uses so many of the `DIRECTIONS`.
        self.n_moves = int(self._board["n_moves"])
        self.moves = 0
        self.is_dead = False
        # The cells whose item, key or lock is gone, and those that the last key press led through.
        self.cleared: set[Cell] = set()
        self.trail: list[Cell] = []
        self._arrive()
        self._drift()

    @property
    def player(self) -> Cell:
        return self._place(self._state["cell"])

    @property
    def crates(self) -> list[Cell]:
        """Those that have not fallen off the map."""
        return [self._place(cell) for cell in self._state["crates"][: self._board["n_crates"]] if cell]

    @property
    def is_jumping(self) -> bool:
        return bool(self._state["phase"] >= JUMPING)

    @property
    def is_won(self) -> bool:
        return not self.is_dead and self.task is None

    @property
    def task(self) -> str | None:
        """What the player has to do next, or None if nothing is left."""
        if left := len(self._items - self.cleared):
            return f"Take {left} more"
        if left := len(self._targets - set(self.crates)):
            return f"Fill {left} more"
        if edge := self._game.exit_edge:
            x, y = self.player
            height, width = self._level.shape
            is_there = {"left": x == 0, "right": x == width - 1, "top": y == 0, "bottom": y == height - 1}[
                edge
            ]
            return None if is_there else f"Reach the {edge} edge"
        exits = self._game.ids(Role.EXIT)
        if not exits or self.player in self._exits:
            return None
        return f"Go to the {' or '.join(self._game.palette[tile] for tile in exits)}"

    def press(self, move: int) -> None:
        """Makes one of the `DIRECTIONS`, if it can be made."""
        self.trail = []
        if not self.is_dead and not self.is_won and move < self.n_moves:
            self._move(move)
            self._drift()

    def _drift(self) -> None:
        while not self.is_dead and not self.is_won:
            phase = self._state["phase"]
            moves = range(self.n_moves)
            choices = [move for move in moves if step(self._board, self._state, move, self._after) != BLOCKED]
            is_sliding = STILL < phase < JUMPING
            is_falling = choices == [DOWN] and not is_held(self._board, self._state)
            if not is_sliding and not is_falling:
                return
            self._move(choices[0])

    def _move(self, move: int) -> None:
        outcome = step(self._board, self._state, move, self._after)
        if outcome != BLOCKED:
            self._state, self._after = self._after, self._state
            self.moves += 1
            self.is_dead = outcome == DIED
            self._arrive()

    def _arrive(self) -> None:
        self.trail.append(self.player)
        if self._board["role"][self._state["cell"]] in (Role.ITEM, Role.KEY, Role.LOCK):
            self.cleared.add(self.player)

    def _cells(self, role: Role) -> set[Cell]:
        return {(x, y) for y, x in np.argwhere(np.isin(self._level, self._game.ids(role))).tolist()}

    def _place(self, cell: int) -> Cell:
        row, column = divmod(int(cell), self._stride)
        return column - 1, row - 1
