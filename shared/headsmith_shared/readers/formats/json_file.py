"""JSON and JSON Lines: finding the records, and telling which format each is in."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any

from headsmith_shared.readers.columns import fields_of_names, named_fields, no_body
from headsmith_shared.readers.entries import EMPTY, Entry, Fields, Unreadable
from headsmith_shared.readers.fields import entry
from headsmith_shared.readers.formats import ghost, ninjs, wikiextractor
from headsmith_shared.readers.json_records import ArrayItems, is_json_lines, parse_json
from headsmith_shared.readers.mapping import mapping_for, shipped_mappings
from headsmith_shared.readers.options import ReadOptions
from headsmith_shared.readers.source import Source

_MAX_STATUS_CHARACTERS = 100
# The keys under which exports and APIs keep their list of articles.
_LISTS = """articles content_elements data docs documents entries hits items news posts records
result results rows stories""".split()


def recognises(source: Source) -> bool:
    opens_an_object = re.match(r'(\[\s*)?\{\s*"', source.opening)
    return bool(opens_an_object) or source.suffix in (".json", ".jsonl", ".ndjson")


def read(source: Source) -> Iterator[Entry]:
    options = source.options
    if not is_json_lines(source.opening):
        source = source.with_longer_head()
    if is_json_lines(source.opening):
        for number, text in source.lines():
            if text is None or text.replace("\ufeff", "").strip():
                yield from _read_record(f"{source.name}:{number}", text, options)
        return
    brand, line = _feed_title(source.opening), None
    fault = Unreadable(f"{options.too_large}, and has no list of articles under a usual name")
    if source.is_all_head:
        try:
            yield from _read_value(source.name, parse_json(source.opening, options), options, brand)
            return
        except Unreadable as error:
            fault = error
    # The document is too large to parse whole, or is invalid, so parse its records one at a time.
    for line, text in ArrayItems(source).after(_list_opening(source)):
        yield from _read_record(f"{source.name}:{line}", text, options, brand)
    if line is None:
        raise fault


def _list_opening(source: Source) -> re.Pattern[str]:
    if source.opening.startswith("{") and re.search(r"\n\}\s*\{", source.opening):
        return re.compile("")  # One object follows another.
    keys = source.options.mapping.record_keys[-1:] if source.options.mapping else _LISTS
    named = rf'(?i)"(?:{"|".join(map(re.escape, keys))})"\s*:\s*\['
    return re.compile(r"\[" if source.opening.startswith("[") else named)


def _feed_title(opening: str) -> Any:
    with suppress(Unreadable):
        if "jsonfeed.org" in (top := opening[:4000].partition('"items"')[0]):
            return parse_json(top + '"items": []}', ReadOptions()).get("title")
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
    if isinstance(value, dict):
        yield from _read_value(location, value, options, brand)
    else:
        yield entry(location, options, partial(_fields, options, brand), value)


def _read_value(location: str, value: Any, options: ReadOptions, brand: Any) -> Iterator[Entry]:
    if not (lists := list(_lists_in(value, options, (), brand))):
        yield entry(location, options, partial(_fields, options, brand), value)
    records = ((record, brand) for records, brand in lists for record in records)
    for number, (record, its_brand) in enumerate(records, 1):
        extract = partial(_fields, options, its_brand)
        yield entry(f"{location}, item {number}", options, extract, record)


def _lists_in(
    value: Any, options: ReadOptions, keys: tuple[str, ...], brand: Any
) -> Iterator[tuple[list[Any], Any]]:
    """Find the lists of records nested in a value, each with its brand if that is known."""
    mapping = options.mapping
    if isinstance(value, list):
        if keys == mapping.record_keys if mapping else not keys or keys[-1].lower() in _LISTS:
            yield value, brand
        elif keys == ("db",) or mapping:
            for each in value:
                yield from _lists_in(each, options, keys, brand)
        elif len(keys) == 1 and _are_records(value, options):
            yield value, brand
    elif not isinstance(value, dict):
        return
    elif _is_record(value, options):  # An API's reply for one article has it under a key.
        if keys and keys[-1].lower() in ("article", "content", "data", "post", "result"):
            yield [value], brand
    elif not keys and _are_records([*value.values()], options):
        yield [*value.values()], brand  # The records are keyed by id.
    else:
        brand = value.get("title") if "jsonfeed.org" in str(value.get("version")) else brand
        for key, inner in value.items():
            yield from _lists_in(inner, options, (*keys, key), ghost.site_title(value) or brand)


def _is_record(value: Any, options: ReadOptions) -> bool:
    if not isinstance(value, dict) or options.mapping or value.get("type") == "results":
        return False
    if mapping_for(frozenset(value)) or ninjs.is_record(value):
        return True
    if not (bodies := fields_of_names(value, options).get("body")):
        return False
    # In the reply {"text": "ok", "articles": [...]}, "text" is a status, and in {"content": {...}}
    # it may be the whole article.
    body = list(value.values())[bodies[0]]
    if isinstance(body, dict) and "title" not in fields_of_names(value, options):
        return not (mapping_for(frozenset(body)) or "title" in fields_of_names(body, options))
    lists = (each for key, each in value.items() if key.lower() in _LISTS)
    has_list = any(_are_records(each, options) for each in lists)
    return not has_list or len(str(body)) > _MAX_STATUS_CHARACTERS


def _are_records(value: Any, options: ReadOptions) -> bool:
    return (
        isinstance(value, list) and bool(value) and all(_is_record(v, options) for v in value[:20])
    )


def _fields(options: ReadOptions, brand: Any, record: Any) -> Fields:
    """A format's own paths come before the usual names, and the user's --column before both."""
    if not isinstance(record, dict):
        raise Unreadable("not a JSON object")
    if options.mapping:
        return options.mapping.apply(record)
    named, mapping = named_fields(record, options), mapping_for(frozenset(record))
    layers = [mapping.apply(record)] if mapping else []
    if mapping and isinstance(inner := record.get(mapping.within), dict) and not named.get("body"):
        record, named = inner, named | named_fields(inner, options)
    if mapping is shipped_mappings()["ghost"]:
        layers.insert(0, ghost.more_fields(record))
    layers += [each.fields(record) for each in (ninjs, wikiextractor) if each.is_record(record)]
    layers.append({name: named.get(name) for name in options.columns})
    fields = {"brand": brand} | {name: each for name, each in named.items() if each is not None}
    fields |= {name: each for layer in layers for name, each in layer.items() if each not in EMPTY}
    if not ({"body", "lead"} & {*named, *fields} or ninjs.is_record(record)):
        raise no_body(record)
    return fields
