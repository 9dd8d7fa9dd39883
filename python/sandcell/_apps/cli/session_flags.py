"""The options that `sandcell run` and `sandcell mcp` share: where scripts run, and with what."""

import argparse
import os
from functools import partial
from typing import get_args

from sandcell._apps.cli import container_flags, tool_flags, transaction_flags
from sandcell._base.errors import UsageError
from sandcell._base.policy import Limits, Policy
from sandcell._core.launcher import Isolation
from sandcell._core.options import Documents
from sandcell._records.documents import Document


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add_list = partial(add, action="append", default=[])
    add_list(
        "--mount",
        metavar="NAME=PATH",
        help="let the script read a folder or a file as NAME; repeatable",
    )
    add_list(
        "--document",
        metavar="NAME=PATH",
        help="let the script read a Word file as the variable NAME, and propose edits; repeatable",
    )
    add_list(
        "--skill",
        metavar="DIR",
        help="let the script read and import an Agent Skill, a folder of them, or a folder of "
        "Python modules; repeatable",
    )
    add("--out", metavar="DIR", help="save the script's figures, and its files in out/, here")
    tool_flags.add_arguments(parser)
    add("--policy", metavar="FILE", help="mounts, network, tool rules and limits, in TOML")
    add_list(
        "--preload",
        metavar="PKG",
        help="import a package before the script's limits apply; repeatable. auto, the default of "
        "`sandcell mcp`, loads numpy, pandas and matplotlib in the background",
    )
    add(
        "--isolation",
        choices=get_args(Isolation),
        default="auto",
        metavar="MODE",
        help="auto (the default), namespaces or landlock",
    )
    container_flags.add_arguments(parser)
    transaction_flags.add_arguments(parser)


def documents(options: argparse.Namespace) -> "Documents | None":
    if not options.document:
        return None
    paths = _named_paths("document", options.document, "contract=./msa.docx")
    return {name: Document(path) for name, path in paths.items()}


def policy(options: argparse.Namespace, default_seconds: float | None = None) -> Policy:
    mounts = _named_paths("mount", options.mount, "data=./exports")
    loaded = Policy(limits=Limits(seconds=default_seconds))
    if options.policy is not None:
        loaded = Policy._wrap(loaded._native.load_over(os.path.expanduser(options.policy)))
    return loaded._with_mounts(mounts)


def tool_timeout(policy: Policy) -> float:
    """An imported tool's timeout is at least the script's time limit."""
    return max(policy.limits.seconds, tool_flags.TIMEOUT)


def _named_paths(noun: str, given: list[str], example: str) -> dict[str, str]:
    paths: dict[str, str] = {}
    for pair in given:
        name, _, path = pair.partition("=")
        if not (name and path):
            raise UsageError(f"--{noun} takes NAME=PATH, such as {example}, not {pair!r}")
        if name in paths:
            raise UsageError(f"--{noun} names {name!r} twice; give each {noun} its own name")
        paths[name] = path
    return paths
