"""Keeping each A/B test's analysis up to date."""

from collections import defaultdict
from collections.abc import Collection

from sqlalchemy import Connection, delete, select

from headsmith.v1.events_pb2 import Event
from headsmith_evaluator.ab.analysis import Analysis, analyse
from headsmith_evaluator.picks.outcomes import is_editorial
from headsmith_evaluator.store import schema
from headsmith_evaluator.store.database import among, insert, last_number
from headsmith_evaluator.store.pick_summaries import events_by_article
from headsmith_evaluator.store.schema import Kind, events, suggestions
from headsmith_evaluator.times import day_of, microseconds


def analyse_tests(
    connection: Connection, test_ids: Collection[str]
) -> list[tuple[Analysis, set[str]]]:
    """Analyse those of the tests that have outcomes.

    Each analysis comes with its mentions: the ids of the articles and suggestions that it uses.
    """
    by_test = defaultdict[str, list[Event]](list)
    own_articles = defaultdict[str, set[str]](set)  # This includes the articles of erased outcomes.
    stored = select(events.c.subject, events.c.article_id, events.c.payload).where(
        among(connection, events.c.subject, test_ids), events.c.kind == Kind.OUTCOME
    )
    for test_id, article_id, payload in connection.execute(stored).all():
        if article_id:
            own_articles[test_id].add(article_id)
        if payload:
            by_test[test_id].append(Event.FromString(payload))

    named = {
        test_id: {each.ab_outcome.suggestion_id for each in outcomes} - {""}
        for test_id, outcomes in by_test.items()
    }
    article_of = _articles_of(connection, set().union(*named.values()))
    articles = {
        test_id: own_articles[test_id]
        | {article_of[each] for each in named[test_id] if each in article_of}
        for test_id in by_test
    }
    by_article = events_by_article(connection, set().union(*articles.values()))
    return [
        (
            analyse(
                outcomes, [e for at in articles[test_id] for e in by_article[at] if is_editorial(e)]
            ),
            articles[test_id] | set(map(suggestion_mention, named[test_id])),
        )
        for test_id, outcomes in by_test.items()
    ]


def summarise_tests(connection: Connection, test_ids: Collection[str]) -> set[str]:
    """Recompute the tests' summaries. Returns the article and suggestion ids that they mention."""
    through = last_number(connection, events)
    tests, reports, comparisons, mentions = [], [], [], []
    for analysis, ids in analyse_tests(connection, test_ids):
        report, heterogeneity = analysis.report, analysis.heterogeneity
        when = (day_of(report.update_time).isoformat(), microseconds(report.update_time))
        impressions = float(sum(arm.impressions for arm in report.arms))
        clicks = float(sum(arm.clicks for arm in report.arms))
        figures = (report.verdict, impressions, clicks, heterogeneity.excess, heterogeneity.weight)
        tests.append((report.test_id, *when, report.brand, *figures, through))
        reports.append((report.test_id, report.SerializeToString()))
        comparisons += [
            (report.test_id, by, *ratio) for by, ratio in analysis.against_people.items()
        ]
        mentions += [(report.test_id, each) for each in ids]
    for table, rows in (
        (schema.tests, tests),
        (schema.test_reports, reports),
        (schema.comparisons, comparisons),
        (schema.test_mentions, mentions),
    ):
        connection.execute(delete(table).where(among(connection, table.c.test_id, test_ids)))
        insert(connection, table, rows)
    return {mentioned for _, mentioned in mentions}


def suggestion_mention(suggestion_id: str) -> str:
    """A suggestion's id in `test_mentions`, prefixed so that it cannot clash with an article's."""
    return f"suggestion:{suggestion_id}"


def tests_mentioning(connection: Connection, ids: Collection[str]) -> set[str]:
    mentions = schema.test_mentions
    query = select(mentions.c.test_id).where(among(connection, mentions.c.id, ids))
    return set(connection.scalars(query))


def _articles_of(connection: Connection, suggestion_ids: set[str]) -> dict[str, str]:
    query = (
        select(suggestions.c.id, events.c.article_id)
        .join(events, events.c.number == suggestions.c.number)
        .where(among(connection, suggestions.c.id, suggestion_ids))
    )
    return dict(connection.execute(query).all())
