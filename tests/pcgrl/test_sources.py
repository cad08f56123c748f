"""Sets of levels, from each sort of source."""

import json
from pathlib import Path

import pytest

from research import UserError
from research.pcgrl.rules import make_problem
from research.pcgrl.sources import read_source

ZELDA = make_problem("zelda", {}).palette
SOKOBAN = make_problem("sokoban", {}).as_played().palette


def read(place, tiles=ZELDA):
    return [(one.name, one.fault or one.map.tolist()) for one in read_source(Path(place), tiles)]


def test_a_bad_file_stops_no_other():
    Path("rooms").mkdir()
    files = {"a.txt": b"@kd\r\n", "b.txt": b"@Z\n", "c.csv": b"2;3\n", "d.txt": b"\xff", "e.xlsx": b""}
    for name, content in files.items():
        Path("rooms", name).write_bytes(content)
    found = dict(read("rooms"))
    assert list(found) == list(files)
    assert (found["a.txt"], found["c.csv"]) == ([[2, 3, 4]], [[2, 3]])
    assert found["b.txt"].startswith("Line 1, column 2: 'Z' is not a tile")
    assert found["d.txt"].startswith("The file is not UTF-8")
    assert found["e.xlsx"].startswith("The file is a spreadsheet")


def test_a_folder_is_read_as_a_file_manager_lists_it():
    names = ["9 intro.txt", "10 intro.txt", "cave.txt", "room.txt", "room2.txt", "Room10.txt"]
    for name in names:
        Path(name).write_text("@kd")
    assert [name for name, _ in read(".")] == names


def test_a_bad_board_stops_no_other():
    boards = ("#####\n#+$*#\n#####\nTitle: One", "#####\n#@$X#\n#####", "#####\n#@$.#\n#####\nTitle: Three")
    Path("set.xsb").write_text("\n\n".join(boards))
    (one, first), (two, fault), (three, _) = read("set.xsb", SOKOBAN)
    assert (one, two, three) == ("One", "2", "Three")
    assert first[1] == [1, 6, 3, 5, 1]
    assert "'X' is not an XSB sign" in fault
    Path("more.xsb").write_text(boards[2])
    assert [name for name, _ in read(".", SOKOBAN)][:2] == ["more.xsb", "set.xsb: One"]


@pytest.mark.parametrize(
    ("header", "entry"),
    [
        ("; My set\n", "; {name}\n; by me\n{board}"),
        ("", "; {name}\n{board}\n; 1 move at best"),
        ("My set\n\n", "{board}\n; {name}\n; by me"),
        ("My set\n\n", "{name}\n\n{board}\n\nSolution (1/1)\nR"),
        ("", "{name}\n{board}\nSolution:\nR"),
    ],
)
def test_a_comment_is_no_name(header, entry):
    names = ["Hall", "1-2 13", "Yard"]
    entries = [entry.format(name=name, board="#####\n#@$.#\n#####") for name in names]
    Path("set.xsb").write_text(header + "\n\n".join(entries))
    assert read("set.xsb", SOKOBAN) == [(name, [[1] * 5, [1, 2, 3, 4, 1], [1] * 5]) for name in names]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ('{"map": [[2, 3, 4]], "name": null, "stats": {}}', [[2, 3, 4]]),
        ('{"map": [[0, 1, -1]], "tiles": ["door", "key", "lava"]}', [[4, 3, 0]]),
        ('{"rows": ["@k", "#d"]}', [[2, 3], [1, 4]]),
        ('{"map": [[2]], "tiles": ["door", "key", "lava"]}', "no tile 'lava'"),
        ('{"map": [[8]]}', "from 0 to 7"),
        ('{"map": [[99999999999999999999999]]}', "from 0 to 7"),
        ('{"map": [[0.5]]}', "map.0.0"),
        ('{"map": [[0], [0, 0]]}', "equally long"),
        ('{"map": [[]]}', "0x1"),
        ('{"moves": 3}', "neither a map"),
        ('{"map": [[0', "Line 3 is not a level"),
        ("[]", "Line 3 is not a level"),
    ],
)
def test_records(line, expected):
    Path("set.jsonl").write_bytes(f'\ufeff{{"name": 7, "map": [[1]]}}\r\n\r\n{line}\r\n'.encode())
    first, (name, found) = read("set.jsonl")
    assert (first, name) == (("7", [[1]]), "level-2")
    assert found == expected if isinstance(expected, list) else expected in found


def test_records_of_sokoban_hold_xsb():
    Path("set.jsonl").write_text(json.dumps({"rows": ["######", "#@$.*#", "######"]}))
    assert read("set.jsonl", SOKOBAN)[0][1][1] == [1, 2, 3, 4, 5, 1]


def test_a_collection_gives_its_kept_levels(capsys):
    kept = {"format": 1, "tiles": ZELDA, "level": {"name": "Hall", "map": [[2, -1]], "pinned": [[0, 0]]}}
    for name in ("1.level", "2.removed", "board.draft"):
        Path(name).write_text(json.dumps(kept))
    Path("3.level").write_text("{")
    hall, (name, fault) = read(".")
    assert hall == ("Hall", [[2, 0]])
    assert (name, fault[:23]) == ("3.level", "The file is not a level")
    assert not capsys.readouterr().err


@pytest.mark.parametrize(
    ("place", "expected"), [("absent", "no file or folder"), ("bare", "no level"), ("none.jsonl", "no level")]
)
def test_a_source_without_levels_is_refused(place, expected):
    Path("bare").mkdir()
    Path("none.jsonl").write_text("\n")
    with pytest.raises(UserError, match=expected):
        read(place)
