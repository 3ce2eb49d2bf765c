"""A verifier's answers, kept in a file so that fitting again takes no model time."""

import asyncio
import hashlib
import json
import math
from functools import lru_cache
from pathlib import Path

from prometheus_client import CollectorRegistry

from headsmith_generator.analysis.article_index import ArticleIndex
from headsmith_generator.engine.metrics import EngineMetrics
from headsmith_generator.engine.running_model import RunningModel
from headsmith_generator.options import GeneratorOptions
from headsmith_generator.verifiers.entailment import EntailmentVerifier, hypothesis, premise
from headsmith_generator.verifiers.lexical import Comparison
from headsmith_shared.models.loader import open_model
from headsmith_shared.text.cleaner import clean_text


@lru_cache(maxsize=4096)
def index_of(body: str) -> ArticleIndex:
    return ArticleIndex(clean_text(body), ("en",))


def entailments(compared: list[Comparison], model: str, cache: Path) -> list[float]:
    """The log-odds for each headline. Each model needs a cache of its own."""
    known = dict(map(json.loads, cache.read_text().splitlines())) if cache.exists() else {}
    pairs = [(premise(each), hypothesis(each)) for each in compared]
    keys = [hashlib.sha256("\n".join(pair).encode()).hexdigest()[:16] for pair in pairs]
    if missing := {key: pair for key, pair in zip(keys, pairs, strict=True) if key not in known}:
        metrics = EngineMetrics(CollectorRegistry())
        verifier = EntailmentVerifier(RunningModel(open_model(model), GeneratorOptions(), metrics))
        with cache.open("a") as file:
            for key, pair in missing.items():
                known[key] = asyncio.run(verifier.entailment(*pair, math.inf))
                print(json.dumps([key, known[key]]), file=file, flush=True)
        verifier.running.engine.stop()
    return [known[key] for key in keys]
