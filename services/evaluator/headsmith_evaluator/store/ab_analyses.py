"""Analysing stored A/B tests, each from its checkpoint if that still fits. It only reads."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, Row, select

from headsmith.v1.events_pb2 import Event
from headsmith_evaluator.ab.analysis import Analysis, analyse, resume
from headsmith_evaluator.ab.checkpoint import Checkpoint
from headsmith_evaluator.ab.design import arms_in
from headsmith_evaluator.ab.evidence import Evidence
from headsmith_evaluator.picks.outcomes import is_editorial
from headsmith_evaluator.store.database import among
from headsmith_evaluator.store.pick_summaries import events_by_article
from headsmith_evaluator.store.schema import Kind, events, suggestions, test_checkpoints


class AnalysedTest(NamedTuple):
    """A test's analysis, with what the database needs to store it."""

    analysis: Analysis
    mentions: set[str]  # The ids of the articles and suggestions that it uses.
    kept: list[int]  # The numbers of the events that its new checkpoint keeps.
    was_resumed: bool


@dataclass
class _Inputs:
    """The events that were read for one test."""

    events: dict[int, Event] = field(default_factory=dict)  # By number.
    articles: set[str] = field(default_factory=set)  # This includes those of erased outcomes.
    suggestion_ids: set[str] = field(default_factory=set)
    generations: list[Event] = field(default_factory=list)

    def analysed(self, analysis: Analysis, was_resumed: bool) -> AnalysedTest:
        ids = analysis.checkpoint.event_ids if analysis.checkpoint else frozenset()
        kept = [number for number, event in self.events.items() if event.id in ids]
        mentions = self.articles | set(map(suggestion_mention, self.suggestion_ids))
        return AnalysedTest(analysis, mentions, kept, was_resumed)


def analyse_tests(connection: Connection, test_ids: Collection[str]) -> Iterator[AnalysedTest]:
    """Analyse those of the tests that have events."""
    from_the_start = set(test_ids)
    saved = select(test_checkpoints).where(among(connection, test_checkpoints.c.test_id, test_ids))
    for row in connection.execute(saved).all():
        if resumed := _resume(connection, row):
            from_the_start.remove(row.test_id)
            yield resumed
    for test in _read(connection, among(connection, events.c.subject, from_the_start)):
        yield test.analysed(analyse(list(test.events.values()), test.generations), False)


def suggestion_mention(suggestion_id: str) -> str:
    """A suggestion's id in `test_mentions`, prefixed so that it cannot clash with an article's."""
    return f"suggestion:{suggestion_id}"


def _resume(connection: Connection, row: Row[Any]) -> AnalysedTest | None:
    newer = (events.c.subject == row.test_id) & (events.c.number > row.through)
    for test in _read(connection, among(connection, events.c.number, row.kept), newer):
        ids = frozenset(event.id for number, event in test.events.items() if number <= row.through)
        evidence = Evidence.from_bytes(row.evidence)
        checkpoint = Checkpoint(ids, row.cut, row.horizon, row.fingerprint, evidence)
        if analysis := resume(checkpoint, list(test.events.values()), test.generations):
            return test.analysed(analysis, True)
    return None


def _read(connection: Connection, *conditions: ColumnElement[bool]) -> list[_Inputs]:
    """The tests' events that meet any of the conditions, and the generations that they lead to."""
    by_test = defaultdict[str, _Inputs](_Inputs)
    stored = select(events.c.number, events.c.subject, events.c.article_id, events.c.payload)
    for condition in conditions:
        rows = connection.execute(stored.where(condition, events.c.kind == Kind.OUTCOME)).all()
        for number, test_id, article_id, payload in rows:
            test = by_test[test_id]
            if article_id:
                test.articles.add(article_id)
            if payload:
                test.events[number] = event = Event.FromString(payload)
                test.suggestion_ids.update(
                    e.suggestion_id for e in arms_in(event) if e.suggestion_id
                )

    tests = [each for each in by_test.values() if each.events]
    article_of = _articles_of(connection, {each for e in tests for each in e.suggestion_ids})
    for test in tests:
        test.articles.update(article_of[each] for each in test.suggestion_ids if each in article_of)
    by_article = events_by_article(connection, {each for e in tests for each in e.articles})
    for test in tests:
        test.generations = [e for at in test.articles for e in by_article[at] if is_editorial(e)]
    return tests


def _articles_of(connection: Connection, suggestion_ids: set[str]) -> dict[str, str]:
    query = (
        select(suggestions.c.id, events.c.article_id)
        .join(events, events.c.number == suggestions.c.number)
        .where(among(connection, suggestions.c.id, suggestion_ids))
    )
    return dict(connection.execute(query).all()) if suggestion_ids else {}
