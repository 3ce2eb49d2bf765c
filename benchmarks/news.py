"""The articles that the benchmarks of quality run on."""

from collections.abc import Iterable
from pathlib import Path

import regex

from headsmith_evaluator.scoring.articles import sample_articles
from headsmith_shared.readers.entries import Rejected
from headsmith_shared.readers.files import parse_and_clean, read_records
from headsmith_shared.readers.options import ReadOptions
from headsmith_shared.text.article import Article

_CAPITALISED = regex.compile(
    r"(?<=\p{Ll},? )\p{Lu}\p{Ll}{2,}(?: \p{Lu}\p{Ll}{2,}){0,2}\b(?! ?\p{Lu})"
)


def sample(files: Iterable[Path], count: int) -> list[Article]:
    """Those that `headsmith eval FILES --articles COUNT` would take."""
    entries = (
        parse_and_clean(each) for file in files for each in read_records(str(file), ReadOptions())
    )
    articles = (each.article for each in entries if not isinstance(each, Rejected))
    return sample_articles((each for each in articles if each.has_headline), count, seed=0)


def names_in(article: Article) -> list[str]:
    """Runs of words that it capitalises within a sentence, and never writes in lower case.

    This shares no code with the fact check, which it is used to test.
    """
    words = set(regex.findall(r"\p{L}+", article.text))
    found = dict.fromkeys(_CAPITALISED.findall(article.text))
    return [name for name in found if name.lower() not in words]
