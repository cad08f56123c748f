import optuna
import pytest

from research import UserError
from research.sweeps.trials import open_journal
from tests.harness import refusal
from tests.sweeps.test_tune import SEARCH


def study_at(path):
    return optuna.create_study(storage=open_journal(path), study_name="search", load_if_exists=True)


@pytest.fixture
def journal(tmp_path):
    study = study_at(path := tmp_path / "study.log")
    for score in (1, 2):
        study.tell(study.ask(), score)
    return path


@pytest.mark.parametrize(("lost", "rest"), [(1, b""), (20, b""), (20, b"\n"), (20, b"\0" * 64)])
def test_a_search_goes_on_from_the_line_before_a_cut_off_one(journal, capsys, lost, rest):
    journal.write_bytes(journal.read_bytes()[:-lost] + rest)
    journal.with_name("study.log.lock").touch()
    study_at(journal).tell(1, 3)
    assert [trial.value for trial in study_at(journal).trials] == [1, 3]
    assert capsys.readouterr().err.count("was cut off") == 1


def test_so_does_one_that_has_been_continued_onto_such_a_line(journal):
    content = journal.read_bytes()
    journal.write_bytes(content[:-20] + 2 * content.splitlines(keepends=True)[0])
    assert [trial.value for trial in study_at(journal).trials] == [1, None]


def test_damage_before_other_trials_is_refused_and_left_as_it_is(journal):
    first, _, *rest = journal.read_bytes().splitlines(keepends=True)
    journal.write_bytes(damaged := b"".join([first, b"{\n", *rest]))
    with pytest.raises(UserError, match=r"Line 2 of .* is damaged"):
        study_at(journal)
    assert journal.read_bytes() == damaged


@pytest.mark.parametrize("name", ["study.log", "search.yaml"])
def test_a_file_that_is_no_searchs_is_left_alone(tmp_path, capsys, name):
    (file := tmp_path / "search" / name).parent.mkdir()
    file.write_text("my notes")
    assert name in refusal(capsys, "tune", *SEARCH)
    assert [(path, path.read_text()) for path in file.parent.iterdir()] == [(file, "my notes")]
