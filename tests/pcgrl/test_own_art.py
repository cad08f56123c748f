"""The user's tileset in sheets, Tiled maps and Godot scenes."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from research import UserError
from research.generation.files import art_of, document_of
from research.pcgrl.level_files import read_level
from research.pcgrl.level_files.formats import Named, files_of
from research.pcgrl.rules import make_rules
from tests.harness import generated

ZELDA = make_rules("zelda", "narrow")
# For each of zelda's tiles.
IDS = [9, 2, 5, 0, 7, 3, 11, 4]
COLOURS = [(10 + 20 * tile, 200 - 15 * tile, 7) for tile in range(12)]


@pytest.fixture
def sheet():
    """Tiles of 8x8 with a margin of 1 and a spacing of 2. Their first pixel has the transparent colour."""
    picture = Image.new("RGB", (40, 30), "#ff00ff")
    for tile, colour in enumerate(COLOURS):
        left, top = 1 + 10 * (tile % 4), 1 + 10 * (tile // 4)
        picture.paste(colour, (left, top, left + 8, top + 8))
        picture.putpixel((left, top), (255, 0, 255))
    for folder in ("art/sets", "art/pictures"):
        Path(folder).mkdir(parents=True)
    picture.save("art/pictures/my sheet.png")
    tiles = "".join(
        f'<tile id="{tile}" class=" {name.title()}"/>' for tile, name in zip(IDS, ZELDA.tiles, strict=True)
    )
    Path("art/sets/mine.tsx").write_text(
        '<tileset name="mine" tilewidth="8" tileheight="8" margin="1" spacing="2" columns="4">\r\n'
        '<image source="../pictures/my sheet.png" trans="ff00ff"/>'
        f'<tile id="10" class="solid"/>{tiles}</tileset>',
        "utf-8-sig",
    )
    return Path("art/sets/mine.tsx")


def test_a_sheet_and_a_collection_of_pictures_give_the_same_tiles(sheet):
    tiles = []
    for tile, name in zip(IDS, ZELDA.tiles, strict=True):
        Image.new("RGB", (8, 8), COLOURS[tile]).save(f"{name}.png")
        tiles.append({"id": tile, "type": name, "image": f"{name}.png"})
    Path("each.tsj").write_text(
        json.dumps({"type": "tileset", "tilewidth": 8, "tileheight": 8, "tiles": tiles})
    )
    for path in (sheet, Path("each.tsj")):
        art = art_of(ZELDA, str(path))
        assert art.atlas(16)[:, 8, 8].tolist() == [list(COLOURS[tile]) for tile in IDS]
        assert len(art.canvas.layers_of("tilelayer")) == (2 if path == sheet else 1)


def test_a_collection_has_the_grid_of_its_floor_and_its_pictures_keep_their_sizes():
    sizes = {"player": (16, 32), "key": (8, 8), "door": (16, 47)}
    tiles = []
    for tile, name in enumerate(ZELDA.tiles):
        Image.new("RGB", sizes.get(name, (16, 16)), COLOURS[tile]).save(f"{name}.png")
        tiles.append({"id": tile, "type": name, "image": f"{name}.png"})
    Path("each.tsj").write_text(json.dumps({"tilewidth": 16, "tileheight": 47, "tiles": tiles}))
    art, levels = art_of(ZELDA, "each.tsj"), [Named("a", np.array([[2, 3, 4]]))]
    tiled = json.loads(dict(files_of(levels, "tiled", art))["a.tmj"])
    assert (tiled["tilewidth"], tiled["tileheight"], len(tiled["layers"])) == (16, 16, 2)
    boxes = [(thing["x"], thing["y"], thing["height"]) for thing in tiled["layers"][-1]["objects"]]
    assert boxes == [(0, 16, 32), (16, 16, 8), (32, 16, 47)]
    Path("a.tmj").write_text(json.dumps(tiled | {"tilesets": [{"firstgid": 1, "source": "each.tsj"}]}))
    assert read_level(Path("a.tmj"), ZELDA.tiles).tolist() == [[2, 3, 4]]
    godot = dict(files_of(levels, "godot", art))
    for line in ("tile_size = Vector2i(16, 16)", "size = Vector2i(16, 32)", "origin = Vector2i(0, 8)"):
        assert line in godot["tiles.tres"].decode()
    assert art.atlas(16)[2, 8, [0, 8]].tolist() == [list(COLOURS[0]), list(COLOURS[2])]


def test_generate_draws_with_it_and_its_tiled_maps_keep_its_ids(sheet, zelda_run):
    levels = generated(zelda_run, "out", f"tileset={sheet}", "formats=tiled", "keep=all", "count=2")
    assert Path("out/tiled/tileset/sets/mine.tsx").read_bytes() == sheet.read_bytes()
    assert Path("out/tiled/tileset/pictures/my sheet.png").exists()
    path = Path("out/tiled/level-1.tmj")
    _, walls, things = json.loads(path.read_text())["layers"]
    cells = np.ravel(levels[0]["map"])
    assert set(np.array(walls["data"])[cells == 1]) == {IDS[1] + 1, 11}
    assert [thing["gid"] for thing in things["objects"]] == [IDS[tile] + 1 for tile in cells if tile > 1]
    assert read_level(path, ZELDA.tiles).tolist() == levels[0]["map"]
    assert COLOURS[IDS[1]] in {colour for _, colour in Image.open("out/levels.png").getcolors(2**24)}


def test_it_wins_over_the_art_of_a_map_that_does_not_use_it(sheet):
    art = art_of(ZELDA, str(sheet))
    size = {"width": 1, "height": 1, "tilewidth": 8, "tileheight": 8}
    for tileset, is_kept in (({"source": str(sheet)}, True), ({"tiles": [{"id": 2, "type": "key"}]}, False)):
        content = {"layers": [{"type": "tilelayer", "data": [3]}], "tilesets": [{"firstgid": 1, **tileset}]}
        Path("a.tmj").write_text(json.dumps(size | content))
        assert (document_of("a.tmj", art) is not None) == is_kept
        assert document_of("a.tmj", art_of(ZELDA, None)) is not None


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        (" Key", "lock", "no tile of the class key"),
        ("my sheet", "absent", "absent.png, which is missing"),
        ("../pictures/my sheet.png", "mine.tsx", "not a picture"),
        ('id="11"', 'id="99"', "tile 99 lies outside"),
        ('tilewidth="8"', 'tilewidth="0"', "tiles of 0x8"),
        ('tilewidth="8"', "", "'tilewidth' is missing"),
        ("tileset", "map", "it is a map"),
    ],
)
def test_a_tileset_that_does_not_fit_is_explained(sheet, old, new, expected):
    sheet.write_text(sheet.read_text("utf-8").replace(old, new), "utf-8")
    with pytest.raises(UserError, match=expected):
        art_of(ZELDA, str(sheet))
