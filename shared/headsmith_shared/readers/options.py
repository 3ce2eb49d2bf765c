"""What a user can say about the files that are read."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

from headsmith_shared.readers.entries import FIELDS as FIELDS

if TYPE_CHECKING:  # It imports the path languages, which --help has no use for.
    from headsmith_shared.readers.mapping import FormatMapping

MEBIBYTE = 1024 * 1024


@dataclass(frozen=True)
class ReadOptions:
    columns: Mapping[str, str] = field(default_factory=dict)  # The file's name for each field.
    mapping: "FormatMapping | None" = None
    date_order: Literal["dmy", "mdy"] | None = None
    encoding: str | None = None
    brand: str | None = None
    pretrain_only: bool = False
    max_record_bytes: int = 16 * MEBIBYTE
    max_depth: int = 200
    max_expansion: int = 500  # Text packs 3 to 20 times; a run of zeros, 1,000.

    @property
    def too_large(self) -> str:
        limit = f"{self.max_record_bytes / MEBIBYTE:.3g} MiB"
        return f"over the limit of {limit} for one record (--max-record-bytes)"

    @property
    def too_deep(self) -> str:
        return f"nested more than {self.max_depth} levels deep (--max-depth)"
