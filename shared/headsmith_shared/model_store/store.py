"""The model store: versions that never change, and the history of which were served.

Its files are written whole, so it is safe in an object store and beside any number of readers.
"""

import hashlib
import re
import secrets
import shutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from copy import copy
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir

from pydantic import BaseModel

from headsmith_shared.errors import HeadsmithError, Reason, invalid_setting, shorten
from headsmith_shared.model_store.adapter_folder import base_of
from headsmith_shared.model_store.folder import (
    CHECKSUMS,
    MANIFEST,
    TASTE,
    is_adapter,
    is_taste,
    sha256_of,
    unusable,
)
from headsmith_shared.model_store.locate import ModelFolder
from headsmith_shared.model_store.manifest import Manifest
from headsmith_shared.model_store.pointers import Pointers, brand_key
from headsmith_shared.model_store.seen import SEEN, Seen
from headsmith_shared.model_store.taste import Taste, writer_of
from headsmith_shared.model_store.version import ID, Version, model_files, safe_name, stage_version
from headsmith_shared.storage.atomic import PARTIAL
from headsmith_shared.storage.filesystem import Storage
from headsmith_shared.storage.versioned import Stored, parse_versioned

_VERSIONS, _HISTORY, _BRANDS = "versions", "history", "brands"
_ENTRY = re.compile(r"\d{8}-\w+\.json")


class ModelStore:
    """A folder or an object store that holds model versions and says which are served."""

    def __init__(self, location: str) -> None:
        self._location, self.brand = location, ""
        self._storage = Storage(location, Path(gettempdir()), "--store ")

    def for_brand(self, brand: str) -> "ModelStore":
        """The same store, with this brand's pointers and history. Those of "" are the default."""
        view = copy(self)
        view.brand = brand.strip()
        return view

    def __str__(self) -> str:
        return str(self._storage)

    def add(self, model: ModelFolder, name: str | None = None) -> Version:
        """Adding the same again changes nothing, unless the stored copy is damaged.

        The model of an adapter or a taste is added too, unless the store has it.
        """
        base = None
        if is_taste(model.path):
            base = self._stored_writer(writer_of(model))
        elif is_adapter(model.path):
            base = self._stored_base(base_of(model))
        with (
            TemporaryDirectory(prefix="headsmith-") as scratch,
            self._reporting_io_errors(),
            # An object store needs none: two uploads of one version write the same bytes.
            self._storage.locked() if self._storage.folder else nullcontext(),
        ):
            version = stage_version(model, name, base, folder := Path(scratch, "model"))
            with suppress(HeadsmithError):
                self.fetch_alone(version.id, Path(scratch))
                return self.version(version.id)
            self._storage.delete_partial(_VERSIONS)
            # Nothing is deleted before the copy, since the model may be that very folder.
            with self._storage.writing(place := f"{_VERSIONS}/{version.id}") as new:
                shutil.copytree(folder, new)
            for stray in model_files(self._storage.names_in(place)) - version.sha256.keys():
                self._storage.delete(f"{place}/{stray}")
            self.write(f"{place}/{CHECKSUMS}", version)  # Now it is whole.
        return version

    def _stored_writer(self, writer: ModelFolder) -> str:
        return writer.name if writer.name in self.ids() else self.add(writer).id

    def _stored_base(self, base: ModelFolder) -> str:
        same = [each.id for each in self.versions() if each.has_the_weights_of(base.path)]
        served = {each.current for each in self.all_pointers(damaged={})}
        # Of several copies, a served one saves the generators from loading a second.
        return max(same, key=served.__contains__) if same else self.add(base).id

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
            named = self.current() if typed == "current" else self.pointers().candidate
            found = [named] if named else []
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
        for base in self.lineage(version_id)[1:]:
            self.fetch_alone(base, scratch)
        return self.fetch_alone(version_id, scratch)

    def lineage(self, version_id: str) -> list[str]:
        """The version, and then what it stands on: a taste's model, and an adapter's base."""
        base = self.version(version_id).base
        return [version_id, *self.lineage(base)] if base else [version_id]

    def taste(self, version_id: str) -> Taste | None:
        if not self.version(version_id).is_taste:
            return None
        return self.read(f"{_VERSIONS}/{version_id}/{TASTE}", Taste)

    def writer_of(self, version_id: str) -> str:
        """The version without its taste, if it is one."""
        version = self.version(version_id)
        return str(version.base) if version.is_taste else version_id

    def fetch_alone(self, version_id: str, scratch: Path) -> Path:
        """As `fetch`, but without the rest of its lineage, which would lie beside it."""
        expected, place = self.version(version_id).sha256, f"{_VERSIONS}/{version_id}"
        with self._reporting_io_errors():
            folder = Storage(self._location, scratch).local(place)
            present = {path.name for path in folder.iterdir()}
            for name in sorted(model_files(present) | expected.keys()):
                if name not in present or sha256_of(folder / name).hex() != expected.get(name):
                    cause = "is not as it was stored" if name in present else "is missing"
                    raise unusable(f"{self}/{place}/{name}", cause)
        return folder

    def manifest(self, version_id: str) -> Manifest:
        """A version's manifest, read without fetching its weights."""
        version_id = self.writer_of(version_id)
        if MANIFEST not in self.version(version_id).sha256:
            return Manifest()
        return self.read(f"{_VERSIONS}/{version_id}/{MANIFEST}", Manifest)

    def seen_by(self, version_id: str) -> Seen:
        """The articles that a version has been trained on, read without fetching its weights."""
        version = self.version(version_id)
        if SEEN in version.sha256:
            own = self.read(f"{_VERSIONS}/{version_id}/{SEEN}", Seen)
        else:
            own = Seen(through=self.manifest(version_id).trained_through)
        return own | self.seen_by(version.base) if version.base else own

    def require_whole(self, version_id: str) -> None:
        with TemporaryDirectory(prefix="headsmith-") as scratch:
            self.fetch(version_id, Path(scratch))

    def size_of(self, version_id: str) -> int:
        with self._reporting_io_errors():
            return self._storage.size_of(f"{_VERSIONS}/{version_id}")

    def roles(self, check: bool = False) -> dict[str, str]:
        return self.roles_under(self.all_pointers(), check)

    def roles_under(self, pointers: list[Pointers], check: bool = False) -> dict[str, str]:
        """What each version that must not be removed is needed as.

        With `check`, a rollback's target is the one that it would take, which must be whole.
        """
        ids, needed = self.ids(), dict[str | None, str]()
        for now in reversed(pointers):
            earlier = [
                each for each in reversed(now.earlier) if each in ids and each != now.current
            ]
            whose = f" for {now.brand}" if now.brand else ""
            for target in (earlier, filter(self._is_whole, earlier) if check else ()):
                needed.setdefault(next(iter(target), None), f"the rollback target{whose}")
            needed |= {now.candidate: f"the candidate{whose}", now.current: f"current{whose}"}
        for each in _dependents_first(self.versions()):
            if each.id in needed:
                needed.setdefault(each.base, f"the base of {each.id}")
        return {version: role for version, role in needed.items() if version}

    def remove(self, version_id: str) -> None:
        with self._reporting_io_errors(), self._storage.locked():
            bases = {each.base: f"the base of {each.id}" for each in self.versions()}
            if role := self.roles(check=True).get(version_id) or bases.get(version_id):
                raise invalid_setting(f"{version_id} is {role}, so it was not removed")
            self._storage.delete(f"{_VERSIONS}/{version_id}/{CHECKSUMS}")  # Now it is no version.
            self._storage.delete(f"{_VERSIONS}/{version_id}")

    def unneeded(self, keep: int) -> list[str]:
        """The versions that have no role, but for the newest `keep`. Bases come last."""
        roles, versions = self.roles(check=True), self.versions()
        spare = [each for each in reversed(versions) if each.id not in roles][keep:]
        bases = set[str | None]()
        for each in _dependents_first(versions):
            if each not in spare or each.id in bases:
                bases.add(each.base)
        return [each.id for each in _dependents_first(spare) if each.id not in bases]

    def delete_unfinished(self) -> None:
        """Delete what killed writers left. In an object store, one might still be at work."""
        if self._storage.folder and self.names_in(_VERSIONS):
            with self._reporting_io_errors(), self._storage.locked():
                self._storage.delete_partial(_VERSIONS)
                for name in set(self.names_in(_VERSIONS)) - set(self.ids()):
                    if ID.fullmatch(name) and name not in self.roles():
                        self._storage.delete(f"{_VERSIONS}/{name}")

    def current(self) -> str | None:
        """The version that the brand is served, which is the default unless it has its own."""
        return self.pointers().current or self.for_brand("").pointers().current

    def pointers(self) -> Pointers:
        return self._latest(self._history) or Pointers(brand=self.brand)

    def all_pointers(self, damaged: dict[str, HeadsmithError] | None = None) -> list[Pointers]:
        """The default ones, and then those of each brand that has ever had any.

        A brand whose history is damaged is an error, or is put in `damaged` by its `brand_folder`.
        """
        every = [self._latest(_HISTORY) or Pointers()]
        for folder in self.names_in(_BRANDS):
            try:
                every += filter(None, [self._latest(f"{_BRANDS}/{folder}")])
            except HeadsmithError as error:
                if damaged is None:
                    raise
                damaged[folder] = error
        return every

    def history(self) -> list[Pointers]:
        """Oldest first. An entry that is damaged is left out."""
        entries = self._entries(self._history)
        return list(_undamaged(lambda name: self.read(name, Pointers), entries))

    def all_history(self) -> list[Pointers]:
        """That of the default model and of every brand, oldest first."""
        entries = self._entries(_HISTORY)
        for folder in self.names_in(_BRANDS):
            entries += self._entries(f"{_BRANDS}/{folder}")
        history = _undamaged(lambda name: self.read(name, Pointers), entries)
        return sorted(history, key=lambda each: each.time)

    def change(self, how: Callable[[Pointers], Pointers], reason: str = "") -> Pointers:
        """`how` is given the latest pointers, which no other writer can change meanwhile."""
        with self._reporting_io_errors(), self._storage.locked():
            entries, old = self._entries(self._history), self.pointers()
            if (new := how(old)) is not old:
                new.reason = reason
                number = int(Path(entries[-1]).name[:8]) + 1 if entries else 1
                self.write(f"{self._history}/{number:08}-{secrets.token_hex(4)}.json", new)
        return new

    def promote(
        self, version_id: str, how: Callable[[Pointers], Pointers], reason: str, refusal: str = ""
    ) -> Pointers:
        """As `change`, but refused if the version has been removed.

        `refusal` is the gate's, if this overrules one.
        """

        def checked(now: Pointers) -> Pointers:
            if (new := how(now)) is not now:
                self.lineage(version_id)
                if self.brand and not self.for_brand("").pointers().current:
                    raise invalid_setting("promote a default model before one for a brand")
                new.refusal = refusal
            return new

        return self.change(checked, reason)

    def roll_back(self, reason: str, report: Callable[[str], None]) -> Pointers:
        """A damaged version is reported and passed over, if there is one before it."""

        def to_a_whole_one(now: Pointers) -> Pointers:
            back = now.rolled_back()
            while back.current not in (now.current, None):
                try:
                    self.require_whole(str(back.current))
                    break
                except HeadsmithError as error:
                    cause = str(error) if back.current in self.ids() else "it has been removed"
                    if not (back.earlier or self.brand):
                        message = f"cannot return to {back.current}: {cause}. `models add` mends it"
                        raise HeadsmithError(error.reason, message) from None
                    report(f"passing over {back.current}: {cause}")
                    back = back.rolled_back()
            return back

        if not self._entries(self._history):
            whose = f" for {self.brand}" if self.brand else ""
            raise invalid_setting(f"the model store {self} has never had a model promoted{whose}")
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

    def delete(self, name: str) -> None:
        with self._reporting_io_errors():
            self._storage.delete(name)

    @contextmanager
    def editing(self, folder: str) -> Iterator[None]:
        """Keep other writers out, and delete what killed ones left in this folder."""
        with self._reporting_io_errors(), self._storage.locked():
            self._storage.delete_partial(folder)
            yield

    def has_partial_files(self, folder: str) -> bool:
        with self._reporting_io_errors():
            return any(PARTIAL in each for each in self._storage.names_in(folder))

    @contextmanager
    def retraining(self) -> Iterator[None]:
        """Keep out any other retrain of this brand, whatever machine it runs on."""
        with ExitStack() as held:
            with self._reporting_io_errors():
                try:
                    held.enter_context(
                        self._storage.claimed(f".retrain-{brand_folder(self.brand)}")
                    )
                except TimeoutError:
                    whose = self.brand or "the default model"
                    cause = f"another retrain of {whose} is still running on {self}"
                    raise invalid_setting(cause) from None
            yield

    def version(self, version_id: str) -> Version:
        with self._reporting_io_errors():
            if not self._storage.exists(name := f"{_VERSIONS}/{version_id}/{CHECKSUMS}"):
                raise unusable(f"{self}/{name}", "is missing")
        return self.read(name, Version)

    def _is_whole(self, version_id: str) -> bool:
        with suppress(HeadsmithError):
            self.require_whole(version_id)
            return True
        return False

    @property
    def _history(self) -> str:
        return f"{_BRANDS}/{brand_folder(self.brand)}" if self.brand else _HISTORY

    def _entries(self, history: str) -> list[str]:
        return [f"{history}/{each}" for each in self.names_in(history) if _ENTRY.fullmatch(each)]

    def _latest(self, history: str) -> Pointers | None:
        entries = self._entries(history)
        return self.read(entries[-1], Pointers) if entries else None

    @contextmanager
    def _reporting_io_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise HeadsmithError(
                Reason.UNREADABLE_FILE, f"the model store {self}: {shorten(error, 300)}"
            ) from None


def brand_folder(brand: str) -> str:
    """A name that is safe in any file system, and the same for every spelling of the brand."""
    digest = hashlib.sha256(brand_key(brand).encode(errors="replace")).hexdigest()[:8]
    return f"{safe_name(brand_key(brand))}-{digest}".lstrip("-")


def _dependents_first(versions: list[Version]) -> list[Version]:
    return sorted(versions, key=lambda each: (not each.is_taste, not each.base))


def _undamaged(read: Callable[[str], Stored], names: list[str]) -> Iterator[Stored]:
    for name in names:
        with suppress(HeadsmithError):
            yield read(name)
