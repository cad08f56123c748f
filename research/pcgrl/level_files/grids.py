"""Levels as text grids and CSV tables."""

import csv
import io
from collections.abc import Mapping, Sequence, Sized
from pathlib import Path
from unicodedata import normalize

import numpy as np

from research.core.errors import UserError, warn
from research.core.rows import Array
from research.pcgrl.level_files.legend import (
    FREE_SYMBOL,
    SEPARATORS,
    Legend,
    has_digit_signs,
    symbols,
)
from research.pcgrl.problem import Palette

TABLE_SUFFIXES = (".csv", ".tsv")

# Both go by the number of the line in the file.
Lines = dict[int, str]
Rows = dict[int, list[str]]


def as_text(level: Array, tiles: Sequence[str]) -> str:
    return "".join("".join(row) + "\n" for row in np.array(symbols(tiles))[level])


def as_csv(level: Array, tiles: Sequence[str]) -> str:
    """Writes a table of ids. Where digits are signs, it holds those, and the other tiles' names."""
    words = list(map(str, range(len(tiles))))
    if has_digit_signs(tiles):
        words = [sign if sign.isdecimal() else name for sign, name in zip(symbols(tiles), tiles, strict=True)]
    table = io.StringIO()
    csv.writer(table, lineterminator="\n").writerows(np.array(words)[level].tolist())
    return table.getvalue()


def read_grid(path: Path, text: str, legend: Legend) -> Array:
    numbered = enumerate(text.splitlines(), start=1)
    lines = {number: line for number, line in numbered if not line.lower().startswith("sep=")}
    if isinstance(legend.tiles, Palette) and _holds_signs(path, lines, legend):
        return _read_signs(path, lines, legend)
    rows = _pin_rows(path, lines) if legend.allow_free else _filled_rows(path, lines)
    return _as_level(path, rows, legend)


def _holds_signs(path: Path, lines: Lines, legend: Legend) -> bool:
    """Whether a game's level is a grid of signs. A table has a separator, which is no sign, on most lines."""
    filled = [line.strip() for line in lines.values() if line.strip()]
    marks = [mark for mark in SEPARATORS + " " if mark not in legend.signs]
    is_table = any(2 * sum(mark in line for line in filled) > len(filled) for mark in marks)
    return not is_table and path.suffix.lower() not in TABLE_SUFFIXES


def _read_signs(path: Path, lines: Lines, legend: Legend) -> Array:
    """Reads a grid of a game file's signs. If the space is one, rows may lack it at their ends."""
    has_spaces = " " in legend.signs
    numbers = [number for number, line in lines.items() if line.strip()]
    if has_spaces and numbers:
        numbers = [number for number, line in lines.items() if line or number < numbers[-1]]
    rows: dict[int, list[int]] = {}
    for number in numbers:
        line = normalize("NFC", lines[number]).rstrip("\t" if has_spaces else None)
        signs = line if has_spaces else line.lstrip()
        legend.require_size(path, max(len(signs), 1), len(numbers))
        if unknown := set(signs) - legend.signs.keys():
            column = min(map(signs.index, unknown))
            raise _not_a_tile(path, number, len(line) - len(signs) + column, signs[column], legend)
        rows[number] = [legend.signs[sign] for sign in signs]
    if has_spaces and rows:
        width = max(map(len, rows.values()))
        rows = {number: row + [legend.signs[" "]] * (width - len(row)) for number, row in rows.items()}
    _require_rectangle(path, rows, legend)
    return np.array(list(rows.values()), np.int8)


def _filled_rows(path: Path, lines: Lines) -> Rows:
    """The cells of each line, without blank lines and trailing separators."""
    filled = {number: line.strip() for number, line in lines.items() if line.strip(SEPARATORS + ' "').strip()}
    separator = _separator(filled, SEPARATORS + " ")
    if separator is None and path.suffix.lower() != ".csv":
        return {number: list(line) for number, line in filled.items()}
    trimmed = {number: line.rstrip(SEPARATORS + " ") for number, line in filled.items()}
    return _split(path, trimmed, separator or ",")


def _pin_rows(path: Path, lines: Lines) -> Rows:
    """The cells of a file of pins. Blank ones count, unless the table marks its free cells with `?`."""
    filled = _filled_rows(path, lines)
    separator = _separator(lines, SEPARATORS)
    if separator is None and path.suffix.lower() == ".csv":
        # With one column, an empty line is how a spreadsheet writes a blank cell.
        table = {number: filled.get(number, [""]) for number in lines}
    elif separator is None or _is_text_grid(path, filled, lines):
        return filled
    else:
        with_cells = {number: line for number, line in lines.items() if line.strip(" ")}
        table = _split(path, with_cells, separator)

    cells = {cell for row in filled.values() for cell in row}
    widths = {len(row) for row in filled.values()}
    if FREE_SYMBOL not in cells or "" in cells or len(widths) > 1:
        return table
    if gaps := [number for number in table if number not in filled and number < max(filled)]:
        raise UserError(
            f"{path}, line {gaps[0]} is blank, though the other rows mark free cells with {FREE_SYMBOL}. "
            f"Delete it, or fill it with {FREE_SYMBOL}."
        )
    if filled != table:
        warn(f"{path} marks free cells with {FREE_SYMBOL}, so its last blank rows and columns are left out.")
    return filled


def _is_text_grid(path: Path, filled: Rows, lines: Lines) -> bool:
    """Whether the file's only separators are stray tabs around rows of signs."""
    if path.suffix.lower() in TABLE_SUFFIXES:
        return False
    stripped = {number: lines[number].strip() for number in filled}
    return _separator(stripped, SEPARATORS) is None and any(len(row) > 1 for row in filled.values())


def _separator(lines: Lines, marks: str) -> str | None:
    """The separator in use, which is the first of `marks` that occurs anywhere."""
    body = "\n".join(lines.values())
    return next((mark for mark in marks if mark in body), None)


def _split(path: Path, lines: Lines, separator: str) -> Rows:
    rows = csv.reader(lines.values(), delimiter=separator, skipinitialspace=True, strict=True)
    try:
        return {number: [cell.strip() for cell in row] for number, row in zip(lines, rows, strict=False)}
    except csv.Error as error:
        raise UserError(f"{path} is not a table: {error}.") from None


def _require_rectangle(path: Path, rows: Mapping[int, Sized], legend: Legend) -> None:
    if not rows:
        raise UserError(f"{path} holds no level.")
    first_line = min(rows)
    width = len(rows[first_line])
    legend.require_size(path, width, len(rows))
    for line, row in rows.items():
        if len(row) != width:
            raise UserError(
                f"{path}, line {line} has {len(row)} cells, but line {first_line} has {width}. "
                "Make all rows the same length, and remove any title."
            )


def _as_level(path: Path, rows: Rows, legend: Legend) -> Array:
    _require_rectangle(path, rows, legend)
    level = []
    for line, row in rows.items():
        tiles = [legend.tile_of(cell) for cell in row]
        if None in tiles:
            column = tiles.index(None)
            raise _not_a_tile(path, line, column, row[column], legend)
        level.append(tiles)
    return np.array(level, np.int8)


def _not_a_tile(path: Path, line: int, column: int, word: str, legend: Legend) -> UserError:
    remedy = "Add it to the game file, or use" if isinstance(legend.tiles, Palette) else "Use"
    return UserError(
        f"{path}, line {line}, column {column + 1}: {word!r:.40} is not a tile.\n"
        f"{remedy} a sign, name or id: {legend}."
    )
