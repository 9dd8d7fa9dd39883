"""Does what a page says, in an empty folder, as a person would.

| the page shows | the reader |
|---|---|
| a block whose first line is a comment with a file's name | saves that file |
| any other `python` block | runs it, after the page's earlier ones |
| a command in a `console` block | runs it in bash, and keeps what it exports |
| a `json` block | gives it to an MCP client as its settings, and calls the tool |

What is printed must be what the page shows, where `…` stands for any text. An id in the shown
output stands for the real one from then on.
"""

import contextlib
import json
import os
import re
import shlex
import socket
import subprocess
import sys
import time
import tomllib
from importlib.metadata import distribution
from pathlib import Path
from urllib.parse import urlsplit

from .pages import ROOT

FILE = re.compile(r"(?:#|//) (\w+\.\w+)\n")
SERVER = re.compile(r"sandcell (ui|serve --|mcp --listen)|.* &$")
ID = r"\b[0-9a-f]{16}\b"
PATIENCE = 60

CLIENT = """
import os, sandcell, sandcell.mcp
from unittest.mock import patch

# A server inherits little but HOME, and would record its runs in the tester's own store.
with patch.dict(os.environ, HOME=os.getcwd()), sandcell.mcp.MCPTools({settings}) as served:
    [tool] = served
    result = sandcell.run("await sandcell_run_code('6 * 7')", tools=served, approver=lambda _: True)
assert result.value == "Value:\\n42"
"""


class Reader(contextlib.ExitStack):
    def __init__(self, folder, python=sys.executable):
        super().__init__()
        self.folder, self.python, self._blocks = folder / "home", python, folder
        self.folder.mkdir()
        programs = Path(python).parent
        self.environment = os.environ | {
            "PATH": f"{programs}{os.pathsep}{os.environ['PATH']}",
            "XDG_DATA_HOME": str(folder / "data"),
            "PYTHONUNBUFFERED": "1",
        }
        # What a person would write in place of the page's paths, addresses and ids.
        self.own = {"/home/me/.venvs/agent/bin": str(programs), "/home/me": str(self.folder)}
        # Code that checks the outcome of the block that holds the key.
        self.checks = {}
        self._interpreter, self._count = None, 0

    def follow(self, step):
        text, shown = self._personal(step.text), step.shown and self._personal(step.shown)
        if name := FILE.match(text):
            (self.folder / name[1]).write_text(text)
        elif step.language == "python":
            self._block(text, shown)
        elif step.language == "json":
            self._block(CLIENT.format(settings=json.loads(text)), "")
        elif step.language != "command":
            raise LookupError(f"nothing runs this {step.language!r} block:\n{text}")
        elif text.startswith("pip install "):
            self.install(shlex.split(text, comments=True)[2:])
        elif SERVER.match(text):
            self._serve(text, shown)
        else:
            self._command(text, shown)

    def install(self, requirements):
        """Installs nothing, but each package must be one that the tests have."""
        project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
        for requirement in requirements:
            name, _, extra = requirement.rstrip("]").partition("[")
            if name in (".", "sandcell"):
                assert not extra or extra in project["optional-dependencies"], requirement
            else:
                extras = distribution(name).metadata.get_all("Provides-Extra", [])
                assert not extra or extra in extras, requirement

    def _block(self, code, shown):
        printed = self._python(code)
        assert shown is None or self._matches(shown, printed), printed
        self._python(next((check for key, check in self.checks.items() if key in code), ""))

    def _python(self, code):
        if not self._interpreter:
            done, writer = os.pipe()
            program = [self.python, Path(__file__).with_name("interpreter.py"), str(writer)]
            process, log = self._start(program, stdin=subprocess.PIPE, pass_fds=[writer])
            os.close(writer)
            self.callback(os.close, done)
            self._interpreter = process, log, done
        process, log, done = self._interpreter
        start = log.stat().st_size
        (file := self._fresh(".py")).write_text(code)
        print(json.dumps([str(file), self.environment]), file=process.stdin, flush=True)
        finished = os.read(done, 1)
        printed = log.read_bytes()[start:].decode()
        assert finished and not re.search(r"^Traceback|Warning:", printed, re.MULTILINE), printed
        return printed

    def _command(self, command, shown):
        exported = self._fresh(".env")
        process, log = self._start(
            ["bash", "-c", f"{command}\n(($?)) && exit 1; env -0 >{exported}"]
        )
        status, printed = process.wait(PATIENCE), log.read_text()
        assert status == 0 and self._matches(shown, printed), f"$ {command}\n{printed}"
        self.environment = dict(it.split("=", 1) for it in exported.read_text().split("\0")[:-1])

    def _serve(self, command, shown):
        process, log = self._start(["bash", "-c", f"exec {command.removesuffix('&')}"])
        deadline = time.monotonic() + PATIENCE
        while not self._matches(shown, printed := log.read_text()):
            assert process.poll() is None and time.monotonic() < deadline, f"$ {command}\n{printed}"
            time.sleep(0.02)
        address = urlsplit(re.search(r"https?://127\.0\.0\.1\S+", printed)[0])
        socket.create_connection((address.hostname, address.port)).close()

    def _start(self, program, stdin=subprocess.DEVNULL, **options):
        with (log := self._fresh(".log")).open("w") as file:
            options |= {"stdin": stdin, "stdout": file, "stderr": file, "text": True}
            process = subprocess.Popen(program, cwd=self.folder, env=self.environment, **options)
        self.callback(_end, process)
        return process, log

    def _fresh(self, suffix):
        self._count += 1
        return self._blocks / f"step{self._count}{suffix}"

    def _personal(self, text):
        for theirs, own in self.own.items():
            text = text.replace(theirs, own)
        return text

    def _matches(self, shown, printed):
        pattern, new = "", []
        for part in re.split(f"(…\n?|{ID})", shown):
            if part.startswith("…"):
                pattern += ".*?"
            elif re.fullmatch(ID, part) and part not in self.own.values():
                pattern += f"({ID})"
                new.append(part)
            else:
                pattern += re.escape(part)
        if match := re.fullmatch(pattern, printed, re.DOTALL):
            self.own.update(zip(new, match.groups(), strict=True))
        return bool(match)


def _end(process):
    if process.stdin:
        process.stdin.close()
    else:
        process.terminate()
    try:
        process.wait(PATIENCE)
    finally:
        process.kill()
