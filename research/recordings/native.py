"""Our own recordings. Reading one runs no code.

The first line is JSON, with the format's version and the game's spaces. Each episode follows as one `.npy`
array, with the fields `action`, `observation` or `observation/KEY`, and `mask` if the game gave masks.
So a file that is cut off keeps its whole episodes.
"""

import json
import os
from pathlib import Path
from typing import BinaryIO

import numpy as np
from numpy.lib.format import read_array_header_2_0, read_magic, write_array

from research.core.errors import UserError
from research.core.masks import branch_sizes
from research.core.rows import WHOLE, Array, Observations, parts_of
from research.recordings.recording import RecordingBuilder, choices_in, from_parts, numbers_in, stride_between
from research.runs.spaces import GameSpaces

SUFFIX = ".episodes"
FORMAT = 1
_MAX_HEADER_BYTES = 2**26


def write_header(file: BinaryIO, game: GameSpaces) -> None:
    file.write(json.dumps({"recording": FORMAT, "spaces": game.as_json()}).encode() + b"\n")


def write_episode(
    file: BinaryIO, game: GameSpaces, observations: Observations, actions: Array, masks: Array | None
) -> None:
    rows = np.zeros(len(actions), _row_type(game, has_masks=masks is not None))
    rows["action"] = actions
    for key, part in parts_of(observations).items():
        rows[_field(key)] = part
    if masks is not None:
        rows["mask"] = masks
    write_array(file, rows, version=(2, 0), allow_pickle=False)
    file.flush()


def read_native(path: Path, builder: RecordingBuilder, action_repeat: int | None) -> bool:
    """Reads a file, and returns whether it is whole. `action_repeat` serves for one that tells none."""
    game = builder.game
    with path.open("rb") as file:
        line = file.readline(_MAX_HEADER_BYTES)
        size = os.fstat(file.fileno()).st_size
        if not line.endswith(b"\n"):
            return False
        stride = _checked_header(json.loads(line), game, action_repeat)
        while file.tell() < size:
            rows = _next_episode(file, size, game)
            if rows is None:
                return False
            stored = rows["action"]
            space = game.action
            actions = from_parts(numbers_in(stored, space), choices_in(stored, space), space)
            parts = {key: rows[_field(key)] for key in parts_of(game.observation)}
            has_masks = "mask" in (rows.dtype.names or ())
            builder.add(parts.get(WHOLE, parts), actions, rows["mask"] if has_masks else None)
            builder.end_episode(stride)
    return True


def _checked_header(header: object, game: GameSpaces, action_repeat: int | None) -> int:
    """Refuses a recording of another game. Returns how many recorded steps make one of the game's."""
    if not isinstance(header, dict) or not isinstance(header.get("recording"), int):
        raise ValueError("it does not begin as a recording does")
    if header["recording"] > FORMAT:
        raise UserError(f"It has format {header['recording']}, from a newer Game RL Lab. Upgrade to open it.")
    try:
        recorded = GameSpaces.from_json(header["spaces"])
    except (LookupError, TypeError, AssertionError):
        raise ValueError("its spaces are damaged") from None
    if difference := recorded.difference(game):
        raise UserError(f"It was recorded in a game {difference}")
    recorded_ticks, game_ticks = (
        spaces.layout.action_repeat if spaces.layout else None for spaces in (recorded, game)
    )
    recorded_ticks = recorded_ticks or action_repeat
    if recorded_ticks and game_ticks:
        return stride_between(recorded_ticks, game_ticks)
    if recorded_ticks:
        raise UserError(
            f"It has an action_repeat of {recorded_ticks}, and the game's is unknown. Set env.action_repeat."
        )
    if game_ticks:
        raise UserError("It does not tell its action_repeat. Set imitation.action_repeat to the game's then.")
    return 1


def _next_episode(file: BinaryIO, size: int, game: GameSpaces) -> Array | None:
    """Reads the next episode's rows. Returns None if it is cut off."""
    try:
        read_magic(file)
        shape, _, row_type = read_array_header_2_0(file, max_header_size=_MAX_HEADER_BYTES)
    except Exception:  # Damage raises nearly anything, depending on the byte that it hit.
        if file.tell() < size:
            raise ValueError("an episode's header is damaged") from None
        return None
    if len(shape) != 1 or shape[0] < 1 or row_type != _row_type(game, "mask" in (row_type.names or ())):
        raise ValueError("an episode does not fit the spaces of its file")
    n_bytes = shape[0] * row_type.itemsize
    return np.frombuffer(file.read(n_bytes), row_type) if file.tell() + n_bytes <= size else None


def _row_type(game: GameSpaces, has_masks: bool) -> np.dtype:
    spaces = {"action": game.action} | {_field(key): part for key, part in parts_of(game.observation).items()}
    fields = [(name, space.dtype, space.shape) for name, space in spaces.items()]
    if has_masks:
        fields.append(("mask", np.dtype(bool), (sum(branch_sizes(game.action)),)))
    return np.dtype(fields)


def _field(key: str) -> str:
    """Names an observation's field in ASCII, which is all that this version of `.npy` is sure to hold."""
    return "observation" if key == WHOLE else f"observation/{key}".encode("unicode_escape").decode()
