"""Turns the map, or the window cropped from it, into an image with one channel for each tile."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from gymnasium import spaces
from gymnasium.vector import VectorEnv

from research.compute.kernels import kernel
from research.core.contract import WrapperOptions
from research.core.options import option
from research.core.rows import Array, Observations
from research.pcgrl.representations import Cellular
from research.wrappers.pcgrl import path_features
from research.wrappers.pcgrl.encoder import Encoder, every_cell, level_parts, whole_map_parts


@dataclass(frozen=True)
class Options(WrapperOptions):
    split_binary: bool = option(
        "Give a two-tile map two channels instead of its tile id; cellular always does"
    )
    paths: bool = option("Add channels for how each cell lies to the regions, the walls and the longest path")

    def wrap(self, env: VectorEnv) -> VectorEnv:
        return OneHot(env, self)


@kernel
def _copy_codes(cells: Array, codes: Array, out: Array, slots: Array) -> None:
    """Writes the row of `codes` for each cell's tile."""
    words = codes.shape[1]
    for slot in slots:
        for cell in range(cells.shape[1]):
            for word in range(words):
                out[slot, cell * words + word] = codes[cells[slot, cell], word]


@kernel
def _set_bytes(cells: Array, out: Array, slots: Array) -> None:
    """Writes one-hot codes that fill one little-endian word, which vector instructions make by shifting."""
    for slot in slots:
        for cell in range(cells.shape[1]):
            out[slot, cell] = 1 << (8 * cells[slot, cell])


class OneHot(Encoder):
    """Makes an image whose channels are the path features, whether a cell is pinned, and the tiles."""

    def __init__(self, env: VectorEnv, options: Options) -> None:
        rules, parts = (whole_map_parts if options.paths else level_parts)(env, "one_hot")
        self._key = "window" if "window" in parts else "map"
        cells, n_tiles = parts[self._key].shape or (), len(rules.tiles)
        split = options.split_binary or isinstance(rules.representation, Cellular)
        self.channels = 1 if n_tiles == 2 and not split else n_tiles
        self._codes = np.eye(n_tiles, dtype=np.uint8)
        self.leading = int(rules.show_pins)
        self.paths = None
        space: spaces.Box = spaces.Box(0, 1, (*cells, self.leading + self.channels), np.uint8)
        if options.paths:
            self.paths = path_features.PathFeatures(env.num_envs, rules.width, rules.height, rules.passable)
            self._places = every_cell(env.num_envs, rules)
            self.leading += len(path_features.NAMES)
            space = spaces.Box(0, path_features.LARGEST, (*cells, self.leading + self.channels), np.float32)
        super().__init__(env, space)
        self._declare_last_channels_as_tile(self.channels)

    def encode(self, observations: Observations, slots: Array, out: Array) -> Observations:
        tiles = observations[self._key]
        if not self.leading:
            return self._tile_channels(tiles, slots, out)
        out[slots] = 0
        if self.paths is not None:
            rows = out.reshape(self.num_envs, -1, out.shape[-1])
            self.share(partial(self.paths.describe, tiles, self._places, out=rows, at=0), slots)
        if "pinned" in observations:
            out[slots, ..., self.leading - 1] = observations["pinned"][slots]
        channels = self._tile_channels(tiles, slots, np.empty((*tiles.shape, self.channels), np.uint8))
        out[slots, ..., self.leading :] = channels[slots]
        return out

    def _tile_channels(self, tiles: Array, slots: Array, out: Array) -> Array:
        if self.channels == 1:
            return tiles[..., None]
        cells, rows = tiles.reshape(self.num_envs, -1), out.reshape(self.num_envs, -1)
        if self.channels in (2, 4, 8):
            self.share(partial(_set_bytes, cells, rows.view(f"<u{self.channels}")), slots)
        else:
            self.share(partial(_copy_codes, cells, self._codes, rows), slots)
        return out
