"""Reads a recording in any of the formats, or a folder of them."""

from pathlib import Path

import numpy as np

from research.core.errors import UserError, warn
from research.core.masks import branch_sizes
from research.recordings import native
from research.recordings.godot import read_godot
from research.recordings.recording import MAX_BYTES, Recording, RecordingBuilder, choices_in
from research.recordings.unity import read_unity
from research.runs.spaces import GameSpaces
from research.system.files import user_path

SUFFIXES = (native.SUFFIX, ".json", ".demo")


def find_recordings(given: str) -> list[Path]:
    path = user_path(given)
    formats = ", ".join(SUFFIXES)
    if not path.exists():
        raise UserError(f"imitation.demos={given} does not exist.")
    # macOS leaves a hidden file beside each one that it copies to another file system.
    inside = (file for file in sorted(path.glob("*")) if not file.name.startswith("."))
    candidates = inside if path.is_dir() else [path]
    files = [file for file in candidates if file.suffix.lower() in SUFFIXES and file.is_file()]
    if not files:
        raise UserError(f"imitation.demos={given} {'holds' if path.is_dir() else 'is'} no {formats} file.")
    if (n_bytes := sum(file.stat().st_size for file in files)) > MAX_BYTES:
        raise UserError(f"imitation.demos={given} has {n_bytes:,} bytes, and the limit is {MAX_BYTES:,}.")
    return files


def read_recordings(given: str, game: GameSpaces, action_repeat: int | None = None) -> Recording:
    """Reads a file or a folder of recordings.

    `action_repeat` is that of the recordings which do not tell theirs.
    """
    builder = RecordingBuilder(game)
    files = find_recordings(given)
    for file in files:
        n_before = builder.n_episodes
        is_whole = _read(file, builder, action_repeat)
        builder.drop_unfinished()
        n_episodes = builder.n_episodes - n_before
        if n_episodes and not is_whole:
            warn(f"{file} is cut off. Using its {n_episodes:,} whole episode(s).")
        if not n_episodes:
            problem = "is empty" if is_whole else "is cut off before the end of its first episode"
            if len(files) == 1:
                raise UserError(f"The recording {file} {problem}.")
            warn(f"The recording {file} {problem}, and is left out.")
    if not builder.n_episodes:
        raise UserError(f"No recording in {given} holds an episode.")
    recording = builder.finish()
    _allow_what_was_done(recording, game)
    return recording


def _read(file: Path, builder: RecordingBuilder, action_repeat: int | None) -> bool:
    """Reads a file in the format of its suffix, and returns whether it is whole."""
    if not file.stat().st_size:
        return True
    try:
        match file.suffix.lower():
            case ".json":
                return read_godot(file, builder, action_repeat)
            case ".demo":
                return read_unity(file, builder)
            case _:
                return native.read_native(file, builder, action_repeat)
    except UserError as error:
        raise UserError(f"The recording {file} does not fit. {error}") from None
    except ValueError as error:
        raise UserError(f"The recording {file} cannot be read: {error}.") from None


def _allow_what_was_done(recording: Recording, game: GameSpaces) -> None:
    """Unmasks the recorded moves. Unity lets a person make a masked one, whose loss would be infinite."""
    if recording.masks is None:
        return
    sizes = branch_sizes(game.action)
    columns = choices_in(recording.actions, game.action) + np.cumsum([0, *sizes[:-1]])
    if n_masked := np.count_nonzero(~np.take_along_axis(recording.masks, columns, axis=1)):
        warn(f"{n_masked:,} recorded move(s) were masked at the time. They count as legal.")
        np.put_along_axis(recording.masks, columns, True, axis=1)
