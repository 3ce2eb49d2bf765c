"""Which scope each of the evaluator's calls needs, and how a token is kept to its brands."""

from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from typing import Any

from sqlalchemy import func, select

from headsmith.v1 import evaluator_pb2 as pb
from headsmith.v1.events_pb2 import Event
from headsmith_evaluator.ab.design import about_test
from headsmith_evaluator.evaluator import Evaluator
from headsmith_evaluator.ingest.validation import BadEvent, as_id, decode
from headsmith_evaluator.store.ab_reports import fresh_report
from headsmith_evaluator.store.database import Database, among
from headsmith_evaluator.store.schema import events
from headsmith_shared.rpc.grants import Grant

SCOPES = defaultdict[str, tuple[str, ...]](
    lambda: ("read",),
    Record=("record",),
    GetWeights=("record", "read"),
    ReplaySetAside=("admin",),
    DeleteArticle=("admin",),
)


def call_as(grant: Grant, evaluator: Evaluator, request: Any) -> Any:
    """Make a call whose scope has been checked, within the grant's brands."""
    if not grant.brands:
        return evaluator.call(request)
    match request:
        case pb.RecordRequest():
            _keep_events_to(grant, evaluator.database, request)
        case pb.GetTestRequest() | pb.GetWeightsRequest():
            with evaluator.database.reading() as connection:
                grant.require_brands([fresh_report(connection, request.test_id).brand])
        case pb.DeleteArticleRequest():
            # An article of no known brand may be another's, whose later events would be dropped.
            brands = _stored_brands(evaluator.database, [request.article_id], ())
            grant.require_brands(brands or [""])
        case _ if hasattr(request, "filter"):
            request.filter.brand = grant.brand_for(request.filter.brand)
        case _:
            grant.require_all_brands()
    return evaluator.call(request)


def _keep_events_to(grant: Grant, database: Database, request: pb.RecordRequest) -> None:
    """Give each event its brand, and refuse them all if one is about another brand's article."""
    decoded = list(request.events)
    for each in decoded:
        each.brand = grant.brand_for(each.brand)
    for at, payload in enumerate(request.payloads):
        with suppress(BadEvent):  # It will be set aside.
            decoded.append(event := decode(payload))
            event.brand = grant.brand_for(event.brand)
            request.payloads[at] = event.SerializeToString()
    subjects = [
        each.generation.generation_id or each.editor_pick.generation_id or about_test(each).test_id
        for each in decoded
    ]
    grant.require_brands(_stored_brands(database, [e.article_id for e in decoded], subjects))


def _stored_brands(
    database: Database, article_ids: Collection[str], subjects: Collection[str]
) -> set[str]:
    """The brands that the first events of these articles and subjects named, or "" for none."""
    brands = set()
    with database.reading() as connection:
        for column, ids in ((events.c.article_id, article_ids), (events.c.subject, subjects)):
            these = among(connection, column, set(map(as_id, ids)) - {""})
            firsts = select(func.min(events.c.number)).where(these).group_by(column)
            payloads = connection.scalars(
                select(events.c.payload).where(events.c.number.in_(firsts))
            )
            brands |= {Event.FromString(each).brand for each in payloads if each}
    return brands
