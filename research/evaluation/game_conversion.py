"""Finds the conversion between a stored run's policy and its game."""

from research.config.parse import Config
from research.conversion import Conversion
from research.envs.stack import probe
from research.errors import warn
from research.runs.sources import Source
from research.runs.spaces import GameSpaces


def conversion_of(source: Source, config: Config) -> Conversion | None:
    """Format 1 recorded only what the policy saw, so its game is asked. None if that fails."""
    stored = source.spaces
    # The backends that cannot be probed converted nothing in format 1.
    if stored.knows_game or not config.env.can_be_probed:
        return stored.conversion
    try:
        probed = probe(config)
        assert probed is not None
    except Exception as error:  # A user's game can fail in any way where it is not at home.
        reason = f"the game cannot be made here ({' '.join(str(error).split())})"
    else:
        present = GameSpaces.of(probed)
        difference = stored.difference(present)
        if difference is None:
            return present.conversion
        reason = f"it was trained on a game {difference.removesuffix('.')}"
    warn(
        f"{source.label} does not record its game's own spaces, and {reason}. "
        "So nested observations have to be given flattened, and choices count from 0."
    )
    return None
