"""The level design problem that a game file makes: its goals, and its verdicts in words."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import lru_cache
from math import ceil, floor, inf
from threading import local
from typing import Any, ClassVar

import numpy as np

from research.core.errors import UserError
from research.core.rows import Array
from research.core.traits import Range
from research.pcgrl.game import judge
from research.pcgrl.game.file import Game
from research.pcgrl.game.judge import BLAMED, REACHED, STATISTICS, WORK, Finding
from research.pcgrl.game.moves import (
    DIRECTIONS,
    EDGES,
    MAX_CRATES,
    MAX_KEY_BITS,
    NO_EDGE,
    STRAIGHT_MOVES,
    Record,
    Role,
    phase_table,
)
from research.pcgrl.game.search import MAX_ITEMS, MAX_STATES
from research.pcgrl.problem import MAX_SIDE, Goal, Problem, Verdict
from research.pcgrl.scoring import STAT_LIMIT, batched

# A default goal reaches this share beyond the examples' values.
MARGIN = 0.25
# Default goals come from at most this many examples, spread evenly.
MOST_JUDGED = 500
MOST_NAMED_CELLS = 4
ANY: Range = (-inf, inf)
# A larger map has no more of these.
_PUZZLE_ROLES = (Role.START, Role.EXIT, Role.KEY, Role.LOCK, Role.CRATE, Role.TARGET)
_TERRAIN_ROLES = (Role.WALL, Role.PLATFORM, Role.HAZARD, Role.LADDER, Role.ROPE, Role.ICE)
_WEIGHTS = dict(zip(STATISTICS, (5, 0.25, 0.5, 0.25, 0.25, 3), strict=True))
_TERRAIN_WEIGHT = 0.25
_THING_WEIGHT = 2
_MEANINGS = {
    "missed": "How many items, targets and exits the best route misses.",
    "path-length": "The moves of the route, falls included.",
    "jumps": "How often the route jumps.",
    "dead-ends": "How many places there are in which the player can rest, but no longer finish.",
    "unreachable": "How many cells of floor, ladder and rope nobody can get to.",
    "idle-locks": "How many locks a route can do without.",
}
_threads = local()


@dataclass(frozen=True)
class GameProblem(Problem):
    """A game file at one size. A subclass names its `game_file`, and may add `goals` and `statistics`."""

    # `make_rules` sets these two.
    game: Any = field(default=None, kw_only=True)
    map_size: tuple[int, int] = field(default=(0, 0), kw_only=True)

    game_file: ClassVar[str | os.PathLike[str]]
    measure = staticmethod(judge.measure)
    moves = "game"
    least_distance = 0.15
    of_the_route = ("path-length", "jumps", "dead-ends", "idle-locks")

    def __post_init__(self) -> None:
        """What other problems state in their class follows here from the file."""
        game = self.game
        if game is None:
            return

        def names(*roles: Role) -> tuple[str, ...]:
            return tuple(game.tiles[tile].name for role in roles for tile in game.ids(role))

        goals = _goals(game, self.map_size)
        single = [name for name in names(Role.START, Role.KEY, Role.EXIT) if goals[name].high == 1]
        vars(self).update(
            tiles=_start_shares(game, self.map_size),
            size=self.map_size,
            border=game.tiles[game.wall].name,
            obstacles=names(Role.WALL, Role.HAZARD, *[Role.ICE] * game.side_view),
            landmarks=tuple(single),
            unique_tiles=names(Role.START),
            unreported=(*type(self).unreported, *_irrelevant_statistics(game)),
        )

    @property
    def title(self) -> str:
        return str(self.game.title)

    @property
    def palette(self) -> tuple[str, ...]:
        return self.game.palette

    def goals(self) -> dict[str, Goal]:
        return dict(_goals(self.game, self.map_size))

    def meanings(self) -> dict[str, str]:
        return super().meanings() | _MEANINGS

    def resized(self, width: int, height: int) -> "GameProblem":
        return replace(self, map_size=(width, height))

    def bounds(self, width: int, height: int) -> dict[str, tuple[float, float]]:
        """A route may cross itself, so it can be longer than the map has cells."""
        return super().bounds(width, height) | {"path-length": (0, 2 * width * height)}

    def workspace(self, width: int, height: int) -> Array:
        work = np.zeros(1, WORK)
        load_game(self.game, work)
        return work

    def statistics(self, level: Array, route: Array) -> Mapping[str, int]:
        """The values of a subclass's further goals. `route` has a row (x, y) for each of its cells."""
        return {}

    def extended(self, measure_slots: Callable[..., None]) -> Callable[..., None]:
        built_in = list(_goals(self.game, self.map_size))
        names = list(self.goals())
        if names[: len(built_in)] != built_in:
            raise UserError(f"{type(self).__name__}.goals must return super().goals() | {{...}}.")
        further = names[len(built_in) :]

        def measure_each(levels: Array, slots: Array, stats: Array, playable: Array, work: Array) -> None:
            for index, slot in enumerate(slots):
                measure_slots(levels, slots[index : index + 1], stats, playable, work)
                route = work[0]["route"][: work[0]["route_length"]].astype(int)
                values = self.statistics(levels[slot].copy(), route)
                stats[slot, len(built_in) :] = [self._whole_number(values, name) for name in further]

        return measure_each if further else measure_slots

    def _whole_number(self, values: Mapping[str, Any], name: str) -> int:
        value = values.get(name)
        if value is None or not abs(value) <= STAT_LIMIT or value != int(value):
            raise UserError(
                f"{type(self).__name__}.statistics gave {name}={value}, but a statistic is a whole number "
                f"of at most {STAT_LIMIT:,}. For a fraction, return round(100 * value)."
            )
        return int(value)

    def verdict(self, level: Array, playable: bool) -> Verdict:
        return verdict_of(self.game, level)

    def shown(self, level: Array, stats: Mapping[str, int], verdict: Verdict) -> dict[str, int | None]:
        """Nothing is known of what is missed or unreachable, if the search had no one start or gave up."""
        shown = super().shown(level, stats, verdict)
        if verdict.playable is None or not (verdict.playable or self._has_one_start(level)):
            return shown | dict.fromkeys(shown.keys() & {"missed", "unreachable"})
        return shown

    def _has_one_start(self, level: Array) -> bool:
        if self.game.start_edge:
            return bool(examine(self.game, level)[1]["finding"] != Finding.NO_START)
        return bool(np.isin(level, self.game.ids(Role.START)).sum() == 1)

    def solution(self, level: Array) -> list[tuple[int, int]]:
        return verdict_of(self.game, level).route


def set_up(board: Record, game: Game) -> None:
    """Writes a game's tables into a `BOARD`."""
    arcs = np.array(phase_table(game.arcs))
    board["arcs"][: len(arcs)] = arcs
    board["n_moves"] = len(DIRECTIONS) if (arcs[:, STRAIGHT_MOVES:] >= 0).any() else STRAIGHT_MOVES
    board["side_view"] = game.side_view
    board["pits"] = game.pits
    board["has_exit"] = game.has_exit
    board["has_locked_exit"] = not set(game.ids(Role.EXIT)).isdisjoint(game.palette.keys)
    board["start_edge"] = EDGES[game.start_edge] if game.start_edge else NO_EDGE
    board["exit_edge"] = EDGES[game.exit_edge] if game.exit_edge else NO_EDGE
    for index, tile in enumerate(game.tiles):
        board["roles"][index] = tile.role
        board["consumed"][index] = tile.consumed
        board["on_target"][index] = tile.on_target
        board["key_of"][list(tile.opens)] = index


def load_game(game: Game, work: Array) -> None:
    """Writes a game into an array of one `WORK`."""
    found = work[0]
    found["max_states"] = MAX_STATES
    found["n_tiles"] = len(game.tiles)
    found["has_exit"] = game.has_exit
    set_up(found["graph"]["board"], game)


def examine(game: Game, level: Array) -> tuple[dict[str, int], Record]:
    """A level's statistics, and the judge's `WORK`, which holds until this thread's next call."""
    if not hasattr(_threads, "work"):
        _threads.work = np.zeros(1, WORK)
    if getattr(_threads, "game", None) != game:
        load_game(game, _threads.work)
        _threads.game = game
    names = (*game.palette, *STATISTICS)
    stats = np.zeros((1, len(names)), np.int32)
    # The batch's kernel serves here too, since each kernel that holds the judge takes seconds to compile.
    levels = np.array([level], np.uint8, order="C")
    batched(judge.measure)(levels, np.arange(1), stats, np.zeros(1, bool), _threads.work)
    return dict(zip(names, stats[0].tolist(), strict=True)), _threads.work[0]


def verdict_of(game: Game, level: Array) -> Verdict:
    """Whether a level can be finished, with the route, or else with the reason and the cells to blame."""
    if max(level.shape) > MAX_SIDE:
        return Verdict(None, f"The search takes levels of up to {MAX_SIDE}x{MAX_SIDE}.")
    found = examine(game, level)[1]
    finding = Finding(found["finding"])
    if finding == Finding.PLAYABLE:
        route = [(x, y) for x, y in found["route"][: found["route_length"]].tolist()]
        return Verdict(True, route=route, is_shortest=bool(found["is_shortest"]))
    if finding >= Finding.TOO_MANY_STATES:
        return Verdict(None, _LIMITS[finding])
    reason, blamed = _reason(game, level, finding, found["marks"][: level.shape[0], : level.shape[1]])
    return Verdict(False, reason, [(x, y) for y, x in np.argwhere(blamed).tolist()])


_LIMITS = {
    Finding.TOO_MANY_STATES: f"The search gave up without a route. It looks at up to {MAX_STATES:,} states.",
    Finding.TOO_MANY_KEYS: f"The search follows up to {MAX_KEY_BITS} keys that are used up and their locks.",
    Finding.TOO_MANY_CRATES: f"The search follows up to {MAX_CRATES} crates.",
    Finding.TOO_MANY_ITEMS: f"The search follows up to {MAX_ITEMS} items.",
}


def _reason(game: Game, level: Array, finding: Finding, marks: Array) -> tuple[str, Array]:
    """A sentence on why a level cannot be finished, and a mask of the cells that it is about."""

    def cells_of(role: Role) -> Array:
        return np.isin(level, game.ids(role))

    def called(role: Role) -> str:
        return " or ".join(game.palette[tile] for tile in game.ids(role))

    def named(mask: Array) -> str:
        cells = np.argwhere(mask).tolist()
        names = [
            f"the {game.palette[level[y, x]]} in row {y + 1}, column {x + 1}"
            for y, x in cells[:MOST_NAMED_CELLS]
        ]
        more = f"; and {len(cells) - len(names)} more" if len(cells) > len(names) else ""
        return "; ".join(names) + more

    blamed = marks & BLAMED != 0
    unreached = marks & REACHED == 0
    nowhere = np.zeros_like(blamed)
    if finding == Finding.NO_START:
        if game.start_edge:
            return f"The player has no place to begin on the {game.start_edge} edge.", nowhere
        return f"There is no {called(Role.START)} to begin at.", nowhere
    if finding == Finding.SEVERAL_STARTS:
        return f"There is more than one start: {named(cells_of(Role.START))}.", cells_of(Role.START)
    if finding == Finding.NO_EXIT:
        return f"There is no {called(Role.EXIT)} to end at.", nowhere
    if finding == Finding.TOO_FEW_CRATES:
        crates = cells_of(Role.CRATE)
        targets = cells_of(Role.TARGET)
        return f"There are more targets ({targets.sum()}) than crates ({crates.sum()}).", targets
    if finding == Finding.TARGETS_UNFILLED:
        empty = blamed & cells_of(Role.TARGET)
        return f"No route fills every target and ends. The best leaves empty {named(empty)}.", empty
    if finding == Finding.NO_SINGLE_ROUTE:
        return (
            f"Each thing can be reached, but not all on one route. The best misses {named(blamed)}.",
            blamed,
        )

    if finding == Finding.ITEMS_OUT_OF_REACH:
        cells = cells_of(Role.ITEM) & unreached
        what = named(cells)
    else:
        cells = blamed & ~cells_of(Role.ITEM) if game.exit_edge else cells_of(Role.EXIT)
        what = f"the {game.exit_edge} edge" if game.exit_edge else named(cells)
    # A shut lock beside the player's part of the level is the likely cause.
    framed = np.pad(~unreached, 1)
    is_beside = framed[:-2, 1:-1] | framed[2:, 1:-1] | framed[1:-1, :-2] | framed[1:-1, 2:]
    shut = cells_of(Role.LOCK) & unreached & is_beside
    cause = f" They have no key for {named(shut)}." if shut.any() else ""
    return f"The player cannot reach {what}.{cause}", cells | shut


@lru_cache(maxsize=16)
def judged_examples(game: Game) -> list[tuple[Array, dict[str, int]]]:
    """The examples that default goals come from, each with its statistics. The largest are cut to a map."""
    levels = [level[-MAX_SIDE:, :MAX_SIDE] for level in game.examples.values()]
    return [(level, examine(game, level)[0]) for level in levels[:: ceil(len(levels) / MOST_JUDGED) or 1]]


def _irrelevant_statistics(game: Game) -> list[str]:
    """Those that are 0 in every level of the game."""
    return [*["jumps"] * (not game.arcs), *["idle-locks"] * (not game.ids(Role.LOCK))]


def stated_goals(game: Game) -> dict[str, Range]:
    """The counts and goals that the file gives."""
    return {tile.name: tile.count for tile in game.tiles if tile.count is not None} | dict(game.goals)


def goal_ranges(game: Game, size: tuple[int, int]) -> dict[str, Range]:
    """Every statistic's goal on a map of this size. An exported generator computes it too."""
    counts = {tile.name: _default_count(game, index, size) for index, tile in enumerate(game.tiles)}
    return counts | _default_route_goals(game, size) | stated_goals(game)


@lru_cache(maxsize=64)
def _goals(game: Game, size: tuple[int, int]) -> Mapping[str, Goal]:
    weights = {
        tile.name: _TERRAIN_WEIGHT if tile.role in _TERRAIN_ROLES else _THING_WEIGHT for tile in game.tiles
    }
    weights |= _WEIGHTS
    return {
        name: Goal(low, high, 0 if (low, high) == ANY else weights[name], is_range=low < high)
        for name, (low, high) in goal_ranges(game, size).items()
    }


def _default_count(game: Game, tile: int, size: tuple[int, int]) -> Range:
    role = game.tiles[tile].role
    area = size[0] * size[1]
    if role == Role.START:
        return 1, 1
    if tile == game.floor:
        return ANY
    if not game.examples:
        if role == Role.ITEM:
            return 1, max(1, area // 40)
        if role in (Role.CRATE, Role.TARGET):
            return 1, 3
        if role == Role.EXIT and tile != game.ids(Role.EXIT)[0]:
            return 0, 1
        return (1, 1) if role in _PUZZLE_ROLES else ANY
    examples = judged_examples(game)
    name = game.tiles[tile].name
    if role in _PUZZLE_ROLES:
        counts = [stats[name] for _, stats in examples]
        needed = int(game.ids(Role.EXIT) == [tile])
        return max(min(counts), needed), max(*counts, needed)
    shares = _shares_of_cells(examples, name)
    least = max(floor((1 - MARGIN) * scaled(shares[0], area)), int(shares[0] > 0))
    # A pool or a ladder of the examples may not fit a smaller map at all.
    if role in _TERRAIN_ROLES and role != Role.WALL and area < min(level.size for level, _ in examples):
        least = 0
    return least, ceil((1 + MARGIN) * scaled(shares[-1], area))


def _default_route_goals(game: Game, size: tuple[int, int]) -> dict[str, Range]:
    """Goals that follow the playable examples. Routes grow with a map's sides, and faults with its area."""
    width, height = size
    goals = {
        "missed": (0, 0),
        "path-length": (_least_of_route(game, "path-length", width + height), inf),
        "jumps": (_least_of_route(game, "jumps", width + height), inf),
        "dead-ends": (0, _most_faults(game, "dead-ends", width * height)),
        "unreachable": (0, _most_faults(game, "unreachable", width * height)),
        "idle-locks": (0, 0),
    }
    return goals | dict.fromkeys(_irrelevant_statistics(game), ANY)


def _least_of_route(game: Game, name: str, sides: int) -> int:
    if examples := _playable_examples(game):
        least = min(Fraction(stats[name], sum(level.shape)) for level, stats in examples)
        return floor((1 - MARGIN) * scaled(least, sides))
    has_route = game.has_exit or game.ids(Role.ITEM, Role.TARGET)
    return sides // 2 if has_route and name == "path-length" else 0


def _most_faults(game: Game, name: str, area: int) -> int:
    if shares := shares_in_playable_examples(game, name):
        return ceil(scaled(shares[-1], area))
    return area if game.ids(Role.CRATE) and name == "dead-ends" else 0


def shares_in_playable_examples(game: Game, name: str) -> list[Fraction]:
    """A statistic as a share of the cells, for each playable example, in rising order."""
    return _shares_of_cells(_playable_examples(game), name)


def scaled(share: Fraction, whole: int) -> float:
    return share.numerator * whole / share.denominator


def _playable_examples(game: Game) -> list[tuple[Array, dict[str, int]]]:
    return [(level, stats) for level, stats in judged_examples(game) if stats["missed"] == 0]


def _shares_of_cells(examples: list[tuple[Array, dict[str, int]]], name: str) -> list[Fraction]:
    return sorted(Fraction(stats[name], level.size) for level, stats in examples)


@lru_cache(maxsize=64)
def _start_shares(game: Game, size: tuple[int, int]) -> dict[str, float]:
    """Each tile's share of a start map of noise: the middle of its goal, and the background for the rest."""
    area = size[0] * size[1]
    goals = _goals(game, size)
    shares = {}
    for tile in game.tiles:
        goal = goals[tile.name]
        usual = 0.25 if tile.role == Role.WALL else 0.02
        low = max(goal.low, 0) / area
        shares[tile.name] = max(low, usual) if goal.high == inf else (low + goal.high / area) / 2
    background = game.palette[game.floor]
    shares[background] = max(0.1, 1 - sum(shares.values()) + shares[background])
    return shares


def require_possible_goals(game: Game, size: tuple[int, int]) -> None:
    """Refuses goals that plain counting rules out."""
    goals = _goals(game, size)

    def total(end: str, *roles: Role) -> float:
        return sum(max(getattr(goals[game.palette[tile]], end), 0) for tile in game.ids(*roles))

    faults = []
    if (needed := total("low", *Role)) > size[0] * size[1]:
        faults.append(
            f"the tiles' least counts add up to {needed:g}, but a {size[0]}x{size[1]} map has fewer cells"
        )
    if game.ids(Role.START) and not total("low", Role.START) <= 1 <= total("high", Role.START):
        faults.append("a level has one start")
    if game.ids(Role.EXIT) and total("high", Role.EXIT) < 1:
        faults.append("a level needs an exit")
    if total("low", Role.TARGET) > total("high", Role.CRATE):
        faults.append("there are more targets than crates")
    for role, limit in ((Role.CRATE, MAX_CRATES), (Role.ITEM, MAX_ITEMS)):
        if total("low", role) > limit:
            faults.append(f"the search follows up to {limit} {role.name.lower()}s")
    if goals["jumps"].low > 0 and not game.arcs:
        faults.append("jumps are asked for, but the game has no jump")
    if goals["path-length"].low > 0 and not (game.has_exit or game.ids(Role.ITEM, Role.TARGET)):
        faults.append("a path-length is asked for, but there is no exit, item or target to go to")
    for key in game.ids(Role.KEY):
        tile = game.tiles[key]
        locks = sum(max(goals[game.palette[lock]].low, 0) for lock in tile.opens)
        needed_locks = locks - goals["idle-locks"].high
        if goals[tile.name].high < (needed_locks if tile.consumed else min(needed_locks, 1)):
            faults.append(f"there are too few of the key {tile.name} to open every lock")
        if tile.consumed and locks + goals[tile.name].low > MAX_KEY_BITS:
            faults.append(f"the search follows up to {MAX_KEY_BITS} keys that are used up and their locks")
    if faults:
        raise UserError(
            f"{game.name}: no level can meet its goals, since {faults[0]}. Change its counts or goals."
        )
