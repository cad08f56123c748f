"""Writes generated levels as data, as files for editors, and as a picture."""

import io
import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from PIL import Image

from research.evaluation.episodes import Episodes
from research.media import save_sheet
from research.pcgrl.drawing import draw_level, draw_tileset
from research.pcgrl.level_files import FORMATS, TILESET_IMAGE
from research.pcgrl.rules import Rules
from research.rows import Array
from research.runs.files import replacing
from research.traits import Range, ends_of

SHEET_PIXELS = 16_000_000
_CAPTIONED = {"path-length": "path", "sol-length": "moves"}


@dataclass(frozen=True, eq=False)
class Level:
    """`start` and `map` are rows of tile ids: the map that its episode began with, and the finished one."""

    start: Array
    map: Array
    stats: dict[str, int]
    success: bool
    playable: bool
    targets: dict[str, float | Range]
    rules: Rules = field(repr=False)

    @property
    def tiles(self) -> tuple[str, ...]:
        """The tiles' names, by id."""
        return self.rules.tiles

    def picture(self, *, solution: bool = True) -> Array:
        """Rows of RGB pixels."""
        path = self.rules.problem.solution(self.map) if solution and self.playable else []
        return draw_level(self.rules, self.map, path=path)

    def _repr_png_(self) -> bytes:
        """How a notebook shows it."""
        file = io.BytesIO()
        Image.fromarray(self.picture()).save(file, "png")
        return file.getvalue()

    def as_json(self) -> str:
        record = {**vars(self), "start": self.start.tolist(), "map": self.map.tolist()}
        del record["rules"]
        if not self.targets:
            del record["targets"]
        return json.dumps(record)

    def caption(self) -> str:
        words = [
            "success" if self.success and self.playable else "playable" if self.playable else "not playable"
        ]
        for name in dict.fromkeys([*self.targets, *(name for name in _CAPTIONED if name in self.stats)]):
            ends = dict.fromkeys(ends_of(self.targets[name])) if name in self.targets else {}
            asked = "/" + "-".join(f"{end:.3g}" for end in ends) if ends else ""
            words.append(f"{_CAPTIONED.get(name, name)} {self.stats[name]}{asked}")
        return ", ".join(words)


class Levels(list[Level]):
    """The levels that were kept, and the number of episodes that were played for them."""

    attempts = 0


def levels_of(rules: Rules, episodes: Episodes) -> Iterator[Level]:
    scores, reported = episodes.scores, rules.reported
    controls = [name for name in rules.goals if f"{name}-target" in scores]
    for number in range(episodes.count):
        yield Level(
            start=episodes.first_info["map"][number].copy(),
            map=episodes.last_info["map"][number].copy(),
            stats={name: int(scores[name][number]) for name in dict.fromkeys([*reported, *controls])},
            success=bool(scores["success"][number]),
            playable=bool(scores["playable"][number]),
            targets={name: float(scores[f"{name}-target"][number]) for name in controls},
            rules=rules,
        )


def save_records(levels: Iterable[Level], path: Path) -> None:
    with replacing(path) as file:
        file.writelines(f"{level.as_json()}\n".encode() for level in levels)


def save_level_files(rules: Rules, levels: Sequence[Level], format_name: str, folder: Path) -> None:
    suffix, as_text = FORMATS[format_name]
    folder.mkdir()
    for number, level in enumerate(levels, start=1):
        path = folder / f"level-{number:0{len(str(len(levels)))}}{suffix}"
        path.write_text(as_text(level.map, rules.tiles), "utf-8")
    if format_name == "tiled":
        Image.fromarray(draw_tileset(rules)).save(folder / TILESET_IMAGE)


def save_level_sheet(rules: Rules, levels: Sequence[Level], path: Path, *, solutions: bool = True) -> int:
    """Draws as many of the levels as fit on a sheet, and returns their number."""
    height, width, _ = draw_level(rules, levels[0].map).shape
    shown = levels[: max(1, SHEET_PIXELS // (height * width))]
    pictures = (level.picture(solution=solutions) for level in shown)
    save_sheet(
        pictures, [f"{number}. {level.caption()}" for number, level in enumerate(shown, start=1)], path
    )
    return len(shown)
