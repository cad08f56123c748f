"""The files that the command writes."""

import csv
import json
import shlex
import shutil
import subprocess
from html.parser import HTMLParser
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from research.reporting.figures import COLOURS, DOTS_PER_INCH, FIGURES
from tests.harness import command, refusal, same_weights, train
from tests.reference import unavailable
from tests.reporting.made_up import made_up, made_up_cell

NASTY = "=1+1 <script>alert(1)</script> $x_{1}^2$ & 50% \\input [#~|]"
STYLE = {
    "methods": {"PPO": {"name": NASTY, "colour": "#ff00ff"}, "A2C": "_under", "DQN": "@plain"},
    "tasks": {"One": f"[{NASTY}"},
    "width": 4,
}


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.texts, self.sources = set(), [], []
        self.feed(path.read_text("utf-8"))
        self.text = "".join(self.texts)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.sources += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.texts.append(data)


def table(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    """A report with awkward names, a held-out set, a failed run and a missing cell."""
    folder = tmp_path_factory.mktemp("report")
    for level, algo in enumerate(("ppo", "a2c", "dqn"), start=1):
        scores = level * np.arange(1.0, 6)
        one = ("env.id=One", f"algo={algo}", "eval.sets.far={env.kwargs.g:2}")
        made_up_cell(folder / "one" / algo, scores, *one, sets={"far": level})
        if algo != "dqn":
            made_up_cell(folder / "two" / algo, scores[:3] - 50, "env.id=Two", f"algo={algo}", random=-60)
    made_up(folder / "failed", 3, "env.id=Two", "algo=dqn", status="failed")
    (folder / "style.yaml").write_text(json.dumps(STYLE))
    command("report", f"runs={folder}", f"style={folder / 'style.yaml'}")
    return folder / "report"


@pytest.mark.slow
def test_the_page_holds_every_figure_and_loads_nothing(out):
    page = Page(out / "index.html")
    assert len(page.sources) == len(FIGURES)
    assert all(source.startswith("data:image/png") for source in page.sources)
    for words in ("Too few seeds", "1 run(s) failed", "Missing: @plain on Two", "best run", "training game"):
        assert words in page.text
    assert {"curves.csv", "aggregates.tex"} <= {path.name for path in out.iterdir()}


@pytest.mark.slow
def test_figures_have_the_styles_size_and_colours_and_truetype_fonts(out):
    for name in FIGURES:
        pdf = (out / "figures" / f"{name}.pdf").read_bytes()
        assert (b"/FontFile2" in pdf, b"/Type3" in pdf) == (True, False)
        with Image.open(out / "figures" / f"{name}.png") as picture:
            assert picture.width == STYLE["width"] * DOTS_PER_INCH
            assert (np.asarray(picture.convert("RGB")) == (255, 0, 255)).all(axis=-1).any()


@pytest.mark.slow
def test_names_stay_text(out):
    page = Page(out / "index.html")
    assert ("script" not in page.tags, NASTY in page.text) == (True, True)
    cells = [cell for path in out.glob("*.csv") for row in table(path) for cell in row.values()]
    assert f"'{NASTY}" in cells
    assert not [cell for cell in cells if cell.startswith(("=", "@"))]


@pytest.mark.external
def test_latex_compiles_the_tables_and_figures(out):
    if not (shutil.which("pdflatex") and shutil.which("pdftotext")):
        unavailable("pdflatex or pdftotext is missing; install TeX Live and Poppler")
    shutil.copytree(out, "report")
    Path("paper.tex").write_text(
        r"\documentclass{article}\usepackage[paperwidth=20in]{geometry}\usepackage{booktabs,graphicx}"
        r"\begin{document}\input{report/results}\par\input{report/aggregates}\par"
        r"\includegraphics{report/figures/scores}\end{document}"
    )
    latex = ["pdflatex", "-no-shell-escape", "-halt-on-error", "-interaction=nonstopmode", "paper"]
    done = subprocess.run(latex, capture_output=True, text=True, timeout=60)
    assert done.returncode == 0, done.stdout
    text = subprocess.check_output(["pdftotext", "-layout", "paper.pdf", "-"], encoding="utf-8", timeout=60)
    (row,) = [line for line in text.splitlines() if line.lstrip().startswith("@plain") and "9.000" in line]
    assert "—" in row
    assert text.count("<script>alert(1)</script>") >= 3
    assert "Opt. gap" in text


def test_readers_who_lack_red_or_green_cones_can_tell_the_colours_apart():
    """The matrices are those of Machado, Oliveira and Fernandes (2009), for linear light."""
    protanopia = [[0.152, 1.053, -0.205], [0.115, 0.786, 0.099], [-0.004, -0.048, 1.052]]
    deuteranopia = [[0.367, 0.861, -0.228], [0.280, 0.673, 0.047], [-0.012, 0.043, 0.969]]
    for matrix in (protanopia, deuteranopia):
        seen = 255 * np.clip(np.array(COLOURS) ** 2.2 @ np.transpose(matrix), 0, 1) ** (1 / 2.2)
        assert min(np.linalg.norm(one - other) for one, other in combinations(seen, 2)) > 20


def test_a_real_runs_command_can_be_copied_from_the_page_and_gets_its_score_again(zelda_run, tmp_path):
    command("report", f"runs={zelda_run.path}", "out=out")
    (listed,) = table(tmp_path / "out" / "runs.csv")
    page = Page(tmp_path / "out" / "index.html")
    assert "levels, from run" in page.text
    assert page.text.rstrip().endswith(listed["command"])
    again = train(tmp_path / "again", *shlex.split(listed["command"])[3:])
    assert same_weights(zelda_run, again)
    assert again.read_summary()["scores"] == zelda_run.read_summary()["scores"]
    assert (listed["metric"], float(listed["score"])) == (
        "success",
        again.read_summary()["scores"]["success"]["mean"],
    )


def test_bad_input_is_refused_and_nothing_is_overwritten(tmp_path, capsys):
    made_up("runs/0", 1)
    Path("paper").mkdir()
    (mine := Path("paper/results.csv")).write_text("mine")
    assert "holds no runs" in refusal(capsys, "report", "runs=paper")
    assert "not a folder" in refusal(capsys, "report", "runs=absent")
    assert "style=my (1).yaml is not a file" in refusal(capsys, "report", "runs=runs", "style=my (1).yaml")
    assert "They have: return, time/time_elapsed, train/loss" in refusal(
        capsys, "report", "runs=runs", "metric=reward", "out=paper/new"
    )
    assert "no earlier report's" in refusal(capsys, "report", "runs=runs", "out=paper")
    assert [(path, path.read_text()) for path in Path("paper").iterdir()] == [(mine, "mine")]
