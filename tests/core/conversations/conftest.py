import contextlib
import os

import pytest

import sandcell
from tests.conftest import start_pool


@pytest.fixture
def store(location):
    return sandcell.Store(location)


@pytest.fixture
def worker(isolation, store):
    """`worker()` starts a pool with its own handle on the store, and so with no warm cell."""
    with contextlib.ExitStack() as stack:
        yield lambda **options: stack.enter_context(
            start_pool(isolation, store=os.fspath(store._path), **options)
        )
