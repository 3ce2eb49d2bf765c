"""`seen.json`: the articles whose headlines a model has been trained on."""

import hashlib
from datetime import datetime
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, field_serializer

from headsmith_shared.model_store.adapter_folder import base_of
from headsmith_shared.model_store.folder import is_adapter, is_taste
from headsmith_shared.model_store.locate import ModelFolder
from headsmith_shared.model_store.manifest import read_manifest
from headsmith_shared.model_store.taste import writer_of
from headsmith_shared.storage.versioned import read_versioned

SEEN = "seen.json"
_OPENING_WORDS = 150  # So that an update at the end does not make an article a new one.


def article_key(text: str) -> str:
    opening = " ".join(text.split(maxsplit=_OPENING_WORDS)[:_OPENING_WORDS])
    return hashlib.sha256(opening.encode(errors="replace")).hexdigest()[:12]


class Seen(BaseModel):
    """A set of articles, by their keys."""

    format_version: Literal[1] = 1
    keys: set[str] = set()
    # Where only a date is on record, all articles up to it count as seen.
    through: datetime | None = None

    def has(self, key: str, time: datetime | None) -> bool:
        return key in self.keys or bool(self.through and (not time or time <= self.through))

    def __or__(self, other: "Seen") -> "Seen":
        through = max(filter(None, (self.through, other.through)), default=None)
        return Seen(keys=self.keys | other.keys, through=through)

    @field_serializer("keys")
    def _sorted(self, keys: set[str]) -> list[str]:
        return sorted(keys)


def seen_by(model: ModelFolder) -> Seen:
    own = read_seen(model.path)
    if is_taste(model.path):
        return own | seen_by(writer_of(model))
    return own | read_seen(base_of(model).path) if is_adapter(model.path) else own


def read_seen(folder: Path) -> Seen:
    """For an adapter, this leaves out what only its base has seen."""
    if (folder / SEEN).exists():
        return read_versioned(folder / SEEN, Seen)
    return Seen(through=read_manifest(folder).trained_through)
