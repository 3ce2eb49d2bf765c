"""Searching a text stream of any length, with no more than one record of it in memory."""

import re

from headsmith_shared.readers.source import Source

_CHUNK = 256 * 1024
_MAX_MATCH_CHARACTERS = 512  # No pattern may match more than this.


class Scanner:
    """Finds patterns in a stream chunk by chunk, and captures the text of one record at a time."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._text, self._at, self._is_last = "", 0, False
        self._line, self._counted_to = 1, 0
        self._record_start: int | None = None
        self._record_parts: list[str] = []
        self._record_size = 0

    def find(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        """Return the next match and move past it, or return None at the end of the text."""
        while True:
            match = pattern.search(self._text, self._at)
            # A match that starts nearer the chunk's end may be cut short, or hide an earlier one.
            safe = len(self._text) - (0 if self._is_last else _MAX_MATCH_CHARACTERS)
            if match and match.start() <= safe:
                self._at = match.end()
                return match
            self._at = max(self._at, safe)
            if self._is_last:
                return None
            self._read_chunk()

    def start_record(self, match: re.Match[str]) -> int:
        """Start capturing a record at the latest match, and return its line number."""
        self._record_start, self._record_parts, self._record_size = match.start(), [], 0
        self._count_lines(match.start())
        return self._line

    def end_record(self) -> str | None:
        """Return the record up to the end of the latest match, or None if it is too large."""
        self._save_record_text()
        self._record_start = None
        return (
            "".join(self._record_parts)
            if self._record_size <= self._source.options.max_record_bytes
            else None
        )

    def _read_chunk(self) -> None:
        self._save_record_text()
        self._count_lines(self._at)
        chunk = self._source.text.read(_CHUNK)
        self._text, self._is_last = self._text[self._at :] + chunk, not chunk
        self._at = self._counted_to = 0
        if self._record_start is not None:
            self._record_start = 0

    def _save_record_text(self) -> None:
        if self._record_start is not None:
            self._record_size += self._at - self._record_start
            if self._record_size <= self._source.options.max_record_bytes:
                self._record_parts.append(self._text[self._record_start : self._at])

    def _count_lines(self, end: int) -> None:
        self._line += self._text.count("\n", self._counted_to, end)
        self._counted_to = end
