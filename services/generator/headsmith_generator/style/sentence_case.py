"""Sentence case for the languages whose headlines never have title case.

The article says best which words have a capital, and the dictionary answers for the rest.
"""

from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import regex

from headsmith_generator.analysis.article_index import ArticleIndex, opens_clause
from headsmith_generator.style.german_nouns import is_noun
from headsmith_shared.text.lexicon import Language
from headsmith_shared.text.word_spans import Word, words_in

_MOST_USES = 40  # Of one word in the article. More would only take time.
_RARE = 0.6  # The weight of a word that comes about once in 40,000.
_OPENING_MARKS = r"""["'‘“«»„‚‹›¿¡]"""
_AFTER_A_SENTENCE = regex.compile(rf"(?:[?!]|\p{{L}}{{4}}\.)\S?\s+(?:{_OPENING_MARKS}\s?)*$")
_AFTER_A_COLON = regex.compile(r":\s+$")
_OPENS_SPEECH = regex.compile(rf"[:–—]\s+(?:{_OPENING_MARKS}\s?)+$")
_OPENS_A_QUOTE = regex.compile(rf"(?:^|[\s('’])(?:{_OPENING_MARKS}|«\s)$")
_AFTER_A_FIGURE = regex.compile(r"\d-$")  # As in "75-й".
_IS_JOINED = regex.compile(r"(?:\d|\p{L}\.)$")  # As in "5G" and "Lenta.ru".


class _Use(NamedTuple):
    """A word as the article writes it within a sentence."""

    text: str
    before: str  # The keys of its neighbours, or "" across punctuation.
    after: str
    is_part_of_a_name: bool  # The capital in "Unión Europea" says nothing of "europea" elsewhere.
    opens_a_quote: bool


class _Spelling(NamedTuple):
    """How a word is written within a sentence."""

    text: str
    is_sure: bool  # Enough to overrule a writer who seems to know the language's capitals.


def in_sentence_case(headline: str, article: ArticleIndex) -> list[tuple[Word, str]]:
    """Each word of the headline, as it should be written. "L'Italia" is two words."""
    language = article.language
    words = _split_elisions(words_in(headline), language)
    is_all_caps = headline.isupper() and len(words) > 2
    spellings: dict[int, _Spelling] = {}
    for at in reversed(range(len(words))):  # A German adjective is known by the noun after it.
        word = words[at]
        if not word.text[0].isalpha() or _IS_JOINED.search(headline, 0, word.start):
            continue
        if _has_its_own_case(headline, word, language) and not is_all_caps:
            continue
        following = spellings[at + 1].text if at + 1 in spellings else ""
        spellings[at] = _spelling(headline, words, at, following, article)

    is_trusted = not is_all_caps and not _is_miscased(headline, words, spellings, language)
    cased = []
    for at, word in enumerate(words):
        text = word.text
        if at in spellings:
            spelling = spellings[at]
            differs = word.is_capitalised == spelling.text.islower()
            # Writers differ on a capital after a colon, so one there says nothing.
            is_telling = is_trusted and not _is_capital_after_colon(headline, word, language)
            if not is_telling or (spelling.is_sure and differs):
                text = spelling.text
            keeps_its_capital = is_telling and word.is_capitalised and _may_open(headline, word)
            must_open = at == 0 or (word.is_capitalised and _opens(headline, word, language))
            if text.islower() and (must_open or keeps_its_capital):
                text = language.with_capital(text)
        cased.append((word, text))
    return cased


def _split_elisions(words: list[Word], language: Language) -> list[Word]:
    split = []
    for word in words:
        key = language.without_elision(word.key)
        if key == word.key:
            split.append(word)
            continue
        cut = len(word.key) - len(key)
        split.append(
            Word(word.text[: cut - 1], word.key[: cut - 1], word.start, word.start + cut - 1)
        )
        split.append(Word(word.text[cut:], key, word.start + cut, word.end))
    return split


def _has_its_own_case(headline: str, word: Word, language: Language) -> bool:
    """As "NATO", "iPhone", an initial and the "B" of "plan B" have."""
    if len(word.key) == 1 and not _AFTER_A_FIGURE.search(headline, 0, word.start):
        if headline.startswith(".", word.end):
            return True
        return word.key not in language.function_words and word.key not in language.elisions
    return word.text[1:] != word.text[1:].lower()


def _is_miscased(
    headline: str, words: list[Word], spellings: dict[int, _Spelling], language: Language
) -> bool:
    """Whether it is in title case, or is German with no capitals. Its capitals then say nothing."""
    if language.capitalises_nouns and headline[1:].islower():
        return True
    needless = lower = 0
    for at, spelling in spellings.items():
        word = words[at]
        if _may_open(headline, word):
            continue
        if word.is_capitalised:
            needless += spelling.text.islower()
        elif len(word.key) > 3 and word.key not in language.function_words:
            lower += 1
    return needless > lower


def _is_capital_after_colon(headline: str, word: Word, language: Language) -> bool:
    if language.capitalises_nouns or not word.is_capitalised:
        return False
    return bool(_AFTER_A_COLON.search(headline, 0, word.start))


def _opens(headline: str, word: Word, language: Language) -> bool:
    """Whether a sentence starts at the word. After a colon, one does only in German."""
    before = headline[: word.start]
    if language.capitalises_nouns and _AFTER_A_COLON.search(before):
        return True
    return bool(_AFTER_A_SENTENCE.search(before) or _OPENS_SPEECH.search(before))


def _may_open(text: str, word: Word) -> bool:
    """Whether a capital here may be due to the word's place alone."""
    before = text[max(0, word.start - 4) : word.start]
    if _OPENS_A_QUOTE.search(before):
        return True
    return not before.endswith(("'", "’")) and opens_clause(text, word)


def _spelling(
    headline: str, words: list[Word], at: int, following: str, article: ArticleIndex
) -> _Spelling:
    """`following` is the next word as it should be written."""
    word, language = words[at], article.language
    before, after = _neighbours(headline, words, at)
    uses = list(islice(_uses(word.key, article), _MOST_USES))
    in_quotes = [use for use in uses if use.opens_a_quote]
    if in_quotes and _OPENS_A_QUOTE.search(headline[: word.start]):
        return _Spelling(_cased_like(in_quotes, word), is_sure=False)  # As a club's name is.
    uses = [use for use in uses if not use.opens_a_quote or use.text.islower()]
    same = [use for use in uses if use.text.casefold() == word.text.casefold()]
    is_small = word.key in language.function_words or word.key in language.elisions

    def is_same_neighbour(ours: str, theirs: str) -> bool:
        return bool(ours and theirs) and language.is_content(ours) and article.same(ours, theirs)

    beside = [
        use
        for use in (same if same or is_small or language.capitalises_nouns else uses)
        if is_same_neighbour(before, use.before) or is_same_neighbour(after, use.after)
    ]
    if beside:
        is_sure = bool(same) and not is_small and not language.capitalises_nouns
        return _Spelling(_cased_like(beside, word), is_sure)
    if is_small:
        return _Spelling(word.text.lower(), is_sure=False)
    if language.capitalises_nouns:
        return _german_spelling(headline, word, before, following if after else "", same, language)
    is_prefix = word.key in language.prefixes and headline.startswith("-", word.end)
    if is_prefix or _AFTER_A_FIGURE.search(headline, 0, word.start):
        return _Spelling(word.text.lower(), is_sure=False)
    if spelling := _by_the_article(word, uses, same, language):
        return spelling
    starts_a_name = headline.startswith("-", word.end) and following[:1].isupper()  # "Нью-Йорк".
    # Dictionaries list many ordinary words as surnames and villages, so the article must agree.
    is_named = not uses and not article.inflections(word.key).isdisjoint(article.capitalised)
    is_rare = not uses and language.weight(word.key) > _RARE
    may_be_a_name = language.can_be_capitalised(word.key) and (is_named or is_rare)
    if may_be_a_name or starts_a_name or not _is_ordinary(word.key, language):
        return _Spelling(word.text.capitalize() if word.is_capitalised else word.text, False)
    return _Spelling(word.text.lower(), is_sure=False)


def _german_spelling(
    headline: str, word: Word, before: str, following: str, same: list[_Use], language: Language
) -> _Spelling:
    if same and not _cased_like(same, word)[1:].islower():  # An acronym.
        return _Spelling(_cased_like(same, word), not language.can_be_lower_case(word.key))
    ends_a_compound = headline.endswith("-", 0, word.start) and bool(before)
    if ends_a_compound and language.can_be_capitalised(word.key) and word.is_capitalised:
        return _Spelling(word.text.capitalize(), is_sure=False)
    in_article = [use.text[0].isupper() for use in same]
    noun, is_sure = is_noun(word.key, before, following, in_article, language)
    return _Spelling(word.text.capitalize() if noun else word.text.lower(), is_sure)


def _by_the_article(
    word: Word, uses: list[_Use], same: list[_Use], language: Language
) -> _Spelling | None:
    """`uses` are in any inflection, and `same` are those in the headline's own."""
    is_ordinary = _is_ordinary(word.key, language)
    telling = [use for use in same or uses if not (is_ordinary and use.is_part_of_a_name)]
    if not telling:
        return None
    text = _cased_like(telling, word)
    is_agreed = len({use.text[0].isupper() for use in same or uses}) == 1
    if text.islower():
        return _Spelling(text, is_agreed and is_ordinary and bool(same))
    return _Spelling(text, is_agreed and (bool(same) or not is_ordinary))


def _is_ordinary(key: str, language: Language) -> bool:
    return language.is_common(key) and not language.is_name(key)


def _is_surname(before: str, key: str, language: Language) -> bool:
    """For the second of two capitalised words: "Marta Castillo", but not "Unión Europea"."""
    if not _is_ordinary(before, language):
        return True
    return language.can_be_capitalised(before) and language.lemma(key) == key


def _cased_like(uses: list[_Use], word: Word) -> str:
    model = Counter(use.text for use in uses).most_common(1)[0][0]
    if model.lower() == word.text.lower():
        return model
    if model.isupper() and len(model) > 1:
        return word.text.upper()
    return word.text.capitalize() if model[0].isupper() else word.text.lower()


def _neighbours(text: str, words: list[Word], at: int) -> tuple[str, str]:
    """The keys of the words on either side, unless punctuation stands between."""

    def touch(left: Word, right: Word) -> bool:
        return text[left.end : right.start] in (" ", "-", "'", "’")

    before = words[at - 1].key if at > 0 and touch(words[at - 1], words[at]) else ""
    after = words[at + 1].key if at + 1 < len(words) and touch(words[at], words[at + 1]) else ""
    return before, after


def _uses(key: str, article: ArticleIndex) -> Iterator[_Use]:
    """The word in any inflection, wherever its case in the article is its own."""
    if not article.is_cased:
        return
    language = article.language
    keys = set(map(language.without_elision, article.inflections(key)))
    for number in sorted(article.sentences_having(key))[:_MOST_USES]:
        sentence = article.sentences[number]
        if sentence.isupper():
            continue
        words = _split_elisions(article.words[number], language)
        dateline_end = len(sentence) - len(article.without_dateline(number))
        for at, word in enumerate(words):
            if word.key not in keys or word.start < dateline_end:
                continue
            opening = sentence[max(0, word.start - 4) : word.start]
            opens_a_quote = bool(_OPENS_A_QUOTE.search(opening))
            opens = word.start == dateline_end or _may_open(sentence, word)
            if word.text.istitle() and opens and not opens_a_quote:
                continue
            before, after = _neighbours(sentence, words, at)
            is_part = False
            if before and words[at - 1].is_capitalised:
                is_part = at > 1 and not _is_surname(before, word.key, language)
            elif after:
                is_part = words[at + 1].is_capitalised
            yield _Use(word.text, before, after, word.is_capitalised and is_part, opens_a_quote)
