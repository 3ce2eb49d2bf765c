"""Working through the stale tests. They are analysed from a snapshot, while writers carry on."""

from sqlalchemy import Connection, delete, func, select

from headsmith_evaluator.store.ab_analyses import analyse_tests
from headsmith_evaluator.store.ab_summaries import mark_stale, mentions_of, store_analyses
from headsmith_evaluator.store.database import Database, among, last_number
from headsmith_evaluator.store.deletions import deleted_among
from headsmith_evaluator.store.retention import erase_articles
from headsmith_evaluator.store.schema import events, stale_tests
from headsmith_evaluator.store.summaries import backlog, summarised

_MAX_TESTS = 300  # Storing their summaries keeps other writers waiting.


def count_stale(connection: Connection, through: int) -> int:
    """How many tests' summaries lack the effect of an event up to this number."""
    return connection.scalar(select(func.count()).where(stale_tests.c.since <= through)) or 0


def waiting(connection: Connection) -> int:
    """At least how many events the summaries lack. A stale test counts as one."""
    return backlog(connection) + count_stale(connection, summarised(connection))


def analyse_next(database: Database) -> None:
    """Bring the summaries of the tests that have waited longest up to date."""
    with database.reading() as connection:
        oldest = select(stale_tests.c.test_key, stale_tests.c.since).order_by(stale_tests.c.since)
        if not (taken := dict(connection.execute(oldest.limit(_MAX_TESTS)).all())):
            return
        seen, through = summarised(connection), last_number(connection, events)
        tests = list(analyse_tests(connection, taken))

    with database.writing() as connection:
        # A test whose mark has gone or changed was erased meanwhile, or another evaluator did it.
        marks = select(stale_tests).where(among(connection, stale_tests.c.test_key, taken))
        ours = {
            key: until for key, since, until in connection.execute(marks) if taken[key] == since
        }
        tests = [each for each in tests if each.key in ours]
        mentions = {(e.key, each) for e in tests for each in e.mentions}
        again = {test_key for test_key, until in ours.items() if until > seen}
        now = summarised(connection)
        if now > seen or last_number(connection, events) > through:
            # A generation that came meanwhile could not find a test by a mention not yet stored.
            again.update(test_key for test_key, _ in mentions - mentions_of(connection, ours))
        store_analyses(connection, tests, through)
        connection.execute(
            delete(stale_tests).where(among(connection, stale_tests.c.test_key, ours))
        )
        mark_stale(connection, again, seen + 1, now)
        if deleted := deleted_among(connection, {each for _, each in mentions}):
            erase_articles(connection, deleted)
