"""docs/examples/refund_desk.py as a service that is killed twice, and each time comes back later."""

import contextlib
import os
import subprocess
import sys

import httpx

from actors import _users
from tests.notify.receivers import PATIENCE
from tests.outside import ROOT

HOUR = 3600
PEOPLE = {"ann": ["finance"], "bo": ["finance"], "cy": ["finance"], "max": ["manager"], "sam": []}
#: Runs the example with the journal's clock so many seconds ahead.
LATER = """
import runpy, sys, time
path, ahead, now = sys.argv.pop(), float(sys.argv.pop()), time.time
time.time = lambda: now() + ahead
runpy.run_path(path, run_name="__main__")
"""


class Desk:
    def __init__(self, folder, hook):
        self.folder, self.hook, self.paid = folder, hook, []
        self.tokens = {name: _users.add(folder / "users.json", name, roles=PEOPLE[name]) for name in PEOPLE}
        self._heard = {}

    @contextlib.contextmanager
    def running(self, ahead):
        command = [sys.executable, "-c", LATER, "0", str(ahead), ROOT / "docs/examples/refund_desk.py"]
        env = os.environ | {"ACTORS_NOTIFY": self.hook.url}
        with subprocess.Popen(
            command, cwd=self.folder, env=env, stdout=subprocess.PIPE, text=True
        ) as process:
            try:
                self.inbox = process.stdout.readline().split()[-1]
                with httpx.Client(base_url=self.inbox.removesuffix("desk/"), timeout=PATIENCE) as self.client:
                    yield
            finally:
                process.kill()
                self.paid += process.stdout.read().splitlines()

    def request(self, name, method, path, **options):
        return self.client.request(
            method, path, headers={"authorization": f"Bearer {self.tokens[name]}"}, **options
        )

    def ask(self, name, order, amount):
        return self.request(name, "POST", f"/refunds/{order}", json={"amount": amount})

    def approve(self, name, order):
        return self.request(name, "POST", f"/desk/records/approval_refund-{order}_c1/approve").status_code

    def result(self, order):
        return self.request("sam", "GET", f"/refunds/{order}").json()["result"]

    def notice(self, kind, order):
        """A kill may make a notice come twice."""
        while (key := (f"record.{kind}", f"refund-{order}")) not in self._heard:
            webhook = self.hook.next_webhook()
            self._heard[webhook["type"], webhook["data"]["run_id"]] = webhook["data"]
        return self._heard[key]


def test_the_refund_desk_keeps_its_rules_across_restarts(tmp_path, server):
    desk = Desk(tmp_path, server)
    with desk.running(ahead=0):
        assert desk.client.post("/refunds/small", json={"amount": 100}).status_code == 401
        assert desk.ask("sam", "small", 100).json() == {"waits_for": [], "result": "Refunded $100.00."}
        for order, amount in {"mid": 100.01, "large": 1500, "slow": 200, "left": 300}.items():
            assert desk.ask("ann", order, amount).json()["waits_for"] == [f"approval_refund-{order}_c1"]
        assert [desk.ask("ann", "large", amount).status_code for amount in (1500, 9000)] == [202, 409]
        assert [desk.approve(name, "mid") for name in ("ann", "sam", "max", "bo")] == [403, 403, 403, 200]
        assert desk.result("mid") == "Refunded $100.01."
        assert [desk.approve(name, "large") for name in ("ann", "bo", "bo")] == [403, 202, 202]
        assert desk.notice("opened", "large")["url"] == f"{desk.inbox}#/records/approval_refund-large_c1"

    with desk.running(ahead=1.1 * HOUR):
        assert desk.notice("escalated", "slow")["roles"] == ["finance", "manager"]
        assert desk.result("large") is None
        assert [desk.approve("cy", "large"), desk.approve("max", "slow")] == [200, 200]
        assert [desk.result("large"), desk.result("slow")] == ["Refunded $1,500.00.", "Refunded $200.00."]
        assert desk.notice("settled", "large")["by"] == ["bo", "cy"]

    with desk.running(ahead=24.1 * HOUR):
        assert desk.notice("settled", "left")["status"] == "expired"
        assert desk.approve("bo", "left") == 409
        decisions = desk.request("sam", "GET", "/last-week").json()["decisions"]
        assert desk.request("sam", "GET", "/last-week?after=x").status_code == 422

    assert [(one["arguments"]["order"], one["outcome"], one["by"], one["result"]) for one in decisions] == [
        ("mid", "approved", ["bo"], "succeeded"),
        ("large", "approved", ["bo", "cy"], "succeeded"),
        ("slow", "approved", ["max"], "succeeded"),
        ("left", "expired", [], "not_run"),
    ]
    paid = ["paid large $1,500.00", "paid mid $100.01", "paid slow $200.00", "paid small $100.00"]
    assert sorted(desk.paid) == paid
