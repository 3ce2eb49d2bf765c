"""Canary routing: which model version answers for an article."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from prometheus_client import CollectorRegistry, Gauge

from headsmith.v1 import generator_pb2 as pb
from headsmith_generator.writers.base import Writer
from headsmith_shared.model_store.pointers import goes_to_canary


class VersionRouter:
    """Sends each article to the current version, or a fixed share of them to a canary.

    The API and the model store call the canary the "candidate". The router is used only on the
    event loop, so a switch always falls between two calls.
    """

    current: Writer
    canary: Writer | None = None
    share = 0.0
    extras: tuple[Writer, ...] = ()  # For other languages. They stay as long as the server does.

    def __init__(self, registry: CollectorRegistry) -> None:
        self._calls = Counter[str]()  # In flight, by version.
        self._shares = Gauge(
            "headsmith_model_share",
            "The share of articles that each served model gets.",
            ["role", "version"],
            registry=registry,
        )

    def switch(self, current: Writer, canary: Writer | None = None, share: float = 0) -> None:
        self.current, self.canary, self.share = current, canary, share if canary else 0
        self._shares.clear()
        self._shares.labels("current", current.version).set(1 - self.share)
        if canary:
            self._shares.labels("candidate", canary.version).set(share)

    @contextmanager
    def route(self, article: pb.Article, *, allow_canary: bool = True) -> Iterator[Writer]:
        """Yields the article's writer, which counts as in use until the block ends."""
        writer, key = self.current, article.id or article.body
        if allow_canary and self.canary and goes_to_canary(self.canary.version, self.share, key):
            writer = self.canary
        self._calls[writer.version] += 1
        try:
            yield writer
        finally:
            self._calls[writer.version] -= 1

    def is_using(self, writer: Writer) -> bool:
        is_routed_to = writer in (self.current, self.canary, *self.extras)
        return is_routed_to or self._calls[writer.version] > 0
