from itertools import groupby
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from research import UserError
from research.pcgrl import problems
from research.pcgrl.level_files import FORMATS, read_level, read_start_and_pins, require_format
from research.pcgrl.level_files.reading import read_all_levels
from research.pcgrl.level_files.xsb import find_boards

SOKOBAN = tuple(problems.find_problem("sokoban").tiles)
PLAYED = problems.find_problem("sokoban")().as_played().palette
ZELDA = tuple(problems.find_problem("zelda").tiles)
ROOM = "######\n#@ $.#\n######\n"
ROOM_TILES = [[1] * 6, [1, 2, 0, 3, 4, 1], [1] * 6]
LEVELS = arrays(np.int8, array_shapes(min_dims=2, max_dims=2, max_side=7), elements=st.integers(0, 4))
_, as_xsb = FORMATS["xsb"]


def read(text, name="a.xsb", tiles=SOKOBAN, **options):
    Path(name).write_bytes(text.encode())
    return read_level(Path(name), tiles, **options).tolist()


def corridor(width):
    return f"{'#' * width}\n{'#@$.'.ljust(width - 1)}#\n{'#' * width}\n"


@given(LEVELS)
def test_what_is_written_has_walls_all_round_and_reads_back(level):
    text = as_xsb(level, SOKOBAN)
    rows = text.removesuffix("Border: added\n").splitlines()
    assert set(rows[0] + rows[-1] + "".join(row[0] + row[-1] for row in rows)) == {"#"}
    assert read(text) == level.tolist()


@given(LEVELS)
def test_run_length_encoding_changes_nothing(level):
    walled = np.pad(level, 1, constant_values=1)
    line = "|".join(as_xsb(walled, SOKOBAN).replace(" ", "-").splitlines())
    assert read("".join(f"{len(list(run))}{sign}" for sign, run in groupby(line))) == walled.tolist()


def test_a_walled_level_is_written_as_it_is():
    assert as_xsb(np.array(ROOM_TILES), SOKOBAN) == ROOM


def test_the_largest_map_fits_with_its_added_border():
    assert np.shape(read(as_xsb(np.zeros((256, 256), int), SOKOBAN))) == (256, 256)


@pytest.mark.parametrize("name", ["a.xsb", "a.SOK", "a.txt"])
@pytest.mark.parametrize(
    "text",
    [
        ROOM,
        "::::::\n:: Box...: b  $ :...Box ::\n\nB\n" + ROOM.replace("@", "p").replace("$", "b"),
        "\ufeff" + ROOM.replace(" ", "_").replace("\n", "  \r\n"),
        "; First\n\n  ######\n  #@-$.# ; easy\n  ######\nTitle: One\nAuthor: me@home\n\nSolution\nrR\n",
        f"#########\n# Mine  #\n#########\n\n# made today\n#1\n{ROOM}--------\n",
        f"{ROOM}Comment:\n####\n#@$#\nComment-End:\n",
    ],
)
def test_boards_as_people_write_them(name, text):
    assert read(text, name) == ROOM_TILES


def test_groups_repeat():
    assert read("2(3#)|#@-$.#|3(2(#))|") == ROOM_TILES


def test_what_lies_outside_ragged_walls_is_wall():
    level = read("  ###\n###.#\n#@ $##\n#    #\n######\n")
    assert level == [[1] * 6, [1, 1, 1, 4, 1, 1], [1, 2, 0, 3, 1, 1], [1, 0, 0, 0, 0, 1], [1] * 6]


def test_a_board_without_walls_keeps_its_floor():
    assert read("----\n@$.-\n") == [[0, 0, 0, 0], [2, 3, 4, 0]]


@pytest.mark.parametrize(
    "layout",
    [
        "; {title}\n{board}",
        "; {title}\n\n{board}\n",
        "{board}; {title}\n\n",
        "{board}\n; {title}\n\n",
        "'{title}'\n{board}\n",
        "{board}Title: {title}\nAuthor: Me\n",
        "{board}\nTitle: {title}\n\n",
        "Title: {title}\n{board}",
        "; {title}\n{board}Author: Me\n",
        "#########\n\n{title}\n{board}\n",
    ],
)
@pytest.mark.parametrize("name", ["a.xsb", "a.txt"])
def test_a_level_is_chosen_by_number_or_title(layout, name):
    widths = {"Narrow": 6, "In between": 7, "Wide": 8}
    text = "".join(layout.format(title=title, board=corridor(width)) for title, width in widths.items())
    for number, (title, width) in enumerate(widths.items(), start=1):
        for level in (number, str(number), title.upper()):
            assert np.shape(read(text, name, level=level)) == (3, width)


def test_the_border_note_stays_with_its_board_in_joined_files():
    text = as_xsb(np.array([[2, 3, 4]]), SOKOBAN) + ROOM
    assert [read(text, level=1), read(text, level=2)] == [[[2, 3, 4]], ROOM_TILES]


@pytest.mark.parametrize(
    ("text", "level", "expected"),
    [
        (f"{ROOM}\n{ROOM}", None, "holds 2 levels. Choose one with level="),
        (f"{ROOM}\n{ROOM}", 0, "go from 1 to 2"),
        (f"{ROOM}\n{ROOM}", 3, "go from 1 to 2"),
        (f"; A\n{ROOM}\n; A\n{ROOM}", "A", "several levels of a.xsb: 1, 2"),
        (ROOM, "B", "no level of a.xsb has that title"),
        (ROOM.replace("$", "*"), None, r"line 2, column 4: '\*' is a crate on a goal"),
        (ROOM.replace("@", "+"), None, r"'\+' is the player on a goal"),
        (ROOM.replace(".", "t"), None, "line 2, column 5: 't' is not an XSB sign"),
        (ROOM.replace("#@", "x@"), None, "line 2, column 1: 'x'"),
        (ROOM.replace(".#", "."), None, "not enclosed, and its rows differ"),
        (ROOM.replace(".#", ". ") + "Border: added", None, "gap in its outer wall"),
        ("; nothing\n", None, "holds no level"),
        ("999(999(999(#@)))", None, "too large"),
        ("9" * 5000 + "#@", None, "too large"),
        ("257#|#@$.253#|257#", None, "257x3"),
        ("3(#@", None, "not closed"),
        ("#@3", None, "no sign to repeat"),
    ],
)
def test_faults_are_named(text, level, expected):
    with pytest.raises(UserError, match=expected):
        read(text, level=level)


@given(st.text("#@$.*+ -_|()23\n\n;:x\t?²", max_size=30), st.sampled_from(["a.xsb", "a.txt"]))
def test_any_text_gives_a_level_or_a_message(text, name):
    try:
        level = read(text, name, level=1)
    except UserError as error:
        assert name in str(error)
    else:
        assert np.isin(level, range(5)).all()


def test_a_text_file_with_two_readings_is_refused():
    with pytest.raises(UserError, match=r"two ways.*\.xsb"):
        read("#####\n#@$.#\n#####\n", "a.txt")


@pytest.mark.parametrize(
    ("row", "expected"), [("#@$.t#", [1, 2, 3, 0, 4, 1]), ("#@$..#", [1, 2, 3, 0, 0, 1])]
)
def test_a_text_grid_that_is_no_xsb_puzzle_keeps_its_floor(row, expected):
    assert read(f"######\n{row}\n######\n", "a.txt")[1] == expected


def test_xsb_is_for_sokoban_alone():
    require_format("xsb", SOKOBAN)
    require_format("tiled", ZELDA)
    with pytest.raises(UserError, match="formats=xsb is for Sokoban's tiles"):
        require_format("xsb", ZELDA)
    with pytest.raises(UserError, match="this problem's tiles are empty, solid, player, key"):
        read(ROOM, tiles=ZELDA)


def test_the_level_applies_to_whichever_of_start_and_pins_is_a_collection():
    Path("start.xsb").write_text(f"{corridor(7)}\n{ROOM}")
    Path("pins.xsb").write_text("######\n#@???#\n######\n")
    levels = read_start_and_pins(Path("start.xsb"), Path("pins.xsb"), SOKOBAN, level=2)
    assert levels["map"].tolist() == ROOM_TILES
    assert levels["pins"][1].tolist() == [1, 2, -1, -1, -1, 1]


BOARDS = [
    "#####\n#pb.#\n#####\n",
    "5#|#pb.#|5#\n",
    " ###\nB  B\n#P #\n####\n",
    "#####\n#PCT#\n#####\n",
    "#####\n#@xo#\n#####\n",
    "####\n#+*#\n####\n",
]
BETWEEN = [
    "\n",
    "-----\n",
    "1-2\n",
    "; next\n",
    "\n$$$$$$\n\n",
    "\n-----|-----\n\n",
    "Comment: hard\n",
    "Comment:\n",
    "\n###############\n# me@home.org #\n###############\n\n",
]


@pytest.mark.parametrize("between", BETWEEN)
def test_no_board_is_skipped_and_nothing_else_is_counted(between):
    for board in BOARDS:
        text = f"{board}{between}{ROOM}Comment: easy\nComment-End:\n"
        assert read(text, "a.sok", level=2) == ROOM_TILES


def test_an_slc_collection_is_read_in_its_own_encoding():
    levels = "".join(
        f'<Level Id="{title}"><L>{"</L><L>".join(board.splitlines())}</L></Level>'
        for title, board in (("Süd", corridor(7)), ("Nord", ROOM))
    )
    header = '<?xml version="1.0" encoding="ISO-8859-1"?>'
    text = f"{header}<SokobanLevels><LevelCollection>{levels}</LevelCollection></SokobanLevels>"
    Path("a.slc").write_text(text, "latin-1")
    assert read_level(Path("a.slc"), SOKOBAN, level="süd").shape == (3, 7)
    assert read_level(Path("a.slc"), SOKOBAN, level=2).tolist() == ROOM_TILES
    with pytest.raises(UserError, match="SLC collection"):
        read(text[:-9], "a.slc")


def test_levels_with_something_on_a_goal_are_left_out_aloud_and_the_others_keep_their_numbers(capsys):
    Path("a.xsb").write_text("\n".join([ROOM, ROOM.replace(" ", "*"), ROOM, ROOM.replace("@", "P")]))
    assert [number for number, _ in read_all_levels(Path("a.xsb"), SOKOBAN)] == [1, 3]
    assert "2 of the 4 levels of a.xsb are left out (2, 4)" in capsys.readouterr().err


@given(arrays(np.int8, array_shapes(min_dims=2, max_dims=2, max_side=7), elements=st.integers(0, 6)))
def test_crates_and_the_player_on_goals_are_written_and_read_for_play(level):
    assert read(as_xsb(level, PLAYED), tiles=PLAYED) == level.tolist()


@pytest.mark.parametrize("name", ["a.xsb", "a.txt"])
@pytest.mark.parametrize(
    "saved",
    [
        str.strip,
        lambda text: text.replace(" ", "\N{NO-BREAK SPACE}"),
        lambda text: "".join(f"\t{line}\n" for line in text.splitlines()),
    ],
)
def test_a_board_that_was_trimmed_or_pasted_is_the_same_board(name, saved):
    board = "   ####\n####  #\n#+$*  #\n#######\n"
    expected = [[1] * 7, [1, 1, 1, 1, 0, 0, 1], [1, 6, 3, 5, 0, 0, 1], [1] * 7]
    assert read(saved(board), name, PLAYED) == read(board, name, PLAYED) == expected


def test_crates_on_goals_may_decorate_a_level_or_be_its_wall():
    assert read("#####  *\n#@$.#\n#####\n", tiles=PLAYED)[:2] == [[1] * 7 + [5], [1, 2, 3, 4, 1, 1, 1, 1]]
    assert read("#####\n#@$.#\n##*##\n # \n", tiles=PLAYED)[2:] == [[1, 1, 5, 1, 1], [0, 1, 0, 0, 0]]


@pytest.mark.parametrize(
    ("layout", "title"),
    [
        ("; My set\n\n; First\n{}", "First"),
        ("; 1\n{}Title: First\nAuthor: Me\n", "First"),
        ("{}Author: Me\n", ""),
    ],
)
def test_a_board_has_one_title(layout, title):
    assert find_boards(layout.format(ROOM))[0].title == title
