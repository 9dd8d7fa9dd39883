"""`sandcell serve` in a process of its own, on a free port of this machine."""

import contextlib
import json
import subprocess
import sys
import tempfile
import urllib.request

import pytest

import sandcell

SERVE = [sys.executable, "-m", "sandcell", "serve"]
# The environment may name a proxy.
direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class Server:
    def __init__(self, process, log):
        self.process, self._log = process, log
        self.url = process.stdout.readline().strip()
        assert self.url, self.log_text()
        self.port = int(self.url.rpartition(":")[2])

    def pool(self, **options):
        return sandcell.Pool(url=self.url, **options)

    def get(self, path):
        with direct.open(self.url + path, timeout=30) as response:
            return response.read().decode()

    def metric(self, name):
        samples = dict(line.rsplit(" ", 1) for line in self.get("/metrics").splitlines())
        return float(samples.get(f"sandcell_{name}", 0))

    def log_text(self):
        with open(self._log.name) as log:
            return log.read()

    def events(self, name):
        # The server may be in the middle of writing the last line.
        events = map(json.loads, self.log_text().split("\n")[:-1])
        return [event for event in events if event["event"] == name]


@contextlib.contextmanager
def serving(*options, **popen):
    if not hasattr(sandcell._native, "Server"):
        pytest.skip("this build is only a client, and cannot start a server")
    command = [*SERVE, "--listen=127.0.0.1:0", "--drain-seconds=0", *map(str, options)]
    with (
        tempfile.NamedTemporaryFile("w") as log,
        subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=log, text=True, **popen
        ) as process,
    ):
        try:
            yield Server(process, log)
        finally:
            process.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(30)
            process.kill()
