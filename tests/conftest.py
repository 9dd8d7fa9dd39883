"""Real pools, shared by the tests. Each test that uses one runs in both isolation modes."""

import contextlib
import os

import pytest

import sandcell

MODES = ["namespaces", "landlock"]


def start_pool(isolation, **options):
    try:
        return sandcell.Pool(isolation=isolation, **options)
    except sandcell.IsolationError as error:
        # Otherwise a change that broke confinement would pass, with every test skipped.
        if os.environ.get("CI"):
            raise
        pytest.skip(str(error))


@pytest.fixture(scope="session", params=MODES)
def isolation(request):
    start_pool(request.param).close()
    return request.param


@pytest.fixture(scope="session")
def pool(isolation):
    with start_pool(isolation) as pool:
        yield pool


@pytest.fixture(scope="session")
def data_pool(isolation):
    with start_pool(isolation, preload=["pandas", "matplotlib"]) as pool:
        yield pool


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
        patch.delenv("SANDCELL_STORE", raising=False)
        yield


@pytest.fixture(scope="session")
def any_pool():
    """For a test to which the isolation mode makes no difference."""
    with start_pool("auto") as pool:
        yield pool
