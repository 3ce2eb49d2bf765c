"""The whole article, indexed so that headlines can be compared with it."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from itertools import pairwise

from headsmith_generator.analysis.language import language_of
from headsmith_generator.analysis.numbers import numbers_in
from headsmith_generator.analysis.quantities import Number, NumberIndex
from headsmith_generator.analysis.words import Word, words_in
from headsmith_generator.worker_pool import stop_if_abandoned
from headsmith_shared.text.dateline import dateline_in
from headsmith_shared.text.language import language_given
from headsmith_shared.text.sentences import sentences_of

_LONGEST_ACRONYM = 7


class ArticleIndex:
    """An article's cleaned text, with the sentences in which each word and number stands."""

    def __init__(self, text: str, expected: Collection[str] = ()) -> None:
        """A short text is taken to be in an `expected` language, unless it clearly is not."""
        self.text, self.language = text, language_of(language_given(text, expected))
        self.sentences, self.words = list[str](), list[list[Word]]()
        for paragraph in text.splitlines():
            for sentence in sentences_of(paragraph, self.language.code):
                stop_if_abandoned()
                self.sentences.append(sentence)
                self.words.append(words_in(sentence))
        by_key = defaultdict[str, set[int]](set)
        numbers: list[tuple[int, Number]] = []  # Each with its sentence.
        for at, (sentence, words) in enumerate(zip(self.sentences, self.words, strict=True)):
            stop_if_abandoned()
            for index, word in enumerate(words):
                by_key[word.key].add(at)
                if amount := self.language.amounts.get(word.key):
                    numbers.append((at, Number(index, index, (amount,))))
            numbers += [(at, each) for each in numbers_in(sentence, words, self.language)]
        self.by_key, self.numbers = dict(by_key), NumberIndex(numbers)
        self._by_form = defaultdict[str, set[int]](set)
        for key, sentences in by_key.items():
            for form in self.language.forms(key):
                self._by_form[form] |= sentences

    def sentences_having(self, key: str) -> set[int]:
        """The sentences that have the word, in any inflection."""
        return set().union(*(self._by_form.get(form, ()) for form in self.language.forms(key)))

    def sentences_having_phrase(self, keys: Sequence[str]) -> set[int]:
        sentences = set.intersection(*map(self.sentences_having, keys))
        return sentences if len(keys) == 1 else {at for at in sentences if self._has(at, keys)}

    def without_dateline(self, at: int) -> str:
        """A sentence, less the article's dateline if it opens with that."""
        return self.sentences[at].removeprefix(self._dateline) or self.sentences[at]

    @cached_property
    def _dateline(self) -> str:
        return self.text[slice(*dateline_in(self.text))]

    def same(self, one: str, other: str) -> bool:
        return not self.language.forms(one).isdisjoint(self.language.forms(other))

    @cached_property
    def is_cased(self) -> bool:
        """Whether the article has any capitals. Some archives are all in lower case."""
        return any(word.is_capitalised for words in self.words for word in words)

    @cached_property
    def capitalised(self) -> dict[str, set[int]]:
        """The sentences of each word that may be a name."""
        found = defaultdict[str, set[int]](set)
        for at, words in enumerate(self.words):
            for word in words:
                if word.is_capitalised or not self.is_cased:
                    found[word.key].add(at)
        return dict(found)

    @cached_property
    def acronyms(self) -> dict[str, set[int]]:
        """The acronyms that the article's names could have, with their sentences."""
        found = defaultdict[str, set[int]](set)
        for at, words in enumerate(self.words):
            for acronym, _, _ in initials_of(words, self.language.joiners):
                found[acronym].add(at)
        return dict(found)

    @cached_property
    def spellings(self) -> dict[str, Counter[str]]:
        """How the article capitalises each word and word pair, sentence openings aside."""
        found = defaultdict[str, Counter[str]](Counter)
        dateline = self.text[slice(*dateline_in(self.text))]
        for sentence, every in zip(self.sentences, self.words, strict=True):
            if sentence.isupper() or not self.is_cased:
                continue
            start = len(dateline) if sentence.startswith(dateline) else 0
            words = [word for word in every if word.start >= start]
            for word in words:
                if not (opens_clause(sentence, word) and word.text.istitle()):
                    found[word.key][word.text] += 1
            for one, other in pairwise(words):
                if sentence[one.end : other.start] == " ":
                    first = "" if opens_clause(sentence, one) and one.text.istitle() else one.text
                    found[f"{one.key} {other.key}"][f"{first} {other.text}"] += 1
        # A dateline gives its place in capitals, which the rest of the article may never correct.
        place = [word.text for word in words_in(dateline.partition("(")[0]) if word.text.isalpha()]
        for name in (*place, *map(" ".join, pairwise(place))):
            found.setdefault(name.casefold(), Counter([name.title()]))
        return dict(found)

    @cached_property
    def lone_names(self) -> set[str]:
        """The words that are capitalised within a sentence, with no capital on either side."""
        return {
            word.key
            for sentence, words in zip(self.sentences, self.words, strict=True)
            for at, word in enumerate(words)
            if sum(each.is_capitalised for each in words[max(0, at - 1) : at + 2])
            == word.is_capitalised
            == 1
            and not opens_clause(sentence, word)
        }

    @cached_property
    def pairs(self) -> set[str]:
        return {f"{one.key} {other.key}" for words in self.words for one, other in pairwise(words)}

    def _has(self, sentence: int, keys: Sequence[str]) -> bool:
        own = [word.key for word in self.words[sentence]]
        starts = range(len(own) - len(keys) + 1)
        return any(all(map(self.same, keys, own[at : at + len(keys)])) for at in starts)


def opens_clause(text: str, word: Word) -> bool:
    """Whether any word would get a capital here."""
    before = text[max(0, word.start - 6) : word.start]
    if before.endswith(tuple("\"'“‘«„(")) or not any(
        map(str.isalnum, text[max(0, word.start - 12) : word.start])
    ):
        return True
    return (
        before.rstrip().rstrip("\"'”’»").endswith(tuple(":?!–—|;"))
        or before.endswith(" - ")
        or (before.endswith(". ") and before[:-2].islower() and not {" ", "."} & {*before[-5:-2]})
    )


def initials_of(words: Sequence[Word], joiners: frozenset[str]) -> Iterator[tuple[str, int, int]]:
    """Each run of capitalised words, as an acronym with and without its "of", and its two ends."""
    for first, opening in enumerate(words):
        if not opening.is_capitalised:
            continue
        short = full = opening.key[0]
        for last, word in enumerate(words[first + 1 : first + _LONGEST_ACRONYM], first + 1):
            if not (word.is_capitalised or word.key in joiners):
                break
            full += word.key[0]
            if word.key not in joiners:
                short += word.key[0]
                yield from ((each, first, last) for each in {short, full})
