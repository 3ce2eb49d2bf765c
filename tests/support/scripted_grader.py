"""Rewrites a server's answers as the grader would give them, for the tests in a browser."""

import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.request import Request, urlopen

GUILTY = "Engineer stole 99 bridge cables"  # Word matching warns of its number too.
SENTENCE = "The engineer denies the charge."
_MESSAGE = f"It states as fact what is only alleged. Read: “{SENTENCE}”"


def graded(request, answer):
    """Any headline with "stole" is a legal risk. As on a server, a quick check asks no verifier."""
    if request.get("skip_scores") and not request.get("verify"):
        return answer
    headline = request.get("headline", "")
    if "stole" in headline:
        span = {"text": headline, "start": 0, "end": len(headline)}
        answer["warnings"].append({"kind": "WARNING_KIND_LEGAL", "message": _MESSAGE, **span})
    return answer | {"legal_checked": True}


def with_nothing_to_offer(request, answer):
    return graded(request, answer) | {"suggestions": [], "shortfall": "found 0 of 4 headlines"}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        headers = {name: self.headers[name] for name in ("Authorization", "Content-Type")}
        with urlopen(Request(self.server.upstream + self.path, body, headers)) as response:
            answer = json.load(response)
        if self.path in ("/v1/generate", "/v1/check"):
            self.server.gate.wait()
            answer = self.server.rewrite(json.loads(body), answer)
        with suppress(ConnectionError):  # The call was cancelled.
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(answer).encode())

    def log_message(self, *_):
        pass


class GradingProxy(ThreadingHTTPServer):
    """A test may change its `rewrite`, or hold its answers by clearing `gate`."""

    def __init__(self, upstream):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.upstream, self.url = upstream, f"http://127.0.0.1:{self.server_port}"
        self.rewrite = graded
        self.gate = threading.Event()
        self.gate.set()


@contextmanager
def grading_proxy(upstream):
    with GradingProxy(upstream) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server
        finally:
            server.gate.set()
            server.shutdown()
