"""Parsing dates in the many forms that exports and spreadsheets use."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from email.utils import parsedate_to_datetime
from functools import lru_cache

from dateutil import parser

_NUMERIC = re.compile(r"(?<![\d:./-])(\d{1,2})([./-]) ?(\d{1,2})\2 ?(\d{4}|\d{2})(?!\d)")
_NAMED_MONTH = re.compile(r"\b(\d{1,2})\.? (?:de )?([^\W\d]{3,})\.? (?:de )?(\d{4}\b(?: \d.*)?)")
_MONTHS = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split()
_LANGUAGES = "da de es et fi fr id it nb nl pl pt ru sv tr uk".split()
_SPREADSHEET_EPOCH = datetime(1899, 12, 30)


def parse_date(value: object, order: str | None) -> datetime | None:
    """Parse a date into UTC, which is assumed if no zone is given.

    Returns None for an empty value, and raises `ValueError` for an invalid or ambiguous one.
    """
    try:
        moment = _parse(value.strip() if isinstance(value, str) else value, order)
        if moment is None:
            return None
        moment = (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).astimezone(UTC)
    except (OverflowError, OSError, parser.ParserError):
        raise ValueError("is not a date") from None
    # A mistyped future date would put the article among the newest for good.
    if moment > datetime.now(UTC) + timedelta(days=366):
        raise ValueError(f"reads as {moment:%Y-%m-%d}, which is far in the future")
    return moment


def _parse(value: object, order: str | None) -> datetime | None:
    if isinstance(value, datetime):
        return value
    if isinstance(value, date):
        return datetime.combine(value, time())
    text = str(value)
    # MySQL, and so WordPress, writes "no date" as zeros.
    if value is None or text.lower() in ("", "0", "nan", "nat", "null") or text.startswith("0000"):
        return None
    if len(text) > 64:
        raise ValueError("is not a date")
    if re.fullmatch(r"\d{5}(\.\d+)?", text):
        return _SPREADSHEET_EPOCH + timedelta(days=float(text))
    if re.fullmatch(r"\d{9,10}(\.\d+)?|\d{13}(\.0)?", text):
        return datetime.fromtimestamp(float(text) / (1000 if float(text) > 1e11 else 1), UTC)
    with suppress(ValueError):
        return datetime.fromisoformat(text)
    if (named := _NAMED_MONTH.search(text)) and (month := _english_month(named[2].lower())):
        text = f"{named[1]} {month} {named[3]}"
    if re.match(r"(\w{3},? )?\d{1,2} \w{3} \d{2,4} \d{1,2}:\d\d(:\d\d)?( (?![AP]M)\S+)?$", text):
        with suppress(ValueError):
            return parsedate_to_datetime(text)

    numeric = _NUMERIC.search(text)
    day_first = numeric is not None and _is_day_first(numeric, order)
    # Parsing with two different defaults reveals whether the text leaves out a part.
    one, other = (
        parser.parse(
            text, default=datetime(year, month, month), dayfirst=day_first, tzinfos=_offset_only
        )
        for year, month in ((2000, 1), (2004, 3))
    )
    if one != other:
        raise ValueError("lacks a day, month or year")
    return one


@lru_cache(maxsize=256)
def _english_month(name: str) -> str | None:
    """Translate a month's name into English. Returns None if it is English already or ambiguous."""
    if parser.parserinfo().month(name):
        return None
    import dateparser  # It is slow to import and to run, which is why results are cached.

    readings = [dateparser.parse(f"15 {name} 2001", languages=[each]) for each in _LANGUAGES]
    months = {each.month for each in readings if each and (each.day, each.year) == (15, 2001)}
    return _MONTHS[months.pop() - 1] if len(months) == 1 else None


def _is_day_first(numeric: re.Match[str], order: str | None) -> bool:
    first, second = int(numeric[1]), int(numeric[3])
    if order:
        return order == "dmy"
    if numeric[2] == "-" and len(numeric[4]) == 2:
        raise ValueError("could be year first or year last: pass --date-order, if it is last")
    if numeric[2] == "." or first > 12:
        return True
    if second > 12 or first == second:
        return False
    raise ValueError("could be day first or month first: pass --date-order dmy or mdy")


def _offset_only(_zone_name: str | None, offset: int | None) -> int:
    """Ignore zone names: "CST" is ambiguous, and a few hours do not matter to a split by date."""
    return offset or 0
