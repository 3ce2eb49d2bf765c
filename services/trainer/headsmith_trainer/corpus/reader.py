"""A prepared corpus, as training reads it."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

import pyarrow as pa
from pyarrow import compute, parquet
from pydantic import BaseModel

from headsmith_shared.errors import invalid_setting, shorten, unreadable
from headsmith_shared.readers.files import CORPUS_REPORT
from headsmith_shared.storage.versioned import read_versioned
from headsmith_shared.text.article import Article
from headsmith_trainer.corpus.format import SPLITS, TEST

_COLUMNS = ["id", "date", "brand", "title", "lead", "body", "pretrain_only"]


class _Report(BaseModel):
    """The fields of corpus.json that training needs."""

    format_version: Literal[1] = 1
    fingerprint: str
    splits: dict[str, int]
    brands: dict[str, dict[str, int]]


class Corpus:
    """Reads the articles of a prepared corpus, split by split."""

    def __init__(self, folder: str, *, for_training: bool = True) -> None:
        self._folder = Path(folder)
        if not (self._folder / CORPUS_REPORT).is_file():
            advice = "Make one with: headsmith corpus prepare FILE... --out DIR"
            raise invalid_setting(f"corpus={folder} is not a prepared corpus. {advice}")
        report = read_versioned(self._folder / CORPUS_REPORT, _Report)
        self.fingerprint, self.sizes = report.fingerprint, report.splits
        self.brands = [name for name, sizes in report.brands.items() if name and sizes.get("train")]
        if for_training and not self.sizes.get("train"):
            raise invalid_setting(f"corpus={folder} is empty: it has no articles to train on")

    def batches(self, split: str) -> Iterator[list[Article]]:
        read = 0
        for path in sorted((self._folder / split).glob("*.parquet")):
            try:
                for batch in parquet.ParquetFile(path).iter_batches(1000, columns=_COLUMNS):
                    read += len(batch)
                    yield [Article(**row) for row in batch.to_pylist()]
            except (OSError, pa.ArrowException) as error:
                raise unreadable(path, f"is damaged ({shorten(error, 100)})") from None
        if read != (expected := self.sizes.get(split, 0)):
            cause = f"has {read:,} articles where {CORPUS_REPORT} counts {expected:,}"
            raise unreadable(self._folder / split, f"{cause}. Prepare the corpus again")

    def ids_and_brands(self) -> Iterator[tuple[str, str]]:
        """Those of every article, in any split. Different brands may use the same ids."""
        for path in (path for name in SPLITS for path in (self._folder / name).glob("*.parquet")):
            with suppress(OSError, pa.ArrowException):  # `batches` reports a damaged file.
                table = parquet.read_table(path, columns=["id", "brand"])
                yield from zip(table["id"].to_pylist(), table["brand"].to_pylist(), strict=True)

    def latest_date(self) -> datetime | None:
        """Return the latest date in the train and validation splits, ignoring any in the future."""
        now, latest = datetime.now(UTC), []
        paths = (path for name in SPLITS[:TEST] for path in (self._folder / name).glob("*.parquet"))
        for path in paths:
            with suppress(OSError, pa.ArrowException):  # `batches` reports a damaged file.
                dates = parquet.read_table(path, columns=["date"], filters=[("date", "<=", now)])
                latest.append(compute.max(dates["date"]).as_py())
        return max((each.astimezone(UTC) for each in latest if each), default=None)

    def sample(self, size: int) -> Iterator[Article]:
        """Yield about `size` training articles, evenly spaced through the split."""
        every, seen = max(1, self.sizes["train"] // size), 0
        for batch in self.batches("train"):
            yield from batch[-seen % every :: every]
            seen += len(batch)
