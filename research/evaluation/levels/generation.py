"""Plays a generator until it has made the levels that a designer asks for."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from research.config.schemas.commands import GenerationRequest
from research.errors import UserError, warn
from research.evaluation.levels.history import History
from research.evaluation.levels.keeping import Filter
from research.evaluation.levels.level import Level, Levels, levels_of
from research.evaluation.levels.own_level import OwnLevel, warn_of_hopeless_pins
from research.evaluation.levels.variety import Distances, choose_varied
from research.evaluation.saved_policy import SavedPolicy
from research.machine import require_memory
from research.pcgrl.rules import Rules
from research.progress import Progress

ATTEMPTS_PER_LEVEL = 20
SMALLEST_RETRY = 256
BYTES_PER_RECORD = 2000
# Choosing takes time by the product of these two.
MOST_VARIED, LARGEST_POOL = 1000, 100_000
# Each further round of a request plays with a seed that no user can type.
ROUND_SEEDS = 2**33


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
