"""`stored/` has a collection of each released format, written by that release's own code."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from research.designing.collection import Collection, Shelf, StaleDraftError
from research.designing.downloads import Export, download_of
from research.designing.messages import Draft, Sketch
from research.pcgrl.art import Art
from research.pcgrl.level_files.reading import document_from
from research.pcgrl.problems import find_problem

STORED = Path(__file__).parent / "stored"
ZELDA = tuple(find_problem("zelda").tiles)


def sketch_of(*row):
    return Sketch(map=[list(row)], pinned=[[0] * len(row)])


def test_a_collection_of_format_1_opens_whole():
    folder = Path(shutil.copytree(STORED / "format-1", "kept"))
    with Collection.opened(folder, ZELDA) as collection:
        collection.restore(next(folder.glob("*.removed")).stem)
        levels, faults = collection.levels()
        draft = collection.latest_draft().level
    cave, restored = levels.values()
    assert not faults
    assert (cave.name, cave.targets) == ("Höhle 鍵", {"path-length": 12.5})
    assert (cave.map, cave.pinned) == ([[2, 0, 3, 1], [-1, 0, 4, 1]], [[1, 0, 0, 2], [0, 0, 1, 2]])
    assert (restored.name, restored.map) == ("gone", [[2, 3, 4]])
    assert (draft.map, draft.pinned) == ([[5, -1]], [[1, 0]])


def test_a_collection_of_format_2_opens_whole():
    with Collection.opened(Path(shutil.copytree(STORED / "format-2", "kept")), ZELDA) as collection:
        (kept,) = collection.levels()[0].values()
        draft = collection.latest_draft()
        document = document_from(collection.document(kept.document), Art(ZELDA))
    assert draft.level == kept
    assert (kept.map[0], kept.pinned[0]) == ([2, 5, 0, 1], [0, 1, 0, 2])
    assert kept.whole.map == [[2, 5, 0, 0, 3], *document.level[1:].tolist()]
    assert [step.size for step in draft.past[-2:]] == [None, (5, 3)]
    assert draft.future[0].cells == [(0, 1, 6, 1)]


def test_a_stale_write_is_refused_and_a_repeated_one_is_not():
    with Collection.opened(Path("kept"), ZELDA) as collection:
        assert collection.save_draft("tab", Draft(level=sketch_of(1))) == 1
        assert collection.save_draft("tab", Draft(level=sketch_of(1))) == 1
        assert collection.save_draft("tab", Draft(revision=1, level=sketch_of(2))) == 2
        with pytest.raises(StaleDraftError):
            collection.save_draft("tab", Draft(revision=1, level=sketch_of(3)))
        assert collection.latest_draft().level.map == [[2]]


def test_a_damaged_draft_is_named_and_not_written_over():
    with Collection.opened(Path("kept"), ZELDA) as collection:
        collection.save_draft("whole", Draft(level=sketch_of(1)))
        Path("kept/tab.draft").write_text('{"format": 2, "til')
        with pytest.raises(StaleDraftError):
            collection.save_draft("tab", Draft(level=sketch_of(2)))
        assert collection.levels(Shelf.DRAFTS)[1] == ["tab.draft is damaged."]
        assert collection.latest_draft().level.map == [[1]]


def test_levels_follow_their_tiles_names_when_the_game_gains_or_loses_one():
    with Collection.opened(Path("kept"), ("air", "rock", "gem")) as collection:
        collection.add([sketch_of(0, 1, -1), sketch_of(2)])
    with Collection.opened(Path("kept"), ("air", "lava", "rock")) as collection:
        levels, faults = collection.levels()
    assert [level.map for level in levels.values()] == [[[0, 2, -1]]]
    assert "holds the tile gem, which this game does not have" in faults[0]


@pytest.mark.parametrize(
    ("name", "stem"),
    [("हिन्दी कक्ष", "हिन्दी-कक्ष"), ("Ho\u0308hle", "Höhle"), ("../../NUL", "NUL-2"), ("鍵" * 200, "鍵" * 60)],
    ids=range(4),
)
def test_a_files_name_keeps_the_letters_of_its_levels(name, stem):
    level = Export(name, np.zeros((1, 1), np.uint8), playable=True, document=None)
    assert download_of([level], "text", Art(ZELDA), {})[0] == f"{stem}.txt"
