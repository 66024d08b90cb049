import http.server
import threading

import pytest
from playwright.sync_api import expect

import actors.http
from tests.http.browser.tabs import emptied, press
from tests.http.site import TOKEN, Site, by_owner, problem


@pytest.fixture
def neighbour():
    """Another server on the same host, which keeps the headers of each request that it gets."""

    class Recorder(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            server.heard.append(dict(self.headers))
            self.send_response(200)
            self.send_header("content-type", "text/html")
            self.end_headers()

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Recorder) as server:
        server.heard = []
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def test_a_server_on_another_port_gets_nothing_that_reads_or_decides(site, browser, open_tab, neighbour):
    record = site.park()
    expect(open_tab(site.link).get_by_role("article")).to_be_visible()
    visit = browser.new_page()
    visit.goto(f"http://127.0.0.1:{neighbour.server_port}/")
    own = {"Host": f"127.0.0.1:{site.port}", "Origin": site.url.rstrip("/"), "Sec-Fetch-Site": "same-origin"}
    replay, headers = site.client(None), neighbour.heard[0] | own | {"Accept": "*/*"}
    assert problem(replay.get("pending", headers=headers)) == (401, "unauthorized")
    assert problem(replay.post(f"records/{record.id}/approve", headers=headers)) == (401, "unauthorized")
    assert visit.evaluate("localStorage.length") == 0
    assert browser.cookies() == []


def test_one_visit_to_the_link_signs_in_every_tab_and_signing_out_does_the_reverse(open_tab):
    with Site(authorize=actors.http.Token(TOKEN)) as site:
        early = open_tab(site.url, says="Signed out")
        expect(early.locator("#sign-in")).to_contain_text("open the link with ?token=")
        later = open_tab(f"{site.url}?token={TOKEN}#/")
        assert later.url == f"{site.url}#/"
        record = site.park()
        expect(early.get_by_role("article")).to_be_visible()
        press(later, "Approve")
        emptied(later)
        assert site.reread(record).decision.decided_by == "operator"
        press(later, "Sign out")
        expect(early.locator("#link")).to_have_text("Signed out")
        expect(early.get_by_role("article")).to_have_count(0)


def test_a_wrong_link_signs_nobody_in_or_out(site, open_tab):
    open_tab(f"{site.url}?token=\N{SNOWMAN}", says="Signed out").close()
    open_tab(site.link).close()
    tab = open_tab(f"{site.url}?token=stale")
    tab.reload()
    emptied(tab)


def test_the_link_serves_its_own_tab_where_storage_is_forbidden(site, browser, open_tab):
    browser.add_init_script("Object.defineProperty(window, 'localStorage', { get() { throw new Error(); } })")
    emptied(open_tab(site.link))
    open_tab(site.url, says="Signed out")


def test_a_hosts_own_cookie_signs_in_and_a_visit_without_it_gets_a_page(browser, open_tab):
    with Site("asyncio", authorize=by_owner) as site:
        site.park(owner="bob")
        record = site.park(owner="ann")
        assert problem(site.client(None).get("")) == (401, "unauthorized")
        visit = browser.new_page()
        assert visit.goto(site.url).status == 401
        expect(visit.get_by_role("heading")).to_have_text("You are not signed in")
        browser.add_cookies([{"name": "user", "value": "ann", "url": site.url}])
        tab = open_tab(site.url)
        expect(tab).to_have_title("(1) Inbox")
        press(tab, "Approve")
        emptied(tab)
        assert site.reread(record).decision.decided_by == "ann"
        browser.clear_cookies()
        site.park(owner="ann")
        expect(tab.locator("#sign-in")).to_contain_text("This inbox is part of another site.")
