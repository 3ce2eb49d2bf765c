"""The quotation marks of a language, and which of its national variants an article uses."""

from collections import Counter

from headsmith_generator.analysis.article_index import ArticleIndex
from headsmith_shared.text.word_spans import QUOTE

_SAMPLE_CHARACTERS = 20_000
_CONSISTENT_SHARE = 2 / 3


def marks_for(article: ArticleIndex) -> str:
    """The opening and closing marks: the language's usual pair, or the article's valid one."""
    quotes = QUOTE.finditer(article.text[:_SAMPLE_CHARACTERS])
    used = Counter(quote[0][0] + quote[0][-1] for quote in quotes if quote[0][0] not in "'‘’")
    for marks in article.language.quotes:
        if used and used[marks] >= _CONSISTENT_SHARE * used.total():
            return marks
    return next(iter(article.language.quotes))
