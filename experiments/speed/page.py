"""How quickly the designer's page answers, as its own clock in Chromium has it."""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

from experiments.speed.timing import ROUNDS, spread
from research.config.overrides import quoted

STROKES = 40
# From a press of the pointer to the next change inside an element, in milliseconds.
STOPWATCH = """id => {
    window.taken = new Promise(resolve => {
        let pressed;
        addEventListener("pointerdown", event => { pressed = event.timeStamp; }, {once: true, capture: true});
        const observer = new MutationObserver(() => {
            if (pressed === undefined) return;
            observer.disconnect();
            resolve(performance.now() - pressed);
        });
        observer.observe(document.getElementById(id), {childList: true});
    });
}"""
REQUESTS = ("New levels", "Finish this level", "Variations of this one")


def page(arguments: argparse.Namespace) -> None:
    from tests.designing.browser import chromium

    if not arguments.generators:
        print("page: left out, since --generators names no run")
        return
    with chromium() as browser:
        for run in arguments.generators:
            _time_run(browser, run)


def _time_run(browser: object, run: Path) -> None:
    from tests.designing.browser import Designer, design_process

    with TemporaryDirectory() as folder, design_process(run, f"collection={quoted(folder)}") as (_, address):
        designer = Designer(browser, address)
        times: dict[str, list[float]] = {name: [] for name in (*REQUESTS, "a stroke")}
        for _ in range(ROUNDS):
            designer.click("Clear")
            for label in REQUESTS:
                if label == REQUESTS[-1]:
                    designer.click("Take suggestion 1")
                designer.page.evaluate(STOPWATCH, "gallery")
                designer.suggest(label)
                times[label].append(designer.page.evaluate("window.taken"))
        for stroke in range(STROKES):
            designer.click("solid" if stroke % 2 else "empty")
            designer.page.evaluate(STOPWATCH, "stats")
            designer.page.mouse.click(*designer.place_of(stroke % 5, stroke % 3))
            times["a stroke"].append(designer.page.evaluate("window.taken"))
    for name, milliseconds in times.items():
        print(f"{run}, {name}: {spread(milliseconds)} ms")
