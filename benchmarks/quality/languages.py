"""How well published headlines survive restyling and the filter for wrong languages.

python -m benchmarks.quality.languages FILE...

Each file has JSON lines, gzipped, with a `title` and a `body`.
"""

import argparse
import gzip
import json
import random
from collections import Counter, defaultdict
from itertools import islice
from pathlib import Path

import regex

from headsmith_generator.analysis.article_index import ArticleIndex
from headsmith_generator.style.edits import restyle
from headsmith_generator.style.house import Style
from headsmith_generator.style.wrong_language import is_in_wrong_language

_WORD_START = regex.compile(r"(?<![\p{L}\p{N}\p{M}'’.])\p{Ll}(?!\p{Ll}*\p{Lu})")
_OTHER_HEADLINES = 5  # Of each other language, for each article.


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--most", type=int, default=1000, help="articles from each file")
    parser.add_argument("--show", action="store_true", help="print each mistake")
    options = parser.parse_args()
    stories = defaultdict[str, list[tuple[str, ArticleIndex]]](list)
    for path in options.files:
        with gzip.open(path, "rt", encoding="utf-8") as lines:
            for row in map(json.loads, islice(lines, options.most)):
                article = ArticleIndex(row["body"])
                stories[article.language.code].append((row["title"], article))

    right, tried, chance = Counter[str](), Counter[str](), random.Random(0)

    def count(measure: str, is_right: bool, shown: str) -> None:
        tried[measure] += 1
        right[measure] += is_right
        if options.show and not is_right:
            print(f"{measure}: {shown}")

    for code, own in stories.items():
        for title, article in own:
            count(f"{code} own headline passes", not is_in_wrong_language(title, article), title)
            for other in sorted(stories.keys() - {code}):
                some = chance.sample(stories[other], min(_OTHER_HEADLINES, len(stories[other])))
                for wrong, _ in some:
                    count(f"{code} rejects {other}", is_in_wrong_language(wrong, article), wrong)
            if article.language.has_headline_style:
                titled = _WORD_START.sub(lambda letter: letter[0].upper(), title)
                for name, written in (("as published", title), ("from title case", titled)):
                    styled = restyle(written, Style(case="sentence"), article)
                    count(f"{code} case {name}", styled == title, f"{title} -> {styled}")
    for measure in sorted(tried):
        print(f"{measure}: {right[measure]} of {tried[measure]}")


if __name__ == "__main__":
    main()
