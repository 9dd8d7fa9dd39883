"""The `soffice` command of a cell, which converts documents. It runs as a program of its own.

LibreOffice's command will not start without a socket on which to listen for a second copy of
itself, and a cell has none. LibreOfficeKit, its interface for embedding, needs no socket. The first
argument is LibreOffice's `program` folder, and the others are the command's own.
"""

from __future__ import annotations

import argparse
import ctypes
import os
import sys
import tempfile
from ctypes import CFUNCTYPE, POINTER, Structure, c_char_p, c_int, c_size_t, c_void_p
from pathlib import Path
from typing import Any

_ONLY_CONVERTS = (
    "soffice: a cell has no sockets or display, so LibreOffice can only convert files here: "
    "soffice --convert-to FORMAT [--outdir FOLDER] FILE..."
)
# Commas, double quotes and UTF-8, as LibreOffice numbers them.
_DEFAULT_OPTIONS = {".csv": "44,34,76"}
# By Debian's package, a library that comes with it and the files that need it.
_PARTS = {
    "libreoffice-calc": ("libsclo.so", "csv ods tsv xls xlsm xlsx"),
    "libreoffice-impress": ("libwpftimpresslo.so", "odp ppt pptx"),
    "libreoffice-writer": ("libswlo.so", "doc docx odt rtf"),
}


class _Office(Structure):
    """The start of `LibreOfficeKitClass`, in LibreOfficeKit.h."""

    _fields_ = (
        ("size", c_size_t),
        ("destroy", c_void_p),
        ("load", c_void_p),
        ("get_error", CFUNCTYPE(c_char_p, c_void_p)),
        ("load_with_options", CFUNCTYPE(c_void_p, c_void_p, c_char_p, c_char_p)),
    )


class _Document(Structure):
    """The start of `LibreOfficeKitDocumentClass`."""

    _fields_ = (
        ("size", c_size_t),
        ("destroy", CFUNCTYPE(None, c_void_p)),
        ("save_as", CFUNCTYPE(c_int, c_void_p, c_char_p, c_char_p, c_char_p)),
    )


def _methods(instance: int, kind: type[Structure]) -> Any:
    """Each of the kit's objects begins with a pointer to its table of functions."""
    return ctypes.cast(instance, POINTER(POINTER(kind)))[0][0]


def _start(program: Path, profile: str) -> int:
    # Debian keeps the settings in /etc, which a cell cannot read, and their defaults here.
    if (defaults := program.parent / "share/.registry").is_dir():
        changes = Path(profile, "user/registrymodifications.xcu").as_uri()
        layers = f"xcsxcu:{defaults.as_uri()} res:{defaults.as_uri()} user:!{changes}"
        os.environ["CONFIGURATION_LAYERS"] = layers
    # The folder of all users' extensions may be one that a cell sees and cannot read.
    os.environ["UNO_SHARED_PACKAGES_CACHE"] = Path(profile, "shared").as_uri()
    # It would start GnuPG five times to look for signatures, and each start needs two processes.
    os.environ["PATH"] = profile
    merged = program / "libmergedlo.so"
    start = ctypes.CDLL(str(merged if merged.exists() else program / "libsofficeapp.so"))
    hook = start.libreofficekit_hook_2
    hook.restype, hook.argtypes = c_void_p, (c_char_p, c_char_p)
    office: int | None = hook(bytes(program), Path(profile).as_uri().encode())
    if not office:
        sys.exit(f"soffice: the LibreOffice in {program} did not start")
    return office


def _missing_part(program: Path, source: Path) -> str | None:
    """Distributions split LibreOffice, and it reports a missing part as an unknown format."""
    for package, (library, suffixes) in _PARTS.items():
        if source.suffix.lower()[1:] in suffixes.split() and not (program / library).exists():
            return f"the part of LibreOffice that reads {source} is not installed ({package})"
    return None


def _convert(office: int, source: Path, target: Path, export: str, load: str) -> str | None:
    """Convert one file. Returns why that failed, if it did."""
    if not source.is_file():
        return f"source file could not be loaded: {source}: No such file"
    kit = _methods(office, _Office)
    # In a batch, LibreOffice cancels a dialog, and does not wait for ever for an answer.
    load = f"{load},Batch=true".lstrip(",")
    export = export or _DEFAULT_OPTIONS.get(target.suffix.lower(), "")
    document = kit.load_with_options(office, source.absolute().as_uri().encode(), load.encode())
    if not document and source.suffix.lower() in (".csv", ".tsv"):
        # The kit asks for a CSV's separator in a dialog, whatever options it is given.
        return f"LibreOffice cannot load {source} without a dialog; save it as .xlsx first"
    if not document:
        return f"source file could not be loaded: {source}: {kit.get_error(office).decode()}"
    methods = _methods(document, _Document)
    url, extension = target.absolute().as_uri().encode(), target.suffix[1:].encode()
    saved = methods.save_as(document, url, extension, export.encode() or None)
    methods.destroy(document)
    return None if saved else f"could not write {target}: {kit.get_error(office).decode()}"


def main(program: Path, arguments: list[str]) -> int:
    parser = argparse.ArgumentParser("soffice", add_help=False, allow_abbrev=False)
    for name in ("convert-to", "outdir", "infilter"):
        parser.add_argument(f"--{name}", f"-{name}", default="")
    parser.add_argument("--version", action="store_true")
    options, others = parser.parse_known_args(arguments)
    # Switches such as --headless and --norestore describe what happens here anyway.
    sources = [Path(it) for it in others if not it.startswith("-")]
    if options.version:
        settings = (program / "bootstraprc").read_text()
        print(settings.partition("ProductKey=")[2].partition("\n")[0])
        return 0
    if not (options.convert_to and sources):
        sys.exit(_ONLY_CONVERTS)
    # The form is EXTENSION[:FILTER[:OPTIONS]]. The kit chooses the filter by the extension.
    extension, _filter, export = [*options.convert_to.split(":", 2), "", ""][:3]
    folder, failed = Path(options.outdir), False
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        sys.exit(f"soffice: {error}")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        office = _start(program, profile)
        for source in sources:
            target = folder / f"{source.stem}.{extension}"
            if why := _convert(office, source, target, export, options.infilter.partition(":")[2]):
                print(f"Error: {_missing_part(program, source) or why}", file=sys.stderr)
                failed = True
            else:
                print(f"convert {source} -> {target}")
    return failed


if __name__ == "__main__":
    status = main(Path(sys.argv[1]), sys.argv[2:])
    sys.stdout.flush()
    # LibreOffice's threads are still running, and its destructors would crash beneath them.
    os._exit(status)
