"""A prepared corpus on disk. docs/corpus.md describes it for users."""

import pyarrow as pa

FORMAT_VERSION = 1
SPLITS = ("train", "validation", "test")
TRAIN, VALIDATION, TEST = range(len(SPLITS))

SCHEMA = pa.schema(
    {
        "id": pa.string(),
        "brand": pa.string(),
        "date": pa.timestamp("us", "UTC"),
        "url": pa.string(),
        "title": pa.string(),
        "lead": pa.string(),
        "body": pa.string(),
        "pretrain_only": pa.bool_(),
    },
    metadata={"headsmith.format_version": str(FORMAT_VERSION)},
)

# An article's columns in the staging area, between screening and writing.
STAGING_SCHEMA = pa.schema(
    [
        *SCHEMA,
        ("words", pa.int32()),
        ("title_characters", pa.int32()),
        ("text_hash", pa.binary(16)),
        ("row_hash", pa.binary(16)),
        ("place", pa.string()),
    ]
)
