"""What Ghost's exports need beyond their mapping: the site's title, and its editors' formats."""

import json
from typing import Any

from headsmith_shared.readers.entries import Fields


def site_title(tables: dict[str, Any]) -> Any:
    settings = tables.get("settings")
    rows = [row for row in settings if isinstance(row, dict)] if isinstance(settings, list) else []
    return next((row.get("value") for row in rows if row.get("key") == "title"), None)


def more_fields(post: dict[str, Any]) -> Fields:
    body: Any = {"markdown": post.get("markdown")}
    if post.get("lexical"):
        body = json.loads(post["lexical"])
    elif post.get("mobiledoc"):
        document = json.loads(post["mobiledoc"])
        body = [_mobiledoc(section, document) for section in document["sections"]]
    return {"body": body, "pretrain_only": post.get("type") == "page" or bool(post.get("page"))}


def _mobiledoc(section: list[Any], document: dict[str, Any]) -> Any:
    def text(markers: list[list[Any]]) -> str:
        return "".join(" " if is_atom else value for is_atom, _, _, value in markers)

    match section:
        case [1, _, markers, *_]:
            return text(markers)
        case [3, _, items, *_]:
            return "\n".join(map(text, items))
        case [10, card]:
            return document["cards"][card][1] | {"type": document["cards"][card][0]}
    return ""
