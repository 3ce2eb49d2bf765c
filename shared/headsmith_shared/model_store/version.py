"""One version of the model store: its record, and which of a model's files it has."""

import re
from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

from headsmith_shared.model_store.adapter_folder import copy_config
from headsmith_shared.model_store.folder import (
    ADAPTER_WEIGHTS,
    CONFIG,
    DESCRIPTION,
    MANIFEST,
    SHARD_INDEX,
    TASTE,
    TOKENIZER,
    WEIGHTS,
    content_hash,
    is_taste,
    sha256_of,
    weight_files,
)
from headsmith_shared.model_store.locate import ModelFolder
from headsmith_shared.model_store.manifest import manifest_of, read_manifest
from headsmith_shared.model_store.seen import SEEN
from headsmith_shared.model_store.taste import read_taste
from headsmith_shared.storage.atomic import write_json

ID = re.compile(r".+@[0-9a-f]{12}")
_KEPT = (*DESCRIPTION, SHARD_INDEX, SEEN, "recipe.toml")  # Not the metrics: they quote the corpus.


class Version(BaseModel):
    """The record of one stored model, with a checksum for each of its files."""

    format_version: Literal[1] = 1
    id: str
    added: datetime
    source: dict[str, Any]
    sha256: dict[Annotated[str, Field(pattern=r"^[^/\\]+$")], str]  # By file name.
    base: str | None = None  # The version that an adapter or a taste belongs to.

    @property
    def is_taste(self) -> bool:
        return TASTE in self.sha256

    def has_the_weights_of(self, folder: Path) -> bool:
        files = (folder / CONFIG, folder / TOKENIZER, *weight_files(folder))
        return all(self.sha256.get(each.name) == sha256_of(each).hex() for each in files)


def safe_name(text: str) -> str:
    """What is left of a text in a file's name. It may be empty."""
    return re.sub(r"[^A-Za-z0-9._-]+", "-", text).strip(".-")[:64]


def model_files(names: Iterable[str]) -> set[str]:
    """The names that are a model's files, and not someone's notes beside them."""
    return {each for each in names if each in (*_KEPT, WEIGHTS, ADAPTER_WEIGHTS, TASTE)}


def stage_version(model: ModelFolder, name: str | None, base: str | None, folder: Path) -> Version:
    """Fill a new folder with links to what is to be stored, and return its record.

    A download gets the manifest that it is served with, so its copy answers just the same.
    """
    folder.mkdir()
    for path in [*(model.path / each for each in _KEPT), *weight_files(model.path)]:
        if path.exists():
            (folder / path.name).symlink_to(path.resolve())
    # These writes replace links, and not the files behind them.
    if is_taste(folder):
        read_taste(folder).model_copy(update={"model": f"../{base}"}).write(folder)
    elif model.commit or base:
        content = manifest_of(model).model_dump(exclude_none=True)
        if model.commit:
            content["source"].setdefault("base", model.version())
        write_json(folder / MANIFEST, content)
        if base:
            beside = {"base_model_name_or_path": f"../{base}", "revision": None}
            copy_config(model.path, folder, beside)
    label = safe_name(name or Path(model.name).name.partition("@")[0]) or "model"
    return Version(
        id=f"{label}@{content_hash(folder)[:12]}",
        added=datetime.now(UTC),
        source=read_manifest(folder).source,
        sha256={path.name: sha256_of(path).hex() for path in sorted(folder.iterdir())},
        base=base,
    )
