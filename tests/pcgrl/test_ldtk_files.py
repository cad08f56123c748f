import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from research import UserError
from research.pcgrl.art import Art
from research.pcgrl.level_files import read_document, read_level
from research.pcgrl.level_files.formats import Named, files_of
from research.pcgrl.problems import find_problem

ZELDA = tuple(find_problem("zelda").tiles)


def layer(name, layer_type, **keys):
    size = {"__cWid": 3, "__cHei": 2, "__gridSize": 16}
    return {"__identifier": name, "__type": layer_type, "intGridCsv": [], "entityInstances": []} | size | keys


def grid(*values, name="Walls", **keys):
    return layer(name, "IntGrid", intGridCsv=values, **keys)


def entities(*things, **keys):
    return layer("Things", "Entities", entityInstances=things, **keys)


def entity(name, x, y, **keys):
    return {"__identifier": name, "__grid": [x, y], "width": 16, "height": 24} | keys


def level(*layers, title="Cave"):
    return {"identifier": title, "layerInstances": layers}


def read(*levels, names=None, file="a.ldtk", tiles=ZELDA, project=None, **options):
    values = [{"value": value, "identifier": name} for value, name in (names or {}).items()]
    whole = {"defs": {"layers": [{"identifier": "Walls", "intGridValues": values}]}, "levels": levels}
    Path(file).write_text(json.dumps(whole | (project or {}), indent="\t"), "utf-8-sig", newline="\r\n")
    return read_level(Path(file), tiles, **options).tolist()


WALLS = grid(1, 0, 0, 0, 0, 1)


@given(arrays(int, array_shapes(min_dims=2, max_dims=2), elements=st.integers(0, 7)))
def test_values_without_names_are_ids(ids):
    size = {"__cHei": ids.shape[0], "__cWid": ids.shape[1]}
    assert read(level(grid(*ids.ravel().tolist(), **size))) == ids.tolist()


@pytest.mark.parametrize("file", ["a.LDTK", "a.json"])
def test_named_values_lie_below_entities_and_art_is_left_out(file):
    things = entities(entity("Player", 0, 0), entity("Door", 1, 1))
    cave = level(layer("Art", "Tiles", **{"__cWid": 9}), things, grid(2, 1, 0, 0, 0, 2))
    names = {1: "Key", 2: "solid", 3: "unused"}
    assert read(cave, names=names, file=file) == [[2, 3, 0], [0, 4, 1]]
    assert read(cave, names=names, file=file, allow_free=True) == [[2, 3, -1], [-1, 4, 1]]
    assert read(cave, names=names, file=file, ignore_layers=["Things"]) == [[1, 3, 0], [0, 0, 1]]


def test_levels_are_counted_through_worlds_and_may_have_files_of_their_own():
    Path("a").mkdir()
    Path("a/Hall.ldtkl").write_text(json.dumps(level(grid(*[1] * 6))))
    hall = {"identifier": "Hall", "layerInstances": None, "externalRelPath": "a/Hall.ldtkl"}
    worlds = {"worlds": [{"levels": [level(WALLS)]}, {"levels": [hall]}]}
    assert read(project=worlds, level=2) == read(project=worlds, level="hall") == [[1] * 3] * 2
    with pytest.raises(UserError, match="holds 2 levels"):
        read(project=worlds)
    Path("a/Hall.ldtkl").unlink()
    with pytest.raises(UserError, match=r"Hall\.ldtkl, which is missing"):
        read(project=worlds, level=2)


@pytest.mark.parametrize(
    ("layers", "options", "expected"),
    [
        ([WALLS], {"names": {1: "walls"}}, "value 1 is named 'walls'.\nName it one of empty, solid"),
        ([WALLS], {"names": {1: None, 2: "key"}}, "value 1 has no name"),
        ([WALLS], {"names": {1: None, 2: "key"}, "allow_free": True}, "value 1 has no name"),
        ([WALLS, grid(*[1] * 6, name="Biome")], {}, r"has no name.\n.*ignore_layers=\[Biome\]"),
        ([grid(*[9] * 6)], {}, "value 9 has no name"),
        ([WALLS | {"visible": False}], {}, "it is hidden"),
        ([WALLS], {"tiles": ("rock", "air")}, "no tile is named empty"),
        ([layer("Art", "Tiles")], {}, "no IntGrid layer"),
        ([entities(entity("Key", -1, 0)), WALLS], {}, "outside the level"),
        ([entities(entity("Door", 0, 0, width=32)), WALLS], {}, "several cells"),
        ([entities(entity("Key", 1, 0), entity("Bat", 1, 0)), WALLS], {}, "shares its cell"),
        ([entities(entity("Key", 1, 0), **{"__pxTotalOffsetX": 16}), WALLS], {}, "same grid size and offset"),
        ([grid(1, 0)], {}, "cannot be read as an LDtk project"),
        ([grid(1, **{"__cWid": 999})], {}, "256x256"),
    ],
)
def test_what_would_be_a_guess_is_refused(layers, options, expected):
    with pytest.raises(UserError, match=expected):
        read(level(*layers), **options)


@pytest.mark.parametrize("text", ["", "[]", '{"levels": [3]}', '{"levels": []}', "{{{"])
def test_a_damaged_project_gets_a_message(text):
    Path("a.ldtk").write_text(text)
    with pytest.raises(UserError, match=r"a\.ldtk"):
        read_level(Path("a.ldtk"), ZELDA)


def project_to_edit():
    """Walls with an auto-layer, a door with a field, and a chest that is no tile. No level has a bat."""
    door = entity("Door", 1, 1, px=[24, 32], iid="the-door", fieldInstances=[{"__value": "crypt2"}])
    walls = grid(1, 0, 0, 0, 0, 1, layerDefUid=1, autoLayerTiles=[{"px": [0, 0]}])
    health = {
        "identifier": "hp",
        "__type": "Int",
        "uid": 9,
        "isArray": False,
        "defaultOverride": {"params": [3]},
    }
    looks = {"uid": 7, "width": 16, "height": 16, "pivotX": 0.5, "pivotY": 1, "tags": [], "color": "#FF0000"}
    definitions = {
        "layers": [{"identifier": "Walls", "intGridValues": [{"value": 1, "identifier": "solid"}]}],
        "entities": [{"identifier": name, "fieldDefs": [health], **looks} for name in ("Door", "Bat")],
    }
    read(level(entities(entity("Chest", 2, 0), door), walls), project={"defs": definitions})
    return read_document(Path("a.ldtk"), Art(ZELDA))


def test_a_project_is_written_back_with_only_its_changes(capsys):
    document = project_to_edit()
    assert "the entities Chest are not read" in capsys.readouterr().err
    assert document.files_of("a", document.level) == {"a.ldtk": Path("a.ldtk").read_bytes()}

    expected = json.loads(Path("a.ldtk").read_bytes())
    things, walls = expected["levels"][0]["layerInstances"]
    things["entityInstances"][1] |= {"__grid": [0, 1], "px": [8, 32]}
    assert json.loads(document.files_of("a", np.array([[1, 0, 0], [4, 0, 1]]))["a.ldtk"]) == expected

    written = json.loads(document.files_of("a", np.array([[1, 1, 0], [5, 4, 1]]))["a.ldtk"])
    things, walls = written["levels"][0]["layerInstances"]
    bat = things["entityInstances"][-1]
    assert (bat["px"], bat["defUid"], bat["fieldInstances"][0]["__value"]) == ([8, 32], 7, 3)
    assert (walls["intGridCsv"], walls["autoLayerTiles"]) == ([1, 1, 0, 0, 0, 1], None)
    assert "draws its auto-layers anew" in capsys.readouterr().err

    with pytest.raises(UserError, match="no IntGrid value or entity named key"):
        document.written(np.full((2, 3), 3))
    with pytest.raises(UserError, match="written at no other size"):
        document.written(np.zeros((3, 3), int))


def test_a_level_that_the_project_cannot_hold_does_not_cost_the_others():
    document = project_to_edit()
    levels = [Named("keys", np.full((2, 3), 3), document), Named("plain", document.level, document)]
    files = files_of(levels, "ldtk", Art(ZELDA))
    assert next(files)[0] == "plain.ldtk"
    with pytest.raises(UserError, match=r"keys cannot be written\. .* entity named key"):
        next(files)


@given(arrays(int, (2, 3), elements=st.sampled_from([0, 1, 4, 5])))
def test_any_level_of_its_tiles_reads_back_from_a_project(cells):
    Path("b.ldtk").write_bytes(project_to_edit().files_of("b", cells)["b.ldtk"])
    assert read_level(Path("b.ldtk"), ZELDA).tolist() == cells.tolist()
