"""Matching a record's keys, or a table's column names, to the fields of an article."""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

from headsmith_shared.errors import shorten
from headsmith_shared.readers.entries import Fields, Unreadable
from headsmith_shared.readers.options import ReadOptions
from headsmith_shared.storage.files import read_toml
from headsmith_shared.text.words import fold

_USUAL_NAMES = read_toml(Path(__file__).with_name("usual_names.toml"))


def fields_of_names(names: Iterable[object], options: ReadOptions) -> dict[str, list[int]]:
    """Map each field to the positions of the names that can supply it, in order of preference."""
    return _match(tuple(map(str, names)), tuple(options.columns.items()))


@lru_cache(maxsize=64)
def _match(names: tuple[str, ...], columns: tuple[tuple[str, str], ...]) -> dict[str, list[int]]:
    folded = [fold(name[:100]) for name in names]
    given = {field: fold(name) for field, name in columns if fold(name) in folded}
    matches = {}
    for field, usual in _USUAL_NAMES.items():
        wanted = [given[field]] if field in given else usual.split()
        free = [name for name in wanted if field in given or name not in given.values()]
        if positions := [at for name in free for at, each in enumerate(folded) if each == name]:
            matches[field] = positions
    return matches


def named_fields(record: Mapping[str, Any], options: ReadOptions) -> Fields:
    """The fields that a record holds under their usual names, or under those given by --column."""
    return pick_fields(fields_of_names(record, options), list(record.values()))


def article_fields(record: Mapping[str, Any], options: ReadOptions) -> Fields:
    """Like `named_fields`, but refuses a record that has neither a body nor a lead."""
    fields = named_fields(record, options)
    if "body" not in fields and "lead" not in fields:
        raise no_body(record)
    return fields


def pick_fields(matches: dict[str, list[int]], values: list[Any]) -> Fields:
    """For each field in `matches`, the first usable value among its positions."""
    fields = {}
    for field, positions in matches.items():
        present = (values[at] for at in positions if at < len(values))
        fields[field] = next((value for value in present if _is_usable(field, value)), None)
    return fields


def _is_usable(field: str, value: Any) -> bool:
    if value is None or value == "":
        return False
    # "published" is a date in some exports, and a boolean in others.
    return field != "date" or str(value).lower() not in ("true", "false")


def no_body(names: Iterable[object]) -> Unreadable:
    """The error for a record or table without a body, which lists the names that it does have."""
    found = shorten(re.sub(r"(, )+", ", ", ", ".join(map(str, names))), 100) or "nothing"
    return Unreadable(
        f"has no body, text or content, only: {found}. Name it with --column body=NAME or --mapping"
    )
