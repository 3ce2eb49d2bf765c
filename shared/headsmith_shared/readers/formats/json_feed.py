"""JSON Feed, versions 1 and 1.1."""

from typing import Any

from headsmith_shared.readers.entries import Fields


def is_feed(document: dict[str, Any]) -> bool:
    return "jsonfeed.org" in str(document.get("version"))


def is_record(item: dict[str, Any]) -> bool:
    return "id" in item and ("content_html" in item or "content_text" in item)


def fields(item: dict[str, Any]) -> Fields:
    return {
        "title": item.get("title"),
        "lead": item.get("summary"),
        "body": item.get("content_html") or item.get("content_text"),
        "date": item.get("date_published") or item.get("date_modified"),
        "id": item.get("id"),
        "url": item.get("url"),
    }
