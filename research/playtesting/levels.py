"""Tests a set of levels: whether each can be finished, how hard it is, and how they stand to each other."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any

import numpy as np

from research.config.commands import request_for
from research.config.imports import make_importable
from research.config.schemas.commands import GenerationRequest, LoadOptions
from research.config.schemas.playtest import LevelPlaytestRequest
from research.core.errors import RunError, UserError, collected_warnings, refusals_prefixed, warn
from research.core.options import option_names
from research.core.rows import Array
from research.generation.attempts import generate_levels
from research.generation.files import art_of
from research.generation.level import Level
from research.pcgrl.art import Art
from research.pcgrl.difficulty import DIGITS, Difficulty, difficulty_of
from research.pcgrl.game.file import example_places, game_path, parse_game, with_examples
from research.pcgrl.game.players import CAUSES
from research.pcgrl.game.problem import GameProblem
from research.pcgrl.level_files.legend import read_text
from research.pcgrl.problem import Palette, Verdict
from research.pcgrl.problems import is_game_file
from research.pcgrl.rules import Rules, make_rules
from research.pcgrl.scoring import Scorer, measure_level
from research.pcgrl.sources import Entry, entry_of_map, numbered_name, read_source
from research.pcgrl.verdicts import cells_in
from research.playing.saved_policy import open_policy
from research.playtesting.progression import jumps_in, near_duplicates
from research.runs.directory import RunDirectory
from research.system.files import user_path
from research.system.progress import Progress

# A row lists, for each skill, the places in which at least this share of the attempts fail.
LEAST_LISTED = 0.001
# A cell in which this share of all attempts fails is a finding.
HARD_PLACE = 0.15
Cell = tuple[int, int]


@dataclass(frozen=True)
class Failure:
    """A share of the attempts that fail in one cell, for one of the `CAUSES`."""

    x: int
    y: int
    cause: str
    share: float


@dataclass(frozen=True, eq=False)
class TestedLevel:
    """What a playtest has found out about one level. One that does not fit the game has no `map`."""

    # Its place in the input, from 1.
    number: int
    name: str
    map: Array | None
    verdict: Verdict
    stats: Mapping[str, int | None]
    played: Difficulty | None = None

    @property
    def moves(self) -> int | None:
        return len(self.verdict.route) - 1 if self.verdict.route else None

    @property
    def difficulty(self) -> float | None:
        return None if self.played is None else self.played.value

    @property
    def dead_ends(self) -> list[Cell] | None:
        mask = None if self.played is None else self.played.dead_ends
        return None if mask is None else cells_in(mask)

    @property
    def unreachable(self) -> list[Cell] | None:
        if self.verdict.playable and self.verdict.cells:
            return self.verdict.cells
        mask = None if self.played is None else self.played.unreachable
        return None if mask is None else cells_in(mask)

    def failures(self, skill: str | None = None) -> list[Failure]:
        """Where the players of one skill fail, or else those of all. The worst place comes first."""
        if self.played is None or not self.played.failures:
            return []
        by_skill = self.played.failures
        shares = by_skill[skill] if skill else np.mean(list(by_skill.values()), axis=0)
        places = [
            Failure(x, y, CAUSES[cause], round(float(shares[cause, y, x]), DIGITS))
            for cause, y, x in np.argwhere(shares >= LEAST_LISTED).tolist()
        ]
        return sorted(places, key=lambda place: -place.share)


@dataclass(frozen=True)
class Playtest:
    """A set of tested levels, in the order of the input."""

    title: str
    rules: Rules
    art: Art
    levels: list[TestedLevel]

    @property
    def misfits(self) -> list[TestedLevel]:
        return [level for level in self.levels if level.map is None]

    def judged(self, playable: bool | None) -> list[TestedLevel]:
        """The levels that fit the game and have this verdict."""
        return [
            level for level in self.levels if level.map is not None and level.verdict.playable is playable
        ]

    @cached_property
    def ranks(self) -> dict[TestedLevel, int]:
        """The levels that have a difficulty, from easy to hard, each with its place from 1."""
        rated = [level for level in self.levels if level.difficulty is not None]
        rated.sort(key=lambda level: level.difficulty or 0)
        return {level: rank for rank, level in enumerate(rated, start=1)}

    @cached_property
    def jumps(self) -> dict[TestedLevel, TestedLevel]:
        """The levels that are much harder than the next easier one, each with that one."""
        rising = list(self.ranks)
        return {rising[at]: rising[at - 1] for at in jumps_in([level.difficulty or 0 for level in rising])}

    @cached_property
    def hard_places(self) -> dict[TestedLevel, Failure]:
        """The levels with a cell in which many players fail, each with its worst. The worst come first."""
        worst = {level: failure for level in self.ranks for failure in level.failures()[:1]}
        hard = [level for level, failure in worst.items() if failure.share >= HARD_PLACE]
        return {level: worst[level] for level in sorted(hard, key=lambda level: -worst[level].share)}

    @cached_property
    def duplicates(self) -> dict[TestedLevel, tuple[TestedLevel, int]]:
        """The levels that nearly repeat an earlier one, each with that one and how many cells differ."""
        tiles = self.rules.tiles
        may_turn = not tiles.side_view if isinstance(tiles, Palette) else self.rules.problem.moves is not None
        maps = {at: level.map for at, level in enumerate(self.levels) if level.map is not None}
        return {
            self.levels[at]: (self.levels[earlier], difference)
            for at, (earlier, difference) in near_duplicates(maps, may_turn=may_turn).items()
        }

    def rows(self) -> list[dict[str, Any]]:
        """The lines of `levels.jsonl`."""
        return [self._row(level) for level in self.levels]

    def summary(self) -> str:
        counts = {
            "can be finished": self.judged(True),
            "cannot": self.judged(False),
            "unknown": self.judged(None),
            "not fitting the game": self.misfits,
        }
        parts = [
            f"{len(found):,} {words}" for at, (words, found) in enumerate(counts.items()) if found or not at
        ]
        return f"{len(self.levels):,} level{'s' * (len(self.levels) > 1)}: {', '.join(parts)}"

    def _row(self, level: TestedLevel) -> dict[str, Any]:
        wins = level.played.wins if level.played else {}
        return {
            "name": level.name,
            "playable": level.verdict.playable,
            "moves": level.moves,
            "difficulty": level.difficulty,
            "reason": level.verdict.reason,
            "fits": level.map is not None,
            "is_shortest": None if level.moves is None else bool(level.verdict.is_shortest),
            "rank": self.ranks.get(level),
            "jump_from": self.jumps[level].name if level in self.jumps else None,
            "near_duplicate_of": self.duplicates[level][0].name if level in self.duplicates else None,
            "wins": wins,
            "stats": dict(level.stats),
            "route": _as_lists(level.verdict.route),
            "dead_ends": _as_lists(level.dead_ends),
            "unreachable": _as_lists(level.unreachable),
            "failures": {skill: list(map(vars, level.failures(skill))) for skill in wins},
        }


def _as_lists(cells: list[Cell] | None) -> list[list[int]] | None:
    return None if cells is None else [[int(x), int(y)] for x, y in cells]


def playtest_of(
    request: LevelPlaytestRequest, changes: Mapping[str, Any], given: Iterable[Any] = ()
) -> Playtest:
    """Tests the levels of the request's source, or else those `given`: `Level`s, or rows of tile ids.

    `changes` are config values for a generator's run, by dotted key.
    """
    make_importable(changes.get("import_paths", []))
    rules = None if request.problem is None else _rules_of(request.problem)
    place = None if request.levels is None else user_path(request.levels)
    is_run = place is not None and (RunDirectory(place).exists() or place.suffix in (".npz", ".zip"))
    if not is_run and (keys := [key for key in changes if key != "import_paths"]):
        raise UserError(
            f"{keys[0]} changes a generator's run, and levels={request.levels} is none. Remove it."
        )
    maps = _generated(request, changes) if is_run else list(given)
    if rules is None and maps and isinstance(maps[0], Level):
        rules = maps[0].rules.as_played()
    if rules is None:
        raise UserError("Say which game the levels are for, as in problem=game.yaml or problem=sokoban.")
    art = art_of(rules, request.tileset)
    if place is None or is_run:
        entries = [
            _entry(numbered_name(at, len(maps)), level, rules) for at, level in enumerate(maps, start=1)
        ]
    else:
        entries = read_source(place, rules.tiles, request.ignore_layers)
    if not entries:
        raise UserError("There are no levels to test.")
    return Playtest(place.resolve().name if place else "Levels", rules, art, _tested(entries, rules))


def _rules_of(problem: str) -> Rules:
    """The rules to judge by. A game file's examples need not fit, since they are often what is tested."""
    if not is_game_file(problem):
        return make_rules(problem, "wide").as_played()
    path = game_path(problem)
    text = read_text(path)
    # Each level is judged at its own size.
    game = replace(parse_game(path, text), size=(1, 1))
    with collected_warnings(), refusals_prefixed(f"{path}: examples: "):
        entries = [one for place in example_places(path, text) for one in read_source(place, game.palette)]
    # They tell which tile is the background.
    game = with_examples(game, {one.name: one.map for one in entries if one.map is not None})
    return make_rules(GameProblem(game=game, map_size=game.size), "wide")


def _generated(request: LevelPlaytestRequest, changes: Mapping[str, Any]) -> list[Any]:
    """The levels that `research.generate` gives for the same run, count and seed."""
    options = {name: getattr(request, name) for name in option_names(LoadOptions) if name != "run"}
    policy = open_policy(LoadOptions(run=str(request.levels), **options), changes)
    levels = generate_levels(
        policy, request_for(GenerationRequest, "generate", count=request.count, seed=request.seed)
    )
    shortfall = f"{levels.attempts} attempts of the generator gave {len(levels)} of {request.count} levels."
    if not levels:
        raise RunError(f"{shortfall} Train it for longer, or test what research.generate keep=all writes.")
    if len(levels) < request.count:
        warn(shortfall)
    return list(levels)


def _entry(name: str, level: Any, rules: Rules) -> Entry:
    if isinstance(level, Level):
        return entry_of_map(name, level.map, rules.tiles, level.tiles)
    return entry_of_map(name, level, rules.tiles)


def _tested(entries: list[Entry], rules: Rules) -> list[TestedLevel]:
    @cache
    def judge_for(height: int, width: int) -> tuple[Rules, Scorer]:
        if height < rules.problem.min_height:
            raise UserError(f"It has {height} rows, and the game needs {rules.problem.min_height} or more.")
        # A game file's judge takes any size, and its large workspace would be kept for each.
        sized = rules if type(rules.problem) is GameProblem else rules.resized(width, height)
        return sized, Scorer(sized)

    def tested(number: int, entry: Entry) -> TestedLevel:
        if entry.map is None:
            raise UserError(entry.fault)
        sized, scorer = judge_for(*entry.map.shape)
        stats, is_playable = measure_level(sized, scorer, entry.map)
        verdict = sized.problem.verdict(entry.map, is_playable)
        played = difficulty_of(sized.problem, entry.map)
        if played and verdict.playable is False:
            played = replace(played, value=None, failures={})
        shown = sized.problem.shown(entry.map, stats, verdict)
        return TestedLevel(number, entry.name, entry.map, verdict, shown, played)

    levels = []
    with Progress("Testing", len(entries), "levels") as progress:
        for number, entry in enumerate(entries, start=1):
            try:
                levels.append(tested(number, entry))
            except UserError as error:
                levels.append(TestedLevel(number, entry.name, None, Verdict(None, str(error)), {}))
            progress.show(number)
    return levels
