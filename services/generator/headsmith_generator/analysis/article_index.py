"""The whole article, indexed so that headlines can be compared with it."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any
from weakref import WeakValueDictionary

from headsmith_generator.analysis.quantities import Number, NumberIndex
from headsmith_generator.analysis.readings import readings_of
from headsmith_generator.text_threads import stop_if_abandoned
from headsmith_shared.text.split_article import SplitArticle
from headsmith_shared.text.word_spans import Word, words_in

_LONGEST_ACRONYM = 7
# Shorter abbreviations are told by their length and their capital.
_LONG_ABBREVIATIONS = ("Admin. ", "Assoc. ", "Calif. ", "Comdr. ", "Messrs. ", "approx. ")
_NONE = frozenset[int]()


class ArticleIndex(SplitArticle):
    """An article's cleaned text, with the sentences in which each word and number stands."""

    def __init__(self, text: str, expected: Collection[str] = ()) -> None:
        super().__init__(text, expected, stop_if_abandoned)
        by_key, amounts = defaultdict[str, set[int]](set), self.language.amounts
        numbers: list[tuple[int, Number]] = []  # Each with its sentence.
        for at, keys in enumerate(self.keys):
            stop_if_abandoned()
            for index, key in enumerate(keys):
                by_key[key].add(at)
                if key in amounts:
                    numbers.append((at, Number(index, index, (amounts[key],))))
            found = readings_of(self.sentences[at], self.words[at], self.language)
            numbers += [(at, each) for each in (*found.plain, *found.others)]
        self.by_key, self.numbers = dict(by_key), NumberIndex(numbers)
        self._by_form = defaultdict[str, list[str]](list)
        for key in by_key:
            for form in self.language.forms(key):
                self._by_form[form].append(key)
        self._inflections: dict[str, set[str]] = {}
        self._spellings: dict[tuple[str, ...], Counter[str]] = {}
        # What has been worked out about each headline, for as long as something else holds it.
        self.comparisons = WeakValueDictionary[str, Any]()

    def inflections(self, key: str) -> set[str]:
        """The article's keys that are the same word as this one."""
        if key not in self._inflections:
            forms = self.language.forms(key)
            self._inflections[key] = {each for f in forms for each in self._by_form.get(f, ())}
        return self._inflections[key]

    def sentences_having(self, key: str) -> set[int]:
        """The sentences that have the word, in any inflection."""
        return set().union(*map(self.by_key.__getitem__, self.inflections(key)))

    def sentences_having_phrase(self, keys: Sequence[str]) -> set[int]:
        sentences = set.intersection(*map(self.sentences_having, keys))
        return sentences if len(keys) == 1 else {at for at in sentences if self._has(at, keys)}

    def same(self, one: str, other: str) -> bool:
        return not self.language.forms(one).isdisjoint(self.language.forms(other))

    @cached_property
    def is_cased(self) -> bool:
        """Whether the article has any capitals. Some archives are all in lower case."""
        return any(word.is_capitalised for words in self.words for word in words)

    @cached_property
    def capitalised(self) -> dict[str, set[int]]:
        """The sentences of each word that may be a name."""
        if not self.is_cased:
            return self.by_key
        found = defaultdict[str, set[int]](set)
        for at, words in enumerate(self.words):
            for word in words:
                if word.is_capitalised:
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

    def spellings(self, *keys: str) -> Counter[str]:
        """How the article capitalises a word or two neighbours, sentence openings aside."""
        if keys not in self._spellings:
            found = Counter(self._uses(keys)) or Counter(self._places.get(" ".join(keys), ()))
            self._spellings[keys] = found
        return self._spellings[keys]

    def _uses(self, keys: tuple[str, ...]) -> Iterator[str]:
        if not self.is_cased:
            return
        for at, index in self._find(keys):
            sentence, words = self.sentences[at], self.words[at][index : index + len(keys)]
            is_in_dateline = words[0].start < len(self._dateline)
            if sentence.isupper() or (is_in_dateline and sentence.startswith(self._dateline)):
                continue
            first = words[0].text
            first = "" if first.istitle() and opens_clause(sentence, words[0]) else first
            if len(words) == 1 and first:
                yield first
            elif len(words) == 2 and sentence[words[0].end : words[1].start] == " ":
                yield f"{first} {words[1].text}"

    @cached_property
    def _places(self) -> dict[str, list[str]]:
        """A dateline gives its place in capitals, which the rest of the text may never correct."""
        words = words_in(self._dateline.partition("(")[0])
        place = [word.text for word in words if word.text.isalpha()]
        return {e.casefold(): [e.title()] for e in (*place, *map(" ".join, pairwise(place)))}

    def is_lone_name(self, key: str) -> bool:
        """Whether it is ever capitalised within a sentence, with no capital on either side."""
        return any(
            (word := self.words[at][index]).is_capitalised
            and sum(e.is_capitalised for e in self.words[at][max(0, index - 1) : index + 2]) == 1
            and not opens_clause(self.sentences[at], word)
            for at, index in self._find((key,))
        )

    def has_pair(self, one: str, other: str) -> bool:
        return any(self._find((one, other)))

    def _find(self, keys: tuple[str, ...]) -> Iterator[tuple[int, int]]:
        """Each sentence and place at which a word, or two in a row, stand."""
        first, last = keys[0], keys[-1]
        for at in sorted(self.by_key.get(first, _NONE) & self.by_key.get(last, _NONE)):
            own, index = self.keys[at], -1
            for _ in range(own.count(first)):
                index = own.index(first, index + 1)
                if len(keys) == 1 or own[index + 1 : index + 2] == [last]:
                    yield at, index

    def _has(self, sentence: int, keys: Sequence[str]) -> bool:
        own = self.keys[sentence]
        starts = range(len(own) - len(keys) + 1)
        return any(all(map(self.same, keys, own[at : at + len(keys)])) for at in starts)


def opens_clause(text: str, word: Word) -> bool:
    """Whether any word would get a capital here."""
    before = text[max(0, word.start - 6) : word.start]
    if before.endswith(tuple("\"'“‘«„(")) or not any(
        map(str.isalnum, text[max(0, word.start - 12) : word.start])
    ):
        return True
    if text.endswith(_LONG_ABBREVIATIONS, 0, word.start):
        return False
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
