import pytest
from playwright.sync_api import expect

from actors.testing import call
from tests.http.agents import WIRE, prompt
from tests.http.browser.tabs import emptied, press, waiting
from tests.http.site import Site


def test_requests_appear_live_oldest_first_and_are_approved_denied_and_cancelled(site, open_tab):
    tab = open_tab(site.link)
    assert "token" not in tab.url
    emptied(tab)
    records = [site.park(prompt(call("refund", order=order))) for order in (1, 2, 3)]
    cards = waiting(tab)
    expect(cards.locator(".value.number")).to_have_text(["1", "2", "3"])
    expect(tab).to_have_title("(3) Inbox")
    expect(cards.first.locator(".context")).to_contain_text("On it.")

    cards.first.get_by_role("button", name="Approve").dblclick(delay=60)
    expect(cards).to_have_count(2)
    press(cards.first, "Deny…")
    tab.get_by_label("Reason, which").fill("It was delivered")
    press(tab, "Deny")
    expect(cards).to_have_count(1)
    press(tab, "Cancel run…")
    press(tab, "Cancel the run")
    emptied(tab)
    approved, denied, cancelled = (site.settle(record.run_id) for record in records)
    assert (approved.output, cancelled.status) == ("refunded 1", "cancelled")
    assert "It was delivered" in denied.output
    assert site.effects == [{"order": 1, "note": ""}]


def test_an_edit_shows_its_difference_and_keeps_large_integers_exact(site, open_tab):
    large = 2**70 + 1
    record = site.park(prompt(call("refund", order=large, note="a\u202eb\r\n")), session="chat")
    tab = open_tab(site.link)
    expect(tab.locator(".what .value.number")).to_have_text(str(large))
    press(tab, "Edit…")
    press(tab, "Edit as JSON")
    box = tab.get_by_label("Arguments, as JSON")
    written = box.input_value()
    assert r"a\u202eb\r\n" in written
    for bad, complaint in [
        ("{", "not valid JSON"),
        (written.replace(str(large), '"many"'), "This was not accepted"),
    ]:
        box.fill(bad)
        press(tab, "Approve with changes")
        expect(tab.get_by_role("alert")).to_contain_text(complaint)
    box.fill(written.replace(str(large), str(large + 1)))
    expect(tab.locator(".difference del")).to_have_text(f"\N{MINUS SIGN}{large}")
    expect(tab.locator(".difference ins")).to_have_text(f"+{large + 1}")
    tab.get_by_role("combobox", name="Remember").select_option(index=1)
    press(tab, "Approve with changes")
    expect(tab.locator("#toast")).to_contain_text(f"Approved refund(order={large + 1}, note=")
    emptied(tab)
    site.settle(record.run_id)
    assert site.effects == [{"order": large + 1, "note": "a\u202eb\r\n"}]
    assert [grant.arguments for grant in site.do(site.runtime.grants, "chat")] == site.effects


def test_a_question_is_answered_through_a_form_made_from_its_schema(site, open_tab):
    form, free = site.park(prompt(call("ship"))), site.park(prompt(call("ask_user", question="Why?")))
    tab = open_tab(site.link)
    card = tab.get_by_role("article", name="ship")
    press(card, "Send answer")
    expect(card.get_by_role("alert")).to_have_text("Choose one.")
    for name in ("express", "No", "ribbon"):
        card.get_by_label(name, exact=True).check()
    card.get_by_label("city").fill("Oslo")
    card.get_by_label("parcels").fill(str(2**53 + 1))
    site.do(site.runtime.deny, site.park())  # other news does not disturb a draft
    press(card, "Send answer")
    expect(card).to_contain_text('Answered "How should it ship?"')
    tab.get_by_label("Answer").fill("42")
    press(tab, "Send answer")
    expect(waiting(tab)).to_have_count(0)
    answer = {
        "speed": "express",
        "parcels": 2**53 + 1,
        "gift": False,
        "extras": ["ribbon"],
        "address": {"city": "Oslo"},
    }
    assert (site.reread(form).answer, site.reread(free).answer) == (answer, "42")


def test_calls_in_doubt_and_deferred_calls_are_settled(site, open_tab):
    record = site.park(prompt(call("charge"), call("export")))
    tab = open_tab(site.link)
    doubt = tab.get_by_role("article", name="In doubt: charge")
    expect(doubt).to_contain_text("may have taken effect")
    expect(doubt.get_by_role("button", name="Approve")).to_have_count(0)
    press(doubt, "Run it again…")
    expect(doubt).to_contain_text("may repeat that effect")
    press(doubt, "Back")
    press(doubt, "It took effect…")
    doubt.get_by_label("Result").fill('{"receipt": 12}')
    press(doubt, "Record the result")
    press(tab, "Report a failure…")
    tab.get_by_label("What went wrong").fill("no disk")
    press(tab, "Record the failure")
    emptied(tab)
    assert site.settle(record.run_id).output == '{"receipt": 12} | {"error": "no disk"}'
    assert site.effects == ["charge"]


@pytest.fixture
def lasting_site(tmp_path):
    with Site(journal=tmp_path / "runs.db") as site:
        yield site


def test_the_prompt_is_there_after_a_reload_and_after_a_restart(lasting_site, open_tab):
    site = lasting_site
    record = site.park()
    tab = open_tab(site.link)
    tab.reload()
    expect(tab.get_by_role("article", name="refund")).to_be_visible()
    site.stop()
    try:
        expect(tab.locator("#banner")).to_contain_text("Disconnected")
        press(tab, "Approve")
        expect(tab.get_by_role("article")).to_contain_text("The server did not answer")
    finally:
        site.start()
    site.park(prompt(call("export")))
    expect(tab.get_by_role("article")).to_have_count(2)
    expect(tab.locator("#banner")).to_be_hidden()

    site.stop()
    site.start(token="another")
    expect(tab.locator("#link")).to_have_text("Signed out")
    tab.goto(site.link)
    press(tab, "Approve")
    expect(waiting(tab)).to_have_count(1)
    assert site.settle(record.run_id).output == "refunded 7"


def test_a_tab_is_told_when_another_decided_first(site, open_tab):
    site.park()
    first, live, late = open_tab(site.link), open_tab(site.link), open_tab(site.link, live=False)
    for tab in (live, late):
        tab.get_by_role("article").focus()
    press(first, "Deny…")
    first.keyboard.type("Too dear\n")
    expect(live.get_by_role("alert")).to_have_text("Already denied by operator: Too dear")
    expect(live.get_by_role("button", name="Approve")).to_have_count(0)
    press(late, "Approve")
    expect(late.get_by_role("alert")).to_have_text(
        "Your decision was not recorded. Already denied by operator: Too dear"
    )
    press(late, "Close")
    emptied(late)
    assert site.effects == []


def test_arguments_that_changed_must_be_reviewed_before_they_can_be_approved(site, open_tab):
    record = site.park()
    editor, late = open_tab(site.link), open_tab(site.link, live=False)
    expect(late.get_by_role("article")).to_be_visible()
    press(editor, "Edit…")
    editor.get_by_label("order", exact=True).fill("8")
    press(editor, "Save without approving")
    expect(editor.locator(".request > .table .number")).to_have_text("8")
    press(late, "Approve")
    expect(late.get_by_role("alert")).to_contain_text("operator changed this request")
    expect(late.locator(".difference ins")).to_have_text("+8")
    assert site.reread(record).is_pending
    press(late, "Review the new version")
    press(late, "Approve")
    emptied(late)
    assert "refunded 8" in site.settle(record.run_id).output


def test_a_decided_card_does_not_hide_a_new_request_with_the_same_id(site, open_tab):
    site.park(run_id="reused")
    site.park(prompt(call("refund", order=8)))
    tab = open_tab(site.link)
    press(waiting(tab).first, "Approve")
    expect(waiting(tab)).to_have_count(1)
    site.settle("reused")
    site.do(site.runtime.delete_session, "reused")
    site.park(prompt(call("refund", order=9)), run_id="reused")
    expect(waiting(tab).locator(".what .value.number")).to_have_text(["8", "9"])


def test_markup_stays_text_and_unseen_characters_are_shown(site, open_tab):
    markup = "<script>alert(1)</script><img src=x onerror=alert(2)>"
    unseen = "\u202e\u2066\u200b\u00a0\u3164\ufe0f\U000e0041\x1b\r\ud800"
    site.park(prompt(call("refund", order=7, note=markup + unseen)), run_id="<b>run</b>")
    tab = open_tab(site.link)
    shown = tab.locator(".what .value.string")
    expect(shown).to_contain_text(markup)
    expect(shown.locator(".unseen")).to_have_text([f"U+{ord(one):04X}" for one in unseen])
    for place in (".context", ".state"):
        expect(tab.locator(place)).to_contain_text(markup)
        expect(tab.locator("main script, main img")).to_have_count(0)
        assert not set(tab.locator("main").text_content()) & set(unseen.replace("\ud800", ""))
        if place == ".context":
            tab.get_by_role("link", name="Timeline").click()
    expect(tab.get_by_role("heading", level=1)).to_contain_text("<b>run</b>")


def test_spaces_piled_accents_and_right_to_left_strings_hide_and_reorder_nothing(desk, open_tab):
    desk.ask(call("deploy", job={"to": ["\u05d0", "\u05d1"]}), call("refund", order=7, note=" " * 500))
    desk.ask(call("refund", order=8, note="Z" + "\u0301" * 7))
    tab = open_tab(desk.link_for("ann"))
    names, spaces, accents = (waiting(tab).nth(index).locator(".what .value").last for index in range(3))
    expect(accents.locator(".unseen")).to_have_text(["U+0301"] * 2)
    first, second = (names.get_by_text(name).bounding_box()["x"] for name in "\u05d0\u05d1")
    assert first < second
    assert spaces.bounding_box()["height"] > 4 * names.bounding_box()["height"]


def test_the_slider_shows_the_state_at_any_event_and_the_timeline_keeps_up(site, open_tab):
    record = site.park()
    tab = open_tab(site.link)
    tab.get_by_role("link", name="Runs").click()
    tab.get_by_role("link", name=record.run_id).click()
    status, state = tab.locator(".state .badge"), tab.locator(".state")
    expect(status).to_have_text("awaiting approval")
    site.do(site.runtime.approve, record)
    expect(status).to_have_text("completed")
    expect(state).to_contain_text("refunded 7")
    expect(tab.locator(".events li")).to_have_count(site.settle(record.run_id).next_seq)
    tab.get_by_role("slider").press("Home")
    expect(status).to_have_text("running")
    expect(state).not_to_contain_text("On it.")
    tab.get_by_role("button", name="approval requested").click()
    expect(state).to_contain_text("Waits on refund")
    expect(tab.get_by_role("slider")).to_have_value("2")

    tab.goto(f"{site.url}#/runs/{site.park().run_id}")
    press(tab, "Cancel run…")
    press(tab, "Cancel the run")
    expect(status).to_have_text("cancelled")


def test_it_works_by_keyboard_alone(site, open_tab):
    first, second = site.park(), site.park()
    tab = open_tab(site.link)
    expect(tab.get_by_role("article")).to_have_count(2)
    to_approve = ["Tab"] * 4
    for key in ["j", "j", *to_approve, "Tab", "Enter", "Escape", "Enter", *"jk", "Enter"]:
        tab.keyboard.press(key)
    expect(waiting(tab)).to_have_count(1)
    for key in [*to_approve, "Enter"]:
        tab.keyboard.press(key)
    emptied(tab)
    assert (site.reread(first).status, site.reread(second).decision.reason) == ("approved", "jk")


def test_background_calls_timers_images_and_compactions_are_each_shown_as_what_they_are(site, open_tab):
    timer = site.park(prompt(call("nap")), agent="patient")
    site.park(WIRE, agent="patient", session="chat", run_id="maker")
    tab = open_tab(site.link)
    expect(tab).to_have_title("(1) Inbox")
    expect(waiting(tab).locator(".context")).to_contain_text("A background call of maker")
    expect(waiting(tab).locator(".context")).to_contain_text("On it.")
    started = site.runtime.events(site.do(site.runtime.latest), "run_started")
    press(tab, "Approve")
    emptied(tab)

    tab.goto(f"{site.url}#/runs/{site.do(started.__anext__).run_id}")
    expect(tab.locator(".speaker")).to_have_text(["Outcome of a background call", "Agent"])
    expect(tab.locator(".message.results")).to_contain_text("wire gave wired 5")
    tab.goto(f"{site.url}#/runs/maker")
    tab.get_by_role("button", name="tool detached").click()
    expect(tab.locator(".state")).to_contain_text("Started the background call maker~c1")
    tab.goto(f"{site.url}#/runs/{timer.run_id}")
    expect(tab.locator(".state")).to_contain_text("nap sleeps, and wakes in 23 hours")

    site.do(site.runtime.run, "clerk", prompt(call("look")), run_id="looker")
    tab.goto(f"{site.url}#/runs/looker")
    expect(tab.locator(".state .results img")).to_have_js_property("naturalWidth", 1)
    for name in ("first", "second"):
        site.do(site.runtime.run, "terse", "Hello " * 20, session="long", run_id=name)
    tab.goto(f"{site.url}#/runs/second")
    expect(tab.locator(".speaker")).to_have_text(["Compacted for the model", "User", "Agent"])
    expect(tab.locator(".message.results")).to_contain_text("They said hello.")


def test_a_choice_with_free_text_takes_whichever_was_used_last(site, open_tab):
    typed, picked = (site.park(prompt(call("colour"))) for _ in range(2))
    tab = open_tab(site.link)
    for left, steps in ((1, ("check", "fill")), (0, ("fill", "check"))):
        card = waiting(tab).first
        for step in steps:
            if step == "check":
                card.get_by_label("blue").check()
            else:
                card.get_by_label("Or in your own words").fill("teal")
        press(card, "Send answer")
        expect(waiting(tab)).to_have_count(left)
    assert (site.reread(typed).answer, site.reread(picked).answer) == ("teal", "blue")
