"""Real pools, shared by the tests.

A test that uses one runs in three modes: in namespaces, under Landlock, and through a server. Where
a mode cannot matter, one of the markers in `MARKERS` leaves it out. A test's own marker takes the
place of its file's. `pytest --every-mode` ignores `one_isolation` and `one_mode`.

A test that takes `location` or `new_location` also runs on PostgreSQL, in one isolation mode.

With `TEST_IMAGE` set, a container of that image takes the place of the server.
"""

import contextlib
import functools
import gc
import os
import sys

import pytest

import sandcell
from tests.support import containers, postgres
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


@functools.cache
def shared_cluster():
    if not postgres.programs():
        unavailable("postgresql is not installed")
    return _servers.enter_context(postgres.running())


def parameter(item, name):
    return item.callspec.params.get(name) if hasattr(item, "callspec") else None


def mode_of(item):
    return parameter(item, "isolation")


def is_wanted(item):
    """Whether the test's marker lets it run in the mode that this item has."""
    marker = next((it.name for it in item.iter_markers() if it.name in MARKERS), "every_mode")
    mode = mode_of(item)
    if parameter(item, "database") == "postgres":
        return not item.get_closest_marker("sqlite") and mode in (None, best_isolation())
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
    config.addinivalue_line(
        "markers", "sqlite: is about a store's file, or would learn nothing from PostgreSQL"
    )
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
def cluster():
    return shared_cluster()


def pytest_generate_tests(metafunc):
    # As a parameter of each module, it does not make pytest start the session's pools again.
    if "database" in metafunc.fixturenames:
        metafunc.parametrize("database", ["sqlite", "postgres"], scope="module")


@pytest.fixture(scope="module")
def new_location(database, tmp_path_factory):
    """`new_location()` gives the path or the URL of an empty store."""
    if database == "postgres":
        return shared_cluster().new_schema
    return lambda: tmp_path_factory.mktemp("store") / "runs.db"


@pytest.fixture
def location(database, new_location, tmp_path):
    return new_location() if database == "postgres" else tmp_path / "runs.db"


@pytest.fixture(scope="session")
def any_pool():
    """For a test to which the isolation mode makes no difference."""
    with start_pool("auto", url="") as pool:
        yield pool
