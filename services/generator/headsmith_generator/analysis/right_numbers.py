"""Where the article has the number that a headline should have given in place of a wrong one."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

from headsmith_generator.analysis.headline_match import HeadlineMatch
from headsmith_generator.analysis.quantities import Number
from headsmith_generator.analysis.readings import readings_of
from headsmith_shared.text.lexicon import Language
from headsmith_shared.text.word_spans import Word

_MOST_SENTENCES = 30  # Of those most like the headline.
_LONGEST_SENTENCE = 2000  # Characters. A longer one is a list or a table, and slow to read.
_WORDS_TO_THE_NOUN = 3  # As in "600 new parking spaces".
_COUNT = "count"


class Place(NamedTuple):
    """A number of the article."""

    sentence: int
    number: Number
    end: int  # In the sentence's characters.


def is_idiom(number: Number, words: Sequence[Word], language: Language) -> bool:
    """Words such as "one", "first" and "second" are seldom counts."""
    word = words[number.first]
    if word.is_figure or number.first != number.last:
        return False
    return number.values[0] in (0, 1) or word.key in language.not_numbers


class RightNumbers:
    """Finds them for one headline. It reads nothing until it is asked."""

    def __init__(self, match: HeadlineMatch) -> None:
        self._match, self._article = match, match.article

    def in_place_of(self, wrong: Number) -> Place | None:
        """A number of the same kind: of the same thing, or else in the likest sentence."""
        kind, counted = _kind_of(wrong), self._counted(wrong, self._match.words)
        best, best_fit = None, (False, -1.0)
        for place in self._spare_numbers:
            if _kind_of(place.number) != kind:
                continue
            words = self._article.words[place.sentence]
            is_same_thing = not counted.isdisjoint(self._counted(place.number, words))
            likeness = self._likeness[place.sentence]
            if not is_same_thing and is_idiom(place.number, words, self._match.language):
                continue
            if kind == _COUNT and not likeness:  # Any article has some count or other.
                continue
            if (is_same_thing, likeness) > best_fit:
                best, best_fit = place, (is_same_thing, likeness)
        return best

    def in_another_role(self, number: Number) -> Place:
        """The article's own use of a number that the headline has misread."""
        by_sentence = dict(self._article.numbers.backing(number))
        at = self.likest(by_sentence)
        return self._place(at, by_sentence[at])

    def likest(self, sentences: Iterable[int]) -> int:
        return max(sorted(sentences), key=lambda at: self._likeness[at])

    def _place(self, at: int, number: Number) -> Place:
        return Place(at, number, self._article.words[at][number.last].end)

    @cached_property
    def _likeness(self) -> dict[int, float]:
        """For each sentence, the weight of the headline's words that it has."""
        match, likeness = self._match, defaultdict[int, float](float)
        for word, sentences in zip(match.words, match.sentences_with, strict=True):
            if word.is_figure or match.language.is_content(word.key):
                weight = 1 if word.is_figure else match.language.weight(word.key)
                for at in sentences:
                    likeness[at] += weight
        return likeness

    @cached_property
    def _spare_numbers(self) -> list[Place]:
        """The numbers of the likest sentences, but for those that the headline has right."""
        article, taken = self._article, set[tuple[int, int]]()
        for number in self._match.numbers.values():
            taken.update((at, each.first) for at, each in article.numbers.backing(number))
        by_likeness = sorted(range(len(article.sentences)), key=lambda at: -self._likeness[at])
        places = []
        for at in by_likeness[:_MOST_SENTENCES]:
            if len(article.sentences[at]) > _LONGEST_SENTENCE:
                continue
            plain, others = readings_of(article.sentences[at], article.words[at], article.language)
            for number in (*plain, *others):
                if (at, number.first) not in taken:
                    places.append(self._place(at, number))
        return places

    def _counted(self, number: Number, words: Sequence[Word]) -> set[str]:
        """The forms of the words that say what it is a number of."""
        language, forms = self._match.language, set[str]()
        start = number.last + number.measure_words + 1
        for word in words[start : start + _WORDS_TO_THE_NOUN]:
            if not word.is_figure and language.is_content(word.key):
                forms |= language.forms(word.key)
        return forms


def _kind_of(number: Number) -> str:
    if number.unit:
        return "share" if number.unit in ("%", "points") else "money"
    if number.measure:
        return number.measure.kind
    if number.is_year:
        return "year"
    return "clock or code" if isinstance(number.values[0], str) else _COUNT
