"""What a reader yields: an article or the reason why a record is none, and where it stood."""

from dataclasses import dataclass

from headsmith_shared.text.article import Article

MAX_RECORD_BYTES = 16 * 1024 * 1024


@dataclass(frozen=True)
class Found:
    place: str  # Such as "news.jsonl:12".
    article: Article


@dataclass(frozen=True)
class Rejected:
    place: str
    cause: str


Entry = Found | Rejected


class Unreadable(Exception):
    """Raised by a reader that cannot go on with its file. The message is the cause."""
