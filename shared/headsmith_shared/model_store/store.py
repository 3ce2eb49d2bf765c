"""The model store: versions that never change, and the history of which were served.

Nothing in it is ever rewritten, so it is safe in an object store and beside any number of readers.
"""

import re
import secrets
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

from headsmith_shared.errors import HeadsmithError, Reason, invalid_setting, shorten
from headsmith_shared.model_store.folder import (
    CHECKSUMS,
    DESCRIPTION,
    MANIFEST,
    SHARD_INDEX,
    WEIGHTS,
    content_hash,
    sha256_of,
    unusable,
    weight_files,
)
from headsmith_shared.model_store.locate import ModelFolder
from headsmith_shared.model_store.manifest import Manifest, manifest_of, read_manifest
from headsmith_shared.model_store.pointers import Pointers
from headsmith_shared.storage.atomic import write_json
from headsmith_shared.storage.filesystem import Storage
from headsmith_shared.storage.versioned import Stored, parse_versioned

_VERSIONS, _HISTORY = "versions", "history"
_ENTRY = re.compile(r"\d{8}-\w+\.json")
_NOT_OF_A_NAME = re.compile(r"[^A-Za-z0-9._-]+")
_KEPT = (*DESCRIPTION, SHARD_INDEX, "recipe.toml")  # Not the metrics, which quote the corpus.


class Version(BaseModel):
    """The record of one stored model, with a checksum for each of its files."""

    format_version: Literal[1] = 1
    id: str
    added: datetime
    source: dict[str, Any]
    sha256: dict[Annotated[str, Field(pattern=r"^[^/\\]+$")], str]  # By file name.


class ModelStore:
    """A folder or an object store that holds model versions and says which are served."""

    def __init__(self, location: str) -> None:
        self._location = location
        self._storage = Storage(location, Path(gettempdir()), "--store ")

    def __str__(self) -> str:
        return str(self._storage)

    def add(self, model: ModelFolder, name: str | None = None) -> Version:
        """Adding the same again changes nothing, unless the stored copy is damaged."""
        with (
            TemporaryDirectory(prefix="headsmith-") as scratch,
            self._reporting_io_errors(),
            # An object store needs none: two uploads of one version write the same bytes.
            self._storage.locked() if self._storage.folder else nullcontext(),
        ):
            _link_files(model, folder := Path(scratch, "model"))
            label = _NOT_OF_A_NAME.sub("-", name or Path(model.name).name.partition("@")[0])
            version = Version(
                id=f"{label.strip('.-')[:64] or 'model'}@{content_hash(folder)[:12]}",
                added=datetime.now(UTC),
                source=read_manifest(folder).source,
                sha256={path.name: sha256_of(path).hex() for path in sorted(folder.iterdir())},
            )
            with suppress(HeadsmithError):
                self.fetch(version.id, Path(scratch))
                return self.version(version.id)
            self._storage.delete_partial(_VERSIONS)
            # Nothing is deleted before the copy, since the model may be that very folder.
            with self._storage.writing(place := f"{_VERSIONS}/{version.id}") as copy:
                shutil.copytree(folder, copy)
            for stray in _model_files(self._storage.names_in(place)) - version.sha256.keys():
                self._storage.delete(f"{place}/{stray}")
            self.write(f"{place}/{CHECKSUMS}", version)  # Now it is whole.
        return version

    def ids(self) -> list[str]:
        with self._reporting_io_errors():
            names = self._storage.names_in(_VERSIONS)
            return [n for n in names if self._storage.exists(f"{_VERSIONS}/{n}/{CHECKSUMS}")]

    def versions(self) -> list[Version]:
        """Oldest first. One whose record is damaged is left out."""
        return sorted(_undamaged(self.version, self.ids()), key=lambda each: each.added)

    def resolve(self, typed: str) -> str:
        """`current`, `candidate`, or a version's id, its name or the start of its hash."""
        if typed in ("current", "candidate"):
            found: list[str] = list(filter(None, [getattr(self.pointers(), typed)]))
        else:
            found = [
                each
                for each in self.ids()
                if typed in (each, each.partition("@")[0])
                or (len(typed) >= 4 and each.partition("@")[2].startswith(typed))
            ]
        if len(found) == 1:
            return found[0]
        cause = f"could be any of {', '.join(found)}" if found else "is not there"
        raise HeadsmithError(
            Reason.UNKNOWN_MODEL, f"{self}: {shorten(typed, 80)!r} {cause}. See `models list`"
        )

    def fetch(self, version_id: str, scratch: Path) -> Path:
        """Its folder on this machine, with every file checked. A download goes under `scratch`."""
        expected, place = self.version(version_id).sha256, f"{_VERSIONS}/{version_id}"
        with self._reporting_io_errors():
            folder = Storage(self._location, scratch).local(place)
            present = {path.name for path in folder.iterdir()}
            for name in sorted(_model_files(present) | expected.keys()):
                if name not in present or sha256_of(folder / name).hex() != expected.get(name):
                    cause = "is not as it was stored" if name in present else "is missing"
                    raise unusable(f"{self}/{place}/{name}", cause)
        return folder

    def manifest(self, version_id: str) -> Manifest:
        """A version's manifest, read without fetching its weights."""
        if MANIFEST not in self.version(version_id).sha256:
            return Manifest()
        return self.read(f"{_VERSIONS}/{version_id}/{MANIFEST}", Manifest)

    def require_whole(self, version_id: str) -> None:
        with TemporaryDirectory(prefix="headsmith-") as scratch:
            self.fetch(version_id, Path(scratch))

    def size_of(self, version_id: str) -> int:
        with self._reporting_io_errors():
            return self._storage.size_of(f"{_VERSIONS}/{version_id}")

    def roles(self) -> dict[str, str]:
        """What each version that must not be removed is needed as."""
        now = self.pointers()
        earlier = [each for each in self.ids() if each in now.earlier and each != now.current]
        earlier.sort(key=now.earlier[::-1].index)  # The latest first.
        needed = {
            next(filter(self._can_verify, earlier), None): "the stand-in verifier",
            next(iter(earlier), None): "the rollback target",
            now.candidate: "the candidate",
            now.current: "current",
        }
        return {version: role for version, role in needed.items() if version}

    def remove(self, version_id: str) -> None:
        with self._reporting_io_errors(), self._storage.locked():
            if role := self.roles().get(version_id):
                raise invalid_setting(f"{version_id} is {role}, so it was not removed")
            self._storage.delete(f"{_VERSIONS}/{version_id}/{CHECKSUMS}")  # Now it is no version.
            self._storage.delete(f"{_VERSIONS}/{version_id}")

    def unneeded(self, keep: int) -> list[str]:
        """The versions that have no role, but for the newest `keep` of them."""
        roles = self.roles()
        return [each.id for each in reversed(self.versions()) if each.id not in roles][keep:]

    def pointers(self) -> Pointers:
        entries = self._entries()
        return self.read(entries[-1], Pointers) if entries else Pointers()

    def history(self) -> list[Pointers]:
        """Oldest first. An entry that is damaged is left out."""
        return list(_undamaged(lambda name: self.read(name, Pointers), self._entries()))

    def change(self, how: Callable[[Pointers], Pointers], reason: str = "") -> Pointers:
        """`how` is given the latest pointers, which no other writer can change meanwhile."""
        with self._reporting_io_errors(), self._storage.locked():
            entries, old = self._entries(), self.pointers()
            if (new := how(old)) is not old:
                new.reason = reason
                number = int(Path(entries[-1]).name[:8]) + 1 if entries else 1
                self.write(f"{_HISTORY}/{number:08}-{secrets.token_hex(4)}.json", new)
        return new

    def promote(
        self, version_id: str, how: Callable[[Pointers], Pointers], reason: str
    ) -> Pointers:
        """As `change`, but refused if the version has been removed."""

        def checked(now: Pointers) -> Pointers:
            if (new := how(now)) is not now:
                self.version(version_id)
            return new

        return self.change(checked, reason)

    def roll_back(self, reason: str, report: Callable[[str], None]) -> Pointers:
        """A damaged version is reported and passed over, if there is one before it."""

        def to_a_whole_one(now: Pointers) -> Pointers:
            back = now.rolled_back()
            while back.current != now.current:
                try:
                    self.require_whole(str(back.current))
                    break
                except HeadsmithError as error:
                    cause = str(error) if back.current in self.ids() else "it has been removed"
                    if not back.earlier:
                        message = f"cannot return to {back.current}: {cause}. `models add` mends it"
                        raise HeadsmithError(error.reason, message) from None
                    report(f"passing over {back.current}: {cause}")
                    back = back.rolled_back()
            return back

        if not self._entries():
            raise invalid_setting(f"the model store {self} has never had a model promoted")
        return self.change(to_a_whole_one, reason)

    def names_in(self, folder: str) -> list[str]:
        with self._reporting_io_errors():
            return [each for each in self._storage.names_in(folder) if not each.startswith(".")]

    def read(self, name: str, kind: type[Stored]) -> Stored:
        with self._reporting_io_errors():
            return parse_versioned(f"{self}/{name}", self._storage.read(name), kind)

    def write(self, name: str, record: BaseModel) -> None:
        with self._reporting_io_errors():
            self._storage.write(name, record.model_dump_json(indent=2) + "\n")

    def version(self, version_id: str) -> Version:
        with self._reporting_io_errors():
            if not self._storage.exists(name := f"{_VERSIONS}/{version_id}/{CHECKSUMS}"):
                raise unusable(f"{self}/{name}", "is missing")
        return self.read(name, Version)

    def _can_verify(self, version_id: str) -> bool:
        with suppress(HeadsmithError):
            return self.manifest(version_id).is_verifier
        return False

    def _entries(self) -> list[str]:
        return [f"{_HISTORY}/{each}" for each in self.names_in(_HISTORY) if _ENTRY.fullmatch(each)]

    @contextmanager
    def _reporting_io_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise HeadsmithError(
                Reason.UNREADABLE_FILE, f"the model store {self}: {shorten(error, 300)}"
            ) from None


def _undamaged(read: Callable[[str], Stored], names: list[str]) -> Iterator[Stored]:
    for name in names:
        with suppress(HeadsmithError):
            yield read(name)


def _model_files(names: Iterable[str]) -> set[str]:
    """The names that are a model's files, and not someone's notes beside them."""
    return {each for each in names if each in _KEPT or each == WEIGHTS}


def _link_files(model: ModelFolder, folder: Path) -> None:
    """A download gets the manifest that it is served with, so its copy answers just the same."""
    folder.mkdir()
    for path in [*(model.path / each for each in _KEPT), *weight_files(model.path)]:
        if path.exists() and not (model.commit and path.name == MANIFEST):
            (folder / path.name).symlink_to(path.resolve())
    if model.commit:
        content = manifest_of(model).model_dump(exclude_none=True)
        content["source"].setdefault("base", model.version())
        write_json(folder / MANIFEST, content)
