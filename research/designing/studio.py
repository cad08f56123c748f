"""A game and its generator as the page meets them: it judges a sketch, plays it, and suggests levels."""

from contextlib import suppress
from functools import lru_cache
from secrets import token_hex
from threading import Lock
from typing import Any

import numpy as np

from research.core.errors import UserError, collected_warnings
from research.core.rows import Array
from research.designing.generators import DEADLINE_SECONDS, SUGGESTIONS, Generator, Order
from research.designing.judge import Judge, missed_goals
from research.designing.messages import BLANK, UNPINNED, PlayRequest, Sketch, SuggestionRequest
from research.generation.files import art_of
from research.pcgrl.difficulty import difficulty_of
from research.pcgrl.game.moves import DIRECTIONS
from research.pcgrl.game.play import Play
from research.pcgrl.level_files.formats import formats_for
from research.pcgrl.level_files.legend import MAX_MEGABYTES
from research.pcgrl.problem import MAX_SIDE
from research.pcgrl.rules import FREE

MAX_CELLS = 64 * 64
# Generators share torch's global random state, so one works at a time.
_generating = Lock()


class Studio:
    """Answers the page's requests about levels. Changed rules or a new generator get a new studio."""

    def __init__(self, generator: Generator, source: str, tileset: str | None) -> None:
        """Sets up for a generator. `source` is what the page calls its run or its game file."""
        self._generator = generator
        self._source = source
        self.rules = generator.rules.as_played()
        self.art = art_of(self.rules, tileset)
        self._has_custom_art = tileset is not None
        self.version = token_hex(8)
        self._max_cells = max(MAX_CELLS, self.rules.width * self.rules.height)
        self._judge_for = lru_cache(maxsize=16)(lambda height, width: Judge(generator, width, height))

    def warm_up(self) -> None:
        """Loads the network and the kernels, which would otherwise delay the first stroke and request."""
        blank = np.full((self.rules.height, self.rules.width), BLANK)
        sketch = Sketch(map=blank.tolist(), pinned=np.zeros_like(blank).tolist())
        self.judge(sketch)
        with suppress(UserError):  # The page says so when the designer asks for the same.
            level = self.suggest(SuggestionRequest(sketch=sketch, mode="vary", seed=0))["levels"][0]
            made = Sketch(map=level["map"], pinned=sketch.pinned)
            self.difficulty(made)
            self.play(PlayRequest(sketch=made, pressed=[0]))

    def setup(self) -> dict[str, Any]:
        """What the page has to know about the game and the generator."""
        rules = self.rules
        return {
            "version": self.version,
            "source": self._source,
            "game": self._generator.rules.problem.title,
            "tiles": rules.tiles,
            "floor": rules.floor,
            "wall": rules.wall,
            "hasCustomArt": self._has_custom_art,
            "uniqueTiles": rules.tile_ids(rules.problem.unique_tiles).tolist(),
            "meanings": rules.problem.meanings(),
            "canBePlayed": rules.problem.moves is not None,
            "searchesLong": rules.problem.moves == "push",
            "width": rules.width,
            "height": rules.height,
            "resizable": self._generator.is_resizable,
            "minHeight": rules.problem.min_height,
            "maxSide": MAX_SIDE,
            "maxCells": self._max_cells,
            "maxMegabytes": MAX_MEGABYTES,
            "firstTargets": self._first_targets(),
            "formats": formats_for(rules.tiles),
        }

    def judge(self, sketch: Sketch, *, search: bool = True) -> dict[str, Any]:
        level = self._fitting(sketch)
        return self._judge_for(*level.shape)(level, sketch.targets, search=search)

    def difficulty(self, sketch: Sketch) -> dict[str, Any]:
        """How hard a level is, and rows of x, y and the share of simulated attempts that fail there."""
        level = self._fitting(sketch)
        found = difficulty_of(self.rules.problem, level)
        if found is None:
            return {"value": None, "heat": [], "wins": {}, "basis": ""}
        heat = [(x, y, float(found.heat[y, x])) for y, x in np.argwhere(found.heat).tolist()]
        return {"value": found.value, "heat": heat, "wins": found.wins, "basis": found.basis}

    def play(self, request: PlayRequest) -> dict[str, Any]:
        """How a level stands after the moves that were pressed."""
        play = Play(self.rules.problem, self._fitting(request.sketch))
        for move in request.pressed:
            play.press(move)
        return {
            "map": play.map.tolist(),
            "playerTile": play.player_tile,
            "crateTile": play.crate_tile,
            "player": play.player,
            "trail": play.trail,
            "crates": play.crates,
            "targets": play.targets,
            "finish": play.finish,
            "task": play.task,
            "moves": play.moves,
            "pressed": play.pressed,
            "isJumping": play.is_jumping,
            "isDead": play.is_dead,
            "isWon": play.is_won,
            "directions": DIRECTIONS[: play.n_moves],
        }

    def is_playable(self, sketch: Sketch) -> bool | None:
        """Whether a sketch is playable, or None if unknown. It may be of any size."""
        level = self.filled(sketch)
        is_high_enough = len(level) >= self.rules.problem.min_height
        return is_high_enough and self._judge_for(*level.shape)(level, {})["playable"]

    def filled(self, sketch: Sketch) -> Array:
        """A sketch's map, with floor in the blank cells."""
        tiles = sketch.tiles(len(self.rules.tiles))
        return np.where(tiles == BLANK, self.rules.floor, tiles).astype(np.uint8)

    def suggest(self, request: SuggestionRequest) -> dict[str, Any]:
        """Up to eight levels, the successes first, and what the designer should know about them."""
        sketch = request.sketch
        judge = self._judge_for(*self._fitting(sketch).shape)
        is_finished = request.mode == "finish" and self._is_finished(sketch)
        order = self._order(request.model_copy(update={"mode": "vary"}) if is_finished else request, judge)
        if not _generating.acquire(timeout=DEADLINE_SECONDS):
            raise UserError("The generator is busy with another request. Try again.")
        try:
            with collected_warnings() as warnings:
                levels = self._generate(order, judge, sketch)
        finally:
            _generating.release()
        if not levels:
            raise UserError(
                "The generator only came back to this level. Unpin some cells, or raise the strength."
            )
        obstacle = None if any(level["playable"] for level in levels) else judge.obstacle(order.pins)
        return {
            "levels": levels,
            "wasFinished": is_finished,
            "warnings": [obstacle[0]] if obstacle else warnings,
            "obstacle": obstacle[1] if obstacle else [],
        }

    def require_size(self, width: int, height: int) -> None:
        rules = self.rules
        if (width, height) == (rules.width, rules.height):
            return
        if not self._generator.is_resizable:
            raise UserError(
                f"That is {width}x{height}, and this generator works only on {rules.width}x{rules.height}."
            )
        if width * height > self._max_cells:
            raise UserError(f"{width}x{height} is too large. The page takes up to {self._max_cells:,} cells.")
        if height < rules.problem.min_height:
            raise UserError(f"This game needs {rules.problem.min_height} rows or more.")

    def _fitting(self, sketch: Sketch) -> Array:
        level = self.filled(sketch)
        self.require_size(level.shape[1], level.shape[0])
        return level

    def _first_targets(self) -> dict[str, int]:
        """The sliders that are set on a new board, each to its middle."""
        generator = self._generator
        sliders = generator.sliders(generator.rules) if generator.needs_targets else {}
        return {name: (low + high + 1) // 2 for name, (low, high) in sliders.items()}

    def _is_finished(self, sketch: Sketch) -> bool:
        """Whether a level leaves the generator nothing to fill in or to repair."""
        if any(BLANK in row for row in sketch.map):
            return False
        judged = self.judge(sketch)
        return bool(judged["playable"]) and not missed_goals(judged)

    def _order(self, request: SuggestionRequest, judge: Judge) -> Order:
        tiles = request.sketch.tiles(len(self.rules.tiles))
        pins = np.where(np.array(request.sketch.pinned) == UNPINNED, FREE, tiles)
        if FREE not in pins:
            raise UserError("Every cell is pinned, so the generator can change nothing. Unpin some.")
        n_tiles = len(self._generator.rules.tiles)
        if pins.max() >= n_tiles:
            y, x = np.argwhere(pins >= n_tiles)[0]
            raise UserError(
                f"The generator does not know the tile {self.rules.tiles[pins[y, x]]}. "
                f"Unpin the one in row {y + 1}, column {x + 1}."
            )
        return Order(
            pins=pins,
            start=None if request.mode == "new" else np.where(tiles < n_tiles, tiles, BLANK),
            strength=request.strength if request.mode == "vary" else 0,
            targets=judge.targets(request.sketch.targets),
            seed=request.seed,
        )

    def _generate(self, order: Order, judge: Judge, sketch: Sketch) -> list[dict[str, Any]]:
        levels: dict[bytes, dict[str, Any]] = {}
        for attempt in self._generator.attempts(order):
            levels[attempt.map.tobytes()] = judge.suggestion(attempt, sketch.targets)
            if sum(level["success"] for level in levels.values()) == SUGGESTIONS:
                break
        ranked = sorted(levels.values(), key=lambda level: (not level["playable"], len(level["missed"])))
        return ranked[:SUGGESTIONS]
