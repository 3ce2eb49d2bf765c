"""Stands between WordPress and Headsmith, to note the calls and answer as the grader would."""

import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.error import HTTPError, URLError
from urllib.request import Request, urlopen

from tests.support.scripted_grader import graded


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        relay = self.server
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = json.loads(body or "{}")
        relay.calls.append((self.path, request))
        if relay.impostor:
            self._send(200, relay.impostor)
            return
        headers = {name: self.headers[name] for name in ("Authorization", "Content-Type")}
        try:
            with urlopen(Request(relay.upstream + self.path, body or None, headers)) as response:
                answer = json.load(response)
        except HTTPError as error:
            self._send(error.code, json.load(error))
            return
        except URLError:
            return  # Headsmith is down, so the caller gets no answer either.
        if self.path == "/v1/model":
            answer |= relay.model
        elif self.path in ("/v1/generate", "/v1/check"):
            relay.gate.wait()
            answer = relay.rewrite(request, answer)
        self._send(200, answer)

    do_GET = do_POST

    def _send(self, status, answer):
        with suppress(ConnectionError):  # The call was cancelled.
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(answer).encode())

    def log_message(self, *_):
        pass


class Relay(ThreadingHTTPServer):
    """A test may `rewrite` suggestions and checks, or hold them by clearing `gate`.

    `model` changes what the model says of itself, and `impostor` is an answer to every call.
    """

    def __init__(self, upstream):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.upstream, self.url = upstream, f"http://127.0.0.1:{self.server_port}"
        self.gate = threading.Event()
        self.reset()

    def reset(self):
        self.calls, self.rewrite, self.model, self.impostor = [], graded, {}, None
        self.gate.set()

    def requests(self, path):
        return [request for called, request in self.calls if called == path]

    def last(self, path):
        return self.requests(path)[-1]


@contextmanager
def relay_to(upstream):
    with Relay(upstream) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield server
        finally:
            server.gate.set()
            server.shutdown()
