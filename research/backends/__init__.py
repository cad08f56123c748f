"""Sources of environments, and the public names that a user's backend is written with.

Each built-in is a module or a package whose `Options` are a `Backend`. docs/extending.md shows a user's.
"""

from research.backends.shared.backend import Backend, EnvironmentSpec
from research.backends.shared.worlds.batch import worlds_batch
from research.backends.shared.worlds.game import AgentGroup, Game, GroupResult
from research.backends.shared.worlds.options import KindOptions
from research.core.contract import Batch, game_seed, slot_seeds
from research.core.reset_options import game_options, reset_slots, slots_given
from research.core.traits import Traits

__all__ = [
    "AgentGroup",
    "Backend",
    "Batch",
    "EnvironmentSpec",
    "Game",
    "GroupResult",
    "KindOptions",
    "Traits",
    "game_options",
    "game_seed",
    "reset_slots",
    "slot_seeds",
    "slots_given",
    "worlds_batch",
]
