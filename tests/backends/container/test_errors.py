"""When there can be no container, the error gives the command to run."""

import re
import shutil
import sys

import pytest

import sandcell
from tests.support.containers import BASE, IMAGE
from tests.support.machine import require


def error_of(kind, **options):
    with pytest.raises(kind) as caught:
        sandcell.Pool(**options)
    return str(caught.value)


def test_no_engine(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    said = error_of(sandcell.IsolationError, image=IMAGE)
    assert "neither is on the PATH" in said and "`sudo apt-get install podman`" in said


def test_a_stopped_docker(podman, monkeypatch, tmp_path):
    require("docker")
    (tmp_path / "docker").symlink_to(shutil.which("docker"))
    with monkeypatch.context() as only_docker:
        only_docker.setenv("PATH", str(tmp_path))
        said = error_of(sandcell.IsolationError, image=IMAGE)
    assert said.startswith("docker does not answer; start it with `sudo systemctl start docker`")
    assert "docker.sock" in said and "podman does" not in said


def test_a_stopped_podman_service(podman, monkeypatch):
    """On macOS and Windows the command is always such a client."""
    with monkeypatch.context() as remote:
        remote.setenv("CONTAINER_HOST", podman.variables["DOCKER_HOST"])
        said = error_of(sandcell.IsolationError, image=IMAGE)
    assert "podman does not answer; find out why with `podman info`" in said


def test_a_missing_image(podman):
    said = error_of(sandcell.TemplateError, image="localhost/absent")
    assert "podman has no image localhost/absent" in said and " pull " not in said
    assert "`sandcell image build --tag localhost/absent [PACKAGE ...]`" in said


@pytest.mark.parametrize(
    ("name", "command", "has"),
    [
        ("newer", "echo 'sandcell on stdio, version 99.0.0'; exec cat", "sandcell 99.0.0"),
        (
            "first",
            "echo 'sandcell: unrecognized arguments: --stdio' >&2; exit 2",
            "an older sandcell",
        ),
    ],
)
def test_an_image_of_another_version(podman, name, command, has):
    said = error_of(sandcell.TemplateError, image=podman.variant(name, command=command))
    assert said.startswith(
        f"the image {name} has {has}, and this is sandcell {sandcell.__version__}"
    )
    assert f"`sandcell image build --tag {name} [PACKAGE ...]`" in said


def test_an_image_without_sandcell(podman):
    said = error_of(sandcell.TemplateError, image=BASE)
    assert f"`sandcell image build --base {BASE} --tag NAME`" in said


def test_an_image_that_fails_for_another_reason(podman):
    image = podman.variant("failing", command="echo 'no room' >&2; exit 1")
    said = error_of(sandcell.TemplateError, image=image)
    assert "no room" in said and "lacks sandcell" not in said
    assert f"`podman run --rm --entrypoint sandcell {image} --version`" in said


def test_a_preload_that_the_image_lacks(podman):
    said = error_of(sandcell.TemplateError, image=IMAGE, preload=["absent"])
    assert "No module named 'absent'" in said
    assert f"`sandcell image build --base {IMAGE} --tag NAME PACKAGE`" in said


def test_a_runtime_that_the_engine_lacks(podman):
    said = error_of(sandcell.IsolationError, image=IMAGE, runtime="absent")
    assert 'Check that the runtime "absent" is installed' in said


def test_a_mode_that_the_container_cannot_have(podman):
    assert "namespaces" in error_of(sandcell.IsolationError, image=IMAGE, isolation="namespaces")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"image": "--privileged"}, "is not the name of an image"),
        ({"image": "a b"}, "is not the name of an image"),
        ({"image": 1}, "image must be text"),
        ({"image": IMAGE, "url": "http://127.0.0.1:0"}, "from image= or from url="),
        ({"image": IMAGE, "python": sys.executable}, "python= cannot choose a container's"),
        ({"image": IMAGE, "api_key": "key"}, "api_key= needs a server"),
        ({"runtime": "runsc"}, "runtime= needs a container"),
    ],
)
def test_options_that_cannot_work(monkeypatch, tmp_path, options, message):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert re.search(message, error_of(sandcell.UsageError, **options))


def test_the_environment_may_not_name_both_an_image_and_a_server(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("SANDCELL_IMAGE", IMAGE)
    monkeypatch.setenv("SANDCELL_URL", "http://127.0.0.1:0")
    assert "are both set" in error_of(sandcell.UsageError)


def test_an_async_pool_refuses_options_before_it_starts():
    with pytest.raises(sandcell.UsageError, match="from image= or from url="):
        sandcell.AsyncPool(image=IMAGE, url="http://127.0.0.1:0")
