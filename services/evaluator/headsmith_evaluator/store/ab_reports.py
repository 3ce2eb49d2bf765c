"""Reading the A/B tests' summaries."""

from collections import defaultdict
from typing import Any

import numpy as np
from sqlalchemy import Connection, Select, func, select

from headsmith.v1 import evaluator_pb2 as pb
from headsmith_evaluator.ab.analysis import add_shrunk_lifts
from headsmith_evaluator.stats.lifts import Heterogeneity, pooled_lift
from headsmith_evaluator.store.ab_summaries import analyse_tests
from headsmith_evaluator.store.filters import matching, storable
from headsmith_evaluator.store.schema import comparisons, test_reports, tests
from headsmith_shared.errors import HeadsmithError, Reason, shorten

_REPORTS = select(test_reports.c.report).join(tests, tests.c.test_id == test_reports.c.test_id)


def fresh_report(connection: Connection, test_id: str) -> pb.TestReport:
    """Analyse a test from its events, so that the report is current even if the summaries lag."""
    for analysis, _ in analyse_tests(connection, [storable("test_id", test_id)]):
        return analysis.report
    raise HeadsmithError(Reason.UNKNOWN_TEST, f"no outcome names the test {shorten(test_id, 80)!r}")


def with_shrunk_lifts(connection: Connection, reports: list[pb.TestReport]) -> list[pb.TestReport]:
    sums = select(func.sum(tests.c.spread_excess), func.sum(tests.c.spread_weight))
    heterogeneity = Heterogeneity(*(each or 0 for each in connection.execute(sums).one()))
    for report in reports:
        add_shrunk_lifts(report, heterogeneity)
    return reports


def tests_by_id(
    connection: Connection, wanted: pb.Filter, after: str, count: int
) -> list[pb.TestReport]:
    query = _REPORTS.where(
        tests.c.test_id > storable("page_token", after), *matching(tests, wanted)
    )
    return _reports(connection, query.order_by(tests.c.test_id).limit(count))


def latest_tests(
    connection: Connection, wanted: pb.Filter, verdict: int, skip: int, count: int
) -> list[pb.TestReport]:
    query = _REPORTS.where(*matching(tests, wanted))
    if verdict:
        query = query.where(tests.c.verdict == verdict)
    query = query.order_by(tests.c.updated_at.desc(), tests.c.test_id)
    return _reports(connection, query.offset(skip).limit(count))


def summary_of_tests(connection: Connection, wanted: pb.Filter) -> pb.GetTestSummaryResponse:
    conditions = matching(tests, wanted)
    sums = select(
        func.count(),
        func.count().filter(tests.c.verdict == pb.VERDICT_WINNER),
        func.count().filter(tests.c.verdict == pb.VERDICT_SAMPLE_RATIO_ALARM),
        func.sum(tests.c.impressions),
        func.sum(tests.c.clicks),
    )
    total, winners, alarms, impressions, clicks = (
        round(each or 0) for each in connection.execute(sums.where(*conditions)).one()
    )
    summary = pb.GetTestSummaryResponse(
        tests=total, winners=winners, alarms=alarms, impressions=impressions, clicks=clicks
    )

    ratios = select(comparisons.c.model_version, comparisons.c.log_ratio, comparisons.c.variance)
    if conditions:
        ratios = ratios.join(tests, tests.c.test_id == comparisons.c.test_id).where(*conditions)
    by_version = defaultdict(list)
    for version, log_ratio, variance in connection.execute(ratios).all():
        by_version[version].append((log_ratio, variance))
    for version, rows in sorted(by_version.items(), key=lambda each: (-len(each[1]), each[0])):
        lift = pooled_lift(*np.array(rows).T)
        summary.lifts.add(
            model_version=version,
            tests=len(rows),
            lift=None if lift.undefined else lift.message(),
        )
    return summary


def _reports(connection: Connection, query: Select[Any]) -> list[pb.TestReport]:
    reports = [pb.TestReport.FromString(each) for each in connection.scalars(query)]
    return with_shrunk_lifts(connection, reports)
