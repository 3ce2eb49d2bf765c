"""Ghost's exports, in which a post's text is HTML, or else Lexical or Mobiledoc from its editor."""

import json
from typing import Any

from markdown_it import MarkdownIt

from headsmith_shared.readers.entries import Fields


def is_record(post: dict[str, Any]) -> bool:
    return (
        "mobiledoc" in post
        or "lexical" in post
        or ("slug" in post and "uuid" in post and "html" in post)
    )


def site_title(tables: dict[str, Any]) -> Any:
    settings = tables.get("settings")
    rows = [row for row in settings if isinstance(row, dict)] if isinstance(settings, list) else []
    return next((row.get("value") for row in rows if row.get("key") == "title"), None)


def fields(post: dict[str, Any]) -> Fields:
    return {
        "title": post.get("title"),
        "lead": post.get("custom_excerpt"),
        "body": post.get("html") or post.get("plaintext") or _from_editor(post),
        "date": post.get("published_at") or post.get("created_at"),
        "id": post.get("id"),
        "url": post.get("url") or post.get("canonical_url"),
        "status": post.get("status"),
        "pretrain_only": post.get("type") == "page" or bool(post.get("page")),
    }


def _from_editor(post: dict[str, Any]) -> list[str]:
    if post.get("lexical"):
        return [_lexical(node) for node in json.loads(post["lexical"])["root"]["children"]]
    if post.get("mobiledoc"):
        document = json.loads(post["mobiledoc"])
        return [_mobiledoc(section, document) for section in document["sections"]]
    return [_card(post)]


def _lexical(node: dict[str, Any]) -> str:
    if node.get("type") == "linebreak":
        return "\n"
    children = map(_lexical, node.get("children", ()))
    return (
        node.get("text")
        or _card(node)
        or ("\n" if node.get("type") == "list" else "").join(children)
    )


def _mobiledoc(section: list[Any], document: dict[str, Any]) -> str:
    def text(markers: list[list[Any]]) -> str:
        return "".join(" " if is_atom else value for is_atom, _, _, value in markers)

    match section:
        case [1, _, markers, *_]:
            return text(markers)
        case [3, _, items, *_]:
            return "\n".join(map(text, items))
        case [10, card]:
            return _card(document["cards"][card][1])
    return ""


def _card(card: dict[str, Any]) -> str:
    if card.get("markdown"):
        return str(MarkdownIt().render(card["markdown"]))
    return "" if "url" in card else card.get("html") or ""  # A card with a URL is an embed.
