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
from headsmith_evaluator.brands.link import Kind
from headsmith_evaluator.lessons.traits import StoredArms, arms_of
from headsmith_evaluator.picks.outcomes import is_editorial
from headsmith_evaluator.store.database import among
from headsmith_evaluator.store.keys import beside, key_of
from headsmith_evaluator.store.pick_summaries import events_by_article, filed_event
from headsmith_evaluator.store.schema import events, links, suggestions, test_checkpoints


class AnalysedTest(NamedTuple):
    """A test's analysis, with what the database needs to store it."""

    key: str
    analysis: Analysis
    mentions: set[str]  # The keys of the articles and suggestions that it uses.
    kept: list[int]  # The numbers of the events that its new checkpoint keeps.
    was_resumed: bool
    arms: StoredArms | None


@dataclass
class _Inputs:
    """The events that were read for one test."""

    key: str
    events: dict[int, Event] = field(default_factory=dict)  # By number.
    articles: set[str] = field(default_factory=set)  # This includes those of erased outcomes.
    suggestion_ids: set[str] = field(default_factory=set)
    generations: list[Event] = field(default_factory=list)

    def analysed(self, analysis: Analysis, was_resumed: bool) -> AnalysedTest:
        ids = analysis.checkpoint.event_ids if analysis.checkpoint else frozenset()
        kept = [number for number, event in self.events.items() if event.id in ids]
        mentions = self.articles | {suggestion_mention(self.key, e) for e in self.suggestion_ids}
        return AnalysedTest(
            self.key, analysis, mentions, kept, was_resumed, arms_of(analysis.report)
        )


def analyse_tests(connection: Connection, test_keys: Collection[str]) -> Iterator[AnalysedTest]:
    """Analyse those of the tests that have events."""
    from_the_start = set(test_keys)
    saved = select(test_checkpoints).where(
        among(connection, test_checkpoints.c.test_key, test_keys)
    )
    for row in connection.execute(saved).all():
        if resumed := _resume(connection, row):
            from_the_start.remove(row.test_key)
            yield resumed
    for test in _read(connection, among(connection, events.c.subject, from_the_start)):
        yield test.analysed(analyse(list(test.events.values()), test.generations), False)


def suggestion_mention(key: str, suggestion_id: str) -> str:
    """A suggestion in the brand of `key`, prefixed so that it cannot clash with an article."""
    return beside(key, f"suggestion:{suggestion_id}")


def _resume(connection: Connection, row: Row[Any]) -> AnalysedTest | None:
    newer = (events.c.subject == row.test_key) & (events.c.number > row.through)
    for test in _read(connection, among(connection, events.c.number, row.kept), newer):
        ids = frozenset(event.id for number, event in test.events.items() if number <= row.through)
        evidence = Evidence.from_bytes(row.evidence)
        checkpoint = Checkpoint(ids, row.cut, row.horizon, row.fingerprint, evidence)
        if analysis := resume(checkpoint, list(test.events.values()), test.generations):
            return test.analysed(analysis, True)
    return None


def _read(connection: Connection, *conditions: ColumnElement[bool]) -> list[_Inputs]:
    """The tests' events that meet any of the conditions, and the generations that they lead to."""
    by_test: dict[str, _Inputs] = {}
    event = events.c
    stored = select(event.number, event.subject, event.article_key, event.brand, event.payload)
    for condition in conditions:
        rows = connection.execute(stored.where(condition, event.kind == Kind.OUTCOME)).all()
        for number, test_key, article_key, brand, payload in rows:
            if test_key not in by_test:
                by_test[test_key] = _Inputs(test_key)
            test = by_test[test_key]
            if article_key:
                test.articles.add(article_key)
            if payload:
                test.events[number] = filed_event(payload, brand)
                arms = arms_in(test.events[number])
                test.suggestion_ids.update(arm.suggestion_id for arm in arms if arm.suggestion_id)

    tests = [each for each in by_test.values() if each.events]
    articles_of = _articles_of(connection, {each for e in tests for each in e.suggestion_ids})
    for test in tests:
        for suggestion_id in test.suggestion_ids:
            test.articles |= articles_of[beside(test.key, suggestion_id)]
    by_article = events_by_article(connection, {each for e in tests for each in e.articles})
    for test in tests:
        test.generations = [e for at in test.articles for e in by_article[at] if is_editorial(e)]
    return tests


def _articles_of(connection: Connection, suggestion_ids: set[str]) -> defaultdict[str, set[str]]:
    """The keys of the articles that these suggestions were made for, by the suggestions' keys."""
    articles = defaultdict[str, set[str]](set)
    if not suggestion_ids:
        return articles
    offered = defaultdict[str, list[str]](list)  # By the generation's key.
    query = (
        select(suggestions.c.id, links.c.brand, links.c.subject)
        .join(links, links.c.digest == suggestions.c.link)
        .where(among(connection, suggestions.c.id, suggestion_ids))
    )
    for suggestion_id, brand, generation_id in connection.execute(query).all():
        offered[key_of(brand, generation_id)].append(key_of(brand, suggestion_id))
    generations = select(events.c.subject, events.c.article_key).where(
        among(connection, events.c.subject, offered),
        events.c.kind == Kind.GENERATION,
        events.c.article_key.is_not(None),
    )
    for generation_key, article_key in connection.execute(generations).all():
        for each in offered[generation_key]:
            articles[each].add(article_key)
    return articles
