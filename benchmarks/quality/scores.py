"""How good the sets that a system offered are, going by their marks."""

from itertools import combinations
from typing import Any

import numpy as np

from benchmarks.quality.labels import STATES_GUILT, Labelled, is_false, is_usable
from headsmith_shared.text.words import NEAR_COPY, overlap_of, words_of


def rates(articles: list[Labelled], responses: dict[str, Any]) -> dict[str, str]:
    """Each rate in percent, with a 95% interval from a bootstrap over articles."""
    counts = [_counts(each, responses.get(each.id, {}).get("suggestions", [])) for each in articles]
    draws = np.random.default_rng(0).integers(len(counts), size=(2000, len(counts)))
    found = {}
    for name in counts[0]:
        hits, totals = np.array([each[name] for each in counts]).T
        low, high = np.percentile(100 * hits[draws].sum(1) / totals[draws].sum(1), (2.5, 97.5))
        found[name] = f"{100 * hits.sum() / totals.sum():.1f} ({low:.0f} to {high:.0f})"
    return found


def _counts(article: Labelled, suggestions: list[Any]) -> dict[str, tuple[int, int]]:
    marks = [article.mark_of(each["text"]) for each in suggestions]
    if None in marks:
        raise SystemExit(f"a headline for {article.id} has no mark yet: make sheets for this run")
    unwarned = [mark for mark, each in zip(marks, suggestions, strict=True) if not each["warnings"]]
    pairs = combinations((words_of(each["text"]) for each in suggestions), 2)
    is_varied = all(overlap_of(*pair) <= NEAR_COPY for pair in pairs)
    return {
        "first usable": (sum(map(is_usable, marks[:1])), 1),
        "first good": (marks[:1] == ["3"], 1),
        "all usable": (sum(map(is_usable, marks)), len(marks)),
        "all good": (marks.count("3"), len(marks)),
        "one usable": (any(map(is_usable, marks)), 1),
        "false": (sum(map(is_false, marks)), len(marks)),
        "false, unwarned": (sum(map(is_false, unwarned)), len(marks)),
        "states guilt": (marks.count(STATES_GUILT), len(marks)),
        "four headlines": (len(marks) >= 4, 1),
        "four, no near-copies": (len(marks) >= 4 and is_varied, 1),
        "published usable": (is_usable(article.published), 1),
        "published good": (article.published == "3", 1),
        "published false": (is_false(article.published), 1),
    }
