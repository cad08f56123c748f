"""Levels as Godot scenes, with each sort of `TileSet`."""

import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from research import UserError
from research.generation.files import art_of, scenes_of
from research.pcgrl.art import Art
from research.pcgrl.level_files import read_document
from research.pcgrl.level_files.formats import Named, files_of
from research.pcgrl.rules import make_rules
from tests.harness import DEADLINE_SECONDS

RULES = make_rules("example:platformer", "narrow")
OPEN = """
..........
==........
.....o....
@......F..
##########
"""
WALLED = """
..........
==..#.....
....#o....
@...#..F..
##########
"""
# The ground is a terrain of two tiles, of which the second joins the one above. The plank has custom data.
TILE_SET = """[gd_resource type="TileSet" load_steps=3 format=3 uid="uid://c7k2m0xq1v3ab"]

[ext_resource type="Texture2D" path="res://art/sheet.png" id="1_a"]

[sub_resource type="TileSetAtlasSource" id="TileSetAtlasSource_b"]
texture = ExtResource("1_a")
0:0/0 = 0
0:0/0/terrain_set = 0
0:0/0/terrain = 0
0:0/0/physics_layer_0/polygon_0/points = PackedVector2Array(-8, -8, 8, -8, 8, 8, -8, 8)
1:0/0 = 0
1:0/0/terrain_set = 0
1:0/0/terrain = 0
1:0/0/physics_layer_0/polygon_0/points = PackedVector2Array(-8, -8, 8, -8, 8, 8, -8, 8)
1:0/0/terrains_peering_bit/top_side = 0
2:0/0 = 0
2:0/0/custom_data_0 = "ladder"
2:0/1 = 1
2:0/1/custom_data_0 = "Plank"
2:0/1/physics_layer_0/polygon_0/points = PackedVector2Array(-8, -8, 8, -8, 8, 0, -8, 0)
2:0/1/physics_layer_0/polygon_0/one_way = true
3:0/0 = 0
3:0/0/custom_data_0 = "spikes"

[resource]
physics_layer_0/collision_layer = 1
terrain_set_0/mode = 2
terrain_set_0/terrain_0/name = "Ground"
terrain_set_0/terrain_0/color = Color(0.5, 0.3, 0.25, 1)
custom_data_layer_0/name = "name"
custom_data_layer_0/type = 4
sources/3 = SubResource("TileSetAtlasSource_b")
"""


def level_of(text):
    return np.array([[RULES.tiles.signs.index(sign) for sign in row] for row in text.split()])


@pytest.fixture
def project():
    Path("game/art").mkdir(parents=True)
    Path("game/project.godot").write_text("config_version=5\n")
    Image.new("RGB", (128, 16), "red").save("game/art/sheet.png")
    Path("game/art/mine.tres").write_text(TILE_SET, newline="\r\n")
    Path("game/coin.tscn").write_text('[gd_scene format=3]\n\n[node name="Coin" type="Area2D"]\n')


def export(folder, levels, art, document=None, scenes=None):
    named = [Named(stem, level, document) for stem, level in levels.items()]
    for name, content in files_of(named, "godot", art, scenes or {}):
        Path("game", folder).mkdir(exist_ok=True, parents=True)
        Path("game", folder, name).write_bytes(content)
    return [f"res://{folder}/{stem}.tscn" for stem in levels]


def tiled_map(has_wall_tiles):
    """The open room, whose plank collides only in its lower half. Its ground is tiles or a rectangle.

    Neither the ladder's shape nor the walls of an ignored backdrop may stop a body.
    """
    tiles = [{"id": tile, "type": name} for tile, name in enumerate(RULES.tiles) if name != "sky"]
    tiles[1]["objectgroup"] = {"objects": [{"x": 0, "y": 8, "width": 16, "height": 8}]}
    ladder = next(tile for tile in tiles if tile["type"] == "ladder")
    ladder["objectgroup"] = {"objects": [{"width": 16, "height": 16}]}
    tileset = {
        "firstgid": 1,
        "image": "game/art/sheet.png",
        "tilewidth": 16,
        "tileheight": 16,
        "tiles": tiles,
    }
    level = level_of(OPEN)
    gids = np.where(np.isin(level, [0, 7] if has_wall_tiles else [0, 1, 7]), 0, level + 1)
    things = [{"id": 1, "gid": 8, "x": 112, "y": 64, "properties": [{"name": "leads to", "value": "höhle"}]}]
    things += [] if has_wall_tiles else [{"id": 2, "type": "ground", "y": 64, "width": 160, "height": 16}]
    layers = [
        {"type": "tilelayer", "name": "a/b", "data": [1] * level.size},
        {"type": "tilelayer", "name": "backdrop", "data": [2] * level.size},
        {"type": "tilelayer", "name": "level", "data": gids.ravel().tolist()},
        {"type": "objectgroup", "name": "Things", "objects": [*things, {"id": 3, "gid": 1, "x": 5, "y": 20}]},
    ]
    size = {"width": 10, "height": 5, "tilewidth": 16, "tileheight": 16}
    Path("a.tmj").write_text(json.dumps(size | {"tilesets": [tileset], "layers": layers}))
    return read_document(Path("a.tmj"), art_of(RULES, None), ignore_layers=["backdrop"])


def test_a_body_walks_to_the_exit_in_godot_and_walls_stop_it(project, godot):
    rooms = {"open": level_of(OPEN), "walled": level_of(WALLED)}
    with_ladder = rooms | {"open": rooms["open"].copy()}
    with_ladder["open"][3, 3] = RULES.tiles.index("ladder")
    ours = art_of(RULES, None)
    scenes = scenes_of(RULES, {"Coin": "game/coin.tscn"})
    paths = {
        "ours": export("deep/ours", rooms, ours, scenes=scenes),
        "theirs": export("theirs", rooms, art_of(RULES, "game/art/mine.tres")),
        "tiled": export("tiled", with_ladder, ours, tiled_map(has_wall_tiles=True)),
        "rectangles": export("rectangles", rooms, ours, tiled_map(has_wall_tiles=False)),
    }
    names = ("tür", "鍵", "🗝", 'say "hi"', "a\\b", "two\nlines", "a/b.c", "a_b_c")
    paths["names"] = export("names", {"row": np.arange(len(names))[None]}, Art(names))
    Path("game/rooms.json").write_text(json.dumps([path for some in paths.values() for path in some]))
    shutil.copy(Path(__file__).parent / "walk_rooms.gd", "game")
    for arguments in (["--import"], ["--fixed-fps", "60", "--script", "res://walk_rooms.gd"]):
        command = [godot, "--headless", "--path", "game", *arguments]
        done = subprocess.run(command, capture_output=True, text=True, timeout=DEADLINE_SECONDS, check=True)
    assert "ERROR" not in done.stderr, done.stderr
    by_path = json.loads(Path("game/reports.json").read_text("utf-8"))
    reports = {name: [by_path[path] for path in some] for name, some in paths.items()}

    (row,) = reports.pop("names")
    assert (row["cells"][0][2], *(thing[2] for thing in row["things"] if thing[4])) == names
    for name, (free, walled) in reports.items():
        plank = 1.5 if name in ("tiled", "rectangles") else 1
        assert [free["stands"][1], free["lands"][1]] == pytest.approx([4, plank], abs=0.02), name
        assert [*free["stops"], *walled["stops"]] == pytest.approx([10, 4, 4, 4], abs=0.02), name
        assert (free["at_flag"], walled["at_flag"]) == (True, False), name

    _, walled = reports["ours"]
    walls = {(x, y): joins for x, y, name, joins in walled["cells"] if name == "ground"}
    assert {
        (x - 1, y - 1) for y, x in np.argwhere(np.pad(rooms["walled"], 1, constant_values=1) == 1)
    } == walls.keys()
    for (x, y), joins in walls.items():
        if 0 <= x < 10 and 0 <= y < 5:
            assert joins == [(x + dx, y + dy) in walls for dx, dy in ((0, -1), (1, 0), (0, 1), (-1, 0))]
    assert {name for _, _, name, _ in walled["cells"]} == {"sky", "ground", "plank"}
    assert walled["things"] == [
        [5, 2, "coin", "Area2D", True, {}],
        [0, 3, "hero", "Marker2D", True, {}],
        [7, 3, "flag", "Marker2D", True, {}],
    ]

    _, walled = reports["theirs"]
    assert walled["tile_set"] == "res://art/mine.tres"
    assert sorted(path.name for path in Path("game/theirs").iterdir()) == ["open.tscn", "walled.tscn"]
    assert [joins[0] for x, y, _, joins in walled["cells"] if x == 4 and y >= 0] == [False, *[True] * 4]
    assert reports["tiled"][0]["things"][-1] == [7, 3, "flag", "Marker2D", True, {"leads to": "höhle"}]


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ('"Ground"', '"Dirt"', "has no tile named ground. In Godot, give a terrain that name"),
        ('type="TileSet" load', 'type="Theme" load', "is not a TileSet of Godot 4"),
        ("[resource]", "[resource]\ntile_shape = 3", "does not have square tiles"),
        ("[resource]", "[resource]\ntile_size = 3", "cannot be read as a TileSet"),
    ],
)
def test_a_tile_set_that_does_not_fit_is_explained(project, old, new, expected):
    Path("game/art/mine.tres").write_text(TILE_SET.replace(old, new))
    with pytest.raises(UserError, match=expected):
        art_of(RULES, "game/art/mine.tres")


def test_a_tile_set_draws_pictures_and_is_found_through_its_project(project, capsys):
    assert art_of(RULES, "game/art/mine.tres").picture(level_of(OPEN), 4)[-1, 0].tolist() == [255, 0, 0]
    assert not capsys.readouterr().err
    Path("game/art/mine.tres").write_text(TILE_SET.replace("polygon_0/points", "linear_velocity"))
    art_of(RULES, "game/art/mine.tres")
    assert "gives ground, plank no collision shape" in capsys.readouterr().err
    Path("game/project.godot").unlink()
    with pytest.raises(UserError, match="lies in no Godot project"):
        art_of(RULES, "game/art/mine.tres")
