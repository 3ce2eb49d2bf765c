"""A lock in an object store, which needs only that a listing shows every finished write.

A writer puts a claim, and then lists the claims. If it finds another, it withdraws and tries again.
Of two writers, the one that lists later sees the other's claim, so both can never go on.

The holder puts its claim again every few seconds, so an old claim is that of a killed process.
Ages are by the store's clock, which all writers share.
"""

import random
import secrets
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta

from pyarrow import fs

RENEWAL_SECONDS = 10.0
EXPIRY = timedelta(minutes=1)
PATIENCE_SECONDS = 90  # Long enough to outlast a killed holder's claim.


class LockLost(OSError):
    """The holder was paused or cut off for so long that another writer has taken its lock."""


@contextmanager
def object_lock(
    files: fs.FileSystem, folder: str, *, wait_for_holder: bool = True
) -> Iterator[Callable[[], None]]:
    """Yield a function that raises `LockLost` unless the lock is still held.

    It raises TimeoutError if another writer keeps the lock. Without `wait_for_holder`, it does so
    as soon as that writer proves to be alive.
    """
    claim, is_released = _acquire(files, folder, wait_for_holder), threading.Event()

    def keep_alive() -> None:
        while not is_released.wait(RENEWAL_SECONDS):
            with suppress(OSError):  # The store may be back by the next time.
                claim.renew()

    renewer = threading.Thread(target=keep_alive, daemon=True)
    renewer.start()
    try:
        yield claim.require_held
    finally:
        is_released.set()
        renewer.join()
        with suppress(OSError):  # Then it expires.
            claim.withdraw()


class _Claim:
    """One writer's claim to the lock."""

    def __init__(self, files: fs.FileSystem, folder: str) -> None:
        self._files, self._folder = files, folder
        self._path = f"{folder}/{secrets.token_hex(8)}"
        self._renewing = threading.Lock()
        self._put_at, self._is_lost = 0.0, False

    def put(self) -> tuple[datetime, dict[str, datetime]]:
        """Return its time, and the times of the rival claims, after deleting the expired ones."""
        began = time.time()
        self._files.open_output_stream(self._path).close()
        times, rivals = self._times(), {}
        if not (now := times.pop(self._path, None)):
            raise OSError(f"{self._path} was written, but is not listed")
        for path, at in times.items():
            if now - at < EXPIRY:
                rivals[path] = at
            else:
                with suppress(FileNotFoundError):  # Which tells its writer, should that wake up.
                    self._files.delete_file(path)
        self._put_at = began
        return now, rivals

    def renew(self) -> None:
        with self._renewing:
            if self._is_lost or not (before := self._times().get(self._path)):
                self._is_lost = True
                return
            now, rivals = self.put()
            self._is_lost = bool(rivals) and now - before >= EXPIRY

    def require_held(self) -> None:
        if time.time() - self._put_at > EXPIRY.total_seconds() / 2:  # As after a pause.
            with suppress(OSError):  # While the store is out of reach, no harm can be done to it.
                self.renew()
        if self._is_lost:
            raise LockLost(f"another writer has taken the lock {self._folder}")

    def withdraw(self) -> None:
        with suppress(FileNotFoundError):
            self._files.delete_file(self._path)

    def _times(self) -> dict[str, datetime]:
        listed = self._files.get_file_info(fs.FileSelector(self._folder, allow_not_found=True))
        return {each.path: each.mtime for each in listed if each.mtime}


def _acquire(files: fs.FileSystem, folder: str, wait_for_holder: bool) -> _Claim:
    deadline, first_seen = time.monotonic() + PATIENCE_SECONDS, dict[str, datetime]()
    while True:
        claim = _Claim(files, folder)
        try:
            _, rivals = claim.put()
        except BaseException:
            claim.withdraw()
            raise
        if not rivals:
            return claim
        claim.withdraw()
        first_seen = rivals | first_seen
        is_alive = any(at != first_seen[path] for path, at in rivals.items())
        if time.monotonic() > deadline or (is_alive and not wait_for_holder):
            raise TimeoutError("is locked by another writer")
        time.sleep(random.random())
