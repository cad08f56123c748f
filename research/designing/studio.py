"""A generator as the page meets it: it judges a sketch, and suggests levels."""

from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from math import inf
from threading import Lock
from typing import Any

import numpy as np

from research.config.commands import request_for
from research.config.schemas.commands import GenerationRequest
from research.core.errors import UserError, collected_warnings
from research.core.rows import Array
from research.core.traits import Range, ends_of
from research.designing.messages import BLANK, UNPINNED, PlayRequest, Sketch, SuggestionRequest
from research.generation.attempts import History, generate_levels, generator_rules
from research.generation.files import art_of
from research.generation.level import Level
from research.pcgrl.game.moves import DIRECTIONS, Role
from research.pcgrl.game.play import Play
from research.pcgrl.game.problem import GameProblem
from research.pcgrl.level_files.formats import formats_for
from research.pcgrl.level_files.legend import MAX_MEGABYTES
from research.pcgrl.problem import MAX_SIDE, range_in_words
from research.pcgrl.representations import Repairs
from research.pcgrl.rules import FREE, Rules
from research.pcgrl.scoring import Scorer, measure_level
from research.pcgrl.targets import StaticTargets
from research.playing.saved_policy import SavedPolicy

SUGGESTIONS = 8
# So many episodes run side by side, until so many are successes to choose from.
ATTEMPTS = 48
ENOUGH = 12
# Repairs take longer, and nearly all of them succeed.
REPAIR_ATTEMPTS = 10
# A slider for a goal without an upper end goes up to this many times the lower one.
OPEN_END = 3
# A generator that has not finished after this many looks at each cell is stuck.
STEPS_PER_CELL = 10
DEADLINE_SECONDS = 60
MAX_CELLS = 64 * 64
# A game file's statistics that tell a person nothing while there is no route.
OF_THE_ROUTE = ("path-length", "jumps", "dead-ends", "idle-locks")


class Judge:
    """Gives a level's statistics beside their goals, and says whether and how it can be finished."""

    def __init__(self, rules: Rules, static: StaticTargets | None) -> None:
        """Takes as `static` the targets that the generator was trained for, which replace the goals."""
        self._rules = rules
        self._scorer = Scorer(rules)
        self._goals = {name: (goal.low, goal.high) for name, goal in rules.goals.items()}
        self._tolerances: Mapping[str, float] = {}
        if static is not None:
            self._goals |= {name: ends_of(target) for name, target in static.by_statistic.items()}
            self._tolerances = static.tolerances

    def __call__(self, level: Array, targets: Mapping[str, float | Range]) -> dict[str, Any]:
        stats, playable = measure_level(self._rules, self._scorer, level)
        verdict = self._rules.problem.verdict(level, playable)
        rows = [_row(name, value, self._goal_of(name, targets)) for name, value in stats.items()]
        if isinstance(self._rules.problem, GameProblem) and not playable:
            rows = [row | {"value": "-", "met": None} if row["name"] in OF_THE_ROUTE else row for row in rows]
        return {
            "stats": rows,
            "playable": verdict.playable,
            "reason": verdict.reason,
            "blamed": verdict.cells,
            "solution": np.array(verdict.route).tolist(),
        }

    def _goal_of(self, name: str, targets: Mapping[str, float | Range]) -> Range:
        if name not in targets:
            return self._goals[name]
        low, high = ends_of(targets[name])
        slack = self._tolerances.get(name, 0) if low == high else 0
        return low - slack, high + slack


def _row(name: str, value: int, goal: Range) -> dict[str, Any]:
    """A statistic beside its goal. `met` is None for a goal that no level meets, or that all do."""
    low, high = goal
    is_endless = low == inf or high == -inf or (low in (-inf, 0) and high == inf)
    met = None if is_endless else low <= value <= high
    return {"name": name, "value": value, "goal": range_in_words(low, high), "met": met}


class Studio:
    """Answers the page's requests about levels, with one run's generator."""

    def __init__(self, policy: SavedPolicy, tileset: str | None) -> None:
        self._policy = policy
        self.rules = generator_rules(policy)
        # Such a generator follows the game's goals, and any target that it is given besides.
        self._repairs = isinstance(self.rules.representation, Repairs)
        self.art = art_of(self.rules, tileset)
        self._max_cells = max(MAX_CELLS, self.rules.width * self.rules.height)
        self._judge_for = lru_cache(maxsize=16)(self._make_judge)
        self._generating = Lock()
        tasks = policy.traits.tasks
        # The range of targets that each control was trained on.
        self._controls = {name: tasks.usual[name] for name in tasks.controls} if tasks else {}
        self._usual_targets = {} if self._repairs else self._controls
        self._is_resizable = self._fits_another_size()

    def warm_up(self) -> None:
        """Loads the network and the kernels, which would otherwise delay the first stroke and request."""
        blank = np.full((self.rules.height, self.rules.width), BLANK)
        sketch = Sketch(map=blank.tolist(), pinned=np.zeros_like(blank).tolist())
        self.judge(sketch)
        with suppress(UserError):  # The page says so when the designer asks for the same.
            self.suggest(SuggestionRequest(sketch=sketch, mode="vary", seed=0))

    def setup(self) -> dict[str, Any]:
        """What the page has to know about the game and the generator."""
        rules = self.rules
        return {
            "run": self._policy.source.home.name,
            "game": rules.problem.title,
            "tiles": rules.tiles,
            "floor": rules.floor,
            "wall": rules.wall,
            "obstacles": rules.tile_ids(rules.problem.obstacles).tolist(),
            "landmarks": rules.landmarks.tolist(),
            "uniqueTiles": rules.tile_ids(rules.problem.unique_tiles).tolist(),
            "moves": rules.problem.moves,
            "width": rules.width,
            "height": rules.height,
            "resizable": self._is_resizable,
            "maxSide": MAX_SIDE,
            "maxMegabytes": MAX_MEGABYTES,
            "controls": list(self._sliders().items()),
            "aimsAtFirst": not self._repairs,
            "formats": formats_for(rules.tiles),
        }

    def judge(self, sketch: Sketch) -> dict[str, Any]:
        level = self.filled(sketch)
        self.require_size(level.shape[1], level.shape[0])
        return self._judge_for(*level.shape)(level, self._usual_targets | sketch.targets)

    def play(self, request: PlayRequest) -> dict[str, Any]:
        """How a level of a game file stands after the moves that were pressed."""
        problem = self.rules.problem
        if not isinstance(problem, GameProblem):
            raise UserError("Only the levels of a game file are played here.")
        game = problem.game
        level = self.filled(request.sketch)
        self.require_size(level.shape[1], level.shape[0])
        play = Play(problem, level)
        for move in request.moves:
            play.press(move)
        return {
            "map": play.map.tolist(),
            "playerTile": next(iter(game.ids(Role.START)), None),
            "pieceTile": next(iter(game.ids(Role.CRATE)), None),
            "player": play.player,
            "trail": play.trail,
            "pieces": play.crates,
            "goals": np.argwhere(np.isin(level, game.ids(Role.TARGET)))[:, ::-1].tolist(),
            "task": play.task,
            "moves": play.moves,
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
        if not self._generating.acquire(timeout=DEADLINE_SECONDS):
            raise UserError("The generator is busy with another request. Try again.")
        try:
            with collected_warnings() as warnings:
                levels = self._generate(request)
        finally:
            self._generating.release()
        if not levels:
            raise UserError(
                "The generator only came back to this level. Unpin some cells, or raise the strength."
            )
        return {"levels": [_described(level) for level in levels], "warnings": warnings}

    def require_size(self, width: int, height: int) -> None:
        rules = self.rules
        if (width, height) == (rules.width, rules.height):
            return
        if not self._is_resizable:
            raise UserError(
                f"That is {width}x{height}, and this generator works only on {rules.width}x{rules.height}."
            )
        if width * height > self._max_cells:
            raise UserError(f"{width}x{height} is too large. The page takes up to {self._max_cells:,} cells.")
        if height < rules.problem.min_height:
            raise UserError(f"This game needs {rules.problem.min_height} rows or more.")

    def _generate(self, request: SuggestionRequest) -> list[Level]:
        tiles = request.sketch.tiles(len(self.rules.tiles))
        self.require_size(tiles.shape[1], tiles.shape[0])
        pins = np.where(np.array(request.sketch.pinned) == UNPINNED, FREE, tiles)
        if FREE not in pins:
            raise UserError("Every cell is pinned, so the generator can change nothing. Unpin some.")
        attempts, enough = (REPAIR_ATTEMPTS, SUGGESTIONS) if self._repairs else (ATTEMPTS, ENOUGH)
        options = request_for(
            GenerationRequest,
            "generate",
            count=SUGGESTIONS,
            attempts=attempts,
            keep=["all"],
            select="varied",
            distinct=True,
            seed=request.seed,
            targets=self._usual_targets | request.sketch.targets,
            pins=pins,
            start=None if request.mode == "new" else tiles,
            strength=request.strength if request.mode == "vary" else 0,
        )
        most_steps = min(self._policy.config.eval.max_steps, STEPS_PER_CELL * tiles.size)
        policy = self._policy.changed({"eval.max_steps": most_steps})
        return generate_levels(policy, options, History(enough, DEADLINE_SECONDS))

    def _sliders(self) -> dict[str, Range]:
        """The range of each target that the page offers."""
        if not self._repairs:
            return self._controls
        sliders = {}
        for name in sorted(self._controls, key=lambda name: name not in OF_THE_ROUTE):
            low, high = self._controls[name]
            if self.rules.goals[name].high == inf:
                high = min(high, OPEN_END * max(low, OPEN_END))
            if low < high:
                sliders[name] = low, high
        return sliders

    def _make_judge(self, height: int, width: int) -> Judge:
        return Judge(self.rules.resized(width, height), self._policy.traits.find(StaticTargets))

    def _fits_another_size(self) -> bool:
        """Whether the policy takes other sizes. One that reads the whole map as a vector does not."""
        width = self.rules.width + 1 if self.rules.width < MAX_SIDE else MAX_SIDE - 1
        try:
            self._policy.changed({"env.width": width, "eval.max_steps": 1}).play(1, 0, None)
        except UserError:
            return False
        return True


def _described(level: Level) -> dict[str, Any]:
    return {
        "start": level.start.tolist(),
        "edits": level.edits,
        "map": level.map.tolist(),
        "playable": level.rules.problem.verdict(level.map, level.playable).playable,
        "success": level.success and level.playable,
        "caption": level.figures(),
        "solution": level.solution(),
    }
