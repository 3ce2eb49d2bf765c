"""JSON and JSON Lines: finding the records, and telling which format each is in."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any

from headsmith_shared.readers.columns import article_fields, fields_of_names, named_fields
from headsmith_shared.readers.entries import Entry, Fields, Unreadable
from headsmith_shared.readers.fields import entry
from headsmith_shared.readers.formats import arc_ans, ghost, json_feed, ninjs, wikiextractor
from headsmith_shared.readers.json_records import Keys, array_items, is_json_lines, parse_json
from headsmith_shared.readers.mapping import compiled_json_path
from headsmith_shared.readers.options import ReadOptions
from headsmith_shared.readers.source import Source

_FORMATS = (arc_ans, ninjs, ghost, json_feed, wikiextractor)
_MAX_STATUS_CHARACTERS = 100
# The keys under which exports and APIs keep their list of articles.
_LISTS = frozenset(
    "articles content_elements data docs documents entries hits items news posts records results "
    "rows stories".split()
)


def recognises(source: Source) -> bool:
    opens_an_object = re.match(r'(\[\s*)?\{\s*"', source.opening)
    return bool(opens_an_object) or source.suffix in (".json", ".jsonl", ".ndjson")


def read(source: Source) -> Iterator[Entry]:
    options = source.options
    if not is_json_lines(source.opening):
        source = source.with_longer_head()
    if is_json_lines(source.opening):
        for number, line in source.lines():
            if line is None or line.replace("\ufeff", "").strip():
                yield from _read_record(f"{source.name}:{number}", line, options)
        return

    fault = Unreadable(f"{options.too_large}, and has no list of articles under a usual name")
    if source.is_all_head:
        try:
            document = parse_json(source.opening, options)
        except Unreadable as error:
            fault = error
        else:
            yield from _read_value(source.name, document, options)
            return
    # The document is too large to parse whole, or is invalid, so parse its records one at a time.
    brand, first_line = _feed_title(source.opening), None
    for first_line, text in array_items(source, partial(_holds_records, options)):
        yield from _read_record(f"{source.name}:{first_line}", text, options, brand)
    if first_line is None:
        raise fault


def _holds_records(options: ReadOptions, keys: Keys) -> bool:
    if options.mapping:
        return keys == options.mapping.record_keys
    return not keys or keys[-1].lower() in _LISTS


def _feed_title(opening: str) -> Any:
    with suppress(Unreadable):
        if found := re.match(r'(\{.{0,4000}?)"items"', opening, re.S):
            top = parse_json(found[1] + '"items": []}', ReadOptions())
            return top.get("title") if json_feed.is_feed(top) else None
    return None


def _read_record(
    location: str, text: str | None, options: ReadOptions, brand: Any = None
) -> Iterator[Entry]:
    try:
        if text is None:
            raise Unreadable(options.too_large)
        value = parse_json(text.strip().lstrip("\ufeff").removesuffix(","), options)
    except Unreadable as error:
        yield error.at(location)
        return
    if brand or not isinstance(value, dict) or (options.mapping and options.mapping.record_keys):
        yield entry(location, options, partial(_fields, options, brand), value)
    else:
        yield from _read_value(location, value, options)


def _read_value(location: str, value: Any, options: ReadOptions) -> Iterator[Entry]:
    lists = list(_lists_in(value, options, ()))
    if not lists:
        yield entry(location, options, partial(_fields, options, None), value)
    records = ((record, brand) for records, brand in lists for record in records)
    for number, (record, brand) in enumerate(records, 1):
        yield entry(f"{location}, item {number}", options, partial(_fields, options, brand), record)


def _lists_in(value: Any, options: ReadOptions, keys: Keys) -> Iterator[tuple[list[Any], Any]]:
    """Find the lists of records nested in a value, each with its brand if that is known."""
    if isinstance(value, list):
        if _holds_records(options, keys):
            yield value, None
        elif keys == ("db",) or options.mapping:
            for each in value:
                yield from _lists_in(each, options, keys)
        elif len(keys) == 1 and _are_records(value, options):
            yield value, None
    elif isinstance(value, dict) and (options.mapping or not _is_record(value, options)):
        brand = value.get("title") if json_feed.is_feed(value) else ghost.site_title(value)
        if not keys and value and all(_is_record(each, options) for each in value.values()):
            yield list(value.values()), None  # The records are keyed by id.
            return
        for key, inner in value.items():
            for records, inner_brand in _lists_in(inner, options, (*keys, key)):
                yield records, inner_brand or brand


def _is_record(value: Any, options: ReadOptions) -> bool:
    if not isinstance(value, dict) or options.mapping:
        return False
    if any(each.is_record(value) for each in _FORMATS):
        return True
    if not (bodies := fields_of_names(value, options).get("body")):
        return False
    # In an API response such as {"text": "ok", "articles": [...]}, "text" is a status and not a
    # body.
    has_list = any(
        key.lower() in _LISTS and _are_records(each, options) for key, each in value.items()
    )
    return not has_list or len(str(list(value.values())[bodies[0]])) > _MAX_STATUS_CHARACTERS


def _are_records(value: Any, options: ReadOptions) -> bool:
    return (
        isinstance(value, list) and bool(value) and all(_is_record(v, options) for v in value[:20])
    )


def _fields(options: ReadOptions, brand: Any, record: Any) -> Fields:
    if not isinstance(record, dict):
        raise Unreadable("not a JSON object")
    if options.mapping:
        return options.mapping.apply(
            lambda path: [match.value for match in compiled_json_path(path).find(record)]
        )
    extract = next((each.fields for each in _FORMATS if each.is_record(record)), None)
    named = named_fields(record, options) if extract else article_fields(record, options)
    usual = {name: value for name, value in named.items() if value is not None}
    own = {name: value for name, value in (extract(record) if extract else {}).items() if value}
    given = {name: named[name] for name in options.columns if named.get(name)}
    # The usual names fill in what the format lacks, and the user's --column overrides both.
    return {"brand": brand} | usual | own | given
