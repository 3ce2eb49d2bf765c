"""An NLI verifier's answers, kept in a file so that fitting again takes no model time."""

import asyncio
import atexit
import hashlib
import json
import math
from functools import lru_cache
from itertools import groupby
from pathlib import Path
from typing import cast

from prometheus_client import CollectorRegistry

from headsmith_generator.analysis.article_index import ArticleIndex
from headsmith_generator.options import GeneratorOptions, Limits
from headsmith_generator.pipeline import Pipeline
from headsmith_generator.style.house import HouseStyle
from headsmith_generator.verifiers.entailment import Claim, EntailmentVerifier, NliScale
from headsmith_generator.verifiers.lexical import Comparison, Inference
from headsmith_generator.versions.model_pool import ModelPool
from headsmith_shared.logs import configure_logs
from headsmith_shared.text.cleaner import clean_text
from headsmith_shared.text.excerpt import Excerpt


@lru_cache(maxsize=4096)
def index_of(body: str) -> ArticleIndex:
    return ArticleIndex(clean_text(body), ("en",))


class CachedVerifier:
    """A verifier whose answers are kept in a file. Each model needs a file of its own."""

    def __init__(self, model: str, cache: Path) -> None:
        self._cache, self._runner = cache, asyncio.Runner()
        self._verifier = self._runner.run(_loaded(model))
        self.weights = cast(NliScale, self._verifier.model.scale).weights
        lines = cache.read_text().splitlines() if cache.exists() else []
        self._known = dict(map(json.loads, lines))

    def inferences(self, compared: list[Comparison]) -> list[Inference]:
        """Headlines of one article that stand together are asked about together."""
        found = []
        for article, its in groupby(compared, key=lambda each: each.match.article):
            claims = list(map(self._verifier.claim_for, its))
            found += self._answers(self._verifier.excerpt_for(article), claims)
        return found

    def _answers(self, excerpt: Excerpt | None, claims: list[Claim]) -> list[Inference]:
        keys = [hashlib.sha256(repr((excerpt, each)).encode()).hexdigest()[:16] for each in claims]
        missing = {key: e for key, e in zip(keys, claims, strict=True) if key not in self._known}
        if missing:
            asked = self._verifier.model.infer(excerpt, list(missing.values()), math.inf)
            with self._cache.open("a") as file:
                for key, answer in zip(missing, self._runner.run(asked), strict=True):
                    self._known[key] = answer
                    print(json.dumps([key, answer]), file=file)
        return [Inference(*self._known[key]) for key in keys]


async def _loaded(model: str) -> EntailmentVerifier:
    configure_logs("warning")
    pipeline = Pipeline(HouseStyle(), Limits())
    pool = ModelPool(GeneratorOptions(verifier=model), pipeline, CollectorRegistry())
    atexit.register(pool.close)
    await pool.load_verifiers(())
    return cast(EntailmentVerifier, pipeline.verifiers.named)
