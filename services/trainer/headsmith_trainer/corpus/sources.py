"""The files that articles are read from, and the reporting of records that cannot be read."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from headsmith_shared.errors import unreadable
from headsmith_shared.readers.entries import Entry, Record, Rejected
from headsmith_shared.readers.options import ReadOptions


@dataclass(frozen=True)
class Sources:
    """Files and folders of articles, with the options and labels to read them with."""

    files: list[str]
    options: ReadOptions = field(default_factory=ReadOptions)
    brands: dict[Path, str] = field(default_factory=dict)
    pretrain_only: Sequence[Path] = ()

    def records(self) -> Iterator[Record]:
        from headsmith_shared.readers.files import list_files, read_records

        for path in self.files:
            for file in list_files(path):
                if isinstance(file, Rejected):
                    yield file
                else:
                    yield from read_records(file, self._options_for(file))

    def entries(self, limit: int | None) -> Iterator[Entry]:
        """Yield up to `limit` clean articles and the faults among them, skipping non-articles."""
        from headsmith_shared.readers.files import parse_and_clean

        articles = 0
        for entry in map(parse_and_clean, self.records()):
            if not isinstance(entry, Rejected) or entry.is_fault:
                yield entry
            articles += not isinstance(entry, Rejected)
            if articles == limit:
                return

    def _options_for(self, file: str) -> ReadOptions:
        """Label a file with the brand of the nearest folder that has one."""
        path = normalised(file)
        within = [path, *path.parents]
        brands = [self.brands[each] for each in within if each in self.brands]
        pretrain_only = any(each in self.pretrain_only for each in within)
        brand = brands[0] if brands else self.options.brand
        return replace(self.options, brand=brand, pretrain_only=pretrain_only)


Archive = str | Path | Sequence[str | Path] | Sources


@dataclass
class FaultLog:
    """Reports the first few unreadable records one by one, and only counts the rest."""

    report: Callable[[str], object]
    shown: int = 10
    summary: str = "{:,} more records could not be read"
    count: int = 0

    def add(self, message: str) -> None:
        self.count += 1
        if self.count <= self.shown:
            self.report(message)

    def summarise(self) -> None:
        if self.count > self.shown:
            self.report(self.summary.format(self.count - self.shown))


def existing_sources(archive: Archive) -> Sources:
    """Turn any way of naming an archive into `Sources`, all of whose paths exist."""
    if not isinstance(archive, Sources):
        paths = [archive] if isinstance(archive, str | Path) else archive
        archive = Sources([str(Path(each).expanduser()) for each in paths])
    require_existing(archive.files)
    return archive


def require_existing(paths: Iterable[str]) -> None:
    """Refuse a mistyped path at once, so that a long run does not quietly leave a source out."""
    for path in paths:
        if path != "-" and not Path(path).exists():
            raise unreadable(path, "No such file or directory")


def normalised(path: str) -> Path:
    """Make a path absolute without following links: a file belongs where it was found."""
    return Path(os.path.normpath(Path(path).absolute()))
