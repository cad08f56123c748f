"""Judges of playability that share no code with the generator or its kernels."""

import sys
from collections.abc import Callable, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any, TypeAlias

from experiments.own_games.games import Game

Route: TypeAlias = Sequence[tuple[int, int]]
# Takes a level's rows of signs, and the route that the generator claims.
Judge: TypeAlias = Callable[[Sequence[str], Route], bool]


def plain_judge(game: Game) -> Judge:
    """The tests' plain search plays the route move by move, and then looks for one around each lock."""
    plain_search = import_module("tests.pcgrl.plain_search")

    def passes(rows: Sequence[str], route: Route) -> bool:
        level = plain_search.Level(game, rows)
        is_won = bool(route) and level.follows(route)
        return is_won and not any(level.can_win(barred=lock) for lock in level.cells("lock"))

    return passes


def corpus_judge(game: Game, corpus: Path) -> Judge:
    """The corpus's path finder, which drops in at the top left and has to reach the last column."""
    folder = corpus / "PlatformerPathfinding"
    sys.path.append(str(folder))
    # Only its command line, at the end, is Python 2.
    source = (folder / "test_level.py").read_text().partition("if __name__")[0]
    finder: dict[str, Any] = {}
    exec(source, finder)
    solids = [tile["sign"] for tile in game["tiles"].values() if tile.get("role") == "wall"]
    return lambda rows, route: bool(finder["findPaths"](0, solids, game["jump"], rows))
