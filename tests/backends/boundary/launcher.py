"""Starts a program as a container runtime would: `launcher.py UID OBSTACLES PROGRAM...`."""

import ctypes
import errno
import os
import platform
import stat
import struct
import sys

# Each call's number on x86_64 and on aarch64.
NUMBERS = {
    "clone": (56, 220),
    "clone3": (435, 435),
    "fsopen": (430, 430),
    "kcmp": (312, 272),
    "landlock_create_ruleset": (444, 444),
    "mknodat": (259, 33),
    "mount": (165, 40),
    "move_mount": (429, 429),
    "open_tree": (428, 428),
    "pivot_root": (155, 41),
    "seccomp": (317, 277),
    "setns": (308, 268),
    "umount2": (166, 39),
    "unshare": (272, 97),
}
ALLOW, KILL, FAIL = 0x7FFF0000, 0x80000000, 0x00050000
LOAD, IF_EQUAL, IF_ANY_BIT, RETURN = 0x20, 0x15, 0x45, 0x06
NEW_NAMESPACES = 0x7E020000
MOUNTING = ["fsopen", "mount", "move_mount", "open_tree", "pivot_root", "umount2"]


def number(call):
    return NUMBERS[call][platform.machine() == "aarch64"]


def answer(calls, action, flags=None, argument=0):
    """A piece of a filter. With `flags`, it applies if that argument has any of them."""
    body = [(RETURN, 0, 0, action)]
    if flags:
        body = [(LOAD, 0, 0, 16 + 8 * argument), (IF_ANY_BIT, 0, 1, flags), *body]
    heads = ([(LOAD, 0, 0, 0), (IF_EQUAL, 0, len(body), number(call))] for call in calls)
    return [step for head in heads for step in head + body]


OBSTACLES = {
    # What Docker's default profile says to these calls.
    "docker": answer(["kcmp", "unshare", "setns", *MOUNTING], FAIL | errno.EPERM)
    + answer(["clone"], FAIL | errno.EPERM, NEW_NAMESPACES)
    + answer(["clone3"], FAIL | errno.ENOSYS),
    "no-mount": answer(MOUNTING, FAIL | errno.EACCES),
    "no-pivot-root": answer(["pivot_root"], FAIL | errno.EPERM),
    "mount-kills": answer(MOUNTING, KILL),
    "no-landlock": answer(["landlock_create_ruleset"], FAIL | errno.ENOSYS),
    "no-devices": answer(["mknodat"], FAIL | errno.EPERM, stat.S_IFCHR, argument=2),
    "no-seccomp": answer(["seccomp"], FAIL | errno.EPERM),
    # The kernel gives a process one listener, and this filter takes it.
    "listener-taken": [],
}


def install(obstacles):
    steps = [step for name in obstacles for step in OBSTACLES[name]] + [(RETURN, 0, 0, ALLOW)]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    program = struct.pack("HP", len(steps), ctypes.addressof(code))
    libc = ctypes.CDLL(None, use_errno=True)
    no_new_privs, set_filter, new_listener = 38, 1, 8
    libc.prctl(no_new_privs, *map(ctypes.c_ulong, (1, 0, 0, 0)))
    flags = new_listener if "listener-taken" in obstacles else 0
    listener = libc.syscall(number("seccomp"), set_filter, flags, program)
    if listener < 0:
        raise OSError(ctypes.get_errno(), "could not install the filter")
    if flags:
        os.set_inheritable(listener, True)


if __name__ == "__main__":
    uid, obstacles, command = int(sys.argv[1]), sys.argv[2].split(), sys.argv[3:]
    if obstacles:
        install(obstacles)
    if uid != os.getuid():
        os.setgroups([])
        os.setgid(uid)
        os.setuid(uid)
    os.execv(command[0], command)
