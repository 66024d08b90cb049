"""A team works the inbox, on a desktop and on a phone."""

import csv
import datetime
import re
from urllib.parse import quote

import pytest
from playwright.sync_api import expect

import actors
from actors.testing import call
from tests.http.agents import WIRE, prompt
from tests.http.browser.tabs import (
    DATED,
    aim_and_press,
    button,
    emptied,
    link,
    look_over,
    on_each_screen,
    press,
    waiting,
)

pytestmark = [on_each_screen, pytest.mark.usefixtures("movable_clock")]


def sign_in_as(tab, desk, name):
    press(tab, "Sign out")
    tab.get_by_label("Token").fill(desk.tokens[name])
    press(tab, "Sign in")
    expect(tab.locator("#me")).to_contain_text(name)


def test_two_people_approve_and_the_audit_finds_them(desk, open_tab):
    record = desk.ask(
        call("pay_out", order=7041, cents=189_000), prompt="Refund my grinder.", metadata={"shop": "eu"}
    )
    desk.do(desk.runtime.deny, desk.ask(call("refund", order=12)), by="cy")
    desk.ask(call("write_off"))
    tab = open_tab(desk.link_for("cy"))
    card, slow = (tab.get_by_role("article", name=name) for name in ("pay_out", "write_off"))
    expect(tab.locator("#me")).to_contain_text("cy (support)")
    expect(card).to_contain_text("Needs 2 people with the role finance, other than cy.")
    expect(card.locator(".why-not")).to_contain_text(re.compile("cy", re.IGNORECASE))
    expect(card.get_by_role("button", name=re.compile("Approve|Deny|Edit"))).to_have_count(0)
    expect(card.locator(".lines code")).to_have_text(["Order 7041", "Pays 189000 cents"])
    expect(slow).to_contain_text(re.compile(f"Escalated .*{DATED.pattern}"))
    expect(slow.get_by_text("Expires in 1 day")).to_be_visible()

    sign_in_as(tab, desk, "ann")
    expect(card.get_by_role("combobox")).to_have_count(0)
    aim_and_press(card, "Approve")
    expect(tab.locator("#toast")).to_contain_text("1 more approval needed")
    expect(card).to_contain_text("1 approval given, 1 more needed")
    expect(button(card, "Approve")).to_have_count(0)
    expect(button(card, "Deny…")).to_be_visible()
    look_over(tab, "votes")
    tab.get_by_label("I can decide").check()
    expect(waiting(tab).locator("h2")).to_have_text(["write_off"])
    assert desk.effects == []

    tab.goto(f"{desk.url}#/records/{record.id}")
    sign_in_as(tab, desk, "bob")
    expect(card.locator(".votes")).to_contain_text("ann (finance) approved")
    aim_and_press(card, "Approve")
    expect(card).to_contain_text("The call succeeded.")
    assert desk.effects == [{"order": 7041, "cents": 189_000}]

    link(tab, "Audit").click()
    rows = tab.locator(".rows > li")
    expect(rows).to_have_count(2)
    look_over(tab, "audit")
    tab.get_by_role("searchbox").fill("7041")
    press(tab, "Filters")
    today = desk.reread(record).updated_at.date()
    tab.get_by_label("From").fill(str(today - datetime.timedelta(days=7)))
    tab.get_by_label("To", exact=True).fill(str(today))
    expect(tab).to_have_url(re.compile(r"text=7041&from=.*&to="))
    expect(rows).to_have_text([re.compile("order=7041.*Approved by ann and bob.*The call succeeded")])
    expect(rows).to_contain_text(DATED)
    with tab.expect_download() as download:
        press(tab, "Export as CSV")
    [row] = csv.DictReader(download.value.path().read_text("utf-8-sig").splitlines())
    assert row["record_id"] == record.id
    tab.get_by_label("To", exact=True).fill(str(today - datetime.timedelta(days=1)))
    expect(tab.get_by_text("No decision matches")).to_be_visible()

    tab.goto(f"{desk.url}#/")
    link(slow, "write_off").click()
    expect(tab).to_have_title("Request")
    aim_and_press(slow, "Cancel run…")
    aim_and_press(slow, "Cancel the run")
    expect(slow).to_contain_text("Cancelled the run of")
    for outdated in ("Expires in", "1 approval needed"):
        expect(slow.get_by_text(outdated)).to_be_hidden()


def test_a_session_shows_what_it_remembers_and_what_goes_on_in_it(desk, open_tab):
    desk.park(WIRE, agent="patient", session="chat")
    desk.park(prompt(call("remind")), agent="patient", session="chat")
    first = desk.ask(call("refund", order=7), session="chat")
    desk.do(desk.runtime.approve, first, by="ann", remember="order 7")
    desk.settle(first.run_id)
    desk.ask(call("refund", order=7), prompt="Once more, for the kettle.", session="chat", run_id="again")

    tab = open_tab(desk.link_for("bob", "#/runs?text=kettle"))
    expect(tab.locator(".rows .prompt")).to_have_text(["Once more, for the kettle."])
    look_over(tab, "runs")
    tab.get_by_role("link", name="again").click()
    tab.get_by_role("button", name="approved by a remembered approval").click()
    expect(tab.locator(".state")).to_contain_text(
        "Nobody was asked: this was passed by a remembered approval"
    )
    expect(tab.locator(".events time").first).to_have_text(DATED)
    look_over(tab, "timeline")
    link(tab, "an earlier approval by ann").click()
    expect(tab).to_have_url(re.compile(f"#/records/{first.id}$"))
    expect(tab.get_by_role("article")).to_contain_text("Approved by ann")

    link(tab, "chat").click()
    grants, timers, background = (tab.locator(".rows").nth(index) for index in range(3))
    expect(grants).to_contain_text("refund, for order 7")
    expect(timers).to_contain_text(re.compile("Wakes in (23 hours|1 day)"))
    expect(background.locator("b")).to_have_text(["wire", "remind"])
    look_over(tab, "session")
    aim_and_press(tab, "Revoke")
    expect(grants).to_have_text("None.")
    assert desk.do(desk.runtime.grants, "chat") == []


def test_the_page_says_what_happened(desk, open_tab):
    record = desk.ask(call("refund", order=4100))
    amended = desk.do(desk.runtime.amend, record, arguments={"order": 99, "note": ""}, by="ann")
    tab = open_tab(desk.link_for("bob"))
    card = tab.get_by_role("article").last
    expect(card.locator(".edited")).to_contain_text("Last edited by ann")
    expect(card.get_by_role("option")).to_have_text(["Just this once", re.compile("identical calls")])
    expect(card.locator(".edited .side")).to_have_text(["\N{MINUS SIGN}4100", "+99"])
    card.focus()
    desk.do(desk.runtime.approve, amended, arguments={"order": 98, "note": ""}, by="ann")
    expect(card.get_by_role("alert")).to_have_text("Already approved by ann, with other arguments.")
    expect(card.locator(".outcome ins")).to_have_text("+98")
    look_over(tab, "edited")
    aim_and_press(card, "Close")

    tab.route("**/pending?*", lambda route: route.fulfill(status=500))
    record = desk.ask(call("void", order=5))
    expect(tab.locator("#link")).to_have_text("Out of date")
    tab.unroute("**/pending?*")
    tab.clock.run_for(2000)
    expect(tab.locator("#link")).to_have_text("Live")

    # The decision arrives and its reply does not, nor any other until the person has pressed again.
    expect(button(card, "Approve")).to_be_visible()
    tab.route("**/records/**", lambda route: (route.fetch(), route.abort()))
    aim_and_press(card, "Approve")
    expect(card.get_by_role("alert")).to_contain_text("It is safe to press again")
    tab.route("**/approve", lambda route: route.continue_())
    aim_and_press(card, "Approve")
    emptied(tab)
    tab.unroute_all(behavior="ignoreErrors")
    expect(tab.locator(".receipts")).to_contain_text("Approved void(order=5)")
    expect(link(tab, "See the run")).to_have_attribute("href", f"#/runs/{record.run_id}")
    link(tab, "Runs").click()
    desk.effects.append("the bank is closed")
    expect(tab.locator("#alarms")).to_contain_text("void(order=5) The call then failed: the bank is closed")
    look_over(tab, "failure")
    press(tab, "Dismiss")

    child = desk.park(prompt(call("helper", prompt="Refund order 9")), run_id="parent")
    tab.goto(f"{desk.url}#/runs/parent")
    link(tab, child.run_id).first.click()
    link(tab, 'refund(order=9, note="")').click()
    expect(card.locator(".context")).to_contain_text('[["helper"')
    expect(card.locator(".speaker")).to_have_text(["User", "Parent agent", "Agent"])
    aim_and_press(card, "Cancel run…")
    expect(card).to_contain_text("Its parent is told, and goes on.")
    aim_and_press(card, "Cancel the run")
    expect(card).to_contain_text("Cancelled the run of refund")
    assert desk.settle("parent").status == "completed"


def test_a_notices_link_leads_through_the_sign_in_and_a_draft_is_one_persons_own(desk, open_tab):
    record = desk.park(prompt(call("helper", prompt="Refund order 9")), run_id="a parent?")
    tab = open_tab(f"{desk.url}#/records/{quote(record.id, safe='')}", says="Signed out")
    card = tab.get_by_role("article")
    tab.get_by_label("Token").fill(desk.tokens["ann"])
    press(tab, "Sign in")
    aim_and_press(card, "Edit…")
    card.get_by_label("note").fill("From ann")
    sign_in_as(tab, desk, "bob")
    aim_and_press(card, "Edit…")
    expect(card.get_by_label("note")).to_have_value("")
    card.get_by_label("order", exact=True).fill("10")
    aim_and_press(card, "Approve with changes")
    expect(card.locator(".outcome .side")).to_have_text(["\N{MINUS SIGN}9", "+10"])
    expect(card.locator(".outcome .notice")).to_be_in_viewport(ratio=1)
    sign_in_as(tab, desk, "ann")
    expect(card).to_contain_text("Approved by bob, with other arguments")


def test_a_call_in_doubt_says_what_takes_two_people_and_what_one_recorded(desk, open_tab):
    approval = desk.park(prompt(call("payout", cents=13)), agent="teller")
    for name in ("ann", "bob"):
        desk.do(desk.runtime.approve, approval, by=actors.Approver(name, roles=["finance"]))
    desk.settle(approval.run_id)
    tab = open_tab(desk.link_for("ann"))
    expect(tab.locator(".team")).to_contain_text(
        "One approver can record what happened. To run it again:2 approvals needed"
    )
    link(tab, "payout").click()
    expect(tab).to_have_title("Request")
    aim_and_press(tab, "It did not…")
    tab.get_by_label("What went wrong").fill("The bank has no trace of it")
    aim_and_press(tab, "Record the failure")
    expect(tab.locator(".outcome")).to_contain_text("Settled")
    tab.reload()
    expect(tab.locator(".outcome")).to_contain_text(re.compile("Recorded as failed by ann.*What went wrong"))


def test_a_guarded_call_has_no_conversation_and_waits_for_its_caller(desk, open_tab):
    async def body(arguments):
        return "sent"

    agent = actors.Agent("mailer", policy=lambda *_: actors.NeedsApproval("It leaves the company."))

    def guard():
        mail = actors.messages.ToolCall("send_mail", {"to": "kim@example.com"}, "m1")
        return desk.do(desk.runtime.guard, agent, mail, body, run_id="mail", wait=0)

    with pytest.raises(actors.StillWaiting):
        guard()
    tab = open_tab(desk.link_for("ann"))
    expect(tab.locator(".context")).to_contain_text("A program made this call directly")
    aim_and_press(tab, "Approve")
    expect(tab.locator(".receipts")).to_contain_text("It runs when the program that made it asks again.")
    link(tab, "See the run").click()
    expect(tab.locator(".state .badge")).to_have_text("awaiting caller")
    look_over(tab, "guarded")
    guard()
    expect(tab.locator(".state .badge")).to_have_text("completed")


def test_a_long_queue_is_counted_searched_and_returned_to(desk, open_tab):
    first = desk.ask(*(call("refund", order=order) for order in range(7000, 7118)), metadata={"shop": "us"})
    desk.ask(call("export"), call("refund", order=8), metadata={"shop": "eu", "tier": 2})
    desk.do(desk.runtime.amend, first, arguments={"order": 1, "note": ""})
    tab = open_tab(desk.link_for("ann"))
    cards, orders = waiting(tab), tab.locator(".request > .table .number")
    expect(tab).to_have_title("(120) Inbox")
    expect(cards).to_have_count(50)
    expect(orders.first).to_have_text("1")
    tab.get_by_text("Show more", exact=True).click()
    expect(cards).to_have_count(100)
    far = cards.filter(has=tab.locator(".number", has_text="7070"))
    far.evaluate("card => card.scrollIntoView()")
    expect(far.locator(".conversation")).to_be_visible()
    top = far.bounding_box()["y"]
    link(far, "refund").click()
    expect(orders).to_have_text(["7070"])
    desk.do(desk.runtime.deny, desk.reread(first))
    tab.go_back()
    expect(tab).to_have_title("(119) Inbox")
    assert far.bounding_box()["y"] == pytest.approx(top, abs=2)

    tab.get_by_role("searchbox").fill("7117")
    expect(orders).to_have_text(["7117"])
    expect(tab.locator(".summary")).to_have_text("1 of 119 waiting")
    tab.get_by_role("searchbox").clear()
    press(tab, "Filters")
    tab.get_by_label("Metadata").fill("shop")
    expect(tab.get_by_role("alert")).to_contain_text("Write this as name=value")
    for label, text in [("Metadata", "shop=eu, tier=2"), ("Agent", "desk"), ("Tool", "export")]:
        tab.get_by_label(label, exact=True).fill(text)
    tab.get_by_label("Kind").select_option("Awaits a result")
    expect(tab).to_have_url(re.compile("kind=deferred&agent=desk&tool=export&metadata=shop"))
    tab.reload()
    expect(cards.locator("h2")).to_have_text(["export"])
    expect(tab.get_by_label("Metadata")).to_have_value("shop=eu, tier=2")
    look_over(tab, "filters")
