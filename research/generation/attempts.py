"""Plays a generator until it has made the levels that a designer asks for."""

from collections import defaultdict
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
from research.generation.sketch import OwnLevel, warn_of_hopeless_pins
from research.generation.variety import Distances, choose_varied
from research.pcgrl.rules import Rules
from research.playing.episodes import Episodes
from research.playing.saved_policy import SavedPolicy
from research.system.machine import require_memory
from research.system.progress import Progress

OUTCOMES = ("all", "playable", "successful")
ATTEMPTS_PER_LEVEL = 20
SMALLEST_RETRY = 256
BYTES_PER_RECORD = 2000
# Choosing takes time by the product of these two.
MOST_VARIED, LARGEST_POOL = 1000, 100_000
# Each further round of a request plays with a seed that no user can type.
ROUND_SEEDS = 2**33


# MERGED Follows a generator's episodes edit by edit, for someone who is waiting for their levels.


class History:
    """It ends a round once `enough` of its levels are successes, and refuses one that takes too long."""

    def __init__(self, enough: int, seconds: float) -> None:
        self._enough, self._seconds, self._deadline = enough, seconds, inf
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


# MERGED Which generated levels count.


class Filter:
    def __init__(self, keep: Sequence[str | Mapping[str, Any]], rules: Rules) -> None:
        """Each part of `keep` is an outcome, or ranges by statistic. Ranges alone ask for playable levels."""
        outcomes = [choose("keep", part, OUTCOMES) for part in keep if isinstance(part, str)]
        limits = dict.fromkeys(rules.reported, ANY_NUMBER)
        self._ranges: list[tuple[str, Range]] = [
            (checked_target(limits, "keep", name, target), ends_of(target))
            for part in keep
            if not isinstance(part, str)
            for name, target in part.items()
        ]
        self._outcome = max(outcomes, key=OUTCOMES.index, default="playable" if self._ranges else "all")

    def allows(self, level: Level) -> bool:
        if self._outcome != "all" and not level.playable:
            return False
        if self._outcome == "successful" and not level.success:
            return False
        return all(low <= level.stats[name] <= high for name, (low, high) in self._ranges)


def generate_levels(
    policy: SavedPolicy, request: GenerationRequest, history: History | None = None
) -> Levels:
    """Plays until `count` levels are kept or the attempts are spent. `select=varied` spends them all.

    With a `history`, one round is played, and each level has its edits.
    """
    generator_rules(policy)
    policy, own = policy.started(request)
    assert isinstance(own, OwnLevel)
    rules = generator_rules(policy)
    keep = Filter(request.keep or (), rules)
    limit = request.attempts or ATTEMPTS_PER_LEVEL * request.count
    wanted = _pool_size(request, limit) if request.select == "varied" else request.count
    per_level = 4 * rules.width * rules.height + BYTES_PER_RECORD
    require_memory(wanted * per_level, f"count={request.count}", "Ask for fewer levels.")

    kept, seen = Levels(), set[bytes]()

    def round_sizes() -> Iterator[int]:
        """Each is as large as what is then missing."""
        yield min(wanted, limit)
        while kept.attempts < limit and history is None:
            yield min(max(wanted - len(kept), SMALLEST_RETRY), limit - kept.attempts)

    with Progress("Generating", wanted, "levels") as progress:
        for level in _attempts(policy, request, own, round_sizes(), history):
            kept.attempts += 1
            is_repeat = request.distinct and level.map.tobytes() in seen
            is_no_variation = request.strength > 0 and own.is_start(level.map)
            if keep.allows(level) and not is_repeat and not is_no_variation:
                kept.append(level)
                seen.add(level.map.tobytes())
            progress.show(len(kept))
            if len(kept) == wanted:
                break
    if len(kept) > 1 and all(own.is_start(level.map) for level in kept):
        warn("The generator found nothing to change in your level. For variations of it, add strength=0.3.")
    if request.select == "varied":
        kept[:] = _spread_out(kept, request.count, rules)
    return kept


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
    own: OwnLevel,
    sizes: Iterator[int],
    history: History | None,
) -> Iterator[Level]:
    """Plays a round of episodes for each of the `sizes`."""
    rules, asked = generator_rules(policy), policy.assessor.target_options(request.targets)
    ranges = {name: target for name, target in asked.items() if isinstance(target, tuple)}
    for turn, size in enumerate(sizes):
        seed = request.seed + turn * ROUND_SEEDS
        options = policy.reset_options(request, own, size, seed)
        episodes = policy.play(size, seed, request.deterministic, options=options, watcher=history)
        if turn == 0 and own.pins is not None and not episodes.scores["playable"].any():
            warn_of_hopeless_pins(rules, own.pins, episodes.last_info["map"])
        for number, level in zip(
            np.flatnonzero(episodes.ended).tolist(), levels_of(rules, episodes), strict=True
        ):
            edits = () if history is None else history.edits_of(number)
            yield replace(level, targets=level.targets | ranges, edits=edits)


def _spread_out(levels: list[Level], count: int, rules: Rules) -> list[Level]:
    """Failures are the most unusual levels of all, so they only fill what is left."""
    successes = [level for level in levels if level.playable and level.success]
    others = [level for level in levels if level.playable and not level.success]
    chosen: list[Level] = []
    for pool in (successes, others):
        if pool and len(chosen) < count:
            distances = Distances(rules.problem, [level.map for level in pool])
            chosen += [pool[number] for number in choose_varied(distances, count - len(chosen))]
    return [*chosen, *(level for level in levels if not level.playable)][:count]
