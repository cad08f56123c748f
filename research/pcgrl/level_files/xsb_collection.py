"""Finding the boards of an XSB or SLC file, and the titles and other notes that belong to each."""

import re
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from xml.etree import ElementTree

from research.errors import UserError

BORDER_NOTE = "Border: added"
_ROW_CHARACTERS = set("#@+$*.?-_ |()0123456789")
# The .sok format also writes the player and crates as letters, in capitals where they are on a goal.
_SIGN_LETTERS = set("pPbB")
_PLAYERS = set("@+pP")
_FIELD = re.compile(r"[A-Za-z][\w -]*:")
_HASH_COMMENT = re.compile(r"#+ ?[A-Za-z]{2}")
_COMMENT_END = re.compile(r"comment[-_]end", re.IGNORECASE)
_NUMBERING = re.compile(r"#? ?\(?(\d+[-.])*\d+[ab]?[.)]?")
_RULE = re.compile(r"[-_ +|]+| *([.*])\1{2,} *")
_EMAIL = re.compile(r"\w{2,}@\w{2,}\.\w{2,}")
_LETTERS = re.compile(r"[^\W\d_]+")


@dataclass
class Board:
    """One level's lines by their number in the file, and the notes around them."""

    lines: dict[int, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    # What a message calls the keys of `lines`.
    counted_in: str = "line"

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
    """A line with a wall at either end is a row even with a wrong sign, or a typo would cut a board."""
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
    """Rules and banners between levels are made of a board's signs too.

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
