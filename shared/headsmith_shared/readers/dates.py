"""Parsing dates in the many forms that exports and spreadsheets use."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime
from functools import cache, lru_cache
from typing import Any

_LANGUAGES = "en da de es et fi fr id it nb nl pl pt ru sv tr uk".split()
_NUMERIC = re.compile(r"(?<![\d:./-])(\d{1,2})([./-]) ?(\d{1,2})\2 ?(\d{4}|\d{2})(?!\d)")
_RFC_822 = re.compile(r"[\w, ]+ \d\d?:\d\d(:\d\d)? ([+-]\d{4}|GMT)( \d{4})?")
_SPREADSHEET_EPOCH = datetime(1899, 12, 30)


def parse_date(value: object, order: str | None) -> datetime | None:
    """Parse a date into UTC, which is assumed if no zone is given.

    Returns None for an empty value, and raises `ValueError` for an invalid or ambiguous one.
    """
    text = str(value).strip()
    # MySQL, and so WordPress, writes "no date" as zeros.
    if text.lower() in ("", "0", "none", "nan", "nat", "null") or text.startswith("0000"):
        return None
    try:
        moment = _parse(text[:100], order)
        moment = (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).astimezone(UTC)
    except (OverflowError, OSError):
        raise ValueError("is not a date") from None
    # A mistyped future date would put the article among the newest for good.
    if moment > datetime.now(UTC) + timedelta(days=366):
        raise ValueError(f"reads as {moment:%Y-%m-%d}, which is far in the future")
    return moment


def _parse(text: str, order: str | None) -> datetime:
    if re.fullmatch(r"\d{5}(\.\d+)?", text):
        return _SPREADSHEET_EPOCH + timedelta(days=float(text))
    if re.fullmatch(r"\d{9,10}(\.\d+)?|\d{13}(\.0)?", text):
        return datetime.fromtimestamp(float(text) / (1000 if float(text) > 1e11 else 1), UTC)
    # dateparser takes longer over a date than we do over an article, so the standards go first.
    with suppress(ValueError):
        if _RFC_822.fullmatch(text):
            return parsedate_to_datetime(text)
        return datetime.fromisoformat(re.sub(r"^\d{8}(?=\d{4})", r"\g<0>T", text))
    if not (moment := _written_date(text, _order_in(text, order))):
        raise ValueError("is not a date, or lacks its day, month or year")
    return moment


def _order_in(text: str, given: str | None) -> str:
    """A library would guess at 02/03/2024, and put some articles in the wrong month."""
    if not (numeric := _NUMERIC.search(text)):
        return "YMD" if re.match(r"\d{4}", text) else "DMY"
    first, mark, second = int(numeric[1]), numeric[2], int(numeric[3])
    if given:
        return given.upper()
    if mark == "-" and len(numeric[4]) == 2:
        raise ValueError("could be year first or year last: pass --date-order, if it is last")
    if mark != "." and first != second and max(first, second) <= 12:
        raise ValueError("could be day first or month first: pass --date-order dmy or mdy")
    return "DMY" if second <= 12 else "MDY"


@lru_cache(maxsize=4096)
def _written_date(text: str, order: str) -> datetime | None:
    moment: datetime | None = _parser(order).get_date_data(text).date_obj
    return moment


@cache
def _parser(order: str) -> Any:
    from dateparser.date import DateDataParser  # It is slow to import.

    settings: Any = {"DATE_ORDER": order, "STRICT_PARSING": True, "PARSERS": ["absolute-time"]}
    return DateDataParser(_LANGUAGES, use_given_order=True, settings=settings)
