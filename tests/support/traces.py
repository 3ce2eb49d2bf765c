"""Finds words in every file of a folder, however the file encodes them."""

import json

import numpy as np
import pyarrow as pa
from pyarrow import parquet


def files_with(words, *folders, decode=None):
    """The files that hold any of `words`, in any case. `decode` turns tokens into text."""
    found = []
    for folder in folders:
        for path in sorted(folder.rglob("*")):
            if path.is_file():
                text = _text_of(path, decode).lower()
                if any(word.lower() in text for word in words):
                    found.append(path)
    return found


def _text_of(path, decode):
    if path.suffix == ".parquet":
        return str(parquet.read_table(path).to_pylist())
    if path.suffix == ".arrow":
        return str(pa.ipc.open_stream(path.read_bytes()).read_all().to_pylist())
    if path.name.endswith(".tokens.npy"):
        return decode(np.load(path).tolist())
    if path.suffix == ".json":
        return str(json.loads(path.read_bytes()))
    return path.read_bytes().decode(errors="replace")
