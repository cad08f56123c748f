"""The real page, served by the real command, in headless Chromium."""

import io
import json
import os
import re
import zipfile
from itertools import pairwise
from pathlib import Path
from queue import Queue
from urllib.parse import urljoin, urlsplit
from urllib.request import url2pathname

import pytest
from playwright.sync_api import expect

from research.design import _shown_in_browser
from research.pcgrl import level_stats
from tests.designing.browser import Designer, chromium, design_process
from tests.harness import DEADLINE_SECONDS, ROOT, TINY_ZELDA, train

# They share one browser and its servers.
pytestmark = pytest.mark.external
TINY = ("vec.n_envs=4", "algo.n_steps=4", "algo.batch_size=16", "train.steps=16")
ROOM = b"@.#..\r\n..#.d\r\nk....\r\n"
KEYS = {(-1, 0): "ArrowLeft", (1, 0): "ArrowRight", (0, -1): "ArrowUp", (0, 1): "ArrowDown"}
MAPS = ROOT / "tests/pcgrl/tiled_maps"


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture(scope="module")
def zelda_address(zelda_run, tmp_path_factory):
    with design_process(zelda_run.path, f"collection={tmp_path_factory.mktemp('kept')}") as (_, address):
        yield address


@pytest.fixture
def visit(browser):
    """Afterwards, no script may have failed, and nothing may have come from elsewhere."""
    visitors = []

    def visit(address, **options):
        visitors.append((Designer(browser, address, **options), address))
        return visitors[-1][0]

    yield visit
    for designer, address in visitors:
        designer.page.context.close()
        assert not designer.faults
        assert all(url.removeprefix("blob:").startswith(urljoin(address, "/")) for url in designer.requests)


@pytest.fixture
def zelda(visit, zelda_address):
    designer = visit(zelda_address)
    designer.open(room_txt=ROOM)
    expect(designer.stat("path-length")).to_have_text("7")
    expect(designer["name"]).to_have_value("room")
    return designer


def test_strokes_are_judged_undone_and_redone(zelda):
    expect(zelda["playable"]).to_have_text("Playable")
    zelda.drag("solid", (1, 0), (1, 2))
    expect(zelda.stat("regions")).to_have_text("2")
    expect(zelda["playable"]).to_have_text("Not playable yet")
    assert zelda.rows() == ["@##..", ".##.d", "k#..."]
    zelda.page.keyboard.press("Control+z")
    expect(zelda.stat("regions")).to_have_text("1")
    zelda.click("Redo")
    expect(zelda.stat("regions")).to_have_text("2")
    zelda.drag("player", (3, 0))
    assert zelda.rows()[0] == ".##@."


def test_the_keyboard_paints(zelda):
    zelda["board"].focus()
    for key in ("ArrowRight", "6", "Space", "ArrowDown", "ArrowDown", "2", "Shift+ArrowRight", "p", "Enter"):
        zelda.page.keyboard.press(key)
    expect(zelda["cell"]).to_have_text("column 3, row 3: solid")
    assert zelda.rows() == ["@b#..", "..#.d", "k##.."]


@pytest.mark.parametrize("label", ["Finish this level", "Variations of this one", "New levels"])
def test_suggestions_keep_the_pins_and_the_outline(zelda, label):
    zelda.drag("outline", (0, 0), (3, 1))
    zelda.drag("outline", (0, 2), (1, 2))
    zelda.drag("pin", (0, 0))
    levels = zelda.suggest(label)["levels"]
    assert len({str(level["map"]) for level in levels}) == 8
    for level in levels:
        assert level["map"][0][0] == 2
        assert [row[4] for row in level["map"]] + level["map"][2][2:] == [1] * 6
        replayed = level["start"]
        for x, y, tile in level["edits"]:
            replayed[y][x] = tile
        assert replayed == level["map"]
    expect(zelda.page.locator("#gallery .failed")).to_have_count(
        sum(not level["success"] for level in levels)
    )

    zelda.click("Watch")
    expect(zelda["progress"]).to_have_text("Edit {0} of {0}".format(len(levels[0]["edits"])))
    zelda.click("Take this one")
    expect(zelda.stat("enemies")).to_have_text(str(level_stats("zelda", levels[0]["map"])["enemies"]))
    assert zelda.download("Export this", "csv")[1].decode().split() == [
        ",".join(map(str, row)) for row in levels[0]["map"]
    ]


def test_zelda_is_played_with_the_arrow_keys(zelda):
    zelda.click("Play")
    for key in ("Up", "Right", "Right", "Down", "Down", "Right", "Right", "Right", "Up"):
        zelda.page.keyboard.press(f"Arrow{key}")
    expect(zelda["progress"]).to_have_text("Go to the key. Moves: 6")
    for key in ["Left"] * 4 + ["Right"] * 4 + ["Up"]:
        zelda.page.keyboard.press(f"Arrow{key}")
    expect(zelda["progress"]).to_have_text("Solved in 15 moves. The solver takes 7.")
    zelda.page.keyboard.press("Escape")
    assert zelda.rows() == ROOM.decode().split()


def test_what_cannot_be_done_gets_a_message_and_loses_nothing(zelda):
    def fill(name, value):
        zelda[name].fill(value)
        zelda[name].press("Enter")

    def refused(words):
        expect(zelda["notice"]).to_contain_text(words)
        zelda.click("Close")

    zelda.open(bad_txt=b"@k\n.!\n")
    refused("bad.txt, line 2, column 2")
    zelda.open(huge_txt=b"." * 17_000_000)
    refused("up to 16 MB")
    zelda.open(wide_txt=(b"." * 100 + b"\n") * 100)
    refused("up to 4,096 cells")
    fill("width", "0")
    refused("from 1 to 256")
    expect(zelda["width"]).to_have_value("5")
    for row in range(3):
        zelda.drag("pin", (0, row), (4, row))
    zelda.click("New levels")
    refused("Every cell is pinned")
    fill("width", "7")
    expect(zelda.stat("regions")).to_have_text("1")
    zelda.drag("solid", (2, 2))
    zelda.suggest("Finish this level")
    assert zelda.rows() == ["@.#....", "..#.d..", "k.#...."]
    refused("The pins seem to allow no playable level")


def test_a_tiled_map_opens_with_its_tileset_and_never_reads_the_disk(zelda):
    tiled = json.loads((MAPS / "base64.tmj").read_text())
    tiled["tilesets"] = [{"firstgid": 1, "source": str(MAPS / "dungeon.tsx")}]
    zelda.open(cave_tmj=json.dumps(tiled).encode())
    expect(zelda["notice"]).to_contain_text("The map needs dungeon.tsx")
    zelda.open(cave_tmj=json.dumps(tiled).encode(), dungeon_tsx=(MAPS / "dungeon.tsx").read_bytes())
    expect(zelda["name"]).to_have_value("cave")


@pytest.mark.parametrize(("width", "height"), [(1366, 768), (820, 1180), (390, 844)])
def test_nothing_sticks_out_of_the_window(visit, zelda_address, width, height):
    designer = visit(zelda_address, viewport={"width": width, "height": height})
    assert designer.page.locator("html").evaluate("page => page.scrollWidth") <= width
    assert designer["board"].bounding_box()["width"] > 250


def test_the_collection_and_the_board_survive_a_kill(visit, zelda_run):
    names = ["<img src=x onerror=alert(1)>", "../../NUL", "nul", "Höhle"]
    arguments = (zelda_run.path, "collection=kept")
    with design_process(*arguments) as (process, address):
        designer = visit(address)
        designer.open(room_txt=ROOM)
        expect(designer["name"]).to_have_value("room")
        for name in [*names, "gone"]:
            designer["name"].fill(name)
            designer.click("Keep")
            expect(designer["notice"]).to_contain_text(f"Kept {name}.")
        designer.click("Remove")
        designer.click("Bring it back")
        expect(designer.page.locator("#collection .card")).to_have_count(5)
        designer.click("Remove")
        expect(designer.page.locator("#collection .card")).to_have_count(4)
        designer.click("Close")
        with designer.page.expect_response("**/api/draft?*"):
            designer.drag("bat", (4, 0))
        process.kill()
        designer.click("Keep")
        expect(designer["notice"]).to_contain_text("does not answer")
    Path("kept/broken.level").write_text("{")

    with design_process(*arguments, f"port={urlsplit(address).port}") as (_, new_address):
        assert new_address != address
        other_tab = designer.page.context.new_page()
        other_tab.goto(new_address)
        expect(designer.page).to_have_url(new_address)
        assert designer.rows()[0] == "@.#.b"
        designer = visit(new_address)
        expect(designer["notice"]).to_contain_text("broken.level is damaged")
        expect(designer.page.locator("#collection strong")).to_have_text(names[::-1])
        assert designer.rows()[0] == "@.#.b"
        name, content = designer.download("Export all", "godot")
        designer.click("Edit Höhle")
        assert designer.download("Export this", "text") == ("Höhle.txt", ROOM.replace(b"\r", b""))
    scenes = ["img-src-x-onerror-alert-1", "NUL-2", "nul-3", "Höhle"]
    assert name == "levels-godot.zip"
    assert zipfile.ZipFile(io.BytesIO(content)).namelist() == [
        *(f"{scene}.tscn" for scene in scenes),
        *("tiles.tres", "tiles.png"),
    ]
    assert [path.name for path in Path().iterdir()] == ["kept"]


def play_solution(designer):
    solution = designer.page.evaluate("import('./verdict.js').then(module => module.verdict.solution)")
    designer.click("Play")
    for (x, y), (next_x, next_y) in pairwise(solution):
        expect(designer["progress"]).not_to_contain_text("Solved")
        designer.page.keyboard.press(KEYS[next_x - x, next_y - y])
    expect(designer["progress"]).to_contain_text(f"Solved in {len(solution) - 1} moves")
    designer.click("Back to editing")


def test_sokoban_has_sliders_and_is_played(visit, tmp_path):
    run = train(tmp_path / "run", "+experiment=sokoban_control", *TINY)
    with design_process(run.path) as (_, address):
        designer = visit(address)
        slider = designer.page.get_by_label("sol-length target")
        assert [slider.get_attribute(end) for end in ("min", "max")] == ["8", "22"]
        slider.fill("12")
        expect(designer.page.locator("#stats tr").last).to_contain_text("10 to 14")
        levels = designer.suggest("New levels")["levels"]
        assert all(re.search(r"moves \d+/12", level["caption"]) for level in levels)
        designer.open(two_xsb=b"#####\n#@$.#\n#####\n\n######\n#@   #\n# $$ #\n#.  .#\n#    #\n######\n")
        designer.click("Edit two 2")
        expect(designer.stat("crate")).to_have_text("2")
        play_solution(designer)
    assert (run.path / "collection/board.draft").exists()


def test_a_maze_of_a_fixed_size_is_played_in_the_users_art(visit, tmp_path):
    maze = ("env.width=4", "env.height=3", "env.representation=wide", "wrappers=[one_hot]", "vec=dummy")
    run = train(tmp_path / "run", *maze, *TINY)
    with design_process(run.path, f"tileset={MAPS / 'dungeon.tsx'}") as (_, address):
        designer = visit(address)
        expect(designer["width"]).to_be_disabled()
        designer.open(small_txt=b"..\n")
        expect(designer["notice"]).to_contain_text("works only on 4x3")
        designer.drag("solid", (0, 1), (2, 1))
        expect(designer.stat("path-length")).to_have_text("8")
        play_solution(designer)
        assert len(designer.suggest("Variations of this one")["levels"]) > 1
        archive = zipfile.ZipFile(io.BytesIO(designer.download("Export this", "tiled")[1]))
    assert archive.read("tileset/dungeon.tsx") == (MAPS / "dungeon.tsx").read_bytes()


def test_it_serves_the_guides_own_problem(visit, tmp_path):
    code = re.search(r"```python\n(.*?)```", (ROOT / "docs/own-problem.md").read_text(), re.DOTALL)[1]
    Path("my_conf").mkdir()
    Path("my_conf/cave.py").write_text(code)
    run = train(tmp_path / "run", "--config-dir=my_conf", *TINY_ZELDA, "env.problem=cave.Cave")
    with design_process(run.path) as (_, address):
        designer = visit(address)
        designer.drag("player", (0, 0))
        designer.drag("gem", (7, 0))
        expect(designer.stat("nearest-gem")).to_have_text("7")
        expect(designer["play"]).to_be_hidden()
        assert {level["map"][0][7] for level in designer.suggest("Finish this level")["levels"]} == {3}


def test_only_its_own_page_is_answered(browser, zelda_address):
    requests = browser.new_context().request
    port, token = urlsplit(zelda_address).port, urlsplit(zelda_address).query
    sketch = {"map": [[0]], "pinned": [[0]]}

    def status(path="api/judge", data=sketch, **headers):
        named = {name.replace("_", "-"): value for name, value in headers.items()}
        return requests.post(urljoin(zelda_address, f"/{path}?{token}"), data=data, headers=named).status

    assert status() == status(Host=f"localhost:{port}", Origin=f"http://localhost:{port}") == 200
    assert status(Host=f"other.test:{port}") == status(Host="127.0.0.1:1") == 403
    assert status(Origin="http://other.test") == status(Origin="null") == 403
    assert status(Origin="http://127.0.0.1:1") == status(Sec_Fetch_Site="cross-site") == 403
    assert status(data=b" " * 17_000_000) == 413
    for bad in ({"map": [[99]]}, {"map": [[0], [0, 0]]}, {"name": "x" * 201}, {"map": []}, {"colour": 1}):
        assert status(data=sketch | bad) == status("api/levels", data=sketch | bad) == 400
    assert status("api/levels/..%5Csummary/restore") == 400
    assert requests.get(urljoin(zelda_address, "/..%2Fserver.py")).status == 404
    for wrong in ("", "token=", "token=ü", token[:-1]):
        assert requests.put(urljoin(zelda_address, f"/api/draft?{wrong}"), data=sketch).status == 403
        for path in ("", "api/setup", "api/levels", "api/draft", "api/tiles.png"):
            assert requests.get(f"http://127.0.0.1:{port}/{path}?{wrong}").status == 403


def test_the_browser_is_led_to_the_token_by_a_private_file(browser, zelda_address, monkeypatch):
    opened = Queue()
    monkeypatch.setattr("webbrowser.open", opened.put)
    with _shown_in_browser(zelda_address):
        given = opened.get(timeout=DEADLINE_SECONDS)
        path = Path(url2pathname(urlsplit(given).path))
        assert urlsplit(zelda_address).query not in given
        assert os.name == "nt" or path.stat().st_mode & 0o077 == 0
        with browser.new_page() as page:
            page.goto(given)
            expect(page.locator("#folder")).not_to_be_empty()
    assert not path.parent.exists()


def test_exports_leave_unplayable_levels_out_or_mark_them(zelda):
    def exported(label):
        return zipfile.ZipFile(io.BytesIO(zelda.download(label, "godot")[1])).namelist()[:-2]

    zelda.drag("solid", (1, 0), (1, 2))
    zelda.click("Keep")
    zelda.click("Export all")
    expect(zelda["notice"]).to_contain_text("Left out 1 level")
    assert exported("Export this") == ["room-unplayable.tscn"]
    zelda.click("Undo")
    zelda.click("Keep")
    expect(zelda.page.locator("#collection .card")).to_have_count(2)
    assert exported("Export all") == ["room.tscn"]
    assert exported("Export with them") == ["room-unplayable.tscn", "room.tscn"]


def test_a_game_files_level_is_explained_played_and_finished(visit, tmp_path):
    run = train(tmp_path / "run", "+experiment=my_game", "env.problem=example:platformer", *TINY)
    with design_process(run.path) as (_, address):
        designer = visit(address)
        designer.open(room_txt=b"......\n...o..\n@....F\n##^^##\n")
        expect(designer["name"]).to_have_value("room")
        expect(designer["playable"]).to_have_text("Playable")
        designer.drag("ground", (4, 0), (4, 2))
        expect(designer["reason"]).to_have_text("The player cannot reach the flag in row 3, column 6.")
        designer.click("Undo")
        expect(designer["reason"]).to_be_hidden()

        designer.click("Play")
        expect(designer["progress"]).to_have_text("Take 1 more. Moves: 0")
        for key in ("Right", "Right"):
            designer.page.keyboard.press(f"Arrow{key}")
        expect(designer["progress"]).to_have_text("Lost after 3 moves.")
        designer.click("Restart")
        expect(designer["progress"]).to_have_text("Take 1 more. Moves: 0")
        for key in ("Up", "Right", "Right", "Right", "Right", "Right"):
            designer.page.keyboard.press(f"Arrow{key}")
        expect(designer["progress"]).to_have_text("Solved in 7 moves. The solver takes 7.")

        designer.click("Back to editing")
        for side, cells in (("width", "24"), ("height", "14")):
            designer[side].fill(cells)
            designer[side].blur()
        designer.click("Clear")
        designer.drag("flag", (20, 3))
        levels = designer.suggest("Finish this level")["levels"]
        assert sum(level["success"] for level in levels) >= 4
        assert all(level["map"][3][20] == 7 for level in levels)
