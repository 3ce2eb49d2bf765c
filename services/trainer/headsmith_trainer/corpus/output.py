"""A corpus's folder appears whole or not at all."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from headsmith_shared.errors import HeadsmithError, invalid_setting
from headsmith_shared.readers.files import CORPUS_REJECTS, CORPUS_REPORT
from headsmith_trainer.corpus.format import SPLITS


@contextmanager
def atomic_folder(out: Path, *, overwrite: bool) -> Iterator[tuple[Path, Path]]:
    """Yields the folder to fill, which becomes `out` if all goes well, and one for scratch."""
    out = out.resolve()
    try:
        _require_replaceable(out, overwrite)
        out.parent.mkdir(parents=True, exist_ok=True)
        # Beside it, since a rename cannot cross file systems. Hidden, so no reader takes it in.
        scratch = Path(tempfile.mkdtemp(prefix=f".{out.name}.partial-", dir=out.parent))
    except OSError as error:
        raise _refuse(out, f"cannot be written: {error.strerror}") from None
    new, old = scratch / "new", scratch / "old"
    try:
        new.mkdir()
        yield new, scratch
        for path in new.rglob("*"):
            if path.is_file():
                with path.open("rb") as file:
                    os.fsync(file.fileno())
        _require_replaceable(out, overwrite)
        if out.exists():
            out.rename(old)
        new.rename(out)
    finally:
        if old.exists() and not out.exists():  # Interrupted between the two renames.
            old.rename(out)
        shutil.rmtree(scratch)


def _require_replaceable(out: Path, overwrite: bool) -> None:
    names = {path.name for path in out.iterdir()} if out.exists() else set()
    if not names:
        return
    if CORPUS_REPORT not in names or names - {CORPUS_REPORT, CORPUS_REJECTS, ".DS_Store", *SPLITS}:
        raise _refuse(out, "holds files that are not a corpus's. Choose another folder")
    if not overwrite:
        raise _refuse(out, "already holds a corpus. Pass --overwrite to replace it")


def _refuse(out: Path, cause: str) -> HeadsmithError:
    return invalid_setting(f"{out}: {cause}")
