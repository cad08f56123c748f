"""The real page, served by the real command, in headless Chromium and Firefox."""

import io
import json
import os
import random
import re
import zipfile
from contextlib import ExitStack
from itertools import pairwise
from pathlib import Path
from queue import Queue
from urllib.parse import urlsplit
from urllib.request import url2pathname

import numpy as np
import psutil
import pytest
from playwright.sync_api import expect

from research.config.overrides import quoted
from research.design import _shown_in_browser
from research.pcgrl import level_stats
from research.pcgrl.level_files.reading import read_level
from research.pcgrl.problems import find_problem
from tests.designing.browser import WAIT_SECONDS, design_process
from tests.harness import DEADLINE_SECONDS, ROOT, TINY_ZELDA, is_gone, train, wait_until

pytestmark = pytest.mark.external
TINY = ("vec.n_envs=4", "algo.n_steps=4", "algo.batch_size=16", "train.steps=16")
ROOM = b"@.#..\r\n..#.d\r\nk....\r\n"
KEYS = {(-1, 0): "ArrowLeft", (1, 0): "ArrowRight", (0, -1): "ArrowUp", (0, 1): "ArrowDown"}
MAPS = ROOT / "tests/pcgrl/tiled_maps"
GAME = """\
# A game of my own
view: side
jump: {height: 1, width: 3}  # tuned
tiles:
  sky:    {sign: "."}
  ground: {sign: "#", role: wall}
  spikes: {sign: "^", role: hazard}
  coin:   {sign: "o", role: item}
  hero:   {sign: "@", role: start}
  flag:   {sign: "F", role: exit}
examples: rooms
"""
LEDGE = b"............\n" * 4 + b"...o......F.\n@.......####\n##^^########\n"


def zelda_run(folder):
    return train(folder / "run", "+experiment=zelda_narrow", *TINY).path


def sokoban_run(folder):
    return train(folder / "run", "+experiment=sokoban_control", *TINY).path


def fixed_maze_run(folder):
    maze = ("env.width=4", "env.height=3", "env.representation=wide", "wrappers=[one_hot]", "vec=dummy")
    return train(folder / "run", *maze, *TINY).path


def cave_run(folder):
    code = re.search(r"```python\n(.*?)```", (ROOT / "docs/own-problem.md").read_text(), re.DOTALL)[1]
    (folder / "cave.py").write_text(code)
    return train(folder / "run", f"--config-dir={folder}", *TINY_ZELDA, "env.problem=cave.Cave").path


@pytest.fixture
def zelda(visit, served):
    designer = visit(*served(zelda_run))
    designer.open(room_txt=ROOM)
    expect(designer.stat("path-length")).to_have_text("7")
    return designer


def arrows(directions):
    return [f"Arrow{direction}" for direction in directions.split()]


def names_in(content):
    return zipfile.ZipFile(io.BytesIO(content)).namelist()


def play_solution(designer):
    solution = designer.module("verdict", "it.verdict.solution")
    designer.click("Play")
    expect(designer["progress"]).to_contain_text("Moves: 0")
    designer.press(*(KEYS[next_x - x, next_y - y] for (x, y), (next_x, next_y) in pairwise(solution)))
    expect(designer["progress"]).to_contain_text(f"Solved in {len(solution) - 1} moves")
    designer.click("Back to editing")


def test_a_level_is_judged_with_its_reason_and_can_always_be_played(zelda):
    expect(zelda["playable"]).to_have_text("Playable")
    expect(zelda["difficulty"]).to_have_text(re.compile(r"0\.\d\d"))
    expect(zelda.stat("nearest-enemy")).to_have_text("–")  # noqa: RUF001
    zelda["explain"].check()
    expect(zelda.page.locator("#stats .meaning:visible")).to_have_count(7)

    zelda.drag("solid", (3, 0), (3, 2))
    expect(zelda["cell"]).to_have_text("column 4, row 3: solid, pinned")
    expect(zelda["reason"]).to_have_text("The door cannot be reached.")
    expect(zelda["playable"]).to_have_text("Not playable yet")
    expect(zelda.stat("path-length")).to_have_text("–")  # noqa: RUF001
    assert zelda.module("verdict", "it.verdict.blamed") == [[4, 1]]
    zelda.click("Play")
    expect(zelda["progress"]).to_have_text("Go to the key. Moves: 0")
    zelda.press(*arrows("Up Down Down"))
    expect(zelda["progress"]).to_have_text("Go to the door. Moves: 2")
    zelda.press("Control+z")
    expect(zelda["progress"]).to_have_text("Go to the key. Moves: 1")
    zelda.press("Escape")
    assert zelda.rows() == ["@.##.", "..##d", "k..#."]

    zelda.press("Control+z")
    expect(zelda["playable"]).to_have_text("Playable")
    play_solution(zelda)
    zelda.click("Redo")
    expect(zelda["playable"]).to_have_text("Not playable yet")


def test_no_tool_deletes_what_it_only_passes_or_hides(zelda):
    zelda.drag("pin", (4, 1))
    room = zelda.level()
    zelda.drag("outline", (1, 1))
    assert zelda.level() == room
    zelda.drag("outline", (0, 0), (1, 2))
    expect(zelda["reason"]).to_have_text("There is no door.")
    zelda.drag("outline", (4, 2), (0, 1))
    assert zelda.rows() == ["@.###", "..#.d", "k...."]
    zelda.click("Remove outline")
    assert zelda.level() == room

    zelda.fill("width", 2)
    expect(zelda["reason"]).to_have_text("There is no door.")
    zelda.press("Control+z")
    assert zelda.level() == room
    zelda.fill("width", 2)
    zelda.reload().fill("width", 5)
    assert zelda.level() == room

    zelda.drag("player", (0, 0), (0, 2), (2, 1), (3, 0))
    assert zelda.rows() == ["..#@.", "..#.d", "k...."]
    moved = zelda.level()
    zelda.drag("bat", (1, 0), (1, 1), release=False)
    zelda.press("Control+z")
    zelda.page.mouse.move(*zelda.places_of((1, 2))[0])
    zelda.page.mouse.up()
    assert zelda.level() == moved
    # A second finger comes down.
    zelda.drag("bat", (1, 0), release=False)
    zelda["board"].dispatch_event("pointerdown", {"isPrimary": False, "pointerType": "touch"})
    zelda.page.mouse.up()
    assert zelda.level() == moved
    zelda.click("Clear")
    expect(zelda["name"]).to_have_value("room")


def test_the_keyboard_paints_and_the_view_follows_it(zelda):
    zelda["keep"].focus()
    zelda.press("Tab")
    expect(zelda["cursor"]).to_have_css("opacity", "1")
    zelda.press("ArrowRight", "6", "Space", "ArrowDown", "ArrowDown", "2", "Shift+ArrowRight", "p", "Enter")
    expect(zelda["cell"]).to_have_text("column 3, row 3: solid")
    assert zelda.rows() == ["@b#..", "..#.d", "k##.."]

    zelda.fill("height", 64)
    zelda.fill("width", 64)
    zelda["board"].focus()
    zelda.press(*["ArrowDown"] * 40)
    expect(zelda["cursor"]).to_be_in_viewport()
    assert zelda["frame"].evaluate("frame => frame.scrollTop") > 0
    zelda["frame"].evaluate("frame => frame.scrollTo(0, 0)")
    assert zelda["board"].bounding_box()["y"] >= zelda["frame"].bounding_box()["y"]
    for width, height in [(390, 844), (800, 900), (1920, 1080)]:
        zelda.page.set_viewport_size({"width": width, "height": height})
        assert zelda.page.locator("main").evaluate("main => main.scrollWidth") <= width
        assert zelda["frame"].bounding_box()["width"] > 300


def test_suggestions_keep_the_pins_and_the_outline_and_say_what_they_miss(zelda):
    zelda.drag("outline", (0, 0), (3, 1))
    zelda.drag("outline", (0, 2), (1, 2))
    zelda.drag("pin", (0, 0))
    for label in ("Finish this level", "Variations of this one", "New levels"):
        levels = zelda.suggest(label)["levels"]
        assert len({str(level["map"]) for level in levels}) == 8
        for level in levels:
            assert level["map"][0][0] == 2
            assert [row[4] for row in level["map"]] + level["map"][2][2:] == [1] * 6
            replayed = level["start"]
            for x, y, tile in level["edits"]:
                replayed[y][x] = tile
            assert replayed == level["map"]
    # No room of ten cells has the path that zelda asks for.
    expect(zelda.page.locator("#gallery .failed small")).to_have_text([re.compile(r"\w+ is |cannot be")] * 8)

    watched = levels[0]["map"]
    zelda.click("Watch")
    assert zelda.download("Export this", "csv")[1].decode().split() == [
        ",".join(map(str, row)) for row in watched
    ]
    expect(zelda["progress"]).to_have_text("Edit {0} of {0}".format(len(levels[0]["edits"])))
    expect(zelda.stat("enemies")).to_have_text(str(level_stats("zelda", watched)["enemies"]))
    zelda.click("Keep")
    zelda.click("Back to editing")
    zelda.click("Edit room")
    expect(zelda.cards("drafts")).to_have_count(1)
    assert zelda.module("level", f"it.shownOf({json.dumps(zelda.level())}).map") == watched

    zelda.drag("spider", (1, 1))
    zelda.fill("width", 6)
    zelda.page.set_viewport_size({"width": 800, "height": 600})
    zelda.click("Take suggestion 2")
    expect(zelda["board"]).to_be_in_viewport(ratio=0.9)
    taken = zelda.level()
    assert (taken["size"], taken["map"][1][1], taken["map"][0][:4]) == ([6, 3], 7, levels[1]["map"][0][:4])


def test_what_cannot_be_done_gets_a_message_and_loses_nothing(zelda):
    def refused(words):
        expect(zelda["notice"]).to_contain_text(words)
        assert zelda.level() == room

    room = zelda.level()
    zelda.open(bad_txt=b"@k\n.!\n")
    refused("bad.txt, line 2, column 2")
    assert zelda["notice"].bounding_box()["y"] >= zelda["board"].bounding_box()["y"]
    zelda.open(wide_txt=(b"." * 100 + b"\n") * 100)
    refused("up to 4,096 cells")
    zelda.open(old_level=b"{")
    refused("old.level is damaged")
    zelda.fill("width", 0)
    refused("from 1 to 256")
    expect(zelda["width"]).to_have_value("5")

    zelda.drag("pin", (0, 0), (4, 0), (4, 1), (0, 1), (0, 2), (4, 2))
    expect(zelda["notice"]).to_be_hidden()
    zelda.click("New levels")
    expect(zelda["notice"]).to_contain_text("Every cell is pinned")
    zelda.open(pins_txt=b"@#???\n##??d\nk????\n")
    expect(zelda["name"]).to_have_value("pins")
    assert zelda.suggest("Finish this level")["obstacle"] == [[1, 0], [0, 1]]
    expect(zelda["notice"]).to_contain_text("Pinned cells shut in the player in row 1, column 1.")


def test_a_tiled_map_stays_the_document(zelda):
    tiled = json.loads((MAPS / "base64.tmj").read_text())
    tiled["tilesets"] = [{"firstgid": 1, "source": str(MAPS / "dungeon.tsx")}]
    tiled["properties"] = [{"name": "music", "type": "string", "value": "cave.ogg"}]
    zelda.open(cave_tmj=json.dumps(tiled).encode())
    # The tileset lies at that path, but the server never reads the disk.
    expect(zelda["notice"]).to_contain_text("dungeon.tsx")
    tiled["tilesets"][0]["source"] = "art/dungeon.tsx"
    zelda.open(cave_tmj=json.dumps(tiled).encode())
    expect(zelda["notice"]).to_contain_text("art/dungeon.tsx")
    expect(zelda.button("Add files…")).to_be_visible()
    zelda.open(
        "more-files", dungeon_tsx=(MAPS / "dungeon.tsx").read_bytes(), art_png=(MAPS / "art.png").read_bytes()
    )
    expect(zelda["name"]).to_have_value("cave")
    expect(zelda["format"]).to_have_value("tiled")
    expected = np.array(zelda.level()["map"])
    expected[0, 1] = 1
    zelda.drag("solid", (1, 0))
    zelda.click("Keep")
    expect(zelda.cards("collection")).to_have_count(1)
    zelda.click("New board")
    zelda.reload().click("Edit cave")
    expect(zelda["format"]).to_have_value("tiled")
    content = zelda.download("Export this")[1]
    zipfile.ZipFile(io.BytesIO(content)).extractall("out")
    (written,) = Path("out").rglob("*.tmj")
    assert json.loads(written.read_text())["properties"] == tiled["properties"]
    assert np.array_equal(read_level(written, tuple(find_problem("zelda").tiles)), expected)

    zelda.click("New board")
    zelda.open(ours_zip=content)
    expect(zelda["name"]).to_have_value(re.compile("cave"))
    assert np.array_equal(zelda.level()["map"], expected)


def test_the_collection_keeps_each_level_once_and_exports_the_playable(zelda, served):
    folder = served(zelda_run)[1]
    for draft in folder.glob("*.draft"):
        draft.write_text("{")
    names = ["<img src=x>", "nul", "gone"]
    for count, name in enumerate(names, start=1):
        zelda.fill("name", name)
        zelda["keep"].dblclick()
        expect(zelda.cards("collection")).to_have_count(count)
    zelda.click("Remove")
    expect(zelda["notice"]).to_contain_text("Removed gone.")
    # The second half of a double click, on the card that has moved up.
    zelda.button("Remove").dispatch_event("click", {"detail": 2})
    zelda.click("Bring it back")
    expect(zelda.cards("collection")).to_have_count(3)
    zelda.click("Remove")
    expect(zelda.page.locator("#collection strong")).to_have_text(names[1::-1])
    (folder / "broken.level").write_text("{")
    expect(zelda["collection-faults"]).to_have_text("broken.level is damaged.")

    zelda.drag("solid", (1, 0), (1, 2))
    zelda.click("Keep")
    zelda["collection"].scroll_into_view_if_needed()
    expect(zelda.cards("collection").first).to_contain_text("The door cannot be reached.")
    name, content = zelda.download("Export all", "text")
    assert (name, names_in(content)) == ("levels-text.zip", ["img-src-x.txt", "nul-2.txt"])
    expect(zelda["notice"]).to_contain_text("Left out 1 level")
    assert names_in(zelda.download("Export with them")[1])[-1] == "gone-unplayable.txt"

    zelda.open(kept_level=min(folder.glob("2*.level")).read_bytes())
    expect(zelda["name"]).to_have_value(names[0])


def test_random_strokes_undos_reloads_tabs_and_restarts_lose_nothing(visit, served):
    """Each tab has a model of its history: the levels that it has shown, and which of them it is at."""
    chance = random.Random(3)
    arguments = (f"run={quoted(served(zelda_run)[1].parent / 'run')}", "collection=kept")
    histories = {}
    closed = []

    def cell(level):
        return tuple(chance.randrange(side) for side in level["size"])

    def add_tab():
        tab = visit(address)
        tab.fill("name", f"tab {len(histories) + len(closed)}")
        tab.drag("key", (0, 0))
        histories[tab] = [tab.level()], []

    def act(action, tab):
        past, future = histories[tab]
        if action == "stroke":
            tab.drag(
                chance.choice(["solid", "bat", "player", "erase", "pin"]), cell(past[-1]), cell(past[-1])
            )
        elif action == "outline":
            tab.drag("outline", cell(past[-1]), cell(past[-1]))
        elif action == "resize":
            tab.fill("width", chance.randrange(3, 12))
        elif action == "reload":
            tab.reload()
        elif action == "undo" and past[1:]:
            tab.press("Control+z")
            future.append(past.pop())
        elif action == "redo" and future:
            tab.press("Control+y")
            past.append(future.pop())
        level = tab.level()
        if action in ("outline", "resize"):
            width = len(past[-1]["map"][0])
            assert [row[:width] for row in level["map"]] == past[-1]["map"]
        if action in ("stroke", "outline", "resize") and level != past[-1]:
            past.append(level)
            future.clear()
        assert level == past[-1]

    def is_stored(level):
        sketches = [json.loads(path.read_text())["level"] for path in Path("kept").glob("*.draft")]
        wanted = [level["name"], level["map"], level["pinned"], level["size"][0]]
        return wanted in (
            [each["name"], *map((each["whole"] or each).get, ("map", "pinned")), len(each["map"][0])]
            for each in sketches
        )

    with ExitStack() as cleanup:
        process, address = cleanup.enter_context(design_process(*arguments))
        add_tab()
        actions = ["stroke"] * 10 + ["outline", "resize", "redo", "reload"] * 2 + ["undo"] * 5
        actions += ["new tab", "close tab", "restart"]
        for action in chance.sample(actions, len(actions)):
            tab = chance.choice(list(histories))
            tab.page.bring_to_front()
            if action == "close tab":
                closed.append(histories.pop(tab)[0][-1])
                wait_until(lambda: is_stored(closed[-1]), seconds=WAIT_SECONDS)
                tab.page.close()
            elif action == "restart":
                process.kill()
                act("stroke", tab)
                expect(tab["trouble"]).to_contain_text("does not answer")
                port = urlsplit(address).port
                process, address = cleanup.enter_context(design_process(*arguments, f"port={port}"))
            elif action != "new tab":
                act(action, tab)
                continue
            add_tab()
            if action == "restart":
                tab.page.bring_to_front()
                expect(tab["trouble"]).to_be_hidden()
                expect(tab["playable"]).not_to_have_text("Not judged")

        boards = [*closed, *(past[-1] for past, _ in histories.values())]
        wait_until(lambda: all(map(is_stored, boards)), seconds=WAIT_SECONDS)
        for tab, (past, _) in histories.items():
            tab.page.bring_to_front()
            act("reload", tab)
            while past[1:]:
                act("undo", tab)
        expect(tab["drafts"]).to_contain_text(closed[0]["name"])


def test_a_duplicated_tab_and_a_stale_one_write_over_nothing(zelda, served, visit):
    address, folder = served(zelda_run)
    wait_until(lambda: any(folder.glob("*.draft")))
    (path,) = folder.glob("*.draft")
    foreign = json.loads(path.read_text()) | {"revision": 99}
    foreign["level"]["name"] = "foreign"
    path.write_text(json.dumps(foreign))
    zelda.drag("bat", (1, 0))
    expect(zelda.page.locator("#drafts strong")).to_have_text(["foreign"])

    # A window that a page opens gets a copy of its storage, as a duplicated tab does.
    with zelda.page.expect_popup() as popup:
        zelda.page.evaluate("address => void open(address)", address)
    expect(popup.value.locator("#name")).to_have_value("room")
    popup.value.locator("#name").fill("twin")
    wait_until(lambda: len(list(folder.glob("*.draft"))) == 3, seconds=WAIT_SECONDS)
    popup.value.close()
    assert sorted(json.loads(each.read_text())["level"]["name"] for each in folder.glob("*.draft")) == [
        "foreign",
        "room",
        "twin",
    ]


def test_sokoban_has_sliders_titles_and_a_real_solver(visit, served):
    designer = visit(*served(sokoban_run))
    slider = designer.page.get_by_label("sol-length target")
    expect(slider).to_have_attribute("max", "22")
    slider.fill("12")
    expect(designer.page.locator("#stats tr:not(.meaning)").last).to_contain_text("10 to 14")
    hard = b"#######\n###  ##\n###. ##\n###. ##\n###.$##\n# $.$ #\n# $.$ #\n#   @ #\n#######\n"
    designer.open(two_xsb=b"; Easy\n######\n#@$.*#\n######\n\n; Hard\n" + hard)
    expect(designer.stat("sol-length")).to_have_text("1")
    assert b"Easy" in designer.download("Export this", "xsb")[1]
    # On so small a map, only a part of the range that was trained can be asked for.
    designer.fill("width", 4)
    expect(slider).to_have_attribute("max", "19")
    designer.page.locator("#sliders label", has_text="sol-length").locator("input").uncheck()
    assert designer.suggest("New levels")["levels"]
    designer.reload().click("Edit Hard")
    expect(designer.stat("sol-length")).to_have_text("46")
    play_solution(designer)
    designer.click("Keep them all")
    expect(designer.cards("collection")).to_have_count(2)


def test_a_maze_of_a_fixed_size_is_played_in_the_users_art(visit, served):
    designer = visit(*served(fixed_maze_run, f"tileset={quoted(MAPS / 'dungeon.tsx')}"))
    expect(designer["width"]).to_be_disabled()
    designer.open(small_txt=b"..\n")
    expect(designer["notice"]).to_contain_text("works only on 4x3")
    designer.drag("solid", (0, 1), (2, 1))
    expect(designer.stat("path-length")).to_have_text("8")
    play_solution(designer)
    archive = zipfile.ZipFile(io.BytesIO(designer.download("Export this", "tiled")[1]))
    assert archive.read("tileset/dungeon.tsx") == (MAPS / "dungeon.tsx").read_bytes()


def test_it_serves_the_guides_own_problem(visit, served):
    designer = visit(*served(cave_run))
    designer.drag("player", (0, 0))
    designer.drag("gem", (7, 0))
    expect(designer.stat("nearest-gem")).to_have_text("7")
    expect(designer["play"]).to_be_hidden()
    assert {level["map"][0][7] for level in designer.suggest("Finish this level")["levels"]} == {3}


def test_the_browser_is_led_to_the_token_by_a_private_file(visit, served, monkeypatch):
    address, _ = served(zelda_run)
    opened = Queue()
    monkeypatch.setattr("webbrowser.open", opened.put)
    with _shown_in_browser(address):
        given = opened.get(timeout=DEADLINE_SECONDS)
        path = Path(url2pathname(urlsplit(given).path))
        assert urlsplit(address).query not in given
        assert os.name == "nt" or path.stat().st_mode & 0o077 == 0
        visit(given)
    assert not path.parent.exists()


def test_a_game_goes_from_its_file_alone_to_suggestions_in_the_drawn_style(visit):
    Path("jumper.yaml").write_text(GAME)
    with design_process("problem=jumper.yaml", "minutes=5") as (process, address):
        designer = visit(address)
        expect(designer["train"]).to_be_disabled()
        assert any(level["success"] for level in designer.suggest("New levels")["levels"])
        designer.open(ledge_txt=LEDGE)
        expect(designer["playable"]).to_have_text("Playable")
        designer.click("Play")
        expect(designer["progress"]).to_have_text("Take 1 more. Moves: 0")
        designer.press(*arrows("Right Right"))
        expect(designer["progress"]).to_have_text("Lost after 3 moves.")
        designer.press("Escape")
        designer.drag("coin", (6, 2))
        expect(designer["reason"]).to_have_text("The player cannot reach the coin in row 3, column 7.")

        designer.click("Rules…")
        designer.page.get_by_label("Role of hero").select_option("none")
        designer.click("Save")
        expect(designer["rules-fault"]).to_contain_text("the player has nowhere to begin")
        assert Path("jumper.yaml").read_text() == GAME
        designer.page.get_by_label("Role of hero").select_option("start")
        designer.page.get_by_label("least coin").fill("2")
        designer.fill("jump-height", 3)
        expect(designer["playable"]).to_have_text("Playable")
        changed = GAME.replace("height: 1", "height: 3").replace("item}", "item, count: [2, null]}")
        assert Path("jumper.yaml").read_text() == changed

        designer.click("Keep")
        expect(designer["training"]).to_contain_text("Train to add the style of 1 kept level.")
        designer.click("Train")
        expect(designer["training"]).to_contain_text("It has tried", timeout=1000 * DEADLINE_SECONDS)
        designer.click("Stop")
        expect(designer["training"]).to_contain_text("Trained on 1 example.")
        levels = designer.suggest("New levels")["levels"]
        # Only the example has spikes in its floor.
        assert sum(level["success"] and 2 in level["map"][-1] for level in levels) >= 4
        designer.click("Take suggestion 1")
        assert designer.suggest("Finish this level")["wasFinished"]

        designer.click("Keep")
        designer.click("Train")
        expect(designer["stop"]).to_be_visible()
        children = psutil.Process(process.pid).children()
        assert any("research.train" in child.cmdline() for child in children)
        process.kill()
        wait_until(lambda: all(map(is_gone, children)))
