"""Substack's export: a folder with posts.csv, and the HTML of each of its rows in posts/."""

from collections.abc import Iterator
from importlib.resources.abc import Traversable

from headsmith_shared.readers.columns import named_fields
from headsmith_shared.readers.encoding import HEAD_BYTES, decode
from headsmith_shared.readers.entries import Entry, Fields, Unreadable
from headsmith_shared.readers.fields import entry
from headsmith_shared.readers.formats.grids import grids_in
from headsmith_shared.readers.source import Source
from headsmith_shared.text.words import fold

INDEX = "posts.csv"


def is_export(folder: Traversable) -> bool:
    if not ((folder / INDEX).is_file() and (folder / "posts").is_dir()):
        return False
    with (folder / INDEX).open("rb") as index:
        return "postid" in fold(decode(index.read(HEAD_BYTES))[:2000])


def recognises(source: Source) -> bool:
    return source.name.endswith(INDEX) and bool(source.folder and is_export(source.folder))


def read(source: Source) -> Iterator[Entry]:
    listed = (source.folder / "posts").iterdir()
    files = {each.name[: -len(".html")]: each for each in listed if each.name.endswith(".html")}

    def fields(row: dict[str, str]) -> Fields:
        named = named_fields(row, source.options)
        if not (file := files.pop(str(named.get("id")), None)):
            raise Unreadable(f"has no file posts/{str(named.get('id'))[:80]}.html")
        with file.open("rb") as stream:
            body = Source(file.name, stream.read, source.options).whole_text()
        return named | {"body": body, "pretrain_only": fold(row.get("type", "")) == "page"}

    text = source.whole_text().encode()
    for grid in grids_in(source.name, text, lambda names: "postid" in map(fold, names)):
        for line, cells in grid.rows:
            row = dict(zip(map(fold, grid.header), cells, strict=False))
            yield entry(f"{source.name}:{line}", source.options, fields, row)
    for name in sorted(files):
        yield Unreadable(f"has no row for posts/{name}.html").at(source.name)
