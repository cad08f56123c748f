"""Unity's `.demo` files: a header, the behaviour's parameters, and a record for each decision."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from gymnasium import spaces

from research.backends.shared.engines.link import MAX_MESSAGE_BYTES
from research.core.errors import UserError, require_extra
from research.core.rows import parts_of
from research.recordings.recording import RecordingBuilder, described, from_parts, sizes_of
from research.runs.spaces import GameSpaces

_PARAMETERS_AT = 33
_DAMAGED = "it is not in Unity's format, or it is damaged"


def read_unity(path: Path, builder: RecordingBuilder) -> bool:
    """Reads a `.demo` file, and returns whether it is whole."""
    require_extra("google.protobuf", "unity", "A .demo file")
    from google.protobuf.message import DecodeError

    from research.backends.unity.schema import wire

    try:
        with path.open("rb") as file:
            header = next(_messages(file), None)
            file.seek(_PARAMETERS_AT)
            parameters = next(_messages(file), None)
            if header is None or parameters is None:
                return False
            n_steps = max(0, wire.DemoMeta.FromString(header).number_steps)
            # After those, many files have a stray copy of the header.
            records = map(wire.DemoRecord.FromString, islice(_messages(file), n_steps))
            n_read = _add_records(wire.BrainParameters.FromString(parameters), records, builder)
    except DecodeError:
        raise ValueError(_DAMAGED) from None
    if n_read == n_steps:
        builder.end_episode()  # Whoever records stops in mid-episode.
    return n_read == n_steps


def _messages(file: BinaryIO) -> Iterator[bytes]:
    """Yields a file's messages, up to one that is cut off.

    Each follows its length, which has seven bits in a byte.
    """
    length = shift = 0
    while byte := file.read(1):
        length |= (byte[0] & 0x7F) << shift
        shift += 7
        if length > MAX_MESSAGE_BYTES or shift > 35:
            raise ValueError(_DAMAGED)
        if byte[0] < 0x80:
            message = file.read(length)
            if len(message) < length:
                return
            yield message
            length = shift = 0


def _add_records(parameters: Any, records: Iterator[Any], builder: RecordingBuilder) -> int:
    """Adds a file's records to the recording, and returns their number."""
    from research.backends.unity.behaviour import Behaviour, action_sizes

    n_read = 0
    behaviour = None
    before = None
    n_numbers, branches = action_sizes(parameters)
    for record in records:
        n_read = n_read + 1
        entry = record.agent_info
        if behaviour is None:
            behaviour = Behaviour(parameters, entry, "", group_rewards=False)
            _require_fit(behaviour.layout.observation_space, (n_numbers, branches), builder.game)
        # A record holds the action that led to its observation. The one that stopping writes has none.
        taken = record.action_info
        values = [*taken.continuous_actions, *taken.discrete_actions] or taken.vector_actions_deprecated
        if values and before is not None and before.id == entry.id:
            if len(values) != n_numbers + len(branches):
                raise ValueError(f"record {n_read} has an action of {len(values)} values")
            numbers, choices = np.hsplit(np.array([values]), [n_numbers])
            actions = from_parts(numbers, choices, builder.game.action)
            builder.add(behaviour.observations_of([before]), actions, behaviour.allowed([before]))
        if entry.done or (before is not None and before.id != entry.id):
            builder.end_episode()
        before = None if entry.done else entry
    return n_read


def _require_fit(observation: spaces.Space, action_sizes: tuple[int, list[int]], game: GameSpaces) -> None:
    recorded = _shapes(observation)
    wanted = _shapes(game.observation)
    if recorded != wanted:
        raise UserError(f"Its observations are {recorded}, but the game's are {wanted}.")
    if action_sizes != sizes_of(game.action):
        recorded = described(*action_sizes)
        wanted = described(*sizes_of(game.action))
        raise UserError(f"Its actions are {recorded}, but the game's are {wanted}.")


def _shapes(space: spaces.Space) -> str:
    phrases = []
    for key, part in sorted(parts_of(space).items()):
        size = "x".join(map(str, part.shape)) or "1"
        phrases.append(f"{size} {'bytes' if part.dtype == np.uint8 else 'values'}{key and f' in {key}'}")
    return " and ".join(phrases)
