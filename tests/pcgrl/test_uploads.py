import io
import json
import zipfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from research import UserError
from research.pcgrl.art import Art
from research.pcgrl.level_files.formats import FORMATS, Named, files_of
from research.pcgrl.level_files.links import MissingFileError
from research.pcgrl.level_files.uploads import open_files
from research.pcgrl.problems import find_problem
from tests.pcgrl.random_maps import save_random_map, save_tileset

ZELDA = Art(tuple(find_problem("zelda").tiles))
SOKOBAN = Art(tuple(find_problem("sokoban").tiles))


def zipped(files):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as packed:
        for name, content in files:
            packed.writestr(name, content)
    return archive.getvalue()


@pytest.mark.parametrize("format_name", FORMATS)
def test_our_own_zips_open(format_name):
    levels = [Named("a", np.array([[2, 3, 4]]), title="Tür 1"), Named("b", np.array([[4, 3], [0, 2]]))]
    first, second = open_files({"levels.zip": zipped(files_of(levels, format_name, SOKOBAN))}, SOKOBAN)
    assert [first.map.tolist(), second.map.tolist()] == [level.map.tolist() for level in levels]
    assert [first.name, second.name] == ["Tür 1" if format_name == "xsb" else "a", "b"]


def test_a_map_asks_for_each_file_that_it_lacks_and_never_reads_the_disk(capsys):
    save_tileset(Path())
    path, level = save_random_map(Path(), seed=5)
    uploads = {path.name: path.read_bytes()}
    with pytest.raises(MissingFileError, match="Choose that file together with it") as refusal:
        open_files(uploads, ZELDA)
    assert refusal.value.name in ("dungeon.tsx", "key.tx")
    uploads |= {file.name: file.read_bytes() for file in Path("art").glob("*.*")}
    (opened,) = open_files(uploads, ZELDA)
    assert (opened.map.tolist(), opened.document.missing) == (level.tolist(), ["sheet.png"])
    assert "not all of its art is shown" in capsys.readouterr().err
    (opened,) = open_files(uploads | {"sheet.png": Path("art/pictures/sheet.png").read_bytes()}, ZELDA)
    for name, content in opened.document.files_of("room", level).items():
        assert Path(name).read_bytes() == content


def map_with(*pictures):
    tilesets = [
        {
            "firstgid": 1 + n,
            "tilewidth": 8,
            "tileheight": 8,
            "image": name,
            "tiles": [{"id": 0, "type": "solid"}],
        }
        for n, name in enumerate(pictures)
    ]
    size = {"width": 1, "height": 1, "tilewidth": 8, "tileheight": 8}
    return json.dumps(size | {"tilesets": tilesets, "layers": [{"type": "tilelayer", "data": [1]}]}).encode()


def test_a_jpeg_is_a_tileset_picture_and_two_of_one_name_need_their_folders():
    Image.new("RGB", (8, 8), "red").save("red.jpg")
    red = Path("red.jpg").read_bytes()
    (opened,) = open_files({"a.json": map_with("art/t.jpg"), "t.jpg": red}, ZELDA)
    assert opened.document.atlas(4)[1, 0, 0, 0] > 250
    both = map_with("x/t.jpg", "y/t.jpg")
    with pytest.raises(UserError, match=r"several files named t\.jpg.*Open a zip"):
        open_files({"a.json": both, "t.jpg": red}, ZELDA)
    files = {"game/a.json": both, "game/x/t.jpg": red, "game/y/t.jpg": red, "__MACOSX/._a.json": b"\0"}
    (opened,) = open_files({"game.zip": zipped(files.items())}, ZELDA)
    assert not opened.document.missing


def test_names_match_as_they_do_on_windows_and_macos():
    Image.new("RGB", (8, 8)).save("a.png")
    picture = Path("a.png").read_bytes()
    (opened,) = open_files({"a.tmj": map_with("art/Wände.png"), "wa\u0308nde.PNG": picture}, ZELDA)
    assert opened.document.has_art
    # The name is put in afterwards, since macOS does not mark it as UTF-8.
    archive = zipped([("a.tmj", map_with("art/Wände.png")), ("art/Wa??nde.png", picture)])
    (opened,) = open_files({"a.zip": archive.replace(b"Wa??nde", "Wa\u0308nde".encode())}, ZELDA)
    assert opened.document.has_art


def test_the_maps_of_a_zip_share_their_pictures_and_one_that_fails_names_no_option(capsys):
    Image.new("RGB", (8, 8)).save("t.png")
    files = {"A: 1.tmj": map_with("t.png"), "b.tmj": map_with("t.png"), "t.png": Path("t.png").read_bytes()}
    files["c.tmj"] = map_with("t.png").replace(b"solid", b"lava")
    first, second = open_files({"all.zip": zipped(files.items())}, ZELDA)
    assert first.document.files.picture("t.png") is second.document.files.picture("t.png")
    assert first.document.key != second.document.key
    said = capsys.readouterr().err
    assert ("the class 'lava'" in said, "ignore_layers" in said) == (True, False)


def test_an_old_collection_keeps_its_accents():
    (opened,) = open_files({"a.sok": "#####\n#@$.#\n#####\nTitle: García\n".encode("cp1252")}, SOKOBAN)
    assert opened.name == "García"


@pytest.mark.parametrize(("name", "text"), [("pins.txt", "@??\n??d"), ("pins.csv", "@,,\r\n,,d\r\n")])
def test_a_file_of_pins_opens_as_pins(name, text):
    (opened,) = open_files({name: text.encode()}, ZELDA)
    assert (opened.is_pins, opened.map.tolist()) == (True, [[2, -1, -1], [-1, -1, 4]])


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("a.jpg", b"\xff\xd8", "is a picture. Choose it together with the map"),
        ("a.json", b'{"type": "tileset"}', "is a tileset or a template. Choose it together with a map"),
        ("a.ldtkl", b"{}", r"together with the \.ldtk file"),
        ("a.zip", b"PK", "cannot be unpacked"),
        ("a.zip", zipped([]), "holds no level"),
        ("a.zip", zipped([("b.xlsx", b"PK")]), "Save it as CSV"),
        ("a.tmx", b"", "is empty"),
        ("a.pdf", b"%PDF\0\xff", "is a binary file"),
        ("a.txt", "@.d".encode("utf-16"), "not UTF-8"),
        ("a.txt", b"@?Z", "'Z' is not a tile"),
        ("a.tscn", b"[gd_scene format=3]", "that Godot has saved"),
        ("a.tscn", b'; level: {"tiles": ["lava"], "map": [[0]]}', "another game, with lava"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_cannot_be_opened_is_named_with_its_cause(name, content, expected):
    with pytest.raises(UserError, match=expected):
        open_files({name: content}, ZELDA)
