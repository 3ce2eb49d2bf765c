"""Reading the A/B tests' summaries."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote, unquote

import numpy as np
from sqlalchemy import ColumnElement, Connection, Select, func, select

from headsmith.v1 import evaluator_pb2 as pb
from headsmith_evaluator.ab.figures import add_leader, add_shrunk_lifts
from headsmith_evaluator.lessons.estimate import lessons_of
from headsmith_evaluator.lessons.traits import StoredArms
from headsmith_evaluator.stats.lifts import Heterogeneity, pooled_lift
from headsmith_evaluator.store.ab_analyses import analyse_tests
from headsmith_evaluator.store.ab_summaries import search_words
from headsmith_evaluator.store.database import among
from headsmith_evaluator.store.filters import matching, storable
from headsmith_evaluator.store.keys import brands_with_test, key_of, keys_by_brand, only_brand
from headsmith_evaluator.store.schema import (
    comparisons,
    events,
    stale_tests,
    test_arms,
    test_mentions,
    test_reports,
    test_words,
    tests,
)
from headsmith_shared.errors import HeadsmithError, Reason, invalid_setting, shorten
from headsmith_shared.model_store.pointers import brand_key

_REPORTS = select(test_reports.c.report).join(tests, tests.c.test_key == test_reports.c.test_key)
_HAS_WINNER = tests.c.verdict == pb.VERDICT_WINNER
_MAX_SEARCH_WORDS = 50

VERDICTS = {
    "winner": _HAS_WINNER & ~tests.c.differs_in_image,
    "image": _HAS_WINNER & tests.c.differs_in_image,
    "undecided": tests.c.verdict == pb.VERDICT_UNDECIDED,
    "overturned": tests.c.verdict == pb.VERDICT_OVERTURNED,
    "alarm": tests.c.verdict == pb.VERDICT_SAMPLE_RATIO_ALARM,
}
ORDERS: dict[str, ColumnElement[Any]] = {
    "newest": tests.c.updated_at.desc(),
    "oldest": tests.c.updated_at.asc(),
    "impressions": tests.c.impressions.desc(),
    "clicks": tests.c.clicks.desc(),
    "rate": (tests.c.clicks / (tests.c.impressions + 1e-9)).desc(),
}


@dataclass(frozen=True)
class Search:
    """Which tests are wanted. An empty field allows any."""

    filter: pb.Filter = field(default_factory=pb.Filter)
    article_id: str = ""
    words: str = ""  # Each must begin a word of a headline, of the test's id or of its article's.
    verdict: str = ""  # One of VERDICTS.

    def is_narrowed(self) -> bool:
        return bool(matching(tests, self.filter) or self.article_id or self.words or self.verdict)

    def conditions(self, connection: Connection) -> list[ColumnElement[bool]]:
        conditions = matching(tests, self.filter)
        if self.verdict:
            conditions.append(VERDICTS[self.verdict])
        if self.article_id:
            keys = keys_by_brand(connection, storable("article_id", self.article_id)).values()
            its = among(connection, test_mentions.c.mention, keys)
            conditions.append(tests.c.test_key.in_(select(test_mentions.c.test_key).where(its)))
        if self.words:
            if len(words := set(search_words(self.words))) > _MAX_SEARCH_WORDS:
                raise invalid_setting(f"search for at most {_MAX_SEARCH_WORDS} words")
            # Words have no wildcards. Punctuation alone matches nothing.
            found = [test_words.c.words.like(f"% {each}%") for each in words or "!"]
            conditions.append(tests.c.test_key.in_(select(test_words.c.test_key).where(*found)))
        return conditions


def fresh_report(
    connection: Connection, test_id: str, brand: str | None, allowed: Collection[str] = ()
) -> pb.TestReport:
    """A test's report with all its events, which is analysed now if its summary lags.

    With no `brand`, it is that of the one brand that has the id, of those `allowed` if any are.
    """
    storable("test_id", test_id)
    if brand is None:
        found = brands_with_test(connection, test_id)
        if allowed:
            found &= set(map(brand_key, allowed))
        brand = only_brand(found, "test", test_id)
    if brand is not None:
        key = key_of(brand_key(brand), test_id)
        newer = select(events.c.number).where(
            events.c.subject == key, events.c.number > tests.c.summarised
        )
        is_stale = select(stale_tests.c.test_key).where(stale_tests.c.test_key == key).exists()
        current = _REPORTS.where(tests.c.test_key == key, ~newer.exists(), ~is_stale)
        if stored := connection.scalar(current):
            return pb.TestReport.FromString(stored)
        for each in analyse_tests(connection, [key]):
            return each.analysis.report
    raise HeadsmithError(Reason.UNKNOWN_TEST, f"no outcome names the test {shorten(test_id, 80)!r}")


def with_estimates(connection: Connection, reports: list[pb.TestReport]) -> list[pb.TestReport]:
    """Add the lifts and the leader, shrunk by how much arms usually differ in the test's brand."""
    sums = (
        select(tests.c.brand, func.sum(tests.c.spread_excess), func.sum(tests.c.spread_weight))
        .where(among(connection, tests.c.brand, {report.brand for report in reports}))
        .group_by(tests.c.brand)
    )
    by_brand = {brand: Heterogeneity(*spread) for brand, *spread in connection.execute(sums)}
    for report in reports:
        usual = by_brand.get(report.brand, Heterogeneity(0, 0))
        add_shrunk_lifts(report, usual)
        add_leader(report, usual)
    return reports


def tests_by_id(
    connection: Connection, search: Search, token: str, count: int
) -> list[pb.TestReport]:
    """The tests after the one whose `page_token_of` is given."""
    after = storable("page_token", unquote(token))
    query = _REPORTS.where(tests.c.test_key > after, *search.conditions(connection))
    return _reports(connection, query.order_by(tests.c.test_key).limit(count))


def page_token_of(report: pb.TestReport) -> str:
    return quote(key_of(report.brand, report.test_id), safe="")


def sorted_tests(
    connection: Connection, search: Search, order: str, skip: int, count: int | None
) -> list[pb.TestReport]:
    by = (ORDERS[order], tests.c.test_key)
    ids = (
        select(tests.c.test_key)
        .where(*search.conditions(connection))
        .order_by(*by)
        .offset(skip)
        .limit(count)
    )
    return _reports(connection, _REPORTS.where(tests.c.test_key.in_(ids)).order_by(*by))


def totals_of_tests(connection: Connection, search: Search) -> pb.GetTestSummaryResponse:
    figures = {
        "tests": func.count(),
        "winners": func.count().filter(_HAS_WINNER),
        "image_winners": func.count().filter(VERDICTS["image"]),
        "overturned": func.count().filter(VERDICTS["overturned"]),
        "alarms": func.count().filter(VERDICTS["alarm"]),
        "impressions": func.sum(tests.c.impressions),
        "clicks": func.sum(tests.c.clicks),
    }
    sums = connection.execute(select(*figures.values()).where(*search.conditions(connection))).one()
    whole: dict[str, Any] = {n: round(e or 0) for n, e in zip(figures, sums, strict=True)}
    return pb.GetTestSummaryResponse(**whole)


def summary_of_tests(connection: Connection, wanted: pb.Filter) -> pb.GetTestSummaryResponse:
    summary, conditions = totals_of_tests(connection, Search(wanted)), matching(tests, wanted)
    ratios = select(
        comparisons.c.metric,
        comparisons.c.model_version,
        comparisons.c.log_ratio,
        comparisons.c.variance,
    ).where(*matching(comparisons, pb.Filter(slot=wanted.slot)))
    if conditions:
        ratios = ratios.join(tests, tests.c.test_key == comparisons.c.test_key).where(*conditions)
    pools = defaultdict[tuple[Any, str], list[tuple[float, float]]](list)
    for metric, version, log_ratio, variance in connection.execute(ratios).all():
        pools[metric, version].append((log_ratio, variance))
    for (metric, version), rows in pools.items():
        lift = pooled_lift(*np.array(sorted(rows)).T)
        summary.lifts.add(
            model_version=version,
            metric=metric,
            tests=len(rows),
            lift=None if lift.undefined else lift.message(),
        )
    summary.lifts.sort(key=lambda each: (each.metric, -each.tests, each.model_version))
    return summary


def lessons_of_tests(connection: Connection, wanted: pb.Filter) -> pb.GetLessonsResponse:
    query = select(test_arms.c.numbers, test_arms.c.labels)
    if conditions := matching(tests, wanted):
        query = query.join(tests, tests.c.test_key == test_arms.c.test_key).where(*conditions)
    return lessons_of(list(map(StoredArms._make, connection.execute(query).all())))


def _reports(connection: Connection, query: Select[Any]) -> list[pb.TestReport]:
    reports = [pb.TestReport.FromString(each) for each in connection.scalars(query)]
    return with_estimates(connection, reports)
