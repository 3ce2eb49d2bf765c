"""Whether a headline is in another language than its article."""

from collections import Counter
from collections.abc import Collection
from typing import Literal

import regex

from headsmith_generator.analysis.article_index import ArticleIndex
from headsmith_shared.text.language import foreign_language, likeliest_language
from headsmith_shared.text.lexicon import frequencies_of
from headsmith_shared.text.word_spans import Word, words_in

_TELLING_RATIO = 8  # A word belongs to the language in which it is this many times as frequent.
_RATIO_OF_A_LOAN = 3  # Less will do for a word that is not in the dictionary.
_UNLISTED = 3e-7  # The frequency given to a word that is too rare for the lists, which end at 1e-6.
_LATIN = regex.compile(r"\p{Latin}")


def is_in_wrong_language(headline: str, article: ArticleIndex, typed: Collection[str] = ()) -> bool:
    """Whether it has as many words of some other language as of the article's.

    An identifier alone is misled by names, which are most of some headlines. So the article's
    names and the editor's `typed` words count for neither side, and none of the article's words
    counts as foreign.
    """
    language = article.language
    words = [
        word
        for word in words_in(headline)
        if not word.is_figure and word.key not in typed and not _is_a_name(word, article)
    ]
    new = [word for word in words if word.key not in article.by_key]
    if not new:
        return False
    text = " ".join(word.text.lower() for word in words)
    clearly = foreign_language(text, [language.code])
    if not frequencies_of(language.code):
        return len(new) > 1 and clearly is not None
    rivals = {"en", likeliest_language(text), likeliest_language(headline)} - {language.code}
    for rival in rivals:
        sides = Counter(_side_of(word, article, rival) for word in words)
        foreign = sides["foreign"] + (sides["unknown"] if clearly else 0)
        if foreign >= max(sides["native"], 2):
            return True
        # One word may be a name or a loan, unless the identifier agrees and no word speaks against.
        if clearly and sides["foreign"] and not sides["native"]:
            return True
    return False


def _side_of(
    word: Word, article: ArticleIndex, rival: str
) -> Literal["native", "foreign", "shared", "unknown"]:
    language = article.language
    key = language.without_elision(word.key)
    ours, theirs = frequencies_of(language.code), frequencies_of(rival)
    is_new = word.key not in article.by_key
    if is_new and len(key) > 1 and _is_in_another_script(word, article):
        return "foreign"
    ratio = ours.get(key, _UNLISTED) / theirs.get(key, _UNLISTED)
    if is_new and ratio < 1 / (_TELLING_RATIO if language.is_common(key) else _RATIO_OF_A_LOAN):
        return "foreign"
    if is_new and not language.is_known(key):
        return "unknown"
    if not theirs:
        return "shared" if is_new else "native"
    is_only_ours = key not in theirs and (key in ours or not is_new)
    return "native" if ratio > _TELLING_RATIO or is_only_ours else "shared"


def _is_a_name(word: Word, article: ArticleIndex) -> bool:
    language = article.language
    if not word.is_capitalised:
        return False
    if word.is_acronym and len(word.key) <= 4 and not language.is_common(word.key):
        return True
    return word.key in article.capitalised and not language.is_common(word.key)


def _is_in_another_script(word: Word, article: ArticleIndex) -> bool:
    """Latin letters where the language has others, or the reverse."""
    commonest = next(each for each in frequencies_of(article.language.code) if each.isalpha())
    return bool(_LATIN.match(word.key)) != bool(_LATIN.match(commonest))
