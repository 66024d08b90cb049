"""What a person does in a tab, and sees there."""

import os
import re

import pytest
from playwright.sync_api import expect

from tests.outside import CACHE, require

SCREENS = {
    "desktop": {"viewport": {"width": 1280, "height": 800}},
    "phone": {"viewport": {"width": 360, "height": 700}, "is_mobile": True, "color_scheme": "dark"},
    "tall": {"viewport": {"width": 1280, "height": 1250}},
}
on_each_screen = pytest.mark.parametrize("screen", ["desktop", "phone"])

_AXE = CACHE / "axe" / "node_modules" / "axe-core" / "axe.min.js"
_SERIOUS = """async () => (await axe.run({ resultTypes: ["violations"] })).violations
    .filter(({ impact }) => ["serious", "critical"].includes(impact))
    .flatMap(({ id, nodes }) => nodes.map(({ html, failureSummary }) => [id, html, failureSummary]))"""


def button(where, name):
    return where.get_by_role("button", name=name, exact=True)


def link(where, name):
    return where.get_by_role("link", name=name, exact=True)


def press(where, name):
    button(where, name).click()


def aim_and_press(where, name):
    """Press as a person does, who brings the button into view and only then moves to it from elsewhere."""
    target = button(where, name)
    target.scroll_into_view_if_needed()
    target.page.mouse.move(0, 0)
    target.page.clock.run_for(600)
    target.click()


def waiting(tab):
    return tab.locator(".card:not(.decided)")


def emptied(tab):
    expect(tab.get_by_text("Nothing is waiting")).to_be_visible()


def look_over(tab, name):
    """The page fits its screen, and axe-core finds nothing serious in it.

    With ACTORS_TEST_SCREENSHOTS set to a folder, both colour schemes are checked, and a picture of each is put there.
    """
    width = tab.viewport_size["width"]
    assert tab.locator("html").evaluate("page => page.scrollWidth") == width
    if not tab.evaluate("'axe' in window"):
        require(_AXE.exists(), "needs axe-core: run .ci/install-axe")
        tab.evaluate(_AXE.read_text())
    assert tab.evaluate(_SERIOUS) == []
    if folder := os.environ.get("ACTORS_TEST_SCREENSHOTS"):
        for scheme in ("light", "dark"):
            tab.emulate_media(color_scheme=scheme)
            tab.screenshot(path=f"{folder}/{name}-{width}-{scheme}.png")
            assert tab.evaluate(_SERIOUS) == []


#: A date and a time, as the tests' locale writes them.
DATED = re.compile(r"\d{1,2} \w{3,4} 20\d\d(,| at) \d\d:\d\d")
