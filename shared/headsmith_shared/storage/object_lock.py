"""A lock in an object store, which needs only that a listing shows every finished write.

A writer puts a claim, and then lists the claims. If it finds another, it withdraws and tries again.
Of two writers, the one that lists later sees the other's claim, so both can never go on.
"""

import random
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

from pyarrow import fs

_EXPIRY = timedelta(minutes=15)  # An older claim is taken to be that of a killed process.
PATIENCE_SECONDS = 60


@contextmanager
def object_lock(files: fs.FileSystem, folder: str) -> Iterator[None]:
    claim, deadline = f"{folder}/{secrets.token_hex(8)}", time.monotonic() + PATIENCE_SECONDS
    while True:
        files.open_output_stream(claim).close()
        try:
            times = {each.path: each.mtime for each in files.get_file_info(fs.FileSelector(folder))}
            now = times.pop(claim)  # By the store's clock, which all writers share.
            if not (rivals := [path for path, at in times.items() if at and now - at < _EXPIRY]):
                yield
                return
        finally:
            files.delete_file(claim)
        if time.monotonic() > deadline:
            raise TimeoutError(f"is locked by another writer. If there is none, delete {rivals[0]}")
        time.sleep(random.random())
