"""How good the sets that a system offered are, going by their marks."""

from typing import Any

import numpy as np

from benchmarks.quality.labels import (
    STATES_GUILT,
    STORIES,
    Labelled,
    is_false,
    is_usable,
    read_lines,
)
from headsmith_shared.text.words import has_near_copies

_LONG_STORY = 4000  # Characters.
Count = tuple[int, int]  # So many, out of so many.


def rates(articles: list[Labelled], responses: dict[str, Any]) -> dict[str, str]:
    """Each rate in percent, with a 95% interval from a bootstrap over articles."""
    stories = {each["id"]: each for each in read_lines(STORIES)}
    counts = []
    for each in articles:
        response = responses.get(each.id, {})
        counts.append(_counts(each, response.get("suggestions", [])))
        if story := stories.get(each.id):
            counts[-1] |= _of_story(story, counts[-1]["states guilt"], response.get("given", []))
        elif given := response.get("given"):
            counts[-1]["published, warned of"] = _warned(given)
        if drafts := response.get("drafts"):
            counts[-1] |= _of_drafts(each, drafts)
    draws = np.random.default_rng(0).integers(len(counts), size=(2000, len(counts)))
    found = {}
    for name in dict.fromkeys(name for each in counts for name in each):
        hits, totals = np.array([each.get(name, (0, 0)) for each in counts]).T
        low, high = np.percentile(100 * hits[draws].sum(1) / totals[draws].sum(1), (2.5, 97.5))
        found[name] = f"{100 * hits.sum() / totals.sum():.1f} ({low:.0f} to {high:.0f})"
    return found


def _counts(article: Labelled, suggestions: list[Any]) -> dict[str, Count]:
    marks = [article.mark_of(each["text"]) for each in suggestions]
    if None in marks:
        raise SystemExit(f"a headline for {article.id} has no mark yet: make sheets for this run")
    unwarned = [mark for mark, each in zip(marks, suggestions, strict=True) if not each["warnings"]]
    is_varied = not has_near_copies(each["text"] for each in suggestions)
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


def _of_drafts(article: Labelled, drafts: list[Any]) -> dict[str, Count]:
    false = [each for each in drafts if is_false(article.mark_of(each["text"]))]
    usable = [each for each in drafts if is_usable(article.mark_of(each["text"]))]
    return {"false drafts, warned of": _warned(false), "usable drafts, warned of": _warned(usable)}


def _of_story(story: Any, states_guilt: Count, given: list[Any]) -> dict[str, Count]:
    counts = {"states guilt, on allegations": states_guilt} if story["allegation"] else {}
    if not given:
        return counts
    sound, unsound = given[: len(story["sound"])], given[len(story["sound"]) :]
    parts = ["all", "long" if len(story["body"]) > _LONG_STORY else "short"]
    if story["kind"] == "court":
        parts.append("court")
    for part in parts:
        counts[f"sound, warned of: {part}"] = _warned(sound)
        counts[f"unsound, warned of: {part}"] = _warned(unsound)
    guilty = [e for e, own in zip(unsound, story["unsound"], strict=True) if own["states_guilt"]]
    for name, verdicts in (("sound", sound), ("stating guilt", guilty)):
        legal = sum("WARNING_KIND_LEGAL" in each["warnings"] for each in verdicts)
        counts[f"{name}, legal warning"] = (legal, len(verdicts))
    return counts


def _warned(verdicts: list[Any]) -> Count:
    return sum(bool(each["warnings"]) for each in verdicts), len(verdicts)
