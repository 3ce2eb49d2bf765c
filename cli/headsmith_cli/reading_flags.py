"""The flags of every command that reads articles."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, ClassVar, Literal

from typer import Argument, Option

from headsmith_cli.groups import options_from
from headsmith_cli.headings import Heading
from headsmith_shared.errors import invalid_setting
from headsmith_shared.readers.entries import FIELDS
from headsmith_shared.readers.options import ReadOptions
from headsmith_trainer.corpus.sources import Sources, normalised

Files = Annotated[
    list[str],
    Argument(metavar="FILE...", help="Files or folders of articles, packed or not. - is stdin."),
]
DateOrder = Annotated[
    Literal["dmy", "mdy"] | None, Option(help="How to read a date such as 01/02/2024.")
]
Limit = Annotated[
    int | None, Option(min=1, help="Read only this many articles.", rich_help_panel=Heading.READING)
]


@dataclass(frozen=True)
class ReadingFlags:
    """The flags that say how to parse and label files of articles."""

    heading: ClassVar = Heading.READING

    brand: Annotated[
        list[str] | None,
        Option(metavar="[PATH=]NAME", help="The brand of all articles, or of those under PATH."),
    ] = None
    column: Annotated[
        list[str] | None,
        Option(
            metavar="FIELD=NAME", help=f"Which column or key holds a field: {', '.join(FIELDS)}."
        ),
    ] = None
    mapping: Annotated[
        Path | None,
        Option(
            metavar="FILE", help="Read an in-house format by the XPath or JSON paths in this file."
        ),
    ] = None
    date_order: DateOrder = None
    encoding: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="Read the files in this encoding, such as cp1251. Default: found from each "
            "file's start.",
        ),
    ] = None
    max_record_bytes: Annotated[
        int, Option(min=1, max=2**30, help="Refuse a record that is larger than this.")
    ] = ReadOptions.max_record_bytes
    max_depth: Annotated[
        int, Option(min=1, max=900, help="Refuse a record that is nested deeper than this.")
    ] = ReadOptions.max_depth
    max_expansion: Annotated[
        int, Option(min=1, help="Refuse a file that unpacks to more than this many times its size.")
    ] = ReadOptions.max_expansion

    def sources(self, files: list[str], pretrain_only: list[str] | None = None) -> Sources:
        from headsmith_shared.readers.mapping import load_mapping

        # A path that is marked for pre-training is a source too, unless it lies within one.
        files = files + [path for path in pretrain_only or () if not _is_within(path, files)]
        labelled = dict(each.rpartition("=")[::2] for each in self.brand or ())
        if sum("=" not in each for each in self.brand or ()) > 1:
            raise invalid_setting(
                "--brand NAME labels every source. For several, use --brand PATH=NAME"
            )
        for path in labelled:
            if path and not (_is_within(path, files) and (path == "-" or Path(path).exists())):
                raise invalid_setting(f"--brand {path}=…: that is not among the files being read")
        try:
            "".encode(self.encoding or "utf-8")
        except (LookupError, UnicodeError):
            raise invalid_setting(f"--encoding {self.encoding!r} is not a known encoding") from None
        columns, brand = dict(map(_column, self.column or ())), labelled.pop("", None)
        mapping = load_mapping(self.mapping) if self.mapping else None
        options = options_from(self, ReadOptions, columns=columns, mapping=mapping, brand=brand)
        by_path = {normalised(path): name for path, name in labelled.items()}
        return Sources(files, options, by_path, [normalised(path) for path in pretrain_only or ()])


def _column(given: str) -> tuple[str, str]:
    field, _, name = given.partition("=")
    if field.lower() not in FIELDS or not name:
        raise invalid_setting(
            f"--column takes FIELD=NAME, not {given!r}. The fields: {', '.join(FIELDS)}"
        )
    return field.lower(), name


def _is_within(path: str, files: list[str]) -> bool:
    return any(normalised(path).is_relative_to(normalised(file)) for file in files)
