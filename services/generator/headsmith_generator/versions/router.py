"""Routing: which model version answers for an article, by its brand and the canary's share."""

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple

from prometheus_client import CollectorRegistry, Gauge

from headsmith.v1 import generator_pb2 as pb
from headsmith_generator.writers.base import Writer
from headsmith_shared.model_store.pointers import brand_key, goes_to_canary


class Route(NamedTuple):
    """A current version, and a canary that gets a fixed share of the articles."""

    current: Writer
    canary: Writer | None = None
    share: float = 0


class VersionRouter:
    """Sends each article along its brand's route, or else along the default one.

    The API and the model store call the canary the "candidate". The router is used only on the
    event loop, so a switch always falls between two calls.
    """

    extras: tuple[Writer, ...] = ()  # For other languages. They stay as long as the server does.

    def __init__(self, registry: CollectorRegistry) -> None:
        self.routes: Mapping[str, Route] = {}  # By `brand_key`. The default has "".
        self._calls = Counter[str]()  # In flight, by version.
        self._shares = Gauge(
            "headsmith_model_share",
            "The share of articles that each served model gets, of a brand or by default.",
            ["role", "version", "brand"],
            registry=registry,
        )

    @property
    def current(self) -> Writer:
        return self.routes[""].current

    def switch(self, routes: Mapping[str, Route]) -> None:
        self.routes = routes
        self._shares.clear()
        for brand, (current, canary, share) in routes.items():
            self._shares.labels("current", current.version, brand).set(1 - share)
            if canary:
                self._shares.labels("candidate", canary.version, brand).set(share)

    def route_of(self, brand: str) -> Route:
        return self.routes.get(brand_key(brand)) or self.routes[""]

    @contextmanager
    def route(self, article: pb.Article, *, allow_canary: bool = True) -> Iterator[Writer]:
        """Yields the article's writer, which counts as in use until the block ends."""
        writer, canary, share = self.route_of(article.brand)
        key = article.id or article.draft_id or article.body
        if allow_canary and canary and goes_to_canary(canary.version, share, key):
            writer = canary
        self._calls[writer.version] += 1
        try:
            yield writer
        finally:
            self._calls[writer.version] -= 1

    def is_using(self, writer: Writer) -> bool:
        is_routed_to = any(writer in (each.current, each.canary) for each in self.routes.values())
        return is_routed_to or writer in self.extras or self._calls[writer.version] > 0
