"""Limits, files and mounts work for every kind of host, an ordinary user's included."""

import os

import pytest

# Each script would end by itself if its limit failed.
PAST_A_LIMIT = {
    "seconds": (0.5, "import time; time.sleep(20)"),
    "memory": ("32MiB", "import time; held = b'x' * (128 << 20); time.sleep(20)"),
    "disk": ("1MiB", "for n in range(8): open(f'f{n}', 'wb').write(bytes(1 << 19))\nsleep(20)"),
    "value": ("1MiB", "bytes(2 << 20)"),
    "calls": (3, "for n in range(10): note(n)"),
    "threads": (2, "for _ in range(5): Thread(target=sleep, args=[20]).start()\nsleep(20)"),
    "processes": (1, "for _ in range(3): os.fork() or (sleep(20), os._exit(0))\nsleep(20)"),
}


@pytest.mark.parametrize("limit", PAST_A_LIMIT)
def test_each_limit_holds(host, limit):
    amount, script = PAST_A_LIMIT[limit]
    imports = "import os\nfrom threading import Thread\nfrom time import sleep\n"
    with host.session(**{limit: amount}) as session:
        result = session.run(imports + script)
        assert result.limit == limit, result.error
        assert session.value("1 + 1") == 2


def test_mounts_go_in_and_files_come_back(host):
    folder = host.folder({"a/b.txt": "one", "single.txt": "two"})
    script = """
import os
os.mkdir("out/locked")
with open("/out/locked/both.txt", "w") as file:
    file.write(open("/data/b.txt").read() + open("single.txt").read())
os.chmod("out/locked/both.txt", 0)
os.chmod("out/locked", 0)
"""
    with host.session({"data": folder / "a", "single.txt": folder / "single.txt"}) as session:
        result = session.run(script)
    assert (result.error, result.files) == (None, {"locked/both.txt": b"onetwo"})


def test_a_mount_that_the_cell_could_not_read_is_refused_at_once(host):
    folder = host.folder({"file": "x"})
    folder.chmod(0)
    try:
        with pytest.raises(RuntimeError, match="PolicyError: cannot mount"):
            host.confined("pass", {"data": folder})
    finally:
        os.chmod(folder, 0o700)
