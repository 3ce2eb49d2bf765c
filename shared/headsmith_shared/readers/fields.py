"""From a record with named fields to an article."""

from collections.abc import Mapping

from headsmith_shared.errors import brief
from headsmith_shared.readers.entries import Entry, Found, Rejected
from headsmith_shared.text.article import Article

_USUAL_NAMES = {
    "title": ("title", "headline"),
    "body": ("body", "text", "content"),
    "lead": ("lead", "ingress", "standfirst"),
    "id": ("id",),
    "brand": ("brand",),
}


def entry_from_fields(place: str, record: Mapping[str, object]) -> Entry:
    by_name = {name.strip().lower(): value for name, value in record.items() if value is not None}
    values: dict[str, str] = {}
    for field, names in _USUAL_NAMES.items():
        present = [name for name in names if name in by_name]
        for name in present:
            value = by_name[name]
            if field == "id" and isinstance(value, int):
                value = str(value)
            if isinstance(value, str) and not values.get(field):
                # JSON can hold half a surrogate pair, which no encoding can.
                values[field] = value.encode(errors="ignore").decode()
        if field == "body" and present and field not in values:
            return Rejected(place, f"its field {present[0]!r} is not text")
    if "body" not in values and "lead" not in values:
        found = brief(", ".join(record), 80) or "nothing"
        return Rejected(place, f"no field named body, text or content; it has {found}")
    return Found(place, Article(**{"body": ""} | values))
