import json
import sys
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

from tests.harness import DEADLINE_SECONDS, ROOT

pytestmark = pytest.mark.slow

TINY = "train.steps=16 vec.n_envs=4 algo.n_steps=4 algo.batch_size=16 eval.max_steps=9 logger=none"


def test_the_notebook_runs_and_draws_its_levels(monkeypatch):
    kernel = Path("kernels/python3/kernel.json")
    kernel.parent.mkdir(parents=True)
    arguments = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
    kernel.write_text(json.dumps({"argv": arguments, "display_name": "tests", "language": "python"}))
    for variable in ("JUPYTER_PATH", "IPYTHONDIR"):
        monkeypatch.setenv(variable, str(Path.cwd()))

    notebook = nbformat.read(ROOT / "docs/tutorials/levels.ipynb", as_version=4)
    code = [cell for cell in notebook.cells if cell.cell_type == "code"]
    code[0].source = code[0].source.replace('"train.minutes=1"', f"*{TINY.split()}")
    NotebookClient(notebook, timeout=2 * DEADLINE_SECONDS).execute()
    shown = [output.get("data", {}) for cell in code for output in cell.outputs]
    assert sum("image/png" in data for data in shown) == 3
    assert any("'unique'" in data.get("text/plain", "") for data in shown)
