"""Wrappers over whole batches, and the public names that they are written with.

Each built-in is a module whose `Options` are `WrapperOptions`. Beside those and their types, it uses only
public names, as a user's wrapper would. docs/extending.md describes them.
"""

from research.core.contract import (
    Drawing,
    ResetResult,
    State,
    StepResult,
    Wrapper,
    batch_of,
    game_steps,
    games_over,
    keep_raw_rewards,
    new_games,
    slot_seeds,
    traits_of,
)
from research.core.errors import (
    RunError,
    UserError,
    choose,
    collected_warnings,
    require_extra,
    suggest,
    warn,
    warn_once,
)
from research.core.reset_options import reset_slots, slots_given, with_defaults
from research.core.rows import (
    WHOLE,
    Array,
    Info,
    Observations,
    numeric_columns,
    parts_of,
    put_rows,
    require_finite,
    take_rows,
)
from research.core.spaces.special import EntityList
from research.core.traits import ANY_NUMBER, Range, TaskSpace, TileChannels, Traits, checked_target
from research.media.pictures import Clip
from research.media.window import LiveWindow
from research.system.files import user_path
from research.system.machine import require_memory

__all__ = [
    "ANY_NUMBER",
    "WHOLE",
    "Array",
    "Clip",
    "Drawing",
    "EntityList",
    "Info",
    "LiveWindow",
    "Observations",
    "Range",
    "ResetResult",
    "RunError",
    "State",
    "StepResult",
    "TaskSpace",
    "TileChannels",
    "Traits",
    "UserError",
    "Wrapper",
    "batch_of",
    "checked_target",
    "choose",
    "collected_warnings",
    "game_steps",
    "games_over",
    "keep_raw_rewards",
    "new_games",
    "numeric_columns",
    "parts_of",
    "put_rows",
    "require_extra",
    "require_finite",
    "require_memory",
    "reset_slots",
    "slot_seeds",
    "slots_given",
    "suggest",
    "take_rows",
    "traits_of",
    "user_path",
    "warn",
    "warn_once",
    "with_defaults",
]
