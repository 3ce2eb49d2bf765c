"""The files of a run or a model store: in a folder that every node sees, or an object store."""

import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
from pyarrow import fs

from headsmith_shared.errors import invalid_setting, shorten
from headsmith_shared.storage.atomic import PARTIAL, commit, files_in, staged


class Storage:
    """A folder or an object store's prefix, whose files are written whole or not at all."""

    def __init__(self, location: str, scratch: Path, setting: str = "storage=") -> None:
        """`scratch` takes copies of what is in an object store, and must outlast their use."""
        self._scratch = scratch
        if "://" in location:
            try:
                self._files, self._root = fs.FileSystem.from_uri(location)
            except (OSError, pa.ArrowException) as error:
                cause = str(error).replace(location, "it")
                raise invalid_setting(
                    f"{setting}{without_secrets(location)}: {shorten(cause)}"
                ) from None
        else:
            self._files, self._root = fs.LocalFileSystem(), str(Path(location).absolute())
        self.folder = Path(self._root) if isinstance(self._files, fs.LocalFileSystem) else None
        self.location = str(self.folder or location)  # For another process to open it by.

    def __str__(self) -> str:
        return without_secrets(self.location)

    def exists(self, name: str) -> bool:
        return bool(self._files.get_file_info(self._at(name)).type != fs.FileType.NotFound)

    def names_in(self, name: str) -> list[str]:
        found = self._files.get_file_info(fs.FileSelector(self._at(name), allow_not_found=True))
        return sorted(each.base_name for each in found)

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
            # Not fs.copy_files, which ignores a failure to finish the upload.
            with path.open("rb") as file, self._files.open_output_stream(self._at(name)) as upload:
                shutil.copyfileobj(file, upload, 2**23)
            return
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        path.chmod(self.folder.stat().st_mode & 0o666)  # safetensors writes for its owner alone.
        commit(path, self.folder / name)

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
        for name in self.names_in(folder) if self.folder else ():
            if name.startswith(".") and PARTIAL in name:
                self.delete(f"{folder}/{name}")

    def _at(self, name: str) -> str:
        return f"{self._root}/{name}".rstrip("/")


def without_secrets(text: str) -> str:
    """A URI may hold a password, which no message or model folder should."""
    return re.sub(r"://(?:[^/\s]*|[^/\s:]*:[^@\s]*)@", "://", text)
