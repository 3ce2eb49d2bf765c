"""How much of a headline its article's opening has.

A model that is taught headlines which say more than it has read learns to invent.
"""

from collections.abc import Iterable
from statistics import median

from headsmith_shared.text.article import Article
from headsmith_shared.text.words import words_of

_STEM = 4  # Letters, which is near enough to match a word's forms in many languages.


def overlap(article: Article, characters: int | None) -> float:
    """The share of the headline's words that are within the article's first `characters`."""
    read, words = (
        {each[:_STEM] for each in words_of(article.text[:characters])},
        words_of(article.title),
    )
    return sum(each[:_STEM] in read for each in words) / max(1, len(words))


def least_overlap(sample: Iterable[Article], characters: int | None, wanted: float) -> float:
    """`wanted`, or less where that would leave out more than half of the articles."""
    found = [overlap(each, characters) for each in sample if each.has_headline] if wanted else []
    return min(wanted, median(found)) if found else 0
