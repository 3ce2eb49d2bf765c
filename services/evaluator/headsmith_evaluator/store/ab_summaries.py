"""Writing the A/B tests' summaries, and marking those that are out of date."""

import json
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any

from sqlalchemy import Connection, Table, delete, select, update

from headsmith_evaluator.store import schema
from headsmith_evaluator.store.ab_analyses import AnalysedTest
from headsmith_evaluator.store.database import among, insert
from headsmith_evaluator.store.schema import stale_tests, test_checkpoints, test_mentions
from headsmith_evaluator.times import day_of, microseconds
from headsmith_shared.text.words import words_of

_SUMMARIES = (
    schema.tests,
    schema.test_reports,
    schema.test_words,
    schema.comparisons,
    test_mentions,
)


def search_words(text: str) -> list[str]:
    return words_of(text.replace("'", "").replace("’", ""))


def mark_stale(connection: Connection, test_ids: Collection[str], since: int, until: int) -> None:
    if test_ids:
        these = among(connection, stale_tests.c.test_id, test_ids)
        connection.execute(update(stale_tests).where(these).values(until=until))
        insert(connection, stale_tests, [(each, since, until) for each in test_ids])


def store_analyses(connection: Connection, tests: Sequence[AnalysedTest], through: int) -> None:
    """Replace the tests' summaries. `through` is the number of the last event that they saw."""
    rows = defaultdict[Table, list[tuple[Any, ...]]](list)
    old_checkpoints = []
    for analysis, mentions, kept, was_resumed in tests:
        report, spread = analysis.report, analysis.heterogeneity
        test_id = report.test_id
        when = (day_of(report.update_time).isoformat(), microseconds(report.update_time))
        impressions = float(sum(arm.impressions for arm in report.arms))
        clicks = float(sum(arm.clicks for arm in report.arms))
        figures = (report.verdict, impressions, clicks, spread.excess, spread.weight)
        texts = [test_id, report.article_id, *(arm.headline for arm in report.arms)]
        rows[schema.tests].append(
            (test_id, *when, report.brand, *figures, through, report.differs_in_image)
        )
        rows[schema.test_reports].append((test_id, report.SerializeToString()))
        rows[schema.test_words].append((test_id, f" {' '.join(search_words(' '.join(texts)))} "))
        rows[schema.comparisons] += [(test_id, by, *e) for by, e in analysis.against_people.items()]
        rows[test_mentions] += [(test_id, each) for each in mentions]
        if (new := analysis.checkpoint) or not was_resumed:
            old_checkpoints.append(test_id)
        if new:
            state = (new.cut, new.horizon, new.fingerprint, new.evidence.to_bytes())
            rows[test_checkpoints].append((test_id, through, json.dumps(kept), *state))
    _delete(connection, _SUMMARIES, [each.analysis.report.test_id for each in tests])
    _delete(connection, [test_checkpoints], old_checkpoints)
    for table, its in rows.items():
        insert(connection, table, its)


def forget_tests(connection: Connection, test_ids: Collection[str]) -> None:
    _delete(connection, [*_SUMMARIES, test_checkpoints, stale_tests], test_ids)


def tests_mentioning(connection: Connection, ids: Collection[str]) -> set[str]:
    query = select(test_mentions.c.test_id).where(among(connection, test_mentions.c.id, ids))
    return set(connection.scalars(query))


def mentions_of(connection: Connection, test_ids: Collection[str]) -> set[tuple[str, str]]:
    query = select(test_mentions).where(among(connection, test_mentions.c.test_id, test_ids))
    return set(map(tuple, connection.execute(query).all()))


def _delete(connection: Connection, tables: Sequence[Table], test_ids: Collection[str]) -> None:
    for table in tables if test_ids else ():
        connection.execute(delete(table).where(among(connection, table.c.test_id, test_ids)))
