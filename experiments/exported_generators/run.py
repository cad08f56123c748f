"""Exports trained generators, lets each make 100 levels in Godot, and judges those by other code."""

import argparse
import json
from collections import deque
from collections.abc import Sequence
from importlib import import_module
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from experiments.own_games import measures
from experiments.trials import write_table
from research import Run, load_run
from research.backends.godot.project import find_godot
from research.exporting.gdscript.trial import answers_from_godot
from research.pcgrl.game.file import Game
from research.pcgrl.game.problem import GameProblem

LEVELS = 100
# Each call of Godot has a deadline.
SEEDS_IN_A_CALL = 20
FIRST_SEED = 1000
Cell = tuple[int, int]
Level = dict[str, Any]
EMPTY, SOLID, PLAYER, KEY, DOOR = range(5)


def made_in_godot(run: Run, count: int) -> tuple[list[Level], float]:
    """The levels, and the milliseconds of `new()`."""
    with TemporaryDirectory() as folder:
        script = run.export(Path(folder, "generator.gd"), target="gdscript_generator").read_text("utf-8")
    files = {"generator.gd": script, "check.gd": Path(__file__).with_name("measure.gd").read_text("utf-8")}
    seeds = list(range(FIRST_SEED, FIRST_SEED + count))
    levels = []
    for first in range(0, count, SEEDS_IN_A_CALL):
        asked = json.dumps(seeds[first : first + SEEDS_IN_A_CALL])
        answers = answers_from_godot(find_godot(None), files | {"questions.json": asked})
        levels += answers["levels"]
    return levels, answers["new"]


def reached(cells: set[Cell], start: Cell) -> set[Cell]:
    seen = {start}
    waiting = deque(seen)
    while waiting:
        x, y = waiting.popleft()
        new = {(x - 1, y), (x + 1, y), (x, y - 1), (x, y + 1)} & cells - seen
        seen |= new
        waiting += new
    return seen


def is_walkable(level: Level, *, is_zelda: bool) -> bool:
    """Whether the level is one region, and its route a walk. Zelda's leads by the key to the door."""
    if not level["map"]:
        return False
    tiles = {(x, y): tile for y, row in enumerate(level["map"]) for x, tile in enumerate(row)}
    floor = {cell for cell, tile in tiles.items() if tile not in (SOLID, DOOR)}
    route = [(x, y) for x, y in level["route"]]
    is_walk = all(abs(x - to_x) + abs(y - to_y) == 1 for (x, y), (to_x, to_y) in pairwise(route))
    if len(route) < 2 or not is_walk or reached(floor, route[0]) != floor:
        return False
    if not is_zelda:
        return floor.issuperset(route)
    passed = [tiles[cell] for cell in route]
    has_one_of_each = all(list(tiles.values()).count(tile) == 1 for tile in (PLAYER, KEY, DOOR))
    return (
        has_one_of_each
        and floor.issuperset(route[:-1])
        and passed[0] == PLAYER
        and KEY in passed
        and passed[-1] == DOOR
    )


def as_written(game: Game) -> dict[str, Any]:
    """A game as its file gives it, which is what the plain search reads."""
    tiles = {
        tile.name: {
            "sign": tile.sign,
            "role": tile.role.name.lower(),
            "opens": [game.palette[lock] for lock in tile.opens],
            "consumed": tile.consumed,
        }
        for tile in game.tiles
    }
    edges = {end: edge for end, edge in (("start", game.start_edge), ("exit", game.exit_edge)) if edge}
    view = "side" if game.side_view else "top"
    return {"view": view, "jump": game.arcs, "pits": game.pits, "tiles": tiles, **edges}


def judged_game(levels: Sequence[Level], own: Sequence[Any]) -> dict[str, Any]:
    """How many levels the tests' plain search can finish, and their style beside that of Python's `own`."""
    game = as_written(own[0].rules.problem.game)
    signs = [tile["sign"] for tile in game["tiles"].values()]

    def rows_of(level: Any) -> list[str]:
        return ["".join(signs[tile] for tile in row) for row in level]

    def distance(maps: Any) -> float:
        examples = own[0].rules.problem.game.examples.values()
        old, new = ([measures.terrain_of(game, rows_of(each)) for each in some] for some in (examples, maps))
        return round(measures.style_distance(old, new), 3)

    plain_search = import_module("tests.pcgrl.plain_search")
    made = [level for level in levels if level["map"]]
    routes = [[(x, y) for x, y in level["route"]] for level in made]
    searches = [plain_search.Level(game, rows_of(level["map"])) for level in made]
    return {
        "playable": sum(search.follows(route) for search, route in zip(searches, routes, strict=True)),
        "style distance": distance([level["map"] for level in made]),
        "style distance in Python": distance([level.map for level in own]),
    }


def row_of(path: Path, count: int) -> dict[str, Any]:
    run = load_run(path)
    levels, making = made_in_godot(run, count)
    own = run.generate(count, seed=FIRST_SEED)
    rules = own[0].rules
    if isinstance(rules.problem, GameProblem):
        judged = judged_game(levels, own)
    else:
        judged = {"playable": sum(is_walkable(level, is_zelda="door" in rules.tiles) for level in levels)}
    times = [level["milliseconds"] for level in levels]
    slices, waits = np.concatenate([level["slices"] for level in levels]).T
    return {
        "run": path.name,
        "training steps": run.summary["steps"],
        "size": f"{rules.width}x{rules.height}",
        "levels": count,
        "playable": judged["playable"],
        "different": len({json.dumps(level["map"]) for level in levels if level["map"]}),
        "same in slices": sum(level["same in slices"] for level in levels),
        "median ms": round(float(np.median(times))),
        "longest ms": round(max(times)),
        "median ms in slices": round(float(np.median([np.sum(level["slices"], 0)[0] for level in levels]))),
        "slices": len(slices),
        "slices over 5 ms": int((slices > 5).sum()),
        "longest slice ms": round(float(slices.max()), 2),
        "slices over 5 ms without waits": int((slices - waits > 5).sum()),
        "longest slice ms without waits": round(float((slices - waits).max()), 2),
        "new() ms": round(making),
        "style distance": judged.get("style distance", ""),
        "style distance in Python": judged.get("style distance in Python", ""),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="+", type=Path)
    parser.add_argument("--levels", type=int, default=LEVELS)
    parser.add_argument("--out", type=Path, default=Path("results.csv"))
    options = parser.parse_args()
    rows = [row_of(path, options.levels) for path in options.runs]
    write_table(options.out, rows)


if __name__ == "__main__":
    main()
