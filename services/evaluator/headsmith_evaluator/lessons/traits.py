"""The traits of a test's headlines, and their rates, in the form that is stored for lessons."""

import json
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from headsmith.v1 import evaluator_pb2 as pb
from headsmith_evaluator.ab.figures import effective_counts
from headsmith_evaluator.stats.lifts import log_rates
from headsmith_shared.text.article import MAIN_SLOT
from headsmith_shared.text.word_spans import QUOTE, Word, words_in
from headsmith_shared.text.words import fold, length_of

TRAITS = ("number", "quote", "question", "name", "length")
# An arm's row has these, and then its traits. OPENS is 1 for the first of the arms with one image.
OPENS, LOG_RATE, VARIANCE, FIRST_TRAIT = range(4)
SUGGESTED = "suggested"  # It is no lesson. It keeps a model's merit out of angles and slots.
_FEWEST_HITS = 5  # Of the arms with one image. With fewer, a log rate is mostly its correction.


class StoredArms(NamedTuple):
    """One test's arms that can be compared."""

    numbers: bytes  # [arms, FIRST_TRAIT and the traits], in little-endian float32.
    labels: str  # For each arm, a JSON list of its angle and slot. Empty if none is known.


def arms_of(test: pb.TestReport) -> StoredArms | None:
    if test.sample_ratio_alarm:
        return None
    by_image = defaultdict[str, list[pb.ArmReport]](list)
    for arm in test.arms:
        if arm.compared_impressions and arm.headline:
            by_image[arm.image if test.differs_in_image else ""].append(arm)
    rows, labels = [], list[list[str]]()
    for arms in by_image.values():
        impressions, hits = effective_counts(test, arms)
        if len({fold(each.headline) for each in arms}) < 2 or hits.sum() < _FEWEST_HITS:
            continue
        for at, (rate, variance) in enumerate(zip(*log_rates(impressions, hits), strict=True)):
            rows.append([at == 0, rate, variance, *traits_of(arms[at].headline)])
        labels += map(_labels_of, arms)
    if not rows:
        return None
    return StoredArms(np.array(rows, "<f4").tobytes(), json.dumps(labels) if any(labels) else "")


def traits_of(headline: str) -> list[float]:
    """In the order of TRAITS."""
    words = words_in(headline)
    return [
        any(each.is_figure for each in words),
        bool(QUOTE.search(headline)),
        any(mark in headline for mark in "?？؟"),
        _has_a_name(words),
        length_of(headline) / 10,
    ]


def _has_a_name(words: list[Word]) -> bool:
    """A capital within a sentence shows one. English also has title case, which needs a lexicon."""
    from headsmith_shared.text.lexicon import language_of  # Only an analysis needs it.

    english = language_of("en")
    if 2 * sum(english.is_common(each.key) for each in words) < len(words):
        return any(each.is_capitalised for each in words[1:])
    is_title_case = all(e.is_capitalised for e in words if len(e.key) > 4 and not e.is_figure)
    for at, word in enumerate(words):
        if not word.is_capitalised or len(word.key) < 2 or word.key in english.function_words:
            continue
        if english.is_name(word.key) or (at > 0 and not is_title_case):
            return True
    return False


def _labels_of(arm: pb.ArmReport) -> list[str]:
    labels = [SUGGESTED] if arm.slot else []
    if arm.angle not in ("", "news"):
        labels.append(f"angle:{arm.angle}")
    if arm.slot not in ("", MAIN_SLOT):
        labels.append(f"slot:{arm.slot}")
    return labels
