"""Converting the raw fields that a format extracts from a record into an `Article`."""

import json
import re
import zlib
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar
from zipfile import BadZipFile

from headsmith_shared.errors import shorten
from headsmith_shared.readers.dates import parse_date
from headsmith_shared.readers.entries import (
    ArticleEntry,
    Deferred,
    Entry,
    Fields,
    Rejected,
    Unreadable,
)
from headsmith_shared.readers.options import ReadOptions
from headsmith_shared.readers.rich_text import markdown_as_html, rich_text, translations
from headsmith_shared.readers.source import Source
from headsmith_shared.text.article import Article

Raw = TypeVar("Raw")

_TEXTS = ("title", "lead", "body", "brand", "id", "url")
_UNPUBLISHED = re.compile(
    r"(?i)(?:\w+:)?(?:(?:auto-)?draft|pending|private|future|scheduled|trash|deleted|unpublished"
    r"|withheld|embargoed|cancell?ed|killed|\w*trashed|false)"
)
_MISREAD = re.compile(r"\b[À-ÿ]{4,}\b")  # Cyrillic or Greek that was decoded as Windows-1252.


def entry(location: str, options: ReadOptions, extract: Callable[[Raw], Fields], raw: Raw) -> Entry:
    """Convert one record. Any error becomes a `Rejected`, so the rest of the file is still read."""
    try:
        return _article(location, extract(raw), options)
    except Unreadable as error:
        return error.at(location)
    except (BadZipFile, zlib.error) as error:  # A Word document's part, or a Substack post.
        return Rejected(location, f"is damaged ({shorten(error, 100)})")
    except (AttributeError, LookupError, TypeError, ValueError, RecursionError) as error:
        return Rejected(location, f"does not follow its format ({shorten(error, 100)})")


def deferred(source: Source, extract: Callable[[ReadOptions, str], Fields]) -> Deferred:
    """Wrap a file that is a single record and is slow to parse, so that it can be parsed later."""
    text, options = source.whole_text(), source.options
    read = partial(entry, source.name, options, partial(extract, options), text)
    return Deferred(source.name, read, len(text))


def _article(location: str, fields: Fields, options: ReadOptions) -> ArticleEntry:
    fields, warning = _in_one_language(fields)
    if fields.get("has_markdown") and isinstance(body := fields.get("body"), str):
        fields = fields | {"body": markdown_as_html(body)}
    texts = {name: _text(name, fields.get(name)) for name in _TEXTS}
    if sum(map(len, texts.values())) > options.max_record_bytes:
        raise Unreadable(options.too_large)
    date = None
    try:
        date = parse_date(_unwrapped(fields.get("date")), options.date_order)
    except ValueError as error:
        warning = f"left undated: {shorten(fields['date'], 40)!r} {error}"
    if fields.get("body") and not texts["body"]:
        warning = "no text was found in its body"
    if not texts["body"].isascii() and len(_MISREAD.findall(texts["body"], 0, 2000)) > 1:
        warning = "its text looks garbled: name the file's encoding with --encoding"
    article = Article(
        title=texts["title"],
        lead=texts["lead"],
        body=texts["body"],
        brand=options.brand or texts["brand"],
        id=texts["id"].strip(),
        url=texts["url"].strip(),
        date=date,
        draft=_is_draft(fields),
        pretrain_only=options.pretrain_only or fields.get("pretrain_only") is True,
    )
    return ArticleEntry(location, article, warning)


def _in_one_language(fields: Fields) -> tuple[Fields, str]:
    """Take the fields that are keyed by locale in one language, and warn of any that lack it.

    It is the first of the title's languages that the body has too, or else the body's first.
    """
    written = {}
    for name in ("title", "lead", "body"):
        values = translations(fields.get(name))
        written[name] = {key: each for key, each in values.items() if rich_text(each).strip()}
    bodies = written["body"]
    locales = [each for each in written["title"] if not bodies or _nearest(each, bodies)]
    locale = next(iter(locales or bodies), None)
    if locale is None:
        return fields, ""
    chosen = {name: _nearest(locale, values) for name, values in written.items() if values}
    lacking = " or ".join(name for name, value in chosen.items() if value is None)
    return fields | chosen, f"has no {lacking} in {locale}" if lacking else ""


def _nearest(locale: str, values: dict[str, Any]) -> Any:
    """The value in this locale, or else in another of its language, as en-GB is to en-US."""
    same_language = (value for key, value in values.items() if key[:2] == locale[:2])
    return values.get(locale) or next(same_language, None)


def _is_draft(fields: Fields) -> bool:
    status, draft, published = (
        str(fields.get(name)).strip().lower() for name in ("status", "draft", "is_published")
    )
    is_flagged = draft in ("true", "1", "yes") or published == "false"
    return is_flagged or bool(_UNPUBLISHED.fullmatch(status))


def _unwrapped(value: Any) -> Any:
    """Many APIs wrap a value in an object or a list, as in [{"value": "2024-03-02"}]."""
    if isinstance(value, list) and len(value) == 1:
        return _unwrapped(value[0])
    if isinstance(value, Mapping):
        keys = (key for key in ("name", "$oid", "$date") if key in value)
        return rich_text(value) or next(map(value.get, keys), None)
    return value


def _text(name: str, value: Any) -> str:
    if name == "body" and isinstance(value, str) and value.startswith(('{"', '[{"')):
        with suppress(ValueError):  # A table's cell may hold a tree as JSON.
            value = rich_text(json.loads(value)) or value
    if isinstance(value, bytes):
        value = value.decode(errors="replace")
    elif isinstance(value, list | Mapping):
        value = rich_text(value) if name in ("body", "lead") else _unwrapped(value)
    if value is None or value != value:  # Data frames write a missing value as NaN.
        return ""
    if isinstance(value, str):
        # JSON can hold a lone surrogate, which cannot be encoded, so it is dropped.
        return value if value.isascii() else value.encode(errors="ignore").decode()
    if name in ("body", "lead"):
        raise Unreadable(f"its {name} is not text")
    if isinstance(value, list):
        return "\n\n".join(_text(name, each) for each in value)
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)
