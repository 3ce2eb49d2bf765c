"""Giving an article's generations and picks the same key, though any may lack an article id."""

from collections import defaultdict
from collections.abc import Collection

from sqlalchemy import Connection, bindparam, select, update

from headsmith.v1.events_pb2 import Event
from headsmith_evaluator.store.database import among
from headsmith_evaluator.store.schema import Kind, events

_GENERATION, _DRAFT = "generation:", "draft:"


def assign_article_keys(connection: Connection, generation_ids: Collection[str]) -> set[str]:
    """Set one `article_id` on each generation and its picks.

    It is the generation's own, or else its first pick's, or else one that its draft was given. If
    there is none, it is made from the draft's id or the generation's. Returns the articles that
    have gained or lost events.
    """
    drafts = _drafts(connection, generation_ids)
    rows = connection.execute(
        select(events.c.subject, events.c.number, events.c.article_id)
        .where(among(connection, events.c.subject, {*generation_ids, *drafts}))
        .where(events.c.kind != Kind.OUTCOME)
        .order_by(events.c.kind, events.c.number)
    ).all()
    as_sent, named, of_draft = _ids_as_sent(connection, drafts), {}, defaultdict[str, set[str]](set)
    for generation_id, number, stored in rows:
        made_up = (_GENERATION + generation_id, _DRAFT + drafts.get(generation_id, ""))
        if (own := as_sent.get(number, stored)) and own not in made_up:
            named.setdefault(generation_id, own)
    for generation_id in drafts.keys() & named.keys():
        of_draft[drafts[generation_id]].add(named[generation_id])
    draft_keys = {each: min(of_draft[each], default=_DRAFT + each) for each in {*drafts.values()}}

    moves, touched = [], set()
    for generation_id, number, stored in rows:
        otherwise = draft_keys.get(drafts.get(generation_id, ""), _GENERATION + generation_id)
        if stored != (key := named.get(generation_id, otherwise)):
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


def _ids_as_sent(connection: Connection, generation_ids: Collection[str]) -> dict[int, str]:
    """By event number. The column may hold an id that an event only took from its draft."""
    query = select(events.c.number, events.c.payload).where(
        among(connection, events.c.subject, generation_ids), events.c.payload.is_not(None)
    )
    rows = connection.execute(query)
    return {number: Event.FromString(payload).article_id for number, payload in rows}
