"""From the text or HTML that a CMS holds to what a model should read."""

import html
import re
import unicodedata

from headsmith_shared.text.markup import html_to_text, is_html

_CONTROLS = r"\x00-\x08\x0e-\x1f\x7f-\x84\x86-\x9f\ud800-\udfff\ufffe\uffff"
# With soft hyphens, zero-width spaces and byte-order marks. Joiners stay: they shape words.
_INVISIBLE = re.compile(rf"[{_CONTROLS}\xad\u200b\u2060\ufeff]")
_BINARY = re.compile(rf"[{_CONTROLS}\ufffd]")
_NEWLINE = re.compile(r"\r\n?|[\x0b\x0c\x85\u2028\u2029]")
# Without its semicolon, "&copy=2" in a URL is no entity.
_ENTITY = re.compile(r"&(?:#\d{1,7}|#[xX][0-9a-fA-F]{1,6}|[A-Za-z][A-Za-z0-9]{1,31});")


def clean_text(text: str) -> str:
    """Plain text with single spaces, and at most one blank line between paragraphs."""
    text = _INVISIBLE.sub("", _NEWLINE.sub("\n", text))
    if is_html(text):
        text = html_to_text(text)
    text = _ENTITY.sub(lambda entity: html.unescape(entity[0]), text)
    text = unicodedata.normalize("NFC", _INVISIBLE.sub("", text))
    text = "\n".join(" ".join(line.split()) for line in text.split("\n"))
    return re.sub(r"\n{3,}", "\n\n", text).strip()


def is_binary(text: str) -> bool:
    """Whether this is some file's bytes forced into a string. A stray control character is not."""
    start = text[:4096]
    return start.startswith("%PDF-") or len(_BINARY.findall(start)) > max(2, len(start) // 20)
