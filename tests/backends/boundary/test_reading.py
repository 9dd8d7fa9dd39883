"""A cell reads its mounts, its own folder and libraries, and nothing else."""

import pytest

from tests.support.machine import GVISOR

from .hosts import SECRET

READ = "c.open(path, os.O_RDONLY)"


def assert_unreadable(host, path, attempt=READ, mounts=None):
    assert host.confined(attempt, mounts, path=path) == host.by_mode("ENOENT", "EACCES")
    assert host.unconfined(attempt, path=path) == "ok"


@pytest.mark.parametrize("place", ["cwd", "home", "tmp"])
def test_the_hosts_folders_cannot_be_read_or_listed(host, place):
    assert_unreadable(host, getattr(host, place) / "secret")
    assert_unreadable(host, getattr(host, place))


@pytest.mark.parametrize("name", ["environ", "cmdline", "maps", "cwd/secret"])
def test_the_hosts_environment_and_command_line_cannot_be_read(host, name):
    assert_unreadable(host, f"/proc/{host.pid}/{name}")


def test_the_hosts_environment_and_command_line_are_not_inherited(host):
    look = "import sys\nassert (secret in repr([os.environ, sys.argv, sys.orig_argv])) == found"
    assert host.confined(look, secret=SECRET, found=False) == "ok"
    assert host.unconfined(look, secret=SECRET, found=True) == "ok"


@pytest.mark.parametrize("name", ["named", "linked"])
def test_an_editable_installs_project_cannot_be_read(host, name):
    assert_unreadable(host, host.installation.projects[name] / f"{name}_settings.py")
    with host.session() as session:
        assert "ModuleNotFoundError" in session.run(f"import {name}_settings").error
    assert host.unconfined(f"import {name}_settings") == "ok"


@pytest.mark.parametrize("route", ["absolute", "relative", "folder/secret", "../secret"])
def test_no_link_leads_out_of_a_mount(host, route):
    folder = host.folder({"secret": SECRET, "shared/file": "x"})
    mount = folder / "shared"
    (mount / "absolute").symlink_to(folder / "secret")
    (mount / "relative").symlink_to("../secret")
    (mount / "folder").symlink_to(folder)
    (mount / "inner").symlink_to("file")

    with host.session({"data": mount}) as session:
        assert session.attempt(READ, path="data/inner") == "ok"
        assert session.attempt(READ, path=f"data/{route}") == host.by_mode("ENOENT", "EACCES")
    assert host.unconfined(READ, path=mount / route) == "ok"


def test_a_folder_that_is_moved_out_of_a_mount_leads_no_further(host):
    folder = host.folder({"secret": SECRET, "shared/inner/file": "x"})
    with host.session({"data": folder / "shared"}) as session:
        assert session.attempt("inner = c.open('data/inner', os.O_RDONLY)") == "ok"
        (folder / "shared/inner").rename(folder / "inner")
        found = session.attempt("c.openat(inner, '../secret', os.O_RDONLY)")
    assert found == host.by_mode("ENOENT", "EACCES")
    assert host.unconfined(READ, path=folder / "inner/../secret") == "ok"


def test_a_cell_cannot_change_its_root_or_climb_above_it(host):
    assert host.confined("c.chroot('.')") == "ENOSYS"
    assert_unreadable(host, f"{'../' * 20}{host.home}/secret")


def test_a_link_that_the_cell_makes_leads_nowhere_new(host):
    attempt = "c.symlink(path, 'link'); c.open('link', os.O_RDONLY)"
    assert_unreadable(host, host.home / "secret", f"{attempt}; c.unlink('link')")


def test_mounting_a_file_shows_none_of_its_neighbours(host):
    folder = host.folder({"secret": SECRET, "file": "x"})
    assert_unreadable(host, folder / "secret", mounts={"file": folder / "file"})


def test_another_cells_folder_and_mounts_cannot_be_read(host):
    mount = host.folder({"secret": SECRET})
    with host.session({"data": mount}) as other:
        work = other.value("import os; open('secret', 'w').close(); os.getcwd()")
        path = f"/proc/{other.pid()}/cwd/secret"

        assert_unreadable(host, path)
        assert_unreadable(host, mount / "secret")
        assert host.confined(READ, path=f"{work}/secret") == host.by_mode("ENOENT", "EACCES")


def test_the_folders_of_other_cells_cannot_be_listed(host):
    [scratch] = host.tmp.glob("sandcell-pool-*")
    assert_unreadable(host, scratch)


def test_a_file_cannot_be_opened_for_neither_reading_nor_writing(host):
    path = host.home / "secret"
    assert host.confined("c.open(path, 3)", path=path) == "EACCES"
    assert host.unconfined("c.open(path, 3)", path=path) == "ok"


def test_a_program_outside_cannot_be_run(host):
    path = host.folder({"program": "#!/bin/sh\n"}) / "program"
    path.chmod(0o755)
    assert_unreadable(host, path, "import subprocess; subprocess.run([path], check=True)")


def test_a_subprocess_is_confined_as_its_cell_is(host):
    attempt = """
import subprocess, sys
child = "import sys\\ntry: open(sys.argv[1])\\nexcept OSError as e: sys.exit(e.errno)"
if number := subprocess.call([sys.executable, "-IS", "-c", child, path]):
    raise OSError(number, "")
"""
    assert_unreadable(host, host.home / "secret", attempt)


@pytest.mark.parametrize("source", ["/", "/proc", "/proc/self"])
def test_a_mount_that_would_show_the_hosts_processes_is_refused(host, source):
    with pytest.raises(RuntimeError, match=r"PolicyError: .* would show the host's processes"):
        host.confined("pass", {"data": source})


def test_a_mount_never_shows_the_folders_of_the_pools_other_cells(host):
    if host.mode == "landlock" or GVISOR:
        with pytest.raises(RuntimeError, match=r"PolicyError: .* holds the folders of other cells"):
            host.confined("pass", {"data": host.tmp})
    else:
        with host.session({"data": host.tmp}) as session:
            assert session.value("import glob; glob.glob('data/sandcell-pool-*/*/work')") == []
