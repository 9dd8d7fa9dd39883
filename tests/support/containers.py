"""Real Podman, with storage and settings of its own, and images that need no download."""

import contextlib
import json
import os
import resource
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

from filelock import FileLock

from . import images
from .hosts import eventually
from .machine import require

BASE = "localhost/base"
IMAGE = "sandcell"
RUNSC = os.environ.get("RUNSC", "runsc")

# Podman has no setting for a runtime's state or for the parent of its cgroups, so all of its users
# share both. This gives a runtime a folder of its own, and cgroups inside those of the tests.
RUNTIME = """#!/bin/sh
for argument; do
    [ "$last" = --bundle ] && /bin/sed -i 's|"/libpod_parent/|"{name}-|' "$argument/config.json"
    last=$argument
done
exec {command} --root={state} "$@"
"""


class Podman:
    """Keeps everything in `folder`, whose path must be short, since it holds sockets."""

    def __init__(self, folder):
        self.folder = Path(folder)
        # With these variables, sandcell's engine is this one, and any Docker seems stopped.
        self.variables = {
            "CONTAINERS_CONF": f"{folder}/containers.conf",
            "CONTAINERS_STORAGE_CONF": f"{folder}/storage.conf",
            "CONTAINERS_REGISTRIES_CONF": f"{folder}/registries.conf",
            "DOCKER_HOST": f"unix://{folder}/docker.sock",
            "DOCKER_CONFIG": f"{folder}",
            "DOCKER_CONTEXT": "",
        }

    def configure(self):
        self.folder.mkdir(exist_ok=True)
        (self.folder / "docker.sock").unlink(missing_ok=True)
        with socket.socket(socket.AF_UNIX) as deaf:
            deaf.bind(f"{self.folder}/docker.sock")
        # On a new kernel, runsc takes an empty network namespace for the host's, and refuses it.
        runtimes = {"runc": shutil.which("runc"), "runsc": f"{shutil.which(RUNSC)} --network=none"}
        for name, command in runtimes.items():
            state = self.folder / f"{name}-state"
            script = RUNTIME.format(name=self.folder.name, command=command, state=state)
            (self.folder / name).write_text(script)
            (self.folder / name).chmod(0o755)
        # Podman's own limits may be above those that a test machine allows.
        files = min(resource.getrlimit(resource.RLIMIT_NOFILE)[1], 65536)
        settings = {
            "containers.conf": f"""
                [containers]
                default_ulimits = ["nofile={files}:{files}", "nproc=4096:4096"]
                # A container that sandcell failed to cut off would reach the tests' listeners.
                netns = "host"
                cgroups = "no-conmon"
                [engine]
                cgroup_manager = "cgroupfs"
                events_logger = "none"
                lock_type = "file"
                tmp_dir = "{self.folder}/state"
                image_copy_tmp_dir = "{self.folder}"
                runtime = "runc"
                [engine.runtimes]
                runc = ["{self.folder}/runc"]
                runsc = ["{self.folder}/runsc"]
                [network]
                network_config_dir = "{self.folder}/networks"
            """,
            "storage.conf": f"""
                [storage]
                driver = "overlay"
                graphroot = "{self.folder}/storage"
                rootless_storage_path = "{self.folder}/storage"
                runroot = "{self.folder}/run"
                [storage.options.overlay]
                skip_mount_home = "true"
            """,
            # No test may download an image.
            "registries.conf": '[[registry]]\nlocation = "localhost"\nblocked = true\n',
            "config.json": "{}",
        }
        for name, text in settings.items():
            (self.folder / name).write_text(text)

    def __call__(self, *arguments, check=True, **options):
        environment = os.environ | self.variables
        done = subprocess.run(
            ["podman", *arguments], env=environment, capture_output=True, text=True, **options
        )
        assert done.returncode == 0 or not check, done.stderr
        return done.stdout.strip()

    def containers_of(self, pid):
        """The names of the containers that a host has started, and that still exist."""
        names = self("ps", "--all", "--format={{.Names}}").split()
        return [name for name in names if name.startswith(f"sandcell-{pid}-")]

    def container_of(self, pid):
        """What Podman knows of the one container of a host."""
        (name,) = self.containers_of(pid)
        return json.loads(self("container", "inspect", name))[0]

    def variant(self, name, instructions="", command=None, files=()):
        """Makes an image from `IMAGE`. With `command`, that shell script stands in for sandcell."""
        with tempfile.TemporaryDirectory(dir=self.folder) as folder:
            for file in files:
                shutil.copy(file, folder)
            if command:
                Path(folder, "sandcell").write_text(f"#!/bin/sh\n{command}\n")
                Path(folder, "sandcell").chmod(0o755)
                instructions += "\nCOPY sandcell /other/sandcell\nENV PATH=/other:/bin"
            Path(folder, "Dockerfile").write_text(f"FROM localhost/{IMAGE}\n{instructions}\n")
            self("build", "--pull-never", f"--tag={name}", folder)
        return name

    @contextlib.contextmanager
    def service(self):
        """Serves Docker's API and Podman's own, and gives the address."""
        path = self.folder / f"service-{os.getpid()}.sock"
        command = ["podman", "system", "service", "--time=60", f"unix://{path}"]
        with subprocess.Popen(command, env=os.environ | self.variables) as process:
            try:
                assert eventually(path.exists)
                yield f"unix://{path}"
            finally:
                process.terminate()

    def import_base(self, packages=()):
        with tempfile.NamedTemporaryFile(dir=self.folder) as root:
            path = images.write_root(root, packages)
            root.flush()
            # Its pip looks only in /wheels.
            changes = [f"PATH={path}", "PIP_NO_INDEX=1", "PIP_FIND_LINKS=/wheels"]
            self("import", *(f"--change=ENV {it}" for it in changes), root.name, BASE)

    def build(self, *arguments, base=BASE):
        """Runs `sandcell image build`."""
        command = [sys.executable, "-m", "sandcell", "image", "build", f"--base={base}"]
        return subprocess.run(
            [*command, *map(str, arguments)],
            env=os.environ | self.variables,
            capture_output=True,
            text=True,
        )

    def prepare(self, packages=()):
        """Makes `IMAGE`, in which scripts can import `packages`."""
        self.configure()
        self.import_base(packages)
        done = self.build("--wheel", images.sandcell_wheel(self.folder))
        assert done.returncode == 0, done.stderr

    def remove(self):
        if (self.folder / "storage").exists():
            self("rm", "--all", "--force", "--volumes", "--time=0", check=False)
            self("rmi", "--all", "--force", check=False)
        shutil.rmtree(self.folder, ignore_errors=True)


@contextlib.contextmanager
def podman_with_image(packages=()):
    podman = Podman(tempfile.mkdtemp(prefix="podman-"))
    try:
        podman.prepare(packages)
        yield podman
    finally:
        podman.remove()


def share_among_tests(config):
    """Chooses the folder of `shared_podman`, for this run of pytest and every process it starts."""
    if "TEST_PODMAN_FOLDER" not in os.environ:
        folder = os.environ["TEST_PODMAN_FOLDER"] = tempfile.mkdtemp(prefix="podman-")
        config.add_cleanup(Podman(folder).remove)


def shared_podman():
    """The first caller makes `IMAGE`, with the packages that `TEST_IMAGE_PACKAGES` lists."""
    require("podman", "runc")
    podman = Podman(os.environ["TEST_PODMAN_FOLDER"])
    with FileLock(podman.folder / "lock"):
        if not (ready := podman.folder / "ready").exists():
            podman.prepare(os.environ.get("TEST_IMAGE_PACKAGES", "").split())
            ready.touch()
    return podman
