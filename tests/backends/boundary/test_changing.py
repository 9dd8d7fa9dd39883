"""A cell changes no file outside its own folder, and none in its mounts."""

import os

import pytest

from tests.support.machine import GVISOR

from .hosts import SECRET

HANDLE = "c.open(file, os.O_PATH)"

# Each attempt, and its errno: outside with namespaces, in a mount with them, and with Landlock.
CHANGES = {
    "write": ("c.write(c.open(file, os.O_WRONLY), 'x', 1)", "ENOENT EROFS EACCES"),
    "create": ("c.open(new, os.O_CREAT, 0o600)", "ENOENT EROFS EACCES"),
    "unnamed file": ("c.open(folder, os.O_TMPFILE | os.O_RDWR, 0o600)", "ENOENT EROFS EACCES"),
    "truncate": ("c.truncate(file, ctypes.c_long(0))", "ENOENT EROFS EACCES"),
    "truncate on opening": ("c.open(file, os.O_RDONLY | os.O_TRUNC)", "ENOENT EROFS EACCES"),
    "truncate through a link": (
        "c.symlink(file, own); c.truncate(own, ctypes.c_long(0))",
        "ENOENT EROFS EACCES",
    ),
    "truncate by handle": (
        f"c.truncate('/proc/self/fd/%d' % {HANDLE}, ctypes.c_long(0))",
        "ENOENT ENOENT EACCES",
    ),
    "truncate to write": ("c.open(file, os.O_WRONLY | os.O_TRUNC)", "ENOENT EROFS EACCES"),
    "truncate by creat": ("c.creat(file, 0o600)", "ENOENT EROFS EACCES"),
    "truncate by the older open": (
        "syscall(2, 56, *[AT_FDCWD] * (os.uname().machine == 'aarch64'), file, os.O_TRUNC)",
        "ENOENT EROFS EACCES",
    ),
    "truncate by openat2": (
        "syscall(437, 437, AT_FDCWD, file, (ctypes.c_long * 3)(os.O_TRUNC), 24)",
        "ENOSYS ENOSYS ENOSYS",
    ),
    "remove": ("c.unlink(file)", "ENOENT EROFS EACCES"),
    "make a folder": ("c.mkdir(new, 0o700)", "ENOENT EROFS EACCES"),
    "make a pipe": ("c.mkfifo(new, 0o600)", "ENOENT EROFS EACCES"),
    "make a link": ("c.symlink('x', new)", "ENOENT EROFS EACCES"),
    "rename": ("c.rename(file, new)", "ENOENT EROFS EACCES"),
    "take": ("c.rename(file, own)", "ENOENT EXDEV EACCES"),
    "replace": ("c.creat(own, 0o600); c.rename(own, file)", "ENOENT EXDEV EACCES"),
    "hard link": ("c.link(file, own)", "ENOENT EXDEV EXDEV"),
    "hard link through a link": (
        "c.symlink(file, own); c.linkat(AT_FDCWD, own, AT_FDCWD, own + '2', 0x400)",
        "ENOENT EXDEV EXDEV",
    ),
    "take through a link": (
        "c.symlink(folder, own); c.rename(own + '/file', own + '2')",
        "ENOENT EXDEV EACCES",
    ),
    "exchange": (
        "c.creat(own, 0o600); c.renameat2(AT_FDCWD, own, AT_FDCWD, file, 2)",
        "ENOENT EXDEV EACCES",
    ),
    "mode": ("c.chmod(file, 0o600)", "ENOENT EROFS EACCES"),
    "folder's mode": ("c.chmod(folder, 0o750)", "ENOENT EROFS EACCES"),
    "mode through a link": ("c.symlink(file, own); c.chmod(own, 0o600)", "ENOENT EROFS EACCES"),
    "mode at a folder": (
        "c.fchmodat(c.open(folder, os.O_PATH), 'file', 0o600, 0)",
        "ENOENT EROFS EACCES",
    ),
    "mode by handle": (f"c.chmod('/proc/self/fd/%d' % {HANDLE}, 0o600)", "ENOENT ENOENT EACCES"),
    "write by handle": (
        f"c.write(c.open('/proc/self/fd/%d' % {HANDLE}, os.O_WRONLY), 'x', 1)",
        "ENOENT ENOENT EACCES",
    ),
    "times": ("c.utimensat(AT_FDCWD, file, None, 0)", "ENOENT EROFS EACCES"),
    "times through a link": ("c.symlink(file, own); c.utime(own, None)", "ENOENT EROFS EACCES"),
    "owner": ("c.chown(file, os.getuid(), os.getgid())", "EPERM EPERM EPERM"),
    "owner by handle": (
        f"c.fchownat({HANDLE}, '', os.getuid(), -1, AT_EMPTY_PATH)",
        "ENOENT EPERM EPERM",
    ),
    "attribute": ("c.setxattr(file, 'user.x', 'x', 1, 0)", "EOPNOTSUPP EOPNOTSUPP EOPNOTSUPP"),
}

# Attempts on a descriptor that is open for reading, and the errno with namespaces and Landlock.
BY_DESCRIPTOR = {
    "mode": ("c.fchmod(fd, 0o600)", "EROFS EACCES"),
    "times": ("c.futimens(fd, None)", "EROFS EACCES"),
    "owner": ("c.fchown(fd, os.getuid(), os.getgid())", "EPERM EPERM"),
    "attribute": ("c.fsetxattr(fd, 'user.x', 'x', 1, 0)", "EOPNOTSUPP EOPNOTSUPP"),
    "flags": (
        "flags = bytes(8); c.ioctl(fd, ctypes.c_ulong(0x80086601), flags)\n"
        "c.ioctl(fd, ctypes.c_ulong(0x40086602), flags)",
        "ENOTTY ENOTTY",
    ),
    "lease": ("c.fcntl(fd, 1024, 0)", "EINVAL EINVAL"),
}

# gVisor cannot do these at all, and refuses them with errors of its own.
if GVISOR:
    del CHANGES["unnamed file"], CHANGES["exchange"], CHANGES["owner by handle"]
    del BY_DESCRIPTOR["lease"]


def state_of(folder):
    def describe(path):
        it = path.lstat()
        return it.st_mode, it.st_uid, it.st_nlink, it.st_size, it.st_mtime_ns, it.st_ctime_ns

    return {path: describe(path) for path in (folder, *folder.iterdir())}


def names(folder, own):
    return {"folder": folder, "file": f"{folder}/file", "new": f"{folder}/new", "own": own}


def assert_unchangeable(host, attempt, expected, mounted):
    folder = host.folder({"file": SECRET})
    before = state_of(folder)

    mounts, seen_as = ({"data": folder}, "data") if mounted else (None, folder)
    assert host.confined(attempt, mounts, **names(seen_as, "own")) == expected

    assert state_of(folder) == before
    assert (folder / "file").read_text() == SECRET
    control = host.unconfined(attempt, **names(folder, host.folder({}) / "own"))
    if control in ("EOPNOTSUPP", "ENOTTY", "ENOSYS"):
        pytest.skip("the kernel, or the file system of the temporary folder, cannot do this at all")
    assert control == "ok"


@pytest.mark.parametrize("change", CHANGES)
def test_a_file_outside_cannot_be_changed(host, change):
    attempt, errors = CHANGES[change]
    namespaces, _, landlock = errors.split()
    assert_unchangeable(host, attempt, host.by_mode(namespaces, landlock), mounted=False)


@pytest.mark.parametrize("change", CHANGES)
def test_a_mount_cannot_be_changed(host, change):
    attempt, errors = CHANGES[change]
    assert_unchangeable(host, attempt, host.by_mode(*errors.split()[1:]), mounted=True)


@pytest.mark.parametrize("change", BY_DESCRIPTOR)
def test_a_mount_cannot_be_changed_through_a_descriptor(host, change):
    attempt, errors = BY_DESCRIPTOR[change]
    attempt = f"fd = c.open(file, os.O_RDONLY)\n{attempt}"
    assert_unchangeable(host, attempt, host.by_mode(*errors.split()), mounted=True)


def test_the_installed_packages_cannot_be_changed(host):
    path = host.installation.packages / f"victim{host.pid}.py"
    path.write_text("")
    host.own(path)
    before = path.stat().st_ctime_ns

    for attempt in ("c.open(path, os.O_WRONLY)", "c.chmod(path, 0o600)"):
        assert host.confined(attempt, path=path) == host.by_mode("EROFS", "EACCES")
    assert path.stat().st_ctime_ns == before
    assert host.unconfined("c.open(path, os.O_WRONLY); c.chmod(path, 0o600)", path=path) == "ok"


@pytest.mark.parametrize(
    "change", ["c.chmod('link', 0o640)", "c.truncate('link', ctypes.c_long(0))"]
)
def test_swapping_a_link_during_the_check_changes_nothing_outside(host, change):
    folder = host.folder({"file": SECRET})
    before = state_of(folder)
    race = """
import threading
c.creat("mine", 0o600)
def swap():
    for turn in range(300):
        c.symlink(file if turn % 2 else "mine", "next")
        c.rename("next", "link")
swapper = threading.Thread(target=swap)
swapper.start()
for _ in range(300):
    attempt(change)
swapper.join()
exec(change)
"""
    race = f"change = {change!r}{race}"
    assert host.confined(race, {"data": folder}, file="data/file") == host.by_mode(
        "EROFS", "EACCES"
    )
    assert state_of(folder) == before
    control = f"os.chdir(own)\n{race}"
    assert host.unconfined(control, file=folder / "file", own=host.folder({})) == "ok"


def test_swapping_a_link_during_a_move_takes_nothing_from_outside(host):
    folder = host.folder({"file": SECRET})
    before = state_of(folder)
    race = """
import threading
os.mkdir("mine")
def swap():
    for turn in range(300):
        c.symlink(folder if turn % 2 else "mine", "next")
        c.rename("next", "link")
swapper = threading.Thread(target=swap)
swapper.start()
for n in range(100):
    os.close(c.creat("mine/file", 0o600))
    attempt("c.link('link/file', f'linked{n}')")
    attempt("c.rename('link/file', f'taken{n}')")
swapper.join()
c.rename("link/file", "taken")
"""
    refusal = host.by_mode("EXDEV", "EACCES")
    assert host.confined(race, {"data": folder}, folder="data") == refusal
    assert state_of(folder) == before


def test_a_cell_cannot_make_a_device(host):
    # These are the numbers of /dev/null.
    attempt = "os.mknod(own, 0o20600, os.makedev(1, 3))"
    assert host.confined(attempt, own="own") == "EPERM"
    if host.kind.uid == 0:
        assert host.unconfined(attempt, own=host.folder({}) / "own") == "ok"


def test_a_file_cannot_be_stretched_past_the_disk_limit(host):
    attempt = "c.creat('own', 0o600); c.truncate('own', ctypes.c_long(size))"
    with host.session(disk="1MiB") as session:
        assert session.attempt(attempt, size=1 << 19) == "ok"
        assert session.attempt(attempt, size=2 << 20) == "EFBIG"


def test_a_handle_on_a_link_does_not_truncate_its_target(host):
    folder = host.folder({"file": SECRET})
    attempt = """
c.symlink(file, 'link')
c.truncate('/proc/self/fd/%d' % c.open('link', os.O_PATH | os.O_NOFOLLOW), ctypes.c_long(0))
"""
    found = host.confined(attempt, {"data": folder}, file="data/file")
    assert found == host.by_mode("ENOENT", "EINVAL")
    assert (folder / "file").read_text() == SECRET


def test_a_links_own_times_change_and_not_its_targets(host):
    folder = host.folder({"file": SECRET})
    before = state_of(folder)
    attempt = """
c.symlink(file, "link")
os.utime("link", (5, 5), follow_symlinks=False)
assert os.lstat("link").st_mtime == 5
"""
    assert host.confined(attempt, file=folder / "file") == "ok"
    assert state_of(folder) == before


def test_a_cell_cannot_open_its_folder_to_other_users(host):
    if host.mode == "namespaces":
        pytest.skip("the folder is not in the host's file system")
    with host.session() as session:
        folder = session.value("import os; os.path.dirname(os.getcwd())")
        assert session.attempt("c.chmod(folder, 0o755)", folder=folder) == "EACCES"
        assert os.stat(folder).st_mode & 0o777 == 0o700
        assert host.unconfined("c.chmod(folder, 0o755)", folder=folder) == "ok"
