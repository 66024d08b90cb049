"""A press decides what the person aimed at, or nothing, however the page changes meanwhile."""

import pytest
from playwright.sync_api import expect

from actors.testing import call
from tests.http.agents import prompt
from tests.http.browser.tabs import button, emptied, press, waiting

DROPPED = "Nothing was done"


class Queue:
    """A tab that shows refunds of the orders 1, 2 and so on, with a clock that the test can move."""

    def __init__(self, site, open_tab, count):
        self.site, self.posts = site, []
        self.records = {order: self._park(order) for order in range(1, count + 1)}
        self.tab = open_tab(site.link)
        self.toast = self.tab.locator("#toast")
        self.tab.on("request", lambda asked: asked.method == "POST" and self.posts.append(asked.url))
        expect(waiting(self.tab)).to_have_count(count)

    def _park(self, order):
        return self.site.park(prompt(call("refund", order=order)))

    def add(self, order):
        self.records[order] = self._park(order)
        expect(self.card(order)).to_be_visible()

    def card(self, order):
        return self.tab.locator(f'[data-id="{self.records[order].id}"]')

    def spot(self, order, name="Approve"):
        box = button(self.card(order), name).bounding_box()
        return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2

    def pitch(self):
        """How far one card is from the next."""
        first, second = (self.tab.get_by_role("article").nth(index).bounding_box() for index in (0, 1))
        return second["y"] - first["y"]

    def under(self, spot):
        """The order whose Approve is at a spot."""
        script = """([x, y]) => {
            const found = document.elementFromPoint(x, y);
            return found.textContent === "Approve" && +found.closest(".card").querySelector(".number").textContent;
        }"""
        return self.tab.evaluate(script, list(spot))

    def wait(self, seconds):
        """Keep a test's total under 20 s. After much more, the page takes its stream for dead and shows a banner."""
        self.tab.clock.fast_forward(int(seconds * 1000))

    def stop_the_clock(self):
        """From now on every action takes no time at all, however slow the machine is."""
        now = self.tab.evaluate("Date.now()") // 1000
        self.tab.clock.set_fixed_time(now)
        self.tab.clock.pause_at(now)

    def deny_elsewhere(self, order):
        self.site.do(self.site.runtime.deny, self.records[order])
        expect(self.card(order)).to_contain_text("Already denied")

    def expect_approved(self, order):
        expect(self.toast).to_have_text(f'Approved refund(order={order}, note="")')
        assert [url.split("/")[-2] for url in self.posts] == [self.records[order].id]
        self.posts.clear()

    def expect_dropped(self):
        expect(self.toast).to_contain_text(DROPPED)
        assert self.posts == []
        self.toast.evaluate("toast => toast.replaceChildren()")  # so that the next press must earn its own


@pytest.fixture
def queue_of(site, movable_clock, open_tab):
    return lambda count: Queue(site, open_tab, count)


def test_a_card_that_is_decided_above_the_pointer_moves_nothing(queue_of):
    queue = queue_of(3)
    spot = queue.spot(2)
    queue.tab.mouse.move(*spot)
    queue.deny_elsewhere(1)
    queue.wait(16)
    queue.wait(1)
    queue.tab.mouse.click(*spot)
    queue.expect_approved(2)


def close_the_first(queue):
    queue.deny_elsewhere(1)
    button(queue.card(1), "Close").press("Enter")


def grow_the_first(queue):
    queue.card(1).evaluate("(card, by) => (card.style.height = `${card.offsetHeight + by}px`)", queue.pitch())


def scroll_by_script(queue):
    """As the focus does when it moves, and scroll anchoring."""
    queue.tab.evaluate("by => scrollBy(0, by)", queue.pitch())


@pytest.mark.parametrize(
    ("change", "other"), [(close_the_first, 4), (grow_the_first, 2), (scroll_by_script, 4)]
)
def test_a_resting_mouse_cannot_press_what_came_under_it_until_it_has_moved(queue_of, change, other):
    queue = queue_of(6)
    mouse, (x, y) = queue.tab.mouse, queue.spot(3)
    mouse.move(x, y)
    change(queue)
    assert queue.under((x, y)) == other
    queue.wait(15)
    for jitter in (0, 3, -6):
        mouse.click(x + jitter, y - jitter)
        queue.expect_dropped()
    queue.wait(1)
    mouse.move(x + 100, y)
    mouse.click(x, y)
    queue.expect_approved(other)


def test_a_mouse_on_its_way_cannot_press_what_has_only_just_taken_the_spot(queue_of):
    queue = queue_of(6)
    queue.stop_the_clock()
    x, y = queue.spot(3)
    queue.tab.mouse.move(x + 200, y)
    scroll_by_script(queue)
    queue.tab.mouse.click(x, y)
    queue.expect_dropped()


def test_a_resize_puts_no_decision_under_the_mouse(queue_of):
    queue = queue_of(1)
    spot = queue.spot(1)
    queue.tab.set_viewport_size({"width": 1600, "height": 1250})
    queue.tab.mouse.move(*spot)
    queue.tab.set_viewport_size({"width": 1280, "height": 1250})
    queue.wait(15)
    queue.tab.mouse.click(*spot)
    queue.expect_dropped()


def test_a_reload_puts_no_decision_under_the_mouse(queue_of):
    queue = queue_of(2)
    spot = queue.spot(1)
    queue.tab.mouse.move(*spot)
    queue.deny_elsewhere(1)
    queue.tab.reload()
    expect(queue.card(2)).to_be_visible()
    queue.tab.mouse.click(*spot)
    queue.expect_dropped()


def test_a_new_request_is_not_approved_by_a_mouse_that_was_left_on_the_last(queue_of):
    queue = queue_of(1)
    spot = queue.spot(1)
    queue.tab.mouse.click(*spot)
    queue.expect_approved(1)
    emptied(queue.tab)
    queue.add(2)
    queue.wait(15)
    queue.tab.mouse.click(*spot)
    queue.expect_dropped()


def test_a_button_that_replaces_another_is_not_pressed_for_it(queue_of):
    queue = queue_of(1)

    def amend_and_review(order):
        site, record = queue.site, queue.site.reread(queue.records[1])
        site.do(site.runtime.amend, record, arguments={"order": order, "note": ""})
        button(queue.card(1), "Review the new version").press("Enter")

    amend_and_review(5)  # the first edit makes the card taller, and the second does not
    spot = queue.spot(1)
    queue.tab.mouse.move(*spot)
    amend_and_review(10)
    assert queue.under(spot) == 10
    queue.wait(15)
    queue.tab.mouse.click(*spot)
    queue.expect_dropped()


@pytest.mark.parametrize("device", ["mouse", "finger"])
def test_close_is_not_pressed_for_approve_nor_the_next_approve_for_close(queue_of, device):
    queue = queue_of(2)
    spot = queue.spot(1)
    queue.tab.mouse.move(*spot)
    queue.deny_elsewhere(1)
    queue.stop_the_clock()
    # The two share a spot only at some widths, so Close is put there.
    shift = [to - at for to, at in zip(spot, queue.spot(1, "Close"), strict=True)]
    button(queue.card(1), "Close").evaluate("(it, [x, y]) => (it.style.translate = `${x}px ${y}px`)", shift)
    hit = queue.tab.mouse.click if device == "mouse" else queue.tab.touchscreen.tap
    queue.wait(1)
    hit(*spot)
    queue.expect_dropped()
    queue.wait(1)
    queue.tab.mouse.move(0, 0)
    hit(*spot)
    expect(queue.card(1)).to_have_count(0)
    assert queue.under(spot) == 2
    queue.wait(1)
    hit(*spot)
    queue.expect_dropped()


def test_a_finger_is_told_once_that_another_decision_has_taken_the_spot(queue_of):
    queue = queue_of(3)
    queue.stop_the_clock()
    spot = queue.spot(3)
    queue.wait(1)
    grow_the_first(queue)
    queue.wait(15)
    for _ in range(2):  # the second half of a double tap has not read the notice
        queue.tab.touchscreen.tap(*spot)
        queue.expect_dropped()
    queue.wait(1)
    queue.tab.touchscreen.tap(*spot)
    queue.expect_approved(2)


def test_a_finger_approves_requests_as_they_come(queue_of):
    queue = queue_of(0)
    for order in (1, 2):
        queue.add(order)
        queue.wait(3)
        queue.tab.touchscreen.tap(*queue.spot(order))
        queue.expect_approved(order)
        emptied(queue.tab)


@pytest.mark.parametrize("device", ["mouse", "finger"])
def test_working_down_the_queue_takes_one_press_each_and_no_pause(queue_of, device):
    queue = queue_of(3)
    queue.stop_the_clock()
    hit = queue.tab.mouse.dblclick if device == "mouse" else queue.tab.touchscreen.tap
    for order, spot in [(order, queue.spot(order)) for order in (1, 2, 3)]:
        hit(*spot)
        queue.expect_approved(order)
    emptied(queue.tab)


def test_the_wheel_aims_and_cards_leave_from_above_without_moving_the_rest(queue_of):
    queue = queue_of(7)
    queue.stop_the_clock()
    spot, pitch = queue.spot(1), round(queue.pitch())
    for order in (1, 2):
        queue.tab.mouse.click(*spot)
        queue.expect_approved(order)
        queue.tab.mouse.wheel(0, pitch)
        expect(queue.tab.locator("html")).to_have_js_property("scrollTop", pitch * order)
    queue.tab.mouse.move(*spot)
    queue.wait(16)
    expect(queue.card(1)).to_have_count(0)
    queue.tab.mouse.click(*spot)
    queue.expect_approved(3)


def test_a_button_that_slips_a_little_may_be_followed(queue_of):
    queue = queue_of(1)
    x, y = queue.spot(1)
    queue.tab.mouse.move(x, y)
    queue.card(1).evaluate("card => (card.style.marginTop = '22px')")
    queue.tab.mouse.click(x, y + 22)
    queue.expect_approved(1)


def test_a_held_enter_does_not_go_through_a_step(queue_of):
    queue = queue_of(1)
    button(queue.tab, "Cancel run…").focus()
    for _ in range(3):
        queue.tab.keyboard.down("Enter")
    queue.tab.keyboard.up("Enter")
    press(queue.tab, "Back")
    expect(waiting(queue.tab)).to_have_count(1)
    assert queue.posts == []
