"""The chat example as it is, in processes of its own, driven over HTTP."""

import contextlib
import json
import subprocess
import sys

import httpx
import pytest

import sandcell
from tests.support import ROOT

CHAT = ROOT / "examples/chat"
GROSS = "North: 165\nSouth: 140\nWest: 215\n"
NET = "North: 120\nSouth: 140\nWest: 15\n"


class Worker(contextlib.ExitStack):
    def __init__(self, out):
        super().__init__()
        command = [sys.executable, CHAT / "main.py", "--port", "0", "--out", out]
        self.process = self.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE))
        self.callback(self.process.kill)
        url = self.process.stdout.readline().split()[-1].decode()
        self.http = self.enter_context(httpx.Client(base_url=url, timeout=120, trust_env=False))

    def upload(self, chat, name):
        return self.http.put(f"/chats/{chat}/files/{name}", content=(CHAT / name).read_bytes())

    def say(self, chat, message):
        """The turn's events, each as its kind and its data."""
        response = self.http.post(f"/chats/{chat}/turns", json={"message": message})
        assert response.headers["content-type"].startswith("text/event-stream")
        events = (it.split("\n") for it in response.text.strip().split("\n\n"))
        events = [(kind[7:], json.loads(data[6:])) for kind, data in events]
        assert events[-1][0] == "answer", events
        return events

    def branch(self, chat, name, turn):
        return self.http.post(f"/chats/{chat}/branches", json={"name": name, "turn": turn})


def printed(events):
    return "".join(data["text"] for kind, data in events if kind == "output")


@pytest.mark.slow
@pytest.mark.timeout(400)
def test_a_chat_goes_on_across_workers_uploads_a_restart_and_a_branch(tmp_path):
    with Worker(tmp_path) as one, Worker(tmp_path) as two:
        assert one.upload("q3", "sales.csv").status_code == 201
        assert printed(one.say("q3", "Load my sales")) == "Loaded 6 sales.\n"
        events = two.say("q3", "What are the totals?")
        assert (printed(events), events[-1][1]["turn"]) == (GROSS, 2)
        assert GROSS.strip() in events[-1][1]["text"]

        assert one.upload("q3", "refunds.csv").status_code == 201
        told = two.say("q3", "What do you have?")[-1][1]["text"]
        assert "uploads/refunds.csv" in told and "damaged" in told
        assert printed(two.say("q3", "Leave out the refunds")) == "4 sales are left.\n"
        # This worker's own cell still has the sales as they were before.
        assert printed(one.say("q3", "And the totals now?")) == NET
        assert "by_region" in two.say("other", "The totals, please")[-1][1]["text"]

    with Worker(tmp_path) as restarted:
        events = dict(restarted.say("q3", "Draw a chart"))
        chart, table = (restarted.http.get(events[it]["url"]) for it in ("chart", "file"))
        assert chart.content.startswith(b"\x89PNG")
        assert table.text == "region,amount\nNorth,120\nSouth,140\nWest,15\n"

        assert restarted.branch("q3", "gross", turn=2).status_code == 201
        events = restarted.say("gross", "totals")
        assert (printed(events), events[-1][1]["turn"]) == (GROSS, 3)
        assert printed(restarted.say("q3", "totals")) == NET

        assert restarted.branch("q3", "gross", turn=2).status_code == 400
        assert restarted.branch("q3", "later", turn=99).status_code == 404
        assert restarted.http.post("/chats/q3/turns", content="{").status_code == 400
    names = {it.name for it in sandcell.Store(tmp_path / "runs.db").conversations()}
    assert names == {"q3", "other", "gross"}
