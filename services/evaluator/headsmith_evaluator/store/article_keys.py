"""Giving an article's generations and picks the same key, though any may lack an article id."""

from collections import defaultdict
from collections.abc import Collection
from typing import Any, NamedTuple

from sqlalchemy import Connection, Row, bindparam, select, update

from headsmith_evaluator.brands.link import Kind, is_lasting
from headsmith_evaluator.store.database import among
from headsmith_evaluator.store.deletions import deleted_among
from headsmith_evaluator.store.keys import beside, id_in
from headsmith_evaluator.store.schema import events, links


class _Claim(NamedTuple):
    """An event's word on which article a generation is for."""

    time: int
    article_id: str


def assign_article_keys(connection: Connection, generation_keys: Collection[str]) -> set[str]:
    """Set one `article_key` on each generation and its picks.

    It is the generation's own, or else its latest pick's, or else the next that its draft was
    given. A draft ends when it gets an id, so a later use of its `draft_id` is a new story. With
    no id at all, the key is made from the draft or the generation. But all of a lasting draft takes
    the latest id that any of it names. Returns the articles that have gained or lost events.
    """
    rows = _events_of(
        connection, {*generation_keys, *_of_the_same_drafts(connection, generation_keys)}
    )
    made = {row.subject: row for row in rows if row.kind == Kind.GENERATION}
    claims: dict[str, _Claim] = {}
    for row in sorted(rows, key=lambda row: (row.kind == Kind.GENERATION, row.time, row.named)):
        if row.named:
            claims[row.subject] = _Claim(row.time, row.named)
    by_draft = defaultdict[str, list[_Claim]](list)
    for subject, row in made.items():
        if row.draft and subject in claims:
            by_draft[row.draft].append(claims[subject])
    claims |= _claims_of_lasting_drafts(connection, rows, made)

    moves, touched = [], set()
    for row in rows:
        generation = made.get(row.subject)
        if row.subject in claims:
            article_id = claims[row.subject].article_id
        elif generation and generation.draft:
            later = [each for each in by_draft[generation.draft] if each.time >= generation.time]
            article_id = min(later).article_id if later else f"draft:{id_in(generation.draft)}"
        else:
            article_id = f"generation:{id_in(row.subject)}"
        if row.article_key != (key := beside(row.subject, article_id)):
            moves.append({"moved": row.number, "article_key": key})
            touched |= {key, row.article_key or key}
    if moves:
        connection.execute(update(events).where(events.c.number == bindparam("moved")), moves)
    return touched


def _claims_of_lasting_drafts(
    connection: Connection, rows: Collection[Row[Any]], made: dict[str, Row[Any]]
) -> dict[str, _Claim]:
    """The latest claim in each lasting draft, by the keys of all the draft's generations.

    A draft never moves to an article that is deleted already, since a typo would then erase it.
    """
    drafts = {key: row.draft for key, row in made.items() if is_lasting(row.draft or "")}
    own = [row for row in rows if row.subject in drafts]
    named = {row.number: beside(row.subject, row.named) for row in own if row.named}
    deleted = deleted_among(connection, set(named.values())) if named else set()
    elsewhere = [row for row in own if row.article_key != named.get(row.number)]
    moved = {(drafts[row.subject], row.article_key) for row in elsewhere}
    latest: dict[str, _Claim] = {}
    for row in sorted(own, key=lambda row: (row.time, row.named)):
        draft, key = drafts[row.subject], named.get(row.number)
        if key and (key not in deleted or (draft, key) in moved):
            latest[draft] = _Claim(row.time, row.named)
    return {key: latest[draft] for key, draft in drafts.items() if draft in latest}


def _of_the_same_drafts(connection: Connection, generation_keys: Collection[str]) -> set[str]:
    its = select(events.c.draft).where(among(connection, events.c.subject, generation_keys))
    if not (drafts := set(connection.scalars(its)) - {None}):
        return set()
    query = select(events.c.subject).where(events.c.draft.is_not(None))
    return set(connection.scalars(query.where(among(connection, events.c.draft, drafts))))


def _events_of(connection: Connection, generation_keys: Collection[str]) -> Collection[Row[Any]]:
    """These generations and their picks. `named` is the article id that each came with."""
    event = events.c
    query = (
        select(event.number, event.kind, event.time, event.subject, event.article_key, event.draft)
        .add_columns(links.c.article_id.label("named"))
        .join(links, links.c.digest == event.link)
        .where(among(connection, event.subject, generation_keys), event.kind != Kind.OUTCOME)
    )
    return connection.execute(query).all()
