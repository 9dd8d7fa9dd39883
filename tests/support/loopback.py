"""An HTTP server on a free port of this machine, which a test gives a handler of its own."""

import contextlib
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Handler(BaseHTTPRequestHandler):
    """A subclass has `serve(body)`, which answers requests of every method."""

    def receive(self):
        self.serve(self.rfile.read(int(self.headers.get("content-length", 0))))

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = do_OPTIONS = receive

    def reply(self, body, status=200, **headers):
        """An underscore in a header's name stands for a hyphen."""
        named = {name.replace("_", "-"): value for name, value in headers.items()}
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} | named).items():
            self.send_header(name, value)
        self.end_headers()
        # A client may leave once it has seen enough.
        with contextlib.suppress(ConnectionError):
            self.wfile.write(b"" if self.command == "HEAD" else body)

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, handler):
        super().__init__(("127.0.0.1", 0), handler)
        self.host = f"127.0.0.1:{self.server_port}"
        self.url = f"http://{self.host}"
        self.seen = []
        """What the handler has noted of each request."""
        self.closing = threading.Event()
        """A handler that is never to answer waits for this."""


@contextlib.contextmanager
def serving(handler, **attributes):
    with Server(handler) as server:
        vars(server).update(attributes)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.closing.set()
            server.shutdown()
