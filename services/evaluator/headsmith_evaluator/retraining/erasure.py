"""Erases deleted articles from what retrains have left: verdicts' examples and unfinished rounds.

A round that has one is erased whole, since its checkpoints have learnt from it.
"""

import os
import shutil
from contextlib import suppress
from pathlib import Path
from uuid import uuid4

from headsmith.v1 import evaluator_pb2 as pb
from headsmith_evaluator.retraining import work_folders
from headsmith_evaluator.retraining.verdicts import VerdictLog
from headsmith_evaluator.retraining.work_folders import NAMES, RoundArticles
from headsmith_shared.errors import HeadsmithError, shorten
from headsmith_shared.model_store.deletions import Deletions
from headsmith_shared.model_store.store import ModelStore
from headsmith_shared.storage.filesystem import without_secrets
from headsmith_shared.storage.home import home
from headsmith_shared.storage.versioned import read_versioned

_LATER = "The next retrain erases it there."


def erase_from_retrains(article: pb.DeletedArticle, store: str | None) -> list[str]:
    """Erase it from `store`, from the stores that were retrained here, and from their rounds.

    Call it once the deletion is committed. It returns a sentence or two for each place that it
    could not finish with, and raises nothing for those.
    """
    usual = str(home() / "store")
    given = store or usual
    locations, stores, notes = [given], [], []
    if given != usual and "://" not in given and not os.access(given, os.R_OK):
        notes.append(f"The model store {given} is not within reach. {_LATER}")
    for other in work_folders.stores_used_here():
        if "://" in other and other != without_secrets(given):  # It may need a password.
            notes.append(f"The model store {other} was not searched for it. {_LATER}")
        elif "://" not in other and Path(other) != Path(given).absolute():
            locations.append(other)
    for location in locations:
        try:
            stores.append(ModelStore(location))
        except HeadsmithError as error:
            notes.append(f"Its headlines may stay in a verdict ({error}). {_LATER}")
    return notes + erase_from_stores(stores, Deletions([article]))


def erase_from_stores(stores: list[ModelStore], deletions: Deletions) -> list[str]:
    """Erase articles from these stores, their work folders and the default one. Return notes."""
    folders, notes, damaged = set(work_folders.in_default_work()), [], list[str]()
    for store in stores:
        try:
            VerdictLog(store).erase_examples(deletions, damaged.append)
        except HeadsmithError as error:
            notes.append(f"Its headlines may stay in a verdict ({error}). {_LATER}")
        try:
            folders.update(work_folders.registered_in(store))
        except HeadsmithError as error:
            notes.append(f"It may stay in an unfinished retrain's files ({error}). {_LATER}")
    for fault in damaged:
        notes.append(f"A damaged verdict may quote it, so delete that file ({fault}).")
    for folder in sorted(folders):
        if note := _erase_in(folder, deletions):
            notes.append(note)
    return notes


def erase_rounds(folder: Path, deletions: Deletions) -> bool:
    """Erase the rounds in `folder` that may have a deleted article, and say if there were any."""
    holding = [each for each in folder.iterdir() if may_hold(each, deletions)]
    for each in holding:
        erase_round(each)
    return bool(holding)


def may_hold(round_folder: Path, deletions: Deletions) -> bool:
    """A round that does not list its articles may hold any."""
    try:
        listed = read_versioned(round_folder / NAMES, RoundArticles)
    except HeadsmithError:
        return True
    return any(map(deletions.covers, listed.names))


def erase_round(path: Path) -> None:
    if not path.is_dir():  # Release ebb2404 kept its one round's files directly in the folder.
        path.unlink(missing_ok=True)
        return
    (path / NAMES).unlink(missing_ok=True)  # Which tells a running retrain to start again.
    # That may still be adding files, so the folder is first moved out of its way. If this process
    # is killed, what is left lists no articles, and the next deletion or retrain erases it.
    moved = path.with_name(f".erased-{uuid4().hex}")
    with suppress(FileNotFoundError):  # The retrain may be erasing it too.
        path.rename(moved)
        shutil.rmtree(moved, ignore_errors=True)
        shutil.rmtree(moved)


def _erase_in(folder: Path, deletions: Deletions) -> str:
    try:
        if erase_rounds(folder, deletions) and work_folders.is_running(folder):
            return (
                "A running retrain had it. That retrain starts the round again without it, "
                "and erases what it has written meanwhile."
            )
    except OSError as error:
        cause = shorten(error.strerror or error)
        later = "The next retrain with that --work erases it."
        return f"It may stay in an unfinished retrain's files in {folder} ({cause}). {later}"
    return ""
