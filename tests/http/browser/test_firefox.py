"""The main path in Firefox. Playwright needs a build of its own, so this uses Mozilla's driver, Marionette."""

import shutil

import pytest

from actors.testing import call
from tests.http.site import PATIENCE
from tests.outside import require

pytestmark = pytest.mark.filterwarnings("ignore:'telnetlib' is deprecated")


@pytest.fixture
def firefox(tmp_path):
    program = require(shutil.which("firefox-esr"), "needs Firefox: run .ci/install-firefox")
    from marionette_driver.marionette import Marionette  # it is installed on Linux only

    log = str(tmp_path / "firefox.log")
    driver = Marionette(bin=program, headless=True, port=0, workspace=str(tmp_path), gecko_log=log)
    try:
        driver.start_session()
        driver.timeout.implicit = PATIENCE
        driver.set_window_rect(width=1280, height=1400)
        yield driver
    finally:
        driver.instance.close(clean=True)


def test_one_person_edits_and_votes_and_a_second_approves(desk, firefox):
    def find(tag, text):
        return firefox.find_element("xpath", f"//{tag}[contains(., '{text}')]")

    def field(label):
        return find("label", label).find_element("tag name", "input")

    firefox.navigate(desk.link_for("ann"))
    find("h2", "Nothing is waiting")
    record = desk.ask(call("pay_out", order=2**70 + 1, cents=500))
    find("button", "Edit…").click()
    field("cents").send_keys("0")
    firefox.refresh()
    assert find("ins", "5000").text.split() == ["+", "5000"]
    find("button", "Approve with changes").click()
    find("b", "1 approval given, 1 more needed")

    find("button", "Sign out").click()
    field("Token").send_keys(desk.tokens["bob"])
    find("button", "Sign in").click()
    find("h3", "Last edited by ann")
    find("button", "Approve").click()
    find("span", "The call succeeded.")
    assert desk.effects == [{"order": 2**70 + 1, "cents": 5000}]

    find("a", "Audit").click()
    find("p", "Approved by ann and bob")
    find("span", "Live")
    assert desk.settle(record.run_id).status == "completed"
