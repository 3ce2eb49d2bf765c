"""How well `support` tells faithful claims from others, on labelled sets. It also fits its weights.

A set is NAME.jsonl.gz, whose lines have `article`, `claim` and `faithful`.
"""

import argparse
import asyncio
import gzip
import hashlib
import json
import math
import random
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
from prometheus_client import CollectorRegistry
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from headsmith_generator.analysis.article_index import ArticleIndex
from headsmith_generator.engine.metrics import EngineMetrics
from headsmith_generator.engine.running_model import RunningModel
from headsmith_generator.options import GeneratorOptions
from headsmith_generator.verifiers import lexical
from headsmith_generator.verifiers.entailment import EntailmentVerifier, premise
from headsmith_shared.model_store.locate import DEFAULT_MODEL, locate_model
from headsmith_shared.model_store.manifest import SupportWeights, manifest_of
from headsmith_shared.models.loader import load_model

HELD_OUT = "cliff-xsum"  # Nothing is fitted on its articles, in whichever set they stand.
DEEP_ROWS = 300  # Of each set, half of them faithful if it has more.

index_of = lru_cache(maxsize=4096)(ArticleIndex)


@dataclass(frozen=True)
class Row:
    """A claim about an article, with its label."""

    article: str
    claim: str
    faithful: bool
    is_held_out: bool

    @property
    def key(self) -> str:
        return hashlib.sha256(f"{self.article}\n{self.claim}".encode()).hexdigest()[:16]

    def compared(self) -> lexical.Comparison:
        return lexical.compare(self.claim, index_of(self.article))


def labelled_sets(folder: Path) -> dict[str, list[Row]]:
    sets = {
        path.name.split(".")[0]: list(
            map(json.loads, gzip.decompress(path.read_bytes()).splitlines())
        )
        for path in sorted(folder.glob("*.jsonl.gz"))
    }
    held_out = {row["doc_id"] for row in sets.get(HELD_OUT, [])}
    return {
        name: [
            Row(r["article"], r["claim"], r["faithful"], r.get("doc_id") in held_out) for r in rows
        ]
        for name, rows in sets.items()
    }


def deep_sample(rows: list[Row]) -> list[Row]:
    if len(rows) <= DEEP_ROWS:
        return rows
    shuffled = random.Random(0).sample(rows, len(rows))
    halves = (
        [row for row in shuffled if row.faithful == kind and not row.is_held_out]
        for kind in (True, False)
    )
    return [row for half in halves for row in half[: DEEP_ROWS // 2]]


def entailments(rows: list[Row], model: str, cache: Path) -> dict[str, float]:
    known = dict(map(json.loads, cache.read_text().splitlines())) if cache.exists() else {}
    if missing := [row for row in rows if row.key not in known]:
        metrics = EngineMetrics(CollectorRegistry())
        running = RunningModel(load_model(model), GeneratorOptions(), metrics)
        verifier = EntailmentVerifier(running)
        with cache.open("a") as file:
            for row in missing:
                asking = verifier.entailment(premise(row.compared()), row.claim, math.inf)
                known[row.key] = asyncio.run(asking)
                print(json.dumps([row.key, known[row.key]]), file=file, flush=True)
        running.engine.stop()
    return known


def fit(sets: dict[str, list[Row]], names: list[str], entailed: dict[str, float]) -> SupportWeights:
    """Each set, and each label within it, weighs the same. Each set has an intercept of its own."""
    features, labels, weights = [], [], []
    kept = [[row for row in rows if not row.is_held_out] for rows in sets.values()]
    kept = list(filter(None, kept))
    for usable in kept:
        sizes = {kind: sum(row.faithful == kind for row in usable) for kind in (True, False)}
        for row in usable:
            values = row.compared().features | {"entailment": entailed.get(row.key, 0)}
            features.append(
                [values[name] for name in names] + [10 * (each is usable) for each in kept]
            )
            labels.append(row.faithful)
            weights.append(DEEP_ROWS / sizes[row.faithful])
    [found] = (
        LogisticRegression(fit_intercept=False, max_iter=1000).fit(features, labels, weights).coef_
    )
    fitted = np.round([10 * found[len(names) :].mean(), *found[: len(names)]], 2).tolist()
    return SupportWeights(**dict(zip(["intercept", *names], fitted, strict=True)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument(
        "--deep", type=Path, metavar="CACHE", help="Also ask a model, and keep its answers."
    )
    parser.add_argument("--model", default=DEFAULT_MODEL, help="The verifier, for --deep.")
    parser.add_argument("--fit", action="store_true", help="Print new weights, and score those.")
    arguments = parser.parse_args()
    sets = labelled_sets(arguments.folder)
    samples = {name: deep_sample(rows) for name, rows in sets.items() if arguments.deep}
    wanted = [row for rows in samples.values() for row in rows]
    entailed = entailments(wanted, arguments.model, arguments.deep) if wanted else {}
    weights = deep_weights = lexical.WEIGHTS
    features = [name for name in SupportWeights.model_fields if name != "intercept"]
    if arguments.fit:
        weights = fit(sets, [name for name in features if name != "entailment"], {})
        print("verifiers/lexical.json:", weights.model_dump_json(exclude_defaults=True))
    if samples and arguments.fit:
        deep_weights = fit(samples, features, entailed)
        print('"support" in the manifest:', deep_weights.model_dump_json())
    elif samples:
        deep_weights = manifest_of(locate_model(arguments.model)).support_weights

    results: dict[str, dict[str, float]] = {}
    print(f"{'AUC':<14}{'Rows':>6}{'Default':>9}{'Deep':>7}")
    for name, rows in sets.items():
        scores = [row.compared().findings(weights).support for row in rows]
        result = results[name] = {"default": roc_auc_score([row.faithful for row in rows], scores)}
        if sample := samples.get(name):
            scores = [
                row.compared().findings(deep_weights, entailed[row.key]).support for row in sample
            ]
            result["deep"] = roc_auc_score([row.faithful for row in sample], scores)
        print(
            f"{name:<14}{len(rows):>6}{result['default']:>9.3f}{result.get('deep', math.nan):>7.3f}"
        )
    print(json.dumps(results))


if __name__ == "__main__":
    main()
