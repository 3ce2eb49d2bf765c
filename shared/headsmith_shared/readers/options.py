"""The options with which a user controls how files are read."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:  # It imports lxml and JSONPath, which would slow down --help.
    from headsmith_shared.readers.mapping import FormatMapping

MEBIBYTE = 1024 * 1024


@dataclass(frozen=True)
class ReadOptions:
    """How to interpret input files, and the limits on their size and nesting."""

    # Maps a field to its column's name in the file.
    columns: Mapping[str, str] = field(default_factory=dict)
    mapping: "FormatMapping | None" = None
    date_order: Literal["dmy", "mdy"] | None = None
    encoding: str | None = None
    brand: str | None = None
    pretrain_only: bool = False
    max_record_bytes: int = 16 * MEBIBYTE
    max_depth: int = 200
    max_expansion: int = 500  # Text compresses 3 to 20 times, and a run of zeros 1,000 times.

    @property
    def too_large(self) -> str:
        limit = f"{self.max_record_bytes / MEBIBYTE:.3g} MiB"
        return f"over the limit of {limit} for one record (--max-record-bytes)"

    @property
    def too_deep(self) -> str:
        return f"nested more than {self.max_depth} levels deep (--max-depth)"
