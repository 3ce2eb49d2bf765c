"""The routes through which the desk page, where editors try headlines, calls a generator."""

import asyncio
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from headsmith.v1 import generator_pb2 as pb
from headsmith.v1.evaluator_pb2 import Filter
from headsmith.v1.generator_pb2_grpc import GeneratorServiceStub
from headsmith_evaluator.store.database import Database
from headsmith_evaluator.store.pick_summaries import latest_picks
from headsmith_shared.errors import HeadsmithError, Reason
from headsmith_shared.rpc.calls import Call, Method
from headsmith_shared.rpc.channel import Connection
from headsmith_shared.rpc.http_port import HttpPort
from headsmith_shared.rpc.service import Service

Generator = Service | Connection  # A service in this process, or a connection to another server.

_ROUTES = {
    "/desk/generate": ("Generate", pb.GenerateRequest),
    "/desk/check": ("Check", pb.CheckRequest),
    "/desk/model": ("GetModel", pb.GetModelRequest),
}
_RECENT_HEADLINES = 8


def add_routes(
    http: HttpPort, evaluator: Service, generator: Generator, database: Database
) -> None:
    for path, (name, request_type) in _ROUTES.items():
        if isinstance(generator, Service):
            method = generator.methods[name]
        else:
            method = Method(evaluator, name, request_type, partial(_forward, generator, name))
        if name == "Generate":
            method = replace(method, run=partial(_with_recent_headlines, database, method))
        http.expose("POST", path, method)


async def _with_recent_headlines(
    database: Database, generate: Method, request: pb.GenerateRequest, call: Call
) -> Any:
    """Add the headlines that the brand's editors published last, as a CMS would."""

    def published() -> list[str]:
        with database.reading() as connection:
            picks = latest_picks(connection, Filter(brand=brand), _RECENT_HEADLINES)
        return [each.headline for each in picks if each.headline]

    if (brand := request.article.brand) and not request.recent_headlines:
        with suppress(HeadsmithError):  # The desk can suggest while the database is down.
            request.recent_headlines.extend(await asyncio.to_thread(published))
    return await generate.run(request, call)


async def _forward(connection: Connection, name: str, request: Any, _call: Call) -> Any:
    try:
        async with connection.open_async() as channel:
            with connection.call() as arguments:
                return await getattr(GeneratorServiceStub(channel), name)(request, **arguments)
    except HeadsmithError as error:
        if error.reason != Reason.BAD_TOKEN:
            raise
        # Passed on unchanged, this error would tell the editor to sign in again.
        message = "the generator refuses the evaluator's token: see --generator-token"
        raise HeadsmithError(Reason.NOT_SERVING, message) from None
