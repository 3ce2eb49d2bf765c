"""The files of a run or a model store: in a folder that every node sees, or an object store."""

import re
import shutil
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from urllib.parse import parse_qs

import pyarrow as pa
from filelock import FileLock
from pyarrow import fs

from headsmith_shared.errors import invalid_setting, shorten
from headsmith_shared.storage.atomic import PARTIAL, commit, files_in, staged
from headsmith_shared.storage.object_lock import object_lock

# Google's client would retry in silence for 15 minutes. The S3 client gives up in seconds.
GCS_RETRY_SECONDS = 10


class Storage:
    """A folder or an object store's prefix, whose files are written whole or not at all."""

    def __init__(self, location: str, scratch: Path, setting: str = "storage=") -> None:
        """`scratch` takes copies of what is in an object store, and must outlast their use."""
        self._scratch = scratch
        if "://" in location:
            try:
                self._files, self._root = fs.FileSystem.from_uri(_with_retry_limit(location))
            except (OSError, pa.ArrowException) as error:
                cause = str(error).replace(_with_retry_limit(location), "it")
                raise invalid_setting(
                    f"{setting}{without_secrets(location)}: {shorten(cause)}"
                ) from None
        else:
            self._files, self._root = fs.LocalFileSystem(), str(Path(location).absolute())
        self.folder = Path(self._root) if isinstance(self._files, fs.LocalFileSystem) else None
        self._name = str(self.folder or location)
        self.location = _with_retry_limit(self._name)  # For another process, or Ray, to open it by.

    def __str__(self) -> str:
        return without_secrets(self._name)

    def exists(self, name: str) -> bool:
        return bool(self._files.get_file_info(self._at(name)).type != fs.FileType.NotFound)

    def names_in(self, name: str) -> list[str]:
        # Arrow's GCS client lists a folder only if it has a marker object, or among its files.
        is_gcs, folder = self._files.type_name == "gcs", self._at(name)
        paths = (each.path for each in self._listed(name, recursive=is_gcs))
        return sorted({Path(each).relative_to(folder).parts[0] for each in paths})

    def size_of(self, folder: str) -> int:
        return sum(each.size or 0 for each in self._listed(folder, recursive=True))

    def _listed(self, folder: str, *, recursive: bool) -> list[fs.FileInfo]:
        selector = fs.FileSelector(self._at(folder), allow_not_found=True, recursive=recursive)
        return list(self._files.get_file_info(selector))

    def locked(self) -> AbstractContextManager[object]:
        """Keeps out every other process that asks for it."""
        if self.folder:
            return FileLock(self.folder / ".lock")
        return object_lock(self._files, self._at(".locks"))

    @contextmanager
    def claimed(self, name: str) -> Iterator[Callable[[], None]]:
        """Hold the lock `name` for a long job, or raise TimeoutError if a live process has it.

        It yields a function that raises `LockLost` if another process has taken it since.
        """
        if self.folder:
            with FileLock(self.folder / name, blocking=False):
                yield lambda: None  # The kernel keeps it for as long as this process lives.
        else:
            with object_lock(self._files, self._at(name), wait_for_holder=False) as require_held:
                yield require_held

    def read(self, name: str) -> bytes:
        with self._files.open_input_stream(self._at(name)) as file:
            return bytes(file.read())

    def write(self, name: str, content: str | bytes) -> None:
        with self.writing(name) as path:
            path.write_bytes(content.encode() if isinstance(content, str) else content)

    @contextmanager
    def writing(self, name: str) -> Iterator[Path]:
        """Yields a path on this machine, at which to make a file or a folder of files."""
        with staged(self.folder / name if self.folder else self._scratch / "upload") as new:
            yield new
            for path in files_in(new):
                self._put(path, Path(name, path.relative_to(new)).as_posix())

    def _put(self, path: Path, name: str) -> None:
        if not self.folder:
            # Ctrl-C reaches only the main thread, which here waits for the upload to end.
            with ThreadPoolExecutor(1) as thread:
                thread.submit(self._upload, path, name).result()
            return
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        path.chmod(self.folder.stat().st_mode & 0o666)  # safetensors writes for its owner alone.
        commit(path, self.folder / name)

    def _upload(self, path: Path, name: str) -> None:
        """Arrow publishes what a stream has when it is closed, so nothing may cut the write short.

        fs.copy_files would ignore a failure to finish the upload.
        """
        with pa.memory_map(str(path)) as file:
            content = file.read_buffer()
            with self._files.open_output_stream(self._at(name)) as upload:
                upload.write(content)

    def local(self, name: str) -> Path:
        """A folder of files, as a path on this machine."""
        if self.folder:
            return self.folder / name
        copy = self._scratch / name
        shutil.rmtree(copy, ignore_errors=True)
        copy.mkdir(parents=True)
        for each in self.names_in(name):
            fs.copy_files(
                self._at(f"{name}/{each}"), str(copy / each), source_filesystem=self._files
            )
        return copy

    def delete(self, name: str) -> None:
        kind = self._files.get_file_info(self._at(name)).type
        if kind == fs.FileType.File:
            self._files.delete_file(self._at(name))
        elif kind != fs.FileType.NotFound:
            self._files.delete_dir(self._at(name))

    def delete_partial(self, folder: str = ".") -> None:
        """Delete the staging folders that a killed process left behind."""
        if not self.folder:
            return
        for name in self.names_in(folder):
            if name.startswith(".") and PARTIAL in name:
                self.delete(f"{folder}/{name}")

    def _at(self, name: str) -> str:
        return f"{self._root}/{name}".rstrip("/")


def _with_retry_limit(location: str) -> str:
    """Limit the retries of a Google Cloud Storage address, unless it has a limit of its own."""
    query = location.partition("?")[2]
    if not location.startswith(("gs://", "gcs://")) or "retry_limit_seconds" in parse_qs(query):
        return location
    separator = "&" if query else "?"
    return f"{location.removesuffix('?')}{separator}retry_limit_seconds={GCS_RETRY_SECONDS}"


def without_secrets(text: str) -> str:
    """A URI may hold a password, which no message or model folder should."""
    return re.sub(r"://(?:[^/\s]*|[^/\s:]*:[^@\s]*)@", "://", text)
