"""`sandcell run`: one script, in a fresh cell."""

import argparse
import itertools
import os
import sys
from pathlib import Path

from sandcell import Policy, Result, RunError, ScriptError, UsageError
from sandcell._cli import _host, _transaction
from sandcell._cli._console import Console
from sandcell._options import Documents
from sandcell._result import show


def add_arguments(parser: argparse.ArgumentParser) -> None:
    source = parser.add_mutually_exclusive_group()
    source.add_argument("script", nargs="?", metavar="SCRIPT", help="a file, or - for stdin")
    source.add_argument("-c", dest="code", metavar="CODE", help="the script itself")
    add = parser.add_argument
    add(
        "--mount",
        action="append",
        default=[],
        metavar="NAME=PATH",
        help="let the script read a folder or a file as NAME; repeatable",
    )
    add(
        "--document",
        action="append",
        default=[],
        metavar="NAME=PATH",
        help="let the script read a Word file as the variable NAME, and propose edits; repeatable",
    )
    add("--out", metavar="DIR", help="save the script's figures, and its files in out/, here")
    add("--tools", metavar="FILE.py", help="let the script call this file's public functions")
    add("--policy", metavar="FILE", help="mounts, network, tool rules and limits, in TOML")
    add(
        "--preload",
        action="append",
        default=[],
        metavar="PKG",
        help="import a package before the script's limits apply; repeatable",
    )
    add(
        "--isolation",
        choices=["auto", "namespaces", "landlock"],
        default="auto",
        metavar="MODE",
        help="auto (the default), namespaces or landlock",
    )
    _transaction.add_arguments(parser)
    add("--json", action="store_true", help="print all that happened as one JSON document")


def main(options: argparse.Namespace, console: Console) -> int:
    console.reserve_stdout()
    # Absolute, since a tool may change the working folder.
    out = None if options.out is None else Path(options.out).absolute()
    code, policy = _script(options), _policy(options)
    tools = None if options.tools is None else _host.load_tools(options.tools)
    verify, store = _transaction.load_check(options), _transaction.open_store(options, console)
    prompt, documents = _transaction.Prompt(console), _documents(options)

    def echo(stream: str, text: str) -> None:
        with prompt.screen:
            (console.stdout if stream == "stdout" else console.stderr).write(text)

    with (
        _host.SingleUsePool(
            preload=options.preload, isolation=options.isolation, store=store
        ) as pool,
        pool.session(
            tools=tools, policy=policy, approver=prompt.approver(), documents=documents
        ) as session,
    ):
        if out:
            _prepare_folder(out, options.out)
        on_output = None if options.json else echo
        try:
            result = session.run(code, verify=verify, on_output=on_output, raise_on_error=False)
        except SystemExit as error:
            # Its status could pass for the script's success.
            advice = "raise an exception instead, which the script can catch"
            raise UsageError(f"a tool called sys.exit({error.code!r}); {advice}") from None

    _transaction.list_proposals(result, options, console)
    accepted = result.error is None
    files, images = _save(result, out, options.out) if out and accepted else ({}, [])
    if options.json:
        from sandcell._cli import _json

        console.stdout.line(_json.of_result(result, files, images))
    elif result.error:
        console.stderr.line(_explain(result.error))
        _transaction.list_consequences(result, console)
    elif result.value is not None:
        console.stdout.line(show(result.value))

    if accepted and (made := _count(result)):
        console.note(
            f"saved {made} in {options.out}" if out else f"{made} not saved; pass --out DIR"
        )
    return 1 if result.error else 0


def _script(options: argparse.Namespace) -> str:
    if options.code is not None:
        return str(options.code)
    if options.script not in (None, "-"):
        return _host.read_source(options.script)
    if sys.stdin is None or (options.script is None and sys.stdin.isatty()):
        raise UsageError("no script to run; name a file, pipe one in, or pass -c CODE")
    return _host.decode(sys.stdin.buffer.read(), "the standard input")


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


def _documents(options: argparse.Namespace) -> "Documents | None":
    if not options.document:
        return None
    from sandcell.documents import Document

    paths = _named_paths("document", options.document, "contract=./msa.docx")
    return {name: Document(path) for name, path in paths.items()}


def _policy(options: argparse.Namespace) -> Policy:
    mounts = _named_paths("mount", options.mount, "data=./exports")
    policy = Policy() if options.policy is None else Policy.load(options.policy)
    return policy._with_mounts(mounts)


def _prepare_folder(folder: Path, name: str) -> None:
    """Find out now whether files can be saved, while no tool has run."""
    # Only trying tells: permissions say nothing about root, a quota or a virtual file system.
    probe = folder / f".sandcell-{os.urandom(8).hex()}"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        probe.touch(exist_ok=False)
        probe.unlink()
    except OSError as error:
        why = "it is not a folder" if isinstance(error, FileExistsError) else error.strerror
        raise UsageError(f"cannot save files in {name}: {why}; choose another --out") from None


def _save(result: Result, folder: Path, name: str) -> tuple[dict[str, Path], list[Path]]:
    taken = {file.partition("/")[0] for file in result.files}
    free = (it for n in itertools.count(1) if (it := f"figure-{n}.png") not in taken)
    images = [folder / next(free) for _ in result.images]
    try:
        files = dict(zip(result.files, result.save(folder), strict=True))
        for path, image in zip(images, result.images, strict=True):
            _write_atomically(path, image.data)
    except OSError as error:
        raise UsageError(f"the script ran, but saving in {name} failed: {error}") from None
    return files, images


def _write_atomically(path: Path, data: bytes) -> None:
    draft = path.with_name(f".sandcell-{os.urandom(8).hex()}")
    try:
        with draft.open("xb") as file:
            file.write(data)
            file.flush()
            os.fdatasync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _explain(error: RunError) -> str:
    return (isinstance(error, ScriptError) and error.traceback) or str(error)


def _count(result: Result) -> str:
    counts = {"file": len(result.files), "figure": len(result.images)}
    return " and ".join(f"{n} {noun}{'s' * (n > 1)}" for noun, n in counts.items() if n)
