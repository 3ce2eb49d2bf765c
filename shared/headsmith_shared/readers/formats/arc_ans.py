"""Arc XP's ANS stories."""

from typing import Any

from headsmith_shared.readers.entries import Fields, NotAnArticle


def is_record(record: dict[str, Any]) -> bool:
    has_parts = "content_elements" in record or isinstance(record.get("headlines"), dict)
    return has_parts and record.get("type") != "results"


def fields(story: dict[str, Any]) -> Fields:
    if (kind := story.get("type", "story")) != "story":
        raise NotAnArticle(f"is an ANS {str(kind)[:40]}")

    def basic(name: str) -> Any:
        return (story.get(name) or {}).get("basic")

    published = (story.get("revision") or {}).get("published", True)
    dates = ("first_publish_date", "display_date", "publish_date", "created_date")
    return {
        "title": basic("headlines"),
        "lead": basic("subheadlines") or basic("description"),
        "body": _paragraphs(story.get("content_elements") or []),
        "date": next(filter(None, map(story.get, dates)), None),
        "brand": story.get("canonical_website") or story.get("owner"),
        "id": story.get("_id"),
        "url": story.get("canonical_url"),
        "status": "" if published else "draft",
    }


def _paragraphs(elements: list[dict[str, Any]]) -> list[str]:
    """A story's paragraphs, without pictures, embeds, corrections or links to other stories."""
    paragraphs = []
    for element in elements:
        match element.get("type"):
            case "text" | "header" | "blockquote" | "raw_html":
                paragraphs.append(element.get("content") or "")
            case "list":
                paragraphs += _paragraphs(element.get("items") or [])
            case "quote" | "element_group" if element.get("subtype") != "pullquote":
                paragraphs += _paragraphs(element.get("content_elements") or [])
    return paragraphs
