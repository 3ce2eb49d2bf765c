"""The preferences file, whose lines give a chosen headline and those that it was chosen over.

Each line is also an article that `corpus prepare` can read.
"""

import json
from collections import defaultdict
from datetime import UTC
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from headsmith.v1 import evaluator_pb2 as pb
from headsmith_shared.errors import unreadable
from headsmith_shared.storage.versioned import parse_versioned
from headsmith_shared.text.article import Article
from headsmith_shared.text.cleaner import clean_line


class _Line(BaseModel, coerce_numbers_to_str=True, str_strip_whitespace=True):
    """The fields of a line that preference training uses."""

    format_version: Literal[1] = 1
    id: str
    brand: str = ""
    title: str
    passed_over: list[str]


def line_of(feedback: pb.Feedback) -> str:
    """Format the evaluator's feedback on one article as a line of the file."""
    line = _Line(
        id=feedback.article_id,
        brand=feedback.brand,
        title=feedback.headline,
        passed_over=list(feedback.passed_over),
    )
    others = {
        "chooser": pb.Chooser.Name(feedback.chooser).removeprefix("CHOOSER_").lower(),
        "slot": feedback.slot,
        "suggested": feedback.suggested,
        "date": feedback.article_time.ToDatetime(UTC).isoformat(),
        "body": feedback.article_text,
    }
    return json.dumps(line.model_dump() | others, ensure_ascii=False)


class Preferences:
    """A preferences file in memory, indexed by article id."""

    def __init__(self, path: Path) -> None:
        self._lines = defaultdict[str, list[_Line]](list)
        try:
            with path.open("rb") as file:
                for number, text in enumerate(file, 1):
                    if text.strip():
                        line = parse_versioned(f"{path}:{number}", text, _Line)
                        self._lines[line.id].append(line)
        except OSError as error:
            raise unreadable(path, error.strerror) from None

    def pairs_for(self, article: Article) -> list[tuple[str, str]]:
        """Return the article's distinct pairs of a chosen headline and one that was passed over."""
        pairs = (
            (clean_line(line.title), clean_line(other))
            for line in self._lines.get(article.id, ())
            if may_be_one_brand(line.brand, article.brand)
            for other in line.passed_over
        )
        return list(dict.fromkeys(filter(all, pairs)))


def may_be_one_brand(one: str, other: str) -> bool:
    """Whether two brands match or either is unknown. Different brands may use the same ids."""
    return not (one and other) or one.casefold() == other.casefold()
