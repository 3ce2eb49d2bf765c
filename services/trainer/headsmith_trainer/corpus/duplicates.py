"""Finding the articles that are copies or near-copies of one another."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from headsmith_trainer.corpus.signatures import HASHES
from headsmith_trainer.corpus.staging_area import Catalogue

Rows = NDArray[np.intp]

# With 32 bands of 4, texts that are 70% alike share a band 99.98% of the time.
_HASHES_PER_BAND = 4
_PAIRS_AT_ONCE = 65_536


def find_originals(catalogue: Catalogue, similarity: float) -> Rows:
    """Return, for each article, the row of the copy that is kept, which may be its own row.

    Similarity is taken to be transitive, so no two kept articles are alike. The kept copy is the
    earliest of those with a headline, if any has one. The order of the input never matters.
    """
    keys = (*catalogue.row_hash.T, -catalogue.words, catalogue.date, catalogue.pretrain_only)
    best_first = np.lexsort(keys)
    # From here on articles are indexed in that order, so the lowest index is the best copy.
    _, first, same = np.unique(
        catalogue.text_hash[best_first], axis=0, return_index=True, return_inverse=True
    )
    distinct = np.sort(first)
    story = first[same.ravel()]

    if similarity < 1:
        signatures = catalogue.signatures()
        for part in range(2):
            pairs = _similar_pairs(signatures[:, part], best_first[distinct], similarity)
            story = _merge(story, distinct[pairs])
    originals = np.empty_like(best_first)
    originals[best_first] = best_first[story]
    return originals


def _similar_pairs(signatures: NDArray[np.uint16], rows: Rows, similarity: float) -> Rows:
    """Return [pairs, 2] indices into `rows` of similar texts, found by MinHash LSH."""
    # The threshold is lowered by two standard errors of the MinHash estimate, since dropping a
    # similar article does less harm than leaking a copy into the test split.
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
    """Return [pairs, 2] candidates: each text with the first and the previous one in its bucket.

    Comparing all the pairs in a bucket could take billions of comparisons.
    """
    order = np.argsort(band, kind="stable")
    ordered = band[order]
    member = np.flatnonzero(ordered[1:] == ordered[:-1]) + 1
    first = np.searchsorted(ordered, ordered[member])
    far = first < member - 1
    pairs: Rows = np.concatenate([[member - 1, member], [first[far], member[far]]], axis=1)
    return order[pairs.T]


def _merge(story: Rows, pairs: Rows) -> Rows:
    """Union-find on arrays: point each article at the lowest index that it is linked to."""
    while (story[pairs[:, 0]] != story[pairs[:, 1]]).any():
        roots = story[pairs]
        np.minimum.at(story, roots.max(axis=1), roots.min(axis=1))
        while (story[story] != story).any():
            story = story[story]
    return story
