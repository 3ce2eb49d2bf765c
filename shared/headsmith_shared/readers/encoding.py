"""Detecting the character encoding of a file."""

import codecs
import re

import charset_normalizer

_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF8: "utf-8-sig",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_LEGACY = ["cp1252", "cp1250", "cp1251", "koi8_r", "cp1253", "cp1254", "cp1255", "cp1256"]
_LEGACY += ["gb18030", "big5", "cp932", "euc_jp", "cp949"]
_ENOUGH_TO_GUESS = 4  # The number of non-UTF-8 bytes needed for a statistical guess.
_DECLARATION = re.compile(
    rb"""(?i)<(?:\?xml|meta)\s[^<>]{0,200}(?:encoding|charset)=["']?([\w-]+)"""
)
# Files that declare one of these encodings often use its superset, which browsers assume too.
_SUPERSETS = {"iso8859-1": "cp1252", "gb2312": "gb18030", "euc_kr": "cp949", "shift_jis": "cp932"}


def _as_windows_1252(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    stray = error.object[error.start : error.end]
    return stray.decode("cp1252", "replace") if error.encoding == "utf-8" else "\ufffd", error.end


# Old archives mix Windows-1252 into UTF-8, often far beyond the part that we sample.
STRAY_BYTES = "headsmith-stray-bytes"
codecs.register_error(STRAY_BYTES, _as_windows_1252)


def detect_encoding(head: bytes) -> str:
    for mark, encoding in _BYTE_ORDER_MARKS.items():
        if head.startswith(mark):
            return encoding
    even, odd = head[0::2].count(0), head[1::2].count(0)
    if max(even, odd) > len(head) / 20 + 10 * min(even, odd):
        return "utf-16-be" if even > odd else "utf-16-le"

    # Bytes that decode well as UTF-8 are taken as UTF-8, even if the file declares otherwise.
    as_utf8 = codecs.getincrementaldecoder("utf-8")("surrogateescape").decode(head)
    broken = len(re.findall("[\udc80-\udcff]", as_utf8))
    if len(as_utf8) - len(as_utf8.encode("ascii", "ignore")) > 2 * broken:
        return "utf-8"
    if declared := _declared(head):
        return declared
    if not broken:
        return "utf-8"
    if broken < _ENOUGH_TO_GUESS:  # A stray "ää" would pass for a Chinese character.
        return "cp1252"

    # End the sample at a line break, because half of a two-byte character would rule out the right
    # encoding.
    sample = head[: head.rfind(b"\n")] if head.count(b"\n") > 10 else head
    matches = charset_normalizer.from_bytes(sample, cp_isolation=_LEGACY)
    best = matches.best()
    if best is None:
        return "cp1252"
    # Latin encodings differ in few letters, so prefer Windows-1252 unless it scores clearly worse.
    western = next((each for each in matches if "cp1252" in each.could_be_from_charset), None)
    if western and western.chaos <= best.chaos + 0.01 and western.coherence >= best.coherence - 0.1:
        return "cp1252"
    return best.encoding


def looks_misread(text: str) -> bool:
    """Whether the text seems to be Cyrillic or Greek that was decoded as Windows-1252.

    Such text comes out as whole words of accented letters.
    """
    return not text.isascii() and len(re.findall(r"\b[À-ÿ]{4,}\b", text[:2000])) > 1


def _declared(head: bytes) -> str | None:
    """The encoding that an XML or HTML file declares, if it is believable.

    A declared UTF encoding is ignored, because the bytes would already have shown it.
    """
    match = _DECLARATION.search(head) if head.lstrip().startswith(b"<") else None
    try:
        name = codecs.lookup(match[1].decode()).name if match else "ascii"
        believable = "<a>".encode(name) == b"<a>" and not re.match("ascii|utf|idna|.*escape", name)
    except (LookupError, UnicodeError):
        return None
    return _SUPERSETS.get(name, name) if believable else None
