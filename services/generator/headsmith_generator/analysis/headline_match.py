"""Where in the article each word of a headline is found."""

from functools import cached_property

from rapidfuzz.distance import Prefix

from headsmith_generator.analysis.article_index import ArticleIndex, initials_of, opens_clause
from headsmith_generator.analysis.quantities import Number
from headsmith_generator.analysis.readings import Readings, readings_of
from headsmith_shared.text.word_spans import Word, words_in

_SHORTEST_PART = 4  # Of a compound.
_LONGEST_WORD = 48
_TITLE_CASE_SHARE = 0.7  # Of the words whose capitals tell.


class HeadlineMatch:
    """A headline's words and numbers, each with the article's sentences that have it."""

    def __init__(self, headline: str, article: ArticleIndex) -> None:
        self.text, self.article, self.language = headline, article, article.language
        self.words = words_in(headline)
        self.is_all_caps = headline.isupper() and len(self.words) > 2
        self.keys = [word.key for word in self.words]

    @cached_property
    def numbers(self) -> dict[int, Number]:
        """By their first words."""
        return {each.first: each for each in self._readings.plain}

    @cached_property
    def _readings(self) -> Readings:
        """A time or a ratio that can be nothing else takes the place of its figures."""
        plain, others = readings_of(self.text, self.words, self.language)
        for only in others:
            if only.is_only_reading:
                plain = [each for each in plain if not only.first <= each.first <= only.last]
                plain.append(only)
        return Readings(sorted(plain, key=lambda each: each.first), others)

    @cached_property
    def in_numbers(self) -> dict[int, set[int]]:
        """For each word of a number or of its measure, the sentences that have that."""
        found: dict[int, set[int]] = {}
        for number in (*self._readings.plain, *self._readings.others):
            backing = self.article.numbers.sentences_with(number)
            if not backing and number not in self._readings.plain:
                continue
            for at in range(number.first, number.last + 1):
                found[at] = found.get(at, set()) | backing
        for number in self._readings.plain:
            for at in range(number.last + 1, number.last + 1 + number.measure_words):
                own = found.get(at, set()) | self._find(self.words[at])
                found[at] = own | found[number.first]
        return found

    @cached_property
    def sentences_with(self) -> list[set[int]]:
        """For each word, the sentences that have it."""
        found = list(map(self._find, self.words))
        self._add_aliases(found)
        return [self.in_numbers.get(at, each) for at, each in enumerate(found)]

    @cached_property
    def is_title_case(self) -> bool:
        """Whether the headline is in title case, where a capital does not mark a name."""
        telling = [
            word.is_capitalised
            for word in self.words
            if len(word.key) > 1
            and (word.key not in self.language.function_words or len(word.key) > 4)
            and word.key not in self.language.minor_words
            and not opens_clause(self.text, word)
            and self.text[word.start - 1] != "-"
            and not (word.is_capitalised and self.is_known_name(word))
            and not word.is_figure
        ]
        return sum(telling) > _TITLE_CASE_SHARE * len(telling)

    def is_name(self, word: Word) -> bool:
        """Whether a word that the article lacks is a name."""
        language = self.language
        if not word.is_capitalised or len(word.key) < 2:
            return False
        if word.is_acronym and not self.is_all_caps:
            return word.key not in ("ok", "oks") and (
                len(word.key) < 5 or language.is_name(word.key)
            )
        tells_nothing = self.is_all_caps or self.is_title_case or language.capitalises_nouns
        if tells_nothing or opens_clause(self.text, word):
            return language.is_name(word.key) and not self.is_derived(word.key)
        return word.key not in language.function_words and word.key not in language.titles

    def is_derived(self, key: str, parts: int = 3) -> bool:
        """Whether a word is a compound or prefixed form of ordinary words and the article's."""
        language = self.language

        def is_word(part: str) -> bool:
            return language.is_common(part) or bool(self.article.sentences_having(part))

        for cut in range(2, min(len(key), _LONGEST_WORD) - 2):
            head, tail = key[:cut], key[cut:]
            if head in language.prefixes and len(tail) >= _SHORTEST_PART and is_word(tail):
                return True
            if not language.compounds or min(cut + 1, len(tail)) < _SHORTEST_PART:
                continue
            if (is_word(head) or is_word(head[:-1])) and (
                is_word(tail) or (parts > 2 and self.is_derived(tail, parts - 1))
            ):
                return True
        return False

    def is_known_name(self, word: Word) -> bool:
        spellings = self.article.spellings(word.key)
        if spellings:
            return any(map(str.isupper, spellings.most_common(1)[0][0]))
        return (word.is_acronym and not self.is_all_caps) or self.language.is_name(word.key)

    def _find(self, word: Word) -> set[int]:
        article, key = self.article, word.key
        if word.is_acronym and not self.is_all_caps:
            bare = key.removesuffix("s") if word.text.endswith("s") else key
            own = article.capitalised.get(bare) or article.capitalised.get(f"{bare}s")
            # "US" is not "us", but "WARNING" is "warning".
            return set(
                own
                or article.acronyms.get(bare)
                or (article.sentences_having(key) if len(bare) > 3 else ())
            )
        sentences_with = article.sentences_having(key) or set(
            article.acronyms.get(key, ()) if word.is_acronym else ()
        )
        if not sentences_with and word.is_capitalised:
            for name, sentences in article.capitalised.items():
                if name[0] == key[0] and self._is_same_name(word, name):
                    sentences_with |= sentences
        if not sentences_with and self.language.compounds and len(key) >= _SHORTEST_PART:
            stems = [each for each in self.language.forms(key) if len(each) >= _SHORTEST_PART]
            for other, sentences in article.by_key.items():
                if any(other.startswith(stem) and len(other) > len(stem) + 3 for stem in stems):
                    sentences_with |= sentences
            for cut in range(_SHORTEST_PART, min(len(key), _LONGEST_WORD) - _SHORTEST_PART):
                if (
                    not sentences_with
                    and key[:cut] in article.capitalised
                    and self.language.is_known(key[cut:])
                ):
                    # The compound is a name, followed by what is said of it.
                    sentences_with = article.sentences_having(key[:cut])
        return sentences_with

    def _is_same_name(self, word: Word, name: str) -> bool:
        key, language = word.key, self.language
        shared = Prefix.similarity(key, name)
        ours, theirs = key[shared:], name[shared:]
        if (
            self.text[word.end : word.end + 1] == "."
            and len(key) <= 5
            and word.end + 1 < len(self.text)
        ):
            letters = iter(name)  # "Fla." for "Florida".
            if all(letter in letters for letter in key):
                return True
        if language.inflects_names:
            # The ending may replace a last vowel, or change the consonant before it.
            shorter, longer = sorted((ours, theirs), key=len)
            room = 0 if shared < 4 else 1 if shared < 6 else 3
            return shared >= 3 and len(shorter) <= room and len(shorter) < len(longer) <= 8
        endings = {"", "a", "e"} | language.name_endings
        return shared >= 4 and ours in endings and theirs in endings and "" in (ours, theirs)

    def _add_aliases(self, found: list[set[int]]) -> None:
        article, keys = self.article, self.keys
        if not (missing := {at for at, sentences in enumerate(found) if not sentences}):
            return
        for acronym, first, last in initials_of(self.words, self.language.joiners):
            if missing >= {first, last} and any(map(str.isupper, article.spellings(acronym))):
                for at in range(first, last + 1):
                    found[at] |= article.by_key[acronym]
        forms = frozenset().union(*map(self.language.forms, keys))
        for group in self.language.aliases:
            for alias in group:
                if forms.isdisjoint(self.language.forms(alias[0])):
                    continue
                for first in range(len(keys) - len(alias) + 1):
                    span = range(first, first + len(alias))
                    if all(map(article.same, alias, keys[first:])) and not missing.isdisjoint(span):
                        sentences = set().union(*map(self._having_alias, group))
                        for at in span:
                            found[at] |= sentences

    def _having_alias(self, alias: list[str]) -> set[int]:
        if len(alias) == 1 and len(alias[0]) < 4:
            capitalised = self.article.capitalised
            return capitalised.get(alias[0], set()) | capitalised.get(f"{alias[0]}s", set())
        return self.article.sentences_having_phrase(alias)
