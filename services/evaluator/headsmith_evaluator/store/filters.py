"""A report's filter, as conditions on a table that has a brand and a day."""

from datetime import date

from sqlalchemy import ColumnElement, Table

from headsmith.v1.evaluator_pb2 import Filter
from headsmith_shared.errors import invalid_setting, shorten
from headsmith_shared.model_store.pointers import brand_key
from headsmith_shared.text.article import MAIN_SLOT, slot_key


def matching(table: Table, wanted: Filter) -> list[ColumnElement[bool]]:
    conditions = []
    if wanted.brand:
        conditions.append(table.c.brand == brand_key(storable("brand", wanted.brand)))
    if wanted.slot and "slot" in table.c:
        slot = slot_key(storable("slot", wanted.slot))
        conditions.append(table.c.slot.in_([slot, ""] if slot == MAIN_SLOT else [slot]))
    if wanted.since:
        conditions.append(table.c.day >= _day("since", wanted.since))
    if wanted.until:
        conditions.append(table.c.day <= _day("until", wanted.until))
    return conditions


def storable(name: str, text: str) -> str:
    if "\0" in text:
        raise invalid_setting(f"{name} has a NUL character")
    return text


def _day(name: str, text: str) -> date:
    try:
        return date.fromisoformat(text)
    except ValueError:
        raise invalid_setting(
            f"{name} is a day such as 2026-01-31, not {shorten(text, 40)!r}"
        ) from None
