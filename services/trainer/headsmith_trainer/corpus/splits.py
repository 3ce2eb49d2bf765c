"""Dividing articles into train, validation and test.

A model is used on tomorrow's news, so each brand's newest articles are held out. Undated ones go
by the hash of their text, which no other article can change.
"""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from headsmith_trainer.corpus.duplicates import Rows
from headsmith_trainer.corpus.format import TEST, TRAIN, VALIDATION
from headsmith_trainer.corpus.options import CorpusOptions
from headsmith_trainer.corpus.staging import UNDATED, Catalogue

DROPPED = -1


@dataclass(frozen=True)
class Cutoff:
    """How one brand's dated or undated articles, with or without headlines, were divided."""

    brand: str
    pretrain_only: bool
    articles: int
    by: Literal["time", "hash"]
    validation_from: str | None = None
    test_from: str | None = None


def assign_splits(
    catalogue: Catalogue, kept: Rows, options: CorpusOptions
) -> tuple[NDArray[np.int8], list[Cutoff]]:
    """The split of every article in the catalogue, DROPPED unless it is among `kept`."""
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
        if (starts := _by_time(catalogue.date[rows], wanted)) is None:
            for split, chosen in _by_hash(catalogue.text_hash[rows, 0], wanted).items():
                splits[rows[chosen]] = split
            cutoffs.append(Cutoff(*about, len(rows), "hash"))
        else:
            for split in sorted(starts):
                splits[rows[catalogue.date[rows] >= starts[split]]] = split
            dates = (_iso(starts.get(split)) for split in (VALIDATION, TEST))
            cutoffs.append(Cutoff(*about, len(rows), "time", *dates))
    return splits, cutoffs


Wanted = dict[int, tuple[float, int]]  # By split, newest first: its share, and its most articles.


def _by_time(dates: NDArray[np.int64], wanted: Wanted) -> dict[int, int] | None:
    """When each split begins. None if there are no dates, or too few different ones to cut at."""
    if dates[0] == UNDATED:
        return None
    moments, counts = np.unique(dates, return_counts=True)
    starts = {}
    for split, (share, most) in wanted.items():
        if not (target := min(round(share * len(dates)), most)):
            continue
        # Articles of the same moment stay together, so come as near to the target as that allows.
        from_the_end = np.cumsum(counts[::-1])
        taken = max(1, int(np.searchsorted(from_the_end, target, side="right")))
        if taken >= len(moments) or from_the_end[taken - 1] > min(
            most, max(4 * target, 0.25 * len(dates))
        ):
            return None
        starts[split] = int(moments[-taken])
        moments, counts = moments[:-taken], counts[:-taken]
    return starts


def _by_hash(hashes: NDArray[np.uint64], wanted: Wanted) -> dict[int, Rows]:
    """Test takes the lowest hashes and validation the highest, so neither shifts the other."""
    chosen = {}
    for split, (share, most) in wanted.items():
        place = (hashes if split == TEST else ~hashes) / 2.0**64
        lowest_first = np.argsort(place)[:most]
        chosen[split] = lowest_first[place[lowest_first] < share]
    return chosen


def _apportion(total: int, sizes: NDArray[np.int64]) -> list[int]:
    """Shares of `total` in proportion to `sizes`, by largest remainder."""
    shares, remainders = np.divmod(min(total, int(sizes.sum())) * sizes, sizes.sum())
    shares[np.argsort(-remainders, kind="stable")[: remainders.sum() // sizes.sum()]] += 1
    return [int(share) for share in shares]


def _iso(microseconds: int | None) -> str | None:
    if microseconds is None:
        return None
    return (datetime(1970, 1, 1, tzinfo=UTC) + timedelta(microseconds=microseconds)).isoformat()
