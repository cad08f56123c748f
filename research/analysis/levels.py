"""Writes generated levels as data, as files for editors, and as a picture."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from PIL import Image

from research.analysis.episodes import Episodes
from research.contract import Array
from research.media import save_sheet
from research.pcgrl.drawing import draw_level, draw_tileset
from research.pcgrl.level_files import FORMATS, TILESET_IMAGE
from research.pcgrl.rules import Rules
from research.runs.files import replacing

SHEET_PIXELS = 16_000_000
_CAPTIONED = {"path-length": "path", "sol-length": "moves"}


@dataclass(frozen=True)
class Level:
    start: Array
    map: Array
    stats: dict[str, int]
    success: bool
    playable: bool
    targets: dict[str, float]

    def as_json(self) -> str:
        record = {**vars(self), "start": self.start.tolist(), "map": self.map.tolist()}
        return json.dumps({key: value for key, value in record.items() if key != "targets" or value})

    def caption(self) -> str:
        words = [
            "success" if self.success and self.playable else "playable" if self.playable else "not playable"
        ]
        for name in dict.fromkeys([*self.targets, *(name for name in _CAPTIONED if name in self.stats)]):
            asked = f"/{self.targets[name]:.3g}" if name in self.targets else ""
            words.append(f"{_CAPTIONED.get(name, name)} {self.stats[name]}{asked}")
        return ", ".join(words)


def levels_of(rules: Rules, episodes: Episodes) -> Iterator[Level]:
    assert episodes.starts is not None and episodes.maps is not None
    scores, reported = episodes.scores, rules.reported
    controls = [name for name in rules.goals if f"{name}-target" in scores]
    for number in range(episodes.count):
        yield Level(
            start=episodes.starts[number].copy(),
            map=episodes.maps[number].copy(),
            stats={name: int(scores[name][number]) for name in dict.fromkeys([*reported, *controls])},
            success=bool(scores["success"][number]),
            playable=bool(scores["playable"][number]),
            targets={name: float(scores[f"{name}-target"][number]) for name in controls},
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
    paths = (rules.problem.solution(level.map) if solutions and level.playable else [] for level in shown)
    pictures = [draw_level(rules, level.map, path=path) for level, path in zip(shown, paths, strict=True)]
    save_sheet(
        pictures, [f"{number}. {level.caption()}" for number, level in enumerate(shown, start=1)], path
    )
    return len(shown)
