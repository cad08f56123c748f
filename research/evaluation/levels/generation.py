"""Plays a generator until it has made the levels that a designer asks for."""

from collections.abc import Mapping

from research.config.schemas.commands import GenerationRequest
from research.errors import UserError
from research.evaluation.episodes import repeated
from research.evaluation.levels.level import Level, Levels, levels_of
from research.evaluation.levels.own_level import start_and_pins, warn_of_hopeless_pins
from research.evaluation.saved_policy import SavedPolicy
from research.machine import require_memory
from research.pcgrl.rules import Rules
from research.rows import Array

ATTEMPTS_PER_LEVEL = 20
SMALLEST_RETRY = 256
BYTES_PER_RECORD = 2000
# Each further round of a request plays with a seed that no user can type.
ROUND_SEEDS = 2**33


def generate_levels(policy: SavedPolicy, request: GenerationRequest) -> Levels:
    """Plays until `count` levels are kept or the attempts are spent."""
    given = start_and_pins(request, generator_rules(policy))
    policy = policy.changed(_size_changes(given, policy))
    rules = generator_rules(policy)
    options = given | policy.target_options(request.targets)
    per_level = 4 * rules.width * rules.height + BYTES_PER_RECORD
    require_memory(request.count * per_level, f"count={request.count}", "Ask for fewer levels.")

    limit = request.attempts or ATTEMPTS_PER_LEVEL * request.count
    kept, seen, rounds = Levels(), set[bytes](), 0
    while len(kept) < request.count and kept.attempts < limit:
        missing = request.count - len(kept)
        size = min(max(missing, SMALLEST_RETRY) if rounds else missing, limit - kept.attempts)
        seed = request.seed + rounds * ROUND_SEEDS
        episodes = policy.play(size, seed, request.deterministic, options=repeated(options, size))
        if rounds == 0 and "pins" in given and not episodes.scores["playable"].any():
            warn_of_hopeless_pins(rules, given["pins"], episodes.last_info["map"])
        for level in levels_of(rules, episodes):
            kept.attempts += 1
            is_repeat = request.distinct and level.map.tobytes() in seen
            if _is_wanted(level, request.keep) and not is_repeat:
                kept.append(level)
                seen.add(level.map.tobytes())
            if len(kept) == request.count:
                break
        rounds += 1
    return kept


def generator_rules(policy: SavedPolicy) -> Rules:
    rules = policy.traits.find(Rules)
    if rules is None:
        raise UserError(
            f"{policy.source.label} plays a game and makes no levels. Score it with research.evaluate."
        )
    return rules


def _is_wanted(level: Level, keep: str) -> bool:
    return {"all": True, "playable": level.playable, "successful": level.playable and level.success}[keep]


def _size_changes(options: Mapping[str, Array], policy: SavedPolicy) -> dict[str, int]:
    """The config keys that fit the map to the designer's level."""
    rules = generator_rules(policy)
    shape = next((level.shape for level in options.values()), None)
    if shape in (None, (rules.height, rules.width)):
        return {}
    sizes = dict(zip(("env.height", "env.width"), shape, strict=True))
    for key, size in sizes.items():
        if policy.changes.get(key, size) != size:
            raise UserError(f"{key}={policy.changes[key]}, but the level file has {size}. Leave {key} out.")
    return sizes
