"""Files that Headsmith keeps: written whole or not at all, and read only if of a known version."""

import json
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from headsmith_shared.errors import first_problem, invalid_setting, unreadable

Stored = TypeVar("Stored", bound=BaseModel)


def write_atomically(path: Path, content: str | bytes) -> None:
    """A crash or a full disk leaves the old file as it was."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=f".{path.name}.", dir=path.parent) as scratch:
        new = Path(scratch, path.name)
        with new.open("wb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        new.replace(path)


@contextmanager
def atomic_folder(
    out: Path, require_replaceable: Callable[[Path], None]
) -> Iterator[tuple[Path, Path]]:
    """Yields the folder to fill, which becomes `out` if all goes well, and one for scratch."""
    out = out.resolve()
    try:
        require_replaceable(out)
        out.parent.mkdir(parents=True, exist_ok=True)
        # Beside it, since a rename cannot cross file systems. Hidden, so no reader takes it in.
        scratch = Path(tempfile.mkdtemp(prefix=f".{out.name}.partial-", dir=out.parent))
    except OSError as error:
        raise invalid_setting(f"{out}: cannot be written: {error.strerror}") from None
    new, old = scratch / "new", scratch / "old"
    try:
        new.mkdir()
        yield new, scratch
        for path in new.rglob("*"):
            if path.is_file():
                with path.open("rb") as file:
                    os.fsync(file.fileno())
        require_replaceable(out)
        if out.exists():
            out.rename(old)
        new.rename(out)
    finally:
        if old.exists() and not out.exists():  # Interrupted between the two renames.
            old.rename(out)
        shutil.rmtree(scratch)


def write_json(path: Path, content: Any) -> None:
    write_atomically(
        path, json.dumps(content, indent=2, ensure_ascii=False, allow_nan=False) + "\n"
    )


def read_versioned(path: Path, kind: type[Stored]) -> Stored:
    try:
        return parse_versioned(path, path.read_bytes(), kind)
    except OSError as error:
        raise unreadable(path, error.strerror) from None


def parse_versioned(path: object, text: bytes, kind: type[Stored]) -> Stored:
    """`kind` has a `format_version` field, whose default is the newest that we can read."""
    try:
        content = json.loads(text)
        version = content.get("format_version") if isinstance(content, dict) else None
        if isinstance(version, int) and version > kind.model_fields["format_version"].default:
            raise unreadable(path, f"format version {version} needs a newer Headsmith")
        return kind.model_validate(content)
    except ValidationError as error:
        raise unreadable(path, f"is damaged: {first_problem(error)}") from None
    except (ValueError, RecursionError) as error:
        raise unreadable(path, f"is damaged: {error}") from None
