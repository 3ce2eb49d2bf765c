"""A front page that runs its own headline test: it assigns, counts and follows the weights.

The token stays in this process, and a reader's browser gets only a link.

    HEADSMITH_TOKEN=… python examples/ab_page.py a-17 "Bridge to close" "Cars banned from bridge"
"""

import argparse
import html
import os
import random
import secrets
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from headsmith_shared.client import Client, HeadsmithError

REMEMBERED_VIEWS = 100_000  # A click on an older one still opens the story, and is not counted.


class HeadlineTest:
    """One article's test. No reader waits for Headsmith, or notices if it is down."""

    def __init__(self, client: Client, article_id: str, headlines: list[str]) -> None:
        self._client, self._article_id, self._id = client, article_id, f"front-{article_id}"
        self.headlines = {str(number): each for number, each in enumerate(headlines, 1)}
        self._weights = dict.fromkeys(self.headlines, 1.0)
        self._views: dict[str, str] = {}  # The arm of each.
        self._lock, self._sender = threading.Lock(), ThreadPoolExecutor(1)
        client.register_test(
            self._id, self.headlines, assignment="impression", adaptive=True, article_id=article_id
        )

    def follow_weights(self, seconds: float) -> None:
        while True:
            with suppress(HeadsmithError):
                latest = self._client.get_weights(self._id).weights
                if any(weights := [latest.get(each, 0) for each in self.headlines]):
                    self._weights = dict(zip(self.headlines, weights, strict=True))
            time.sleep(seconds)

    def show(self) -> tuple[str, str]:
        """Count an impression, and return its id and its headline."""
        weights, view = self._weights, secrets.token_hex(12)
        [arm] = random.choices(list(weights), list(weights.values()))
        with self._lock:
            self._views[view] = arm
            if len(self._views) > REMEMBERED_VIEWS:
                del self._views[next(iter(self._views))]
        self._sender.submit(self._send, arm, f"view-{view}", 1, 0)
        return view, self.headlines[arm]

    def click(self, view: str) -> None:
        """Only a view that this page gave out counts, and only once."""
        with self._lock:
            arm = self._views.pop(view, None)
        if arm:
            self._sender.submit(self._send, arm, f"click-{view}", 0, 1)

    def _send(self, arm: str, event_id: str, impressions: int, clicks: int) -> None:
        try:
            self._client.record_outcome(
                self._id,
                arm,
                impressions=impressions,
                clicks=clicks,
                article_id=self._article_id,
                event_id=event_id,
            )
        except HeadsmithError as error:
            print(f"not counted: {error}", file=sys.stderr)


class Page(BaseHTTPRequestHandler):
    test: HeadlineTest

    def do_GET(self) -> None:
        if self.path == "/":
            view, headline = self.test.show()
            body = f'<h1><a href="/story/{view}">{html.escape(headline)}</a></h1>'
        elif self.path.startswith("/story/"):
            self.test.click(self.path.removeprefix("/story/"))
            body = "<p>The story.</p>"
        else:
            self.send_error(404)
            return
        self.send_response(200)
        self.send_header("Content-Type", "text/html; charset=utf-8")
        self.send_header("Cache-Control", "no-store")  # A cached page would not be counted.
        self.end_headers()
        self.wfile.write(f"<!doctype html><title>Front page</title>{body}".encode())

    def log_message(self, *_: object) -> None:
        pass


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("article_id")
    parser.add_argument("headlines", nargs="+")
    parser.add_argument("--evaluator", default="127.0.0.1:50051")
    parser.add_argument("--port", type=int, default=8000)
    parser.add_argument("--follow-seconds", type=float, default=60)
    flags = parser.parse_args()
    with Client(flags.evaluator, token=os.environ.get("HEADSMITH_TOKEN"), timeout=5) as client:
        Page.test = test = HeadlineTest(client, flags.article_id, flags.headlines)
        threading.Thread(
            target=test.follow_weights, args=[flags.follow_seconds], daemon=True
        ).start()
        with ThreadingHTTPServer(("127.0.0.1", flags.port), Page) as server:
            print(f"http://127.0.0.1:{server.server_port}/", flush=True)
            server.serve_forever()


if __name__ == "__main__":
    main()
