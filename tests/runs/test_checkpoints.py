import errno
import io
import zipfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays, scalar_dtypes

from research import UserError
from research.core.errors import RunError
from research.runs.checkpoints import Checkpoints, read_archive, write_archive
from research.system import files

pytestmark = pytest.mark.slow


leaves = (
    st.none()
    | st.integers()
    | st.floats()
    | st.text()
    | arrays(scalar_dtypes().filter(lambda dtype: dtype.kind in "biuf"), array_shapes(min_dims=0, min_side=0))
)
trees = st.recursive(
    leaves,
    lambda inner: (
        st.lists(inner)
        | st.tuples(inner, inner)
        | st.dictionaries(st.text() | st.just("$array") | st.integers(), inner)
    ),
    max_leaves=8,
)


@given(tree=trees)
def test_any_state_survives_an_archive(tmp_path_factory, tree):
    path = tmp_path_factory.mktemp("archive") / "state.npz"
    write_archive(path, {"part": tree})
    assert repr(read_archive(path, ["part"])["part"]) == repr(tree)


def test_objects_are_refused_and_the_old_file_stays(tmp_path):
    write_archive(path := tmp_path / "state.npz", {"part": 1})
    with pytest.raises(RunError, match=r"part\.inner is a set"):
        write_archive(path, {"part": {"inner": {1}}})
    assert read_archive(path, ["part"]) == {"part": 1}
    assert list(tmp_path.iterdir()) == [path]


def test_a_pickle_in_an_archive_is_not_loaded(tmp_path):
    with zipfile.ZipFile(tmp_path / "state.npz", "w") as archive:
        archive.writestr("part.json", '{"$array": "0.npy"}')
        with archive.open("0.npy", "w") as member:
            np.save(member, np.array([{}]), allow_pickle=True)
    with pytest.raises(ValueError, match="allow_pickle"):
        read_archive(tmp_path / "state.npz", ["part"])


def saved(folder, *steps):
    checkpoints = Checkpoints(folder, read_config=dict)
    for step in steps:
        checkpoints.save_latest({"steps": step, "policy": np.arange(2000) + step})
    return checkpoints


@given(position=st.floats(0, 1, exclude_max=True), cut=st.booleans())
def test_damage_is_never_read_as_data(tmp_path_factory, position, cut):
    checkpoints = saved(tmp_path_factory.mktemp("damaged"), 1, 2)
    data = bytearray((path := checkpoints.newest_first()[0]).read_bytes())
    data[at := int(position * len(data))] ^= 0xFF
    path.write_bytes(data[:at] if cut else data)
    loaded = checkpoints.load_latest(["steps", "policy"])
    assert np.array_equal(loaded["policy"], np.arange(2000) + loaded["steps"])


def test_two_are_kept_and_the_older_is_the_fallback(tmp_path, capsys):
    checkpoints = saved(tmp_path, 1, 2, 10)
    newest, older = checkpoints.newest_first()
    newest.write_bytes(b"")
    assert checkpoints.load_latest(["steps"]) == {"steps": 2}
    assert f"{newest} is damaged" in capsys.readouterr().err
    older.write_bytes(b"")
    with pytest.raises(UserError, match="Every latest checkpoint"):
        checkpoints.load_latest(["steps"])


@pytest.mark.parametrize("failing_read", range(1, 30, 2))
def test_a_read_error_at_any_moment_is_an_error_and_costs_no_file(tmp_path, monkeypatch, failing_read):
    checkpoints = saved(tmp_path, 1, 2)
    before, reads = checkpoints.newest_first(), iter(range(1, 10_000))

    class Unreliable(io.FileIO):
        def read(self, *size):
            if next(reads) == failing_read:
                raise OSError(errno.EIO, "Input/output error")
            return super().read(*size)

    with monkeypatch.context() as patch:
        patch.setattr(io, "open", Unreliable)
        with pytest.raises(RunError, match="cannot be read: Input/output error"):
            checkpoints.load_latest(["steps", "policy"])
    assert checkpoints.newest_first() == before


def test_a_file_that_cannot_be_replaced_stays_whole(tmp_path, monkeypatch):
    def held_open(*_):
        raise PermissionError(errno.EACCES, "Access is denied")

    write_archive(path := tmp_path / "best.npz", {"part": 1})
    monkeypatch.setattr(files, "OPEN_ELSEWHERE_SECONDS", 0)
    monkeypatch.setattr(Path, "replace", held_open)
    with pytest.raises(PermissionError, match=r"Close any program .*best\.npz"):
        write_archive(path, {"part": 2})
    assert read_archive(path, ["part"]) == {"part": 1}
    assert list(tmp_path.iterdir()) == [path]
