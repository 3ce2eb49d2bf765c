"""Whether a challenger may replace the current model. docs/retraining.md gives the reasons."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np
from pydantic import BaseModel

from headsmith_evaluator.options import Margins
from headsmith_evaluator.scoring.articles import key_of, positions_by_brand
from headsmith_evaluator.scoring.measures import MEASURES, label, measure
from headsmith_evaluator.scoring.overlap import rouge_l
from headsmith_evaluator.scoring.predictions import Prediction, System, first_sentences
from headsmith_evaluator.stats.bootstrap import means
from headsmith_evaluator.stats.estimate import Estimate, Floats
from headsmith_shared.text.article import Article
from headsmith_shared.text.words import words_of

MIN_ARTICLES = 20  # With fewer, a bootstrap's interval is too narrow.
_MIN_BRAND_ARTICLES = 5
_SEVERE_LOSS = 3  # A brand that loses this many margins fails, even if its interval includes zero.
_SUGGESTIONS_MARGIN = 0.5
_SCORES = ("rougeL", "best_rougeL")


class Check(BaseModel):
    """The result of comparing the challenger with the current model on one measure."""

    measure: str
    brand: str | None  # None for all brands together.
    articles: int
    current: float | None = None
    challenger: float | None = None
    difference: Estimate = Estimate(undefined="too few articles")
    margin: float
    passed: bool | None = None  # None for a brand that has too few articles to tell.
    # If true, the first-sentence baseline stands in for the current model.
    against_first_sentence: bool = False

    @property
    def name(self) -> str:
        return label(self.measure) + ", against the first sentence" * self.against_first_sentence

    def __str__(self) -> str:
        what = self.name + (f", for {self.brand}" if self.brand else "")
        if self.difference.value is None:
            return f"{what}: only {self.articles} articles to tell by"
        change = self.difference.text(signed=True)
        return f"{what}: {change} on {self.articles:,} articles, with a margin of {self.margin:g}"


@dataclass(frozen=True)
class _Rule:
    """A non-inferiority test: how much worse the challenger may be on one measure."""

    measure: str
    margin: float
    sign: int = 1  # -1 if less is better.
    # If true, any significant loss fails, since small ones would add up from round to round.
    is_strict: bool = False

    def check(self, pairs: Floats, brand: str | None) -> Check:
        """`pairs` is [articles, 2]: the current model's values and the challenger's."""
        pairs = pairs[~np.isnan(pairs).any(1)]
        check = Check(measure=self.measure, brand=brand, articles=len(pairs), margin=self.margin)
        if len(pairs) < (_MIN_BRAND_ARTICLES if brand else MIN_ARTICLES):
            check.passed = None if brand else False
            return check
        check.current, check.challenger = pairs.mean(0).tolist()
        [check.difference] = means(np.diff(pairs), "")
        gap = check.difference.message()
        worst, gain, best = sorted(self.sign * each for each in (gap.low, gap.value, gap.high))
        if not brand:
            check.passed = worst >= -self.margin and not (self.is_strict and best < 0)
        else:
            # A brand seldom has enough articles to prove non-inferiority, so it fails only on
            # evidence of a loss.
            is_severe = len(pairs) >= MIN_ARTICLES and gain < -_SEVERE_LOSS * self.margin
            check.passed = not (is_severe or (gain < -self.margin and best < 0))
        return check


def gate(
    current: System,
    challenger: System,
    articles: list[Article],
    suggested_ids: Collection[str],
    margins: Margins,
) -> list[Check]:
    """Compare the challenger with the current model, overall and for each brand.

    `suggested_ids` are the ids of the articles whose published headline came from a suggestion.
    """
    articles = [each for each in articles if key_of(each) not in current.failures]
    refused = dict.fromkeys(challenger.failures, Prediction(suggestions=[]))
    challenger = replace(challenger, predictions=challenger.predictions | refused)
    values = np.stack([measure(each, articles) for each in (current, challenger)], axis=-1)
    values = values.reshape(len(articles), len(MEASURES), 2)
    pairs = {name: values[:, at] for at, name in enumerate(MEASURES)}  # Each is [articles, 2].

    # Do not score against headlines that the current model suggested, if enough others remain. It
    # would score 100 on them, which no challenger could equal.
    is_suggested = np.array([each.id in suggested_ids for each in articles], bool)
    if (~is_suggested).sum() >= MIN_ARTICLES:
        for name in _SCORES:
            pairs[name][is_suggested] = np.nan

    first = _Rule("rougeL", margins.rouge_margin, is_strict=True)
    best = _Rule("best_rougeL", margins.rouge_margin)
    warnings = _Rule("flagged", margins.warning_margin, -1)
    count = _Rule("suggestions", _SUGGESTIONS_MARGIN)
    checks = [rule.check(pairs[rule.measure], None) for rule in (first, best, warnings, count)]
    brands = positions_by_brand(each.brand for each in articles)
    for brand, rows in brands.items() if len(brands) > 1 else ():
        own = [rule.check(pairs[rule.measure][rows], brand) for rule in (first, warnings, count)]
        suggested = [articles[at] for at in rows if is_suggested[at]]
        if own[0].articles < MIN_ARTICLES and len(suggested) >= _MIN_BRAND_ARTICLES:
            own.append(_against_first_sentence(first, challenger, suggested, brand))
        checks += own
    return checks


def _against_first_sentence(
    rule: _Rule, challenger: System, articles: list[Article], brand: str
) -> Check:
    """Check the challenger's ROUGE-L against the first-sentence baseline's.

    This covers a brand whose editors mostly publish suggestions, which leaves too few independent
    headlines for a comparison with the current model.
    """
    scores = [
        [rouge_l(words_of(system.first_suggestion(a)), words_of(a.title)) for a in articles]
        for system in (first_sentences(articles), challenger)
    ]
    check = rule.check(np.stack(scores, axis=-1), brand)
    return check.model_copy(update={"against_first_sentence": True})
