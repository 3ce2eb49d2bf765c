"""Bringing the summaries up to date with the event log, a batch at a time.

Every article that a new event touches is recomputed from all of its events, and every test is
marked for `ab_queue`. That is why the events' order of arrival cannot matter, and why any number of
evaluators can share the work.
"""

import json
from collections.abc import Collection
from dataclasses import dataclass, field

from sqlalchemy import Connection, select, update

from headsmith_evaluator.brands.link import Kind
from headsmith_evaluator.store.ab_analyses import suggestion_mention
from headsmith_evaluator.store.ab_summaries import mark_stale, tests_mentioning
from headsmith_evaluator.store.article_keys import assign_article_keys
from headsmith_evaluator.store.database import among, last_number
from headsmith_evaluator.store.deletions import deleted_among
from headsmith_evaluator.store.keys import id_in
from headsmith_evaluator.store.pick_summaries import summarise_articles
from headsmith_evaluator.store.retention import erase_articles
from headsmith_evaluator.store.schema import UNFILED, events, links, progress, tests

_MAX_EVENTS = 5000  # A batch keeps other writers waiting.


@dataclass
class Touched:
    """The keys of the articles, generations and tests that have gained or lost events."""

    articles: set[str] = field(default_factory=set)
    generations: set[str] = field(default_factory=set)
    tests: set[str] = field(default_factory=set)

    def add(self, kind: int, article_key: str | None, subject: str) -> None:
        if subject == UNFILED:
            return
        if kind == Kind.OUTCOME:
            self.tests.add(subject)
            return
        if article_key:
            self.articles.add(article_key)
        if id_in(subject):
            self.generations.add(subject)


def summarised(connection: Connection) -> int:
    """The number of the last event that the summaries cover."""
    return connection.scalar(select(progress.c.summarised)) or 0


def backlog(connection: Connection) -> int:
    return last_number(connection, events) - summarised(connection)


def summarise_next(connection: Connection) -> int:
    """Summarise the next batch of events, and return the new value of `summarised`."""
    done = before = summarised(connection)
    rows = connection.execute(
        select(events.c.number, events.c.kind, events.c.article_key, events.c.subject)
        .where(events.c.number > done)
        .order_by(events.c.number)
        .limit(_MAX_EVENTS)
    ).all()
    covered = _covered(connection, {row.subject for row in rows if row.kind == Kind.OUTCOME})
    touched = Touched()
    for done, kind, article_key, subject in rows:
        if kind != Kind.OUTCOME or done > covered.get(subject, 0):
            touched.add(kind, article_key, subject)
    refresh(connection, touched, before + 1, done)
    connection.execute(update(progress).values(summarised=done))
    return done


def refresh(connection: Connection, touched: Touched, since: int, until: int) -> None:
    """Summarise these articles, and mark the tests that these events bear on as stale."""
    test_keys = touched.tests
    if touched.articles or touched.generations:
        moved = assign_article_keys(connection, touched.generations)
        # These events have only now been linked to a deleted article.
        if deleted := deleted_among(connection, moved):
            erase_articles(connection, deleted)
        summarise_articles(connection, touched.articles | moved)
        mentions = touched.articles | moved | _offered_by(connection, touched.generations)
        test_keys = test_keys | tests_mentioning(connection, mentions)
    mark_stale(connection, test_keys, since, until)


def _offered_by(connection: Connection, generation_keys: Collection[str]) -> set[str]:
    """The suggestions of these generations, as tests mention them."""
    query = (
        select(events.c.subject, links.c.offered)
        .join(links, links.c.digest == events.c.link)
        .where(among(connection, events.c.subject, generation_keys))
        .where(events.c.kind == Kind.GENERATION)
    )
    return {
        suggestion_mention(key, each)
        for key, offered in connection.execute(query).all()
        for each in json.loads(offered)
    }


def _covered(connection: Connection, test_keys: set[str]) -> dict[str, int]:
    """The last event number that each test's summary covers.

    A test is summarised from all of its outcomes, so it may be ahead of the overall progress.
    """
    query = select(tests.c.test_key, tests.c.summarised)
    rows = connection.execute(query.where(among(connection, tests.c.test_key, test_keys)))
    return dict(rows.all())
