"""The text of a rich-text tree, whichever editor wrote it.

Lexical, Portable Text, Contentful, ProseMirror, Slate, Editor.js and ANS differ only in names.
"""

import re
from collections.abc import Mapping
from typing import Any

from markdown_it import MarkdownIt

from headsmith_shared.text.markup import as_superscript

_KINDS = ("nodeType", "_type", "type", "__component")
_TEXTS = ("rendered", "html", "text", "value", "content", "body")
_BRANCHES = "root json blocks content_elements children content items rows cells data".split()
_NOT_THE_STORY = re.compile(
    r"(?i)^(?!.*text).*(image|picture|media)|figure|gallery|video|audio|embed|upload|bookmark"
    r"|button|caption|correction|pull.?quote|interstitial|footnote|reference"
    r"|^(story|file|signup|product)$"
)
_LOCALE = re.compile(r"[a-z]{2}([-_]\w{2,4}){0,2}")
_MARKDOWN = MarkdownIt().enable(["table", "strikethrough"])
_LEXICAL_MARKS = {4: "strikethrough", 64: "superscript"}  # Bits of a node's `format`.


def rich_text(node: Any) -> str:
    """Blocks become paragraphs. The result may have HTML in it, as the tree's own strings may."""
    if isinstance(node, list):
        return "\n\n".join(filter(None, map(rich_text, node)))
    if not isinstance(node, Mapping):
        return node if isinstance(node, str) else ""
    kind = str(next(filter(None, map(node.get, _KINDS)), "")).lower()
    if _NOT_THE_STORY.search(f"{kind}{node.get('subtype') or ''}") or {"url", "html"} <= {*node}:
        return ""  # HTML with a URL is an embed.
    if kind.endswith("break"):
        return "\n"
    if node.get("markdown"):
        return markdown_as_html(node["markdown"])
    if text := next((node[key] for key in _TEXTS if isinstance(node.get(key), str)), ""):
        return _marked(text, node)
    branch = next((key for key in (*_BRANCHES, *_TEXTS) if node.get(key)), None)
    if branch is None:
        return rich_text(next(iter(translations(node).values()), None))
    if not isinstance(inner := node[branch], list):
        return rich_text(inner)
    has_spans = branch in ("children", "content") and any(map(_is_a_span, inner))
    if kind == "list" and "children" in node:
        between = "\n"
    elif has_spans or kind == "paragraph":
        between = ""
    elif kind.endswith("row"):
        between = " "
    else:
        between = "\n\n"
    return between.join(filter(None, map(rich_text, inner)))


def translations(field: Any) -> dict[str, Any]:
    """A field's value in each locale, or nothing if it is not keyed by locale."""
    if isinstance(field, list) and len(field) == 1:  # As a mapping's path gives it.
        field = field[0]
    if not isinstance(field, Mapping):
        return {}
    keys = [key for key in field if key != "_type"]
    if keys == ["id"] or not all(map(_LOCALE.fullmatch, keys)):
        return {}
    return {key: field[key] for key in keys}


def markdown_as_html(text: str) -> str:
    return str(_MARKDOWN.render(text.replace("\0", "")))  # Markdown would show a NUL as U+FFFD.


def _is_a_span(node: Any) -> bool:
    return isinstance(node, Mapping) and isinstance(node.get("text", node.get("value")), str)


def _marked(text: str, span: Mapping[str, Any]) -> str:
    bits = span["format"] if isinstance(span.get("format"), int) else 0
    marks: list[Any] = [name for bit, name in _LEXICAL_MARKS.items() if bits & bit]
    marks += [key for key, value in span.items() if value is True]
    marks += [e.get("type") if isinstance(e, Mapping) else e for e in span.get("marks") or ()]
    if any(str(mark).startswith("strike") for mark in marks):
        return ""
    return as_superscript(text) if "sup" in marks or "superscript" in marks else text
