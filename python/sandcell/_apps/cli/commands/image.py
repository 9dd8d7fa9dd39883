"""`sandcell image build`: make an image for cells in a container.

It adds this version of sandcell and the packages to a base image, shows the engine's progress on
stderr, and then tries a script in the new image. Use that with `--image`, `SANDCELL_IMAGE` or
`Pool(image=)`, and build it again after upgrading sandcell.
"""

import argparse
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from sandcell import _native
from sandcell._apps.console import Console
from sandcell._base.errors import Error, UsageError
from sandcell._core.pool import Pool

_BASE = "python:3.13-slim"
_NO_RELEASE = ". If pip found no sandcell of this version, pass a Linux wheel with --wheel"

# The packages reach pip in a file, and no step uses a shell, so a user's text is never a command.
_RECIPE = """\
FROM {base}
USER 0:0
COPY context /tmp/context
WORKDIR /tmp/context
RUN ["python3", "install.py"]
WORKDIR /
USER 10001:10001
ENTRYPOINT ["sandcell"]
"""

_INSTALL = """\
import compileall, os, re, shutil, subprocess, sys

# The image is for sandcell alone, so its own Python may be changed.
quiet = {"PIP_ROOT_USER_ACTION": "ignore", "PIP_DISABLE_PIP_VERSION_CHECK": "1"}
environment = {**os.environ, **quiet, "PIP_BREAK_SYSTEM_PACKAGES": "1"}
packages = open("packages", encoding="utf-8").read().splitlines()
pip = [sys.executable, "-u", "-m", "pip", "install", "--no-cache-dir"]
if subprocess.call([*pip, "--", *packages], env=environment):
    sys.exit(1)
shutil.rmtree(os.getcwd())
# Some images have no bytecode for the standard library, and a read-only root can gain none.
print("Compiling the standard library", flush=True)
skipped = re.compile("/(site-packages|test)/")
compileall.compile_dir(os.path.dirname(os.__file__), quiet=2, rx=skipped)
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    summary = "build an image with this version of sandcell, through docker or podman"
    add = commands.add_parser("build", help=summary, allow_abbrev=False).add_argument
    add(
        "packages",
        nargs="*",
        metavar="PACKAGE",
        help="what scripts may import, as pip takes it: pandas, 'numpy<3' or a wheel's file",
    )
    add("--tag", metavar="NAME", default="sandcell", help="the image's name (default: sandcell)")
    add(
        "--base",
        metavar="IMAGE",
        default=_BASE,
        help=f"the image to begin from, with Python 3.11 or later and pip (default: {_BASE})",
    )
    add("--wheel", metavar="FILE", help="a Linux wheel of sandcell, in place of the published one")


def main(options: argparse.Namespace, console: Console) -> int:
    _native.check_image_name(options.tag)
    _native.check_image_name(options.base)
    if options.wheel is not None:
        _check_wheel(options.wheel)
    with tempfile.TemporaryDirectory(prefix="sandcell-image-") as name:
        folder = Path(name)
        wanted = [options.wheel or f"sandcell=={_native.VERSION}", *options.packages]
        _write_context(folder, options.base, wanted)
        engine = _native.container_engine()
        console.note(f"building the image {options.tag} with {engine}")
        command = [engine, "build", f"--tag={options.tag}", "--force-rm", "--", name]
        # Both engines report their progress as it suits the terminal. Podman does so on stdout.
        if subprocess.call(command, stdin=subprocess.DEVNULL, stdout=2):
            advice = "" if options.wheel else _NO_RELEASE
            raise Error(f"{engine} could not build the image; its own message is above{advice}")
    console.note("trying a script in it")
    with Pool(image=options.tag) as pool, pool.session() as session:
        session.run("None")
    usage = f'set SANDCELL_IMAGE={options.tag}, or pass Pool(image="{options.tag}")'
    console.note(f"the image works; to use it, {usage}")
    return 0


def _check_wheel(path: str) -> None:
    if not re.fullmatch(rf"sandcell-{re.escape(_native.VERSION)}-.*linux.*\.whl", Path(path).name):
        raise UsageError(
            f"--wheel takes a Linux wheel of this version, named like "
            f"sandcell-{_native.VERSION}-cp311-abi3-manylinux_2_28_x86_64.whl, not {path!r}"
        )


def _write_context(folder: Path, base: str, packages: list[str]) -> None:
    context = folder / "context"
    context.mkdir()
    lines = [_requirement(package.strip(), context) for package in packages]
    files = {
        folder / "Dockerfile": _RECIPE.format(base=base),
        context / "install.py": _INSTALL,
        context / "packages": "\n".join(lines),
    }
    for path, text in files.items():
        path.write_text(text, encoding="utf-8", newline="\n")


def _requirement(package: str, context: Path) -> str:
    """The package as pip will be given it. A wheel's file is first copied to where pip runs."""
    if package.endswith(".whl") and "://" not in package:
        wheel = Path(package).expanduser()
        if not wheel.is_file():
            raise UsageError(f"there is no wheel at {package}")
        shutil.copyfile(wheel, context / wheel.name)
        return f"./{wheel.name}"
    if not (package[:1].isalnum() and package.isprintable()):
        raise UsageError(f"{package!r} is not a package; write one such as pandas or 'numpy<3'")
    if re.search(r"https?://[^/\s]*@", package, re.IGNORECASE):
        raise UsageError(
            "a package's address has a login, which would stay in the image; download or build "
            "its wheel, and pass that file"
        )
    return package
