"""Each browser and each server starts once, and serves many tests."""

import shutil
from contextlib import ExitStack
from functools import cache, partial
from urllib.parse import urljoin

import pytest

from research.config.overrides import quoted
from tests.designing.browser import PROGRAMS, Designer, design_process, launched


@pytest.fixture(scope="module", params=PROGRAMS)
def new_tab(request, tmp_path_factory):
    downloads = tmp_path_factory.mktemp("downloads")
    with launched(request.param, downloads) as browser:
        yield partial(Designer, browser.new_context(viewport={"width": 1100, "height": 760}), downloads)


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    """Serves the run that `make_run(folder)` gives, once. Returns its address and its collection's folder."""
    with ExitStack() as cleanup:

        @cache
        def served(make_run, *arguments):
            folder = tmp_path_factory.mktemp("page")
            paths = (f"run={quoted(make_run(folder))}", f"collection={quoted(folder / 'kept')}")
            return cleanup.enter_context(design_process(*paths, *arguments))[1], folder / "kept"

        yield served


@pytest.fixture
def visit(new_tab):
    """Opens a tab. Afterwards, no script may have failed, and nothing may have come from elsewhere."""
    tabs = []

    def visit(address, emptied=None):
        for path in emptied.glob("[!.]*") if emptied else ():
            shutil.rmtree(path) if path.is_dir() else path.unlink()
        tabs.append(new_tab())
        return tabs[-1].visit(address)

    yield visit
    for tab in tabs:
        if not tab.page.is_closed():
            loaded = tab.page.evaluate("performance.getEntriesByType('resource').map(entry => entry.name)")
            assert all(url.startswith(urljoin(tab.page.url, "/")) for url in loaded)
            tab.page.close()
    assert not [fault for tab in tabs for fault in tab.faults]
