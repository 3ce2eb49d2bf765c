"""The filters that drop drafts, listings and stubs from a corpus."""

import re

from headsmith_shared.text.article import Article
from headsmith_trainer.corpus.options import CorpusOptions

# The phrase must be followed by the title's end, punctuation or a date, so that "TV guide editor
# resigns" still counts as news.
_LISTING_TITLE = re.compile(
    r"(?i)^(?:(?:today|tonight|tomorrow|\w+day)['’]s )?"
    r"(?:(?:tv|television|radio|cinema) (?:listings|schedules?|guide)|what['’]s on tv"
    r"|(?:winning )?(?:lottery|lotto) (?:numbers|results)|(?:\w+ )?(?:league tables?|box scores?)"
    r"|(?:football|racing|sports?) (?:results|fixtures|scores)|(?:daily |weekly )?horoscopes?"
    r"|tv-ohjelmat|loton oikea rivi|horoskoopit?|программа передач|телепрограмма|гороскоп)"
    r"\s*(?:$|[:,(|\-–—]|\d|(?:for|на) |\w+day\b|tonight$)"
)
_LISTING_LINE = re.compile(
    r"^\W{0,2}\d{1,2}(?:[:.]\d\d| ?[ap]m)"  # 20:30 The late film
    r"|\d ?[-–:] ?\d"  # Rovers 2-1 United
    r"|^\D{2,40}\d+,? \D{2,40}\d+$"  # Rovers 2, United 1
    r"|(?:[\s|]+[-+]?\d[\d.,]*%?){3}[\s|]*$"  # Rovers 12 8 2 26
)
_LISTING_MIN_LINES = 6
_LISTING_LINE_CHARACTERS = 120


def reason_to_drop(article: Article, options: CorpusOptions) -> tuple[str, str] | None:
    """Return the name of the reason and an explanation, or None if the article is kept."""
    text = article.text
    if article.draft and not options.keep_drafts:
        return "draft", "its source says that it is not published"
    for pattern in options.listing_patterns:
        if re.search(pattern, article.title, re.IGNORECASE):
            return "listing", f"its title matches {pattern}"
    if not options.keep_listings:
        if _LISTING_TITLE.match(article.title):
            return "listing", "its title is that of a listing"
        if _is_mostly_table(text):
            return "listing", "most of it is lines of times or scores"
    if len(text) < options.min_characters or not any(map(str.isalpha, text)):
        letters = sum(map(str.isalpha, text))
        return "stub", f"it has only {letters} letters in {len(text)} characters"
    return None


def _is_mostly_table(text: str) -> bool:
    short = (line for line in text.split("\n") if len(line) <= _LISTING_LINE_CHARACTERS)
    rows = list(filter(_LISTING_LINE.search, short))
    return len(rows) >= _LISTING_MIN_LINES and 2 * sum(map(len, rows)) > len(text)
