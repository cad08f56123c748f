"""Finding the boards of an XSB file, and the titles and other notes that belong to each."""

import re
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

from research.errors import UserError

BORDER_NOTE = "Border: added"
_ROW_CHARACTERS = set("#@+$*.?-_ |()0123456789")
_FIELD = re.compile(r"[A-Za-z][\w -]*:")
_HASH_COMMENT = re.compile(r"#+ ?[A-Za-z]{2}")
_COMMENT_END = re.compile(r"comment[-_]end", re.IGNORECASE)
_NUMBERING = re.compile(r"#? ?\(?\d+[.)]?")
_TITLES_LISTED = 12


@dataclass
class Board:
    """One level's lines by their number in the file, and the notes around them."""

    lines: dict[int, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    @property
    def titles(self) -> list[str]:
        """What it may be asked for by: a `Title:`, or the whole of any other note."""
        titles = []
        for note in self.notes:
            key, _, value = note.partition(":")
            if key.lower() == "title":
                titles.append(value.strip(" \t'\""))
            else:
                titles.append(note.strip("'\""))
        return titles


def find_boards(text: str) -> list[Board]:
    lines = _without_comment_blocks(text)
    blocks: list[Board] = []
    for number, line in enumerate(lines, start=1):
        row = line.partition(";")[0].rstrip("\t")
        if not _is_row(row):
            continue
        if not blocks or number - 1 not in blocks[-1].lines:
            blocks.append(Board())
        blocks[-1].lines[number] = row
    boards = [block for block in blocks if not _is_ornament(block)]
    if boards:
        _attach_notes(boards, lines)
    return boards


def choose_board(path: Path, boards: list[Board], level: int | str | None) -> Board:
    if not boards:
        raise UserError(f"{path} holds no level in XSB notation.")
    if level is None and len(boards) > 1:
        raise UserError(f"{path} holds {len(boards)} levels. Choose one with level=NUMBER or level=TITLE.")
    if level is None:
        return boards[0]
    if isinstance(level, str) and not level.isdecimal():
        return _board_titled(path, boards, level)
    if not 1 <= int(level) <= len(boards):
        raise UserError(f"level={level}, but the levels of {path} go from 1 to {len(boards)}.")
    return boards[int(level) - 1]


def _board_titled(path: Path, boards: list[Board], title: str) -> Board:
    numbers = []
    for number, board in enumerate(boards, start=1):
        if title.casefold() in map(str.casefold, board.titles):
            numbers.append(number)
    if len(numbers) == 1:
        return boards[numbers[0] - 1]
    if numbers:
        listed = ", ".join(map(str, numbers[:_TITLES_LISTED]))
        raise UserError(f"level={title} fits several levels of {path}: {listed}. Give the number.")
    raise UserError(
        f"level={title}: no level of {path} has that title. Its numbers go from 1 to {len(boards)}."
    )


def _without_comment_blocks(text: str) -> list[str]:
    """The lines, with those from `Comment:` to `Comment-End:` emptied, since they may show a board."""
    lines = text.splitlines()
    opened = None
    for index, line in enumerate(lines):
        if line.strip().lower() == "comment:":
            opened = index
        elif opened is not None and _COMMENT_END.match(line.strip()):
            lines[opened : index + 1] = [""] * (index + 1 - opened)
            opened = None
    return lines


def _is_row(line: str) -> bool:
    """A line with a wall at either end is a row even with a wrong sign, or a typo would cut a board."""
    line = line.strip()
    if set(line) <= _ROW_CHARACTERS:
        return bool(line) and not _NUMBERING.fullmatch(line)
    if _FIELD.match(line):
        return False
    if line.endswith("#"):
        return True
    return line.startswith("#") and not _HASH_COMMENT.match(line)


def _is_ornament(block: Board) -> bool:
    """Rules and banners between levels are made of a board's signs too."""
    signs = set("".join(block.lines.values()))
    if signs & set("@$|"):
        return False
    has_words = any(sign.isalpha() for sign in signs)
    return "#" not in signs or has_words or len(block.lines) == 1


def _attach_notes(boards: list[Board], lines: list[str]) -> None:
    """A note goes to the board that it touches, or else to the side where this file puts its notes."""
    notes = [line.strip().lstrip(";:#").strip() for line in lines]
    header = [note for note in notes[: min(boards[0].lines) - 1] if note]
    footer = [note for note in notes[max(boards[-1].lines) :] if note]
    fields_follow = any(_FIELD.match(note) for note in footer)
    others_follow = all(_FIELD.match(note) for note in header) and not all(map(_FIELD.match, footer))
    boards[0].notes += header
    for above, below in pairwise(boards):
        first, end = max(above.lines), min(below.lines) - 1
        blanks = [index for index in range(first, end) if not lines[index].strip()]
        for index in range(first, end):
            if notes[index] == BORDER_NOTE or (blanks and index < blanks[0]):
                follows = True
            elif blanks and index > blanks[-1]:
                follows = False
            else:
                follows = fields_follow if _FIELD.match(notes[index]) else others_follow
            owner = above if follows else below
            if notes[index]:
                owner.notes.append(notes[index])
    boards[-1].notes += footer
