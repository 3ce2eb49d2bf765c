"""The dictionary, stemmer and word lists of a language. With fewer of them, less is flagged."""

import math
import threading
import tomllib
from collections.abc import Mapping
from contextlib import suppress
from functools import cache, cached_property, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import regex
import Stemmer
import wordfreq
from anyascii import anyascii
from simplemma.strategies import StreamDictionaryFactory
from unicode_rbnf import FormatPurpose, RbnfEngine

_NOTES = Path(__file__).with_name("languages")
_LATIN = regex.compile(r"\p{Latin}")
_CACHED_WORDS = 20_000
_COMMON, _RARE = 6.0, 2.5  # On the Zipf scale: the logarithm of uses in a billion words.
_DECIMAL_POINT = frozenset("en ga he hi ja ko ms th tl zh".split())
_COMPOUNDING = frozenset("da de et hu is nb nl nn no sv".split())
_INFLECTING = frozenset("be bs cs el et hr hu is lt lv pl sk sl sr tr uk".split())


class Hedge(NamedTuple):
    """Phrases that qualify a claim, and the words by which a headline may keep that."""

    phrases: tuple[str, ...]
    kept_by: frozenset[str]
    kept_by_doubt: bool  # A question or a quote keeps it too.


class Changes(NamedTuple):
    """The words that tell the size of a change from its result. en.toml explains them."""

    words: frozenset[str]
    by: frozenset[str]
    to: frozenset[str]
    qualifiers: frozenset[str]
    limits: frozenset[str]
    rates: frozenset[str]


class Language:
    """What is known of one language's words, which it takes case-folded. Threads may share it."""

    def __init__(self, code: str) -> None:
        self.code = code
        path = _NOTES / f"{code}.toml"
        notes: dict[str, Any] = tomllib.loads(path.read_text("utf-8")) if path.exists() else {}

        def listed(name: str, table: dict[str, Any] = notes) -> frozenset[str]:
            return frozenset(table.get(name, "").split())

        self.function_words, self.negations = listed("function_words"), listed("negations")
        self._dangling, self.minor_words = listed("dangling"), listed("minor_words")
        self.joiners, self.prefixes = listed("joiners"), listed("prefixes")
        self.name_endings, self.titles = listed("name_endings"), listed("titles")
        self.auxiliaries, self.articles = listed("auxiliaries"), listed("articles")
        self.disputing, self.complementisers = tuple(listed("disputing")), listed("complementisers")
        self.turning = tuple(listed("turning"))
        self.alleging, self.attributing = tuple(listed("alleging")), tuple(listed("attributing"))
        self.speaking, self.ensuing = listed("speaking"), listed("ensuing")
        self.name_starts, self.before_verbs = listed("name_starts"), listed("before_verbs")
        self.phrasal_verbs = frozenset(notes.get("phrasal_verbs", []))
        self.verb_months, self.before_months = listed("verb_months"), listed("before_months")
        self.pronoun_acronyms = listed("pronoun_acronyms")
        self._clitics, self.elisions = listed("clitics"), listed("elisions")
        self._ordinary = listed("ordinary")
        self.nouns, self.before_nouns = listed("nouns"), listed("before_nouns")
        # Each pair of quotation marks, with the pair for a quote within it. The usual one is first.
        nested: list[str] = notes.get("quotes", [])
        self.quotes = {each[0] + each[3]: each[1:3] for each in nested}
        self.space_in_quotes: str = notes.get("space_in_quotes", "")
        self.has_headline_style = bool(self.quotes)
        self.not_numbers, self.idiom_links = listed("not_numbers"), listed("idiom_links")
        self._names, self._not_names = listed("names"), listed("not_names")
        self.aliases = [
            [each.split() for each in group.split(",")] for group in notes.get("aliases", [])
        ]
        self.hedges = [
            Hedge(tuple(each["phrases"]), listed("kept_by", each), each.get("kept_by_doubt", False))
            for each in notes.get("hedges", [])
        ]
        self.hedge_phrases = tuple(phrase for each in self.hedges for phrase in each.phrases)
        self.inflects_names = bool(notes.get("inflects_names", code in _INFLECTING))
        self.compounds = bool(notes.get("compounds", code in _COMPOUNDING))
        self.capitalises_nouns = code in ("de", "lb")
        self.decimal_mark = "." if code in _DECIMAL_POINT else ","
        self.amounts: dict[str, float] = notes.get("amounts", {})
        self.fractions: dict[str, int] = notes.get("fractions", {})
        self.ratio_links, self.every = frozenset(notes.get("ratio_links", [])), listed("every")
        changes = notes.get("changes", {})
        self.changes = Changes(
            words=listed("words", changes),
            by=listed("by", changes),
            to=listed("to", changes),
            qualifiers=listed("qualifiers", changes),
            limits=frozenset(changes.get("limits", [])),
            rates=listed("rates", changes),
        )
        numbers, scales = _number_words(code)
        self.number_words: dict[str, float] = numbers | notes.get("numbers", {})
        self.scales: dict[str, float] = scales | notes.get("scales", {})

        self._lemmas: Mapping[str, str] = {}
        self._frequencies = frequencies_of(code)
        self._stemmer, self._stemming = None, threading.Lock()
        with suppress(ValueError):
            self._lemmas = StreamDictionaryFactory().get_dictionary({"no": "nb"}.get(code, code))
        with suppress(KeyError):
            self._stemmer = Stemmer.Stemmer(code)
        self.has_dictionary = bool(self._lemmas)
        self.forms = lru_cache(_CACHED_WORDS)(self._forms)
        self.is_common = lru_cache(_CACHED_WORDS)(self._is_common)
        self.weight = lru_cache(_CACHED_WORDS)(self._weight)
        self.can_be_verb = lru_cache(_CACHED_WORDS)(self._can_be_verb)
        self._lemma = lru_cache(_CACHED_WORDS)(self._look_up)  # The dictionary is compressed.

    def _look_up(self, word: str) -> str | None:
        if self.code == "de" and "ss" in word:  # Case folding, like the Swiss, writes "ß" so.
            return self._lemmas.get(word) or self._lemmas.get(word.replace("ss", "ß"))
        return self._lemmas.get(word)

    def lemma(self, word: str) -> str:
        return (self._lemma(word) or word).casefold()

    def with_capital(self, text: str) -> str:
        """As it would open a sentence. Unicode's title case leaves Georgian as it is."""
        if self.code == "nl" and text.startswith("ij"):
            return "IJ" + text[2:]
        if self.code in ("az", "tr") and text.startswith("i"):
            return "İ" + text[1:]
        return text[:1].title() + text[1:]

    def without_elision(self, word: str) -> str:
        """As "italia" is of "dell'italia"."""
        head, _, rest = word.partition("'")
        return rest if rest and head in self.elisions else word

    def can_be_lower_case(self, word: str) -> bool:
        """Whether the dictionary has it as a word that takes no capital."""
        return word in self._ordinary or (self._lemma(word) or "").islower()

    def can_be_capitalised(self, word: str) -> bool:
        """Whether the dictionary has it as a name, or as a German noun."""
        return any((self._lemma(each) or "")[:1].isupper() for each in (word, word.capitalize()))

    def _weight(self, word: str) -> float:
        """How much a word says, from 0 to 1. Rare words say more."""
        word = self.without_elision(word)
        if word in self.function_words:
            return 0
        if not self._frequencies or word in self.negations:
            return 0.5
        zipf = math.log10(self._frequencies.get(word, 1e-9)) + 9
        return min(1, max(0.1, (_COMMON + 0.5 - zipf) / (_COMMON - _RARE)))

    def is_content(self, word: str) -> bool:
        return self.weight(word) > 0.15 and word not in self.negations

    def dangles(self, headline: str) -> bool:
        """Whether it ends in a word such as "the". "WHO", "May" and "plan A" do not."""
        last = headline.rpartition(" ")[2]
        if last.endswith(("'", "’")) and last[:-1].lower() in self.elisions:
            return True
        if not (last.islower() or (last.istitle() and len(last) > 1 and last != "May")):
            return False
        return last.casefold() in self._dangling

    def _can_be_verb(self, word: str) -> bool:
        """For English: whether the dictionary has a form of it in -ing."""
        lemma = self._lemma(word) or word
        stems = (lemma, lemma.removesuffix("e"), lemma + lemma[-1])
        return any(f"{stem}ing" in self._lemmas for stem in stems)

    def is_participle(self, word: str) -> bool:
        """For English, and the past tense too: any inflection that is not a plural."""
        return word.endswith(("ed", "ing")) or (
            self._lemma(word) not in (None, word) and word[-1] != "s"
        )

    def is_known(self, word: str) -> bool:
        if self.is_common(word) or self.without_elision(word) in self._frequencies:
            return True
        return self.inflects_names and self._stem(word) in self._frequent_stems

    def is_name(self, word: str) -> bool:
        """Whether it is a name even where its capital tells nothing."""
        word = self.without_elision(word)
        if word in self._not_names or word in self.function_words or not self.has_dictionary:
            return False
        if word in self._names:
            return True
        if not self.is_common(word):
            return not any(self.is_common(word.removesuffix(each)) for each in self._clitics)
        # Other dictionaries list too many words as surnames for this to tell anything.
        return bool(self._not_names and self._lemma(word.capitalize()))

    def _is_common(self, word: str) -> bool:
        """Whether it is a word that is not a name."""
        word = self.without_elision(word)
        if word in self.function_words or self.can_be_lower_case(word):
            return True
        return self.capitalises_nouns and bool(self._lemma(word.capitalize()))

    @cached_property
    def _frequent_stems(self) -> set[str]:
        """No dictionary has every form of a Finnish word."""
        return set(map(self._stem, self._frequencies))

    def _stem(self, word: str) -> str:
        with self._stemming:
            return self._stemmer.stemWord(word) if self._stemmer else word

    def _forms(self, word: str) -> frozenset[str]:
        """Two words that share one of these are the same word."""
        word = self.without_elision(word)
        forms = {word, *((self._lemma(each) or word).casefold() for each in (word, word.title()))}
        forms |= set(map(self._stem, forms))
        if not word.isascii() and _LATIN.match(word):
            forms.add(anyascii(word).lower())
        return frozenset(form.replace("ё", "е") for form in forms if len(form) > 2 or form == word)


@cache
def frequencies_of(code: str) -> Mapping[str, float]:
    """Each common word's share of running text, commonest first. Empty if there is no list."""
    if code not in wordfreq.available_languages("small"):
        return {}
    frequencies: Mapping[str, float] = wordfreq.get_frequency_dict(code, "small")
    return frequencies


@lru_cache(maxsize=8)
def language_of(code: str) -> Language:
    """The first call for a language takes up to two seconds."""
    return Language(code)


def _number_words(code: str) -> tuple[dict[str, int], dict[str, float]]:
    """Every inflection, from Unicode's rules for spelling numbers: under 1,000, then the scales."""
    if code not in RbnfEngine.get_supported_languages():
        return {}, {}
    engine = RbnfEngine.for_language(code)

    def spellings(number: int, purpose: FormatPurpose = FormatPurpose.CARDINAL) -> list[list[str]]:
        with suppress(Exception):  # A language may lack ordinals, or have rules that it cannot run.
            texts = engine.format_number(number, purpose).text_by_ruleset.values()
            return [regex.findall(r"\p{L}+", text.replace("\xad", "").casefold()) for text in texts]
        return []

    numbers = {
        words[0]: number
        for number in (*range(100), *range(100, 1000, 100))
        for words in spellings(number) + spellings(number, FormatPurpose.ORDINAL)
        if len(words) == 1
    }
    scales = {
        words[-1]: float(scale)
        for scale in (10**12, 10**9, 10**6, 1000, 100)
        for count in (1, 2, 5)
        for words in spellings(count * scale)
        if words and words[-1] not in numbers and (len(words) > 1 or count == 1)
    }
    return numbers, scales
