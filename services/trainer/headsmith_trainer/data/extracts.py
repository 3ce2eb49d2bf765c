"""What a pointer model learns to write: the part of a sentence that is most like the headline."""

from collections.abc import Iterator
from itertools import combinations

from rapidfuzz.distance import Prefix

from headsmith_shared.text.sentences import sentences_of
from headsmith_shared.text.words import words_of

Span = tuple[int, int]  # Of a sentence's words, with the end exclusive.

# An extract gains 1 for each word of the headline that it has, and pays these. With lower costs
# for gaps and cuts, ROUGE rises a little and far more headlines are ungrammatical.
_WORD_COST = 0.15
_GAP_COST = 0.5
_CUT_COST = 0.35  # For starting or ending where the sentence has no punctuation.
_LATER_COST = 0.1  # For each sentence before its own.
_LEAST_WORDS, _MOST_WORDS, _MOST_CHARACTERS = 4, 16, 100
_LEAST_RECALL = 0.5  # An extract with less of the headline is mostly a stray phrase.
_STEM_LETTERS = 4


def extract(text: str, headline: str) -> str:
    """The best span, or two spans, of one sentence. Empty if none has enough of the headline."""
    wanted, sentences = words_of(headline), sentences_of(text)
    candidates = (
        (score - _LATER_COST * at, found, words)
        for at, sentence in enumerate(sentences)
        for score, found, words in _candidates(sentence.split(), wanted)
    )
    _, found, words = max(candidates, default=(0, 0, ""))
    return words if found >= _LEAST_RECALL * len(wanted) else ""


def _candidates(words: list[str], wanted: list[str]) -> Iterator[tuple[float, float, str]]:
    """Each extract's score, the number of the headline's words in it, and its text."""
    matches = [
        [max((_likeness(part, each) for part in parts), default=0) for each in wanted]
        for parts in map(words_of, words)
    ]
    is_break = [True, *(not word[-1].isalnum() for word in words[:-1]), True]
    found: dict[Span, list[float]] = {}  # How well each span matches each word of the headline.
    for start in (at for at in range(len(words)) if is_break[at] or any(matches[at])):
        best = [0.0] * len(wanted)
        for end in range(start + 1, min(start + _MOST_WORDS, len(words)) + 1):
            best = list(map(max, best, matches[end - 1]))
            if any(best) and (is_break[end] or any(matches[end - 1])):
                found[start, end] = best

    pairs = ((one, other) for one, other in combinations(found, 2) if one[1] < other[0])
    for spans in (*((each,) for each in found), *pairs):
        kept = [word for start, end in spans for word in words[start:end]]
        if len(kept) >= _LEAST_WORDS and len(text := " ".join(kept)) <= _MOST_CHARACTERS:
            gain = sum(map(max, found[spans[0]], found[spans[-1]]))
            cuts = (not is_break[spans[0][0]]) + (not is_break[spans[-1][1]])
            cost = _WORD_COST * len(kept) + _GAP_COST * (len(spans) - 1) + _CUT_COST * cuts
            yield gain - cost, gain, text


def _likeness(one: str, other: str) -> float:
    """Two inflections of a word are alike as far as they share their start."""
    shared, longer = Prefix.similarity(one, other), max(len(one), len(other))
    has_same_stem = shared == longer or shared >= max(_STEM_LETTERS, longer / 2)
    return shared / longer if has_same_stem else 0
