"""Plays a generator until it has made the levels that a designer asks for."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from math import inf
from time import monotonic
from typing import Any

import numpy as np

from research.config.schemas.commands import GenerationRequest
from research.core.errors import UserError, choose, warn
from research.core.rows import Array, Info
from research.core.traits import ANY_NUMBER, Range, checked_target, ends_of
from research.generation.level import Edit, Level, Levels, levels_of
from research.generation.sketch import Sketch, warn_of_hopeless_pins
from research.generation.variety import Distances, choose_varied
from research.pcgrl.difficulty import has_difficulty
from research.pcgrl.representations import Repairs
from research.pcgrl.rules import Rules
from research.pcgrl.targets import StaticTargets
from research.playing.episodes import Episodes
from research.playing.saved_policy import SavedPolicy
from research.system.machine import require_memory
from research.system.progress import Progress

OUTCOMES = ("all", "playable", "successful")
DIFFICULTY = "difficulty"
# The attempts for each level, and the fewest in a further round. One by repairs costs a hundred times as much
# as one by cells, and seldom fails.
CELL_EFFORT, REPAIR_EFFORT = (20, 256), (5, 2)
FEWEST_ATTEMPTS = 20
BYTES_PER_RECORD = 2000
# Choosing takes time by the product of these two.
MOST_VARIED, LARGEST_POOL = 1000, 100_000
# Each further round of a request plays with a seed that no user can type.
ROUND_SEEDS = 2**33


class History:
    """Follows a generator's episodes edit by edit, for someone who is waiting for their levels.

    It ends a round once `enough` of its levels are successes, and refuses one that takes too long.
    """

    def __init__(self, enough: int, seconds: float) -> None:
        self._enough = enough
        self._seconds = seconds
        self._deadline = inf
        self._edits: dict[int, list[Edit]] = defaultdict(list)
        self._maps: Array | None = None

    def __call__(self, episodes: Episodes, numbers: Array, info: Info) -> bool:
        if monotonic() > self._deadline:
            raise UserError(
                f"The generator did not finish within {self._seconds:g} seconds. Try a smaller map."
            )
        if self._maps is None:
            self._maps = episodes.first_info["map"].copy()
            # Loading and compiling lie behind it now.
            self._deadline = monotonic() + self._seconds
        slots = np.flatnonzero(numbers < episodes.count)
        playing, maps = numbers[slots], info["map"][slots]
        for row, y, x in np.argwhere(maps != self._maps[playing]).tolist():
            self._edits[int(playing[row])].append((x, y, int(maps[row, y, x])))
        self._maps[playing] = maps
        if not episodes.ended.any():
            return False
        return int((episodes.scores["success"] & episodes.scores["playable"]).sum()) >= self._enough

    def edits_of(self, number: int) -> list[Edit]:
        return self._edits[number]


class Filter:
    """Says which levels count. Each part of `keep` is an outcome, or ranges of statistics or difficulty."""

    def __init__(self, keep: Sequence[str | Mapping[str, Any]], rules: Rules) -> None:
        outcomes = [choose("keep", part, OUTCOMES) for part in keep if isinstance(part, str)]
        limits = dict.fromkeys(rules.reported, ANY_NUMBER) | {DIFFICULTY: (0, 1)}
        self._ranges: list[tuple[str, Range]] = [
            (checked_target(limits, "keep", name, target), ends_of(target))
            for part in keep
            if not isinstance(part, str)
            for name, target in part.items()
        ]
        # The difficulty takes longest to find, so it is looked at last.
        self._ranges.sort(key=lambda part: part[0] == DIFFICULTY)
        self.asks_for_difficulty = any(name == DIFFICULTY for name, _ in self._ranges)
        usual = "playable" if self._ranges else "all"
        if isinstance(rules.representation, Repairs):
            usual = "successful"
        self._outcome = max(outcomes, key=OUTCOMES.index, default=usual)

    def allows(self, level: Level) -> bool:
        if self._outcome != "all" and not level.playable:
            return False
        if self._outcome == "successful" and not level.success:
            return False
        for name, (low, high) in self._ranges:
            value = level.difficulty if name == DIFFICULTY else level.stats[name]
            if value is None or not low <= value <= high:
                return False
        return True


def generate_levels(
    policy: SavedPolicy, request: GenerationRequest, history: History | None = None
) -> Levels:
    """Plays until `count` levels are kept or the attempts are spent. `select=varied` spends them all.

    With a `history`, one round is played, and each level has its edits.
    """
    generator_rules(policy)
    policy, sketch = policy.started(request)
    assert isinstance(sketch, Sketch)
    rules = generator_rules(policy)
    keep = Filter(request.keep or (), rules)
    shows_difficulty = keep.asks_for_difficulty or request.order == DIFFICULTY
    if shows_difficulty and not has_difficulty(rules.problem):
        raise UserError(
            f"The levels of {rules.problem.title} have no difficulty, since there are no rules to play them "
            "by. Those of a game file, zelda, the mazes and Sokoban have one."
        )
    attempts_per_level, smallest_retry = (
        REPAIR_EFFORT if isinstance(rules.representation, Repairs) else CELL_EFFORT
    )
    limit = request.attempts or max(attempts_per_level * request.count, FEWEST_ATTEMPTS)
    wanted = _pool_size(request, limit) if request.select == "varied" else request.count
    per_level = 4 * rules.width * rules.height + BYTES_PER_RECORD
    require_memory(wanted * per_level, f"count={request.count}", "Ask for fewer levels.")

    kept = Levels()
    seen = set[bytes]()
    missed = Counter[str]()

    def round_sizes() -> Iterator[int]:
        """The number of episodes in each round, which is as many as are then missing."""
        yield min(wanted, limit)
        while kept.attempts < limit and history is None:
            yield min(max(wanted - len(kept), smallest_retry), limit - kept.attempts)

    with Progress("Generating", wanted, "levels") as progress:
        for level in _attempts(policy, request, sketch, round_sizes(), history):
            kept.attempts += 1
            level = replace(level, shows_difficulty=True) if shows_difficulty else level
            is_repeat = request.distinct and level.map.tobytes() in seen
            is_no_variation = request.strength > 0 and sketch.is_start(level.map)
            if keep.allows(level) and not is_repeat and not is_no_variation:
                kept.append(level)
                seen.add(level.map.tobytes())
            elif not level.success:
                missed.update(level.missed_goals())
            progress.show(len(kept))
            if len(kept) == wanted:
                break
    kept.missed_goals = dict(missed.most_common())
    if len(kept) > 1 and all(sketch.is_start(level.map) for level in kept):
        warn("The generator found nothing to change in your level. For variations of it, add strength=0.3.")
    if request.select == "varied":
        kept[:] = _spread_out(kept, request.count, rules)
    if request.order == DIFFICULTY:
        _sort_by_difficulty(kept)
    return kept


def _sort_by_difficulty(levels: list[Level]) -> None:
    """Puts the levels in order from easy to hard, and those without a difficulty last."""
    with Progress("Rating", len(levels), "levels") as progress:
        values = {}
        for level in levels:
            values[level] = inf if level.difficulty is None else level.difficulty
            progress.show(len(values))
    levels.sort(key=values.__getitem__)


def generator_rules(policy: SavedPolicy) -> Rules:
    rules = policy.traits.find(Rules)
    if rules is None:
        raise UserError(
            f"{policy.source.label} plays a game and makes no levels. Score it with research.evaluate."
        )
    return rules


def _pool_size(request: GenerationRequest, attempts: int) -> int:
    if request.count > MOST_VARIED or attempts > LARGEST_POOL:
        raise UserError(
            f"select=varied chooses up to {MOST_VARIED:,} levels from up to {LARGEST_POOL:,} attempts. "
            "Lower count or attempts."
        )
    return attempts


def _attempts(
    policy: SavedPolicy,
    request: GenerationRequest,
    sketch: Sketch,
    sizes: Iterator[int],
    history: History | None,
) -> Iterator[Level]:
    """Plays a round of episodes for each of the `sizes`."""
    rules = generator_rules(policy)
    repairs = isinstance(rules.representation, Repairs)
    asked = policy.assessor.target_options(request.targets)
    # Other generators report their targets, but only the middle of a range.
    unreported = {name: target for name, target in asked.items() if repairs or isinstance(target, tuple)}
    for turn, size in enumerate(sizes):
        seed = request.seed + turn * ROUND_SEEDS
        options = policy.reset_options(request, sketch, size, seed)
        episodes = policy.play(size, seed, request.deterministic, options=options, watcher=history)
        if turn == 0 and not repairs and sketch.pins is not None and not episodes.scores["playable"].any():
            warn_of_hopeless_pins(rules, sketch.pins, episodes.last_info["map"])
        for number, level in zip(
            np.flatnonzero(episodes.ended).tolist(), levels_of(rules, episodes), strict=True
        ):
            edits = () if history is None else history.edits_of(number)
            level = replace(level, targets=level.targets | unreported, edits=edits)
            yield level.as_solved(policy.traits.find(StaticTargets))


def _spread_out(levels: list[Level], count: int, rules: Rules) -> list[Level]:
    """Chooses varied levels. Failures are the most unusual of all, so they only fill what is left."""
    successes = [level for level in levels if level.playable and level.success]
    others = [level for level in levels if level.playable and not level.success]
    chosen: list[Level] = []
    for pool in (successes, others):
        if pool and len(chosen) < count:
            distances = Distances(rules.problem, [level.map for level in pool])
            chosen += [pool[number] for number in choose_varied(distances, count - len(chosen))]
    return [*chosen, *(level for level in levels if not level.playable)][:count]
