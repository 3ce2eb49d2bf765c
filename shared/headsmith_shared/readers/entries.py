"""What reading yields: an article or the reason why a record is none, and where it stood."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from headsmith_shared.text.article import Article

# The fields of an article that a user can locate with --column or in a mapping file.
FIELDS = ("title", "lead", "body", "date", "brand", "id", "url", "status")
# A record's raw values, by the names in `FIELDS` and the flags in `columns.py`. Any may be absent.
Fields = dict[str, Any]


@dataclass(frozen=True)
class Found:
    place: str  # Such as "news.jsonl:12".
    article: Article
    warning: str = ""  # What could not be read of an article that is otherwise whole.


@dataclass(frozen=True)
class Rejected:
    place: str
    cause: str
    # False for what an export holds besides articles, such as a picture.
    is_fault: bool = True


Entry = Found | Rejected


@dataclass(frozen=True)
class Deferred:
    """A record that is slow to read. It can be pickled, so that any process can do the work."""

    place: str
    read: Callable[[], Entry]
    characters: int


Record = Entry | Deferred


class Unreadable(Exception):
    """A record or a file cannot be read. The message is the cause."""

    def at(self, location: str) -> Rejected:
        return Rejected(location, str(self), is_fault=not isinstance(self, NotAnArticle))


class NotAnArticle(Unreadable):
    """A record is sound, but is of some other kind."""
