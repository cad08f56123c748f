"""control-pcgrl's dungeon room. Its distances count as soon as there is one player."""

from dataclasses import dataclass
from typing import ClassVar

from research.kernels import kernel
from research.pcgrl.measures import count, count_regions, distance, store
from research.pcgrl.problem import ForkDefaults, Goal, at_least, between, exactly, maximise
from research.pcgrl.problems.zelda import DOOR, ENEMIES, KEY, OPEN, PLAYER, Room
from research.rows import Array

ENEMY_DISTANCE = 5


@kernel
def measure(level: Array, stats: Array, work: Array) -> bool:
    players, keys, doors = count(level, PLAYER), count(level, KEY), count(level, DOOR)
    enemies, regions = count(level, ENEMIES), count_regions(level, OPEN, work)
    nearest_enemy, path_length, playable = 0, 0, False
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
    size = (16, 16)
    crop_size = 32
    grids = (("nearest-enemy",), ("path-length",), ("nearest-enemy", "path-length"))
    grid_starts: ClassVar = {"path-length": 3}
    measure = staticmethod(measure)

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
