"""Connects a `multiprocessing` manager to its clients by named pipes, in place of sockets.

A client makes a pair of pipes, and writes their name to the pipe on which the manager listens.
"""

from __future__ import annotations

import os
from typing import Any

_NAME_LENGTH = 16


def _new_name() -> str:
    return os.urandom(_NAME_LENGTH // 2).hex()


class _Connection:
    def __init__(self, reading: int, writing: int) -> None:
        from multiprocessing.connection import Connection

        self._reader: Any = Connection(reading, writable=False)
        self._writer: Any = Connection(writing, readable=False)
        self.recv, self.recv_bytes = self._reader.recv, self._reader.recv_bytes
        self.send, self.send_bytes = self._writer.send, self._writer.send_bytes

    def close(self) -> None:
        self._reader.close()
        self._writer.close()


class Listener:
    def __init__(self, address: object = None, backlog: int = 0) -> None:
        import tempfile

        self.address = os.path.join(tempfile.gettempdir(), f"manager-{_new_name()}")
        os.mkfifo(self.address)
        # Opened for writing too, the pipe does not end when a client closes it.
        self._names = os.open(self.address, os.O_RDWR)

    def accept(self) -> _Connection:
        path = f"{self.address}-{os.read(self._names, _NAME_LENGTH).decode()}"
        return _Connection(os.open(f"{path}.to", os.O_RDONLY), os.open(f"{path}.from", os.O_WRONLY))


def connect(address: str, authkey: bytes) -> Any:
    from multiprocessing.connection import answer_challenge, deliver_challenge

    name = _new_name()
    pipes = f"{address}-{name}.to", f"{address}-{name}.from"
    # This fails at once if the manager has ended.
    with open(os.open(address, os.O_WRONLY | os.O_NONBLOCK), "wb") as listener:
        for pipe in pipes:
            os.mkfifo(pipe)
        listener.write(name.encode())
    # Each open waits for the manager's, so the order is that of `accept`.
    writing = os.open(pipes[0], os.O_WRONLY)
    connection: Any = _Connection(os.open(pipes[1], os.O_RDONLY), writing)
    for pipe in pipes:
        os.unlink(pipe)
    answer_challenge(connection, authkey)
    deliver_challenge(connection, authkey)
    return connection
