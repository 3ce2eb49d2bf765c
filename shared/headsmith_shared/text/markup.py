"""HTML to text."""

import re
from collections.abc import Mapping
from typing import Any

from lxml import etree

_BLOCKS = frozenset(
    "address article blockquote body center dd details div dl dt h1 h2 h3 h4 h5 h6 header hr html "
    "li main ol p pre section summary table tbody tfoot thead tr ul".split()
)
_NOT_THE_STORY = frozenset(
    "aside audio button canvas caption figcaption figure footer head iframe nav noscript object "
    "picture script select style svg template textarea title video".split()
)
_INLINE = frozenset(
    "a abbr b big br cite code del em embed font form i img input ins label link mark meta q s "
    "small source span strike strong sub sup td th time tt u wbr".split()
)
_KNOWN = _BLOCKS | _NOT_THE_STORY | _INLINE
# These need no closing tag to be taken for markup.
_STAND_ALONE = frozenset("body br div hr html li p td tr wbr".split())
_NOT_THE_STORY_CLASS = re.compile(
    r"(?!(?:has|with|no)[-_])(?:[\w-]*[-_])?(?:(?:image|photo|media)-?)?caption(?:[-_]text)?"
    r"|(?:image|photo|media)[-_]*credit|comments?(?:[-_](?:list|area|section))?"
    r"|editors?[-_]?note|sharedaddy|related[-_](?:posts|articles|stories|links)|advertisement",
    re.IGNORECASE,
)

# An opening tag is bare or has an attribute with a value, so "if a <b and c> d" has none.
_TAG = re.compile(r"<(/?)([A-Za-z][\w:.-]{0,40})(?:\s*(/?)>|(\s[^<>=]{1,200}=))")
_DECLARATION = re.compile(r"<!(?:doctype\s|\[CDATA\[)|<\?xml", re.IGNORECASE)
_CDATA = re.compile(r"<!\[CDATA\[|\]\]>")


def strip_markup(text: str) -> str:
    """The words of HTML, link text included, with a blank line between paragraphs.

    Text that only looks a little like HTML, such as "a < b", "<XON>" or "</s>", stays as it is.
    """
    if "<" not in text:
        return text
    tags = _TAG.findall(text)
    opened = {name.lower() for slash, name, _, _ in tags if not slash}
    paired = opened & {name.lower() for slash, name, _, _ in tags if slash}
    elements = paired | (opened & _STAND_ALONE)
    elements |= {
        name.lower()
        for _, name, empty, attribute in tags
        if (empty or attribute) and (name.lower() in _KNOWN or ":" in name)
    }
    has_comment = "-->" in text.partition("<!--")[2]
    if not (elements or has_comment or _DECLARATION.search(text)):
        return text

    def keep_or_escape(tag: re.Match[str]) -> str:
        # Left as a tag, a stock symbol would vanish, and a lone <title> would take the rest along.
        name = tag[2].lower()
        harmless = name in _KNOWN and name not in _NOT_THE_STORY
        return tag[0] if name in elements or harmless or tag[1] or tag[4] else "&lt;" + tag[0][1:]

    collector: Any = _TextCollector()  # The stubs ask for methods that lxml treats as optional.
    parser = etree.HTMLParser(target=collector, no_network=True, huge_tree=True)
    # The parser drops whatever follows the end of the document.
    parser.feed(
        re.sub(r"(?i)</(?:body|html)>", "<p>", _TAG.sub(keep_or_escape, _CDATA.sub("", text)))
    )
    return str(parser.close())


class _TextCollector:
    """A parser target. It builds no tree, so nesting costs nothing."""

    def __init__(self) -> None:
        self._parts: list[str] = []
        self._skipping = 0

    def start(self, tag: str, attributes: Mapping[str, str]) -> None:
        classes = attributes.get("class", "").split() if attributes and tag != "body" else ()
        if self._skipping:
            self._skipping += 1
            return
        if tag in _NOT_THE_STORY or any(map(_NOT_THE_STORY_CLASS.fullmatch, classes)):
            self._skipping = 1
        if tag == "br":
            self._parts.append("\n")
        elif tag in _BLOCKS or tag in ("figure", "aside"):
            self._parts.append("\n\n")

    def end(self, tag: str) -> None:
        if self._skipping:
            self._skipping -= 1
        elif tag in _BLOCKS:
            self._parts.append("\n\n")
        elif tag in ("td", "th"):
            self._parts.append(" ")

    def data(self, data: str) -> None:
        if not self._skipping:
            # A CMS such as WordPress marks paragraphs by blank lines, even among tags.
            self._parts.append(re.sub(r"\n[ \t\n]*", _as_break, data) if "\n" in data else data)

    def close(self) -> str:
        return "".join(self._parts)


def _as_break(space: re.Match[str]) -> str:
    return "\n\n" if space[0].count("\n") > 1 else " "
