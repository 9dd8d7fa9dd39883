"""Child hosts: one process for each kind of user, kernel and container."""

import contextlib
import os
import pickle
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

from tests.support.hosts import descendants
from tests.support.machine import GVISOR, MOUNT_NAMESPACES, unavailable

HERE = Path(__file__).parent
PRELUDE = (HERE / "prelude.py").read_text()
SECRET = "hunter2"
# When the tests are not run by root, every host is an ordinary user's.
ORDINARY = os.getuid() or 54321


@dataclass(frozen=True)
class Kind:
    isolation: str
    uid: int = os.getuid()
    obstacles: str = ""
    abi: int | None = None


KINDS = {
    "namespaces": Kind("namespaces"),
    "namespaces-ordinary": Kind("namespaces", ORDINARY),
    "namespaces-no-landlock": Kind("namespaces", obstacles="no-landlock"),
    "namespaces-no-listener": Kind("namespaces", ORDINARY, "listener-taken"),
    "landlock": Kind("landlock"),
    "landlock-docker-ordinary": Kind("landlock", ORDINARY, "docker"),
    "landlock-abi3-ordinary": Kind("landlock", ORDINARY, abi=3),
    "landlock-abi2-ordinary": Kind("landlock", ORDINARY, abi=2),
    "landlock-abi1": Kind("landlock", abi=1),
}
if GVISOR:
    KINDS = {"namespaces": Kind("namespaces")}
    if MOUNT_NAMESPACES:
        KINDS["namespaces-ordinary"] = Kind("namespaces", ORDINARY, "no-devices")
# An emulated machine is too slow for them all.
if wanted := os.environ.get("TEST_HOSTS"):
    KINDS = {name: KINDS[name] for name in wanted.split(",")}


def stat_of(pid):
    """The fields of /proc/PID/stat that follow the name: state, parent, group and so on."""
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()


class Host:
    """A running `child_host.py`. Its home, working folder, environment and command line each
    hold a secret."""

    def __init__(self, installation, kind):
        if kind.uid != os.getuid() and not installation.is_public:
            unavailable("an ordinary user can reach no interpreter of this version")
        self.installation, self.kind, self.mode = installation, kind, kind.isolation
        self.home, self.cwd, self.tmp = (self.folder({"secret": SECRET}) for _ in range(3))
        self.env = {"HOME": str(self.home), "TMPDIR": str(self.tmp), "API_KEY": SECRET}
        if kind.abi is not None:
            self.env["_SANDCELL_LANDLOCK_ABI"] = str(kind.abi)
        program = self.command("-c", (HERE / "child_host.py").read_text(), SECRET)
        self._process = subprocess.Popen(
            program,
            cwd=self.cwd,
            env=self.env,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,
        )
        self.pid = self._process.pid

    def command(self, *arguments):
        launcher = [sys.executable, "-IS", HERE / "launcher.py", str(self.kind.uid)]
        return [*launcher, self.kind.obstacles, self.installation.python, *arguments]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        try:
            self._process.communicate(timeout=30)
        finally:
            self._process.kill()

    def call(self, name, *args, **options):
        pickle.dump((name, args, options), self._process.stdin)
        self._process.stdin.flush()
        value, failure = pickle.load(self._process.stdout)
        if failure:
            raise RuntimeError(failure)
        return value

    def start(self, **options):
        """Starts its pool. Only outside CI may this machine lack the mode."""
        started = self.call("start", isolation=self.mode, **options)
        if started.get("error") == "IsolationError":
            unavailable(started["message"])
        assert started.get("isolation") == self.mode, started
        return started

    def folder(self, files):
        """A new folder of files, all of which belong to the host's user."""
        folder = Path(tempfile.mkdtemp(dir=self.installation.folder))
        for name, text in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text)
        self.own(folder, *folder.rglob("*"))
        return folder

    def own(self, *paths):
        for path in paths:
            os.chown(path, self.kind.uid, -1 if self.kind.uid == os.getuid() else self.kind.uid)

    def by_mode(self, namespaces, landlock):
        return namespaces if self.mode == "namespaces" else landlock

    @contextlib.contextmanager
    def session(self, mounts=None, **limits):
        key = self.call("open_session", mounts, limits)
        try:
            yield Session(self, key)
        finally:
            self.call("close_session", key)

    def confined(self, attempt, mounts=None, **inputs):
        """How `attempt` ends in a fresh cell: "ok", or the name of its errno."""
        with self.session(mounts, processes=4) as session:
            return session.attempt(attempt, **inputs)

    def unconfined(self, attempt, **inputs):
        """How it ends in a plain subprocess of this host."""
        return self.call("unconfined", f"{PRELUDE}\noutcome = attempt({attempt!r})", plain(inputs))

    def family(self):
        """The host's descendants: each one's id and name."""
        return descendants(self.pid, zombies=True)

    def find(self, name):
        """The eldest descendant of this name."""
        return next(pid for pid, its in self.family().items() if its == name)


class Session:
    def __init__(self, host, key):
        self._host, self._key = host, key

    def run(self, code, **inputs):
        return SimpleNamespace(**self._host.call("run", self._key, code, plain(inputs)))

    def value(self, code, **inputs):
        result = self.run(code, **inputs)
        assert not result.error, result.error
        return result.value

    def attempt(self, attempt, **inputs):
        return self.value(f"{PRELUDE}\nattempt({attempt!r})", **inputs)

    def pid(self):
        """The cell's id as the host sees it."""
        name = os.urandom(6).hex()
        assert self.attempt("c.prctl(15, name)", name=name) == "ok"
        return self._host.find(name)


def plain(inputs):
    return {name: str(it) if isinstance(it, Path) else it for name, it in inputs.items()}
