"""Writes generated levels as data and as a picture."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from research.analysis.episodes import Episodes
from research.media import save_sheet
from research.pcgrl.drawing import draw_level
from research.pcgrl.rules import Rules
from research.runs.files import replacing

SHEET_PIXELS = 16_000_000


def level_records(rules: Rules, episodes: Episodes) -> Iterator[dict[str, Any]]:
    assert episodes.starts is not None and episodes.maps is not None
    for number, (start, level) in enumerate(zip(episodes.starts, episodes.maps, strict=True)):
        yield {
            "start": start.tolist(),
            "map": level.tolist(),
            "stats": {name: int(episodes.scores[name][number]) for name in rules.goals},
            "success": bool(episodes.scores["success"][number]),
            "playable": bool(episodes.scores["playable"][number]),
        }


def save_levels(rules: Rules, episodes: Episodes, path: Path) -> None:
    with replacing(path) as file:
        for record in level_records(rules, episodes):
            file.write(json.dumps(record).encode() + b"\n")


def save_level_sheet(rules: Rules, episodes: Episodes, path: Path, most: int) -> int:
    """Draws the first levels, whatever their outcome, and returns how many fitted."""
    assert episodes.maps is not None
    height, width, _ = draw_level(rules, episodes.maps[0]).shape
    shown = min(most, episodes.count, SHEET_PIXELS // (height * width))
    captions = [_caption(episodes, number) for number in range(shown)]
    save_sheet([draw_level(rules, level) for level in episodes.maps[:shown]], captions, path)
    return shown


def _caption(episodes: Episodes, number: int) -> str:
    words = ["playable" if episodes.scores["playable"][number] else "not playable"]
    if episodes.scores["success"][number]:
        words.append("success")
    if "path-length" in episodes.scores:
        words.append(f"path length {episodes.scores['path-length'][number]:.0f}")
    return f"{number + 1}. {', '.join(words)}"
