"""Divides articles into train, validation and test splits.

A model is used on tomorrow's news, so each brand's newest articles are held out. Undated articles
are split by the hash of their text, so adding other articles does not move them.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from headsmith_shared.text.article import Article
from headsmith_shared.text.words import words_of
from headsmith_trainer.corpus.duplicates import Rows
from headsmith_trainer.corpus.format import TEST, TRAIN, VALIDATION
from headsmith_trainer.corpus.options import CorpusOptions
from headsmith_trainer.corpus.screener import hash_of_words
from headsmith_trainer.corpus.staging_area import UNDATED, Catalogue

DROPPED = -1


@dataclass(frozen=True)
class Cutoff:
    """Records how one group of articles was split.

    A group has one brand, is dated or undated, and has headlines or lacks them.
    """

    brand: str
    pretrain_only: bool
    articles: int
    by: Literal["time", "hash"]
    validation_from: str | None = None
    test_from: str | None = None


Splitter = Callable[[Catalogue, Rows, CorpusOptions], tuple[NDArray[np.int8], list[Cutoff]]]


def assign_splits(
    catalogue: Catalogue, kept: Rows, options: CorpusOptions
) -> tuple[NDArray[np.int8], list[Cutoff]]:
    """Return each article's split, which is DROPPED unless it is in `kept`, and the cutoffs."""
    kind = (catalogue.brand * 2 + catalogue.pretrain_only) * 2 + (catalogue.date == UNDATED)
    kept = kept[np.argsort(kind[kept], kind="stable")]
    groups = np.split(kept, np.flatnonzero(np.diff(kind[kept])) + 1)
    sizes = np.array([len(group) for group in groups])
    caps = _apportion(options.max_validation, sizes), _apportion(options.max_test, sizes)

    splits, cutoffs = np.full(len(kind), DROPPED, np.int8), []
    for rows, max_validation, max_test in zip(groups, *caps, strict=True):
        about = catalogue.brands[catalogue.brand[rows[0]]], bool(catalogue.pretrain_only[rows[0]])
        wanted = {
            TEST: (options.test_share, max_test),
            VALIDATION: (options.validation_share, max_validation),
        }
        splits[rows] = TRAIN
        dates, hashes = catalogue.date[rows], catalogue.text_hash[rows, 0]
        if dates.min() == dates.max():
            held_out = _by_hash(hashes, wanted)
            cutoffs.append(Cutoff(*about, len(rows), "hash"))
        else:
            held_out = _by_time(dates, hashes, wanted)
            starts = (_earliest(dates[held_out[split]]) for split in (VALIDATION, TEST))
            cutoffs.append(Cutoff(*about, len(rows), "time", *starts))
        for split, chosen in held_out.items():
            splits[rows[chosen]] = split
    return splits, cutoffs


def split_for_retrain(new: Iterable[Article], test_share: float) -> Splitter:
    """Return a splitter that tests on the latest of the `new` articles, or with 1 on them all."""
    digests = b"".join(hash_of_words(words_of(each.text)) for each in new)

    def split(
        catalogue: Catalogue, kept: Rows, options: CorpusOptions
    ) -> tuple[NDArray[np.int8], list[Cutoff]]:
        hashes = catalogue.text_hash[:, 0]
        dates = np.where(catalogue.date == UNDATED, -UNDATED, catalogue.date)
        unseen = kept[np.isin(hashes[kept], np.frombuffer(digests, np.uint64)[::2])]
        splits = np.full(len(dates), DROPPED, np.int8)
        splits[kept] = TEST if test_share == 1 else TRAIN
        if len(unseen) and test_share < 1:
            wanted = {VALIDATION: (options.validation_share, options.max_validation)}
            splits[kept[_by_hash(hashes[kept], wanted)[VALIDATION]]] = VALIDATION
            wanted = {TEST: (test_share, options.max_test)}
            splits[unseen[_by_time(dates[unseen], hashes[unseen], wanted)[TEST]]] = TEST
        return splits, []

    return split


# For each held-out split, newest first: its share of the articles, and its largest size.
Wanted = dict[int, tuple[float, int]]


def _by_time(
    dates: NDArray[np.int64], hashes: NDArray[np.uint64], wanted: Wanted
) -> dict[int, Rows]:
    left, chosen = np.lexsort((hashes, dates)), {}  # Oldest first.
    for split, (share, most) in wanted.items():
        target = min(round(share * len(dates)), most, len(left) - 1)
        cut = len(left) - target
        if target:
            # Cut between two timestamps, if that comes near the target and within the cap.
            ordered = dates[left]
            for edge in (int((ordered < ordered[cut]).sum()), int((ordered <= ordered[cut]).sum())):
                if edge and target / 2 <= len(left) - edge <= min(most, 2 * target):
                    cut = edge
                    break
        left, chosen[split] = left[:cut], left[cut:]
    return chosen


def _by_hash(hashes: NDArray[np.uint64], wanted: Wanted) -> dict[int, Rows]:
    """Give test the lowest hashes and validation the highest, so that neither shifts the other."""
    chosen = {}
    for split, (share, most) in wanted.items():
        position = (hashes if split == TEST else ~hashes) / 2.0**64
        lowest_first = np.argsort(position)[:most]
        chosen[split] = lowest_first[position[lowest_first] < share]
    return chosen


def _apportion(total: int, sizes: NDArray[np.int64]) -> list[int]:
    """Divide `total` in proportion to `sizes`, by the largest remainder method."""
    shares, remainders = np.divmod(min(total, int(sizes.sum())) * sizes, sizes.sum())
    shares[np.argsort(-remainders, kind="stable")[: remainders.sum() // sizes.sum()]] += 1
    return [int(share) for share in shares]


def _earliest(dates: NDArray[np.int64]) -> str | None:
    if not len(dates):
        return None
    return (datetime(1970, 1, 1, tzinfo=UTC) + timedelta(microseconds=int(dates.min()))).isoformat()
