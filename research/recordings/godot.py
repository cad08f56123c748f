"""The Godot addon's recordings: a JSON list of `[observations, actions]`, one for each episode.

It is read row by row, since a JSON parser would take eight times the memory and nothing of a cut-off file.
"""

import re
from array import array
from codecs import BOM_UTF8
from math import prod
from pathlib import Path

import numpy as np
import orjson
from gymnasium import spaces

from research.core.errors import UserError
from research.core.rows import Array
from research.core.spaces.leaves import brief
from research.recordings.recording import RecordingBuilder, from_flat, stride_between
from research.runs.spaces import GameSpaces

# A list that holds no other, or one bracket.
_TOKEN = re.compile(rb"[\s,]*(\[[^\[\]]*\]|\[|\])")
_IN_FILE = 1
_IN_EPISODE = 2
_IN_ROWS = 3
_FORM = "it is no list of [observations, actions], each of which is a list of flat lists"


def read_godot(path: Path, builder: RecordingBuilder, action_repeat: int | None) -> bool:
    """Reads the addon's `.json` file, and returns whether it is whole."""
    stride = _stride(builder.game, action_repeat)
    text = path.read_bytes()
    place = len(BOM_UTF8) if text.startswith(BOM_UTF8) else 0
    depth = 0
    tables: list[_Rows] = []
    while match := _TOKEN.match(text, place):
        token = match[1]
        place = match.end()
        if len(token) > 1 and depth == _IN_ROWS:
            tables[-1].append(token)
        elif len(token) > 1:
            if token[1:-1].strip() or depth == _IN_FILE:
                raise ValueError(_FORM)
            tables.append(_Rows())
        elif token == b"[":
            depth += 1
            if depth == _IN_ROWS:
                tables.append(_Rows())
        else:
            depth -= 1
            if depth == _IN_FILE:
                _add_episode(tables, builder, stride)
                tables = []
    rest = text[place : place + 100].strip()
    if depth < 0 or (rest and not depth) or _TOKEN.search(text[place : place + 10_000]):
        raise ValueError(_FORM)
    return depth == 0


class _Rows:
    def __init__(self) -> None:
        self._values = array("f")
        self.count = 0

    def append(self, text: bytes) -> None:
        try:
            row = array("f", orjson.loads(text))
        except (TypeError, orjson.JSONDecodeError):
            shown = text[:60].decode(errors="replace")
            raise ValueError(f"a row holds more than plain numbers: {shown!r}") from None
        if self.count and len(row) * self.count != len(self._values):
            raise ValueError(f"its rows have both {len(self._values) // self.count} and {len(row)} values")
        self._values += row
        self.count += 1

    def as_array(self) -> Array:
        return np.frombuffer(self._values, np.float32).reshape(self.count, -1)


def _add_episode(tables: list[_Rows], builder: RecordingBuilder, stride: int) -> None:
    if len(tables) != 2:
        raise ValueError(_FORM)
    seen, done = tables
    if seen.count != done.count + 1:
        raise ValueError(f"an episode has {seen.count} observations, and so needs {seen.count - 1} actions")
    if not done.count:
        return
    # The last observation usually shows the next episode already.
    observations = seen.as_array()[:-1]
    space = builder.game.observation
    if not isinstance(space, spaces.Box):
        raise UserError(
            f"It holds only obs, of {observations.shape[1]} values. The game shows {brief(space)}."
        )
    if observations.shape[1] != prod(space.shape):
        raise UserError(
            f"Its observations have {observations.shape[1]} values, but the game's have {prod(space.shape)}."
        )
    builder.add(observations, from_flat(done.as_array(), builder.game))
    builder.end_episode(stride)


def _stride(game: GameSpaces, recorded_ticks: int | None) -> int:
    """How many samples make one step. Only a Godot game has ticks between its steps."""
    if recorded_ticks is None:
        if game.layout and game.layout.engine == "Godot":
            raise UserError(
                "It does not say how often it sampled. Set imitation.action_repeat to the Action Repeat of "
                "the controller that recorded it, which is 1 unless you changed it."
            )
        return 1
    if not (game.layout and game.layout.action_repeat):
        raise UserError("imitation.action_repeat needs the game's own beside it. Set env.action_repeat.")
    return stride_between(recorded_ticks, game.layout.action_repeat)
