"""What to do when this machine lacks something that a test needs."""

import ctypes
import os
import shutil

import pytest

GVISOR = "Sun Jan 10 15:06:54 PST 2016" in os.uname().version
# An older gVisor has none, and there only root can start a pool.
MOUNT_NAMESPACES = os.path.exists("/proc/self/ns/mnt")


def unless_gvisor(why):
    """Marks a test of something that does not hold under gVisor, and says why it does not."""
    return pytest.mark.skipif(GVISOR, reason=f"under gVisor, {why}")


def landlock_abi():
    """The kernel's version of Landlock, or 0."""
    return max(0, ctypes.CDLL(None).syscall(444, None, 0, 1))


def unavailable(why):
    """Skips the test, but fails it in CI, where a broken feature must not pass as a missing one."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(why)


def require(*programs):
    for program in programs:
        if not shutil.which(program):
            unavailable(f"{program} is not installed")
