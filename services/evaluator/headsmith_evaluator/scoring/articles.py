"""Choosing the articles to measure on."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterable
from itertools import zip_longest

from headsmith_shared.text.article import Article

NO_BRAND = "(no brand)"


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]


def key_of(article: Article) -> str:
    """A hash of all that a model is told of the article. Ids may be missing or repeated."""
    return digest(article.brand, article.lead, article.body)


def sample_articles(articles: Iterable[Article], count: int | None, seed: int) -> list[Article]:
    """Remove duplicate articles and, with a `count`, draw a sample that is stratified by brand.

    A larger count begins with the same articles, and the order of the files does not matter.
    """
    if count is None:
        return list({key_of(article): article for article in articles}.values())
    by_brand: dict[str, dict[str, Article]] = defaultdict(dict)
    for article in articles:
        drawn = by_brand[article.brand.casefold()]
        drawn.setdefault(digest(seed, key_of(article)), article)
        if len(drawn) > count:
            del drawn[max(drawn)]
    queues = [sorted(drawn.items()) for drawn in by_brand.values()]
    rounds = (sorted(filter(None, each)) for each in zip_longest(*queues))
    return [article for each in rounds for _, article in each][:count]


def positions_by_brand(brands: Iterable[str]) -> dict[str, list[int]]:
    """Group positions by brand. Case is ignored, and each brand keeps its first spelling."""
    names: dict[str, str] = {}
    positions = defaultdict(list)
    for at, brand in enumerate(brands):
        positions[names.setdefault(brand.casefold(), brand or NO_BRAND)].append(at)
    return {name: positions[name] for name in sorted(positions, key=str.casefold)}
