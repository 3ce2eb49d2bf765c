"""Giving an article's generations and picks the same key, though any may lack an article id."""

from collections.abc import Collection
from hashlib import sha256

from sqlalchemy import Connection, bindparam, select, update

from headsmith.v1.events_pb2 import Event
from headsmith_evaluator.store.database import among
from headsmith_evaluator.store.schema import Kind, events
from headsmith_evaluator.times import microseconds

_GENERATION, _DRAFT = "generation:", "draft:"


def draft_of(event: Event) -> str | None:
    """Two brands' drafts are never one, whatever their ids."""
    if not (draft := event.generation.draft_id):
        return None
    return sha256(f"{event.brand.casefold()}\0{draft}".encode()).hexdigest()[:32]


def assign_article_keys(connection: Connection, generation_ids: Collection[str]) -> set[str]:
    """Set one `article_id` on each generation and its picks.

    It is the generation's own, or else a pick's, or else the latest that its draft was given. If
    there is none, it is made from the draft or the generation. Returns the articles that have
    gained or lost events.
    """
    drafts = _drafts(connection, generation_ids)
    rows = connection.execute(
        select(events.c.subject, events.c.number, events.c.article_id, events.c.kind)
        .where(among(connection, events.c.subject, {*generation_ids, *drafts}))
        .where(events.c.kind != Kind.OUTCOME)
    ).all()
    as_sent, claims = _as_sent(connection, drafts), []
    for generation_id, number, stored, kind in rows:
        # The column may hold an id that an event only took from its draft.
        sent = as_sent.get(number)
        own, time = (sent.article_id, microseconds(sent.time)) if sent else (stored, -number)
        if own not in (
            "",
            None,
            _GENERATION + generation_id,
            _DRAFT + drafts.get(generation_id, ""),
        ):
            claims.append((kind == Kind.GENERATION, time, own, generation_id))
    named = {generation_id: (time, own) for _, time, own, generation_id in sorted(claims)}
    draft_keys = {each: _DRAFT + each for each in drafts.values()}
    for generation_id in sorted(drafts.keys() & named.keys(), key=named.__getitem__):
        draft_keys[drafts[generation_id]] = named[generation_id][1]

    moves, touched = [], set()
    for generation_id, number, stored, _ in rows:
        otherwise = draft_keys.get(drafts.get(generation_id, ""), _GENERATION + generation_id)
        if stored != (key := named.get(generation_id, (0, otherwise))[1]):
            moves.append({"moved": number, "article_id": key})
            touched |= {key, stored or key}
    if moves:
        connection.execute(update(events).where(events.c.number == bindparam("moved")), moves)
    return touched


def _drafts(connection: Connection, generation_ids: Collection[str]) -> dict[str, str]:
    """The draft of each of these generations that has one, and of those drafts' other ones."""
    its = select(events.c.draft).where(among(connection, events.c.subject, generation_ids))
    if not (drafts := set(connection.scalars(its)) - {None}):
        return {}
    query = select(events.c.subject, events.c.draft).where(events.c.draft.is_not(None))
    return dict(connection.execute(query.where(among(connection, events.c.draft, drafts))).all())


def _as_sent(connection: Connection, generation_ids: Collection[str]) -> dict[int, Event]:
    """These generations and their picks, by number."""
    query = select(events.c.number, events.c.payload).where(
        among(connection, events.c.subject, generation_ids), events.c.payload.is_not(None)
    )
    return {number: Event.FromString(payload) for number, payload in connection.execute(query)}
