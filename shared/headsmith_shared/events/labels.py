"""The names of the outbox's files, which say enough to order, count and erase them unread."""

import re
import time
from hashlib import sha256
from typing import NamedTuple, Self

from headsmith.v1.events_pb2 import Event

_SUFFIX = ".v1"  # The format's version. Files of any other are neither sent nor removed.
_FILE_NAME = re.compile(r"\d{19}-\d+(-[0-9a-f]{12}){6}\.v1")
_BLOCK_BYTES = 4096  # A file takes whole blocks of the disk.
CHECKSUM_BYTES = 4


def digest(text: str) -> str:
    return sha256(text.encode(errors="surrogatepass")).hexdigest()[:12]


def brand_digest(brand: str) -> str:
    return digest(brand.strip().casefold())


NONE = digest("")


class Label(NamedTuple):
    """What a file's name says of its event. Each string is a digest, and names sort by age."""

    nanoseconds: int
    disk_bytes: int
    place: str  # This and the token are those of the generator that wrote it.
    token: str
    brand: str
    article: str
    draft: str
    generation: str

    @classmethod
    def of(cls, event: Event, place: str, token: str) -> Self:
        size = CHECKSUM_BYTES + event.ByteSize()
        return cls(
            nanoseconds=time.time_ns(),
            disk_bytes=size + -size % _BLOCK_BYTES,
            place=digest(place),
            token=digest(token),
            brand=brand_digest(event.brand),
            article=digest(event.article_id),
            draft=digest(event.generation.draft_id),
            generation=digest(event.generation.generation_id),
        )

    @classmethod
    def parse(cls, name: str) -> Self:
        nanoseconds, disk_bytes, *digests = name.removesuffix(_SUFFIX).split("-")
        return cls(int(nanoseconds), int(disk_bytes), *digests)

    @property
    def name(self) -> str:
        nanoseconds, *others = self
        return "-".join([f"{nanoseconds:019}", *map(str, others)]) + _SUFFIX

    @property
    def age_seconds(self) -> float:
        return max(0, time.time_ns() - self.nanoseconds) / 1e9


def is_label(name: str) -> bool:
    return _FILE_NAME.fullmatch(name) is not None
