"""A study's folder. docs/study.md describes it for users."""

from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from headsmith_evaluator.scoring.predictions import Headline
from headsmith_shared.errors import invalid_setting
from headsmith_shared.storage.versioned import read_versioned

KEY = "key.json"
RATINGS = "ratings.json"
WORKBOOKS = "workbooks"

# Each implies those before it.
CRITERIA = {
    "language": "Correct and sensible on its own?",
    "usable": "Also true to the article?",
    "good": "Also fit to publish unedited?",
}
Source = Literal["real", "generated", "versus"]  # The last is the second system, if there is one.
Mark = Literal[0, 1] | None


class Origin(Headline):
    """A headline as it was written before blinding, and whether it is real or generated."""

    source: Source
    is_first: bool = False  # Whether it was its system's first suggestion.


class Row(BaseModel):
    """One blinded headline that the raters mark."""

    id: str  # Such as "017-03": the article's number and the row's position under it.
    shown: str
    origins: list[Origin]  # There are several if different headlines became the same when blinded.


class StudyArticle(BaseModel):
    """An article in the study, with its blinded text and its rows."""

    id: str
    brand: str
    title: str
    shown: str
    rows: list[Row]


class StudyKey(BaseModel):
    """The content of key.json, which reveals each row's source and which raters must not see."""

    format_version: Literal[1] = 1
    seed: int
    system: dict[str, Any]
    versus: dict[str, Any] | None = None
    raters: dict[str, str]  # The code that begins each row's id in that rater's workbook.
    articles: list[StudyArticle]

    @property
    def rows(self) -> dict[str, Row]:
        return {row.id: row for article in self.articles for row in article.rows}


class Rating(BaseModel):
    """One rater's marks and comment for one row."""

    language: Mark = None
    usable: Mark = None
    good: Mark = None
    comment: str = ""

    @property
    def marks(self) -> list[Mark]:
        return [getattr(self, criterion) for criterion in CRITERIA]


class Ratings(BaseModel):
    """The content of ratings.json: all the ratings that have been imported."""

    format_version: Literal[1] = 1
    raters: dict[str, dict[str, Rating]] = {}  # By rater and row.


def read_study(folder: Path) -> tuple[StudyKey, Ratings]:
    if not (folder / KEY).exists():
        raise invalid_setting(f"{folder}: is not a study's folder, as it has no {KEY}")
    key = read_versioned(folder / KEY, StudyKey)
    has_ratings = (folder / RATINGS).exists()
    return key, read_versioned(folder / RATINGS, Ratings) if has_ratings else Ratings()
