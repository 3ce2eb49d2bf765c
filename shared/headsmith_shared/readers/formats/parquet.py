"""Parquet, which includes the shards of a prepared corpus."""

from collections.abc import Iterator
from functools import partial

from headsmith_shared.errors import shorten
from headsmith_shared.readers.columns import article_fields, fields_of_names, no_body
from headsmith_shared.readers.entries import Entry, NotAnArticle, Unreadable
from headsmith_shared.readers.fields import entry
from headsmith_shared.readers.source import Source

_BATCH_ROWS = 256


def recognises(source: Source) -> bool:
    return source.head.startswith(b"PAR1\x15") or source.suffix == ".parquet"


def read(source: Source) -> Iterator[Entry]:
    import pyarrow.parquet  # It takes a while to import.

    options = source.options
    extract = partial(article_fields, options=options)
    with source.seekable() as file:
        try:
            table = pyarrow.parquet.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
            if not table.metadata.num_rows and source.name.endswith("part-00000.parquet"):
                raise NotAnArticle("is the shard of an empty split")
            names = table.schema_arrow.names
            if "body" not in (matches := fields_of_names(names, options)):
                raise no_body(names)
            wanted = sorted({names[at] for positions in matches.values() for at in positions})
            batches = table.iter_batches(_BATCH_ROWS, columns=wanted)
            rows = (row for batch in batches for row in batch.to_pylist())
            for number, row in enumerate(rows, 1):
                yield entry(f"{source.name}:{number}", options, extract, row)
        except (pyarrow.ArrowException, ValueError, OverflowError) as error:
            raise Unreadable(f"the Parquet file is damaged ({shorten(error, 100)})") from None
