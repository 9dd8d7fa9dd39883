import contextlib

import pytest

import sandcell

from .network import Network


@pytest.fixture
def url(cluster):
    return cluster.new_schema()


@pytest.fixture
def store(url):
    return sandcell.Store(url)


@pytest.fixture
def network(cluster, url, store):
    """Its `url` leads to the same store as `url` does."""
    with contextlib.closing(Network(url, cluster.port)) as network:
        yield network


@pytest.fixture
def replica():
    """`replica(url)` starts a pool with a connection of its own."""
    with contextlib.ExitStack() as stack:
        yield lambda url: stack.enter_context(sandcell.Pool(store=url))
