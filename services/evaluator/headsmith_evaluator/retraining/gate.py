"""Whether a challenger may replace the current model. docs/retraining.md gives the reasons."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Literal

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

Finding = Literal["better", "worse", "too few to tell"]

MIN_ARTICLES = 20  # With fewer, a bootstrap's interval is too narrow.
_MIN_BRAND_ARTICLES = 5
_SEVERE_LOSS = 3  # A loss of this many margins fails, even if its interval includes zero.
_SUGGESTIONS_MARGIN = 0.5
_PICKS_MARGIN = 5
# These two are what blind labels count as no loss of quality.
_GOOD_MARGIN, _DOUBT_MARGIN = 5, 1
# Points. A round has too few articles to prove a rise of three or four in untrue suggestions, so a
# rise of more than this is refused even if it may be chance.
_MOST_UNTRUE_RISE = 1
# Only a gain in what editors are offered makes a model better. Nearly all training makes the
# published headline likelier. And the passed-over headline of a pair is the current model's own, so
# any model that merely differs from it predicts more picks.
AIMS = ("taken", "rougeL", "as_written")
_AGAINST_PUBLISHED = ("rougeL", "as_written", "best_rougeL")
_OWN_MEASURES = {
    "as_written": "ROUGE-L as written, first",
    "unsupported": "Unsupported suggestions, %",
    "warned": "Suggestions with a warning, %",
    "picks": "Picks predicted, %",
    "taken": "First suggestion taken, %",
    "good": "Publishable by the grader, %",
    "doubt": "Grader's doubt of the first, %",
}
# Stored verdicts may have a check of the likelihood.
_LABELS = _OWN_MEASURES | {"likelihood": "Published headline's log-probability, per 10 words"}


class Check(BaseModel):
    """The result of comparing the challenger with the current model on one measure."""

    measure: str
    brand: str | None  # None for all brands together.
    articles: int
    current: float | None = None
    challenger: float | None = None
    difference: Estimate = Estimate(undefined="too few articles")
    margin: float
    passed: bool | None = None  # None if it was not judged, which holds nothing back.
    # If true, the first-sentence baseline stands in for the current model.
    against_first_sentence: bool = False
    finding: Finding | Literal["no worse", "no clear loss", "tolerated loss"] | None = None
    articles_needed: int | None = None  # About how many would settle it, or show its gain.

    @property
    def name(self) -> str:
        name = _LABELS.get(self.measure) or label(self.measure)
        return f"{name}, against the first sentence" if self.against_first_sentence else name

    @property
    def result(self) -> str:
        """The first release's checks have no finding."""
        return (
            self.finding or {True: "passed", False: "FAILED", None: "too few to tell"}[self.passed]
        )

    def __str__(self) -> str:
        what = self.name + (f", for {self.brand}" if self.brand else "")
        if self.difference.value is None:
            return f"{what}: only {self.articles} articles to tell by"
        margin = f", with a margin of {self.margin:g}" if self.measure != "likelihood" else ""
        return f"{what}: {self.difference.text(signed=True)} on {self.articles:,} articles{margin}"


@dataclass(frozen=True)
class Decision:
    """What the checks add up to. Only a model that is better passes."""

    finding: Finding
    reasons: list[str]
    articles_needed: int | None = None  # To test on, in all. None if no number would do.


@dataclass(frozen=True)
class _Rule:
    """How much worse the challenger may be on one measure."""

    measure: str
    margin: float
    sign: int = 1  # -1 if less is better.
    # It must prove that it loses less than this many margins, and its estimate must be within one.
    # With 0, it fails only on evidence of a loss.
    must_prove: int = 0
    # If true, any significant loss fails, since small ones would add up from round to round.
    is_strict: bool = False
    # If true, a single brand's significant loss fails too, and no margin excuses a high estimate.
    is_of_truth: bool = False

    def check(self, pairs: Floats, brand: str | None) -> Check:
        """`pairs` is [articles, 2]: the current model's values and the challenger's."""
        pairs = pairs[~np.isnan(pairs).any(1)]
        check = Check(measure=self.measure, brand=brand, articles=len(pairs), margin=self.margin)
        must_prove = 0 if brand else self.must_prove  # A brand seldom has the articles for that.
        if len(pairs) < (_MIN_BRAND_ARTICLES if brand else MIN_ARTICLES):
            check.finding, check.passed = "too few to tell", False if must_prove else None
            check.articles_needed = MIN_ARTICLES if must_prove else None
            return check
        check.current, check.challenger = pairs.mean(0).tolist()
        [check.difference] = means(np.diff(pairs), "")
        gap = check.difference.message()
        worst, gain, best = sorted(self.sign * each for each in (gap.low, gap.value, gap.high))

        def needed(distance: float) -> int | None:
            """An interval narrows with the square root of the articles."""
            ratio = (best - worst) / 2 / distance if distance > 0 else None
            return None if ratio is None else max(len(pairs) + 1, math.ceil(len(pairs) * ratio**2))

        is_strict = self.is_of_truth or (self.is_strict and not brand)
        most_lost = min(self.margin, _MOST_UNTRUE_RISE) if self.is_of_truth else self.margin
        is_severe = len(pairs) >= MIN_ARTICLES and gain < -_SEVERE_LOSS * self.margin
        is_loss = best < 0 and (is_strict or gain < -self.margin)
        if is_severe or is_loss:
            check.finding = "worse"
        elif worst > 0:
            check.finding = "better"
        elif must_prove and (gain < -most_lost or worst < -must_prove * self.margin):
            check.finding = "too few to tell"
            to_settle = -gain if gain < -most_lost else gain + must_prove * self.margin
            check.articles_needed = needed(to_settle)
        elif best < 0:
            check.finding = "tolerated loss"
        else:
            check.finding = "no worse" if worst >= -self.margin else "no clear loss"
            check.articles_needed = needed(gain) if self.measure in AIMS else None
        check.passed = check.finding not in ("worse", "too few to tell")
        return check


def gate(
    current: System,
    challenger: System,
    articles: list[Article],
    suggested_keys: Collection[str],
    margins: Margins,
    brands: Collection[str] = (),
) -> list[Check]:
    """Compare the challenger with the current model, overall and for each brand.

    `suggested_keys` has the `key_of` each article whose published headline was a suggestion.
    Each of `brands`, which the model would serve, is named even if it has no article here.
    """
    articles = [each for each in articles if key_of(each) not in current.failures]
    refused = dict.fromkeys(challenger.failures, Prediction(suggestions=[]))
    challenger = replace(challenger, predictions=challenger.predictions | refused)
    values = np.stack([_measure(each, articles) for each in (current, challenger)], axis=-1)
    names = (*MEASURES, *_OWN_MEASURES)
    pairs = {name: values[:, at] for at, name in enumerate(names)}  # [articles, 2]

    # Do not score against headlines that the current model suggested, if enough others remain. It
    # would score 100 on them, which no challenger could equal.
    is_suggested = np.array([key_of(each) in suggested_keys for each in articles], bool)
    # Nor is that needed where the picks themselves can be compared.
    has_picks = np.isfinite(pairs["taken"]).all(1).sum() >= MIN_ARTICLES
    if has_picks or (~is_suggested).sum() >= MIN_ARTICLES:
        for name in _AGAINST_PUBLISHED:
            pairs[name][is_suggested] = np.nan

    taken = _Rule("taken", _PICKS_MARGIN, is_strict=True)
    # If editors clearly take more, their few own headlines need not rule out a loss as well.
    proof = 0 if has_picks and taken.check(pairs["taken"], None).finding == "better" else 1
    first = _Rule("rougeL", margins.rouge_margin, must_prove=proof, is_strict=True)
    as_written = _Rule("as_written", margins.rouge_margin)
    best = _Rule("best_rougeL", margins.rouge_margin, must_prove=2 * proof)
    count = _Rule("suggestions", _SUGGESTIONS_MARGIN, must_prove=1)
    truth = [
        _Rule("warned", margins.warning_margin, -1, must_prove=1, is_of_truth=True),
        # One suggestion an article gives an interval about twice as wide as all of them do.
        _Rule("flagged", margins.warning_margin, -1, must_prove=2, is_of_truth=True),
    ]
    if np.isfinite(pairs["unsupported"]).any():  # A verifier answered.
        truth.insert(0, replace(truth[0], measure="unsupported"))
    agreement = [taken, first] if has_picks else [first]
    rules = [*agreement, as_written, best, *truth, count]
    optional = (
        _Rule("good", _GOOD_MARGIN),
        _Rule("doubt", _DOUBT_MARGIN, -1),
        _Rule("picks", _PICKS_MARGIN),
    )
    rules += [each for each in optional if np.isfinite(pairs[each.measure]).any()]
    checks = [rule.check(pairs[rule.measure], None) for rule in rules]

    tested = positions_by_brand(each.brand for each in articles)
    for brand, rows in tested.items():
        if len(tested) == 1:  # Its checks would be the overall ones again.
            break
        own = [rule.check(pairs[rule.measure][rows], brand) for rule in (*agreement, *truth, count)]
        suggested = [articles[at] for at in rows if is_suggested[at]]
        if (
            not has_picks
            and own[0].articles < MIN_ARTICLES
            and len(suggested) >= _MIN_BRAND_ARTICLES
        ):
            own.append(_against_first_sentence(first, challenger, suggested, brand))
        checks += own
    known = set(map(str.casefold, tested))
    missing = (each for each in positions_by_brand(brands) if each.casefold() not in known)
    return checks + [first.check(np.empty((0, 2)), each) for each in missing]


def decide(checks: list[Check]) -> Decision:
    if worse := [each for each in checks if each.finding == "worse"]:
        return Decision("worse", list(map(str, worse)))
    if unsettled := [each for each in checks if each.passed is False]:
        needs = [_in_all(each, checks) for each in unsettled]
        most = None if None in needs else max(filter(None, needs))
        return Decision("too few to tell", list(map(str, unsettled)), most)
    overall = [each for each in checks if not each.brand]
    aims = [each for each in overall if each.measure in AIMS and each.articles]
    if any(each.finding == "better" for each in aims):
        return Decision("better", list(map(str, overall)))
    fewest = min(filter(None, (_in_all(each, checks) for each in aims)), default=None)
    return Decision("too few to tell", [f"no clear gain in {each}" for each in aims], fewest)


def _in_all(check: Check, checks: list[Check]) -> int | None:
    """The articles that a check needs, with those that its measure does not apply to."""
    if not (check.articles_needed and check.articles):
        return check.articles_needed
    return math.ceil(check.articles_needed * max(e.articles for e in checks) / check.articles)


def _measure(system: System, articles: list[Article]) -> Floats:
    """[articles, MEASURES and then the gate's own], with NaN where a measure does not apply."""
    own = []
    for article in articles:
        prediction = system.predictions[key_of(article)]
        offered = prediction.suggestions
        as_written = rouge_l(
            _as_written(system.first_suggestion(article)), _as_written(article.title)
        )
        unsupported = [each.unsupported for each in offered if each.unsupported is not None]
        warned = [bool(each.warnings) for each in offered if each.warnings is not None]
        good = [each.good for each in offered if each.good is not None]
        doubt = 100 * (1 - (offered[0].support or 0)) if good else None
        truth = [_percent(unsupported), _percent(warned)]
        picks = [prediction.picks_predicted, prediction.first_taken]
        own.append([as_written, *truth, *picks, _percent(good), doubt])
    usual = measure(system, articles).reshape(len(articles), len(MEASURES))
    return np.hstack([usual, np.array(own, float).reshape(len(articles), len(_OWN_MEASURES))])


def _as_written(headline: str) -> list[str]:
    """Its words with their capitals and punctuation, which an editor would have to correct."""
    return headline.split()


def _percent(marks: Sequence[float]) -> float | None:
    return 100 * sum(marks) / len(marks) if marks else None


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
