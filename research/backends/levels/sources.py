"""Gets levels from a source, keeps those that can be finished, and splits off the held-out ones."""

import json
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from hashlib import blake2b
from pathlib import Path
from pkgutil import resolve_name
from typing import Protocol

import numpy as np

from research.compute.kernels import is_ours
from research.core.errors import UserError, refusals_prefixed, warn_once
from research.core.rows import Array
from research.pcgrl.game.built_in import as_game, game_of
from research.pcgrl.game.file import Game
from research.pcgrl.game.moves import MAX_CRATES, Role
from research.pcgrl.game.problem import verdict_of
from research.pcgrl.level_files.reading import MAX_LEVELS
from research.pcgrl.problem import Problem
from research.pcgrl.sources import Entry, numbered_name, read_source
from research.system.files import user_path
from research.system.progress import Progress

MOST_LISTED = 20
# A generator's first levels are the same whatever the run's seed, so that runs meet the same held-out ones.
_SEEDS = {"env.levels": 1001, "env.held_out": 1002}


class Generator(Protocol):
    """A generator's run. It lies in a higher layer, since it needs a network."""

    tiles: tuple[str, ...]

    def maps(self, count: int, seed: int) -> Sequence[Array]:
        """Up to `count` good levels, which the seed decides."""


@dataclass(frozen=True, eq=False)
class PlayableLevel:
    """A level that is known to have a route."""

    name: str
    # In the problem's tiles, and in its game's, which also have the ends of a maze.
    map: Array
    tiles: Array
    start: tuple[int, int]
    route_moves: int
    # Levels that are the same to a player have the same one.
    fingerprint: bytes


@dataclass(frozen=True)
class Split:
    """Levels of which no held-out one is, to a player, the same as a training one."""

    training: list[PlayableLevel]
    held_out: list[PlayableLevel]


def read_split(
    problem: Problem, source: str | None, held_out: float | str, n_generated: int, size: Sequence[int] | None
) -> Split:
    """Reads the levels of `env.levels`, and holds out a share of them or those of another source."""
    levels = _read("env.levels", problem, source, n_generated, size)
    if isinstance(held_out, str):
        kept_out = _read("env.held_out", problem, held_out, n_generated, size)
        prints = {level.fingerprint for level in kept_out}
    else:
        prints = _share_of(levels, held_out)
        kept_out = [level for level in levels if level.fingerprint in prints]
    training = [level for level in levels if level.fingerprint not in prints]
    if not training:
        raise UserError(
            "Every level of env.levels is also held out. To play the held-out ones, set env.part=held_out "
            "and leave env.levels as it was."
        )
    if isinstance(held_out, str) and (n_shared := len(levels) - len(training)):
        warn_once(f"{n_shared:,} of the levels of env.levels are held out, and so play only there.")
    return Split(training, kept_out)


def _share_of(levels: list[PlayableLevel], share: float) -> set[bytes]:
    """The fingerprints of that share of the different levels. Neither their names nor their order count."""
    if not share:
        return set()
    prints = sorted({level.fingerprint for level in levels})
    if len(prints) < 2:
        raise UserError(f"env.held_out={share:g} needs two different levels or more, and there is one.")
    return set(prints[: min(max(round(share * len(prints)), 1), len(prints) - 1)])


def _read(
    key: str, problem: Problem, source: str | None, n_generated: int, size: Sequence[int] | None
) -> list[PlayableLevel]:
    """A source's playable levels. The others are listed, each with its reason."""
    with refusals_prefixed(f"{key}: "):
        entries = _entries(problem, source, n_generated, _SEEDS[key])
    levels = []
    faults = []
    with Progress("Judging", len(entries), "levels") as progress:
        for done, entry in enumerate(_named_apart(entries), start=1):
            level = entry.fault if entry.map is None else judged(problem, entry.name, entry.map, size)
            if isinstance(level, str):
                faults.append(" ".join(f"{entry.name}: {level}".split()))
            else:
                levels.append(level)
            progress.show(done)
    more = [f"and {len(faults) - MOST_LISTED:,} more"] * (len(faults) > MOST_LISTED)
    listed = "\n  ".join(["", *faults[:MOST_LISTED], *more])
    if not levels:
        raise UserError(
            f"{key}: no level of {source or 'the examples'} can be played as {problem.title}.{listed}"
        )
    if faults:
        warn_once(f"{len(faults):,} of the {len(entries):,} levels of {key} are left out.{listed}")
    return levels


def _entries(problem: Problem, source: str | None, n_generated: int, seed: int) -> list[Entry]:
    if source is None:
        if not (examples := game_of(problem).examples):
            raise UserError(f"{problem.title} has no examples. Name a file, a folder or a generator's run.")
        return [Entry(Path(name).name, level) for name, level in examples.items()]
    if not is_run(source):
        return read_source(user_path(source), problem.palette)
    maps = generator_at(source, problem).maps(n_generated, seed)
    return [Entry(numbered_name(number, len(maps)), level) for number, level in enumerate(maps, start=1)]


def _named_apart(entries: Iterable[Entry]) -> Iterable[Entry]:
    seen = Counter[str]()
    for entry in entries:
        name = entry.name
        while name in seen:
            seen[entry.name] += 1
            name = f"{entry.name} ({seen[entry.name]})"
        seen[name] = 1
        yield replace(entry, name=name)


def is_run(source: str) -> bool:
    """Whether a source is a run's directory or one of its checkpoints."""
    path = user_path(source)
    return (path / "config.yaml").is_file() or path.suffix == ".npz"


def generator_at(source: str, problem: Problem) -> Generator:
    """Opens a generator's run, which has to make levels with the problem's tiles."""
    generator: Generator = resolve_name("research.generation.supply.open_generator")(source)
    if tuple(generator.tiles) != tuple(problem.palette[: len(generator.tiles)]):
        raise UserError(
            f"{source} makes levels of the tiles {', '.join(generator.tiles)}, which are not those of "
            f"{problem.title}. Set env.problem to the generator's."
        )
    return generator


def judged(problem: Problem, name: str, level: Array, size: Sequence[int] | None) -> PlayableLevel | str:
    """The level ready to be played on a map of at most `size`, or else why it cannot be."""
    height, width = level.shape
    if size and (width > size[0] or height > size[1]):
        return f"It is {width}x{height}, and the map is {size[0]}x{size[1]}."
    found = _judged(problem, level.shape, level.astype(np.uint8).tobytes())
    return found if isinstance(found, str) else replace(found, name=name)


@lru_cache(maxsize=2 * MAX_LEVELS)
def _judged(problem: Problem, shape: tuple[int, ...], cells: bytes) -> PlayableLevel | str:
    """A run opens its levels several times, and a puzzle can take seconds to solve."""
    level = np.frombuffer(cells, np.uint8).reshape(shape).copy()
    game, tiles = as_game(problem, level)
    if (n_crates := np.isin(tiles, game.ids(Role.CRATE)).sum()) > MAX_CRATES:
        return f"It has {n_crates} crates, and an agent plays with up to {MAX_CRATES}."
    # A custom problem's verdict may only repeat what it is told.
    verdict = problem.verdict(level, playable=True) if is_ours(type(problem)) else verdict_of(game, tiles)
    if not verdict.playable:
        return verdict.reason
    return PlayableLevel(
        "", level, tiles, verdict.route[0], len(verdict.route) - 1, fingerprint_of(game, level)
    )


def fingerprint_of(game: Game, level: Array) -> bytes:
    """A hash that ignores decoration, and whether a level is mirrored or, from the top, turned."""
    plain = _plain_tiles(game)[level]
    views = [plain] if game.side_view else [np.rot90(plain, turns) for turns in range(4)]
    forms = (f"{view.shape}".encode() + form.tobytes() for view in views for form in (view, view[:, ::-1]))
    return blake2b(min(forms), digest_size=16).digest()


@lru_cache(maxsize=16)
def _plain_tiles(game: Game) -> Array:
    """By tile, the first one that is the same to a player."""
    meanings = [
        (tile.role, tile.on_target, tile.opens, game.palette.keys.get(index))
        for index, tile in enumerate(game.tiles)
    ]
    return np.array([meanings.index(meaning) for meaning in meanings], np.uint8)


def largest_size(levels: Iterable[PlayableLevel]) -> list[int]:
    """The columns and rows of a map that holds each of the levels."""
    return np.max([level.map.shape[::-1] for level in levels], axis=0).tolist()


def records_of(levels: Iterable[PlayableLevel]) -> str:
    """The levels as a .jsonl file, which is a source again."""
    return "".join(f"{json.dumps({'name': level.name, 'map': level.map.tolist()})}\n" for level in levels)
