"""Scripts that the tests of limits and of the boundary share."""


def waiting_child(seconds):
    """A child waits in its parent's 90 MiB before its `exec`. The value is the child's status."""
    return f"""
import os, subprocess
block = b'x' * (90 << 20)
os.mkfifo("door")
subprocess.Popen("sleep {seconds}; echo > door", shell=True)
wait_at_the_door = (os.POSIX_SPAWN_OPEN, 0, "door", os.O_RDONLY, 0)
os.waitpid(os.posix_spawnp("true", ["true"], {{}}, file_actions=[wait_at_the_door]), 0)[1]
"""
