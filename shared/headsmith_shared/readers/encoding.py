"""From bytes to text."""

import codecs

import chardet
from chardet import EncodingEra

HEAD_BYTES = 64 * 1024
# A file is streamed, so only its head is examined. Old archives have stray Windows-1252 bytes among
# their UTF-8, anywhere, and no library either detects or decodes such a stream.
STRAY_BYTES = "headsmith-stray-bytes"


def _as_windows_1252(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    stray = error.object[error.start : error.end]
    return stray.decode("cp1252", "replace") if error.encoding == "utf-8" else "\ufffd", error.end


codecs.register_error(STRAY_BYTES, _as_windows_1252)


def encoding_of(head: bytes) -> str:
    as_utf8 = (head := head[:HEAD_BYTES]).decode(errors="replace")
    if len(as_utf8) - len(as_utf8.encode("ascii", "ignore")) > 3 * as_utf8.count("\ufffd"):
        return "utf-8-sig" if head.startswith(codecs.BOM_UTF8) else "utf-8"
    # ISO's older encodings are found only in markup, which declares them.
    era = EncodingEra.MODERN_WEB | (EncodingEra.LEGACY_ISO if head.lstrip()[:1] == b"<" else 0)
    found = chardet.detect(head, encoding_era=EncodingEra(era), prefer_superset=True)["encoding"]
    return "utf-8" if not found or (head.isascii() and found == "Windows-1252") else found


def decode(content: bytes) -> str:
    return content.decode(encoding_of(content), STRAY_BYTES).lstrip("\ufeff")
