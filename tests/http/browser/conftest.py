"""Real Chromium, pointed at a real server. The tests share one browser, and each has a profile of its own."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.http.browser.desk import Desk
from tests.http.browser.tabs import SCREENS
from tests.http.site import PATIENCE, Site
from tests.outside import require

expect.set_options(timeout=PATIENCE * 500)


@pytest.fixture(scope="package")
def chromium():
    program = require(shutil.which("chromium-headless-shell"), "needs Chromium: run .ci/install-browser")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-gpu"])


@pytest.fixture
def screen():
    """A test that is marked `on_each_screen` replaces this."""
    return "tall"


@pytest.fixture
def browser(chromium, screen):
    with chromium.new_context(
        has_touch=True, locale="en-GB", timezone_id="UTC", **SCREENS[screen]
    ) as profile:
        yield profile


@pytest.fixture
def movable_clock(browser):
    """The page's clock runs as usual, and a test can move it on."""
    browser.clock.install()


@pytest.fixture
def site():
    with Site() as site:
        yield site


@pytest.fixture
def desk(tmp_path):
    with Desk(tmp_path) as desk:
        yield desk


@pytest.fixture
def open_tab(browser):
    """No tab may raise an error, open a dialog or break the CSP, which forbids asking anything of another server."""
    faults = []

    def open_tab(link, *, live=True, says="Live"):
        tab = browser.new_page()
        tab.on("pageerror", faults.append)
        tab.on("dialog", faults.append)
        tab.on("console", lambda said: "Failed to load resource" in said.text or faults.append(said.text))
        if not live:  # it hears that the stream is open and then nothing, like a tab whose news is late
            tab.add_init_script("""{
                const real = fetch;
                const silence = async () => new Response(new ReadableStream());
                fetch = (url, options) => url.startsWith("events") ? silence() : real(url, options);
            }""")
        tab.goto(link)
        expect(tab.locator("#link")).to_have_text(says)
        return tab

    yield open_tab
    assert faults == []
