import os

import pytest

from tests.support.containers import shared_podman
from tests.support.hosts import eventually


@pytest.fixture
def podman(monkeypatch):
    """Podman with the image, as the engine of this process and of those that it starts."""
    podman = shared_podman()
    for name, value in podman.variables.items():
        monkeypatch.setenv(name, value)
    yield podman
    assert eventually(lambda: not podman.containers_of(os.getpid()))
