"""Converting HTML to plain text."""

import re
from collections.abc import Mapping
from typing import Any, Literal

from lxml import etree

from headsmith_shared.text.custom_fields import prose_in

_BLOCKS = frozenset(
    "address article blockquote body center dd details div dl dt h1 h2 h3 h4 h5 h6 header hr html "
    "li main ol p para paragraph pre section summary table tbody tfoot thead tr ul".split()
)
_NOT_THE_STORY = frozenset(
    "aside audio button canvas caption del figcaption figure footer head iframe nav noscript "
    "object picture s script select strike style svg template textarea title video".split()
)
_INLINE = frozenset(
    "a abbr b big br cite code em embed font form i img input ins label link mark meta q "
    "small source span strong sub sup td th time tt u wbr".split()
)
_KNOWN = _BLOCKS | _NOT_THE_STORY | _INLINE
# These need no closing tag to be taken for markup.
_STAND_ALONE = frozenset("body br div hr html li p td tr wbr".split())
_NOT_THE_STORY_CLASS = re.compile(
    r"(?!(?:has|with|no)[-_])(?:[\w-]*[-_])?(?:(?:image|photo|media)-?)?caption(?:[-_]text)?"
    r"|(?:image|photo|media)[-_]*credit|comments?(?:[-_](?:list|area|section))?"
    r"|editors?[-_]?note|sharedaddy|related[-_](?:posts|articles|stories|links)|advertisement"
    r"|ad(?:vert)?(?:[-_](?:slot|container|unit|wrapper))?|graf--mixtapeEmbed"
    r"|button-wrapper|subscription-widget",
    re.IGNORECASE,
)

# The end of a tag, or the start of its first attribute with a value, tells a tag from prose such as
# "if a <b and c> d".
_TAG = re.compile(
    r"<(/?)([A-Za-z][\w:.-]{0,40})(?:\s*(/?)>|((?:\s+[\w:.@-]{1,40}){1,4}\s*=\s*[\"']?))?"
)
_REST_OF_TAG = re.compile(r"\s[^<>]{0,200}>")
_DECLARATION = re.compile(r"<!(?:doctype\s|\[CDATA\[)|<\?xml", re.IGNORECASE)
_BUILDER_BLOCK = re.compile(r"<!-- wp:(?:acf|divi)/[\w-]+ (\{(?:[^<>]|<(?!!--)|(?<!--)>)*\}) /-->")
_STRUCK = re.compile(r"(?i)decoration(?:-line)?\s*:[^;]{0,80}line-through")
_STRIKE_TAG = re.compile(r"(?ai)<(/?)(s|del|strike)(?:\s*|\s[^<>=]*=[^<>]*)>")
_NOTE_NUMBER = re.compile(r"\s*[\[(]?(?:\d{1,3}|[*†‡])[\])]?\s*")
_RAISED_NUMBER = re.compile(r"\s*[-−]?\d(?:[\d,\s]|[-–.](?=\d))*")
_SUPERSCRIPTS = str.maketrans("0123456789-−–.", "⁰¹²³⁴⁵⁶⁷⁸⁹⁻⁻⁻·")
_DIGITS = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹", "0123456789")
_Treatment = Literal["keep", "skip", "figure", "raise", "note"]
_CDATA = re.compile(r"<!\[CDATA\[|\]\]>")


def strip_markup(text: str) -> str:
    """The words of HTML, link text included, with a blank line between paragraphs.

    Text that only looks a little like HTML, such as "a < b", "<XON>" or "</s>", stays as it is.
    """
    if "<" not in text:
        return text
    text = _BUILDER_BLOCK.sub(lambda block: f"<div>{prose_in(block[1])}</div>", text)
    tags = [tag for tag in _TAG.finditer(text) if tag[3] is not None or tag[4]]
    opened = {tag[2].lower() for tag in tags if not tag[1]}
    closed = {tag[2].lower() for tag in tags if tag[1]}
    has_comment = "-->" in text.partition("<!--")[2]
    if not (
        opened & (closed | _STAND_ALONE)
        or any(map(_is_surely_a_tag, tags))
        or has_comment
        or _DECLARATION.search(text)
    ):
        return text

    body, comment, unclosed = without_unclosed_strikes(_CDATA.sub("", text)).rpartition("-->")
    html = body + comment + unclosed.replace("<!--", "&lt;!--")
    last_end = {tag[2].lower(): tag.start() for tag in _TAG.finditer(html) if tag[1]}

    def made_safe(tag: re.Match[str]) -> str:
        """Escape what only looks like a tag, and neutralise elements that are never closed.

        An HTML parser takes any "<x" for a tag, and lets an unclosed <script> run to the end.
        """
        name, is_bare = tag[2].lower(), tag[3] is not None
        is_closed = name in closed and last_end.get(name, -1) > tag.start()
        if name in _NOT_THE_STORY and not tag[1] and (tag[3] or not is_closed):
            return "<span" + tag[0][1 + len(name) :] if tag[3] or tag[4] else "&lt;" + tag[0][1:]
        is_ended = is_bare or tag[4] or _REST_OF_TAG.match(tag.string, tag.end())
        is_tag = _is_surely_a_tag(tag) or (is_ended and (name in _KNOWN or name in closed))
        return tag[0] if is_tag else "&lt;" + tag[0][1:]

    html = _TAG.sub(made_safe, html)
    collector: Any = _TextCollector()  # The stubs ask for methods that lxml treats as optional.
    parser = etree.HTMLParser(target=collector, no_network=True, huge_tree=True)
    # The parser drops whatever follows the end of the document.
    parser.feed(re.sub(r"(?i)</(?:body|html)>", "<p>", html))
    return str(parser.close())


def without_unclosed_strikes(html: str) -> str:
    """Remove each <s>, <del> or <strike> that has no closing tag of its own, and keep its words.

    A parser would strike out the rest of the story.
    """
    starts: dict[str, list[int]] = {"s": [], "del": [], "strike": []}
    for tag in _STRIKE_TAG.finditer(html):
        still_open = starts[tag[2].lower()]
        if not tag[1]:
            still_open.append(tag.start())
        elif still_open:
            still_open.pop()
    unclosed = {start for each in starts.values() for start in each}
    return _STRIKE_TAG.sub(lambda tag: "" if tag.start() in unclosed else tag[0], html)


def _is_surely_a_tag(tag: re.Match[str]) -> bool:
    """Whether it is self-closing, has a quoted attribute, or is an HTML tag with an attribute."""
    attribute = tag[4] or ""
    return bool(
        tag[3] or attribute.endswith(("'", '"')) or (attribute and tag[2].lower() in _KNOWN)
    )


def as_superscript(text: str) -> str:
    """Raised digits stay raised, so that "4,200¹" and "10⁶" do not become other numbers."""
    return text.translate(_SUPERSCRIPTS) if _RAISED_NUMBER.fullmatch(text) else text


class _TextCollector:
    """An lxml parser target that collects the story's text and skips boilerplate elements."""

    def __init__(self) -> None:
        self._parts: list[str] = []
        # For each open element: what is done with its text, and where in the parts that begins.
        self._open: list[tuple[_Treatment, int]] = [("keep", 0)]

    def start(self, tag: str, attributes: Mapping[str, str]) -> None:
        around = self._open[-1][0]
        if around == "skip" or (around == "figure" and tag != "table"):
            self._open.append((around, 0))
            return
        if tag == "br":
            self._parts.append("\n")
        elif tag in _BLOCKS or tag in ("figure", "aside"):
            self._parts.append("\n\n")
        self._open.append((_treatment(tag, attributes, around), len(self._parts)))

    def end(self, tag: str) -> None:
        treatment, start = self._open.pop()
        # A mark is short, so nested ones are not joined again and again.
        if treatment in ("raise", "note") and len(self._parts) - start < 20:
            text = "".join(self._parts[start:])
            if treatment == "raise":
                self._parts[start:] = [as_superscript(text)]
            elif _NOTE_NUMBER.fullmatch(text.translate(_DIGITS)) and not self._is_word(text, start):
                del self._parts[start:]
        elif treatment == "keep" and (tag in _BLOCKS or tag in ("td", "th")):
            self._parts.append("\n\n" if tag in _BLOCKS else " ")

    def _is_word(self, mark: str, start: int) -> bool:
        """Whether it is a plain number after a space, as in "see Table 1"."""
        is_plain = mark.isascii() and mark.isdigit() and self._open[-1][0] != "raise"
        return is_plain and self._parts[start - 1].endswith(" ")

    def data(self, data: str) -> None:
        if self._open[-1][0] not in ("skip", "figure"):
            # A CMS such as WordPress marks paragraphs by blank lines, even among tags.
            self._parts.append(re.sub(r"\n[ \t\n]*", _as_break, data) if "\n" in data else data)

    def close(self) -> str:
        return "".join(self._parts)


def _treatment(tag: str, attributes: Mapping[str, str], around: _Treatment) -> _Treatment:
    if attributes and tag != "body":
        classes, style = attributes.get("class", "").split(), attributes.get("style", "")
        if _STRUCK.search(style) or any(map(_NOT_THE_STORY_CLASS.fullmatch, classes)):
            return "skip"
    if tag in _NOT_THE_STORY:
        return "figure" if tag == "figure" else "skip"  # Of a figure, only a table is kept.
    if tag == "a" and (around == "raise" or attributes.get("href", "").startswith("#")):
        return "note"
    return "raise" if tag == "sup" else "keep"


def _as_break(space: re.Match[str]) -> str:
    return "\n\n" if space[0].count("\n") > 1 else " "
