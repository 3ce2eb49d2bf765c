"""The stored links, and keeping their brands right as more of them arrive."""

import json
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, Row, TextClause, bindparam, select, update

from headsmith_evaluator.brands.link import Kind, Link
from headsmith_evaluator.brands.resolution import NO_BRAND, brands_of
from headsmith_evaluator.store.database import among, insert
from headsmith_evaluator.store.schema import (
    IS_UNRESOLVED,
    STATES_NO_BRAND,
    brands,
    links,
    suggestions,
)


class Branded(NamedTuple):
    """A link with the brand that it has been given, which is None if several fit."""

    link: Link
    brand: str | None


def add_links(
    connection: Connection, given: Mapping[str, Link]
) -> tuple[dict[str, str | None], list[Branded]]:
    """Store those of the links that are new. They are given, and returned, by their digests.

    Returns the brand of each, and the older links whose brand has changed, with their former one.
    """
    found = _read(connection, among(connection, links.c.digest, given))
    brands_now = {digest: each.brand for digest, each in found.items()}
    new = {digest: link for digest, link in given.items() if digest not in found}
    resolved, changed = _resolve(connection, new)
    brands_now |= resolved

    rows, offered = [], []
    for digest, link in new.items():
        names = (link.article_id, link.subject, link.draft or None, link.suggestion_id or None)
        about = (json.dumps(link.offered), link.may_adopt, brands_now[digest], True)
        rows.append((digest, int(link.kind), link.stated, *names, *about))
        offered += [(each, digest) for each in link.offered]
    insert(connection, links, rows)
    insert(connection, suggestions, offered)
    return brands_now, changed


def resolve_migrated(connection: Connection, count: int) -> list[Branded]:
    """Find the brands of some links that a migration has left. Returns those that changed."""
    waiting = select(links.c.digest).where(IS_UNRESOLVED).limit(count)
    these = among(connection, links.c.digest, connection.scalars(waiting).all())
    found = _read(connection, these)
    _, changed = _resolve(connection, {digest: each.link for digest, each in found.items()}, found)
    connection.execute(update(links).where(these).values(is_resolved=True))
    return changed


def brands_naming(connection: Connection, article_id: str) -> set[str]:
    """The brands of the links that name an article with this id."""
    query = select(links.c.brand).where(links.c.article_id == article_id)
    return set(connection.scalars(query.distinct())) - {None}


def has_unresolved(connection: Connection) -> bool:
    return _exists(connection, IS_UNRESOLVED)


def _resolve(
    connection: Connection, start: Mapping[str, Link], stored: Mapping[str, Branded] | None = None
) -> tuple[dict[str, str | None], list[Branded]]:
    """The brands of these links and of all that they bear on. Stored ones are updated."""
    if connection.scalar(select(brands.c.brand).limit(1)) is None:
        return dict.fromkeys(start, NO_BRAND), []
    all_state_one = not stored and all(link.stated for link in start.values())
    if all_state_one and not _exists(connection, STATES_NO_BRAND):
        return {digest: link.stated for digest, link in start.items()}, []

    stored = dict(stored or {})
    reached, frontier = dict(start), list(start.values())
    while frontier:
        neighbours = _sharing_an_id(connection, frontier)
        frontier = []
        for digest, each in neighbours.items():
            if digest not in reached:
                reached[digest], stored[digest] = each.link, each
                # Nothing changes a stated brand, so the search ends there.
                if not each.link.stated:
                    frontier.append(each.link)

    by_link = brands_of(reached.values())
    resolved = {digest: by_link[link] for digest, link in reached.items()}
    changed = {digest: was for digest, was in stored.items() if was.brand != resolved[digest]}
    if changed:
        values = [{"changed": digest, "brand": resolved[digest]} for digest in changed]
        connection.execute(update(links).where(links.c.digest == bindparam("changed")), values)
    return resolved, list(changed.values())


def _sharing_an_id(connection: Connection, these: Collection[Link]) -> dict[str, Branded]:
    taken = {link.suggestion_id for link in these} - {""}
    offering = select(suggestions.c.link).where(among(connection, suggestions.c.id, taken))
    wanted = {
        links.c.article_id: {link.article_id for link in these},
        links.c.subject: {link.subject for link in these},
        links.c.draft: {link.draft for link in these},
        links.c.suggestion_id: {each for link in these for each in link.offered},
        links.c.digest: set(connection.scalars(offering)) if taken else set(),
    }
    found: dict[str, Branded] = {}
    for column, values in wanted.items():
        if values := values - {""}:
            found |= _read(connection, among(connection, column, values))
    return found


def _read(connection: Connection, which: ColumnElement[bool]) -> dict[str, Branded]:
    rows = connection.execute(select(links).where(which)).all()
    return {row.digest: Branded(_link_in(row), row.brand) for row in rows}


def _link_in(row: Row[Any]) -> Link:
    return Link(
        Kind(row.kind),
        row.stated,
        row.article_id,
        row.subject,
        row.draft or "",
        row.suggestion_id or "",
        tuple(json.loads(row.offered)),
        row.may_adopt,
    )


def _exists(connection: Connection, which: TextClause) -> bool:
    return connection.scalar(select(links.c.digest).where(which).limit(1)) is not None
