"""Replaces `map` with `window`, a square centred on the cursor and padded with the border tile."""

from dataclasses import dataclass
from functools import partial
from typing import Annotated

import numpy as np
from gymnasium import spaces
from gymnasium.vector import VectorEnv
from pydantic import Field

from research.compute.kernels import copy_bytes, fill_bytes, kernel
from research.core.contract import WrapperOptions
from research.core.errors import UserError
from research.core.options import Count, option
from research.core.rows import Array, Observations
from research.pcgrl.rules import MAX_SIDE
from research.wrappers.pcgrl.encoder import Encoder, whole_map_parts


@dataclass(frozen=True)
class Options(WrapperOptions):
    size: Annotated[Count, Field(le=2 * MAX_SIDE)] | None = option(
        "Side of the window; null takes the problem's published size"
    )

    def wrap(self, env: VectorEnv) -> VectorEnv:
        return Crop(env, self)


@kernel
def _crop(levels: Array, cursors: Array, border: int, out: Array, slots: Array) -> None:
    _, height, width = levels.shape
    size = out.shape[1]
    cells, window = levels.ravel(), out.ravel()
    for slot in slots:
        left, top = cursors[slot, 0] - size // 2, cursors[slot, 1] - size // 2
        first_x = max(left, 0)
        length = min(left + size, width) - first_x
        fill_bytes(window, slot * size * size, border, size * size)
        for y in range(max(top, 0), min(top + size, height)):
            source = (slot * height + y) * width + first_x
            target = (slot * size + y - top) * size + first_x - left
            copy_bytes(cells, source, window, target, length)


class Crop(Encoder):
    def __init__(self, env: VectorEnv, options: Options) -> None:
        rules, parts = whole_map_parts(env, "crop")
        if "cursor" not in parts:
            name = type(rules.representation).__name__.lower()
            raise UserError(
                f"wrappers.crop needs a cursor, but env.representation={name} has none. "
                "Remove crop, or use narrow or turtle."
            )
        size = options.size or rules.problem.crop_size
        window = spaces.Box(0, len(rules.tiles) - 1, (size, size), np.uint8)
        super().__init__(env, window)
        del parts["map"]
        if "pinned" in parts:
            parts["pinned"] = spaces.Box(0, 1, (size, size), np.uint8)
        self.single_observation_space = spaces.Dict({**parts, "window": window})
        self._border = rules.border

    def encode(self, observations: Observations, slots: Array, out: Array) -> Observations:
        self.share(partial(_crop, observations["map"], observations["cursor"], self._border, out), slots)
        cropped = {key: rows for key, rows in observations.items() if key != "map"} | {"window": out}
        if "pinned" in observations:  # What lies outside the map cannot be changed either.
            cropped["pinned"] = np.zeros_like(out)
            _crop(observations["pinned"], observations["cursor"], 1, cropped["pinned"], slots)
        return cropped
