"""`sandcell run`, `runs` and `review` over a store, as a user types them."""

import csv
import json
import os
import pty
import re
import runpy
import stat
import subprocess
import sys
from pathlib import Path

import pytest

import sandcell
from tests.support import ROOT

TOOLS = """
def refund(order, cents: int):
    print("refunding")
    if cents > 1000:
        raise ValueError("too much")
    return {"refunded": cents}

def send(to):
    return "sent"
"""
POLICY = '[rules]\nrefund = "stage"\nsend = "ask"\n'
GUARDED = ("--tools", "tools.py", "--policy", "policy.toml")
COMMAND = (sys.executable, "-m", "sandcell")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(map(os.path.abspath, sys.path)))
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    monkeypatch.chdir(tmp_path)
    Path("tools.py").write_text(TOOLS)
    Path("policy.toml").write_text(POLICY)


def cli(*arguments, status=0):
    done = subprocess.run([*COMMAND, *arguments], capture_output=True, text=True, input="")
    assert done.returncode == status, done.stderr
    return done


def document(*arguments, status=0):
    return json.loads(cli(*arguments, "--json", status=status).stdout)


def test_runs_are_recorded_privately_unless_told_otherwise(monkeypatch):
    assert document("run", "-c", "0", "--no-store")["id"] is None
    assert not Path("data").exists()
    id = document("run", "-c", "6 * 7")["id"]
    assert stat.S_IMODE(os.stat("data/sandcell/runs.db").st_mode) == 0o600
    header, row = cli("runs").stdout.splitlines()
    assert header.split() == ["ID", "STARTED", "VERDICT", "ERROR", "TIME", "CALLS", "CODE"]
    assert row.startswith(id) and "accepted" in row and row.endswith("6 * 7")
    assert document("runs", "show", id[:5])["value"] == 42

    monkeypatch.setenv("SANDCELL_STORE", "other.db")
    assert "no store at other.db" in cli("review", status=2).stderr
    other = document("run", "-c", "1 / 0", status=1)["id"]
    assert [run["id"] for run in document("runs")] == [other]
    assert document("runs", "--store", "data/sandcell/runs.db", "prune", "--keep", "0") == {
        "pruned": 1
    }
    assert document("runs", "prune", "--days", "1") == {"pruned": 0}


def test_a_tilde_that_no_shell_expanded_means_the_home_folder(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("SANDCELL_STORE", "~/runs.db")
    id = document("run", "-c", "1")["id"]
    cli("runs", "--export", "~/export")
    assert id in Path("home/export/runs.jsonl").read_text()


def test_an_unusable_data_folder_stops_only_a_run_that_could_have_consequences():
    Path("data").write_text("")
    done = cli("run", "-c", "1")
    assert done.stdout == "1\n" and "this run is not recorded" in done.stderr
    assert "--no-store" in cli("run", "-c", "1", *GUARDED, status=2).stderr


def test_proposals_are_reviewed_from_another_process():
    staged = document("run", "-c", "for c in 5, 6, 7000: refund('A' * 500, c)", *GUARDED)
    first, second, third = (it["id"] for it in staged["proposals"])
    assert cli("review").stdout.count(f"order = '{'A' * 500}'") == 3
    assert "pass --tools" in cli("review", "approve", first, status=2).stderr

    done = cli("review", "approve", first[:6], "--tools", "tools.py", "--by", "finance")
    assert done.stdout == f"{first} applied: {{'refunded': 5}}\n"
    assert done.stderr.index("cents = 5") < done.stderr.index("refunding")
    assert "refunding" not in cli("review", "--tools", "tools.py", "approve", first).stderr
    assert document("review", "reject", second, "--reason", "twice")["error"] == "twice"
    failed = document("review", "approve", third, "--tools", "tools.py", status=1)
    assert (failed["status"], failed["error"]) == ("failed", "ValueError: too much")
    assert document("review") == []
    audit = document("runs", "show", staged["id"])["audit"]
    assert (audit[3]["by"], audit[3]["action"], audit[3]["proposal"]) == (
        "finance",
        "approved",
        first,
    )


def test_a_rejected_run_releases_nothing():
    Path("checks.py").write_text("def accept(result):\n    assert result.value, 'no total'\n")
    code = "refund('A', 5); open('out/a', 'w').close()"
    run = ("run", "-c", code, *GUARDED, "--out", "saved", "--verify")
    assert "no total" in cli(*run, "checks.py:accept", status=1).stderr
    assert (os.listdir("saved"), document("review")) == ([], [])
    assert [it["verdict"] for it in document("runs")] == ["rejected"]
    assert "FILE.py:FUNCTION" in cli(*run, "checks.py", status=2).stderr
    assert "no function 'nope'" in cli(*run, "checks.py:nope", status=2).stderr


def test_nothing_from_a_model_can_drive_the_terminal():
    code = """# \x1b[2J \u202e
bad = "\\x1b]0;x\\x07\\x9b\\u202e\\u2066\\r"
refund({bad: bad}, 1), refund(bad + "\\nforged\\n" + bad, 2)
open("out/" + bad[-3:-1], "w").close()
print(bad)
"""
    staged = cli("run", "-c", code, *GUARDED).stderr
    cli("run", "-c", "raise type('E\\x1b\\u202e', (Exception,), {})('\\x1b')", status=1)
    shown = [cli("runs", "show", run["id"]).stdout for run in document("runs")]
    for text in (staged, cli("runs").stdout, cli("review").stdout, *shown):
        assert "\\u202e" in text and "\nforged" not in text
        assert text.replace("\n", "").isprintable()


def test_no_name_can_drive_the_terminal():
    bad = "\x1b[2J\x9b\u202e\u2066\r\nforged"
    store = sandcell.Store("runs.db")

    def fail(**_):
        raise OSError(bad)

    tools, policy = (
        {f"stage{bad}": fail, f"call{bad}": fail},
        sandcell.Policy(rules={"s*": "stage"}),
    )
    code = """
stage, call = (globals()[next(it for it in globals() if it.startswith(name))] for name in names)
open("out/" + bad, "w").close()
stage(**{bad: bad}), stage()
try:
    call(**{bad: bad})
except OSError:
    print(bad, file=__import__("sys").stderr)
"""
    inputs = {"bad": bad, "names": ["stage_", "call_"], "more": {bad: bad}}
    with sandcell.Pool(store=store) as pool, sandcell.Task(bad) as task:
        task.milestone(bad)
        with pytest.raises(OSError), task.model_call(bad):
            fail()
        result = pool.session(tools=tools, policy=policy).run(code, inputs=inputs, reply=bad)
    pending, other = (it.id for it in result.proposals)
    store.reject(other, by=bad, reason=bad)
    for command, status, count in [
        (("runs", "show", result.id), 0, 15),
        (("runs", "tasks"), 0, 1),
        (("runs", "tasks", task.id), 0, 4),
        (("review",), 0, 3),
        (("review", "approve", pending), 2, 1),
        (("review", "reject", other), 0, 1),
    ]:
        arguments = [*COMMAND, *command, "--store", "runs.db"]
        done = subprocess.run(arguments, capture_output=True, input=b"")
        text = (done.stdout + done.stderr).decode()
        assert (done.returncode, text.count("\\u202e") >= count) == (status, True), text
        assert text.replace("\n", "").isprintable() and "\nforged" not in text, command


def test_tasks_are_listed_shown_and_exported():
    with sandcell.Pool(store="runs.db") as pool, sandcell.Task("refund A-1") as task:
        with task.model_call("large") as call:
            call.input_tokens, call.output_tokens = 1200, 80
        id = pool.session().run("1", verify=lambda _: True, reply="Done.").id
    with sandcell.Task("no runs", store="runs.db"):
        pass
    runs = ("runs", "--store", "runs.db")
    assert [it["name"] for it in document(*runs, "tasks", "--limit", "1")] == ["no runs"]
    _, row, _, _, *events = cli(*runs, "tasks", task.id[:6]).stdout.splitlines()
    assert row.startswith(task.id) and row.endswith("1200 in, 80 out  refund A-1")
    steps = [["model", "large"], ["run", id], ["milestone", "answered"]]
    assert [it.split()[2:4] for it in events] == steps
    assert [it["id"] for it in document(*runs, "tasks", task.id)["runs"]] == [id]

    def exported(name, *filters):
        cli(*runs, "--export", "export", *filters)
        return list(map(json.loads, Path(f"export/{name}.jsonl").read_text().splitlines()))

    first, second = exported("tasks")
    assert (first["model_calls"][0]["input_tokens"], second["name"]) == (1200, "no runs")
    assert exported("tasks", "--limit", "1") == [first]
    (run,) = exported("runs")
    assert run["task"] == task.id and run["verification"]["duration"] > 0


@pytest.mark.parametrize(("answer", "status"), [(b"y\n", 0), (b"\n", 1)])
def test_a_terminal_is_asked_and_what_was_typed_ahead_does_not_count(answer, status):
    ours, theirs = pty.openpty()
    os.write(ours, b"y\n")
    command = [*COMMAND, "run", "-c", "send('finance')", *GUARDED]
    with subprocess.Popen(command, stdin=theirs, stderr=theirs, stdout=subprocess.PIPE) as child:
        os.close(theirs)
        try:
            screen = b""
            while b"[y/N]" not in screen:
                screen += os.read(ours, 4096)
            os.write(ours, answer)
            assert (child.wait(60), b"to = 'finance'" in screen) == (status, True)
        finally:
            child.kill()
            os.close(ours)


def test_without_a_terminal_the_answer_is_no():
    said = cli("run", "-c", "send('finance')", *GUARDED, status=1).stderr
    assert "PermissionError" in said and "only a terminal can ask" in said


def test_an_export_is_json_lines():
    id = document("run", "-c", "refund(b'x', 5); float('inf')", *GUARDED)["id"]
    cli("runs", "--export", "export")
    (run,), (call,), (proposal,), (entry,) = (
        map(json.loads, Path(f"export/{name}.jsonl").read_text().splitlines())
        for name in ("runs", "calls", "proposals", "audit")
    )
    assert run["id"] == call["run"] == proposal["run"] == entry["run"] == id
    assert (run["value"], call["args"]) == ("Infinity", ["eA==", 5])


def test_the_failures_example_tabulates_400_failed_runs():
    example = ROOT / "examples" / "failures" / "main.py"
    printed = subprocess.check_output([sys.executable, example, "--out", "."], text=True)
    assert printed.startswith("400 failed runs")
    rows = csv.DictReader(Path("failures.csv").read_text().splitlines())
    assert {row["class"]: int(row["runs"]) for row in rows} == {
        "KeyError": 150,
        "TypeError": 100,
        "NameError": 60,
        "AttributeError": 40,
        "ModuleNotFoundError": 25,
        "PermissionError": 15,
        "IndentationError": 10,
    }


@pytest.mark.parametrize(
    ("style", "code"),
    [("async", "await send(1) + await ping()"), ("blocking", "send(1) + ping()")],
)
def test_a_code_tools_script_runs_again_in_the_style_that_its_record_names(style, code):
    Path("tools.py").write_text("def send(to): return 'sent'\nasync def ping(): return '!'")
    tools = [it for name, it in runpy.run_path("tools.py").items() if name in ("send", "ping")]
    with (
        sandcell.Pool(store="runs.db") as pool,
        sandcell.CodeTool(pool, tools=tools, tool_style=style) as tool,
    ):
        first = tool.call(code)
    shown = cli("runs", "show", first.id, "--store", "runs.db").stdout
    flag = re.search(r"^Tools +\w+; to run it again, pass (.*)", shown, re.MULTILINE)[1].split()
    cli("runs", "--store", "runs.db", "--export", "exported")
    record = json.loads(Path("exported/runs.jsonl").read_text())
    assert record["policy"].splitlines()[-1] == f"Tool style: {style}"

    again = "run", "-c", record["code"], "--tools", "tools.py"
    assert document(*again, *flag)["value"] == first.value == "sent!"
    default = document(*again, status=1)
    assert default["error"]["type_name"] == "TypeError"
    assert "--tool-style" not in cli("runs", "show", default["id"]).stdout
