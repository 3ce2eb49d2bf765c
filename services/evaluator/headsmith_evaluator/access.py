"""Which scope each of the evaluator's calls needs, and how a token is kept to its brands."""

from collections import defaultdict
from contextlib import suppress
from typing import Any

from headsmith.v1 import evaluator_pb2 as pb
from headsmith_evaluator.evaluator import Evaluator
from headsmith_evaluator.ingest.validation import BadEvent, decode
from headsmith_shared.rpc.grants import Grant

SCOPES = defaultdict[str, tuple[str, ...]](
    lambda: ("read",),
    Record=("record",),
    EndTest=("record",),
    GetWeights=("record", "read"),
    ReplaySetAside=("admin",),
    DeleteArticle=("admin",),
)


def call_as(grant: Grant, evaluator: Evaluator, request: Any) -> Any:
    """Make a call whose scope has been checked, within the grant's brands."""
    if grant.brands:
        _keep_to_brands(grant, request)
    response = evaluator.call(request, grant.brands)
    if isinstance(response, pb.EndTestResponse) and not grant.has("read"):
        response.ClearField("headline")
    return response


def _keep_to_brands(grant: Grant, request: Any) -> None:
    """Give the request the token's brand, or refuse it if it is for another."""
    match request:
        case pb.RecordRequest():
            _refuse_other_brands(grant, request)
        case (
            pb.GetTestRequest()
            | pb.GetWeightsRequest()
            | pb.EndTestRequest()
            | pb.DeleteArticleRequest()
        ):
            if request.HasField("brand"):
                request.brand = grant.brand_for(request.brand)
        case pb.ListDeletedArticlesRequest():
            pass  # It lists only those of the token's brands.
        case _ if hasattr(request, "filter"):
            request.filter.brand = grant.brand_for(request.filter.brand)
        case _:
            grant.require_all_brands()


def _refuse_other_brands(grant: Grant, request: pb.RecordRequest) -> None:
    """Refuse all the events if one of them is not for a brand of the token."""
    for event in request.events:
        grant.brand_for(event.brand)
    for payload in request.payloads:
        with suppress(BadEvent):  # It will be set aside.
            grant.brand_for(decode(payload).brand)
