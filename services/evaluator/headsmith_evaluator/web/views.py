"""What each page shows. These read summaries, so that no page waits for a backlog of events."""

from collections.abc import Mapping
from typing import Any

from sqlalchemy import Connection, select

from headsmith.v1 import evaluator_pb2 as pb
from headsmith_evaluator.evaluator import Evaluator
from headsmith_evaluator.ingest.causes import grouped
from headsmith_evaluator.retraining.document import past_document
from headsmith_evaluator.retraining.overview import overview_of
from headsmith_evaluator.store import ab_queue, ab_reports, dead_letters, pick_summaries
from headsmith_evaluator.store.ab_reports import Search
from headsmith_evaluator.store.schema import brands
from headsmith_shared.errors import HeadsmithError, Reason, invalid_setting
from headsmith_shared.model_store.deletions import Deletions
from headsmith_shared.model_store.store import ModelStore
from headsmith_shared.rpc.grants import Grant

TESTS_A_PAGE = 25
_LATEST = 6  # Of the tests and of the picks, on the dashboard.
_DAYS_DRAWN = 60
_SMALL_BACKLOG = 50
_PATIENCE_SECONDS = 0.1

Query = Mapping[str, str]


def dashboard(evaluator: Evaluator, query: Query, grant: Grant) -> dict[str, Any]:
    _clear_small_backlog(evaluator)
    wanted, table = _filter(query, grant), query.get("csv")
    with evaluator.database.reading() as connection:
        latest = None if table == "picks" else _LATEST
        return _on_every_report(connection, wanted) | {
            "picks": pick_summaries.read_pick_report(
                connection, wanted, None if table else _DAYS_DRAWN
            ),
            "days_drawn": _DAYS_DRAWN,
            "latest_picks": pick_summaries.latest_picks(connection, wanted, latest),
            "summary": ab_reports.summary_of_tests(connection, wanted),
            "tests": ab_reports.sorted_tests(connection, Search(wanted), "newest", 0, _LATEST),
            "dead_letters": 0 if grant.brands else dead_letters.count(connection),
        }


def tests(evaluator: Evaluator, query: Query, grant: Grant) -> dict[str, Any]:
    given = (query.get(name, "").strip() for name in ("article", "q", "verdict"))
    search = Search(_filter(query, grant), *given)
    order, number = query.get("sort") or "newest", query.get("page") or "1"
    if search.verdict not in ("", *ab_reports.VERDICTS) or order not in ab_reports.ORDERS:
        raise invalid_setting("there is no such verdict or order")
    if not (number.isdecimal() and len(number) < 8 and int(number)):
        raise invalid_setting("pages are numbered from 1")
    _clear_small_backlog(evaluator)
    with evaluator.database.reading() as connection:
        totals = ab_reports.totals_of_tests(connection, search)
        pages = max(1, -(-totals.tests // TESTS_A_PAGE))
        page = min(int(number), pages)
        skip, count = (0, None) if query.get("csv") else ((page - 1) * TESTS_A_PAGE, TESTS_A_PAGE)
        return _on_every_report(connection, search.filter) | {
            "search": search,
            "order": order,
            "totals": totals,
            "page": page,
            "pages": pages,
            "first": skip + 1,
            "tests": ab_reports.sorted_tests(connection, search, order, skip, count),
        }


def test(evaluator: Evaluator, query: Query, grant: Grant) -> dict[str, Any]:
    """`of` is the test's brand, as opposed to `brand`, the filter that the visitor came with."""
    brand = query.get("of", query.get("brand") or None)
    if brand is not None:
        brand = grant.brand_for(brand)
    with evaluator.database.reading() as connection:
        report = ab_reports.fresh_report(connection, query.get("id", ""), brand, grant.brands)
        [report] = ab_reports.with_estimates(connection, [report])
        return {"test": report, "tests": [report], "spellings": _spellings(connection)}


def lessons(evaluator: Evaluator, query: Query, grant: Grant) -> dict[str, Any]:
    _clear_small_backlog(evaluator)
    wanted = _filter(query, grant)
    with evaluator.database.reading() as connection:
        report = ab_reports.lessons_of_tests(connection, wanted)
        return _on_every_report(connection, wanted) | {"report": report}


def set_aside(evaluator: Evaluator, _query: Query, grant: Grant) -> dict[str, Any]:
    grant.require_all_brands()
    with evaluator.database.reading() as connection:
        return {"causes": grouped(dead_letters.causes(connection))}


def models(store: ModelStore, _query: Query, grant: Grant) -> dict[str, Any]:
    grant.require_all_brands()
    overview = overview_of(store)
    served = [each for each in overview.pointers if each.current or each.candidate]
    return {"overview": overview, "served": sorted(served, key=lambda each: not each.brand)}


def model(evaluator: Evaluator, store: ModelStore, query: Query, grant: Grant) -> dict[str, Any]:
    """A version that has been pruned still has a page, for its verdicts."""
    grant.require_all_brands()
    overview, wanted = overview_of(store), query.get("id", "")
    summary = next((each for each in overview.versions if each.version.id == wanted), None)
    its = [each for each in reversed(overview.verdicts) if each.challenger == wanted]
    if not (summary or its):
        raise HeadsmithError(Reason.UNKNOWN_MODEL, "the store has no such version", "NOT_FOUND")
    deletions = _deletions(evaluator)  # A store that is mounted read-only may still quote them.
    verdicts = [(each.without(deletions), past_document(each)) for each in its]
    return {"id": wanted, "model": summary, "verdicts": verdicts}


def _deletions(evaluator: Evaluator) -> Deletions:
    deleted, request = list[pb.DeletedArticle](), pb.ListDeletedArticlesRequest()
    while True:
        page = evaluator.call(request)
        deleted += page.articles
        if not page.next_page_token:
            return Deletions(deleted)
        request.page_token = page.next_page_token


def _filter(query: Query, grant: Grant) -> pb.Filter:
    """A token for several brands starts with its first."""
    given = {name: query.get(name, "").strip() for name in pb.Filter.DESCRIPTOR.fields_by_name}
    brand = grant.brand_for(given["brand"] or next(iter(grant.brands), ""))
    return pb.Filter(**given | {"brand": brand})


def _on_every_report(connection: Connection, wanted: pb.Filter) -> dict[str, Any]:
    return {
        "filter": wanted,
        "backlog": ab_queue.waiting(connection),
        "spellings": _spellings(connection),
    }


def _spellings(connection: Connection) -> dict[str, str]:
    return dict(connection.execute(select(brands)).all())


def _clear_small_backlog(evaluator: Evaluator) -> None:
    """Summarise a small backlog now, so that an editor sees the pick that they have just made."""
    with evaluator.database.reading() as connection:
        backlog = ab_queue.waiting(connection)
    if 0 < backlog <= _SMALL_BACKLOG:
        evaluator.summarise(_PATIENCE_SECONDS)
