"""`sandcell image build`, from a base image and wheels that the tests make."""

import pytest

import sandcell
from tests.support import images
from tests.support.containers import IMAGE, Podman


def test_it_installs_packages_by_name_and_by_file_and_shows_its_progress(podman, tmp_path):
    named = images.write_wheel(tmp_path, "named", "1.5", {"named.py": "N = 40"})
    filed = images.write_wheel(tmp_path, "filed", "1", {"filed.py": "N = 2"})
    base = podman.variant("with-wheels", f"COPY {named.name} /wheels/", files=[named])
    done = podman.build("named>=1,<2", filed, "--tag=mine", base=base)
    assert done.returncode == 0, done.stderr
    assert done.stdout == ""
    for progress in ("STEP 1/", "Successfully installed filed-1 named-1.5", "SANDCELL_IMAGE=mine"):
        assert progress in done.stderr
    with sandcell.Pool(image="mine", preload=["named"]) as pool:
        assert pool.session().run("import named, filed; named.N + filed.N").value == 42


def test_a_package_reaches_pip_as_text_and_a_failure_makes_no_image(podman):
    done = podman.build("absent $(echo a)'\"", "--tag=failed", base=f"localhost/{IMAGE}")
    assert done.returncode == 2
    assert "Invalid requirement" in done.stderr and "absent $(echo a)" in done.stderr
    assert "podman could not build the image" in done.stderr
    assert "failed" not in podman("images", "--format={{.Repository}}")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "neither is on the PATH"),
        (["--", "--index-url=x"], "is not a package"),
        (["a\nb"], "is not a package"),
        (["mine @ https://token@localhost/mine.zip"], "would stay in the image"),
        (["absent.whl"], "there is no wheel at absent.whl"),
        (["--wheel=sandcell-0.0.0-py3-none-any.whl"], "a Linux wheel of this version"),
        (["--tag=a b"], "is not the name of an image"),
        (["--base=a\nRUN b"], "is not the name of an image"),
    ],
)
def test_what_cannot_be_built(monkeypatch, tmp_path, arguments, message):
    monkeypatch.setenv("PATH", str(tmp_path))
    done = Podman(tmp_path).build(*arguments)
    assert (done.returncode, message in done.stderr) == (2, True), done.stderr
