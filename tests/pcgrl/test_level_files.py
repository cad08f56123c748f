import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from research import UserError
from research.pcgrl import problems
from research.pcgrl.level_files import FORMATS, as_tiled, read_level, read_start_and_pins, symbols

ZELDA = tuple(problems.find_problem("zelda").tiles)
LEVEL = [[2, 0, 3], [1, 7, 4]]


def read(tmp_path, name, text, **options):
    (tmp_path / name).write_bytes(text.encode())
    return read_level(tmp_path / name, ZELDA, **options).tolist()


@given(
    st.sampled_from(problems.NAMES),
    st.sampled_from(["text", "csv", "tiled"]),
    st.integers(1, 9),
    st.integers(1, 9),
)
def test_what_is_written_reads_back(tmp_path_factory, problem, name, width, height):
    tiles, (suffix, as_text) = tuple(problems.find_problem(problem).tiles), FORMATS[name]
    level = np.random.default_rng(width).integers(len(tiles), size=(height, width))
    path = tmp_path_factory.mktemp("level") / f"level{suffix}"
    path.write_text(as_text(level, tiles))
    assert np.array_equal(read_level(path, tiles), level)


def test_the_most_tiles_still_get_signs_of_their_own():
    assert (
        len({sign.lower() for sign in symbols([f"tile{number}" for number in range(problems.MAX_TILES)])})
        == 63
    )


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.txt", "\ufeff@.k  \r\n\r\n#xd\t\r\n\r\n"),
        ("a.txt", "@ . K\n# X D"),
        ("a.txt", "  203\r  174"),
        ("a.txt", "@;.;k\n#;x;d"),
        ("a.CSV", "\ufeffsep=;\r\n2;0;3;\r\n;;;\r\n1;7;4;\r\n"),
        ("a.csv", '"Player", empty ,"key"\n1.0,7.00,4.000e+00\n'),
        ("a.csv", "2\t0\t3\n1\t7\t4\n"),
    ],
)
def test_files_as_people_save_them(tmp_path, name, text):
    assert read(tmp_path, name, text) == LEVEL


def test_a_tiled_map_with_its_own_tileset_flips_and_layers(tmp_path):
    tileset = {"firstgid": 11, "tiles": [{"id": 0, "type": "Door"}, {"id": 1, "class": "empty"}]}
    layers = [{"type": "tilelayer", "data": data} for data in ([12, 12, 0], [0, 11 | 0x80000000, 0])]
    tiled = {"width": 3, "height": 1, "tilesets": [tileset], "layers": [{"type": "objectgroup"}, *layers]}
    assert read(tmp_path, "a.json", "\ufeff" + json.dumps(tiled), allow_free=True) == [[0, 4, -1]]


TILED = as_tiled(np.array(LEVEL), ZELDA)


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("a.txt", "@.k\n\n#d", "line 3 has 2 cells, but line 1 has 3"),
        ("a.txt", "@.k\n#Zd", r"line 2, column 2: 'Z' is not a tile\.\n.*# solid, @ player"),
        ("a.txt", "@?k", r"column 2: '\?'"),
        ("a.csv", "2,,3", "column 2: ''"),
        ("a.csv", "2,8,3", "column 2: '8'"),
        ("a.csv", '2,"0,3', "not a table"),
        ("a.txt", "\n \n", "holds no level"),
        ("a.txt", "." * 257, "256x256"),
        ("a.tmj", TILED[:-9], "not a Tiled JSON map"),
        ("a.tmj", TILED.replace('"width": 3', '"width": 4'), "not a Tiled JSON map"),
    ],
)
def test_faults_are_named_with_their_place(tmp_path, name, text, expected):
    with pytest.raises(UserError, match=expected):
        read(tmp_path, name, text)


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("a.csv", "@,,\n,,d\n", [[2, -1, -1], [-1, -1, 4]]),
        ("a.csv", ";;\r\n;@;\r\n;;\r\n\r\n", [[-1, -1, -1], [-1, 2, -1], [-1, -1, -1]]),
        ("a.csv", '"",""\n"@", \n', [[-1, -1], [2, -1]]),
        ("a.csv", "?,,@\n,,\n", [[-1, -1, 2], [-1, -1, -1]]),
        ("a.csv", '\n@\n""\nd\n', [[-1], [2], [-1], [4]]),
        ("a.csv", ",\n", [[-1, -1]]),
        ("a.txt", "\t@\n\t\n", [[-1, 2], [-1, -1]]),
        ("a.txt", "@.\t\n#d\t\n", [[2, 0], [1, 4]]),
        ("a.txt", "@ ?\n\n? d\n", [[2, -1], [-1, 4]]),
    ],
)
def test_blank_cells_of_a_table_of_pins_are_free(tmp_path, name, text, expected):
    assert read(tmp_path, name, text, allow_free=True) == expected


@given(st.integers(1, 6), st.integers(1, 6), st.sampled_from(",;\t"), st.data())
def test_pins_keep_their_places_among_blanks(tmp_path_factory, width, height, separator, data):
    row = st.lists(st.sampled_from([-1, -1, -1, 2, 4]), min_size=width, max_size=width)
    pins = data.draw(st.lists(row, min_size=height, max_size=height))
    lines = [separator.join("" if pin < 0 else str(pin) for pin in row) + "\n" for row in pins]
    assert read(tmp_path_factory.mktemp("pins"), "a.csv", "".join(lines), allow_free=True) == pins


def test_blanks_after_pins_with_question_marks_are_left_out_aloud(tmp_path, capsys):
    assert read(tmp_path, "a.csv", "@,?,\n?,d,\n,,\n", allow_free=True) == [[2, -1], [-1, 4]]
    assert "last blank rows and columns are left out" in capsys.readouterr().err


def test_a_blank_row_that_would_move_pins_is_refused(tmp_path):
    with pytest.raises(UserError, match="line 2 is blank"):
        read(tmp_path, "a.csv", "@,?\n,\n?,d\n", allow_free=True)


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("a.XLSX", "PK", "a spreadsheet.*Save it as CSV"),
        ("a.tscn", "[gd_scene]", "a Godot scene"),
        ("a.png", "", "a picture"),
        ("a.ldtkl", "{}", "an LDtk project"),
        ("a.json", '{"ogmoVersion": "3.4.0", "layers": []}', "Ogmo Editor"),
    ],
)
def test_a_format_that_is_not_read_is_named(tmp_path, name, text, expected):
    with pytest.raises(UserError, match=expected):
        read(tmp_path, name, text)


NAMES = st.text(min_size=1, max_size=3) | st.sampled_from(["a", "b", "A", "0", "1", "tür", "鍵", "infinity"])


@pytest.mark.slow
@given(st.lists(NAMES, min_size=2, max_size=6, unique=True), st.sampled_from(["text", "csv", "tiled"]))
def test_tiles_of_any_names_read_back(tmp_path_factory, tiles, name):
    level = np.arange(len(tiles))[None]
    path = tmp_path_factory.mktemp("names") / f"level{FORMATS[name][0]}"
    path.write_text(FORMATS[name][1](level, tiles), "utf-8")
    assert np.array_equal(read_level(path, tiles), level)


def test_a_short_row_of_pins_is_not_filled_up(tmp_path):
    with pytest.raises(UserError, match="line 2 has 2 cells, but line 1 has 3"):
        read(tmp_path, "a.csv", "@,,\n,d\n", allow_free=True)


def test_start_and_pins_share_the_layers_to_ignore():
    tiled = json.loads(TILED)
    tiled["layers"].append({"type": "tilelayer", "name": "decor", "data": [6] * 6})
    start, pins = Path("start.tmj"), Path("pins.txt")
    start.write_text(json.dumps(tiled))
    pins.write_text("@??\n???")
    levels = read_start_and_pins(start, pins, ZELDA, ignore_layers=["decor"])
    assert levels["map"].tolist() == LEVEL
    assert levels["pins"].tolist() == [[2, -1, -1], [-1, -1, -1]]
    with pytest.raises(UserError, match=r"no layer 'decr' in start.tmj or pins.txt. Did you mean decor\?"):
        read_start_and_pins(start, pins, ZELDA, ignore_layers=["decr"])
    with pytest.raises(UserError, match="is not an XSB collection"):
        read_start_and_pins(start, pins, ZELDA, level=2)
    with pytest.raises(UserError, match="Give one as start=FILE"):
        read_start_and_pins(None, None, ZELDA, level=2)


def test_minus_one_is_a_free_cell():
    Path("pins.csv").write_text("2,-1\n-1.0,4\n")
    assert read_level(Path("pins.csv"), ZELDA, allow_free=True).tolist() == [[2, -1], [-1, 4]]


@pytest.mark.parametrize("name", ["text", "csv"])
def test_a_tile_that_is_named_like_another_ones_sign_or_id_reads_back(name):
    tiles, level = ("bat", "b", "0"), np.array([[0, 1, 2]])
    suffix, as_text = FORMATS[name]
    Path(f"level{suffix}").write_text(as_text(level, tiles))
    assert np.array_equal(read_level(Path(f"level{suffix}"), tiles), level)
