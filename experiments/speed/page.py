"""How quickly the designer's page answers, as its own clock in Chromium has it."""

import argparse
from tempfile import TemporaryDirectory

from experiments.speed.timing import ROUNDS, spread
from research.config.overrides import quoted
from research.pcgrl.problems import EXAMPLE_GAMES

STROKES = 40
# Between two strokes, as a quick hand makes them.
PAUSE_MS = 300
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
    """Times the two example games without a run, and each of the runs that `--generators` names."""
    from tests.designing.browser import launched

    sources = [f"problem={game}" for game in EXAMPLE_GAMES]
    sources += [f"run={quoted(run)}" for run in arguments.generators or ()]
    with launched("chromium") as browser:
        for source in sources:
            _time_page(browser.new_context(viewport={"width": 1366, "height": 768}), source)


def _time_page(context: object, source: str) -> None:
    from tests.designing.browser import Designer, design_process

    with (
        TemporaryDirectory() as folder,
        design_process(source, f"collection={quoted(folder)}") as (_, address),
    ):
        designer = Designer(context).visit(address)
        times: dict[str, list[float]] = {name: [] for name in (*REQUESTS, "a stroke")}
        for _ in range(ROUNDS):
            designer.click("Clear")
            for label in REQUESTS:
                if label == REQUESTS[-1]:
                    designer.click("Take suggestion 1")
                designer.page.evaluate(STOPWATCH, "gallery")
                designer.suggest(label)
                times[label].append(designer.page.evaluate("window.taken"))
        # Each stroke is on a finished level, for which the search has the most to do.
        for stroke in range(STROKES):
            (place,) = designer.places_of((stroke % 5, stroke % 3))
            designer.page.mouse.move(*place)
            designer.page.evaluate(STOPWATCH, "stats")
            designer.page.wait_for_timeout(PAUSE_MS)
            designer.page.mouse.click(*place)
            times["a stroke"].append(designer.page.evaluate("window.taken"))
            designer.press("Control+z")
        designer.page.close()
    for name, milliseconds in times.items():
        print(f"{source}, {name}: {spread(milliseconds)} ms")
