"""Everything that is measured of one article's suggestions."""

from itertools import combinations

import numpy as np

from headsmith_evaluator.scoring.articles import key_of
from headsmith_evaluator.scoring.overlap import METRICS, overlap, rouge_n
from headsmith_evaluator.scoring.predictions import Prediction, System
from headsmith_evaluator.stats.estimate import Floats
from headsmith_shared.text.article import Article
from headsmith_shared.text.words import NEAR_COPY, length_of, overlap_of, words_of

# A score's prefix says whether it is of the first suggestion, the best one or their mean.
VIEWS = {"": "first", "best_": "best", "mean_": "mean"}
SCORES = [prefix + metric for prefix in VIEWS for metric in METRICS]
TRAITS = {
    "suggestions": "Suggestions",
    "diversity": "Diversity",
    "distinct": "No near-copies, %",
    "flagged": "First has a warning, %",
    "words": "Words",
    "characters": "Characters",
    "seconds": "Seconds",
}
MEASURES = [*SCORES, *TRAITS]


def label(measure: str) -> str:
    view, _, metric = measure.rpartition("_")
    return TRAITS.get(measure) or f"{METRICS[metric]}, {view or 'first'}"


def measure(system: System, articles: list[Article]) -> Floats:
    """An array of [articles, MEASURES], with NaN where a measure does not apply.

    An article without any suggestion scores 0.
    """
    return np.array([_row(system.predictions[key_of(each)], each.title) for each in articles])


def lengths(headline: str) -> tuple[int, int]:
    """The headline's length in words, and in characters as a reader counts them."""
    return len(words_of(headline)), length_of(headline)


def _row(prediction: Prediction, published: str) -> list[float]:
    texts = prediction.texts
    scores = np.array([overlap(text, published) for text in texts or [""]])
    pairs = list(combinations(map(words_of, texts), 2))
    differences = [100 - rouge_n(a, b, 1) for a, b in pairs]
    warnings = prediction.suggestions[0].warnings if texts else None
    return [
        *scores[0],
        *scores.max(0),
        *scores.mean(0),
        len(texts),
        float(np.mean(differences)) if differences else np.nan,
        100 * all(overlap_of(a, b) <= NEAR_COPY for a, b in pairs) if pairs else np.nan,
        np.nan if warnings is None else 100 * bool(warnings),
        *(np.mean(list(map(lengths, texts)), axis=0) if texts else [np.nan] * 2),
        np.nan if prediction.seconds is None else prediction.seconds,
    ]
