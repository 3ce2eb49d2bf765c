"""Parsing JSON, whole or one record at a time."""

import json
import re
from collections.abc import Iterator
from typing import Any

from headsmith_shared.readers.encoding import HEAD_BYTES
from headsmith_shared.readers.entries import Unreadable
from headsmith_shared.readers.options import ReadOptions
from headsmith_shared.readers.source import NumberedText, Source

_DECODER = json.JSONDecoder(strict=False)
_NEXT_ITEM, _BRACE = re.compile(r"[{\]]"), re.compile(r"[{}]")
_LONGEST_MARK = 300


def parse_json(text: str, options: ReadOptions) -> Any:
    try:
        value = _DECODER.decode(text)
    except RecursionError:
        raise Unreadable(options.too_deep) from None
    except ValueError as error:
        raise Unreadable(f"not valid JSON: {str(error).replace('line 1 ', '')}") from None
    if text.count("[") + text.count("{") <= options.max_depth:
        return value
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(options.max_depth):
        inner = (each.values() if isinstance(each, dict) else each for each in level)
        level = [each for group in inner for each in group if isinstance(each, dict | list)]
    if level:
        raise Unreadable(options.too_deep)
    return value


def is_json_lines(opening: str) -> bool:
    """Whether an object starts on each line. Any one line may be broken, even the first."""
    lines = [line.rstrip() for line in opening[: 1 << 25].split("\n", 12)[:12] if line.strip()]
    opens_a_document = lines[0].endswith(("[", "{")) or (lines[0][0] == "[" and lines[0][-1] != "]")
    return not opens_a_document and any(line.lstrip("\ufeff").startswith("{") for line in lines[1:])


class ArrayItems:
    """The text of each object in the arrays that a pattern opens, from a file of any size.

    Streaming parsers such as ijson stop at the first error, and we promise to read on. So the
    standard parser finds where each object ends, and braces are counted only in a broken one.
    """

    def __init__(self, source: Source) -> None:
        self._source, self._text, self._at, self._line = source, "", 0, 1

    def after(self, opening: re.Pattern[str]) -> Iterator[NumberedText]:
        """Each with its line. It is None if it is too large."""
        while found := self._find(opening):
            self._take(found.end())
            while (found := self._find(_NEXT_ITEM)) and found[0] == "{":
                self._take(found.start())
                yield self._line, self._whole_object() or self._broken_object()
            if not found and opening.pattern:
                raise Unreadable(f"the JSON is cut short after line {self._line}")
            if not found:
                return
            self._take(found.end())

    def _whole_object(self) -> str | None:
        limit = self._source.options.max_record_bytes
        while True:
            try:
                end = _DECODER.raw_decode(self._text, self._at)[1]
                return self._take(end) if end - self._at <= limit else None
            except RecursionError:
                raise Unreadable(self._source.options.too_deep) from None
            except json.JSONDecodeError as error:
                is_cut = error.msg.startswith("Unterminated") or error.pos > len(self._text) - 10
                if not is_cut or len(self._text) - self._at > limit or not self._read_more():
                    return None

    def _broken_object(self) -> str | None:
        line, parts, size, depth = self._line, [], 0, 0
        while depth or not size:
            if not (brace := _BRACE.search(self._text, self._at)):
                taken = self._take(len(self._text))
                if not self._read_more():
                    raise Unreadable(f"the JSON ends in the record that begins on line {line}")
            else:
                taken, depth = self._take(brace.end()), depth + (1 if brace[0] == "{" else -1)
            if (size := size + len(taken)) <= self._source.options.max_record_bytes:
                parts.append(taken)
        return "".join(parts) if size <= self._source.options.max_record_bytes else None

    def _find(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        while not (found := pattern.search(self._text, self._at)):
            self._take(max(self._at, len(self._text) - _LONGEST_MARK))
            if not self._read_more():
                return None
        return found

    def _take(self, end: int) -> str:
        taken, self._at = self._text[self._at : end], end
        self._line += taken.count("\n")
        return taken

    def _read_more(self) -> bool:
        more = self._source.text.read(max(HEAD_BYTES, len(self._text) - self._at))
        self._text, self._at = self._text[self._at :] + more, 0
        return bool(more)
