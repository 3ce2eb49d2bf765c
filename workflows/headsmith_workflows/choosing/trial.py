"""What the gate is shown of a taste: each new article, under a taste learnt from those before it.

A fit takes a moment, so it is repeated as the articles go by. Three quarters of them are then
tested, and each is later than all that its taste has learnt from.
"""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from headsmith.v1 import evaluator_pb2 as pb
from headsmith_evaluator.scoring.predictions import Headline, Prediction
from headsmith_generator.choosing.pools import favourite, in_case, order_for
from headsmith_shared.model_store.taste import LetterCase, Taste
from headsmith_workflows.choosing.cases import Case
from headsmith_workflows.choosing.choices import Choice, among, choices_of, shown_entries
from headsmith_workflows.choosing.fit import Fit, fit
from headsmith_workflows.choosing.letter_case import letter_case_of, usual_case

_FITS = 12
_UNTESTED = 0.25  # Of the new articles, the earliest, unless there are as many older ones.


class Compared(NamedTuple):
    """One test article, with what each side would have offered."""

    case: Case
    current: Prediction
    challenger: Prediction


class Learner:
    """Gathers what cases teach, and gives the taste of those so far."""

    def __init__(self, start: Taste, *, only_the_case: bool = False) -> None:
        """With `only_the_case`, the weights stay those of `start`."""
        self._start, self._only_the_case = start, only_the_case
        self._choices: list[Choice] = []
        self._letter_cases: list[LetterCase] = []

    def add(self, cases: Iterable[Case]) -> None:
        for each in cases:
            self._choices += choices_of(each.feedback)
            self._letter_cases.append(letter_case_of(each.feedback))

    def result(self) -> tuple[Taste, Fit]:
        fitted = fit(self._choices)
        weights = self._start.weights if self._only_the_case else fitted.in_points
        case = usual_case(self._letter_cases)
        if case == "any":  # The gate could not see the loss, since later pools are in that case.
            case = self._start.case
        return self._start.model_copy(update={"weights": weights, "case": case}), fitted


def tested_of(new: int, older: int, most: int) -> int:
    return min(most, new - max(0, round(_UNTESTED * new) - older))


def trial(cases: list[Case], current: Taste, learner: Learner, most: int) -> list[Compared]:
    """Teach the learner all the cases, and test it on the new ones, which are in order of time."""
    new = [each for each in cases if each.is_new and each.has_pool]
    older = [each for each in cases if not (each.is_new and each.has_pool)]
    untested = len(new) - tested_of(len(new), len(older), most)
    learner.add([*older, *new[:untested]])
    compared, step = [], max(1, len(new) // _FITS)
    for start in range(untested, len(new), step):
        (challenger, editors), block = learner.result(), new[start : start + step]
        for case in block:
            sides = (_prediction(each, case.feedback, editors) for each in (current, challenger))
            compared.append(Compared(case, *sides))
        learner.add(block)
    return compared


def _prediction(taste: Taste, feedback: pb.Feedback, editors: Fit) -> Prediction:
    pool, suggestions = feedback.pool, []
    for entry in (pool.entries[at] for at in order_for(taste.weights, pool)):
        warnings = ["warned of"] if entry.is_warned_of else []
        headline = Headline(text=in_case(entry, taste.case), warnings=warnings)
        if pool.grader_version:
            headline.support, headline.good = entry.support, entry.good
            headline.unsupported = entry.is_warned_of
        suggestions.append(headline)
    taken = _first_taken(taste.weights, feedback, editors)
    return Prediction(suggestions=suggestions, first_taken=taken)


def _first_taken(weights: Mapping[str, float], feedback: pb.Feedback, editors: Fit) -> float | None:
    """Whether the editor took its favourite of those shown, plus what the top place would add.

    This is a doubly robust estimate: the fit supplies only that correction.
    """
    if not (shown := shown_entries(feedback)):
        return None
    pool = feedback.pool
    first = favourite(weights, pool, shown)
    on_top = [first, *(at for at in shown if at != first)]
    as_shown = editors.chances(among(pool, shown))[shown.index(first)]
    gain = editors.chances(among(pool, on_top))[0] - as_shown
    return float(100 * ((pool.entries[first].text == feedback.taken) + gain))
