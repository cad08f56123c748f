"""One Sokoban level in XSB notation."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from research.errors import UserError
from research.pcgrl.level_files.legend import FREE_SYMBOL, Legend
from research.pcgrl.level_files.limits import require_size
from research.pcgrl.level_files.xsb_collection import BORDER_NOTE, Board
from research.pcgrl.rules import FREE, MAX_SIDE
from research.rows import Array

XSB_SUFFIXES = (".xsb", ".sok")
XSB_SIGNS = {"empty": " ", "solid": "#", "player": "@", "crate": "$", "target": "."}
_WALL, _FLOOR = XSB_SIGNS["solid"], XSB_SIGNS["empty"]
_OTHER_SPELLINGS = str.maketrans("-_pPbB", "  @+$*")
_ON_A_GOAL = {"*": "a crate", "+": "the player"}
_SMALLEST_ROOM = 3
_MAX_BORDERED_SIDE = MAX_SIDE + 2
_MAX_EXPANDED = _MAX_BORDERED_SIDE * (_MAX_BORDERED_SIDE + 1)


class OnAGoalError(UserError):
    """A sound Sokoban level that no map can hold, since a crate or the player starts on a goal."""


def as_xsb(level: Array, tiles: Sequence[str]) -> str:
    """Sokoban programs need walls all round. Where they are added, a note lets us take them off again."""
    signs = np.array([XSB_SIGNS[name] for name in tiles])[level]
    note = ""
    if min(signs.shape) < _SMALLEST_ROOM or not _has_border(signs):
        signs = np.pad(signs, 1, constant_values=_WALL)
        note = f"{BORDER_NOTE}\n"
    return "".join("".join(row) + "\n" for row in signs) + note


def has_sokoban_tiles(tiles: Sequence[str]) -> bool:
    return set(XSB_SIGNS) <= set(tiles)


def is_puzzle(board: Board) -> bool:
    """Whether the board has what XSB asks for: walls all round, a player, and a goal for each crate."""
    rows = [row.rstrip().translate(_OTHER_SPELLINGS) for row in board.lines.values()]
    signs = "".join(rows)
    if not set(signs) <= {*XSB_SIGNS.values(), *_ON_A_GOAL}:
        return False
    if max(len(rows), *map(len, rows)) > _MAX_BORDERED_SIDE:
        return False
    players = signs.count("@") + signs.count("+")
    crates = signs.count("$") + signs.count("*")
    goals = signs.count(".") + signs.count("*") + signs.count("+")
    return players == 1 and crates == goals > 0 and _is_enclosed(_padded(rows))


def read_board(path: Path, board: Board, legend: Legend) -> Array:
    if not has_sokoban_tiles(legend.tiles):
        raise UserError(
            f"{path} is in Sokoban's XSB notation, but this problem's tiles are {', '.join(legend.tiles)}."
        )
    meanings = {sign: legend.tiles.index(name) for name, sign in XSB_SIGNS.items()}
    if legend.allow_free:
        meanings[FREE_SYMBOL] = FREE

    rows: list[str] = []
    for number, line in board.lines.items():
        place = f"{path}, {board.counted_in} {number}"
        for row in _expanded(place, line).translate(_OTHER_SPELLINGS).removesuffix("|").split("|"):
            _require_known_signs(place, row, meanings)
            rows.append(row)
        if max(len(rows), *map(len, rows)) > _MAX_BORDERED_SIDE:
            raise UserError(f"{place}: the level is too large. Maps go up to {MAX_SIDE}x{MAX_SIDE}.")

    place = f"{path}, the board from {board.counted_in} {min(board.lines)}"
    signs = _rectangle(place, rows)
    if BORDER_NOTE in board.notes:
        if not _has_border(signs):
            raise UserError(f"{place} has a gap in its outer wall. Close it, or remove '{BORDER_NOTE}'.")
        signs = signs[1:-1, 1:-1]
    require_size(path, signs.shape[1], signs.shape[0])
    return np.array([[meanings[sign] for sign in row] for row in signs], np.int8)


def _expanded(place: str, line: str) -> str:
    """Undoes run-length encoding, in which `3#` is `###` and `2(#-)` is `#-#-`."""
    outer: list[tuple[str, int]] = []
    text = ""
    for digits, sign in re.findall(r"([0-9]{0,6})(.)", line):
        count = int(digits or 1)
        if sign == "(":
            outer.append((text, count))
            text = ""
            continue
        repeated = sign
        if sign == ")" and outer and not digits:
            repeated = text
            text, count = outer.pop()
        if len(text) + count * len(repeated) > _MAX_EXPANDED or len(outer) > MAX_SIDE:
            raise UserError(f"{place}: the level is too large. Maps go up to {MAX_SIDE}x{MAX_SIDE}.")
        if repeated.isdigit():
            raise UserError(f"{place}: the count {digits}{sign} is too large, or has no sign to repeat.")
        text += count * repeated
    if outer:
        raise UserError(f"{place}: a '(' is not closed.")
    return text


def _require_known_signs(place: str, row: str, meanings: dict[str, int]) -> None:
    for column, sign in enumerate(row, start=1):
        if sign in _ON_A_GOAL:
            raise OnAGoalError(
                f"{place}, column {column}: {sign!r} is {_ON_A_GOAL[sign]} on a goal, but a cell here holds "
                "one tile. Move it off the goal, or choose another level."
            )
        if sign not in meanings:
            raise UserError(
                f"{place}, column {column}: {sign!r} is not an XSB sign.\n"
                "Use # wall, @ or p player, $ or b crate, . goal, and a space, - or _ floor. "
                "Comments start with ;"
            )


def _rectangle(place: str, rows: list[str]) -> Array:
    """What lies outside the walls becomes wall, since floor there would count as a second region."""
    signs = _padded(rows)
    if _is_enclosed(signs):
        within = _within_walls(signs)
        row_numbers, columns = np.nonzero(within)
        signs[~within] = _WALL
        return signs[row_numbers.min() : row_numbers.max() + 1, columns.min() : columns.max() + 1]
    if len(set(map(len, rows))) > 1:
        raise UserError(f"{place} is not enclosed, and its rows differ in length. Close its walls.")
    return signs


def _padded(rows: list[str]) -> Array:
    width = max(map(len, rows))
    return np.array([list(row.ljust(width)) for row in rows])


def _is_enclosed(signs: Array) -> bool:
    """Whether the walls shut something in, and only floor lies outside them."""
    within = _within_walls(signs)
    return bool((signs[within] != _WALL).any() and (signs[~within] == _FLOOR).all())


def _within_walls(signs: Array) -> Array:
    """The walls, and the cells that they shut in."""
    from scipy.ndimage import binary_fill_holes  # Every PCGRL run would wait for it to load.

    return binary_fill_holes(signs == _WALL)


def _has_border(signs: Array) -> bool:
    return bool((signs[[0, -1]] == _WALL).all() and (signs[:, [0, -1]] == _WALL).all())
