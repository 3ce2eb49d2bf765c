"""One regression of log rates on all the traits, within each test and image.

An arm counts by the inverse of its noise plus that of what no trait explains. The errors are
clustered by test, so they hold however much tests differ.
"""

import json
from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from headsmith.v1 import evaluator_pb2 as pb
from headsmith_evaluator.lessons.traits import (
    FIRST_TRAIT,
    LOG_RATE,
    OPENS,
    SUGGESTED,
    TRAITS,
    VARIANCE,
    StoredArms,
)
from headsmith_evaluator.stats.estimate import Floats
from headsmith_evaluator.stats.lifts import as_lift

FEWEST_TESTS = 10
_UNEXPLAINED = 0.2**2  # The variance between the log rates of headlines whose traits are alike.
_PRIOR = 0.15**2  # That of a trait's effect, which is shrunk toward 0.
# The share of reports that may show one, which Bonferroni divides. It is half of the 5% that is
# promised, since real rates have heavier tails than the t distribution.
_FALSE_LESSONS = 0.025
_MOST_LABELS = 16
_Places = NDArray[np.intp]


def lessons_of(tests: Sequence[StoredArms]) -> pb.GetLessonsResponse:
    response = pb.GetLessonsResponse(tests=len(tests))
    if not tests:
        return response
    width = FIRST_TRAIT + len(TRAITS)
    arms = np.frombuffer(b"".join(e.numbers for e in tests), "<f4").reshape(-1, width).astype(float)
    firsts = np.cumsum([0, *(len(each.numbers) // (4 * width) for each in tests[:-1])])
    labels, marks = _labelled(tests, firsts, len(arms))
    weights = 1 / (arms[:, VARIANCE] + _UNEXPLAINED)
    both = np.column_stack([arms[:, LOG_RATE], arms[:, FIRST_TRAIT:], marks])
    rates, traits = np.hsplit(_centred(both, weights, arms[:, OPENS] == 1), [1])
    varying = (np.add.reduceat(np.abs(traits), firsts) > 1e-6).sum(axis=0)
    effects, variances = _regression(traits, rates[:, 0], weights, firsts)

    names = [*TRAITS, *labels]
    asked = [at for at, name in enumerate(names) if name != SUGGESTED]
    answered = [at for at in asked if varying[at] >= FEWEST_TESTS]
    for at in asked:
        lesson = response.lessons.add(trait=names[at], tests=int(varying[at]))
        if at in answered:
            quantile = stdtrit(varying[at] - 1, 1 - _FALSE_LESSONS / 2 / len(answered))
            margin = quantile * np.sqrt(variances[at])
            lesson.lift.CopyFrom(as_lift(effects[at], margin).message())
            lesson.clear = bool(abs(effects[at]) > margin)
    return response


def _labelled(tests: Sequence[StoredArms], firsts: _Places, arms: int) -> tuple[list[str], Floats]:
    """The commonest labels, and which arms have each, as [arms, labels]."""
    rows, parsed = defaultdict[str, list[int]](list), dict[str, list[list[str]]]()
    for first, test in zip(firsts.tolist(), tests, strict=True):
        if test.labels:
            if test.labels not in parsed:
                parsed[test.labels] = json.loads(test.labels)
            for at, labels in enumerate(parsed[test.labels], first):
                for label in labels:
                    rows[label].append(at)
    counts = Counter({label: len(each) for label, each in rows.items()})
    names = sorted(label for label, _ in counts.most_common(_MOST_LABELS))
    marks = np.zeros((arms, len(names)))
    for at, name in enumerate(names):
        marks[rows[name], at] = 1
    return names, marks


def _centred(values: Floats, weights: Floats, opens: NDArray[np.bool]) -> Floats:
    """Less the weighted mean of the arms that share a test and an image."""
    starts = np.flatnonzero(opens)
    sums = np.add.reduceat(values * weights[:, None], starts)
    means = sums / np.add.reduceat(weights, starts)[:, None]
    return np.asarray(values - means[np.cumsum(opens) - 1])


def _regression(
    traits: Floats, rates: Floats, weights: Floats, firsts: _Places
) -> tuple[Floats, Floats]:
    """Each effect and its variance, which is the larger of the model's and the clustered one."""
    weighted = traits * weights[:, None]
    covariance = np.linalg.inv(weighted.T @ traits + np.eye(traits.shape[1]) / _PRIOR)
    effects = covariance @ weighted.T @ rates
    by_test = np.add.reduceat(weighted * (rates - traits @ effects)[:, None], firsts)
    clustered = ((by_test @ covariance) ** 2).sum(axis=0)
    return effects, np.maximum(clustered, covariance.diagonal())
