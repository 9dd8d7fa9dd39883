"""Real pools, shared by the tests.

A test that uses one runs in three modes: in namespaces, under Landlock, and through a server. Where
a mode cannot matter, one of the markers in `MARKERS` leaves it out. A test's own marker takes the
place of its file's. `pytest --every-mode` ignores `one_isolation` and `one_mode`.

With `TEST_IMAGE` set, a container of that image takes the place of the server.
"""

import contextlib
import functools
import gc
import os
import sys

import pytest

import sandcell
from tests.support import containers
from tests.support.machine import GVISOR, unavailable
from tests.support.servers import serving

MODES = ["namespaces"] if GVISOR else ["namespaces", "landlock"]
REMOTE = "remote"
MARKERS = {
    "every_mode": "runs in all three modes, as an unmarked test does",
    "local": "is about cells on the host's own machine, so never runs through a server",
    "one_isolation": "runs in one isolation mode and through a server, since only the wire matters",
    "one_mode": "runs in one isolation mode, since neither confinement nor the wire matters",
}

# The tests start hundreds of interpreters. Each would otherwise compile all that it imports.
sys.dont_write_bytecode = False
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

_servers = contextlib.ExitStack()


@functools.cache
def shared_url():
    # A build that is only a client cannot start a server of its own.
    return os.environ.get("TEST_SERVER_URL") or _servers.enter_context(serving()).url


@functools.cache
def best_isolation():
    try:
        with sandcell.Pool(url="", image="") as pool:
            return pool.isolation
    except sandcell.IsolationError:
        return MODES[0]


def mode_of(item):
    return item.callspec.params.get("isolation") if hasattr(item, "callspec") else None


def is_wanted(item):
    """Whether the test's marker lets it run in the mode that this item has."""
    marker = next((it.name for it in item.iter_markers() if it.name in MARKERS), "every_mode")
    mode = mode_of(item)
    if mode == REMOTE and (marker == "local" or item.path.parent.name == "boundary"):
        return False
    if mode is None or marker in ("every_mode", "local") or item.config.option.every_mode:
        return True
    return marker == "one_isolation" if mode == REMOTE else mode == best_isolation()


def pytest_addoption(parser):
    parser.addoption(
        "--every-mode", action="store_true", help="run tests also in modes that should not matter"
    )


def pytest_configure(config):
    for name, meaning in MARKERS.items():
        config.addinivalue_line("markers", f"{name}: {meaning}")
    config.addinivalue_line("markers", "slow: starts first, so that no worker is left with it last")
    config.add_cleanup(_servers.close)
    containers.share_among_tests(config)


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Collecting imports every framework. The garbage collector need never walk those objects."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    # The sort is stable, so the tests that share a mode's pools stay together.
    items[:] = sorted(filter(is_wanted, items), key=lambda it: not it.get_closest_marker("slow"))


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    """Any pool that a remote test or its fixtures make, here or in a child, is the server's."""
    for name in ("SANDCELL_URL", "SANDCELL_API_KEY", "SANDCELL_KEYS", "SANDCELL_IMAGE"):
        os.environ.pop(name, None)
    if mode_of(item) == REMOTE and "TEST_IMAGE" in os.environ:
        os.environ["SANDCELL_IMAGE"] = os.environ["TEST_IMAGE"]
    elif mode_of(item) == REMOTE:
        os.environ["SANDCELL_URL"] = shared_url()


def start_pool(isolation, **options):
    try:
        return sandcell.Pool(isolation=isolation, **options)
    except sandcell.IsolationError as error:
        unavailable(str(error))


@pytest.fixture(scope="session", params=[*MODES, REMOTE])
def isolation(request):
    with start_pool("auto" if request.param == REMOTE else request.param) as pool:
        return pool.isolation


@pytest.fixture(scope="session")
def pool(isolation):
    with start_pool(isolation) as pool:
        yield pool


@pytest.fixture(scope="session")
def data_pool(isolation):
    with contextlib.ExitStack() as stack:
        url = ""
        if "SANDCELL_URL" in os.environ:
            url = stack.enter_context(serving("--preload=pandas", "--preload=matplotlib")).url
        yield stack.enter_context(start_pool(isolation, preload=["pandas", "matplotlib"], url=url))


@pytest.fixture
def session(pool):
    with pool.session() as session:
        yield session


@pytest.fixture
def limited(pool):
    """`limited(seconds=1)` opens a session under those limits, and closes it after the test."""
    with contextlib.ExitStack() as stack:

        def open_session(*, tools=None, tool_style="mirror", mounts=None, **limits):
            policy = sandcell.Policy(mounts=mounts, limits=sandcell.Limits(**limits))
            session = pool.session(tools=tools, tool_style=tool_style, policy=policy)
            return stack.enter_context(session)

        yield open_session


@pytest.fixture
async def async_pool(isolation):
    async with sandcell.AsyncPool(isolation=isolation) as pool:
        yield pool


@pytest.fixture(scope="session", autouse=True)
def private_data_folder(tmp_path_factory):
    """The command records by default, and no test may write to the user's own store."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_DATA_HOME", str(tmp_path_factory.mktemp("data")))
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        patch.delenv("SANDCELL_STORE", raising=False)
        yield


@pytest.fixture(scope="session")
def any_pool():
    """For a test to which the isolation mode makes no difference."""
    with start_pool("auto", url="") as pool:
        yield pool
