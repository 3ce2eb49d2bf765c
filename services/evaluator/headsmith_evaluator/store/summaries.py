"""Bringing the summaries up to date with the event log, a batch at a time.

Every article that a new event touches is recomputed from all of its events, and every test is
marked for `ab_queue`. That is why the events' order of arrival cannot matter, and why any number of
evaluators can share the work.
"""

from sqlalchemy import Connection, select, update

from headsmith.v1.events_pb2 import Event
from headsmith_evaluator.store.ab_analyses import suggestion_mention
from headsmith_evaluator.store.ab_summaries import mark_stale, tests_mentioning
from headsmith_evaluator.store.article_keys import assign_article_keys
from headsmith_evaluator.store.database import among, insert, last_number
from headsmith_evaluator.store.event_log import deleted_among
from headsmith_evaluator.store.pick_summaries import summarise_articles
from headsmith_evaluator.store.retention import erase_articles
from headsmith_evaluator.store.schema import Kind, events, progress, suggestions, tests

_MAX_EVENTS = 5000  # A batch keeps other writers waiting.


def summarised(connection: Connection) -> int:
    """The number of the last event that the summaries cover."""
    return connection.scalar(select(progress.c.summarised)) or 0


def backlog(connection: Connection) -> int:
    return last_number(connection, events) - summarised(connection)


def summarise_next(connection: Connection) -> int:
    """Summarise the next batch of events, and return the new value of `summarised`."""
    done = before = summarised(connection)
    rows = connection.execute(
        select(
            events.c.number, events.c.kind, events.c.article_id, events.c.subject, events.c.payload
        )
        .where(events.c.number > done)
        .order_by(events.c.number)
        .limit(_MAX_EVENTS)
    ).all()
    covered = _covered(connection, {row.subject for row in rows if row.kind == Kind.OUTCOME})
    article_ids, generation_ids, test_ids, offered = set(), set(), set(), []
    for done, kind, article_id, subject, payload in rows:
        if kind == Kind.OUTCOME:
            if done > covered.get(subject, 0):
                test_ids.add(subject)
            continue
        article_ids.add(article_id)
        generation_ids.add(subject)
        if kind == Kind.GENERATION and payload:
            offered += [
                (each.id, done) for each in Event.FromString(payload).generation.suggestions
            ]

    if generation_ids:
        insert(connection, suggestions, offered)
        moved = assign_article_keys(connection, generation_ids - {""})
        article_ids = article_ids - {None} | moved
        # These events have only now been linked to a deleted article.
        if deleted := deleted_among(connection, moved):
            erase_articles(connection, deleted)
        summarise_articles(connection, article_ids)
        test_ids |= tests_mentioning(
            connection, [*article_ids, *(suggestion_mention(each) for each, _ in offered)]
        )
    mark_stale(connection, test_ids, before + 1, done)
    connection.execute(update(progress).values(summarised=done))
    return done


def _covered(connection: Connection, test_ids: set[str]) -> dict[str, int]:
    """The last event number that each test's summary covers.

    A test is summarised from all of its outcomes, so it may be ahead of the overall progress.
    """
    query = select(tests.c.test_id, tests.c.summarised)
    rows = connection.execute(query.where(among(connection, tests.c.test_id, test_ids)))
    return dict(rows.all())
