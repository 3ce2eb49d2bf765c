"""What each page shows. These read summaries, so that no page waits for a backlog of events."""

from collections.abc import Mapping
from typing import Any

from headsmith.v1 import evaluator_pb2 as pb
from headsmith_evaluator.retraining.document import past_document
from headsmith_evaluator.retraining.overview import summaries_of
from headsmith_evaluator.retraining.runs import last_run
from headsmith_evaluator.store import ab_reports, dead_letters, pick_summaries, summaries
from headsmith_evaluator.store.database import Database
from headsmith_shared.errors import HeadsmithError, Reason, invalid_setting
from headsmith_shared.model_store.store import ModelStore
from headsmith_shared.rpc.grants import Grant

TESTS_A_PAGE = 25
_TESTS_ON_THE_DASHBOARD = 6
_LATEST_PICKS = 6
_DAYS_DRAWN = 60
_SMALL_BACKLOG = 50
_VERDICTS = {
    "": pb.VERDICT_UNSPECIFIED,
    "winner": pb.VERDICT_WINNER,
    "undecided": pb.VERDICT_UNDECIDED,
    "alarm": pb.VERDICT_SAMPLE_RATIO_ALARM,
}

Query = Mapping[str, str]


def dashboard(database: Database, query: Query, grant: Grant) -> dict[str, Any]:
    _clear_small_backlog(database)
    wanted = _filter(query, grant)
    with database.reading() as connection:
        return {
            "filter": wanted,
            "picks": pick_summaries.read_pick_report(connection, wanted, _DAYS_DRAWN),
            "latest_picks": pick_summaries.latest_picks(connection, wanted, _LATEST_PICKS),
            "summary": ab_reports.summary_of_tests(connection, wanted),
            "tests": ab_reports.latest_tests(connection, wanted, 0, 0, _TESTS_ON_THE_DASHBOARD),
            "backlog": summaries.backlog(connection),
            "dead_letters": dead_letters.count(connection),
        }


def models(store: ModelStore, _query: Query, grant: Grant) -> dict[str, Any]:
    grant.require_all_brands()
    served = [each for each in store.all_pointers() if each.current or each.candidate]
    return {
        "served": served[1:] + served[:1],
        "versions": summaries_of(store),
        "run": last_run(store),
    }


def model(store: ModelStore, query: Query, grant: Grant) -> dict[str, Any]:
    grant.require_all_brands()
    if (wanted := query.get("id", "")) not in store.ids():
        raise HeadsmithError(Reason.UNKNOWN_MODEL, "the store has no such version", "NOT_FOUND")
    [summary] = summaries_of(store, [wanted])
    verdicts = [(each, past_document(each)) for each in reversed(summary.verdicts)]
    return {"model": summary, "verdicts": verdicts}


def tests(database: Database, query: Query, grant: Grant) -> dict[str, Any]:
    wanted, verdict, page = _filter(query, grant), query.get("verdict", ""), query.get("page", "1")
    if verdict not in _VERDICTS or not (page.isdecimal() and len(page) < 8 and int(page)):
        raise invalid_setting("there is no such verdict or page")
    _clear_small_backlog(database)
    skip = (int(page) - 1) * TESTS_A_PAGE
    with database.reading() as connection:
        listed = ab_reports.latest_tests(
            connection, wanted, _VERDICTS[verdict], skip, TESTS_A_PAGE + 1
        )
    return {
        "filter": wanted,
        "verdict": verdict,
        "page": int(page),
        "tests": listed[:TESTS_A_PAGE],
        "has_more": len(listed) > TESTS_A_PAGE,
    }


def test(database: Database, query: Query, grant: Grant) -> dict[str, Any]:
    with database.reading() as connection:
        report = ab_reports.fresh_report(connection, query.get("id", ""))
        grant.require_brands([report.brand])
        return {"test": ab_reports.with_shrunk_lifts(connection, [report])[0]}


def _filter(query: Query, grant: Grant) -> pb.Filter:
    """A token for several brands starts with its first."""
    given = {name: query.get(name, "").strip() for name in pb.Filter.DESCRIPTOR.fields_by_name}
    brand = grant.brand_for(given["brand"] or next(iter(grant.brands), ""))
    return pb.Filter(**given | {"brand": brand})


def _clear_small_backlog(database: Database) -> None:
    """Summarise a small backlog now, so that an editor sees the pick that they have just made."""
    with database.reading() as connection:
        backlog = summaries.backlog(connection)
    if 0 < backlog <= _SMALL_BACKLOG:
        with database.writing() as connection:
            summaries.summarise_next(connection)
