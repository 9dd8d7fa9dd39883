"""The site has all that is public, and its build fails on a broken link."""

import argparse
import html
import importlib
import pkgutil
import re
import shlex
import subprocess
import sys

import pytest

import sandcell
from sandcell._apps.cli import parsing

from .pages import ROOT, read


def build(folder, *options):
    """With the arguments that `make docs` gives, since some would hide a broken link."""
    arguments = shlex.split(re.search(r"/mkdocs (.*)", read("Makefile"))[1])
    command = [sys.executable, "-m", "mkdocs", *arguments, *options]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


def public_names():
    inner = [it.name for it in pkgutil.iter_modules(sandcell.__path__) if it.name[0] != "_"]
    for module in ["sandcell", *(f"sandcell.{name}" for name in inner)]:
        yield from (f"{module}.{name}" for name in importlib.import_module(module).__all__)


def commands(parser):
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for inner in action.choices.values():
                yield inner
                yield from commands(inner)


def broken_links(site):
    """MkDocs itself lets a link to a folder, or to a file that it has left out, pass."""
    for page in set(site.rglob("*.html")) - {site / "404.html"}:
        for target in set(
            re.findall(r'<(?:a|img) [^>]*(?:href|src)="([^":#]+)["#]', page.read_text())
        ):
            if not (page.parent / target).is_file():
                yield page.name, target


def test_the_site_has_every_link_public_name_command_and_option(tmp_path):
    done = build(ROOT, "--site-dir", tmp_path)
    assert done.returncode == 0, done.stderr
    assert list(broken_links(tmp_path)) == []
    api, modules, cli = (
        (tmp_path / f"docs/reference/{name}.html").read_text() for name in ("api", "modules", "cli")
    )
    assert set(public_names()) - set(re.findall(r'id="([\w.]+)"', api + modules)) == set()

    sections = re.split(r'<h[23] id="(sandcell-[\w-]+)"', html.unescape(cli))
    sections = dict(zip(sections[1::2], sections[2::2], strict=True))
    for name in parsing._COMMANDS:
        for command in commands(parsing._parser(name)):
            if command.prog.split()[1] == name:
                shown = re.findall(r"<td><code>(-[\w-]+)", sections[command.prog.replace(" ", "-")])
                real = {it.option_strings[0] for it in command._actions if it.option_strings}
                assert set(shown) == real - {"-h"}, command.prog


@pytest.mark.parametrize(
    ("link", "works"), [("#here", True), ("#absent", False), ("absent.md", False)]
)
def test_a_broken_link_fails_the_build(link, works, tmp_path):
    (tmp_path / "docs").mkdir()
    (tmp_path / "docs" / "index.md").write_text(f"# Here\n\n[A link]({link})\n")
    settings = f"INHERIT: {ROOT}/mkdocs.yml\nhooks: []\nplugins: []\nnav: [index.md]\n"
    (tmp_path / "mkdocs.yml").write_text(settings)
    done = build(tmp_path)
    assert (done.returncode == 0, link not in done.stderr) == (works, works), done.stderr
