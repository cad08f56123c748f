"""Starts `research.design` and drives its page in a headless browser. The benchmark uses this too."""

import os
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from urllib.parse import unquote

from playwright.sync_api import expect, sync_playwright

from tests.harness import DEADLINE_SECONDS, command_process, wait_until
from tests.reference import unavailable

PROGRAMS = {
    "chromium": ("chromium", "chromium-browser", "google-chrome"),
    "firefox": ("firefox-esr", "firefox"),
}
CHROMIUM_FLAGS = (
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
)
CLOSED_PORT = 9
# Firefox calls home unless told not to. It looks up no name, and whatever is left goes to a closed port.
FIREFOX_PREFERENCES = {
    "network.dns.disabled": True,
    "network.dns.disablePrefetch": True,
    "network.trr.mode": 5,
    "network.proxy.type": 1,
    **{f"network.proxy.{scheme}": "127.0.0.1" for scheme in ("http", "ssl")},
    **{f"network.proxy.{scheme}_port": CLOSED_PORT for scheme in ("http", "ssl")},
    "services.settings.server": "data:,#remote-settings-dummy/v1",
    "toolkit.telemetry.server": "",
    "browser.region.network.url": "",
    **dict.fromkeys(
        (
            "network.proxy.failover_direct",
            "network.proxy.allow_bypass",
            "network.captive-portal-service.enabled",
            "network.connectivity-service.enabled",
            "toolkit.telemetry.enabled",
            "toolkit.telemetry.unified",
            "datareporting.healthreport.uploadEnabled",
            "datareporting.policy.dataSubmissionEnabled",
            "app.normandy.enabled",
            "app.update.auto",
            "extensions.update.enabled",
            "extensions.systemAddon.update.enabled",
            "extensions.blocklist.enabled",
            "media.gmp-manager.updateEnabled",
            "browser.region.update.enabled",
            "browser.safebrowsing.malware.enabled",
            "browser.safebrowsing.phishing.enabled",
            "browser.safebrowsing.downloads.enabled",
            "browser.safebrowsing.blockedURIs.enabled",
            "browser.safebrowsing.update.enabled",
            "dom.push.connection.enabled",
            # These only save work.
            "browser.download.alwaysOpenPanel",
            "dom.ipc.processPrelaunch.enabled",
            "browser.newtab.preload",
        ),
        False,
    ),
}
# Without it, a release build ignores `services.settings.server`.
FIREFOX_VARIABLES = {"MOZ_REMOTE_SETTINGS_DEVTOOLS": "1"}
RIM = 0.3
PARTIAL = (".part", ".crdownload")
WAIT_SECONDS = 30
expect.set_options(timeout=1000 * WAIT_SECONDS)


@contextmanager
def launched(name, downloads=None):
    """The installed Chromium or Firefox, which saves into the folder `downloads`.

    Playwright drives Firefox over WebDriver BiDi, and so needs no build of its own.
    """
    program = next(filter(None, map(shutil.which, PROGRAMS[name])), None)
    if program is None:
        unavailable(f"{name.title()} is not in PATH")
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0
    options = {
        "chromium": {"args": CHROMIUM_FLAGS, "chromium_sandbox": not is_root},
        "firefox": {
            "channel": "moz-firefox",
            "firefox_user_prefs": FIREFOX_PREFERENCES,
            "env": os.environ | FIREFOX_VARIABLES,
        },
    }
    with sync_playwright() as playwright:
        browser = playwright[name].launch(executable_path=program, downloads_path=downloads, **options[name])
        try:
            yield browser
        finally:
            browser.close()


@contextmanager
def design_process(*arguments):
    """Yields the process and the address that it prints."""
    with ThreadPoolExecutor(1) as reader, command_process("design", *arguments, "open=false") as process:
        yield process, reader.submit(_address, process).result(DEADLINE_SECONDS)


def _address(process):
    said = []
    for line in process.stdout:
        if found := re.search(r"http://127\.0\.0\.1:\d+/\S*", line):
            return found[0]
        said.append(line)
    raise AssertionError("".join(said))


class Designer:
    """What a person does in one tab."""

    def __init__(self, context, downloads=None):
        self.page = context.new_page()
        self._downloads = downloads
        self.faults = []
        self.page.on("pageerror", lambda error: self.faults.append(str(error)))

    def visit(self, address):
        self.page.goto(address)
        return self._loaded()

    def reload(self):
        self.page.reload()
        return self._loaded()

    def _loaded(self):
        expect(self.page.locator("body")).to_have_attribute("aria-busy", "false")
        return self

    def __getitem__(self, name):
        return self.page.locator(f"#{name}")

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True).first

    def click(self, name):
        self.button(name).click()

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)

    def fill(self, name, value):
        self[name].select_text()
        self.page.keyboard.type(f"{value}\n")

    def places_of(self, *cells):
        box, width = self["board"].evaluate(
            """board => {
                board.closest("section").scrollIntoView({block: "nearest"});
                const width = document.getElementById("width").valueAsNumber;
                return [board.getBoundingClientRect().toJSON(), width];
            }"""
        )
        side = box["width"] / (width + 2 * RIM)
        return [(box["x"] + (x + RIM + 0.5) * side, box["y"] + (y + RIM + 0.5) * side) for x, y in cells]

    def drag(self, tool, *cells, release=True):
        self.page.locator(f"#toolbox [aria-label='{tool}']").dispatch_event("click")
        first, *others = self.places_of(*cells)
        self.page.mouse.move(*first)
        self.page.mouse.down()
        for place in others:
            self.page.mouse.move(*place)
        if release:
            self.page.mouse.up()

    def suggest(self, label):
        with self.page.expect_response("**/api/suggest?*") as answer:
            self.click(label)
        expect(self["gallery"]).to_have_attribute("aria-busy", "false")
        return answer.value.json()

    def stat(self, name):
        return self.page.locator(f"#stats tr:has(td:text-is('{name}')) td").nth(1)

    def cards(self, shelf):
        return self.page.locator(f"#{shelf} .card")

    def module(self, name, expression):
        """An expression about one of the page's modules, which it calls `it`."""
        return self.page.evaluate(f"address => import(address).then(it => {expression})", f"/{name}.js")

    def level(self):
        """The level on the board, with its hidden cells."""
        return self.module("editor", "it.editor.level")

    def download(self, label, format_name=None):
        if format_name:
            self["format"].select_option(format_name)
        # Firefox does not tell its driver of a download, so the folder is watched.
        before = set(self._downloads.iterdir())
        with self.page.expect_response("**/api/export?*") as answer:
            self.click(label)
        headers = answer.value.headers

        def saved():
            new = {path for path in self._downloads.iterdir() if path.suffix not in PARTIAL} - before
            return [path for path in new if path.stat().st_size == int(headers["content-length"])]

        wait_until(saved, seconds=WAIT_SECONDS)
        return unquote(headers["file-name"]), saved()[0].read_bytes()

    def rows(self):
        """The level on the screen, as its exported text."""
        return self.download("Export this", "text")[1].decode().split()

    def open(self, chooser="files", **files):
        """A keyword's last underscore stands for the dot of the file's name."""
        self[chooser].set_input_files(
            [
                {"name": ".".join(name.rsplit("_", 1)), "mimeType": "", "buffer": data}
                for name, data in files.items()
            ]
        )
