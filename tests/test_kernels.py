"""The cache of compiled kernels."""

import errno
import shutil
import subprocess
import sys
from pathlib import Path

import numba
import numpy as np
import pytest

from research import RunError
from research.compute import random_generators
from research.compute.kernels import compiling_announced, kernel
from tests.harness import ROOT


def add_one(values):
    return values.sum() + 1


@pytest.fixture
def compile_anew(tmp_path, monkeypatch):
    """Makes the same built-in kernel as each new process would."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(add_one, "__module__", random_generators.__name__)

    def compiled():
        add_one.__qualname__ = "add_one"
        return kernel(add_one)

    return compiled


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
@pytest.mark.parametrize("kept_bytes", [0, 40])
def test_a_damaged_file_is_compiled_again(compile_anew, suffix, kept_bytes):
    compile_anew()(np.ones(2))
    (file,) = Path("cache").rglob(f"*.{suffix}")
    file.write_bytes(file.read_bytes()[:kept_bytes])
    assert compile_anew()(np.ones(2)) == 3
    mended = compile_anew()
    assert mended(np.ones(2)) == 3
    assert mended.stats.cache_hits


def test_a_full_disk_names_the_folder(compile_anew, monkeypatch, tmp_path):
    def fail(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("numba.core.caching.IndexDataCacheFile.save", fail)
    with pytest.raises(RunError, match=r"No space left.*NUMBA_CACHE_DIR") as raised:
        compile_anew()(np.ones(2))
    assert str(tmp_path / "cache") in str(raised.value)


def test_without_any_folder_to_write_to_it_asks_for_one(compile_anew, monkeypatch):
    Path("cache").touch()
    monkeypatch.setattr(numba.config, "CACHE_LOCATOR_CLASSES", "UserProvidedCacheLocator")
    unused = compile_anew()
    with pytest.raises(RunError, match="Set NUMBA_CACHE_DIR"):
        unused(np.ones(2))


def test_compiling_is_announced_once_and_loading_is_not(compile_anew, capsys):
    for expected in (1, 0):
        with compiling_announced():
            for dtype in (float, int):
                compile_anew()(np.ones(2, dtype))
        assert capsys.readouterr().out.count("Compiling") == expected


@kernel
def steps_to_zero(generators, number):
    if number == 0:
        return 0
    return 1 + steps_to_zero(generators, random_generators.below(generators, 0, number))


def test_a_users_recursive_kernel_gets_from_a_built_in_one_what_python_gets():
    generators = np.ones(1, np.uint64)
    number, expected = 1000, 0
    while number:
        number = random_generators.below(generators, 0, number)
        expected += 1
    assert steps_to_zero(np.ones(1, np.uint64), 1000) == expected > 1


@pytest.mark.slow
def test_an_edit_discards_only_the_kernels_that_can_call_it():
    shutil.copytree(ROOT / "research", "research", ignore=shutil.ignore_patterns("__pycache__"))
    script = (
        "from research.games.duel.rules import deal; from research.pcgrl.bitboard import __name__ as other\n"
        "from research.compute.kernels import _fingerprint; print(deal.__qualname__, _fingerprint(other))"
    )

    def names():
        return subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout.split()

    before = names()
    with Path(random_generators.__file__).relative_to(ROOT).open("a") as callee:
        callee.write("# An edit.\n")
    assert [old == new for old, new in zip(before, names(), strict=True)] == [False, True]
