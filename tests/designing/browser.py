"""Starts `research.design` and drives its page in headless Chromium. The benchmark uses this too."""

import os
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

from research.config.overrides import quoted
from tests.harness import DEADLINE_SECONDS, command_process
from tests.reference import unavailable

FLAGS = (
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
)
RIM = 0.3
expect.set_options(timeout=60_000)


@contextmanager
def chromium():
    program = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if program is None:
        unavailable("Chromium is not in PATH")
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=program, args=FLAGS, chromium_sandbox=not is_root
        )
        try:
            yield browser
        finally:
            browser.close()


@contextmanager
def design_process(run, *arguments):
    """Yields the process and the address that it prints."""
    with (
        ThreadPoolExecutor(1) as reader,
        command_process("design", f"run={quoted(run)}", "open=false", *arguments) as process,
    ):
        yield process, reader.submit(_address, process).result(DEADLINE_SECONDS)


def _address(process):
    said = []
    for line in process.stdout:
        if found := re.search(r"http://127\.0\.0\.1:\d+/\S*", line):
            return found[0]
        said.append(line)
    raise AssertionError("".join(said))


class Designer:
    """What a person does on the page."""

    def __init__(self, browser, address, **options):
        self.page = browser.new_context(**{"viewport": {"width": 1366, "height": 768}} | options).new_page()
        self.faults, self.requests = [], []
        self.page.on("pageerror", lambda error: self.faults.append(str(error)))
        self.page.on("request", lambda request: self.requests.append(request.url))
        self.visit(address)

    def visit(self, address):
        self.page.goto(address)
        expect(self["folder"]).not_to_be_empty()
        expect(self["playable"]).not_to_be_empty()

    def __getitem__(self, name):
        return self.page.locator(f"#{name}")

    def click(self, name):
        self.page.get_by_role("button", name=name, exact=True).first.click()

    def place_of(self, x, y):
        self["board"].scroll_into_view_if_needed()
        box = self["board"].bounding_box()
        side = box["width"] / (int(self["width"].input_value()) + 2 * RIM)
        return box["x"] + (x + RIM + 0.5) * side, box["y"] + (y + RIM + 0.5) * side

    def drag(self, tool, first, last=None):
        self.click(tool)
        self.page.mouse.move(*self.place_of(*first))
        self.page.mouse.down()
        self.page.mouse.move(*self.place_of(*(last or first)))
        self.page.mouse.up()

    def suggest(self, label):
        with self.page.expect_response("**/api/suggest?*", timeout=120_000) as answer:
            self.click(label)
        expect(self["gallery"]).to_have_attribute("aria-busy", "false")
        return answer.value.json()

    def stat(self, name):
        return self.page.locator(f"#stats tr:has(td:text-is('{name}')) td").nth(1)

    def download(self, label, format_name):
        self["format"].select_option(format_name)
        with self.page.expect_download() as download:
            self.click(label)
        return download.value.suggested_filename, download.value.path().read_bytes()

    def rows(self):
        """The level on the board, as its exported text."""
        return self.download("Export this", "text")[1].decode().split()

    def open(self, **files):
        """A keyword's last underscore stands for the dot of the file's name."""
        self["files"].set_input_files(
            [
                {"name": ".".join(name.rsplit("_", 1)), "mimeType": "", "buffer": data}
                for name, data in files.items()
            ]
        )
