"""The one atomic writer: a file or a folder appears whole, or the old one stays as it was."""

import glob
import json
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from headsmith_shared.errors import invalid_setting

PARTIAL = ".partial-"  # In the name of every staging folder, which a killed process leaves behind.


@contextmanager
def staged(path: Path) -> Iterator[Path]:
    """Yields an unused path at which to build the next content of `path`, for `commit`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    # Beside the target, since a rename cannot cross file systems. Hidden, so that readers skip it.
    with TemporaryDirectory(prefix=f".{path.name}{PARTIAL}", dir=path.parent) as scratch:
        yield Path(scratch, "new")


def delete_staged(path: Path) -> None:
    """Delete what killed writers of `path` left. The caller must know that none is at work."""
    for each in path.parent.glob(f".{glob.escape(path.name)}{PARTIAL}*"):
        if path.exists() or not (each / "old").exists():  # Else that is the only copy of the old.
            shutil.rmtree(each, ignore_errors=True)


def commit(new: Path, path: Path) -> None:
    """Flush a staged file or folder to disk, and rename it over `path`."""
    for each in files_in(new):
        with each.open("rb") as file:
            os.fsync(file.fileno())
    old = new.with_name("old")
    try:
        if new.is_dir() and path.exists():  # A rename cannot replace a folder that has files.
            path.rename(old)
        new.replace(path)
    finally:
        if old.is_dir() and not path.exists():  # Interrupted between the two renames.
            old.rename(path)


def files_in(path: Path) -> list[Path]:
    return sorted(filter(Path.is_file, [path, *path.rglob("*")]))


def write_atomically(path: Path, content: str | bytes) -> None:
    with staged(path) as new:
        new.write_bytes(content.encode() if isinstance(content, str) else content)
        commit(new, path)


def write_json(path: Path, content: Any) -> None:
    text = json.dumps(content, indent=2, ensure_ascii=False, allow_nan=False)
    write_atomically(path, text + "\n")


@contextmanager
def atomic_folder(
    out: Path, require_replaceable: Callable[[Path], None]
) -> Iterator[tuple[Path, Path]]:
    """Yields the folder to fill, which becomes `out` if all goes well, and one for scratch."""
    out = out.resolve()
    with ExitStack() as cleanup:
        try:
            require_replaceable(out)
            new = cleanup.enter_context(staged(out))
        except OSError as error:
            raise invalid_setting(f"{out}: cannot be written: {error.strerror}") from None
        new.mkdir()
        yield new, new.parent
        require_replaceable(out)
        commit(new, out)
