"""The options of corpus preparation. They are quick to import, so that --help can show them."""

import re

from pydantic import NonNegativeInt, PositiveInt
from pydantic.dataclasses import dataclass

from headsmith_shared.errors import invalid_setting


@dataclass(frozen=True, config={"extra": "forbid"})
class CorpusOptions:
    """The filters, split sizes and shard size with which a corpus is prepared."""

    min_characters: NonNegativeInt = 150
    listing_patterns: tuple[str, ...] = ()  # Regular expressions for titles, besides our own.
    keep_listings: bool = False
    keep_drafts: bool = False
    similarity: float = 0.7
    validation_share: float = 0.05
    test_share: float = 0.05
    max_validation: NonNegativeInt = 5000
    max_test: NonNegativeInt = 5000
    shard_rows: PositiveInt = 50_000

    def __post_init__(self) -> None:
        ranges = {"similarity": (0.5, 1), "validation_share": (0, 0.4), "test_share": (0, 0.4)}
        for name, (least, most) in ranges.items():
            if not least <= getattr(self, name) <= most:
                raise invalid_setting(f"--{name.replace('_', '-')} must be from {least} to {most}")
        for pattern in self.listing_patterns:
            try:
                re.compile(pattern)
            except re.error as error:
                cause = f"--listing-pattern {pattern!r} is not valid: {error}"
                raise invalid_setting(cause) from None
