"""The preferences file, whose lines give a chosen headline and those that it was chosen over.

Each line is also an article that `corpus prepare` can read.
"""

import json
from collections import defaultdict
from collections.abc import Iterable
from datetime import UTC
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from headsmith.v1 import evaluator_pb2 as pb
from headsmith_shared.errors import unreadable
from headsmith_shared.model_store.pointers import brand_key
from headsmith_shared.storage.versioned import parse_versioned
from headsmith_shared.text.article import Article
from headsmith_shared.text.cleaner import clean_line


class _Line(BaseModel, coerce_numbers_to_str=True, str_strip_whitespace=True):
    """The fields of a line that training and the gate use."""

    format_version: Literal[1] = 1
    id: str
    brand: str = ""
    title: str
    passed_over: list[str]
    suggested: bool | None = None


def line_of(feedback: pb.Feedback) -> str:
    """Format the evaluator's feedback on one article as a line of the file."""
    line = _Line(
        id=feedback.article_id,
        brand=feedback.brand,
        title=feedback.headline,
        passed_over=list(feedback.passed_over),
        suggested=feedback.suggested,
    )
    others: dict[str, object] = {
        "chooser": pb.Chooser.Name(feedback.chooser).removeprefix("CHOOSER_").lower(),
        "slot": feedback.slot,
        "date": feedback.article_time.ToDatetime(UTC).isoformat(),
        "body": feedback.article_text,
    }
    if feedback.chooser == pb.CHOOSER_READERS:  # What drew clicks is no title to imitate.
        others["pretrain_only"] = True
    return json.dumps(line.model_dump() | others, ensure_ascii=False)


class Preferences:
    """A preferences file in memory, indexed by the brands and ids of a corpus's articles.

    Where a line or an article has no brand, the two match only if no other brand has that id.
    """

    def __init__(self, path: Path, ids_and_brands: Iterable[tuple[str, str]]) -> None:
        in_file = _lines_by_id_and_brand(path)
        in_corpus = defaultdict[str, set[str]](set)
        for article_id, brand in ids_and_brands:
            if article_id in in_file:
                in_corpus[article_id].add(brand_key(brand))
        self._lines: dict[tuple[str, str], list[_Line]] = {}
        for article_id, brands in in_corpus.items():
            by_brand = in_file[article_id]
            for brand in brands:
                if brand in by_brand:
                    self._lines[article_id, brand] = by_brand[brand]
                elif len(brands) == len(by_brand) == 1 and (not brand or "" in by_brand):
                    [self._lines[article_id, brand]] = by_brand.values()

    def pairs_for(self, article: Article) -> list[tuple[str, str]]:
        """Return the article's distinct pairs of a chosen headline and one that was passed over."""
        pairs = (
            (clean_line(line.title), clean_line(other))
            for line in self._lines_for(article)
            for other in line.passed_over
        )
        return list(dict.fromkeys(filter(all, pairs)))

    def was_suggested(self, article: Article) -> bool:
        """Whether a headline that was chosen for it came from a suggestion."""
        return any(line.suggested for line in self._lines_for(article))

    def _lines_for(self, article: Article) -> list[_Line]:
        return self._lines.get((article.id, brand_key(article.brand)), [])


def _lines_by_id_and_brand(path: Path) -> dict[str, dict[str, list[_Line]]]:
    lines = defaultdict[str, dict[str, list[_Line]]](dict)
    try:
        with path.open("rb") as file:
            for number, text in enumerate(file, 1):
                if text.strip():
                    line = parse_versioned(f"{path}:{number}", text, _Line)
                    lines[line.id].setdefault(brand_key(line.brand), []).append(line)
    except OSError as error:
        raise unreadable(path, error.strerror) from None
    return lines
