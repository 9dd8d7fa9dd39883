"""Variables that an earlier release, another Python or another pandas saved.

`data/variables-1.zip` has version 1 of the format, and must never be made again. Each folder in it
has a case's parts, and the check that they must pass. For a new version, add a sample with
`python -m tests.guest.snapshot.test_upgrades FILE [PYTHON …]`.
"""

import sys
import textwrap
import zipfile
from pathlib import Path

import pytest

import sandcell
from tests.guest.test_pythons import PYTHONS

from . import parts
from .cases import PLAIN, WITH_LIBRARIES

pytestmark = pytest.mark.one_mode

DATA = Path(__file__).parent / "data"
CASES = {
    f"{file.stem} {it.name}": it
    for file in DATA.glob("*.zip")
    for it in zipfile.Path(file).iterdir()
}


def save_case(pool, script):
    with pool.session() as session:
        session.run(textwrap.dedent(script))
        saved = parts.save(session)
    assert saved.skipped == {}
    return saved.parts


@pytest.mark.parametrize("case", CASES)
def test_the_stored_sample_loads(data_pool, case):
    *stored, check = CASES[case].iterdir()
    with data_pool.session() as session:
        assert parts.load(session, [it.read_bytes() for it in stored]) == {}
        session.run(check.read_text(encoding="utf-8"))


@pytest.mark.local
@pytest.mark.parametrize("python", sorted(PYTHONS))
def test_another_python_loads_all_that_has_source(any_pool, python):
    with sandcell.Pool(python=PYTHONS[python]) as other:
        for script, check in PLAIN.values():
            with other.session() as session:
                saved = save_case(any_pool, f"{textwrap.dedent(script)}\nmade = eval('lambda: 1')")
                lost = parts.load(session, saved)
                session.run(textwrap.dedent(check))
            why = "it holds a function without source, which another version of Python compiled"
            assert lost == {"made": (why, "made = eval('lambda: 1')")}


def write_sample(file, *pythons):
    """This Python saves every case, and the others the frames."""
    with zipfile.ZipFile(file, "x", zipfile.ZIP_DEFLATED) as sample:
        for python in (None, *pythons):
            with sandcell.Pool(python=python) as pool:
                with pool.session() as session:
                    version = session.run("import pandas; pandas.__version__").value
                cases = PLAIN | WITH_LIBRARIES
                cases = {f"frames of pandas {version}": cases["frames"]} if python else cases
                for name, (script, check) in cases.items():
                    for number, part in enumerate(save_case(pool, script)):
                        sample.writestr(f"{name}/{number}", part)
                    sample.writestr(f"{name}/check.py", textwrap.dedent(check))


if __name__ == "__main__":
    write_sample(*sys.argv[1:])
