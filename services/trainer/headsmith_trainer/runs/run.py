"""Opens a run: locks its storage, decides whether it resumes, and checks its output folder."""

import secrets
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal

from pydantic import BaseModel

from headsmith_shared.errors import HeadsmithError, invalid_setting, shorten
from headsmith_shared.model_store.adapter_folder import base_of
from headsmith_shared.model_store.folder import CONFIG, MANIFEST, is_adapter, sha256_of
from headsmith_shared.model_store.locate import locate_model
from headsmith_shared.model_store.manifest import read_manifest
from headsmith_shared.storage.atomic import delete_staged
from headsmith_shared.storage.filesystem import Storage
from headsmith_shared.storage.versioned import parse_versioned
from headsmith_trainer.corpus.reader import Corpus
from headsmith_trainer.recipes.recipe import LearningKeys, Recipe
from headsmith_trainer.training.checkpoints import CHECKPOINTS, ENCODED, Checkpoints
from headsmith_trainer.training.schedule import steps_for

METRICS, PLOT, MLFLOW_RUN = "metrics.jsonl", "loss.png", "mlflow-run"
_RECORD, _LOCK = "run.json", ".lock"


class RunRecord(BaseModel):
    """A run's run.json, whose `identity` a later call must match in order to resume it."""

    format_version: Literal[1] = 1
    id: str
    identity: dict[str, Any]
    rows: int = 0  # The number of training rows, which is 0 until the run is prepared.
    shards: list[str] = []
    has_base: bool = False  # Whether the storage has a whole copy of an adapter's base.
    finished_at: int = 0  # The last step, once the run has cleared its checkpoints.


@dataclass(frozen=True)
class Run:
    """An open training run, with its recipe, corpus, storage and output folder."""

    recipe: Recipe
    corpus: Corpus
    storage: Storage
    out: Path
    record: RunRecord
    overwrite: bool
    require_lock: Callable[[], None]  # Raises an error if another run has taken the storage.

    @property
    def checkpoints(self) -> Checkpoints:
        return Checkpoints(self.storage)

    def is_done(self) -> bool:
        rows = self.record.rows
        return bool(rows) and self.checkpoints.last_step() >= steps_for(self.recipe, rows)

    def is_published(self) -> bool:
        """Whether the run has finished and been cleared, and `out` still holds its model."""
        has_ended = self.record.finished_at >= max(1, steps_for(self.recipe, self.record.rows))
        return has_ended and read_manifest(self.out).source.get("run") == self.record.id

    def clear(self) -> None:
        """Free a finished run's space, but for a checkpoint whose optimizer another may resume."""
        self.require_lock()
        self.storage.delete(ENCODED)
        if self.recipe.keep_checkpoints:
            return
        best, last = self.checkpoints.best(), self.checkpoints.states()[-1]
        if best.schedule.kind != "linear" and not self.recipe.rank:
            self.checkpoints.keep([best, last])
            return
        self.record.finished_at = last.step
        self.save_record()
        self.checkpoints.keep([])
        self.storage.delete("data")

    def reset(self) -> None:
        """Delete what an earlier run left in the storage, and claim it for this one."""
        self.save_record()
        for name in (CHECKPOINTS, ENCODED, "data", METRICS, PLOT, MLFLOW_RUN):
            self.storage.delete(name)

    def save_record(self) -> None:
        self.require_lock()
        self.storage.write(_RECORD, self.record.model_dump_json(indent=2))

    def require_replaceable(self, out: Path) -> None:
        """Refuse `out` unless it is empty, or holds a model that this run may replace."""
        if not out.exists() or (out.is_dir() and not any(out.iterdir())):
            return
        is_model = (out / MANIFEST).exists() and ((out / CONFIG).exists() or is_adapter(out))
        advice = "Choose another folder"
        if not is_model or any(map(Path.is_dir, out.iterdir())):
            raise invalid_setting(f"out={out} holds files that are not a trained model's. {advice}")
        if not self.overwrite and read_manifest(out).source.get("run") != self.record.id:
            raise invalid_setting(
                f"out={out} holds another run's model. {advice}, or add --overwrite"
            )


@contextmanager
def open_run(recipe: Recipe, *, overwrite: bool = False) -> Iterator[Run]:
    """Lock the run's storage and yield the run.

    Nothing is deleted yet, even with `overwrite`: that waits until the new run has passed its
    checks.
    """
    if not (recipe.corpus and recipe.out):
        raise invalid_setting(f"give {'out' if recipe.corpus else 'corpus'}=FOLDER")
    if "://" in recipe.out:
        raise invalid_setting("out is a folder on this machine. Checkpoints go to storage=URI")
    corpus, out = Corpus(recipe.corpus), Path(recipe.out).resolve()
    base = locate_model(recipe.model) if recipe.model else None
    if base and out in (base.path.resolve(), base_of(base).path.resolve()):
        raise invalid_setting("out must not be the model that training starts from")
    identity = recipe.model_dump(include=set(LearningKeys.model_fields))
    identity |= {"corpus": corpus.fingerprint, "model": base and base.version().rpartition("@")[2]}
    if recipe.stage == "preferences":
        if not (recipe.preferences and Path(recipe.preferences).is_file()):
            raise invalid_setting("give preferences=FILE, as `headsmith events export` writes it")
        identity["preferences"] = sha256_of(Path(recipe.preferences)).hex()

    with TemporaryDirectory(prefix="headsmith-") as scratch:
        storage = Storage(recipe.storage or f"{out}.run", Path(scratch))
        folder = storage.folder
        if folder and (folder.is_relative_to(out) or out.is_relative_to(folder)):
            raise invalid_setting("out and storage must not lie within each other")
        if base and folder and base.path.resolve().is_relative_to(folder):
            advice = "Choose another out or storage"
            raise invalid_setting(f"the model lies within this run's storage. {advice}")
        with _locked(storage) as require_lock:
            earlier = _earlier(storage, recipe, identity, overwrite)
            record = earlier or RunRecord(id=secrets.token_hex(8), identity=identity)
            run = Run(recipe, corpus, storage, out, record, overwrite, require_lock)
            run.require_replaceable(out)
            delete_staged(out)
            yield run


def _earlier(
    storage: Storage, recipe: Recipe, identity: dict[str, Any], overwrite: bool
) -> RunRecord | None:
    """Return the record of the run to resume, or None if a new run should start."""
    names = [name for name in storage.names_in("") if not name.startswith(".")]
    if names and _RECORD not in names:
        raise invalid_setting(f"storage={storage} holds files that are not a run's. Choose another")
    if not names:
        return None
    try:
        record = _record_in(storage)
        reached = max(Checkpoints(storage).last_step(), record.finished_at)
    except HeadsmithError:
        if overwrite:
            return None
        raise
    changes = [
        f"{key} was {shorten(was, 40)} and is now {shorten(identity.get(key), 40)}"
        for key, was in ({"rank": None} | record.identity).items()  # An older record has no rank.
        if was != identity.get(key)
    ]
    if not changes:
        # An unfinished run resumes even with --overwrite, so that repeating the command that began
        # it does not discard it.
        return None if overwrite and reached >= steps_for(recipe, record.rows) else record
    if overwrite or not reached:
        return None
    advice = "Choose another out, or add --overwrite to discard it"
    raise invalid_setting(f"{storage} holds a different run: {'; '.join(changes)}. {advice}")


@contextmanager
def _locked(storage: Storage) -> Iterator[Callable[[], None]]:
    with ExitStack() as held:
        try:
            if storage.folder:
                storage.folder.mkdir(parents=True, exist_ok=True)
            require_held = held.enter_context(storage.claimed(_LOCK))
        except TimeoutError:
            cause = "is in use by a run that is still going"
            raise invalid_setting(f"storage={storage} {cause}") from None
        except OSError as error:
            cause = f"cannot be written: {shorten(error.strerror or error)}"
            raise invalid_setting(f"storage={storage} {cause}") from None
        try:
            yield require_held
        finally:
            held.close()
            if storage.folder and not storage.exists(_RECORD):
                with suppress(OSError):  # A run that was refused leaves nothing behind.
                    (storage.folder / _LOCK).unlink(missing_ok=True)
                    storage.folder.rmdir()


def run_id(storage: Storage) -> str | None:
    return _record_in(storage).id if storage.exists(_RECORD) else None


def _record_in(storage: Storage) -> RunRecord:
    return parse_versioned(f"{storage}/{_RECORD}", storage.read(_RECORD), RunRecord)
