"""Makes what `sandcell image build` would otherwise download, from this machine's own files."""

import importlib.metadata
import json
import re
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

from packaging.requirements import Requirement

import sandcell

from . import ROOT

INTERPRETER = Path(sys.executable).resolve()
PROGRAMS = [f"/bin/{it}" for it in ("sh", "cat", "echo", "head", "ls", "sleep", "tr", "true")]
UNUSED = {"test", "tests", "site-packages", "dist-packages", "idlelib", "ensurepip", "tkinter"}


def write_wheel(folder, name, version, files, metadata="", tag="py3-none-any"):
    """`files` maps each path in the wheel to its bytes."""
    information = f"{name}-{version}.dist-info"
    files = files | {
        f"{information}/METADATA": metadata
        or f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n",
        f"{information}/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: {tag}\n",
    }
    files[f"{information}/RECORD"] = "".join(f"{path},,\n" for path in files)
    path = Path(folder, f"{name}-{version}-{tag}.whl")
    with zipfile.ZipFile(path, "w") as archive:
        for inner, content in files.items():
            archive.writestr(inner, content)
    return path


def sandcell_wheel(folder):
    """The package of this checkout, with the libraries that `make build` has put in it."""
    package, version = ROOT / "python/sandcell", sandcell.__version__
    paths = (it for it in package.rglob("*") if it.is_file() and it.suffix != ".pyc")
    files = {str(it.relative_to(package.parent)): it.read_bytes() for it in paths}
    installed = importlib.metadata.distribution("sandcell")
    files[f"sandcell-{version}.dist-info/entry_points.txt"] = installed.read_text(
        "entry_points.txt"
    )
    tag = f"cp311-abi3-linux_{subprocess.check_output(['uname', '-m'], text=True).strip()}"
    return write_wheel(folder, "sandcell", version, files, installed.read_text("METADATA"), tag)


def with_requirements(names):
    """Those distributions, and all that they need."""
    found, names = {}, list(names)
    while names:
        distribution = importlib.metadata.distribution(names.pop())
        if found.setdefault(distribution.name, distribution) is distribution:
            needs = map(Requirement, distribution.requires or ())
            names += [it.name for it in needs if not it.marker or it.marker.evaluate({"extra": ""})]
    return found


def files_in(path):
    if not path.is_dir():
        return [path] if path.exists() and ".opt-" not in path.name else []
    inner = (it for it in path.iterdir() if it.name not in UNUSED)
    return [file for it in inner if not it.name.startswith("config-3") for file in files_in(it)]


def for_everyone(member):
    member.uid, member.gid, member.mode = 0, 0, member.mode | 0o444
    return member


def write_root(stream, packages):
    """Writes a tar file of Python, pip, what sandcell needs, and `packages`. Returns its PATH."""
    program = "import json, sysconfig; print(json.dumps(sysconfig.get_paths()))"
    places = json.loads(subprocess.check_output([INTERPRETER, "-I", "-c", program]))
    system = [
        INTERPRETER,
        *PROGRAMS,
        places["stdlib"],
        "/usr/share/zoneinfo",
        "/usr/lib/locale/C.utf8",
    ]
    files = {str(it): it for top in system for it in files_in(Path(top))}
    files[f"{INTERPRETER.parent}/python3"] = INTERPRETER

    distributions = with_requirements(["pip", "sandcell", *packages])
    del distributions["sandcell"]
    for distribution in distributions.values():
        site = Path(distribution.locate_file(""))
        for top in {it.parts[0] for it in distribution.files} - {"..", "__pycache__"}:
            for path in files_in(site / top):
                files[f"{places['purelib']}/{path.relative_to(site)}"] = path

    linked = [INTERPRETER, *PROGRAMS, *ROOT.glob("python/**/*.so")]
    linked += [path for path in files.values() if path.suffix == ".so"]
    listing = subprocess.run(["ldd", *linked], capture_output=True, text=True).stdout
    libraries = set(re.findall(r"\s(/\S+) \(0x", listing))
    files |= {it: Path(it) for it in libraries if not it.startswith(sys.prefix)}

    with tarfile.open(fileobj=stream, mode="w|", dereference=True) as archive:
        scratch = tarfile.TarInfo("tmp")
        scratch.type, scratch.mode = tarfile.DIRTYPE, 0o1777
        archive.addfile(scratch)
        for name, path in sorted(files.items()):
            archive.add(path, name, filter=for_everyone)
    return f"{places['scripts']}:{INTERPRETER.parent}:/bin"
