"""The user's Tiled map takes a changed level, and keeps all else."""

import json
import os
import shutil
import subprocess
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageColor

from research.pcgrl.art import Art
from research.pcgrl.level_files import read_document, read_level
from research.pcgrl.level_files.formats import Named, files_of
from research.pcgrl.level_files.reading import document_from
from research.pcgrl.problems import find_problem
from tests.harness import DEADLINE_SECONDS, generated
from tests.pcgrl.random_maps import GIDS, contents_of, save_random_map, save_tileset
from tests.reference import unavailable

ZELDA = tuple(find_problem("zelda").tiles)
ART = Art(ZELDA)
SAVED = Path(__file__).parent / "tiled_maps"
SEEDS = st.integers(0, 2**32)
EMPTY, SOLID, PLAYER, KEY, DOOR, BAT, SCORPION, SPIDER = range(8)
CORNERS = ((-1, 1), (1, 1), (1, -1), (-1, -1))


@pytest.fixture(autouse=True)
def _tileset():
    save_tileset(Path())


def exported(document, level, art=ART):
    """Writes a level into a new folder, and returns its map there."""
    shutil.rmtree("out", ignore_errors=True)
    files = dict(files_of([Named("room", np.array(level), document)], "tiled", art))
    for name, content in files.items():
        Path("out", name).parent.mkdir(parents=True, exist_ok=True)
        Path("out", name).write_bytes(content)
    return Path("out", next(iter(files)))


def opened(*layers, tileset=None, **keys):
    """A map of layers, which are rows of global ids or lists of objects."""
    height, width = np.shape(layers[0])
    entries = [
        {"type": "objectgroup", "name": str(number), "objects": layer}
        if isinstance(layer[0], dict)
        else {"type": "tilelayer", "name": str(number), "data": np.ravel(layer).tolist()}
        for number, layer in enumerate(layers)
    ]
    tilesets = [{"firstgid": 1, **(tileset or {"source": "art/dungeon.tsx"})}]
    size = {"width": width, "height": height, "tilewidth": 8, "tileheight": 8}
    Path("a.tmj").write_text(json.dumps(size | {"layers": entries, "tilesets": tilesets} | keys))
    return read_document(Path("a.tmj"), ART)


def layers_after(document, level):
    layers = json.loads(exported(document, level).read_text())["layers"]
    return [
        layer.get("objects", None) or np.reshape(layer["data"], np.shape(level)).tolist() for layer in layers
    ]


@given(SEEDS)
def test_opening_and_exporting_changes_no_byte(seed):
    path, level = save_random_map(Path(), seed)
    document = document_from(json.loads(json.dumps(read_document(path, ART).as_data())), ART)
    assert document.level.tolist() == level.tolist()
    copy = exported(document, level)
    assert copy.read_bytes() == path.read_bytes()
    assert all(file.read_bytes() == file.relative_to("out").read_bytes() for file in Path("out").rglob("*.*"))
    assert read_document(copy, ART).key == document.key


@pytest.mark.parametrize("path", sorted(SAVED.glob("*.tm?")), ids=lambda path: path.name)
def test_maps_that_tiled_saved_come_back_and_take_any_level(path):
    document = read_document(path, ART)
    assert exported(document, document.level).read_bytes() == path.read_bytes()
    level = np.arange(1, 16).reshape(3, 5) % 8
    assert read_level(exported(document, level), ZELDA).tolist() == level.tolist()


@given(SEEDS, st.integers(0, 7), st.data())
def test_one_changed_cell_changes_one_cell(seed, tile, data):
    path, level = save_random_map(Path(), seed)
    document = read_document(path, ART)
    # The first and the last wall stay, since an infinite map ends where they do.
    row, column = divmod(data.draw(st.integers(1, level.size - 2)), level.shape[1])
    level[row, column] = tile
    copy = exported(document, level)
    assert read_level(copy, ZELDA).tolist() == level.tolist()
    (gids, things), (new_gids, new_things) = contents_of(path), contents_of(copy)
    changed = {place for place, _ in gids.items() ^ new_gids.items()}
    top, left = document.reading.corner
    assert changed <= {(layer, top + row, left + column) for layer in ("ground", "upper")}
    assert sum(things[number] != new_things.get(number) for number in things) <= 1
    assert [new_things[1], new_things[2]] == [things[1], things[2]]


@given(SEEDS, st.integers(1, 9), st.integers(1, 9))
def test_any_level_of_any_size_reads_back_and_decoration_stays(seed, width, height):
    path, _ = save_random_map(Path(), seed)
    level = np.random.default_rng(seed).choice(8, (height, width), p=[0.4, 0.3, *[0.05] * 6])
    level[0, 0] = level[-1, -1] = SOLID
    document = read_document(path, ART)
    copy = exported(document, level)
    assert read_level(copy, ZELDA).tolist() == level.tolist()

    def others(gids):
        inside = (
            place
            for place in gids
            if document.canvas.size is None or (place[1] < height and place[2] < width)
        )
        return {place: gids[place] for place in inside if place[0] in ("draft", "décor")}

    assert others(contents_of(copy)[0]) == others(contents_of(path)[0])


def test_new_cells_take_the_variants_and_the_layers_of_the_others():
    ground = np.full((9, 9), 2)
    ground[0] = [3, 4] * 4 + [3]
    things = np.zeros_like(ground)
    things[1, :2] = 7, 6
    document = opened(ground, things)
    level = document.level.copy()
    level[0, 0], level[1, 0], level[2:5] = BAT, EMPTY, SOLID
    ground, things = layers_after(document, level)
    assert set(np.ravel(ground[2:5])) == {3, 4}
    assert (ground[0][0], things[0][0], things[1][0]) == (2, GIDS[BAT][0], 0)


def test_a_new_cell_follows_those_with_like_neighbours():
    document = opened([[1, 1, 1, 1], [3, 3, 1, 1], [4, 4, 3, 3], [4, 4, 4, 4]])
    level = document.level.copy()
    level[1, 2] = SOLID
    assert layers_after(document, level)[0][1] == [3, 3, 3, 1]


def test_a_floor_without_a_class_fills_the_place_of_a_wall():
    document = opened([[3, 3, 3], [11, 11, 11], [11, 11, 11]], [[0, 0, 0], [0, 13, 0], [0, 0, 0]])
    assert layers_after(document, [[1, 0, 1], [0, 0, 0], [0, 0, 0]]) == [
        [[3, 11, 3], [11, 11, 11], [11, 11, 11]],
        [[0, 0, 0], [0, 13, 0], [0, 0, 0]],
    ]


def test_an_object_that_moves_keeps_its_id_and_its_properties():
    door = {"id": 4, "name": "exit", "gid": 8, "x": 0, "y": 8, "properties": [{"name": "to", "value": "b"}]}
    document = opened([[1, 1, 1]], [door], nextobjectid=7)
    assert layers_after(document, [[0, 0, DOOR]])[1] == [door | {"x": 16}]
    _, (kept, spider) = layers_after(document, [[DOOR, SPIDER, 0]])
    assert (kept, spider["id"], spider["type"], spider["x"]) == (door, 7, "spider", 8)
    assert json.loads(Path("out/room.tmj").read_text())["nextobjectid"] == 8


def test_a_tileset_that_goes_by_place_gives_no_tile_beyond_its_last():
    document = opened([[1, 2]], tileset={"tilecount": 2})
    _, (key,) = layers_after(document, [[KEY, SOLID]])
    assert (key["type"], "gid" in key) == ("key", False)
    assert read_level(Path("out/room.tmj"), ZELDA).tolist() == [[KEY, SOLID]]


def test_a_smaller_map_keeps_what_a_layer_with_an_offset_showed_in_it():
    layers = [
        {"type": "tilelayer", "data": [2, 2, 2]},
        {"type": "tilelayer", "data": [0, 0, 3], "offsetx": -8},
    ]
    opened([[2, 2, 2]])
    Path("a.tmj").write_text(json.dumps(json.loads(Path("a.tmj").read_text()) | {"layers": layers}))
    document = read_document(Path("a.tmj"), ART)
    assert document.level.tolist() == [[EMPTY, SOLID, EMPTY]]
    assert read_level(exported(document, document.level[:, :2]), ZELDA).tolist() == [[EMPTY, SOLID]]


def test_files_that_a_map_refers_to_stay_within_the_output_folder():
    Image.new("RGB", (8, 8)).save("far.png")
    far = Path("far.png").absolute()
    tile = {"tilewidth": 8, "tileheight": 8, "tiles": [{"id": 0, "type": "solid"}]}
    climbing = "../" * 50 + far.relative_to(far.anchor).as_posix()
    for source, copies in ((climbing, 1), (str(far), 0)):
        document = opened([[1]], tileset=tile | {"image": source})
        names = list(document.files_of("room", document.level))
        assert document.has_art
        assert len(names) == 1 + copies
        assert not any(".." in name or Path(name).anchor for name in names)


def terrain_tileset(edge_class):
    """Tiles with each mix of rock and grass at their corners. Those that have both are of `edge_class`."""
    corners = list(product((1, 2), repeat=4))
    classes = ["solid", *[edge_class] * 14, "empty"]
    wang_tiles = [
        {"tileid": n, "wangid": [c for colour in mix for c in (0, colour)]} for n, mix in enumerate(corners)
    ]
    terrain = {"type": "corner", "colors": [{"name": "rock"}, {"name": "grass"}], "wangtiles": wang_tiles}
    return corners, {
        "tiles": [{"id": n, "type": name} for n, name in enumerate(classes)],
        "wangsets": [terrain],
    }


@settings(max_examples=15)
@given(SEEDS, st.sampled_from(["solid", "empty", ""]))
def test_a_terrain_is_fitted_around_a_change_and_nowhere_else(seed, edge_class):
    corners, tileset = terrain_tileset(edge_class)
    is_rock = all if edge_class == "solid" else any

    def gids_of(level):
        padded = np.pad(level, 1, "edge")
        gids = np.zeros_like(level)
        for y, x in np.ndindex(level.shape):
            around = (padded[y + (down > 0) :, x + (across > 0) :][:2, :2] for down, across in CORNERS)
            gids[y, x] = 1 + corners.index(tuple(1 if is_rock(cells.flat) else 2 for cells in around))
        return gids

    # Such tiles cannot draw a strip that is one cell wide, so the level is made of blocks.
    blocks = np.random.default_rng(seed).integers(2, size=(3, 4))
    blocks[0, :2] = EMPTY, SOLID
    document = opened(gids_of(blocks.repeat(3, 0).repeat(3, 1)), tileset=tileset)
    blocks[1, 2] ^= 1
    level = blocks.repeat(3, 0).repeat(3, 1)
    assert layers_after(document, level) == [gids_of(level).tolist()]


@pytest.mark.parametrize("outside", [0, 2])
def test_a_blob_of_walls_is_outlined_whether_its_outside_has_a_colour_or_none(outside):
    blobs = [
        bits
        for bits in product((1, 0), repeat=8)
        if all(bits[n] <= bits[n - 1] * bits[n - 7] for n in (1, 3, 5, 7))
    ]
    # Tiled does not list a tile without any colour.
    wang_tiles = [
        {"tileid": n, "wangid": [bit or outside for bit in bits]}
        for n, bits in enumerate(blobs)
        if outside or any(bits)
    ]
    terrain = {"type": "mixed", "colors": [{"name": "in"}, {"name": "out"}], "wangtiles": wang_tiles}
    document = opened(
        [[1, 0]], tileset={"tiles": [{"id": n, "type": "solid"} for n in range(47)], "wangsets": [terrain]}
    )
    (gids,) = layers_after(document, np.pad([[1, 1, 0, 1], [1, 1, 0, 0], [1, 0, 0, 0]], 1))
    assert ["".join(map(str, blobs[gids[y][x] - 1])) for y, x in ((1, 1), (2, 1), (3, 1), (1, 4))] == [
        "00111000",
        "11101000",
        "10000000",
        "00000000",
    ]


def test_a_terrain_turns_its_tiles_where_the_tileset_allows_that():
    _, tileset = terrain_tileset("solid")
    # Only the tiles with no corner of rock, with one at the top left, and with four are left.
    tileset["wangsets"][0]["wangtiles"] = [tileset["wangsets"][0]["wangtiles"][n] for n in (0, 14, 15)]
    document = opened(
        np.full((4, 4), 16), tileset=tileset | {"transformations": {"hflip": True, "vflip": True}}
    )
    (gids,) = layers_after(document, np.pad(np.ones((2, 2), int), 1))
    across, down = 1 << 31, 1 << 30
    assert [row[1:3] for row in gids[1:3]] == [[15 | across | down, 15 | down], [15 | across, 15]]


def test_generate_writes_into_the_map_that_it_starts_from(zelda_run):
    path, _ = save_random_map(Path(), seed=3)
    arguments = (f"start={path}", "pin_tiles=solid", "formats=[tiled,godot]", "keep=all", "count=2")
    levels = generated(zelda_run, "out", *arguments, "+scenes.solid=res://wall.tscn")
    copy = Path(f"out/tiled/maps/level-2{path.suffix}")
    assert read_level(copy, ZELDA).tolist() == levels[1]["map"]
    assert (
        Path("out/tiled/art/pictures/sheet.png").read_bytes() == Path("art/pictures/sheet.png").read_bytes()
    )
    assert "tile_size = Vector2i(8, 8)" in Path("out/godot/tiles.tres").read_text()
    assert 'path="res://wall.tscn"' in Path("out/godot/level-1.tscn").read_text()


def test_maps_whose_tilesets_differ_under_one_name_get_folders_of_their_own():
    path, level = save_random_map(Path(), seed=1)
    first = read_document(path, ART)
    save_tileset(Path(), is_collection=True)
    levels = [Named("a", level, first), Named("b", level, read_document(path, ART)), Named("c", level, first)]
    names = {name for name, _ in files_of(levels, "tiled", ART) if not name.endswith((".png", ".tx"))}
    maps = {f"{stem}{path.suffix}" for stem in ("maps/a", "b/maps/b", "maps/c")}
    assert names == {*maps, "art/dungeon.tsx", "b/art/dungeon.tsx"}


@pytest.mark.external
@pytest.mark.parametrize("seed", [None, *range(12)])
def test_tiled_renders_the_result_as_we_draw_it(seed):
    """Without a seed, it is a new map in the built-in art."""
    if shutil.which("tmxrasterizer") is None:
        unavailable("Tiled's tmxrasterizer is missing")
    level = np.random.default_rng(seed or 0).choice(7, (7, 7), p=[0.4, 0.3, *[0.06] * 5])
    level[0, 0] = level[-1, -1] = SOLID
    document = None
    if seed is not None:
        save_tileset(Path(), is_collection=seed % 2)
        document = read_document(save_random_map(Path(), seed, is_plain=True)[0], ART)
    copy = exported(document, level)
    shutil.rmtree("art")
    environment = os.environ | {"QT_QPA_PLATFORM": "offscreen"}
    command = ["tmxrasterizer", "--no-smoothing", str(copy), "tiled.png"]
    subprocess.run(command, env=environment, capture_output=True, timeout=DEADLINE_SECONDS, check=True)
    theirs = Image.open("tiled.png").convert("RGBA")
    theirs = np.array(Image.alpha_composite(Image.new("RGBA", theirs.size, ART.backdrop), theirs), int)[
        ..., :3
    ]

    written = read_document(copy, ART)
    pixels = written.canvas.cell[0]
    ours = (document or written).picture(level, pixels)
    # Tiled begins an infinite map at a corner of a chunk.
    shifts = product(*(range(0, side - len(ours) + 1, pixels) for side in theirs.shape[:2]))
    differences = [abs(theirs[y:, x:][: len(ours), : len(ours)] - ours).max() for y, x in shifts]
    assert min(differences) <= 2
    assert (ours != ImageColor.getrgb(ART.backdrop)).mean() > 0.3
