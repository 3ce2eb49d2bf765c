"""Writing one split as numbered Parquet files."""

from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from headsmith_trainer.corpus.format import SCHEMA

_ROW_GROUP_BYTES = 16 * 1024 * 1024


class ShardWriter:
    """Writes one split's articles to Parquet files of at most `shard_rows` rows.

    An empty split still gets one file, so that its folder reads as an empty table.
    """

    def __init__(self, folder: Path, shard_rows: int) -> None:
        folder.mkdir()
        self._folder, self._shard_rows = folder, shard_rows
        self._waiting: list[pa.RecordBatch] = []
        self._waiting_bytes = self._shards = 0
        self._open_next()

    def write(self, batch: pa.RecordBatch) -> None:
        while len(batch):
            if not self._room:
                self.close()
                self._open_next()
            part, batch = batch[: self._room], batch[self._room :]
            self._room -= len(part)
            self._waiting.append(part)
            self._waiting_bytes += part.nbytes
            if self._waiting_bytes >= _ROW_GROUP_BYTES:
                self._flush()

    def close(self) -> None:
        self._flush()
        self._file.close()

    def _open_next(self) -> None:
        path = self._folder / f"part-{self._shards:05}.parquet"
        self._file = pq.ParquetWriter(path, SCHEMA, compression="zstd", use_dictionary=["brand"])
        self._room: int = self._shard_rows
        self._shards += 1

    def _flush(self) -> None:
        if self._waiting:
            self._file.write_table(pa.Table.from_batches(self._waiting))
        self._waiting, self._waiting_bytes = [], 0
