"""The four measured games, as game files. Their examples are read from the folders that are given."""

import json
from pathlib import Path
from typing import Any

import yaml

import research.games

Game = dict[str, Any]


def tiles(**signs_and_roles: str) -> dict[str, dict[str, str]]:
    """Each value is a sign, and then the role if the tile has one."""
    return {
        name: dict(zip(("sign", "role"), text.split(), strict=False))
        for name, text in signs_and_roles.items()
    }


def platformer(rooms: Path) -> Game:
    return {
        "view": "side",
        "jump": {"height": 3, "width": 4},
        "tiles": tiles(
            air=".",
            rock="# wall",
            ladder="l ladder",
            spikes="^ hazard",
            coin="c item",
            hero="@ start",
            flag="e exit",
        ),
        "examples": sorted(map(str, rooms.glob("*.txt"))),
    }


def lode_runner(corpus: Path) -> Game:
    """Nobody digs, and the guards do not move."""
    return {
        "view": "side",
        "tiles": tiles(
            air=".",
            brick="b wall",
            concrete="B wall",
            ladder="# ladder",
            rope="- rope",
            gold="G item",
            guard="E",
            runner="M start",
        ),
        "examples": [str(corpus / f"Lode Runner/Processed/Level {number}.txt") for number in range(1, 6)],
    }


def mario(corpus: Path) -> Game:
    """As for the corpus's path finder, enemies and coins do not matter to the route."""
    return {
        "view": "side",
        "pits": True,
        "start": "left",
        "exit": "right",
        "jump": json.loads((corpus / "PlatformerPathfinding/SMB.json").read_text())["jumps"],
        "tiles": tiles(
            sky="-",
            ground="X wall",
            brick="S wall",
            prize="? wall",
            block="Q wall",
            pipe_top_left="< wall",
            pipe_top_right="> wall",
            pipe_left="[ wall",
            pipe_right="] wall",
            cannon="B wall",
            cannon_base="b wall",
            enemy="E",
            coin="o",
        ),
        "examples": sorted(map(str, (corpus / "Super Mario Bros/Processed").glob("*.txt"))),
    }


def dungeon() -> Game:
    folder = Path(research.games.__file__).parent / "dungeon"
    game = yaml.safe_load((folder / "game.yaml").read_text(encoding="utf-8"))
    return game | {"examples": sorted(map(str, (folder / "examples").glob("*.txt")))}


def all_games(corpus: Path, rooms: Path) -> dict[str, Game]:
    return {
        "platformer": platformer(rooms.absolute()),
        "lode_runner": lode_runner(corpus.absolute()),
        "mario": mario(corpus.absolute()),
        "dungeon": dungeon(),
    }


def write_game(game: Game, path: Path) -> None:
    path.write_text(yaml.safe_dump(game, sort_keys=False), encoding="utf-8")
