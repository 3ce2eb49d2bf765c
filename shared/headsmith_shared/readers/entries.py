"""The plain data that readers produce: fields, articles, and rejected records with their causes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from headsmith_shared.text.article import Article

# The fields of an article that a user can locate with --column or in a mapping file.
FIELDS = ("title", "lead", "body", "date", "brand", "id", "url", "status")
# A record's raw values, by the names in `usual_names.toml`. Any may be absent.
Fields = dict[str, Any]
EMPTY: tuple[Any, ...] = (None, "", [])


@dataclass(frozen=True)
class ArticleEntry:
    """An article that was read, with its location in the input."""

    place: str  # Such as "news.jsonl:12".
    article: Article
    warning: str = ""  # A problem that did not prevent reading, such as an invalid date.


@dataclass(frozen=True)
class Rejected:
    """A record or file that yielded no article, with its location and the cause."""

    place: str
    cause: str
    # False if the record is valid but is not an article, such as a picture in an export.
    is_fault: bool = True


Entry = ArticleEntry | Rejected


@dataclass(frozen=True)
class Deferred:
    """A record whose slow parsing is put off, so that a worker process can do it.

    It must be picklable.
    """

    place: str
    read: Callable[[], Entry]
    characters: int


Record = Entry | Deferred


class Unreadable(Exception):
    """Raised when a record or a file cannot be read, with the cause as its message."""

    def at(self, location: str) -> Rejected:
        return Rejected(location, str(self), is_fault=not isinstance(self, NotAnArticle))


class NotAnArticle(Unreadable):
    """Raised for a valid record that is something other than an article."""
