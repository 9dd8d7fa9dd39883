"""`Limits.disk`, and the fixed limits on files. Every script writes a bounded amount."""

import os

import pytest

import sandcell
from tests.support.hosts import eventually

PRELUDE = """
import ctypes, mmap, os
MIB = 1 << 20
libc = ctypes.CDLL(None)
libc.mmap.restype = ctypes.c_void_p
def write(name, size):
    with open(name, "wb") as file:
        file.write(b"x" * size)
def map_and_delete(name, size):
    descriptor = os.open(name, os.O_RDONLY)
    libc.mmap(None, ctypes.c_size_t(size), 1, mmap.MAP_SHARED, descriptor, ctypes.c_long(0))
    os.close(descriptor)
    os.remove(name)
"""

HOGS = {
    "one file": "write('big', 16 * MIB)",
    "many files": "for n in range(4000): write(f'{n}', 4096)",
    "home and tmp": """
for name in ['.', os.environ['HOME'], os.environ['TMPDIR']]:
    write(f'{name}/a', 3 * MIB)
""",
    "caught errors": """
for n in range(16):
    try:
        write(f'{n}', MIB)
    except BaseException:
        pass
""",
    "deleted but open": """
kept = []
for n in range(16):
    kept.append(open('a', 'wb', buffering=0))
    os.remove('a')
    kept[-1].write(b'x' * MIB)
""",
    "deleted but mapped": "for n in range(4): write('a', 3 * MIB); map_and_delete('a', 3 * MIB)",
    "deleted and barely mapped": "for n in range(40): write('a', MIB); map_and_delete('a', 1)",
    "a locked folder": """
os.mkdir('locked', 0o300)
for n in range(16):
    write(f'locked/{n}', MIB)
""",
    "sparse files in out": """
for n in range(4):
    write(f'out/{n}', 0)
    os.truncate(f'out/{n}', 4 * MIB)
""",
    "one vast sparse file": "write('out/a', 0); os.truncate('out/a', 1 << 30)",
    "hard links in out": "write('a', MIB)\nfor n in range(16): os.link('a', f'out/{n}')",
    "deep folders in out": "os.makedirs('out' + '/a' * 100)",
}


@pytest.mark.parametrize("how", HOGS)
def test_writing_past_the_limit_ends_the_run_and_not_the_session(limited, how):
    session = limited(disk="8MiB")
    with pytest.raises(sandcell.LimitExceeded, match="8 MiB disk limit") as caught:
        session.run(PRELUDE + HOGS[how])
    assert caught.value.limit == "disk"
    assert caught.value.result.files == {}
    assert session.run("import os; os.listdir('out')").value == []


def test_deleted_files_count_though_the_cell_is_no_larger_for_mapping_them(limited):
    session = limited(disk="1MiB")
    session.run("""
import ctypes, mmap, os, time
size = 1 << 19
libc, block = ctypes.CDLL(None), bytes(size)
libc.mmap.restype = ctypes.c_void_p
libc.mmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_long]
places = [libc.mmap(None, size, 0, mmap.MAP_PRIVATE | mmap.MAP_ANON, -1, 0) for _ in range(4)]
def hide():
    for place in places:
        os.write(file := os.open('a', os.O_RDWR | os.O_CREAT), block)
        libc.mmap(place, size, mmap.PROT_READ, mmap.MAP_SHARED | 0x10, file, 0)  # MAP_FIXED
        os.close(file), os.remove('a')
    open('out/result', 'w').close()
""")
    session.run("time.sleep(0.02)")
    assert session.run("hide()", raise_on_error=False).error.limit == "disk"


def test_the_limit_is_exact_to_a_block(limited):
    session = limited(disk="8MiB")
    assert session.run(PRELUDE + "write('out/a', 8 * MIB)").files["a"].size == 8 << 20
    assert session.run("write('b', 1)", raise_on_error=False).error.limit == "disk"
    assert session.run("import os; os.path.getsize('out/a')").value == 8 << 20


def test_deleted_files_no_longer_count(limited):
    script = "for n in range(40): write('a', 3 * MIB); os.remove('a')\nn"
    assert limited(disk="8MiB").run(PRELUDE + script).value == 39


def test_a_full_disk_is_named_even_if_the_script_has_cleaned_up(limited):
    script = """
import tempfile
write('a', 7 * MIB)
with tempfile.TemporaryFile(buffering=0) as file:
    for _ in range(16):
        file.write(b'x' * MIB)
"""
    assert limited(disk="8MiB").run(PRELUDE + script, raise_on_error=False).error.limit == "disk"


def test_a_program_that_writes_past_the_limit_is_counted(limited):
    script = "import os; os.system('head -c 16000000 /dev/urandom > big')"
    result = limited(disk="8MiB", processes=2).run(script, raise_on_error=False)
    assert result.error.limit == "disk"


def test_more_than_100_000_names_are_past_the_limit(session):
    script = """
for n in range(101_000):
    if n % 1000 == 0:
        write(first := f'{n}', 0)
    else:
        os.link(first, f'{n}')
"""
    assert session.run(PRELUDE + script, raise_on_error=False).error.limit == "disk"


@pytest.mark.parametrize(
    "mess",
    [
        "os.makedirs('a/b'); write('a/b/c', MIB); os.chmod('a/b', 0); os.chmod('a', 0)",
        "for _ in range(3000): os.mkdir('a'); os.chdir('a')",
        HOGS["many files"],
    ],
    ids=["locked", "deep", "full"],
)
def test_a_cells_folder_is_gone_after_its_session(limited, isolation, mess):
    if isolation == "namespaces" or "SANDCELL_IMAGE" in os.environ:
        pytest.skip("the cell has no folder on the host")
    session = limited(disk="8MiB")
    folder = session.run(PRELUDE + "os.path.dirname(os.getcwd())").value
    assert os.path.isdir(folder)
    session.run(mess, raise_on_error=False)
    session.close()
    assert eventually(lambda: not os.path.exists(folder))
