"""A stream of bytes whose start can be looked at before it is read."""

import io
from collections.abc import Iterator
from functools import cached_property
from typing import IO, Any

from headsmith_shared.readers.encoding import STRAY_BYTES, detect_encoding
from headsmith_shared.readers.entries import MAX_RECORD_BYTES, Unreadable

_HEAD_BYTES = 64 * 1024
TOO_LARGE = f"over the limit of {MAX_RECORD_BYTES // 2**20} MiB for one record"


class Source:
    """It needs no seeking, so a pipe will do. Read it once, in one of the ways below."""

    def __init__(self, name: str, stream: IO[bytes] | io.BufferedIOBase) -> None:
        self.name = name
        self.head = stream.read(_HEAD_BYTES)
        self.stream = io.BufferedReader(_Replay(self.head, stream))

    @property
    def suffix(self) -> str:
        return self.name.lower().removesuffix(".gz").rpartition(".")[2]

    @cached_property
    def encoding(self) -> str:
        return detect_encoding(self.head)

    @cached_property
    def opening(self) -> str:
        """The first of its text, without leading space."""
        return self.head.decode(self.encoding, STRAY_BYTES).lstrip()

    @cached_property
    def text(self) -> io.TextIOWrapper:
        return io.TextIOWrapper(self.stream, self.encoding, STRAY_BYTES)

    def whole_text(self) -> str:
        """For formats in which the file is one record."""
        text = self.text.read(MAX_RECORD_BYTES + 1)
        if len(text) > MAX_RECORD_BYTES:
            raise Unreadable(TOO_LARGE)
        return text

    def lines(self) -> Iterator[tuple[int, str | None]]:
        """Numbered lines. One that is too long is None, and is never held in memory."""
        number = 0
        while line := self.text.readline(MAX_RECORD_BYTES + 1):
            number += 1
            yield number, line if len(line) <= MAX_RECORD_BYTES else None
            while line and not line.endswith("\n"):
                line = self.text.readline(MAX_RECORD_BYTES)


class _Replay(io.RawIOBase):
    """The head again, then the rest of its stream."""

    def __init__(self, head: bytes, rest: IO[bytes] | io.BufferedIOBase) -> None:
        self._head, self._rest = io.BytesIO(head), rest

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._head.read(len(buffer)) or self._rest.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)
