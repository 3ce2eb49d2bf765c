"""The evaluator's methods over HTTP."""

import asyncio
from collections.abc import Mapping

from aiohttp import web
from google.protobuf.message import Message

from headsmith.v1 import evaluator_pb2 as pb
from headsmith_evaluator.ingest.documents import split_document
from headsmith_shared.errors import HeadsmithError, Reason
from headsmith_shared.rpc.calls import Method
from headsmith_shared.rpc.http_port import HttpPort, read_body, read_query

_READS = {
    "/v1/picks": "GetPickReport",
    "/v1/tests": "ListTests",
    "/v1/tests/summary": "GetTestSummary",
    "/v1/test": "GetTest",
    "/v1/weights": "GetWeights",
    "/v1/lessons": "GetLessons",
    "/v1/feedback": "ExportFeedback",
    "/v1/articles/deleted": "ListDeletedArticles",
}
_PROTOBUF = ("application/protobuf", "application/x-protobuf")


def add_routes(http: HttpPort, methods: Mapping[str, Method]) -> None:
    http.expose("POST", "/v1/events", methods["Record"], _read_events)
    http.expose("POST", "/v1/test/end", methods["EndTest"])
    http.expose("POST", "/v1/set-aside/replay", methods["ReplaySetAside"])
    http.expose("POST", "/v1/articles/delete", methods["DeleteArticle"])
    http.expose("GET", "/v1/set-aside", methods["ListSetAside"], _read_with_whole_payloads)
    for path, name in _READS.items():
        http.expose("GET", path, methods[name])


async def _read_with_whole_payloads(http: web.Request, kind: type[Message]) -> Message:
    (request := await read_query(http, kind)).MergeFrom(pb.ListSetAsideRequest(whole_payloads=True))
    return request


async def _read_events(http: web.Request, _: type[Message]) -> Message:
    if not (body := await read_body(http)).strip():
        raise HeadsmithError(Reason.MALFORMED_REQUEST, "the body is empty")
    payloads = [body] if http.content_type in _PROTOBUF else await asyncio.to_thread(_split, body)
    return pb.RecordRequest(payloads=payloads)


def _split(body: bytes) -> list[bytes]:
    try:
        text = body.decode("utf-8-sig")
    except UnicodeError:
        text = ""
    if (payloads := split_document(text)) is not None:
        return payloads
    lines = [line for line in body.splitlines() if line.strip()]
    if not any(line.lstrip().startswith(b"{") and line.rstrip().endswith(b"}") for line in lines):
        raise HeadsmithError(Reason.MALFORMED_REQUEST, "the body is neither JSON nor JSON Lines")
    return lines
