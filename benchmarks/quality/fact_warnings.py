"""How often published headlines get a fact warning: as they are, and with one fact swapped."""

import argparse
import json
import random
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from statistics import mean

import regex

from benchmarks.news import names_in, sample
from headsmith_generator.analysis.article_index import ArticleIndex
from headsmith_generator.verifiers.lexical import compare
from headsmith_shared.text.article import Article

_QUOTED = regex.compile(r"""(?<=^|\s)['"‘“«]([^'"‘’“”«»]{4,60})['"’”»](?!\p{L})""")
KINDS = ("untouched", "number", "name", "quote")


def swaps(
    article: Article, others: list[Article], chance: random.Random
) -> Iterator[tuple[str, int, int, str]]:
    """A kind, a span of the title, and something to put there that the article does not have."""
    title, text = article.title, article.text.lower()
    if number := regex.search(r"\d+", title):
        digits = len(number[0])
        foreign = [
            str(n)
            for n in range(10 ** (digits - 1) + 1, 10**digits)[:3000]
            if str(n) not in text + title
        ]
        if foreign:
            yield "number", *number.span(), chance.choice(foreign)
    own_names = [part for name in names_in(article) for part in (name, name.split()[-1])]
    if own := [found for name in own_names if (found := regex.search(rf"\b{name}\b", title))]:
        names = [name for other in chance.sample(others, 5) for name in names_in(other)]
        # "Republicans" is no foreign name in an article about a Republican.
        if foreign := [
            name for name in names if not any(word[:6] in text for word in name.lower().split())
        ]:
            yield "name", *chance.choice(own).span(), chance.choice(foreign)
    if quote := _QUOTED.search(title):
        quotes = [found[1] for other in others if (found := _QUOTED.search(other.title))]
        if foreign := [each for each in quotes if each.lower() not in text + title.lower()]:
            yield "quote", *quote.span(1), chance.choice(foreign)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", type=Path, nargs="+", help="One for each publisher.")
    parser.add_argument("--articles", type=int, default=300, help="Of each publisher.")
    parser.add_argument("--show", choices=KINDS, help="Print the false alarms, or a kind's misses.")
    arguments = parser.parse_args()
    flagged = defaultdict[str, dict[str, list[bool]]](lambda: defaultdict(list))
    for file in arguments.files:
        articles, chance = sample([file], arguments.articles), random.Random(0)
        for article in articles:
            index, title = ArticleIndex(article.text), article.title
            for kind, start, end, foreign in [
                ("untouched", 0, len(title), title),
                *swaps(article, articles, chance),
            ]:
                headline = title[:start] + foreign + title[end:]
                warnings = compare(headline, index).warnings
                # A swap counts as found only if the warning is about it.
                found = [
                    w.text for w in warnings if w.start < start + len(foreign) and w.end > start
                ]
                for group in (file.name.split(".")[0], "all"):
                    flagged[group][kind].append(bool(found))
                if kind == arguments.show and bool(found) == (kind == "untouched"):
                    print(headline, found or [foreign])
    flagged["all"] = flagged.pop("all")
    print(f"{'Flagged, % (of)':<22}" + "".join(f"{kind:>15}" for kind in KINDS))
    for group, kinds in flagged.items():
        cells = (
            f"{100 * mean(kinds[k]):.1f} ({len(kinds[k])})" if k in kinds else "" for k in KINDS
        )
        print(f"{group:<22}" + "".join(f"{cell:>15}" for cell in cells))
    print(
        json.dumps(
            {group: {k: mean(v) for k, v in kinds.items()} for group, kinds in flagged.items()}
        )
    )


if __name__ == "__main__":
    main()
