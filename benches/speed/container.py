"""Cells in a container, beside those of a server on loopback."""

import os
import shutil
import sys
from functools import partial
from pathlib import Path
from unittest import mock

from contest import race, timed

import sandcell

sys.path.insert(0, str(Path(__file__).parents[2]))
from tests.support.containers import IMAGE, podman_with_image
from tests.support.servers import serving


def open_and_run(pool):
    with pool.session() as session:
        return session.run("1+1").value


async def first_result(isolation, rounds):
    """It has no row with namespaces, which a container without privileges cannot make."""
    if isolation != "landlock":
        return []
    if not (shutil.which("podman") and shutil.which("runc")):
        print("a container's row needs podman and runc")
        return []
    with (
        podman_with_image() as podman,
        mock.patch.dict(os.environ, podman.variables),
        sandcell.Pool(image=IMAGE, isolation=isolation) as ours,
        serving(f"--isolation={isolation}") as server,
        server.pool() as theirs,
    ):
        sides = [timed(partial(open_and_run, pool), 2, pause=0.05) for pool in (ours, theirs)]
        name = "open, 1+1, close in a container; 50 ms apart"
        return [await race(name, "a server on loopback", *sides, rounds, tries=5)]
