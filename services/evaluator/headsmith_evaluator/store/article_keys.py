"""Giving a generation and its picks the same article key, though either may lack an article id."""

from collections import defaultdict
from collections.abc import Collection
from typing import Any

from sqlalchemy import Connection, bindparam, select, update

from headsmith_evaluator.store.database import among
from headsmith_evaluator.store.schema import Kind, events

_ANONYMOUS = "generation:"


def assign_article_keys(connection: Connection, generation_ids: Collection[str]) -> set[str]:
    """Set one `article_id` on each generation and its picks.

    If none of them has one, it is made from the generation's id. Returns the articles that have
    gained or lost events.
    """
    rows = connection.execute(
        select(events.c.subject, events.c.kind, events.c.number, events.c.article_id).where(
            among(connection, events.c.subject, generation_ids), events.c.kind != Kind.OUTCOME
        )
    )
    by_generation = defaultdict[str, list[tuple[Any, ...]]](list)
    for generation_id, *row in rows.all():
        by_generation[generation_id].append(tuple(row))

    moves, touched = [], set()
    for generation_id, members in by_generation.items():
        anonymous = _ANONYMOUS + generation_id
        # Prefer the generation's own article id, and otherwise use that of its first pick.
        named = (article for _, _, article in sorted(members) if article not in (None, anonymous))
        key = next(named, anonymous)
        for _, number, article in members:
            if article != key:
                moves.append({"moved": number, "article_id": key})
                touched |= {key, article or key}
    if moves:
        connection.execute(update(events).where(events.c.number == bindparam("moved")), moves)
    return touched
