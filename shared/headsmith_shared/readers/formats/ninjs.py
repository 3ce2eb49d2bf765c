"""ninjs, the IPTC's News in JSON, versions 1 to 3."""

from typing import Any

from headsmith_shared.readers.entries import Fields, NotAnArticle

_BODIES = ("body_html5", "body_html", "body_xhtml", "body_text")
_DATES = ("firstcreated", "contentcreated", "versioncreated")
_NOT_ARTICLES = ("picture", "graphic", "audio", "video", "event", "planning")


def is_record(record: dict[str, Any]) -> bool:
    if isinstance(record.get("bodies"), list) or isinstance(record.get("headlines"), list):
        return True
    names = {name.lower() for name in record}
    return not names.isdisjoint(("uri", "guid")) and not names.isdisjoint(
        (*_BODIES, "versioncreated", "renditions")
    )


def fields(record: dict[str, Any]) -> Fields:
    item = {name.lower(): value for name, value in record.items()}  # Version 3 is in camel case.
    if (kind := item.get("type", "text")) in _NOT_ARTICLES:
        raise NotAnArticle(f"is an item of the type {str(kind)[:40]}")
    bodies = sorted(item.get("bodies") or (), key=_body_sort_key)
    headlines = sorted(
        item.get("headlines") or (), key=lambda each: each.get("role", "main") != "main"
    )
    leads = [each for each in item.get("descriptions") or () if "caption" not in _labels(each)]
    return {
        "title": headlines[0] if headlines else item.get("headline"),
        "lead": leads[0] if leads else item.get("description_text") or item.get("description_html"),
        "body": bodies[0] if bodies else next(filter(None, map(item.get, _BODIES)), None),
        "date": next(filter(None, map(item.get, _DATES)), None),
        "brand": item.get("copyrightholder") or item.get("source"),
        "id": item.get("uri") or item.get("guid"),
        "status": item.get("pubstatus"),
    }


def _body_sort_key(body: dict[str, Any]) -> tuple[bool, bool]:
    """Sorts the full story before excerpts, and HTML before plain text."""
    labels = _labels(body)
    is_excerpt = any(role in labels for role in ("teaser", "summary", "short", "fact"))
    return is_excerpt, "html" not in labels


def _labels(part: dict[str, Any]) -> str:
    return " ".join(str(value) for name, value in part.items() if name != "value").lower()
