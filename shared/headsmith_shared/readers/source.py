"""A stream of bytes whose start can be looked at before it is read."""

import io
import re
import shutil
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from itertools import pairwise
from pathlib import Path, PurePosixPath
from typing import IO, Any

from headsmith_shared.readers.encoding import HEAD_BYTES, STRAY_BYTES, encoding_of
from headsmith_shared.readers.entries import Unreadable
from headsmith_shared.readers.options import ReadOptions

# A line number, and the line or record that starts there. The text is None if it is too large.
NumberedText = tuple[int, str | None]


class Source:
    """An input stream whose first bytes can be inspected before it is read.

    It never seeks, so it works on a pipe. It can be read only once, through `stream`, `text`,
    `whole_text`, `lines`, `pieces` or `seekable`.
    """

    def __init__(
        self,
        name: str,
        read: Callable[[int], bytes],
        options: ReadOptions,
        path: Path | zipfile.Path | None = None,
        head_bytes: int = HEAD_BYTES,
    ) -> None:
        self.name, self.options, self._path = name, options, path
        self.folder: Any = path and path.parent  # A `Traversable`, or None for a stream.
        self.head = read(head_bytes)
        self.is_all_head = len(self.head) < head_bytes
        self.stream = io.BufferedReader(_RewoundStream(self.head, read), HEAD_BYTES)

    def with_longer_head(self) -> "Source":
        """A source for the same bytes, whose head is long enough to hold the largest record."""
        head_bytes = max(HEAD_BYTES, self.options.max_record_bytes + 1)
        return Source(self.name, self.stream.read, self.options, self._path, head_bytes)

    @property
    def suffix(self) -> str:
        return PurePosixPath(self.name.lower().removesuffix(".gz")).suffix

    @cached_property
    def encoding(self) -> str:
        return self.options.encoding or encoding_of(self.head)

    @cached_property
    def opening(self) -> str:
        """The text of the head, without leading space."""
        text = self.head.decode(self.encoding, STRAY_BYTES).lstrip("\ufeff").lstrip()
        return text.replace("\r\n", "\n").replace("\r", "\n")

    @cached_property
    def text(self) -> io.TextIOWrapper:
        return io.TextIOWrapper(self.stream, self.encoding, STRAY_BYTES)

    def whole_text(self) -> str:
        """All of the text, for formats in which the file is one record."""
        text = self.text.read(self.options.max_record_bytes + 1)
        if len(text) > self.options.max_record_bytes:
            raise Unreadable(self.options.too_large)
        return text

    def lines(self) -> Iterator[NumberedText]:
        """Yield numbered lines.

        A line over the limit is None, and is never held in memory whole.
        """
        number, limit = 0, self.options.max_record_bytes
        while line := self.text.readline(limit + 1):
            number += 1
            yield number, line if len(line) <= limit else None
            while line and not line.endswith("\n"):
                line = self.text.readline(limit)

    def pieces(self, start: re.Pattern[str]) -> Iterator[tuple[int, str]]:
        """The text, cut before each tag that matches, with line numbers.

        Of a piece over the limit, only its start and its end are kept.
        """
        line, lines, parts, size, rest = 1, 0, [""], 0, ""
        while text := rest + (more := self.text.read(HEAD_BYTES)):
            # A tag that is cut off at the end waits for the next chunk.
            end = at if more and (at := text.rfind("<", -200)) >= 0 else len(text)
            cuts = [0, *(each.start() for each in start.finditer(text, 0, end + 1)), end]
            for number, (first, last) in enumerate(pairwise(cuts)):
                if number:
                    yield line, "".join(parts)
                    line, lines, parts, size = line + lines, 0, [""], 0
                if size > self.options.max_record_bytes + 3 * HEAD_BYTES:
                    del parts[-2]
                parts.append(text[first:last])
                lines, size = lines + parts[-1].count("\n"), size + last - first
            rest = text[end:]
        yield line, "".join(parts)

    @contextmanager
    def seekable(self) -> Iterator[IO[bytes]]:
        """A seekable file, for formats that keep their index at the end.

        A pipe or an archive's member is first copied to a temporary file.
        """
        path = self._path if isinstance(self._path, Path) else None
        with path.open("rb") if path else tempfile.TemporaryFile() as file:
            if not path:
                shutil.copyfileobj(self.stream, file)
                file.seek(0)
            yield file


class _RewoundStream(io.RawIOBase):
    """A stream that returns the head that was already read, and then the remaining bytes."""

    def __init__(self, head: bytes, read_rest: Callable[[int], bytes]) -> None:
        self._head, self._read_rest = io.BytesIO(head), read_rest

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._head.read(len(buffer)) or self._read_rest(len(buffer))
        buffer[: len(data)] = data
        return len(data)
