"""An OpenAI-compatible server that writes given headlines, for the tests of pages and clients."""

import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

HEADLINES = [
    "Harbour Bridge to close for two years",
    "Council votes to close the Harbour Bridge",
    "Bridge to shut as cables rust",
    "Bridge to close for 77 years",
]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.asked.append(json.loads(body))
        self.server.gate.wait()
        content = json.dumps({"headlines": self.server.headlines})
        choice = {"message": {"content": content}, "finish_reason": "stop"}
        with suppress(ConnectionError):  # The call was cancelled.
            self.send_response(self.server.status)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps({"choices": [choice]}).encode())

    def log_message(self, *_):
        pass


class LlmStub(ThreadingHTTPServer):
    """A test may change its `headlines` and `status`, or hold its answers by clearing `gate`."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.flags = ("--writer-url", f"http://127.0.0.1:{self.server_port}/v1", "--model=stub")
        self.gate = threading.Event()
        self.reset()

    def reset(self):
        self.headlines, self.status = HEADLINES, 200
        self.asked = []  # The bodies of the requests.
        self.gate.set()


@contextmanager
def llm_stub():
    with LlmStub() as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()
