"""Whether a desk writes its headlines in sentence case or in title case."""

from collections import Counter
from collections.abc import Iterable

from headsmith.v1 import evaluator_pb2 as pb
from headsmith_shared.model_store.taste import LetterCase
from headsmith_shared.text.lexicon import language_of
from headsmith_shared.text.word_spans import words_in

_FEWEST_HEADLINES = 10
_USUAL_SHARE = 0.9
_SHORTEST_WORD = 4  # Letters. Title case may leave a shorter one without a capital.


def letter_case_of(feedback: pb.Feedback) -> LetterCase:
    """That of the published headline. It is "any" if too few of its words tell."""
    if not (feedback.headline and feedback.pool.language):
        return "any"
    language = language_of(feedback.pool.language)
    words = [each for each in words_in(feedback.headline)[1:] if len(each.key) >= _SHORTEST_WORD]
    capitals = [each.is_capitalised for each in words if language.can_be_lower_case(each.key)]
    if len(capitals) < 2:
        return "any"
    return "title" if all(capitals) else "sentence"


def usual_case(cases: Iterable[LetterCase]) -> LetterCase:
    counts = Counter(each for each in cases if each != "any")
    for case, count in counts.items():
        if count >= max(_FEWEST_HEADLINES, _USUAL_SHARE * counts.total()):
            return case
    return "any"
