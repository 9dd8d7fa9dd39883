"""Two reviewers in an ordinary build of Firefox, which Playwright cannot drive.

It speaks WebDriver BiDi. CI does not install Firefox, so this runs only where it is on the PATH.
"""

import itertools
import json
import shutil
import subprocess

import pytest
from websockets.sync.client import connect

from tests.support.hosts import wait_until

from . import mounted

FIREFOX = shutil.which("firefox") or shutil.which("firefox-esr")
pytestmark = pytest.mark.skipif(FIREFOX is None, reason="firefox is not on PATH")


@pytest.fixture
def firefox(tmp_path):
    """A function that sends a command. The test fails if a script throws."""
    command = [FIREFOX, "--headless", "--profile", tmp_path, "--remote-debugging-port", "0"]
    numbers, errors = itertools.count(), []

    def send(method, **params):
        socket.send(json.dumps({"id": next(numbers), "method": method, "params": params}))
        while (message := json.loads(socket.recv(100)))["type"] == "event":
            if message["params"]["type"] == "javascript":
                errors.append(message["params"]["text"])
        assert message["type"] == "success", message
        return message["result"]

    with (log := tmp_path / "log").open("w") as file:
        process = subprocess.Popen(command, stdout=file, stderr=file)
    try:
        words = wait_until(lambda: [it for it in log.read_text().split() if it.startswith("ws:")])
        with connect(f"{words[0]}/session", proxy=None, max_size=None) as socket:
            send("session.new", capabilities={})
            send("session.subscribe", events=["log.entryAdded"])
            yield send
    finally:
        process.terminate()
        process.wait()
    assert errors == []


class Window:
    """One with cookies of its own."""

    def __init__(self, send):
        cookies = send("browser.createUserContext")["userContext"]
        self.send = send
        self.id = send("browsingContext.create", type="window", userContext=cookies)["context"]

    def open(self, address):
        self.send("browsingContext.navigate", context=self.id, url=address, wait="complete")

    def find(self, selector, text=""):
        """Waits for an element that has the text."""
        expression = (
            f"[...document.querySelectorAll({json.dumps(selector)})]"
            f".find((it) => it.textContent.includes({json.dumps(text)}))"
        )
        options = {"expression": expression, "target": {"context": self.id}, "awaitPromise": False}
        return wait_until(lambda: self.send("script.evaluate", **options)["result"].get("sharedId"))

    def click(self, selector):
        element = {"sharedId": self.find(f"{selector}:not(:disabled)")}
        origin = {"type": "element", "element": element}
        move = {"type": "pointerMove", "x": 0, "y": 0, "origin": origin}
        presses = [{"type": it, "button": 0} for it in ("pointerDown", "pointerUp")]
        self._perform("pointer", [move, *presses])

    def type(self, text):
        keys = [{"type": it, "value": key} for key in text for it in ("keyDown", "keyUp")]
        self._perform("key", keys)

    def _perform(self, device, actions):
        source = {"type": device, "id": device, "actions": actions}
        self.send("input.performActions", context=self.id, actions=[source])
        self.send("input.releaseActions", context=self.id)


def test_two_reviewers_decide_in_firefox(any_pool, firefox, tmp_path):
    with mounted.company(any_pool, tmp_path / "runs.db") as company:
        run = company.stage("A", "B", "C")
        ann, bob = Window(firefox), Window(firefox)
        for name, window in [("ann", ann), ("bob", bob)]:
            window.open(f"{company.origin}/sign-in/{name}")
            window.find(".history", "3 to review")

        ann.open(f"{company.address}#/review")
        ann.find(".decision .go:not(:disabled)")
        ann.type("not a")
        ann.find(".confirm .go:not(:disabled)")
        ann.type(" duplicate\ue007")
        ann.click(".confirm button")
        ann.click("[name=reason]")
        ann.type("paid already\ue007")
        ann.find(".outcome", "Rejected. paid already")

        bob.open(f"{company.address}#/review/run/{run.id}")
        bob.click("thead input")
        bob.click(".bulk .go")
        bob.find(".confirm", "cents 2,500 in all")
        bob.click(".confirm .go")
        bob.find(".statuses", "2 applied")
        for view, selector in [(f"run/{run.id}", ".bar.call"), ("audit", ".audit td")]:
            ann.open(f"{company.address}#/{view}")
            ann.find(selector)
    decided = [(it.by, it.action) for it in company.store.audit() if it.by in ("ann", "bob")]
    assert decided == [("ann", "rejected"), ("bob", "approved"), ("bob", "approved")]
    assert company.paid == ["B", "C"]
