"""Reading game files and their examples, as users write them."""

import json
from pathlib import Path

import numpy as np
import pytest

from research.core.errors import UserError
from research.pcgrl.art import Art
from research.pcgrl.game.file import game_files, read_game
from research.pcgrl.level_files import FORMATS, read_level

GAME = """\
view: top
tiles:
  floor: {sign: "."}
  wall: {sign: "#", role: wall}
  key: {sign: "k", role: key, opens: gate}
  gate: {sign: "K", role: lock}
  hero: {sign: "@", role: start}
  flag: {sign: "e", role: exit}
examples: rooms
"""
ROOM = "@k#.\n..Ke\n"
ROOM_IDS = [[4, 2, 1, 0], [0, 0, 3, 5]]
# Signs and names that YAML, tables and pins give a meaning of their own.
AWKWARD = """\
view: top
tiles:
  no: {sign: " "}
  石の壁: {sign: 壁, role: wall}
  "a, b": {sign: ","}
  null: {sign: "?"}
  1.50: {sign: 0, role: item}
  the hero: {sign: '"', role: Start}
examples: rooms
"""


def saved(text=GAME, **rooms):
    """A keyword's last underscore stands for the dot of the file's name."""
    Path("rooms").mkdir(exist_ok=True)
    for name, content in (rooms or {"a_txt": ROOM}).items():
        Path("rooms", ".".join(name.rsplit("_", 1))).write_bytes(content.encode())
    Path("game.yaml").write_bytes(text.encode())
    return read_game("game.yaml")


def examples_of(game):
    return [level.tolist() for level in game.examples.values()]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("role: wall", "role: wal", r"tiles.wall.role: there is no role 'wal'. Choose from: wall, platform"),
        (", opens: gate", "", "the key key opens nothing. Set its opens to one of: gate"),
        ("opens: gate", "opens: wall", "opens nothing, since 'wall' is no tile with role: lock"),
        ("role: key, opens: gate", "role: item", "no key opens the lock gate"),
        ('"K"', '"k"', "the tiles key and gate both have the sign 'k'"),
        ("  flag:", "  hero:", "line 8: hero is given twice"),
        ("  flag:", "  jumps:", "jumps, which is the name of a statistic"),
        ('"#"', "#", "put each sign in quotes"),
        ('"#"', '"##"', "a sign is one character"),
        ("role: wall", "rol: wall", "Did you mean tiles.wall.role"),
        ("role: wall", "role: ladder", "wall means nothing with view: top"),
        ("role: wall", "count: [5, 2]", "goes from 5 down to 2"),
        ("role: wall", "count: 3-8", r"a range such as \[3, 8\]"),
        (", role: start", "", "the player has nowhere to begin"),
        ("view: top", "view: top\nexit: right", "both exit: right and the tile flag"),
        ("view: top", "", "view is missing"),
        ("view: top", "view: top\nsize: [300, 4]", "less than or equal to 256"),
        ("view: top", "view: top\ngoals: {path-lenght: 3}", "Did you mean path-length"),
        (
            "view: top",
            "view: side\njump: [[[0, -1], [3, -1]]]",
            r"from \[0, -1\] to \[3, -1\], which is not beside",
        ),
        ("view: top", "view: side\njump: [[[0, 1]]]", "does not begin upward"),
        ("view: top", "view: &a top\nstart: *a", "takes no .alias"),
        ("view: top", "view: " + "[" * 600, "nested too deeply"),
        ("examples: rooms", "examples: room", "room, which does not exist"),
        ("examples: rooms", "", "without examples, it needs a size"),
    ],
    ids=range(24),
)
def test_a_faulty_game_file_is_refused_with_the_cause(old, new, message):
    with pytest.raises(UserError, match=message) as refusal:
        saved(GAME.replace(old, new))
    assert str(refusal.value).startswith("game.yaml: ")


@pytest.mark.parametrize(
    ("room", "place"),
    [
        ("\n  @k#.\n  ..KE\n", "line 3, column 6: 'E'"),
        ("@k#.\n.1Ke\n", "line 2, column 2: '1'"),
        ("@k#.\n. Ke\n", "line 2, column 2: ' '"),
    ],
)
def test_a_sign_that_the_game_lacks_is_named_with_its_place(room, place):
    with pytest.raises(UserError, match=f"a.txt, {place} is not a tile"):
        saved(a_txt=room)


def test_files_from_windows_give_the_same_game():
    clean = saved()
    text = GAME.replace("top", "Top").replace("rooms", r".\rooms")
    assert saved("\ufeff" + text.replace("\n", "\r\n"), a_txt="\ufeff\r\n@k#. \r\n..Ke\r\n\r\n") == clean


def test_examples_may_differ_in_format_and_size():
    palette = saved().palette
    tiled = json.loads(FORMATS["tiled"][1](np.array(ROOM_IDS), palette))
    # Designers leave the background unpainted.
    tiled["layers"][0]["data"] = [0 if tile == 1 else tile for tile in tiled["layers"][0]["data"]]
    game = saved(
        b_csv="@;key;1;.\n.;.;K;e\n", c_tmj=json.dumps(tiled), d_txt="@e", e_txt="@" + "." * 300 + "e"
    )
    assert examples_of(game)[:4] == [ROOM_IDS, ROOM_IDS, ROOM_IDS, [[4, 5]]]
    assert game.size == (4, 2)


def test_sokoban_collections_are_read_by_role():
    text = GAME.replace("role: key, opens: gate", "role: crate").replace("role: lock", "role: target")
    game = saved(text, a_xsb="#####\n#@$.#\n#####\n\n######\n#@ $.#\n######\n")
    assert [level[1] for level in examples_of(game)] == [[1, 4, 2, 3, 1], [1, 4, 0, 2, 3, 1]]


@pytest.mark.parametrize("format_name", ["text", "csv", "tiled"])
def test_awkward_signs_and_names_survive_each_format(format_name):
    game = saved(AWKWARD, a_txt=' "壁,?0\n\n壁\n')
    level = np.array([[0, 5, 1, 2, 3, 4], [0] * 6, [1, 0, 0, 0, 0, 0]])
    assert game.palette == ("no", "石の壁", "a, b", "null", "1.50", "the hero")
    assert examples_of(game) == [level.tolist()]
    suffix, text_of = FORMATS[format_name]
    Path(f"level{suffix}").write_text(text_of(level, game.palette), "utf-8")
    assert read_level(Path(f"level{suffix}"), game.palette).tolist() == level.tolist()


def test_a_copy_of_a_game_equals_it():
    game = saved(AWKWARD, a_txt=' "壁,?0\n\n壁\n', b_txt='"0')
    files = game_files("game.yaml")
    for name, text in files.items():
        Path("copy", name).parent.mkdir(parents=True, exist_ok=True)
        Path("copy", name).write_text(text, "utf-8")
    copy = Path("copy", next(iter(files)))
    assert read_game(copy) == game
    assert game_files(copy) == files


def test_an_edited_example_is_read_again():
    assert saved() != saved(a_txt=ROOM + "....\n")


def test_every_tile_looks_different():
    extra = "".join(
        f"  {role} {number}: {{sign: '{chr(0x3B1 + 3 * index + number)}', role: {role}}}\n"
        for index, role in enumerate(("none", "wall", "hazard", "item", "exit", "ice", "crate"))
        for number in range(3)
    )
    palette = saved(GAME.replace("examples:", f"{extra}examples:")).palette
    assert len({tile.tobytes() for tile in Art(palette).atlas(16)}) == len(palette) == 27
