"""The page's server without a browser: whom it answers, and a game file's workshop."""

import json
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from research.config.commands import request_for
from research.config.overrides import quoted
from research.config.schemas.commands import DesignOptions
from research.core.errors import UserError
from research.designing.messages import RulesEdit, Sketch
from research.designing.workshop import opened_workshop
from research.pcgrl.game.file import game_path
from tests.designing.browser import design_process
from tests.harness import DEADLINE_SECONDS, refusal, wait_until

pytestmark = pytest.mark.slow
GAME = 'view: top\ntiles:\n  floor: {sign: "."}\n  wall: {sign: "#", role: wall}\nstart: left\nexit: right\n'


def workshop_on(problem, **options):
    return opened_workshop(request_for(DesignOptions, "design", problem=problem, **options))


def test_only_its_own_page_is_answered(zelda_run):
    sketch = {"map": [[0]], "pinned": [[0]]}

    def status(request="POST /api/judge", data=sketch, query=None, **headers):
        method, path = request.split()
        body = None if method == "GET" else data if isinstance(data, bytes) else json.dumps(data)
        named = {name.replace("_", "-"): value for name, value in headers.items()}
        connection = HTTPConnection("127.0.0.1", port, timeout=DEADLINE_SECONDS)
        connection.request(method, f"{path}?{token if query is None else query}", body, named)
        with connection.getresponse() as response:
            connection.close()
            return response.status

    with design_process(f"run={quoted(zelda_run.path)}", "collection=kept") as (_, address):
        port, token = urlsplit(address).port, urlsplit(address).query
        assert status() == status(Host=f"localhost:{port}", Origin=f"http://localhost:{port}") == 200
        assert status(Host=f"other.test:{port}") == status(Host="127.0.0.1:1") == 403
        assert status(Origin="http://other.test") == status(Origin="null") == 403
        assert status(Origin="http://127.0.0.1:1") == status(Sec_Fetch_Site="cross-site") == 403
        assert status(data=b" " * 17_000_000) == 413
        for bad in (
            {"map": [[9]]},
            {"map": [[0], [0, 0]]},
            {"name": "x" * 201},
            {"document": "../a"},
            {"a": 1},
        ):
            assert status(data=sketch | bad) == status("POST /api/keep", sketch | bad) == 400
        assert status("POST /api/shelves/level/..%5Csummary/restore") == 400
        assert status("GET /..%2Fserver.py") == 404
        for wrong in ("", "token=", "token=%C3%BC", token[:-1]):
            assert status("PUT /api/drafts/a", {"level": sketch}, wrong) == 403
            for path in ("/", "/api/setup", "/api/shelves/level", "/api/drafts/latest"):
                assert status(f"GET {path}", query=wrong) == 403


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("", "either a game file"),
        ("problem=zelda", "give it as run=RUN_DIR"),
        ("problem=absent.yaml", "does not exist"),
        ("problem=example:dungeon env.width=9", "edit the game file"),
    ],
)
def test_bad_input(capsys, arguments, expected):
    assert expected in refusal(capsys, "design", *arguments.split())
    assert not list(Path().iterdir())


def test_the_file_is_followed_and_keeps_its_encoding():
    path = Path("maze.yaml")
    saved = ("\ufeff" + GAME.replace("\n", "\r\n")).encode()
    path.write_bytes(saved)
    with workshop_on("maze.yaml") as (workshop, _):
        workshop.edit(RulesEdit(roles={"wall": {"role": "hazard"}}))
        assert path.read_bytes() == saved.replace(b"role: wall", b"role: hazard")
        with pytest.raises(UserError, match="no level can meet its goals"):
            workshop.edit(RulesEdit(goals={"wall": (999, None)}))
        path.write_text(GAME + "goals: [")
        assert "not valid YAML" in workshop.status()["fault"]
        path.write_text(GAME + "goals: {path-length: 40}")
        assert not workshop.status()["fault"]
        assert workshop.studio.rules.goals["path-length"].low == 40


def test_an_example_game_is_edited_in_a_copy():
    shipped = game_path("example:platformer").read_bytes()
    with workshop_on("example:platformer") as (workshop, _):
        workshop.edit(RulesEdit(jump={"height": 4, "width": 4}))
    with workshop_on("example:platformer") as (workshop, _):
        assert (workshop.rules()["jump"]["height"], workshop.status()["nExamples"]) == (4, 5)
    assert game_path("example:platformer").read_bytes() == shipped


@pytest.mark.external
def test_training_again_goes_on_with_more_examples_and_is_there_after_a_restart():
    Path("maze.yaml").write_text(GAME)
    runs = []
    for n_examples in (1, 2):
        with workshop_on("maze.yaml", minutes=0.02) as (workshop, collection):
            assert workshop.status()["run"] == (runs[-1] if runs else None)
            rows = [[int(x % 3 == 1 and y != (x + n_examples) % 6) for x in range(9)] for y in range(6)]
            collection.add([Sketch(map=rows, pinned=[[0] * 9] * 6)])
            workshop.train()
            wait_until(lambda: not workshop.status()["training"])
            status = workshop.status()
        assert (status["fault"], status["nExamples"], status["nUnlearned"]) == ("", n_examples, 0)
        runs.append(status["run"])
    assert Path(runs[0]).name in Path(runs[1], "config.yaml").read_text()
