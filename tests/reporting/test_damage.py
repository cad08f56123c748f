"""Whatever has happened to one run's files, the others are reported."""

import json
import shutil
from math import isfinite

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from research import compare_runs
from research.runs.directory import config_in
from tests.harness import command
from tests.runs.record_stored import STORED

FILES = ("config.yaml", "summary.json", "metrics.jsonl")
OLD = STORED / "format-1" / "zelda"


def pair(source, folder):
    for name in ("damaged", "whole"):
        shutil.copytree(source, folder / name, ignore=shutil.ignore_patterns("checkpoints", "media"))
    return folder / "damaged"


def reported(folder):
    """The damaged run, once the whole one has proved to be unharmed."""
    report = compare_runs(folder, metric="return")
    whole, damaged = report.runs.itertuples()
    assert whole.status == "finished"
    assert isfinite(whole.score)
    assert whole.method in set(report.results["method"]) & set(report.curves["method"])
    return damaged


def places(node, place=()):
    yield place
    for key, inner in node.items() if isinstance(node, dict) else ():
        yield from places(inner, (*place, key))


def test_a_config_that_is_cut_off_after_any_line_is_never_taken_for_another(zelda_run):
    lines = (zelda_run.path / "config.yaml").read_bytes().splitlines(keepends=True)
    assert not [end for end in range(len(lines)) if config_in(b"".join(lines[:end]))]
    edited = b"\xef\xbb\xbf" + b"".join([*lines, b"# My note\n"]).replace(b"\n", b"\r\n")
    assert config_in(edited) == config_in(b"".join(lines)) is not None


@settings(max_examples=25)
@given(st.booleans(), st.sampled_from(FILES), st.floats(0, 1), st.sampled_from([b"", b"\0" * 9, b"\xff"]))
def test_a_file_may_end_anywhere(zelda_run, tmp_path_factory, old, name, share, rest):
    file = pair(OLD if old else zelda_run.path, folder := tmp_path_factory.mktemp("cut")) / name
    content = file.read_bytes()
    file.write_bytes(content[: int(share * (len(content) - 2))] + rest)
    # Format 1's config has no mark at its end.
    assert reported(folder).remarks or (old and name == "config.yaml")


@settings(max_examples=40)
@given(
    st.data(), st.sampled_from(FILES[:2]), st.sampled_from([None, "text", -1, 0.5, [], [[1]], {}, {"a": 1}])
)
def test_any_entry_may_be_of_another_type(zelda_run, tmp_path_factory, data, name, value):
    file = pair(zelda_run.path, folder := tmp_path_factory.mktemp("typed")) / name
    load, dump = (json.loads, json.dumps) if name.endswith("json") else (yaml.safe_load, yaml.safe_dump)
    node = whole = {"file": load(file.read_text())}
    *parents, last = data.draw(st.sampled_from(list(places(whole["file"], ("file",)))))
    for parent in parents:
        node = node[parent]
    node[last] = value
    file.write_text(dump(whole["file"]))
    reported(folder)


@pytest.mark.parametrize("name", FILES)
def test_a_file_that_is_missing_or_cannot_be_read_is_remarked_on(zelda_run, tmp_path, name):
    (file := pair(zelda_run.path, tmp_path) / name).unlink()
    assert name in reported(tmp_path).remarks
    file.mkdir()
    assert name in reported(tmp_path).remarks


def test_the_page_names_a_damaged_run_and_keeps_no_figure_of_an_earlier_report(zelda_run, tmp_path):
    damaged = pair(zelda_run.path, tmp_path / "runs")
    (damaged / "config.yaml").write_text("env: pcgrl\nalgo:\n")
    command("report", "runs=runs", "out=report")
    assert (tmp_path / "report/figures/scores.pdf").exists()
    (mine := tmp_path / "report/figures/mine.png").touch()
    command("report", f"runs={damaged}", "out=report")
    assert "config.yaml is damaged" in (tmp_path / "report/index.html").read_text()
    assert list(mine.parent.iterdir()) == [mine]
