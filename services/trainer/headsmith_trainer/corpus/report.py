"""`corpus.json`: what a corpus holds, how it was divided, and what was left out."""

import hashlib
from collections import Counter
from dataclasses import asdict
from typing import Any

import numpy as np
from numpy.typing import NDArray

from headsmith_trainer.corpus.format import FORMAT_VERSION, SPLITS
from headsmith_trainer.corpus.options import CorpusOptions
from headsmith_trainer.corpus.rejects import RejectLog
from headsmith_trainer.corpus.splits import DROPPED, Cutoff
from headsmith_trainer.corpus.staging_area import Catalogue

Report = dict[str, Any]
_PERCENTILES = (5, 25, 50, 75, 95)


class Warnings:
    """Counts the readers' warnings, and keeps the first few as examples."""

    def __init__(self) -> None:
        self.count = 0
        self.examples: list[dict[str, str]] = []

    def add(self, place: str, message: str) -> None:
        self.count += 1
        if len(self.examples) < 3:
            self.examples.append({"place": place, "cause": message})


def build_report(
    catalogue: Catalogue,
    splits: NDArray[np.int8],
    cutoffs: list[Cutoff],
    rejects: RejectLog,
    warnings: Warnings,
    options: CorpusOptions,
) -> Report:
    kept = splits != DROPPED
    with_headline = kept & ~catalogue.pretrain_only
    return {
        "format_version": FORMAT_VERSION,
        "fingerprint": _fingerprint(catalogue.row_hash[kept], splits[kept]),
        "read": int(kept.sum()) + rejects.by_reason.total(),
        "kept": int(kept.sum()),
        "with_headline": int(with_headline.sum()),
        "splits": {name: int((splits == split).sum()) for split, name in enumerate(SPLITS)},
        "brands": _by_brand(catalogue, splits, rejects),
        "cutoffs": [asdict(cutoff) for cutoff in cutoffs],
        "lengths": {
            "text_words": _percentiles(catalogue.words[kept]),
            "title_characters": _percentiles(catalogue.title_characters[with_headline]),
        },
        "dropped": {
            reason: {"count": count, "examples": list(map(asdict, rejects.examples[reason]))}
            for reason, count in rejects.by_reason.most_common()
        },
        "warnings": {"count": warnings.count, "examples": warnings.examples},
        "options": asdict(options),
    }


def _fingerprint(row_hashes: NDArray[np.uint64], splits: NDArray[np.int8]) -> str:
    """Hash the articles and their splits, in a way that ignores their order and sharding."""
    order = np.lexsort(row_hashes.T)
    return hashlib.sha256(row_hashes[order].tobytes() + splits[order].tobytes()).hexdigest()


def _by_brand(catalogue: Catalogue, splits: NDArray[np.int8], rejects: RejectLog) -> Report:
    spelling = {brand.casefold(): brand for brand in catalogue.brands}
    dropped = Counter[str]()
    for brand, count in sorted(rejects.by_brand.items()):
        dropped[spelling.setdefault(brand.casefold(), brand)] += count
    brands = {brand: dict.fromkeys(SPLITS, 0) for _, brand in sorted(spelling.items())}
    for split, name in enumerate(SPLITS):
        for number, count in enumerate(np.bincount(catalogue.brand[splits == split])):
            brands[catalogue.brands[number]][name] = int(count)
    return {brand: counts | {"dropped": dropped[brand]} for brand, counts in brands.items()}


def _percentiles(values: NDArray[np.int32]) -> dict[str, int] | None:
    if not len(values):
        return None
    return {f"p{each}": int(np.percentile(values, each, method="nearest")) for each in _PERCENTILES}
