"""A row for each played episode."""

from collections import Counter
from collections.abc import Mapping, Sequence
from math import isnan
from pathlib import Path
from typing import Any, TypeAlias

from research.config.parse import Config
from research.core.contract import game_seed, slot_seeds
from research.core.errors import without_secrets
from research.playing.episodes import Episodes
from research.runs.names import game_name
from research.runs.settings import task_and_method
from research.system.files import write_text
from research.system.spreadsheets import csv_text

Row: TypeAlias = dict[str, Any]


def episode_rows(episodes: Episodes, config: Config, labels: Mapping[str, Any]) -> list[Row]:
    """Makes a row of plain values for each episode. Every row begins with the `labels`."""
    games = episodes.game_of_slot[episodes.slots].tolist()
    seeds = slot_seeds(episodes.seed, max(games) + 1)
    game = name_of_game(config)
    scores = {name: values.tolist() for name, values in episodes.scores.items()}
    scores["length"] = episodes.scores["length"].astype(int).tolist()
    rounds = Counter[int]()
    rows = []
    for number, slot in enumerate(episodes.slots.tolist()):
        task = episodes.tasks.get(number, {})
        row = {
            **labels,
            "episode": number,
            "seed": game_seed(seeds[games[number]]),
            "round": rounds[slot],
            "task": " ".join([game, *(f"{name}={value}" for name, value in task.items())]),
            **{f"task/{name}": value for name, value in task.items()},
            "cut_off": bool(episodes.cut_off[number]),
        }
        for name, values in scores.items():
            row[f"game_{name}" if name in row else name] = None if isnan(values[number]) else values[number]
        rounds[slot] += 1
        rows.append(row)
    return rows


def name_of_game(config: Config) -> str:
    """The name that reports give the game."""
    return without_secrets(game_name(task_and_method(config.values)[0]))


def rows_as_csv(rows: Sequence[Row]) -> str:
    """The rows as CSV. A cell stays empty where a row lacks its column."""
    columns = list(dict.fromkeys(name for row in rows for name in row))
    return csv_text([columns, *(map(row.get, columns) for row in rows)])


def write_rows(path: Path, rows: Sequence[Row]) -> None:
    write_text(path, rows_as_csv(rows))
