"""HTML to text."""

import re
from typing import Any

from lxml import etree

_BLOCKS = frozenset(
    "address article blockquote body caption center dd details div dl dt h1 h2 h3 h4 h5 h6 header "
    "hr html li main ol p pre section summary table tbody tfoot thead tr ul".split()
)
_NOT_THE_STORY = frozenset(
    "aside audio button canvas figcaption figure footer head iframe nav noscript object picture "
    "script select style svg template textarea title video".split()
)
_INLINE = frozenset(
    "a abbr b big br cite code del em embed font form i img input ins label link mark meta q s "
    "small source span strike strong sub sup td th time tt u wbr".split()
)
_TAGS = "|".join(sorted(_BLOCKS | _NOT_THE_STORY | _INLINE))
# A known tag that is bare or has an attribute with a value. So "a < b", "<XON>" and
# "if a <b and c> d" are all plain text.
_MARKUP = re.compile(rf"<(?:!--|!doctype|/?(?:{_TAGS})(?:\s*/?>|\s[^<>=]{{1,200}}=))", re.I)


def is_html(text: str) -> bool:
    return _MARKUP.search(text) is not None


def html_to_text(html: str) -> str:
    """The story's words, link text included, with a blank line between paragraphs."""
    collector: Any = _TextCollector()  # The stubs ask for methods that lxml treats as optional.
    parser = etree.HTMLParser(target=collector, no_network=True, huge_tree=True)
    parser.feed(html)
    return str(parser.close())


class _TextCollector:
    """A parser target. It builds no tree, so nesting costs nothing."""

    def __init__(self) -> None:
        self._parts: list[str] = []
        self._skipping = 0

    def start(self, tag: str, attrib: object) -> None:
        if self._skipping or tag in _NOT_THE_STORY:
            self._skipping += 1
        elif tag == "br":
            self._parts.append("\n")
        elif tag in _BLOCKS:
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
            self._parts.append(re.sub(r"\s+", _as_break, data))

    def close(self) -> str:
        return "".join(self._parts)


def _as_break(space: re.Match[str]) -> str:
    return "\n\n" if space[0].count("\n") > 1 else " "
