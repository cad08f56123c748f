"""The maps and tilesets in tiled_maps/ were saved by Tiled 1.8.2. Each map shows `ROOM`."""

import base64
import gzip
import json
import re
import shutil
import tracemalloc
import zlib
from pathlib import Path

import numpy as np
import pytest
import zstandard
from hypothesis import given, settings
from hypothesis import strategies as st

from research import UserError
from research.pcgrl import problems
from research.pcgrl.art import Art
from research.pcgrl.level_files import read_document, read_level
from research.pcgrl.level_files.links import LayerError

ZELDA = tuple(problems.find_problem("zelda").tiles)
ART = Art(ZELDA)
SAVED = Path(__file__).parent / "tiled_maps"
MAPS = sorted(path.name for path in SAVED.glob("*.tm?"))
ROOM = [[2, 0, 0, 0, 3], [0, 1, 1, 1, 0], [0, 0, 0, 0, 4]]
DOOR, SOLID, KEY, EMPTY, PLAYER, BAT, UNCLASSED = range(1, 8)
DUNGEON = {"firstgid": 1, "source": "dungeon.tsj"}
PLAIN = {"name": "plain", "tilecount": 20}
PACKERS = {"zlib": zlib.compress, "gzip": gzip.compress, "zstd": zstandard.compress}


@pytest.fixture(autouse=True)
def _saved_files(tmp_path):
    shutil.copytree(SAVED, tmp_path, dirs_exist_ok=True)


def tiles(*gids, name="tiles", **keys):
    return {"type": "tilelayer", "name": name, "data": list(gids), **keys}


def objects(*things, **keys):
    return {"type": "objectgroup", "name": "things", "objects": list(things), **keys}


def group(*layers, **keys):
    return {"type": "group", "name": "group", "layers": list(layers), **keys}


def sprite(gid, x=0, y=16, **keys):
    return {"id": 1, "gid": gid, "x": x, "y": y, "width": 16, "height": 16, **keys}


def packed(data, compression):
    text = base64.b64encode(PACKERS[compression](data)).decode()
    return {"type": "tilelayer", "encoding": "base64", "compression": compression, "data": text}


def read(*layers, ignore=(), allow_free=False, **keys):
    """A map of 3x1 cells, unless `keys` say otherwise."""
    size = {"width": 3, "height": 1, "tilewidth": 16, "tileheight": 16}
    Path("a.tmj").write_text(json.dumps({**size, "tilesets": [DUNGEON], "layers": layers, **keys}))
    return read_level(Path("a.tmj"), ZELDA, ignore_layers=ignore, allow_free=allow_free).tolist()


FLOOR = tiles(EMPTY, EMPTY, EMPTY, name="floor")


@pytest.mark.parametrize("name", MAPS)
def test_maps_saved_by_tiled(name, capsys):
    assert read_level(SAVED / name, ZELDA).tolist() == ROOM
    assert capsys.readouterr() == ("", "")


@pytest.mark.parametrize("name", ["layered.tmx", "layered.tmj"])
@pytest.mark.parametrize(
    ("ignored", "left"), [("walls", {0, 2, 3, 4}), ("room/things", {0, 1}), ("room", {0})]
)
def test_layers_and_groups_are_ignored_by_name(name, ignored, left):
    assert set(read_level(SAVED / name, ZELDA, ignore_layers=[ignored]).flat) == left


def test_tiles_without_a_class_are_decoration_and_bare_cells_are_floor():
    assert read(tiles(SOLID, SOLID, 0), tiles(0, UNCLASSED, UNCLASSED, offsety=8)) == [[1, 1, 0]]
    assert read(tiles(SOLID, 0, 0), objects(sprite(UNCLASSED, -99, width=500))) == [[1, 0, 0]]


def test_a_painted_class_that_is_no_tile_is_refused_with_the_layer_to_leave_out():
    tilesets = [DUNGEON, {"firstgid": 8, "tiles": [{"id": 0, "type": "wall"}]}]
    decor = tiles(0, 8, 0, name="my decor")
    expected = r"the class 'wall', at row 1, column 2, is not a tile.\n.*ignore_layers=\['my decor'\]"
    with pytest.raises(LayerError, match=expected) as refusal:
        read(FLOOR, decor, tilesets=tilesets)
    assert "ignore_layers" not in refusal.value.fault
    assert read(FLOOR, decor, tilesets=tilesets, ignore=[refusal.value.layer]) == [[0, 0, 0]]


def test_a_first_tileset_goes_by_place_only_in_a_map_without_classed_tiles(capsys):
    tilesets = [PLAIN | {"firstgid": 1}, DUNGEON | {"firstgid": 21}]
    assert read(tiles(1, 2, 3), tilesets=tilesets) == [[0, 1, 2]]
    assert read(tiles(1, 2, 20 + DOOR), tilesets=tilesets) == [[0, 0, 4]]
    wall = {"type": "solid", "width": 16, "height": 16}
    assert read(tiles(2, 2, 15), objects(wall), tilesets=tilesets) == [[1, 0, 0]]
    assert not capsys.readouterr().err
    with pytest.raises(UserError, match="give the tileset's tiles the classes empty, solid"):
        read(tiles(2, 2, 15), tilesets=tilesets)


def test_tiles_without_a_class_are_art_where_objects_are_the_walls(capsys):
    tilesets = [PLAIN | {"firstgid": 1}]
    box = {"width": 16, "height": 16}
    assert read(tiles(1, 2, 6), objects(box | {"type": "solid"}), tilesets=tilesets) == [[1, 0, 0]]
    assert read(tiles(1, 2, 6), objects(box | {"type": "player"}), tilesets=tilesets) == [[2, 1, 5]]
    assert "so they stand for empty, solid" in capsys.readouterr().err


def test_a_missing_tileset_matters_only_if_it_is_used():
    tilesets = [DUNGEON, {"firstgid": 8, "source": "lost.tsx"}]
    with pytest.raises(UserError, match=r"needs the tileset lost\.tsx, which is missing"):
        read(FLOOR, tiles(8, 0, 0), tilesets=tilesets)
    assert read(FLOOR, tiles(8, 0, 0), tilesets=tilesets, ignore=["tiles"]) == [[0, 0, 0]]


def test_offsets_add_up_and_go_to_the_nearest_cell():
    assert read(FLOOR, group(tiles(KEY, 0, 0, offsetx=14), offsetx=16, offsety=-2)) == [[0, 0, 3]]


def test_isometric_tile_layers_are_the_same_grid():
    assert read(tiles(PLAYER, KEY, DOOR), orientation="isometric") == [[2, 3, 4]]


@pytest.mark.parametrize(
    ("alignment", "x", "y", "degrees"),
    [
        ("unspecified", 16, 16, 0),
        ("unspecified", 16, 0, 90),
        ("unspecified", 32, 0, 180),
        ("unspecified", 32, 16, -90),
        ("topleft", 16, 0, 0),
        ("top", 24, 0, 0),
        ("right", 32, 8, 0),
        ("bottom", 27, 19, 0),
        ("center", 24, 8, 45),
    ],
)
def test_an_object_is_in_the_cell_where_it_is_drawn(alignment, x, y, degrees):
    tileset = json.loads(Path("dungeon.tsj").read_text()) | {"firstgid": 1, "objectalignment": alignment}
    assert read(FLOOR, objects(sprite(KEY, x, y, rotation=degrees)), tilesets=[tileset]) == [[0, 3, 0]]


def test_a_drawing_offset_moves_objects_and_is_refused_for_painted_tiles():
    tileset = json.loads(Path("dungeon.tsj").read_text()) | {"firstgid": 1, "tileoffset": {"x": 16, "y": 0}}
    assert read(objects(sprite(KEY)), tilesets=[tileset], allow_free=True) == [[-1, 3, -1]]
    with pytest.raises(UserError, match="drawing offset"):
        read(FLOOR, tilesets=[tileset])


@pytest.mark.parametrize("key", ["type", "class"])
def test_the_class_of_an_object_overrides_its_tile(key):
    things = objects(sprite(BAT, **{key: "Door"}), sprite(UNCLASSED, 16, **{key: "key"}))
    assert read(FLOOR, things) == [[4, 3, 0]]


def test_an_object_overrides_its_template_which_has_its_own_tileset():
    Path("sub").mkdir()
    template = {"type": "template", "tileset": {"firstgid": 5, "source": "../dungeon.tsx"}}
    Path("sub/bat.tj").write_text(json.dumps(template | {"object": sprite(4 + BAT)}))
    bat = {"template": "sub/bat.tj", "y": 16}
    things = objects(bat | {"x": 0}, bat | {"x": 16, "gid": DOOR}, bat | {"x": 32, "visible": False})
    assert read(FLOOR, group(things)) == [[5, 4, 0]]


def test_a_template_without_classes_needs_the_maps_first_tileset():
    Path("plain.tsj").write_text(json.dumps(PLAIN))
    plain = {"firstgid": 1, "source": "plain.tsj"}
    Path("bush.tj").write_text(json.dumps({"tileset": plain, "object": sprite(6)}))
    things = objects({"template": "bush.tj", "x": 0, "y": 16})
    assert read(tiles(1, 1, 1), things, tilesets=[plain]) == [[5, 0, 0]]
    assert read(FLOOR, things) == [[0, 0, 0]]


def test_notes_on_the_map_are_left_out_aloud(capsys):
    assert read(FLOOR, objects({"x": 0, "y": 0, "text": {"text": "Start here"}})) == [[0, 0, 0]]
    assert "layer 'things': shapes and text without a class are not read" in capsys.readouterr().err
    assert read(FLOOR, objects({"type": "Trigger", "width": 99, "height": 99})) == [[0, 0, 0]]
    assert "objects of the class 'Trigger' are not read" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("layer", "keys", "expected"),
    [
        (tiles(KEY, 0, 0, offsetx=8), {}, "halfway between cells"),
        (tiles(0, 0, KEY, offsetx=16), {}, "outside the map, at row 1, column 4"),
        (group(tiles(KEY, 0, 0), opacity=0), {}, "'group/tiles': it is not hidden, but fully transparent"),
        (tiles(KEY, 0), {}, "does not fill 3x1 cells"),
        (objects(sprite(KEY, 8)), {}, "halfway between cells"),
        (objects(sprite(KEY, -16)), {}, "outside the map"),
        (objects(sprite(KEY, width=32)), {}, "covers 2x1 cells"),
        (objects(sprite(KEY), sprite(BAT)), {}, "shares row 1, column 1"),
        (objects(sprite(KEY, type="chest")), {}, "the class 'chest'.* is not a tile"),
        (objects({"name": "Player", "point": True}), {}, "named 'Player', but has no class"),
        (objects({"type": "solid", "polygon": [{"x": 0, "y": 0}]}), {}, "is a polygon"),
        (objects({"type": "solid", "width": 1e9, "height": 1e9}), {}, "too many cells"),
        (objects({"template": "lost.tx"}), {}, "needs the template lost.tx"),
        (objects(sprite(KEY)), {"orientation": "isometric"}, "not read in an isometric map"),
        (FLOOR, {"orientation": "hexagonal"}, "is hexagonal"),
        (FLOOR, {"orientation": "staggered"}, "is staggered"),
        (FLOOR, {"width": 10**9}, "up to 256x256"),
        (FLOOR, {"infinite": True, "allow_free": True}, "untick Infinite"),
        (tiles(KEY, 0, 0, offsetx=16e9), {"infinite": True}, "up to 256x256"),
        (FLOOR, {"tilesets": []}, "in none of its tilesets"),
        (FLOOR, {"tilesets": [{"firstgid": 1, "source": "key.tx"}]}, "key.tx is not a Tiled XML tileset"),
        (FLOOR, {"ignore": ["floor"]}, "nothing with a class is drawn"),
        (FLOOR, {"ignore": ["flor"]}, "Did you mean floor"),
        (packed(b"", "zlib") | {"data": "AAAA"}, {}, "zlib data is damaged"),
        (packed(b"", "zlib") | {"compression": "lzma"}, {}, "'lzma' is none of"),
    ],
)
def test_what_cannot_be_read_as_drawn_is_refused(layer, keys, expected):
    with pytest.raises(UserError, match=expected):
        read(FLOOR, layer, **keys)


@pytest.mark.parametrize("compression", PACKERS)
def test_a_small_file_cannot_unpack_to_fill_the_memory(compression):
    layer = packed(bytes(100_000_000), compression)
    tracemalloc.start()
    try:
        with pytest.raises(UserError, match="unpack to over 16 MB"):
            read(layer)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 70_000_000


def test_xml_entities_are_refused():
    Path("a.tmx").write_text('<!DOCTYPE map [<!ENTITY a "aa">]><map>&a;</map>')
    with pytest.raises(UserError, match="entities"):
        read_level(Path("a.tmx"), ZELDA)


@given(st.integers(1, 5), st.integers(1, 5), st.integers(0, 2**32 - 1), st.sampled_from(list(PACKERS)))
def test_a_level_reads_the_same_however_it_is_split_into_layers(width, height, seed, compression):
    random = np.random.default_rng(seed)
    gids = random.integers(DOOR, BAT + 1, (height, width))
    flipped = gids | random.integers(16, size=gids.shape) << 28
    layer_of = random.integers(3, size=gids.shape)
    bottom = np.where(layer_of == 0, flipped, UNCLASSED)
    middle = np.where(layer_of == 1, flipped, 0)
    cells = np.argwhere(layer_of == 2).tolist()
    things = [sprite(int(flipped[row, column]), 16 * column, 16 * row) for row, column in cells]
    layers = (
        packed(bottom.astype("<u4").tobytes(), compression),
        group(tiles(*middle.ravel().tolist()), group(objects(*things), offsety=16)),
        group(tiles(*[BAT] * gids.size), visible=False),
    )
    ids = np.array([-1, 4, 1, 3, 0, 2, 5])
    assert read(*layers, width=width, height=height) == ids[gids].tolist()


@settings(max_examples=200)
@given(
    st.sampled_from(MAPS), st.sampled_from(["", "0", "-1", "1e999", "NaN", "null", "[]", "9" * 30]), st.data()
)
def test_a_damaged_map_gives_a_level_or_a_message(name, replacement, data):
    text = Path(name).read_text()
    word = data.draw(st.sampled_from(list(re.finditer(r"[\w.+/=-]+", text))))
    damaged = Path(f"damaged-{name}")
    damaged.write_text(text[: word.start()] + replacement + text[word.end() :])
    try:
        level = read_level(damaged, ZELDA)
        document = read_document(damaged, ART)
        document.written(level[::-1])
        document.picture(level, 2)
    except UserError as error:
        assert damaged.name in str(error)
    else:
        assert np.isin(level, range(len(ZELDA))).all()
