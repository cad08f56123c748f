"""Sokoban's XSB and SLC files: finding their boards and notes, and reading and writing a board."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from operator import itemgetter
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from research.core.errors import UserError
from research.core.rows import Array
from research.pcgrl.level_files.legend import FREE_SYMBOL, Legend
from research.pcgrl.problem import MAX_SIDE, Palette
from research.pcgrl.rules import FREE

BORDER_NOTE = "Border: added"
_ROW_CHARACTERS = set("#@+$*.?-_ |()0123456789")
# The .sok format also writes the player and crates as letters, in capitals where they are on a goal.
_SIGN_LETTERS = set("pPbB")
_PLAYERS = set("@+pP")
_FIELD = re.compile(r"[A-Za-z][\w -]*:")
_HASH_COMMENT = re.compile(r"#+ ?[A-Za-z]{2}")
_COMMENT_END = re.compile(r"comment[-_]end", re.IGNORECASE)
_NUMBERING = re.compile(r"#? ?\(?(\d+[-._ ]+)*\d+[ab]?[.)]?")
_RULE = re.compile(r"[-_ +|]+| *([.*])\1{2,} *")
_EMAIL = re.compile(r"\w{2,}@\w{2,}\.\w{2,}")
_LETTERS = re.compile(r"[^\W\d_]+")
XSB_SUFFIXES = (".xsb", ".sok")
XSB_SIGNS = {"empty": " ", "solid": "#", "player": "@", "crate": "$", "target": "."}
_XSB_ROLES = {"wall": "#", "start": "@", "crate": "$", "target": "."}
# A problem may lack these tiles.
_ON_TARGET_SIGNS = {"crate-on-target": "*", "player-on-target": "+"}
_WALL = XSB_SIGNS["solid"]
_FLOOR = XSB_SIGNS["empty"]
_OTHER_SPELLINGS = str.maketrans("-_pPbB", "  @+$*")
# Web pages keep a board's spaces from collapsing with these.
_HARD_SPACES = str.maketrans("\N{NO-BREAK SPACE}\N{FIGURE SPACE}", "  ")
_WALLS = (_WALL,)
# Some authors build walls and ornaments of crates on goals.
_WALLS_AND_CRATES = (_WALL, "*")
_ON_A_GOAL = {"*": "a crate", "+": "the player"}
_SMALLEST_ROOM = 3
_MAX_BORDERED_SIDE = MAX_SIDE + 2
_MAX_EXPANDED = _MAX_BORDERED_SIDE * (_MAX_BORDERED_SIDE + 1)


@dataclass
class Board:
    """One level's lines by their number in the file, and the notes around them."""

    lines: dict[int, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    # What a message calls the keys of `lines`.
    counted_in: str = "line"
    # The note that names the level, if it has no `Title:`.
    heading: str = ""

    @property
    def title(self) -> str:
        """What the level is called: its `Title:`, or else its heading."""
        fields = [note.partition(":")[0].lower() if _FIELD.match(note) else "" for note in self.notes]
        return dict(zip(fields, self.titles, strict=True)).get("title") or self.heading.strip("'\"")

    @property
    def titles(self) -> list[str]:
        """The names by which the level may be asked for: a `Title:`, or the whole of any other note."""
        titles = []
        for note in self.notes:
            key, _, value = note.partition(":")
            if key.lower() == "title":
                titles.append(value.strip(" \t'\""))
            else:
                titles.append(note.strip("'\""))
        return titles


def find_boards(text: str) -> list[Board]:
    lines = _without_comment_blocks(text.translate(_HARD_SPACES))
    blocks: list[Board] = []
    for number, line in enumerate(lines, start=1):
        row = line.partition(";")[0].rstrip("\t").expandtabs()
        if not _is_row(row):
            continue
        if not blocks or number - 1 not in blocks[-1].lines:
            blocks.append(Board())
        blocks[-1].lines[number] = row
    boards = [board for block in blocks for board in _parted(block) if not _is_ornament(board)]
    if boards:
        _attach_notes(boards, lines)
    return boards


def find_slc_boards(path: Path, data: bytes) -> list[Board]:
    """The boards of an SLC file, which is XML with an element for each row."""
    try:
        if b"<!ENTITY" in data:
            raise ValueError("it declares XML entities, which can expand without bound")
        root = ElementTree.fromstring(data.lstrip())
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise UserError(f"{path} cannot be read as an SLC collection: {error}.") from None
    boards = []
    for number, level in enumerate(root.iterfind(".//{*}Level"), start=1):
        rows = [row.text or " " for row in level.iterfind("{*}L")]
        if not rows:
            raise UserError(f"{path}, level {number} has no rows. Remove it.")
        title = f"Title: {level.get('Id', '')}"
        boards.append(Board(dict(enumerate(rows, start=1)), [title], f"level {number}, row"))
    return boards


def _without_comment_blocks(text: str) -> list[str]:
    """The lines, with those from `Comment:` to `Comment-End:` emptied, since they may show a board."""
    lines = text.splitlines()
    opened = None
    for index, line in enumerate(lines):
        if line.strip().lower().startswith("comment:"):
            opened = index
        elif opened is not None and _COMMENT_END.match(line.strip()):
            lines[opened : index + 1] = [""] * (index + 1 - opened)
            opened = None
    return lines


def _is_row(line: str) -> bool:
    """Whether a line is a board's row. One with a wall at either end is, or a typo would cut a board."""
    line = line.strip()
    if _NUMBERING.fullmatch(line):
        return False
    if set(line) <= _ROW_CHARACTERS:
        return bool(line)
    if set(line) <= _ROW_CHARACTERS | _SIGN_LETTERS:
        return "#" in line or (len(line) > 1 and {line[0], line[-1]} <= set("B*"))
    if _FIELD.match(line):
        return False
    if line.endswith("#"):
        return True
    return line.startswith("#") and not _HASH_COMMENT.match(line)


def _parted(block: Board) -> list[Board]:
    """The boards of a block, which are several where only a rule such as `-----` stands between them."""
    parts = [Board()]
    for number, line in block.lines.items():
        if _RULE.fullmatch(line):
            parts.append(Board())
        else:
            parts[-1].lines[number] = line
    parts = [part for part in parts if part.lines]
    have_players = all(not _PLAYERS.isdisjoint("".join(part.lines.values())) for part in parts)
    return parts if len(parts) > 1 and have_players else [block]


def _is_ornament(block: Board) -> bool:
    """Whether a block is a rule or a banner between levels, which are made of a board's signs too.

    A board in signs that we do not know is none, so that it keeps its number and is refused when chosen.
    """
    text = " ".join(block.lines.values())
    signs = set(_EMAIL.sub("", text))
    if "#" not in signs:
        return signs.isdisjoint("@$") or len(signs - {" "}) == 1
    if signs & set("@$"):
        return False
    is_one_row = len(block.lines) == 1 and "|" not in signs
    return is_one_row or any(map(_is_word, _LETTERS.findall(text)))


def _is_word(letters: str) -> bool:
    distinct = set(letters.lower())
    return not letters.isascii() or (len(distinct) > 2 and not distinct.isdisjoint("aeiouy"))


def _attach_notes(boards: list[Board], lines: list[str]) -> None:
    """Gives each note to the board that it touches, or else to the side where this file puts notes."""
    notes = [line.strip().lstrip(";:#").strip() for line in lines]
    header = [note for note in notes[: min(boards[0].lines) - 1] if note]
    footer = [note for note in notes[max(boards[-1].lines) :] if note]
    fields_follow = any(_FIELD.match(note) for note in footer)
    others_follow = all(_FIELD.match(note) for note in header) and not all(map(_FIELD.match, footer))
    owned = [list(range(min(boards[0].lines) - 1))]
    for above, below in pairwise(boards):
        owned.append([])
        first = max(above.lines)
        end = min(below.lines) - 1
        blanks = [index for index in range(first, end) if not lines[index].strip()]
        for index in range(first, end):
            if notes[index] == BORDER_NOTE or (blanks and index < blanks[0]):
                follows = True
            elif blanks and index > blanks[-1]:
                follows = False
            else:
                follows = fields_follow if _FIELD.match(notes[index]) else others_follow
            owned[-2 if follows else -1].append(index)
    owned[-1] += range(max(boards[-1].lines), len(lines))
    by_line = [{index + 1: notes[index] for index in indices if notes[index]} for indices in owned]
    for board, its_notes in zip(boards, by_line, strict=True):
        board.notes = list(its_notes.values())
    _choose_headings(boards, by_line)


def _choose_headings(boards: list[Board], by_line: list[dict[int, str]]) -> None:
    """A heading begins the last paragraph above a board, or else comes first below it. Comments follow it."""
    above, below = [], []
    for board, notes in zip(boards, by_line, strict=True):
        plain = [number for number, note in notes.items() if not _FIELD.match(note)]
        top = min(board.lines)
        start = max((number for number in plain if number < top), default=top)
        while start - 1 in notes:
            start -= 1
        above.append([notes[number] for number in plain if start <= number < top])
        below.append([notes[number] for number in plain if number > top])
    # The file's own notes may touch those of its first board, which has as many as the second.
    if len(boards) > 1 and (above[1] or below[0]):
        above[0] = above[0][max(len(above[0]) - len(above[1]), 0) :]
    for board, before, after in zip(boards, above, below, strict=True):
        board.heading = [*before, *after, ""][0]


class OnAGoalError(UserError):
    """A sound Sokoban level in which a crate or the player starts on a goal, for tiles that lack those."""


def as_xsb(level: Array, tiles: Sequence[str]) -> str:
    """Writes a board with walls all round. Where they are added, a note lets us take them off again."""
    signs = np.array([sign for sign, _ in sorted(xsb_ids(tiles).items(), key=itemgetter(1))])[level]
    note = ""
    if min(signs.shape) < _SMALLEST_ROOM or not _has_border(signs):
        signs = np.pad(signs, 1, constant_values=_WALL)
        note = f"{BORDER_NOTE}\n"
    return "".join("".join(row) + "\n" for row in signs) + note


def xsb_ids(tiles: Sequence[str]) -> dict[str, int]:
    """The tile of each XSB sign, or nothing if one has none. They go by name, or in a game file by role."""
    if not isinstance(tiles, Palette):
        if not set(XSB_SIGNS) <= set(tiles):
            return {}
        return {
            sign: tiles.index(name) for name, sign in (XSB_SIGNS | _ON_TARGET_SIGNS).items() if name in tiles
        }
    if not set(_XSB_ROLES) <= set(tiles.roles):
        return {}
    return {_FLOOR: tiles.floor} | {sign: tiles.roles.index(role) for role, sign in _XSB_ROLES.items()}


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
    return players == 1 and crates == goals > 0 and _enclosed(rows) is not None


def read_board(path: Path, board: Board, legend: Legend) -> Array:
    meanings = xsb_ids(legend.tiles)
    if not meanings:
        raise UserError(
            f"{path} is in Sokoban's XSB notation, but this problem's tiles are {', '.join(legend.tiles)}."
        )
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
    legend.require_size(path, signs.shape[1], signs.shape[0])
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
        if sign in _ON_A_GOAL and sign not in meanings:
            raise OnAGoalError(
                f"{place}, column {column}: {sign!r} is {_ON_A_GOAL[sign]} on a goal, for which this "
                "generator or game has no tile. Move it off the goal, or choose another level."
            )
        if sign not in meanings:
            raise UserError(
                f"{place}, column {column}: {sign!r} is not an XSB sign.\n"
                "Use # wall, @ or p player, $ or b crate, . goal, and a space, - or _ floor. "
                "Comments start with ;"
            )


def _rectangle(place: str, rows: list[str]) -> Array:
    """A board's signs. What lies outside its walls becomes wall, or it would be a second region."""
    signs = _enclosed(rows)
    if signs is None:
        if len(set(map(len, rows))) > 1:
            raise UserError(f"{place} is not enclosed, and its rows differ in length. Close its walls.")
        return _padded(rows)
    row_numbers, columns = np.nonzero(signs != _FLOOR)
    # Crates that are part of the outer wall may be pushed out.
    if _encloses(signs, _WALLS):
        signs[~_within(signs, _WALLS) & (signs == _FLOOR)] = _WALL
    return signs[row_numbers.min() : row_numbers.max() + 1, columns.min() : columns.max() + 1]


def _enclosed(rows: list[str]) -> Array | None:
    """A board's signs, if its walls enclose it as it stands or with its first row indented.

    That row loses its indent whenever a text is trimmed. Of several indents, the one that shuts in the least
    counts, since the others only add pockets of floor.
    """
    as_written = _padded(rows)
    may_be_trimmed = len(set(map(len, rows))) > 1 and not rows[0].startswith(_FLOOR)
    indents = range(1, as_written.shape[1]) if may_be_trimmed else ()
    for barrier in (_WALLS, _WALLS_AND_CRATES):
        if _encloses(as_written, barrier):
            return as_written
        indented = (_padded([_FLOOR * indent + rows[0], *rows[1:]]) for indent in indents)
        if closed := [signs for signs in indented if _encloses(signs, barrier)]:
            return closed[np.argmin([_within(signs, barrier).sum() for signs in closed])]
    return None


def _padded(rows: list[str]) -> Array:
    width = max(map(len, rows))
    return np.array([list(row.ljust(width)) for row in rows])


def _encloses(signs: Array, barrier: Sequence[str]) -> bool:
    """Whether those signs shut something in, and only floor and ornaments lie outside them."""
    within = _within(signs, barrier)
    return bool((~np.isin(signs[within], barrier)).any() and np.isin(signs[~within], (_FLOOR, "*")).all())


def _within(signs: Array, barrier: Sequence[str]) -> Array:
    """The cells with those signs, and the cells that they shut in."""
    from scipy.ndimage import binary_fill_holes  # Every PCGRL run would wait for it to load.

    return binary_fill_holes(np.isin(signs, barrier))


def _has_border(signs: Array) -> bool:
    return bool((signs[[0, -1]] == _WALL).all() and (signs[:, [0, -1]] == _WALL).all())
