"""Finding the articles that are copies or near-copies of one another."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from headsmith_trainer.corpus.signatures import HASHES
from headsmith_trainer.corpus.staging_area import Catalogue

Rows = NDArray[np.intp]

_HASHES_PER_BAND = 4  # Texts 70% alike then share one of the 32 bands 9,998 times in 10,000.
_PAIRS_AT_ONCE = 65_536


def find_originals(catalogue: Catalogue, similarity: float) -> Rows:
    """For each article, the row of the one that is kept in its place, which may be its own.

    Copies of copies count as one story, so none that are alike are both kept. The one kept has a
    headline if any does, and is the earliest. The order of the input never matters.
    """
    keys = (*catalogue.row_hash.T, -catalogue.words, catalogue.date, catalogue.pretrain_only)
    best_first = np.lexsort(keys)
    # From here on an article is known by its place in that order, so the least number is the best.
    _, first, same = np.unique(
        catalogue.text_hash[best_first], axis=0, return_index=True, return_inverse=True
    )
    distinct = np.sort(first)
    story = first[same.ravel()]

    if similarity < 1:
        for part in range(2):
            pairs = _similar_pairs(catalogue.signatures[:, part], best_first[distinct], similarity)
            story = _merge(story, distinct[pairs])
    originals = np.empty_like(best_first)
    originals[best_first] = best_first[story]
    return originals


def _similar_pairs(signatures: NDArray[np.uint16], rows: Rows, similarity: float) -> Rows:
    """[pairs, 2] places in `rows`. Only texts that agree on a whole band are compared."""
    # Two standard errors of the estimate: losing a look-alike is better than leaking a copy.
    enough = similarity - 2 * (similarity * (1 - similarity) / HASHES) ** 0.5
    found = [np.empty((0, 2), np.intp)]
    for start in range(0, HASHES, _HASHES_PER_BAND):
        band = signatures[rows, start : start + _HASHES_PER_BAND].view(np.uint64).ravel()
        candidates = _neighbours(band)
        for at in range(0, len(candidates), _PAIRS_AT_ONCE):
            pairs = candidates[at : at + _PAIRS_AT_ONCE]
            left, right = (signatures[rows[side]] for side in pairs.T)
            found.append(pairs[(left == right).mean(axis=1) >= enough])
        found = [np.unique(np.concatenate(found), axis=0)]
    return found[0]


def _neighbours(band: NDArray[Any]) -> Rows:
    """Each of a bucket with its first and with the one before. All pairs could be billions."""
    order = np.argsort(band, kind="stable")
    ordered = band[order]
    follower = np.flatnonzero(ordered[1:] == ordered[:-1]) + 1
    leader = np.searchsorted(ordered, ordered[follower])
    far = leader < follower - 1
    pairs: Rows = np.concatenate([[follower - 1, follower], [leader[far], follower[far]]], axis=1)
    return order[pairs.T]


def _merge(story: Rows, pairs: Rows) -> Rows:
    """Union-find on arrays: every article ends up pointing at the least that it is linked to."""
    while (story[pairs[:, 0]] != story[pairs[:, 1]]).any():
        roots = story[pairs]
        np.minimum.at(story, roots.max(axis=1), roots.min(axis=1))
        while (story[story] != story).any():
            story = story[story]
    return story
