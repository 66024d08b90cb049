"""Reading long arguments and filling in forms, on a desktop and on a phone."""

import re

import pytest
from playwright.sync_api import expect

import actors._users
from actors.testing import call
from tests.http.browser.desk import SCRIPT
from tests.http.browser.tabs import aim_and_press, button, emptied, look_over, on_each_screen, press

pytestmark = [on_each_screen, pytest.mark.usefixtures("movable_clock")]

# A family, a heart, a keycap, Scotland's flag, and a Persian word that is spelled with a non-joiner.
ORDINARY = (
    "👩\u200d👩\u200d👧 ❤\ufe0f 1\ufe0f\u20e3 🏴\U000e0067\U000e0062\U000e0073\U000e0063\U000e0074\U000e007f "
    "\u0645\u06cc\u200c\u0631\u0648\u0645"
)
# An edit of something else must leave each of these exactly as it is.
AWKWARD = {
    "ends": "a\r\nb\nc\r⟦U+0041⟧",
    "empty": ["", None, {}, []],
    "exact": 2**70 + 1,
    "constructor": True,
}


def test_a_long_script_is_read_edited_and_compared_by_line(desk, open_tab):
    script = SCRIPT.replace("step 200", "step \u202e200")
    job = {"title": ORDINARY, "files": [{"script": script}], "rest": AWKWARD}
    record = desk.ask(
        call("deploy", job=job), prompt="Fix the nightly job.", session="ops", metadata={"ticket": 88}
    )
    tab = open_tab(desk.link_for("ann"))
    card = tab.get_by_role("article")
    shown = card.locator(".row", has_text="job.files[0].script")
    expect(shown.locator(".caption")).to_have_text("300 lines, CRLF")
    expect(shown.locator(".line").last).to_have_text("12echo step 12 of the nightly job")
    expect(card.locator(".row", has_text="job.title").locator(".unseen")).to_have_count(0)
    expect(card.locator(".context")).to_contain_text(re.compile("Fix the nightly job.*Session ops.*ticket88"))
    look_over(tab, "script")
    press(shown, "Show 288 more lines with invisible characters")
    expect(shown.locator(".unseen")).to_have_text(["U+202E"])
    shown.locator(".line").nth(150).scroll_into_view_if_needed()
    expect(button(card, "Approve")).to_be_in_viewport(ratio=1)

    aim_and_press(card, "Edit…")
    expect(card).to_contain_text("No changes yet.")
    box = card.get_by_label("script")
    assert "echo step 199 of the nightly job\necho step ⟦U+202E⟧200" in box.input_value()
    word = box.input_value().index("nightly job\necho step 151")
    box.evaluate("(box, from) => (box.focus(), box.setSelectionRange(from, from + 7))", word)
    tab.keyboard.type("weekly")
    changes = card.locator(".difference")
    expect(changes.locator(".line-number")).to_have_text(["148", "149", "150", "150", "151", "152"])
    expect(changes.locator(".changed")).to_have_text(["nightly", "weekly"])
    expect(button(card, "Approve with changes")).to_be_in_viewport(ratio=1)
    look_over(tab, "editor")

    # The draft outlives each of these, and takes in the amendment of another field.
    tab.keyboard.press("Escape")
    aim_and_press(card, "Edit…")
    desk.do(desk.runtime.amend, record, arguments={"job": job | {"title": "Nightly"}}, by="bob")
    expect(card.get_by_role("alert")).to_have_text("bob changed this request while it was open.")
    aim_and_press(card, "Review the new version")
    tab.reload()
    changes = card.locator(".controls .difference")
    expect(changes.locator("dt")).to_have_text(["job.files[0].script"])
    changes.scroll_into_view_if_needed()
    look_over(tab, "difference")
    aim_and_press(card, "Approve with changes")
    emptied(tab)
    desk.settle(record.run_id)
    edited = script.replace("150 of the nightly", "150 of the weekly")
    assert desk.effects == [job | {"title": "Nightly", "files": [{"script": edited}]}]


def test_a_draft_of_a_list_stays_on_its_items_when_an_amendment_moves_them(desk, open_tab):
    record = desk.ask(call("deploy", job={"hosts": ["a", "b", "c"]}))
    tab = open_tab(desk.link_for("ann"))
    card = tab.get_by_role("article")
    aim_and_press(card, "Edit…")
    press(card, "Remove item 1")
    card.get_by_label("Item 1", exact=True).fill("B")
    for hosts, kept in [(["a", "b", "C"], "C"), (["z", "a", "b", "c"], "c")]:
        record = desk.do(desk.runtime.amend, record, arguments={"job": {"hosts": hosts}}, by="bob")
        aim_and_press(card, "Review the new version")
        expect(card).to_contain_text("You began this edit before the request was changed.")
        expect(card.get_by_label("Item 2", exact=True)).to_have_value(kept)
    aim_and_press(card, "Approve with changes")
    emptied(tab)
    desk.settle(record.run_id)
    assert desk.effects == [{"hosts": ["B", "c"]}]


def test_a_form_has_real_controls_says_what_is_wrong_where_and_keeps_its_draft(desk, open_tab):
    record = desk.ask(call("reorder"))
    tab = open_tab(desk.link_for("ann"))
    card = tab.get_by_role("article")

    def refused(label, words):
        aim_and_press(card, "Send answer")
        control = card.get_by_label(label, exact=True).last
        expect(control).to_have_accessible_description(words)
        expect(card.get_by_role("alert")).to_be_in_viewport(ratio=1)
        return control

    refused("Card", "Choose one.")
    card.get_by_label("Bank transfer").check()
    refused("iban", "Fill this in.").fill("SE12")
    for sku in ("first", "second"):
        card.get_by_label("sku").last.fill(sku)
        press(card, "Add an item")
    card.get_by_label("sku").last.fill("third")
    for _ in range(2):
        press(card, "Remove item 1")
    card.get_by_label("count").fill("0")
    refused("iban", "This is not written in the form that is needed.").fill("NO12")
    refused("count", "Enter 1 or more.").fill("3")
    card.get_by_label("Due").fill("soon")
    refused("Due (optional)", "Enter a date, such as 2030-01-31.").clear()
    count = refused("count", "Enter a multiple of 2.")  # only the server checks this
    look_over(tab, "form")
    count.fill("2")
    card.get_by_role("group", name="Speed").get_by_label("Not set").check()

    tab.get_by_role("link", name="Timeline").click()
    tab.go_back()
    expect(card.get_by_label("sku")).to_have_value("third")
    actors._users.remove(desk.users, "ann")
    tab.reload()
    tab.get_by_label("Token").fill("a guess")
    press(tab, "Sign in")
    expect(tab.get_by_role("alert")).to_have_text("That token was not accepted.")
    look_over(tab, "sign-in")
    tab.get_by_label("Token").fill(actors._users.add(desk.users, "ann", roles=[]))
    press(tab, "Sign in")
    aim_and_press(card, "Send answer")
    emptied(tab)
    answer = {
        "payment": {"kind": "bank", "iban": "NO12"},
        "lines": [{"sku": "third", "count": 2}],
        "due": None,
    }
    assert desk.reread(record).answer == answer
    assert "NO12" not in tab.evaluate("JSON.stringify(localStorage)")


def test_what_cannot_be_taken_back_is_asked_about_first(desk, open_tab):
    question, export, doubt = (desk.ask(call(name)) for name in ("reorder", "export", "charge"))
    tab = open_tab(desk.link_for("ann", f"#/records/{question.id}"))
    aim_and_press(tab, "Dismiss…")
    assert desk.reread(question).is_pending
    aim_and_press(tab, "Dismiss the question")
    expect(tab.locator(".outcome")).to_contain_text("Dismissed")

    tab.goto(f"{desk.url}#/records/{export.id}")
    aim_and_press(tab, "Give the result…")
    aim_and_press(tab, "Record the result")
    expect(tab.get_by_role("alert")).to_contain_text("The result is empty.")
    press(tab, "Back")
    tab.get_by_label("Result for").fill('{"rows": 3,}')
    aim_and_press(tab, "Record the result")
    expect(tab.get_by_role("alert")).to_contain_text("This looks like JSON, but it has a mistake.")
    assert desk.reread(export).is_pending
    aim_and_press(tab, "Record it as text")
    expect(tab.locator(".outcome")).to_contain_text("Settled")
    assert desk.reread(export).response == '{"rows": 3,}'

    tab.goto(f"{desk.url}#/records/{doubt.id}")
    expect(tab.locator(".request")).to_contain_text("the bank did not answer")
    expect(tab.locator(".key")).to_have_text(doubt.metadata["idempotency_key"])
    look_over(tab, "doubt")

    for address, words in [
        ("#/records/x", "request"),
        ("#/runs/%zz", "page"),
        ("#/runs/x", "run"),
        ("x/y", "page"),
    ]:
        tab.goto(desk.url + address)
        expect(tab.get_by_role("heading", name=f"There is no such {words}")).to_be_visible()
    look_over(tab, "missing")
    tab.get_by_role("link", name="Go to the inbox").click()
    expect(tab).to_have_title("(1) Inbox")
