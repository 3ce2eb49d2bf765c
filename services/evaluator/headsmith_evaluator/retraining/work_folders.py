"""Where retrains keep their rounds' files, and the records by which a deletion finds them."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Literal

from filelock import FileLock, Timeout
from pydantic import BaseModel, Field

from headsmith_evaluator.scoring.articles import digest
from headsmith_shared.errors import HeadsmithError
from headsmith_shared.model_store.deletions import ArticleName
from headsmith_shared.model_store.store import ModelStore
from headsmith_shared.storage.atomic import write_atomically
from headsmith_shared.storage.home import home
from headsmith_shared.storage.versioned import read_versioned

NAMES = "articles.json"  # In a round's folder. It is written first, and erased first.
_UNFINISHED = "unfinished"  # In the store.
_STORES = "stores"  # In the default work folder.


class RoundArticles(BaseModel):
    """All the articles that a round's files may quote."""

    format_version: Literal[1] = 1
    names: list[ArticleName]


class _Unfinished(BaseModel):
    """A folder that has rounds of this store."""

    format_version: Literal[1] = 1
    folder: Annotated[str, Field(pattern=r"^/(.*/)?round-[0-9a-f]{16}$")]


class _UsedStore(BaseModel):
    """A store that a retrain with this HEADSMITH_HOME has used, without its URI's password."""

    format_version: Literal[1] = 1
    store: str


def default_work() -> Path:
    return home() / "retrain"


def rounds_folder(work: Path, store: ModelStore) -> Path:
    """It is named after the store, so that nothing else in `work` is ever deleted."""
    return work.resolve() / f"round-{digest(str(store))}"


def lock_of(folder: Path, timeout: float) -> FileLock:
    return FileLock(f"{folder}.lock", timeout=timeout)


def is_running(folder: Path) -> bool:
    try:
        with lock_of(folder, timeout=0):
            return False
    except Timeout:
        return True


def register(folder: Path, store: ModelStore) -> None:
    """Make `folder`, and leave word of it for any process that has this store or this home."""
    folder.mkdir(exist_ok=True)
    store.write(_record_of(folder), _Unfinished(folder=str(folder)))
    with suppress(OSError):  # With its own --store and --work, a retrain needs no home.
        path = default_work() / _STORES / f"{digest(str(store))}.json"
        write_atomically(path, _UsedStore(store=str(store)).model_dump_json())


def remove_if_empty(folder: Path, store: ModelStore) -> None:
    with suppress(OSError):
        folder.rmdir()
    if not folder.exists():
        with suppress(HeadsmithError):  # A deletion will then only note that it cannot be found.
            store.delete(_record_of(folder))


def registered_in(store: ModelStore) -> Iterable[Path]:
    for name in store.names_in(_UNFINISHED):
        yield Path(store.read(f"{_UNFINISHED}/{name}", _Unfinished).folder)


def in_default_work() -> list[Path]:
    return [path.resolve() for path in default_work().glob("round-*") if path.is_dir()]


def stores_used_here() -> Iterable[str]:
    for path in sorted((default_work() / _STORES).glob("*.json")):
        with suppress(HeadsmithError):  # The store's next retrain writes it again.
            yield read_versioned(path, _UsedStore).store


def _record_of(folder: Path) -> str:
    return f"{_UNFINISHED}/{digest(str(folder))}.json"
