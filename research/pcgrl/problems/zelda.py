"""A dungeon room: the player fetches a key and carries it to the door, past a few enemies."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field

from research.compute.kernels import kernel
from research.core.options import Whole
from research.core.rows import Array
from research.pcgrl.likeness import Signature, route_signature
from research.pcgrl.measures import count, count_regions, distance, moves_from, shortest_path, store, tile_set
from research.pcgrl.problem import (
    ForkDefaults,
    Goal,
    Problem,
    Verdict,
    at_least,
    between,
    exactly,
    maximise,
    zigzag_length,
)
from research.pcgrl.verdicts import cells_in, finishable, miscounted, out_of_reach, pockets_of

ENEMY_DISTANCE = 5


EMPTY, SOLID, PLAYER, KEY, DOOR = (tile_set(tile) for tile in range(5))
ENEMIES = tile_set(5, 6, 7)
OPEN = EMPTY | PLAYER | KEY | ENEMIES


@kernel
def measure(level: Array, stats: Array, work: Array) -> bool:
    players = count(level, PLAYER)
    keys = count(level, KEY)
    doors = count(level, DOOR)
    enemies = count(level, ENEMIES)
    regions = count_regions(level, OPEN, work)
    nearest_enemy = 0
    path_length = 0
    playable = False
    if players == 1 and regions == 1:
        if enemies > 0:
            nearest_enemy = distance(level, PLAYER, ENEMIES, OPEN & ~KEY, work)
            if nearest_enemy < 0:
                nearest_enemy = level.size
        if keys == 1 and doors == 1:
            key_to_door = distance(level, KEY, DOOR, OPEN | DOOR, work)
            # As in the reference, a door that cannot be reached adds its -1.
            path_length = distance(level, PLAYER, KEY, OPEN, work) + key_to_door
            playable = key_to_door > 0
    store(stats, (players, keys, doors, enemies, regions, nearest_enemy, path_length))
    return playable


@dataclass(frozen=True)
class Room(Problem):
    """What zelda and zelda_ctrl share."""

    tiles: ClassVar = {
        "empty": 0.58,
        "solid": 0.3,
        "player": 0.02,
        "key": 0.02,
        "door": 0.02,
        "bat": 0.02,
        "scorpion": 0.02,
        "spider": 0.02,
    }
    obstacles = ("solid", "door")
    landmarks = ("player", "key", "door")
    unique_tiles = ("player", "key", "door")
    least_distance = 0.3
    moves = "walk"
    # The tiles that the way to the nearest enemy may cross.
    toward_enemies: ClassVar = OPEN

    def bounds(self, width: int, height: int) -> dict[str, tuple[float, float]]:
        return dict.fromkeys(("player", "key", "door", "enemies"), (0, width * height - 2)) | {
            "regions": (0, width * height / 2),
            "nearest-enemy": (0, (width + 3) // 2 * height),
            "path-length": (0, 2 * zigzag_length(width, height) - 1),
        }

    def solution(self, level: Array) -> list[tuple[int, int]]:
        player, key, door = (int((level == tile).argmax()) for tile in (2, 3, 4))
        return shortest_path(level, OPEN, player, key) + shortest_path(level, OPEN | DOOR, key, door)[1:]

    def verdict(self, level: Array, playable: bool) -> Verdict:
        if fault := miscounted(self, level):
            return fault
        player, key, door = (level == self.palette.index(name) for name in self.landmarks)
        start = cells_in(player)[0]
        pockets = pockets_of(level, OPEN, start)
        if pockets[key].any():
            return out_of_reach(self, level, "key")
        if pockets_of(level, OPEN | DOOR, start)[door].any():
            return out_of_reach(self, level, "door")
        return finishable(self.solution(level), pockets, is_shortest=True)

    def meanings(self) -> dict[str, str]:
        around_key = "" if self.toward_enemies & KEY else ", around the key"
        return super().meanings() | {
            "enemies": "How many bats, scorpions and spiders there are.",
            "regions": "How many separate areas the walls and the door leave.",
            "nearest-enemy": f"The fewest moves from the player to an enemy{around_key}.",
            "path-length": "The fewest moves from the player to the key, and on to the door.",
        }

    def shown(self, level: Array, stats: Mapping[str, int], verdict: Verdict) -> dict[str, int | None]:
        to_enemies = np.zeros(0, int)
        if stats["player"] == 1:
            moves = moves_from(level, self.toward_enemies, cells_in(level == self.palette.index("player"))[0])
            to_enemies = moves[(moves > 0) & ((ENEMIES >> level.astype(np.int64)) & 1 == 1)]
        return {
            **stats,
            "nearest-enemy": int(to_enemies.min()) if to_enemies.size else None,
            "path-length": len(verdict.route) - 1 if verdict.playable else None,
        }

    def signature(self, level: Array) -> Signature:
        """The way to the key, as the letters of its coordinates. That is how the PCG Benchmark compares."""
        player, key = (int((level == tile).argmax()) for tile in (2, 3))
        way = route_signature(shortest_path(level, OPEN, key, player)[::-1], level.shape[1], level.shape[0])
        return "".join(f"{x},{y}|" for x, y in zip(way[::2], way[1::2], strict=True)).encode()


@dataclass(frozen=True)
class Zelda(Room):
    max_enemies: Annotated[Whole, Field(ge=2)] = 5
    target_enemy_dist: Whole = 4
    target_path: Whole = 16

    size = (11, 7)
    crop_size = 22
    toward_enemies: ClassVar = OPEN & ~KEY
    measure = staticmethod(measure)

    def goals(self) -> dict[str, Goal]:
        return {
            "player": exactly(1, weight=3),
            "key": exactly(1, weight=3),
            "door": exactly(1, weight=3),
            "enemies": between(2, self.max_enemies, weight=1),
            "regions": exactly(1, weight=5),
            "nearest-enemy": at_least(self.target_enemy_dist, weight=2),
            "path-length": maximise(weight=1),
        }

    def success(self, stats: Mapping[str, Array], start: Mapping[str, Array]) -> Array:
        return (stats["nearest-enemy"] >= self.target_enemy_dist) & (stats["path-length"] >= self.target_path)


@kernel
def _measure_ctrl(level: Array, stats: Array, work: Array) -> bool:
    """Measures as control-pcgrl does, whose distances count as soon as there is one player."""
    players = count(level, PLAYER)
    keys = count(level, KEY)
    doors = count(level, DOOR)
    enemies = count(level, ENEMIES)
    regions = count_regions(level, OPEN, work)
    nearest_enemy = 0
    path_length = 0
    playable = False
    if players == 1:
        nearest_enemy = max(0, distance(level, PLAYER, ENEMIES, OPEN, work))
        if keys == 1 and doors == 1:
            key_to_door = distance(level, KEY, DOOR, OPEN | DOOR, work)
            path_length = distance(level, PLAYER, KEY, OPEN, work) + key_to_door
            playable = regions == 1 and key_to_door > 0
    store(stats, (players, keys, doors, enemies, regions, nearest_enemy, path_length))
    return playable


@dataclass(frozen=True)
class ZeldaCtrl(ForkDefaults, Room):
    """control-pcgrl's dungeon room."""

    size = (16, 16)
    crop_size = 32
    grids = (("nearest-enemy",), ("path-length",), ("nearest-enemy", "path-length"))
    grid_starts: ClassVar = {"path-length": 3}
    measure = staticmethod(_measure_ctrl)

    def goals(self) -> dict[str, Goal]:
        return {
            "player": exactly(1, weight=3),
            "key": exactly(1, weight=3),
            "door": exactly(1, weight=3),
            "enemies": between(2, 4, weight=1),
            "regions": exactly(1, weight=5),
            "nearest-enemy": at_least(ENEMY_DISTANCE, weight=1),
            "path-length": maximise(weight=1),
        }

    def targets(self, width: int, height: int) -> dict[str, Goal]:
        farthest = max(ENEMY_DISTANCE, self.bounds(width, height)["nearest-enemy"][1] - 1)
        return super().targets(width, height) | {"nearest-enemy": between(ENEMY_DISTANCE, farthest, weight=1)}
