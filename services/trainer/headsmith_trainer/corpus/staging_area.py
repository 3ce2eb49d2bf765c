"""Temporary storage for screened articles, while duplicates and splits are decided."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from headsmith_trainer.corpus.format import STAGING_SCHEMA
from headsmith_trainer.corpus.screener import Screened
from headsmith_trainer.corpus.signatures import HASHES

UNDATED = np.iinfo(np.int64).max
_SMALL_COLUMNS = ["date", "pretrain_only", "words", "title_characters", "text_hash", "row_hash"]


@dataclass(frozen=True)
class Catalogue:
    """The dates, hashes and sizes of all staged articles, as arrays with one row for each."""

    brands: list[str]  # The commonest spelling of each brand, ignoring letter case.
    brand: NDArray[np.intp]
    date: NDArray[np.int64]  # Microseconds since 1970, or UNDATED.
    pretrain_only: NDArray[np.bool_]
    words: NDArray[np.int32]
    title_characters: NDArray[np.int32]
    text_hash: NDArray[np.uint64]  # [articles, 2]
    row_hash: NDArray[np.uint64]  # [articles, 2]
    signature_file: Path

    def signatures(self) -> NDArray[np.uint16]:
        """Map [articles, 2, HASHES] from disk. Its pages take memory until it is dropped."""
        return np.memmap(self.signature_file, np.uint16, "r", shape=(len(self.date), 2, HASHES))


class StagingArea:
    """Keeps screened articles on disk, and builds their catalogue when it is closed."""

    def __init__(self, folder: Path) -> None:
        self._articles, self._signatures = folder / "articles.arrow", folder / "signatures"
        self._writer = pa.ipc.new_stream(str(self._articles), STAGING_SCHEMA)
        self._small: list[pa.RecordBatch] = []
        self.count = 0

    def add(self, screened: Screened) -> None:
        kept = pa.RecordBatch.from_pylist(screened.kept, STAGING_SCHEMA)
        self._writer.write_batch(kept)
        with self._signatures.open("ab") as file:
            file.write(screened.signatures)
        self._small.append(kept.select(["brand", *_SMALL_COLUMNS]))
        self.count += len(kept)

    def close(self) -> Catalogue:
        self._writer.close()
        table = pa.Table.from_batches(self._small)
        self._small = []

        def hashes(name: str) -> Any:
            column = table[name].combine_chunks()
            return np.frombuffer(column.buffers()[1], "<u8", 2 * self.count).reshape(-1, 2)

        spelled = table["brand"].combine_chunks().dictionary_encode()
        spellings, which = spelled.dictionary.to_pylist(), spelled.indices.to_numpy()
        commonest: dict[str, str] = {}
        for _, spelling in sorted(zip(-np.bincount(which), spellings, strict=True)):
            commonest.setdefault(spelling.casefold(), spelling)
        numbers = {folded: number for number, folded in enumerate(sorted(commonest))}
        return Catalogue(
            brands=[commonest[folded] for folded in numbers],
            brand=np.array([numbers[spelling.casefold()] for spelling in spellings])[which],
            date=table["date"].cast(pa.int64()).fill_null(UNDATED).to_numpy(),
            pretrain_only=table["pretrain_only"].to_numpy(),
            words=table["words"].to_numpy(),
            title_characters=table["title_characters"].to_numpy(),
            text_hash=hashes("text_hash"),
            row_hash=hashes("row_hash"),
            signature_file=self._signatures,
        )

    def batches(self) -> Iterator[tuple[slice, pa.RecordBatch]]:
        """Read the articles back, each batch with its slice of the catalogue's rows."""
        start = 0
        with pa.OSFile(str(self._articles)) as file:
            for batch in pa.ipc.open_stream(file):
                yield slice(start, start + len(batch)), batch
                start += len(batch)
