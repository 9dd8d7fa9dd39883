"""A proxy between one replica and the tests' own server, which can break as a network does."""

import contextlib
import socket
import threading

# As the client's simple queries end. A transaction that only reads begins in other words.
BEGIN_WRITING, COMMIT = b"BEGIN\0", b"COMMIT\0"


class Network:
    def __init__(self, location, port):
        self._listener, self._port, self._sockets = socket.create_server(("127.0.0.1", 0)), port, []
        own = self._listener.getsockname()[1]
        self.url = f"{location.replace(f':{port}/', f':{own}/')}&connect_timeout=2"
        self.state = "up"
        """`up`; `silent`, where bytes vanish and nothing closes; or `down`, where all is closed."""
        self.at_commit = lambda: None
        """It may return `lose the request` or `lose the reply`, which also ends the connection."""
        self.sent = bytearray()
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                self._sockets.append(client)
                if self.state == "down":
                    end(client)
                elif self.state == "up":
                    server = socket.create_connection(("127.0.0.1", self._port))
                    self._sockets.append(server)
                    is_deaf = threading.Event()
                    for pump in (self._requests, self._replies):
                        pair = client, server, is_deaf
                        threading.Thread(target=pump, args=pair, daemon=True).start()

    def _requests(self, client, server, is_deaf):
        is_writing = False
        for data in self._received(client, server):
            self.sent += data
            is_commit = is_writing and COMMIT in data
            is_writing = BEGIN_WRITING in data or (is_writing and not is_commit)
            mishap = self.at_commit() if is_commit else None
            if mishap == "lose the request":
                return end(client, server)
            if mishap == "lose the reply":
                is_deaf.set()
            send(server, data)

    def _replies(self, client, server, is_deaf):
        for data in self._received(server, client):
            if not is_deaf.is_set():
                send(client, data)
            elif COMMIT in data:
                return end(client, server)

    def _received(self, source, other):
        source.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                if self.state == "silent":
                    return
                yield data
        if self.state != "silent":
            end(other)

    def go_down(self):
        self.state = "down"
        end(*self._sockets)

    def mend(self):
        end(*self._sockets)
        self.state = "up"

    def close(self):
        end(self._listener, *self._sockets)
        for each in (self._listener, *self._sockets):
            each.close()


def send(to, data):
    with contextlib.suppress(OSError):
        to.sendall(data)


def end(*sockets):
    for each in sockets:
        with contextlib.suppress(OSError):
            each.shutdown(socket.SHUT_RDWR)
