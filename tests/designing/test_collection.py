"""`stored/` has a collection of each released format, written by that release's own code."""

import shutil
from pathlib import Path

from research.designing.collection import Collection
from research.pcgrl.problems import find_problem


def test_a_collection_of_format_1_opens_whole():
    folder = Path(shutil.copytree(Path(__file__).parent / "stored/format-1", "kept"))
    with Collection.opened(folder, tuple(find_problem("zelda").tiles)) as collection:
        collection.restore(next(folder.glob("*.removed")).stem)
        levels, faults = collection.levels()
        draft = collection.draft()
    cave, restored = levels.values()
    assert not faults
    assert (cave.name, cave.targets) == ("Höhle 鍵", {"path-length": 12.5})
    assert (cave.map, cave.pinned) == ([[2, 0, 3, 1], [-1, 0, 4, 1]], [[1, 0, 0, 2], [0, 0, 1, 2]])
    assert (restored.name, restored.map) == ("gone", [[2, 3, 4]])
    assert (draft.map, draft.pinned) == ([[5, -1]], [[1, 0]])
