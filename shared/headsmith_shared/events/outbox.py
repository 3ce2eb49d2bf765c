"""Events that wait on disk until their sink has acknowledged them.

Each sink has a folder, and each event is one file in it: a CRC-32, and then the serialised event.
As in a maildir, a file appears whole, never changes, and belongs to no process. So generators can
share a folder, any of them sends what another left behind, and removing a file erases its event.
"""

import fcntl
import os
import re
import zlib
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO, NamedTuple

from google.protobuf.message import DecodeError

from headsmith.v1.events_pb2 import Event
from headsmith_shared.errors import unreadable
from headsmith_shared.events.labels import (
    CHECKSUM_BYTES,
    NONE,
    Label,
    brand_digest,
    digest,
    is_label,
)
from headsmith_shared.storage.home import home

_PARTIAL = ".partial"
_LONGEST_WRITE_SECONDS = 30  # A partial file that is older was left by a process that was killed.


def outbox_or_default(given: Path | None = None) -> Path:
    return given.expanduser() if given else home() / "outbox"


@dataclass(frozen=True)
class SinkIdentity:
    """Which sink a generator's events are for, and what tells it from others with that sink."""

    address: str = "sink"  # With the kind of sink.
    token: str = field(default="", repr=False)  # For an evaluator.
    place: str = ""  # The generator's own host and port.


class DamagedEvent(Exception):
    """A file does not hold what was written to it."""


class Listing(NamedTuple):
    """The names of the files that a generator may send, and the paths of those that it may not."""

    ours: set[str]
    others: list[str]


class Outbox:
    """One sink's folder. Every method but `name_for` blocks, and may raise `OSError`."""

    def __init__(self, root: Path, identity: SinkIdentity) -> None:
        self._root, self._identity = root, identity
        self._token, self._place = digest(identity.token), digest(identity.place)
        readable = re.sub(r"[^A-Za-z0-9.]+", "-", identity.address)[:80]
        self.folder = root / f"{readable}-{digest(identity.address)}"

    def name_for(self, event: Event) -> str:
        return Label.of(event, self._identity.place, self._identity.token).name

    def make_private(self) -> None:
        """Create the folder if need be."""
        self._root.mkdir(0o700, parents=True, exist_ok=True)
        self.folder.mkdir(0o700, exist_ok=True)
        if self.folder.stat().st_uid == os.geteuid():
            self.folder.chmod(0o700)

    def write(self, name: str, payload: bytes) -> None:
        """The event then outlives this process. It takes `sync` to outlive a loss of power."""
        partial, flags = self.folder / (name + _PARTIAL), os.O_WRONLY | os.O_CREAT | os.O_TRUNC
        try:
            descriptor = os.open(partial, flags, 0o600)
        except FileNotFoundError:
            self.make_private()
            descriptor = os.open(partial, flags, 0o600)
        try:
            with os.fdopen(descriptor, "wb") as file:
                file.write(_checksum(payload) + payload)
            partial.rename(self.folder / name)
        except OSError:
            partial.unlink(missing_ok=True)
            raise

    def sync(self, names: Iterable[str]) -> None:
        for name in names:
            _sync(self.folder / name)
        for folder in (self.folder, self._root, self._root.parent):
            with suppress(PermissionError):  # A parent may be another user's.
                _sync(folder)

    @contextmanager
    def claim(self, name: str) -> Iterator[Event]:
        """Read an event, and keep other generators from sending it meanwhile.

        Raises `BlockingIOError` if another has claimed it, `FileNotFoundError` if it has been sent
        or erased, and `DamagedEvent`.
        """
        with _open_to_lock(self.folder / name) as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise
            except OSError:
                pass  # Without locks, an event may be sent twice, and it still counts once.
            if not os.fstat(file.fileno()).st_nlink:
                raise FileNotFoundError(name)
            yield _decode(file.read())

    def remove(self, name: str) -> None:
        (self.folder / name).unlink(missing_ok=True)

    def survey(self) -> Listing:
        """List every sink's events, and remove the files that killed processes left unfinished."""
        listing = Listing(set(), [])
        for folder in _folders_in(self._root):
            is_ours = folder == self.folder
            try:
                names = _names_in(folder)
            except OSError:
                if is_ours:
                    raise
                continue
            for name in names:
                if name.endswith(_PARTIAL):
                    _remove_if_abandoned(folder / name)
                elif is_ours and self._may_send(Label.parse(name)):
                    listing.ours.add(name)
                else:
                    listing.others.append(f"{folder}/{name}")
        return listing

    def _may_send(self, label: Label) -> bool:
        """An event with no brand takes that of its token, so another site's must not send it.

        A generator in the same place is the same one, after its token was changed.
        """
        is_same_site = label.token == self._token or label.place == self._place
        return is_same_site or label.brand != NONE


def erase_article(
    root: Path, article_id: str, brand: str | None, generation_ids: Collection[str] = ()
) -> list[Event]:
    """Erase an article's waiting events, whatever their sink. Generators may be running.

    `brand` is "" for no brand, and None for every brand. `generation_ids` are for drafts that had
    no article id. A draft also goes if a later waiting event gives it this article's id.

    Returns the erased events that could be read, since they may name drafts that the sink has.
    """
    generations, erased = set(map(digest, generation_ids)) - {NONE}, []
    try:
        for folder in _folders_in(root):
            names = _of_article(_names_in(folder), digest(article_id), brand, generations)
            for name in names:
                with suppress(OSError, DamagedEvent):
                    erased.append(_decode((folder / name).read_bytes()))
                (folder / name).unlink(missing_ok=True)
                # A partial file may have been finished since the listing.
                (folder / name.removesuffix(_PARTIAL)).unlink(missing_ok=True)
            if names:
                _sync(folder)
    except OSError as error:
        cause = f"cannot erase the events that wait here: {error.strerror}"
        raise unreadable(root, cause) from None
    return erased


def _of_article(
    names: list[str], article: str, brand: str | None, generations: set[str]
) -> list[str]:
    found, its_drafts = [], set()
    only_brand = None if brand is None else brand_digest(brand)
    for name in sorted(names, reverse=True):  # The newest first.
        label = Label.parse(name.removesuffix(_PARTIAL))
        draft = label.brand, label.draft
        if label.article == NONE:
            is_its = draft in its_drafts
        else:
            is_its = label.article == article and only_brand in (None, label.brand)
            if is_its and label.draft != NONE:
                its_drafts.add(draft)
            else:
                its_drafts.discard(draft)  # Before this event, the draft was another article.
        if is_its or label.generation in generations:
            found.append(name)
    return found


def _folders_in(root: Path) -> list[Path]:
    """The sinks' folders, and not such others as a volume's lost+found."""
    try:
        entries = list(root.iterdir())
    except (FileNotFoundError, NotADirectoryError):
        return []
    return [each for each in entries if re.search(r"-[0-9a-f]{12}$", each.name)]


def _names_in(folder: Path) -> list[str]:
    try:
        names = os.listdir(folder)  # noqa: PTH208 (A long backlog is slow to make into Paths.)
    except (FileNotFoundError, NotADirectoryError):
        return []
    return [each for each in names if is_label(each.removesuffix(_PARTIAL))]


def _remove_if_abandoned(partial: Path) -> None:
    """Nothing is lost, because its request was never answered."""
    if Label.parse(partial.name.removesuffix(_PARTIAL)).age_seconds > _LONGEST_WRITE_SECONDS:
        with suppress(OSError):
            partial.unlink()


def _open_to_lock(path: Path) -> BinaryIO:
    try:
        return path.open("r+b")  # NFS locks only a file that is open for writing.
    except OSError:
        return path.open("rb")


def _sync(path: Path) -> None:
    with suppress(FileNotFoundError):
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _checksum(payload: bytes) -> bytes:
    return zlib.crc32(payload).to_bytes(CHECKSUM_BYTES)


def _decode(content: bytes) -> Event:
    checksum, payload = content[:CHECKSUM_BYTES], content[CHECKSUM_BYTES:]
    if not payload or checksum != _checksum(payload):
        raise DamagedEvent
    try:
        return Event.FromString(payload)
    except DecodeError:
        raise DamagedEvent from None
