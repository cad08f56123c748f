import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from research import UserError
from research.pcgrl import problems
from research.pcgrl.level_files import FORMATS, as_tiled, read_level, symbols

ZELDA = tuple(problems.find_problem("zelda").tiles)
LEVEL = [[2, 0, 3], [1, 7, 4]]


def read(tmp_path, name, text, **options):
    (tmp_path / name).write_bytes(text.encode())
    return read_level(tmp_path / name, ZELDA, **options).tolist()


@given(st.sampled_from(problems.NAMES), st.sampled_from(list(FORMATS)), st.integers(1, 9), st.integers(1, 9))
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
        ("a.tmj", TILED.replace('"infinite": false', '"infinite": true'), "untick Infinite"),
    ],
)
def test_faults_are_named_with_their_place(tmp_path, name, text, expected):
    with pytest.raises(UserError, match=expected):
        read(tmp_path, name, text)
