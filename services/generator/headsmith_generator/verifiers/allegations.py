"""Signs in the words alone that a headline tells an allegation as a fact.

A model is easily misled here. "She stole the money, a jury was told" has the headline's very words.
"""

from headsmith_generator.analysis.article_index import ArticleIndex
from headsmith_generator.verifiers.lexical import Comparison

_OPENING_SENTENCES = 6
_MOST_SENTENCES = 200  # That are searched for one to quote.


def is_attributed(comparison: Comparison) -> bool:
    """Whether the headline has a word such as "accused", "denies" or "told"."""
    match = comparison.match
    return any(key.startswith(match.language.attributing) for key in match.keys)


def rests_on_an_allegation(comparison: Comparison) -> bool:
    """Whether the sentence that shares most with the headline reports one."""
    return any(_alleges(comparison.match.article, at) for at in comparison.by_relevance[:1])


def opens_on_an_allegation(article: ArticleIndex) -> bool:
    return any(_alleges(article, at) for at in range(min(len(article.keys), _OPENING_SENTENCES)))


def alleging_sentence(comparison: Comparison) -> str:
    """The most relevant sentence that shows the matter to be only alleged, or else the best one."""
    article = comparison.match.article
    for at in (*comparison.by_relevance, *range(len(article.keys)))[:_MOST_SENTENCES]:
        if _alleges(article, at):
            return article.sentences[at]
    return comparison.best_sentence


def _alleges(article: ArticleIndex, at: int) -> bool:
    return any(key.startswith(article.language.alleging) for key in article.keys[at])
