"""The part of an article that a model reads. Making it needs no tokenizer."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from headsmith_shared.text.split_article import SplitArticle


class ExcerptSpec(NamedTuple):
    """How much of an article a model reads. With no limit, it reads from the start."""

    news_characters: int | None = None  # Of the central sentences.
    opening_characters: int | None = None
    later_characters: int | None = None  # After the opening, of turning and closing sentences.


@dataclass(frozen=True)
class Excerpt:
    """As much of an article as a model reads, before it is cut to the model's tokens."""

    text: str
    is_partial: bool
    language: str = ""  # The article's, if that was known, so that nobody need find it again.


def excerpt_of(
    article: "str | SplitArticle", spec: ExcerptSpec, languages: Collection[str] = ()
) -> Excerpt:
    """A text that is not split yet is taken to be in one of `languages`, if that is plausible."""
    text = article if isinstance(article, str) else article.text
    known = "" if isinstance(article, str) else article.language.code
    opening, later = spec.opening_characters or len(text), spec.later_characters or 0
    if not spec.news_characters and (not later or len(text) <= opening + later):
        return Excerpt(text[: opening + later], opening + later < len(text), known)

    # These load dictionaries, which most training runs never need.
    from headsmith_shared.text.news import news_of
    from headsmith_shared.text.split_article import SplitArticle
    from headsmith_shared.text.turns import opening_and_turns

    split = SplitArticle(text, languages) if isinstance(article, str) else article
    if not spec.news_characters:
        return Excerpt(opening_and_turns(split, opening, later), is_partial=True, language=known)
    return Excerpt(news_of(split, spec.news_characters), len(text) > spec.news_characters, known)
