"""Writing the A/B tests' summaries, and marking those that are out of date."""

import json
import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any

from anyascii import anyascii
from sqlalchemy import Connection, Table, delete, select, update

from headsmith_evaluator.store import schema
from headsmith_evaluator.store.ab_analyses import AnalysedTest
from headsmith_evaluator.store.database import among, insert
from headsmith_evaluator.store.schema import stale_tests, test_checkpoints, test_mentions
from headsmith_evaluator.times import day_of, timestamp
from headsmith_shared.text.words import words_of

_LATIN = re.compile("[À-ÖØ-öø-ɏ]")
_IGNORED = re.compile("['’\\u0300-\\u036f]")  # Apostrophes and accents.
_SUMMARIES = (
    schema.tests,
    schema.test_reports,
    schema.test_words,
    schema.comparisons,
    schema.test_arms,
    test_mentions,
)


def search_words(text: str) -> list[str]:
    text = _LATIN.sub(lambda letter: anyascii(letter[0]), text)  # "ø" does not decompose.
    return words_of(_IGNORED.sub("", unicodedata.normalize("NFD", text)))


def mark_stale(connection: Connection, test_keys: Collection[str], since: int, until: int) -> None:
    if test_keys:
        these = among(connection, stale_tests.c.test_key, test_keys)
        connection.execute(update(stale_tests).where(these).values(until=until))
        insert(connection, stale_tests, [(each, since, until) for each in test_keys])


def store_analyses(connection: Connection, tests: Sequence[AnalysedTest], through: int) -> None:
    """Replace the tests' summaries. `through` is the number of the last event that they saw."""
    rows = defaultdict[Table, list[tuple[Any, ...]]](list)
    old_checkpoints = []
    for key, analysis, mentions, kept, was_resumed, arms in tests:
        report, spread = analysis.report, analysis.heterogeneity
        when = (day_of(timestamp(analysis.filed_at)).isoformat(), analysis.filed_at)
        impressions = float(sum(arm.impressions for arm in report.arms))
        clicks = float(sum(arm.clicks for arm in report.arms))
        figures = (report.verdict, impressions, clicks, spread.excess, spread.weight)
        texts = [report.test_id, report.article_id, *(arm.headline for arm in report.arms)]
        rows[schema.tests].append(
            (key, *when, report.brand, *figures, through, report.differs_in_image)
        )
        rows[schema.test_reports].append((key, report.SerializeToString()))
        rows[schema.test_words].append((key, f" {' '.join(search_words(' '.join(texts)))} "))
        for version, ratio in analysis.against_people.items():
            slot = next(e.slot for e in report.arms if e.suggested and e.model_version == version)
            rows[schema.comparisons].append((key, version, *ratio, report.metric, slot))
        if arms:
            rows[schema.test_arms].append((key, *arms))
        rows[test_mentions] += [(key, each) for each in mentions]
        if (new := analysis.checkpoint) or not was_resumed:
            old_checkpoints.append(key)
        if new:
            state = (new.cut, new.horizon, new.fingerprint, new.evidence.to_bytes())
            rows[test_checkpoints].append((key, through, json.dumps(kept), *state))
    _delete(connection, _SUMMARIES, [each.key for each in tests])
    _delete(connection, [test_checkpoints], old_checkpoints)
    for table, its in rows.items():
        insert(connection, table, its)


def forget_tests(connection: Connection, test_keys: Collection[str]) -> None:
    _delete(connection, [*_SUMMARIES, test_checkpoints, stale_tests], test_keys)


def tests_mentioning(connection: Connection, keys: Collection[str]) -> set[str]:
    mentioning = among(connection, test_mentions.c.mention, keys)
    return set(connection.scalars(select(test_mentions.c.test_key).where(mentioning)))


def mentions_of(connection: Connection, test_keys: Collection[str]) -> set[tuple[str, str]]:
    query = select(test_mentions).where(among(connection, test_mentions.c.test_key, test_keys))
    return set(map(tuple, connection.execute(query).all()))


def _delete(connection: Connection, tables: Sequence[Table], test_keys: Collection[str]) -> None:
    if not test_keys:
        return
    for table in tables:
        connection.execute(delete(table).where(among(connection, table.c.test_key, test_keys)))
