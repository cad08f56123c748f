"""Trains a generator to work around a designer: on pinned tiles, and in rooms of other sizes and shapes."""

from dataclasses import dataclass

import numpy as np
from gymnasium.vector import VectorEnv

from research.compute.kernels import kernel
from research.compute.random_generators import below, uniform
from research.core.contract import ResetResult, State, Wrapper, WrapperOptions
from research.core.options import Fraction, option
from research.core.reset_options import reset_slots, with_defaults
from research.core.rows import Array, Info
from research.pcgrl.rules import FREE, rules_of
from research.wrappers.curriculum.task_box import EpisodeDraws


@dataclass(frozen=True)
class Options(WrapperOptions):
    share: Fraction = option("The share of episodes that have pins")
    unique_tiles: Fraction = option("In those, the chance that the player, the door and so on is each pinned")
    cells: Fraction = option("The largest share of the other cells that are pinned as floor or as wall")
    outlines: Fraction = option("The chance of a smaller room, which pinned walls surround")
    shortest_side: Fraction = option("The least that such a room has of the map's width and of its height")
    evaluate: bool = option("Keep the pins in evaluation and generation")

    def wrap(self, env: VectorEnv) -> VectorEnv:
        return RandomPins(env, self)


@kernel
def _draw_outline(pins: Array, shortest_side: float, wall: int, generators: Array, slot: int) -> None:
    """Pins walls around a free rectangle, which half of the time lacks a corner."""
    map_height, map_width = pins.shape
    width = map_width - below(generators, slot, int((1 - shortest_side) * (map_width - 1)) + 1)
    height = map_height - below(generators, slot, int((1 - shortest_side) * (map_height - 1)) + 1)
    left = below(generators, slot, map_width - width + 1)
    top = below(generators, slot, map_height - height + 1)
    pins[:] = wall
    room = pins[top : top + height, left : left + width]
    room[:] = FREE
    if uniform(generators, slot) < 0.5:
        cut_width, cut_height = (
            below(generators, slot, width // 2 + 1),
            below(generators, slot, height // 2 + 1),
        )
        cut_left = below(generators, slot, 2) * (width - cut_width)
        cut_top = below(generators, slot, 2) * (height - cut_height)
        room[cut_top : cut_top + cut_height, cut_left : cut_left + cut_width] = wall


@kernel
def _pin_somewhere(pins: Array, tile: int, generators: Array, slot: int) -> None:
    free = np.flatnonzero(pins == FREE)
    if len(free):
        pins.flat[free[below(generators, slot, len(free))]] = tile


@kernel
def _draw_pins(
    all_pins: Array,
    slots: Array,
    chances: tuple[float, float, float, float, float],
    tiles: tuple[Array, int, int],
    generators: Array,
) -> None:
    share, unique_chance, most_cells, outline_chance, shortest_side = chances
    unique_tiles, floor, wall = tiles
    for slot in slots:
        pins = all_pins[slot]
        pins[:] = FREE
        if uniform(generators, slot) >= share:
            continue
        if uniform(generators, slot) < outline_chance:
            _draw_outline(pins, shortest_side, wall, generators, slot)
        for tile in unique_tiles:
            if uniform(generators, slot) < unique_chance:
                _pin_somewhere(pins, tile, generators, slot)
        cell_chance = most_cells * uniform(generators, slot)
        for cell in range(pins.size):
            if pins.flat[cell] == FREE and uniform(generators, slot) < cell_chance:
                pins.flat[cell] = wall if uniform(generators, slot) < 0.5 else floor


class RandomPins(Wrapper):
    learns = False

    def __init__(self, env: VectorEnv, options: Options) -> None:
        super().__init__(env)
        rules = rules_of(env, "wrappers.random_pins")
        self._evaluates = options.evaluate
        self._chances = (
            options.share,
            options.unique_tiles,
            options.cells,
            options.outlines,
            options.shortest_side,
        )
        self._tiles = (rules.tile_ids(rules.problem.unique_tiles), rules.floor, rules.wall)
        self._pins = np.full((self.num_envs, rules.height, rules.width), FREE, np.int8)
        self._draws = EpisodeDraws(self.num_envs, stream=1)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> ResetResult:
        slots = reset_slots(options, self.num_envs)
        self._draws.begin_episodes(slots, seed)
        _draw_pins(self._pins, slots, self._chances, self._tiles, self._draws.generators)
        has_pins = np.zeros(self.num_envs, bool)
        has_pins[slots] = (self._pins[slots] != FREE).any(axis=(1, 2))
        drawn = {"pins": self._pins, "_pins": has_pins}
        return self.env.reset(seed=seed, options=with_defaults(options, drawn))

    def for_evaluation(self) -> VectorEnv:
        return self if self._evaluates else self.env

    def get_state(self) -> State:
        return self._draws.get_state()

    def set_state(self, state: State) -> None:
        self._draws.set_state(state)
