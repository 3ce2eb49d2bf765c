"""Splitting JSON into records, so that a file can be of any size and survive an invalid record."""

import json
import re
from collections.abc import Callable, Iterator
from typing import Any

from headsmith_shared.readers.entries import Unreadable
from headsmith_shared.readers.options import ReadOptions
from headsmith_shared.readers.scanner import Scanner
from headsmith_shared.readers.source import NumberedText, Source

Keys = tuple[str, ...]

_STRUCTURE = re.compile(r'"([^"\\\n]{1,80})"\s{0,40}:|["{}\[\]]')
# A string that lost its closing quote ends with its line, or where the next record begins.
_IN_STRING = re.compile(r'\\.|["\n]|\}(?=, ?\{"([^"\\\n]{1,80})":)')


def parse_json(text: str, options: ReadOptions) -> Any:
    try:
        value = json.loads(text, strict=False)
    except RecursionError:
        raise Unreadable(options.too_deep) from None
    except ValueError as error:
        raise Unreadable(f"not valid JSON: {str(error).replace('line 1 ', '')}") from None
    if text.count("[") + text.count("{") > options.max_depth:
        level = [value]
        for _ in range(options.max_depth):
            inner = (each.values() if isinstance(each, dict) else each for each in level)
            level = [each for group in inner for each in group if isinstance(each, dict | list)]
        if level:
            raise Unreadable(options.too_deep)
    return value


def is_json_lines(opening: str) -> bool:
    """Whether an object starts on each line. Any one line may be broken, even the first."""
    lines = [line.rstrip() for line in opening[: 1 << 25].split("\n", 12)[:12] if line.strip()]
    opens_a_document = lines[0].endswith(("[", "{")) or (lines[0][0] == "[" and lines[0][-1] != "]")
    return not opens_a_document and any(line.lstrip("\ufeff").startswith("{") for line in lines[1:])


def array_items(source: Source, holds_records: Callable[[Keys], bool]) -> Iterator[NumberedText]:
    """Yield the unparsed objects in the arrays that `holds_records` selects by their keys.

    If the file is a series of concatenated objects, each of those is yielded.
    """
    scanner = Scanner(source)
    is_concatenated = source.opening.startswith("{") and re.search(r"\n\}\s*\{", source.opening)
    path: list[tuple[str, str]] = []  # Each open bracket, with the key whose value it opens.
    key = first_key = ""
    record_depth, line, unmatched = None, 0, False
    while mark := scanner.find(_STRUCTURE):
        if mark[1]:
            key, first_key = mark[1], first_key or mark[1]
        elif mark[0] == '"':
            if _skip_string(scanner, first_key if record_depth else None):
                del path[record_depth:]
        elif mark[0] in "[{":
            if record_depth is None and mark[0] == "{":
                keys = tuple(key for _, key in path if key)
                if (path[-1][0] == "[" and holds_records(keys)) if path else is_concatenated:
                    record_depth, line, first_key = len(path), scanner.start_record(mark), ""
            path.append((mark[0], key if path and path[-1][0] == "{" else ""))
            # Shallower nesting rejects only the record, when that is parsed.
            if len(path) > 100 * source.options.max_depth:
                raise Unreadable(source.options.too_deep)
        else:
            # Close everything up to the matching bracket, so that a missing "]" affects only its
            # own record.
            opener = "[" if mark[0] == "]" else "{"
            inner = range(len(path) - 1, (record_depth or 0) - 1, -1)
            at = next((at for at in inner if path[at][0] == opener), len(path))
            unmatched |= at == len(path) and record_depth is None
            del path[at:]
        if len(path) == record_depth:
            record_depth = None
            yield line, scanner.end_record()
    if path:
        where = f"in the record that begins on line {line}" if record_depth is not None else "early"
        raise Unreadable(f"the JSON ends {where}: the file is cut short, or lacks a bracket")
    if unmatched:
        raise Unreadable(f"its brackets do not match, so records after line {line} may be missed")


def _skip_string(scanner: Scanner, first_key: str | None) -> bool:
    """Move past the end of a string.

    Returns True if a stray quote made the string run into the next record, which is recognised by
    its opening with `first_key`.
    """
    while (end := scanner.find(_IN_STRING)) and end[0] not in ('"', "\n"):
        if first_key and end[1] == first_key:
            return True
    return False
