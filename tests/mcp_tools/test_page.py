"""What docs/mcp.md shows works."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from sandcell.mcp import MCPTools

PAGE = (Path(__file__).parents[2] / "docs" / "mcp.md").read_text()


@pytest.fixture(autouse=True)
def commands_on_the_path(monkeypatch):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)


def block(language):
    return re.search(f"```{language}\n(.*?)```", PAGE, re.DOTALL)[1]


def test_the_program_runs():
    done = subprocess.run([sys.executable, "-c", block("python")], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert "UTC" in done.stdout


def test_the_settings_start_a_server(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "exports").mkdir()
    (tmp_path / "exports" / "sales.csv").touch()
    (tmp_path / "servers.json").write_text('{"time": {"command": "mcp-server-time"}}')
    with MCPTools(json.loads(block("json").replace("/home/me", str(tmp_path)))) as tools:
        [tool] = tools
    assert "time_convert_time" in tool.__doc__
    assert "sales.csv" in tool.__doc__
