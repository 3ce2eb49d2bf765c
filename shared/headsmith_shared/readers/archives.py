"""Reading gzip and zip files, with limits that stop decompression bombs."""

import gzip
import zipfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from importlib.resources.abc import Traversable
from pathlib import PurePosixPath
from typing import IO
from zipfile import ZipInfo

from headsmith_shared.errors import shorten
from headsmith_shared.readers.detection import read_format
from headsmith_shared.readers.entries import Record, Rejected, Unreadable
from headsmith_shared.readers.fields import entry
from headsmith_shared.readers.formats import docx, substack, xlsx
from headsmith_shared.readers.options import ReadOptions
from headsmith_shared.readers.source import Source

_MAX_LAYERS = 3
_ASSETS = frozenset(
    ".avif .css .eot .gif .ico .jpeg .jpg .js .mov .mp3 .mp4 .png .svg .tif .tiff .ttf .webm "
    ".webp .woff .woff2".split()
)
_MEDIUM_ACCOUNT = tuple(
    "README.html blocks/ bookmarks/ claps/ highlights/ interests/ ips/ lists/ partner-program/ "
    "profile/ pubs-following/ sessions/ topics-following/ twitter/ users-following/".split()
)


class DecompressionBomb(Unreadable):
    """Raised when an archive expands too far, to reject all of it and not only one member."""


@dataclass
class Expansion:
    """Counts a file's packed and unpacked bytes, to detect a decompression bomb.

    Nested archives share one count, because separate limits would multiply.
    """

    options: ReadOptions
    packed: int = 0
    unpacked: int = 0

    def add(self, size: int) -> None:
        self.unpacked += size
        ratio = self.options.max_expansion
        if self.unpacked > 2 * self.options.max_record_bytes + ratio * self.packed:
            raise DecompressionBomb(
                f"unpacks to over {ratio} times its size, as a bomb does (--max-expansion)"
            )


def is_hidden(name: str) -> bool:
    """Whether this is a hidden or temporary file of an operating system or an office program."""
    return name.startswith((".", "~$", "__MACOSX")) or name.lower() in ("thumbs.db", "desktop.ini")


def not_articles(folder: Traversable) -> tuple[str, ...]:
    """Prefixes of an export's files that are about its account, or are read through its index."""
    if (folder / "posts").is_dir() and (folder / "profile" / "profile.html").is_file():
        return _MEDIUM_ACCOUNT
    return ("posts/", "email_list") if substack.is_export(folder) else ()


def as_asset(name: str) -> Rejected | None:
    if PurePosixPath(name.lower()).suffix in _ASSETS:
        return Rejected(name, "is a picture, a script or the like", is_fault=False)
    return None


def read_packed(
    name: str, open_source: Callable[[], Source], expansion: Expansion, layers: int = 0
) -> Iterator[Record]:
    """Yield the records of a file, which may be an archive.

    A bad file never raises an error. There is always at least one record, so that a file without
    articles is reported with the reason.
    """
    try:
        records, why = _unpack(open_source(), expansion, layers), ""
        for record in records:
            yield record
            if not isinstance(record, Rejected) or record.is_fault:
                yield from records
                return
            why = f": {record.place} {record.cause}"
        yield Rejected(name, f"has no articles{why}")
    except Unreadable as error:
        if isinstance(error, DecompressionBomb) and layers:
            raise
        yield error.at(name)
    except (zipfile.BadZipFile, EOFError, zlib.error) as error:
        yield Rejected(name, f"is damaged or cut short ({shorten(error, 100)})")
    except OSError as error:
        yield Rejected(name, error.strerror or shorten(error))
    except Exception as error:
        # Libraries raise errors of any type for a damaged file, and the other files must still be
        # read.
        yield Rejected(name, f"cannot be read ({type(error).__name__}: {shorten(error, 100)})")


def _unpack(source: Source, expansion: Expansion, layers: int) -> Iterator[Record]:
    is_gzip = source.head.startswith(b"\x1f\x8b")
    is_zip = source.head.startswith((b"PK\3\4", b"PK\5\6"))
    if (is_gzip or is_zip) and layers == _MAX_LAYERS:
        raise DecompressionBomb(f"is packed more than {_MAX_LAYERS} times over, as a bomb is")
    if is_gzip:
        yield from _read_gzip(source, expansion, layers)
    elif is_zip:
        with source.seekable() as file:
            yield from _read_zip(source, file, expansion, layers)
    else:
        yield from read_format(source)


def _read_gzip(source: Source, expansion: Expansion, layers: int) -> Iterator[Record]:
    """Damage is treated as the end of the stream, so that the records before it are still read."""
    unpacked, damage = gzip.GzipFile(fileobj=source.stream), ""

    def read(size: int) -> bytes:
        nonlocal damage
        data = bytearray()
        try:
            while not damage and (more := unpacked.read1(size - len(data))):
                data += more
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            damage = f"the file is damaged or cut short here ({shorten(error, 100)})"
        expansion.add(len(data))
        return bytes(data)

    last: Record | None = None  # Held back, because damage may have cut it short.
    try:
        for record in _unpack(Source(source.name, read, source.options), expansion, layers + 1):
            if last:
                yield last
            last = record
    except Unreadable:
        if last:
            yield last
        if not damage:
            raise
        last = None
    if damage:
        yield Rejected(last.place if last else source.name, damage)
    elif last:
        yield last


def _read_zip(
    source: Source, file: IO[bytes], expansion: Expansion, layers: int
) -> Iterator[Record]:
    archive = zipfile.ZipFile(file)
    if not layers:
        expansion.packed = max(expansion.packed, file.seek(0, 2))
    # zipfile never yields more than a member's stated size, so a bomb is refused before unpacking.
    expansion.add(sum(member.file_size for member in archive.infolist()))
    if {e.compress_type for e in archive.infolist()} - {zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED}:
        # Other methods unpack a whole block at once, however large it turns out to be.
        raise Unreadable("uses a compression other than Deflate: unpack it first")
    names = archive.namelist()
    if xlsx.WORKBOOK_PART in names:
        yield from xlsx.read(source.name, file, source.options)
        return
    if any(map(docx.MAIN_PART.fullmatch, names)):
        yield entry(source.name, source.options, partial(docx.fields, source.options), archive)
        return
    if "[Content_Types].xml" in names or "mimetype" in names:
        raise Unreadable("is an office document of another kind: save it as docx or xlsx")

    folders = {each.rpartition("posts/")[0] for each in names if "posts/" in each}
    covered = tuple(f + each for f in folders for each in not_articles(zipfile.Path(archive, f)))
    for member in sorted(archive.infolist(), key=lambda member: member.filename):
        name, parts = f"{source.name}/{member.filename}", PurePosixPath(member.filename).parts
        if member.is_dir() or any(map(is_hidden, parts)) or member.filename.startswith(covered):
            continue
        if asset := as_asset(name):
            yield asset
        elif member.flag_bits & 1:
            yield Rejected(name, "is protected by a password")
        else:
            path = zipfile.Path(archive, member.filename)
            opener = partial(_open_member, name, path, member, source.options)
            yield from read_packed(name, opener, expansion, layers + 1)


def _open_member(name: str, path: zipfile.Path, member: ZipInfo, options: ReadOptions) -> Source:
    return Source(name, path.root.open(member).read, options, path)
