"""The dateline that opens wire copy, such as "PORT ANSEL (AP) — ". It is no part of the story."""

import regex

_AGENCY = r"\((?:\p{Lu}[\p{L}.&/]*)(?: \p{Lu}[\p{L}.]*){0,3}\)"
_DASH = r" ?(?:[–—]|--?(?= )|--) ?"
_NAME = r"\p{Lu}[\p{L}.'’\-]*(?: \p{Lu}[\p{L}.'’\-]*){0,3}"
_CAPITALS = r"\p{Lu}[\p{Lu}.'’\-]+\p{Lu}(?: \p{Lu}[\p{Lu}.'’\-]+){0,3}"
_REGION_AND_DATE = rf"(?:, {_NAME}(?: \d{{1,2}})?){{0,2}}"
# A name in brackets needs a dash after it, or "Tesla (TSLA) Q3 profit fell" would lose its subject.
_AGENCY_WITHOUT_DASH = r"\((?:AFP|AP|CNN|Reuters)\) ?"
_DATELINE = regex.compile(
    rf"^(?:(?:{_NAME}{_REGION_AND_DATE} )?(?:{_AGENCY}{_DASH}|{_AGENCY_WITHOUT_DASH})"
    rf"|{_CAPITALS}{_REGION_AND_DATE}{_DASH})(?=[\p{{Lu}}\d\"“‘'])",
    regex.MULTILINE,
)
_OPENING = 1000  # Characters. A byline or a standfirst may stand above the dateline.


def dateline_in(text: str) -> tuple[int, int]:
    """The span of an article's dateline, which is empty if it has none."""
    found = _DATELINE.search(text, 0, _OPENING)
    return found.span() if found else (0, 0)


def without_dateline(text: str) -> str:
    start, end = dateline_in(text)
    return text[:start] + text[end:]
