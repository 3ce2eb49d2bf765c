"""Reading predictions that another tool made, and matching them to their articles."""

import ast
import io
import json
import math
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from headsmith_evaluator.scoring.articles import key_of
from headsmith_evaluator.scoring.predictions import Prediction, System
from headsmith_shared.errors import shorten, unreadable
from headsmith_shared.readers.encoding import decode
from headsmith_shared.readers.formats.grids import grids_in
from headsmith_shared.storage.files import read_bytes
from headsmith_shared.text.article import Article
from headsmith_shared.text.words import fold

# Parts of a column's name, in order of preference. The last two come last because such a column may
# hold the published headline.
_HEADLINE_NAMES = ("suggest", "predict", "generat", "output", "headline", "title")
_ID_NAMES = ("articleid", "id", "docid", "storyid", "postid", "guid")
_ADVICE = "needs a suggestion, prediction or headline"


@dataclass(frozen=True)
class _Row:
    """One prediction from a file, with its location and the column that it was read from."""

    location: str
    column: str
    prediction: Prediction


def read_predictions(path: Path, articles: list[Article], all_read: list[Article]) -> System:
    """Read a file of predictions for `articles`.

    `all_read` is every article in file order, for predictions that are matched by position.
    """
    if not (rows := _rows(str(path), read_bytes(path))):
        raise unreadable(path, "has no predictions")
    notes = []
    if all(row.prediction.article_key for row in rows):
        found, way = {row.prediction.article_key: row.prediction for row in rows}, "their text"
    elif any(row.prediction.id for row in rows):
        found, way = _by_id(rows, articles), "id"
        ids = Counter(row.prediction.id for row in rows)
        if unknown := sorted(ids.keys() - {each.id for each in all_read}):
            notes.append(
                f"{len(unknown):,} ids are no article's, such as {shorten(unknown[0], 60)!r}"
            )
        if len(ids) < len(rows):
            notes.append("rows that share an id were joined into one set")
    elif len(rows) == len(all_read):
        found = {key_of(each): row.prediction for each, row in zip(all_read, rows, strict=True)}
        way = "position"
    else:
        cause = f"has no ids, and {len(rows):,} predictions for {len(all_read):,} articles"
        raise unreadable(path, f"{cause}. Give each an id, or give one for every article")
    if not any(key_of(each) in found for each in articles):
        raise unreadable(path, "; ".join(["has a prediction for none of the articles", *notes]))
    if all(found[key_of(a)].texts[:1] == [a.title] for a in articles if key_of(a) in found):
        notes.append("these are the published headlines themselves. Is that the right column?")
    notes.insert(0, f"read {shorten(rows[0].column, 40)!r}, matched to the articles by {way}")
    missing = {
        key: f"{path} has no prediction for it" for key in map(key_of, articles) if key not in found
    }
    return System(
        path.name, {"predictions": str(path)}, found, missing, [f"{path}: {each}" for each in notes]
    )


def _by_id(rows: list[_Row], articles: list[Article]) -> dict[str, Prediction]:
    """Match rows to articles by id. Rows that share an id are that article's suggestions."""
    times, keys = Counter(each.id for each in articles), {a.id: key_of(a) for a in articles}
    found: dict[str, Prediction] = {}
    for row in rows:
        if not (id_ := row.prediction.id):
            raise unreadable(row.location, "has no id, though other rows do")
        if times[id_] > 1:
            raise unreadable(
                row.location, f"{times[id_]} articles have the id {shorten(id_, 60)!r}"
            )
        if id_ in keys and found.setdefault(keys[id_], row.prediction) is not row.prediction:
            found[keys[id_]].suggestions += row.prediction.suggestions
    return found


def _rows(name: str, content: bytes) -> list[_Row]:
    suffix = Path(name).suffix.lower()
    if suffix in (".csv", ".tsv", ".xlsx", ".xls", ".ods"):
        if not (grids := grids_in(name, content, _is_header)):
            raise unreadable(name, f"{_ADVICE} column")
        return [
            _row(f"{grid.name}:{number}", _named(f"{grid.name}:{number}", grid.header, cells))
            for grid in grids
            for number, cells in grid.rows
        ]
    text = decode(content)
    if "\0" in text:
        raise unreadable(name, "is not text. Give JSON Lines, CSV, a workbook or a headline a line")
    lines = list(enumerate(io.StringIO(text.rstrip(), newline=None), 1))
    if suffix not in (".json", ".jsonl", ".ndjson") and not text.lstrip().startswith("{"):
        return [_row(f"{name}:{number}", [("headline", line)]) for number, line in lines]
    try:
        whole = json.loads(text)
        records = list(enumerate(whole if isinstance(whole, list) else [whole], 1))
    except (ValueError, RecursionError):
        records = [(n, _json(f"{name}:{n}", line)) for n, line in lines if line.strip()]
    return [
        _row(f"{name}:{n}", list(each.items()) if isinstance(each, dict) else [("headline", each)])
        for n, each in records
    ]


def _json(location: str, line: str) -> Any:
    try:
        return json.loads(line)
    except (ValueError, RecursionError) as error:
        raise unreadable(location, f"not valid JSON ({shorten(error, 80)})") from None


def _named(location: str, header: list[str], cells: list[str]) -> list[tuple[str, Any]]:
    if any(cells[len(header) :]):
        raise unreadable(
            location, "has more cells than the header. Put quotes around one with a comma"
        )
    fields = list(zip(header, map(_listed, cells), strict=False))
    if any("\n" in cell for name, cell in fields if _stem(name) == _headline_column(header)):
        raise unreadable(location, "has a headline of several lines. Is a quote left open?")
    return fields


def _listed(cell: str) -> Any:
    """Parse a cell that holds a Python list, as pandas writes one. Return any other as it is."""
    with suppress(ValueError, SyntaxError, RecursionError, MemoryError):
        if cell.startswith(("['", '["', "[]")):
            return ast.literal_eval(cell)
    return cell


def _stem(name: str) -> str:
    """A column's name without its number, so that "Headline 1" and "Headline 2" form one list."""
    return fold(name).rstrip("0123456789")


def _headline_column(names: list[str]) -> str | None:
    stems = [stem for stem in map(_stem, names) if not stem.endswith(("id", "score", "at"))]
    return next((stem for part in _HEADLINE_NAMES for stem in stems if part in stem), None)


def _is_header(cells: list[str]) -> bool:
    return any(_headline_column([cell]) and len(cell.split()) < 3 for cell in cells)


def _row(location: str, fields: list[tuple[str, Any]]) -> _Row:
    named = {fold(name): value for name, value in fields}
    stems = [_stem(name) for name, _ in fields]
    if not (wanted := _headline_column([name for name, _ in fields])):
        raise unreadable(location, _ADVICE)
    values = [value for stem, (_, value) in zip(stems, fields, strict=True) if stem == wanted]
    items = [item for value in values for item in (value if isinstance(value, list) else [value])]
    texts = [item.get("text", item) if isinstance(item, dict) else item or "" for item in items]
    if not all(isinstance(text, str) for text in texts):
        raise unreadable(location, f"a {wanted} is text, or an object with a text")

    texts = [" ".join(text.encode(errors="replace").decode().split()) for text in texts]
    prediction = Prediction.of_texts(list(filter(None, texts)))
    ids = (str(named[name]).strip() for name in _ID_NAMES if named.get(name) is not None)
    prediction.id = next(filter(None, ids), "")
    prediction.article_key = str(named.get("articlekey") or "")
    if isinstance(seconds := named.get("seconds"), int | float) and 0 <= seconds < math.inf:
        prediction.seconds = seconds
    return _Row(location, fields[stems.index(wanted)][0], prediction)
