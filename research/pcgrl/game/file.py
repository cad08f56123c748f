"""Reads and checks a game file, with its examples."""

import hashlib
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from itertools import pairwise
from math import inf
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal
from unicodedata import normalize

import numpy as np
import yaml
from pydantic import BeforeValidator, Field

from research.core.errors import UserError, choose
from research.core.options import AnyCase, OneOrMore, validate
from research.core.rows import Array
from research.core.traits import Range
from research.pcgrl.game.judge import STATISTICS
from research.pcgrl.game.moves import DIRECTIONS, MAX_PHASES, Arc, Role, box_arcs, phase_table
from research.pcgrl.level_files.grids import as_text
from research.pcgrl.level_files.legend import read_text
from research.pcgrl.level_files.reading import MAX_LEVELS, read_examples
from research.pcgrl.problem import MAX_SIDE, MAX_TILES, Palette
from research.pcgrl.problems import EXAMPLE_GAMES, EXAMPLE_PREFIX
from research.system.files import user_path

MAX_LETTERS = 100_000
MAX_JUMP = 32
MAX_ARC_CELLS = 128
# Stands for the size of a game that states none, until its examples are known.
NO_SIZE = (0, 0)
ROLES = {role.name.lower(): role for role in Role}
_SIDE_ROLES = (Role.PLATFORM, Role.LADDER, Role.ROPE)
# A tile's count is a score and its target a reset option, each under the tile's name.
_SCORES = ("playable", "success", "changes", "return", "length", "diversity", "unique")
_RESET_OPTIONS = ("map", "pins", "cursor", "resting", "max_changes", "ends_on_success", "reset_mask")
_RESERVED_NAMES = (*STATISTICS, *_SCORES, *_RESET_OPTIONS)
_NULLS = ("", "~", "null", "none", "inf", ".inf")


@dataclass(frozen=True)
class Tile:
    """One entry of a game file's `tiles`."""

    name: str
    sign: str
    role: Role
    count: Range | None = None
    # For a key: the ids of its locks, and whether opening one uses it up.
    opens: tuple[int, ...] = ()
    consumed: bool = False
    # For Sokoban's crate or player: whether a target lies under it.
    on_target: bool = False


@dataclass(frozen=True)
class Game:
    """What a game file says. Games are equal if they have the same rules, goals and examples."""

    # What messages call it.
    name: str = field(compare=False)
    tiles: tuple[Tile, ...]
    size: tuple[int, int]
    side_view: bool
    pits: bool
    arcs: tuple[Arc, ...]
    start_edge: str | None
    exit_edge: str | None
    goals: tuple[tuple[str, Range], ...]
    # By what messages call them.
    examples: Mapping[str, Array] = field(compare=False, repr=False)
    examples_digest: str

    @property
    def title(self) -> str:
        """The file's name, or its folder's if the file is just `game.yaml`."""
        path = Path(self.name).absolute()
        return path.parent.name if path.stem == "game" else path.stem

    def ids(self, *roles: Role) -> list[int]:
        """The tiles that have one of these roles."""
        return [index for index, tile in enumerate(self.tiles) if tile.role in roles]

    @cached_property
    def floor(self) -> int:
        """The background: of the tiles without a role or a count, the commonest in the examples."""
        counts = sum(
            (np.bincount(level.ravel(), minlength=len(self.tiles)) for level in self.examples.values()),
            np.zeros(len(self.tiles), int),
        )
        return max(self.ids(Role.NONE), key=lambda tile: (self.tiles[tile].count is None, counts[tile]))

    @property
    def wall(self) -> int:
        """The first wall, or the background in a game without walls."""
        return (*self.ids(Role.WALL), self.floor)[0]

    @property
    def has_exit(self) -> bool:
        return bool(self.exit_edge or self.ids(Role.EXIT))

    @cached_property
    def palette(self) -> Palette:
        palette = Palette(tile.name for tile in self.tiles)
        palette.signs = tuple(tile.sign for tile in self.tiles)
        palette.roles = tuple(tile.role.name.lower() for tile in self.tiles)
        palette.keys = {lock: key for key, tile in enumerate(self.tiles) for lock in tile.opens}
        palette.floor = self.floor
        palette.side_view = self.side_view
        palette.pits = self.pits
        return palette


def _sides(size: Any) -> Any:
    return size.lower().split("x") if isinstance(size, str) else size


_Side = Annotated[int, Field(ge=1, le=MAX_SIDE)]
_Edge = Annotated[Literal["left", "right", "top", "bottom"], AnyCase]
_ArcCells = Annotated[list[tuple[int, int]], Field(min_length=1, max_length=MAX_ARC_CELLS)]


@dataclass(frozen=True)
class _Document:
    tiles: dict[str, Any]
    view: Annotated[Literal["top", "side"], AnyCase]
    size: Annotated[tuple[_Side, _Side], BeforeValidator(_sides)] | None = None
    jump: Any = None
    pits: bool = False
    start: _Edge | None = None
    exit: _Edge | None = None
    goals: dict[str, Any] = field(default_factory=dict)
    examples: Annotated[list[str], OneOrMore] = field(default_factory=list)


@dataclass(frozen=True)
class _TileEntry:
    sign: str
    role: str = ""
    count: Any = None
    opens: Annotated[list[str], OneOrMore] = field(default_factory=list)
    consumed: bool = False


@dataclass(frozen=True)
class _BoxJump:
    height: Annotated[int, Field(ge=1, le=MAX_JUMP)]
    width: Annotated[int, Field(ge=0, le=MAX_JUMP)]


@dataclass(frozen=True)
class _ListedJump:
    arcs: Annotated[list[_ArcCells], Field(min_length=1)]


class _TextLoader(yaml.BaseLoader):
    """Leaves every value as text, so that a tile may be called `no` or have the sign `0`."""

    def construct_mapping(self, node: Any, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise UserError(f"line {key.start_mark.line + 1}: {key.value} is given twice. Keep one.")
                seen.add(key.value)
        return super().construct_mapping(node, deep)

    def compose_node(self, parent: Any, index: Any) -> Any:
        # A few aliases can stand for more values than memory holds.
        if self.check_event(yaml.AliasEvent):
            raise UserError(f"line {self.line + 1}: a game file takes no *alias. Write the value out.")
        return super().compose_node(parent, index)


class _TextDumper(yaml.SafeDumper):
    """Writes what `_TextLoader` has read, without quotes around the numbers."""

    yaml_implicit_resolvers: ClassVar = {}  # type: ignore[misc]


def game_path(source: str | os.PathLike[str]) -> Path:
    """The file that `FILE.yaml` or `example:NAME` stands for."""
    text = os.fspath(source)
    if not text.lower().startswith(EXAMPLE_PREFIX):
        return user_path(text)
    name = choose("env.problem", text, EXAMPLE_GAMES)
    return Path(__file__).parents[2] / "games" / name.removeprefix(EXAMPLE_PREFIX) / "game.yaml"


def read_game(source: str | os.PathLike[str]) -> Game:
    """Reads `FILE.yaml` or `example:NAME`. The examples are read again only when their files have changed."""
    path = game_path(source)
    if not path.is_file():
        raise UserError(f"The game file {path} does not exist.")
    text = read_text(path)
    places = example_places(path, text)
    for place in places:
        if not place.exists():
            raise UserError(f"{path}: examples names {place}, which does not exist.")
    files = [file for place in places for file in (place.iterdir() if place.is_dir() else [place])]
    stamps = frozenset(
        (file, (status := file.stat()).st_mtime_ns, status.st_size) for file in files if file.exists()
    )
    return _read_game(path, text, places, stamps)


def game_files(source: str | os.PathLike[str]) -> dict[str, str]:
    """A copy of a game that needs no other file, as texts by relative path. Its examples are text grids."""
    return copy_of(read_game(source), read_text(game_path(source)))


def example_places(path: Path, text: str) -> tuple[Path, ...]:
    """The folders and files that the text of a game file names as its examples."""
    return tuple(path.parent / user_path(entry.replace("\\", "/")) for entry in _parse(path, text).examples)


def copy_of(game: Game, text: str) -> dict[str, str]:
    """The files of a game with the rules in `text`, and with the examples of `game`."""
    document = yaml.load(text, _TextLoader)
    document = {key: value for key, value in document.items() if key != "examples"}
    files = {}
    for number, level in enumerate(game.examples.values(), start=1):
        document["examples"] = "examples"
        files[f"examples/{number:05}.txt"] = as_text(level, game.palette)
    text = yaml.dump(
        document, None, _TextDumper, allow_unicode=True, sort_keys=False, default_flow_style=None
    )
    return {f"{game.title}.yaml": text, **files}


@contextmanager
def _about(path: Path) -> Iterator[None]:
    try:
        yield
    except UserError as error:
        raise UserError(f"{path}: {error}") from None


@lru_cache(maxsize=16)
def _parse(path: Path, text: str) -> _Document:
    with _about(path):
        if len(text) > MAX_LETTERS:
            raise UserError(f"a game file has at most {MAX_LETTERS:,} characters.")
        try:
            values = yaml.load(normalize("NFC", text), _TextLoader)
        except RecursionError:
            raise UserError("it is nested too deeply for a game file.") from None
        except yaml.YAMLError as error:
            cause = str(error).replace('in "<unicode string>", ', "at ")
            raise UserError(
                f"it is not valid YAML: {cause}\n"
                'Indent with spaces, and put each sign in quotes, as in sign: "#".'
            ) from None
        if not isinstance(values, dict):
            raise UserError("a game file holds keys and values, such as view: top and tiles:.")
        given = {key: value for key, value in values.items() if not _is_null(value)}
        return validate(_Document, given, "")


@lru_cache(maxsize=16)
def _read_game(path: Path, text: str, places: tuple[Path, ...], _stamps: object) -> Game:
    game = parse_game(path, text)
    if not places and game.size == NO_SIZE:
        raise UserError(f"{path}: without examples, it needs a size, as in size: [24, 14].")
    examples: dict[str, Array] = {}
    for place in places:
        examples |= read_examples(place, game.palette)
        if len(examples) > MAX_LEVELS:
            raise UserError(f"{path} has over {MAX_LEVELS:,} examples. Choose fewer.")
    return with_examples(game, examples)


def parse_game(path: Path, text: str) -> Game:
    """The game that a file's text describes, without its examples. Its size may be `NO_SIZE`."""
    document = _parse(path, text)
    with _about(path):
        tiles = _tiles_of(document.tiles)
        names = [*(tile.name for tile in tiles), *STATISTICS[1:]]
        goals = {
            choose("goals", name, names): _range(f"goals.{name}", goal)
            for name, goal in document.goals.items()
        }
        game = Game(
            name=str(path),
            tiles=tiles,
            size=document.size or NO_SIZE,
            side_view=document.view == "side",
            pits=document.pits,
            arcs=_arcs_of(document.jump),
            start_edge=document.start,
            exit_edge=document.exit,
            goals=tuple(goals.items()),
            examples={},
            examples_digest="",
        )
        _require_sound_rules(game)
    return game


def with_examples(game: Game, levels: Mapping[str, Array]) -> Game:
    """The game with these levels as its examples. They give it a size if it has none."""
    examples = {name: level.astype(np.uint8) for name, level in levels.items()}
    digest = hashlib.sha256()
    for level in examples.values():
        digest.update(f"{level.shape}".encode() + level.tobytes())
    # Of several sizes, it takes that of the example with the median area.
    shapes = sorted((level.shape for level in examples.values()), key=lambda shape: shape[0] * shape[1])
    width, height = shapes[len(shapes) // 2][::-1] if game.size == NO_SIZE else game.size
    size = min(width, MAX_SIDE), min(height, MAX_SIDE)
    return replace(game, size=size, examples=examples, examples_digest=digest.hexdigest())


def _is_null(value: Any) -> bool:
    return isinstance(value, str) and value.lower() in _NULLS


def _range(key: str, value: Any) -> Range:
    """A count or a goal: a whole number, or a list of the least and the most, of which either may be null."""
    ends = value if isinstance(value, list) else [value, value]
    is_sound = [_is_null(end) or (isinstance(end, str) and end.isdecimal() and len(end) < 10) for end in ends]
    if len(ends) != 2 or not all(is_sound):
        raise UserError(f"{key} should be a whole number such as 3, or a range such as [3, 8] or [3, null].")
    low = 0 if _is_null(ends[0]) else int(ends[0])
    high = inf if _is_null(ends[1]) else int(ends[1])
    if low > high:
        raise UserError(f"{key} goes from {low} down to {high}. Give the least first.")
    return low, high


def _tiles_of(values: dict[str, Any]) -> tuple[Tile, ...]:
    if not 2 <= len(values) <= MAX_TILES:
        raise UserError(f"it has {len(values)} tiles, but a game has 2 to {MAX_TILES}.")
    entries: dict[str, _TileEntry] = {}
    for name, value in values.items():
        if not isinstance(value, dict):
            raise UserError(f'tiles.{name} should be like {{sign: "#", role: wall}}.')
        entry = validate(_TileEntry, value, f"tiles.{name}")
        _require_distinct(name, entry.sign, entries)
        entries[name] = entry
    roles = {name: _role_of(name, entry) for name, entry in entries.items()}
    return tuple(
        Tile(
            name=name,
            sign=entry.sign,
            role=roles[name],
            count=None
            if entry.count is None or _is_null(entry.count)
            else _range(f"tiles.{name}.count", entry.count),
            opens=_locks_of(name, entry, roles),
            consumed=entry.consumed,
        )
        for name, entry in entries.items()
    )


def _require_distinct(name: str, sign: str, earlier: Mapping[str, _TileEntry]) -> None:
    if not name.strip() or not name.isprintable():
        raise UserError(f"a tile cannot be called {name!r}. Give it a name on one line.")
    if name.casefold() in _RESERVED_NAMES:
        raise UserError(
            f"a tile cannot be called {name}, which is the name of a statistic or an option. Rename it."
        )
    if len(sign) != 1 or not sign.isprintable():
        raise UserError(
            f'tiles.{name}.sign is {sign!r}, but a sign is one character, in quotes, such as "#".'
        )
    for other, entry in earlier.items():
        if entry.sign == sign:
            raise UserError(f"the tiles {other} and {name} both have the sign {sign!r}. Give each its own.")
        if other.casefold() == name.casefold():
            raise UserError(f"the tiles {other} and {name} differ only in letter case. Rename one.")


def _role_of(name: str, entry: _TileEntry) -> Role:
    if _is_null(entry.role):
        return Role.NONE
    if entry.role.lower() not in ROLES:
        raise UserError(
            f"tiles.{name}.role: there is no role {entry.role!r}. Choose from: {', '.join(list(ROLES)[1:])}. "
            "Leave it out for floor, air, decoration and enemies."
        )
    return ROLES[entry.role.lower()]


def _locks_of(name: str, entry: _TileEntry, roles: Mapping[str, Role]) -> tuple[int, ...]:
    if roles[name] != Role.KEY:
        if entry.opens or entry.consumed:
            raise UserError(f"tiles.{name} has opens or consumed, which are for a tile with role: key.")
        return ()
    locks = [other for other, role in roles.items() if role == Role.LOCK]
    by_folded_name = {lock.casefold(): list(roles).index(lock) for lock in locks}
    unknown = [lock for lock in entry.opens if lock.casefold() not in by_folded_name]
    if unknown or not entry.opens:
        cause = f", since {unknown[0]!r} is no tile with role: lock" if unknown else ""
        remedy = (
            f"Set its opens to one of: {', '.join(locks)}" if locks else "Add a lock, or give it role: item"
        )
        raise UserError(f"the key {name} opens nothing{cause}. {remedy}.")
    return tuple(sorted({by_folded_name[lock.casefold()] for lock in entry.opens}))


def _arcs_of(jump: Any) -> tuple[Arc, ...]:
    if jump is None:
        return ()
    if isinstance(jump, str):
        raise UserError(
            "jump should be like {height: 3, width: 4}, or a list of arcs. For none, leave it out."
        )
    if isinstance(jump, dict) and "arcs" not in jump:
        box = validate(_BoxJump, jump, "jump")
        return tuple(box_arcs(box.height, box.width))
    listed = validate(_ListedJump, jump if isinstance(jump, dict) else {"arcs": jump}, "jump").arcs
    arcs = tuple(tuple(arc[1:] if arc[0] == (0, 0) and len(arc) > 1 else arc) for arc in listed)
    for number, arc in enumerate(arcs, start=1):
        if arc[0][1] >= 0:
            raise UserError(
                f"arc {number} of jump does not begin upward. Up is negative, as in [0, -1] or [1, -1]."
            )
        for at, to in pairwise([(0, 0), *arc]):
            if (to[0] - at[0], to[1] - at[1]) not in DIRECTIONS:
                raise UserError(
                    f"arc {number} of jump goes from {list(at)} to {list(to)}, which is not beside it. "
                    "List every cell on the way, counted from where the jump begins."
                )
    if len(phase_table(arcs)) > MAX_PHASES:
        raise UserError(f"the arcs of jump have over {MAX_PHASES // 2} different cells in all. List fewer.")
    return arcs


def _require_sound_rules(game: Game) -> None:
    def names(*roles: Role) -> list[str]:
        return [game.tiles[tile].name for tile in game.ids(*roles)]

    side_only = [*["jump"] * bool(game.arcs), *["pits"] * game.pits, *names(*_SIDE_ROLES)]
    if side_only and not game.side_view:
        raise UserError(f"{side_only[0]} means nothing with view: top. Remove it, or set view: side.")
    if not names(Role.NONE):
        raise UserError('it needs a tile without a role, for floor or air, such as floor: {sign: "."}.')
    if not game.start_edge and not names(Role.START):
        raise UserError(
            "the player has nowhere to begin. Give a tile role: start, or name an edge: start: left."
        )
    for key, edge, role in (("start", game.start_edge, Role.START), ("exit", game.exit_edge, Role.EXIT)):
        if edge and names(role):
            raise UserError(
                f"it has both {key}: {edge} and the tile {names(role)[0]} with role: {key}. Keep one."
            )
    if len(starts := names(Role.START)) > 1:
        raise UserError(f"{starts[0]} and {starts[1]} both have role: start, but a game has one player.")
    if game.start_edge and game.start_edge == game.exit_edge:
        raise UserError(f"start and exit are both {game.start_edge}. Choose two different edges.")
    if names(Role.TARGET) and not names(Role.CRATE):
        raise UserError(f"nothing can fill {names(Role.TARGET)[0]}. Add a tile with role: crate.")
    for lock in game.ids(Role.LOCK):
        keys = [tile.name for tile in game.tiles if lock in tile.opens]
        if len(keys) != 1:
            fault = f"both {keys[0]} and {keys[1]} open" if keys else "no key opens"
            raise UserError(f"{fault} the lock {game.tiles[lock].name}. Name it in the opens of one key.")
    for tile in game.tiles:
        if tile.count is not None and tile.name in dict(game.goals):
            raise UserError(f"{tile.name} has both a count and an entry in goals. Keep one.")
