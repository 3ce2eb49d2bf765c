"""The routes through which the desk page, where editors try headlines, calls a generator."""

import asyncio
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from headsmith.v1 import generator_pb2 as pb
from headsmith.v1.generator_pb2_grpc import GeneratorServiceStub
from headsmith_evaluator.store.database import Database
from headsmith_evaluator.store.pick_summaries import brands_with_picks, latest_headlines
from headsmith_shared.errors import HeadsmithError, Reason
from headsmith_shared.rpc.calls import Call, Method
from headsmith_shared.rpc.channel import Connection
from headsmith_shared.rpc.http_port import HttpPort
from headsmith_shared.rpc.service import Service

Generator = Service | Connection  # A service in this process, or a connection to another server.

_ROUTES = {
    "/desk/generate": ("Generate", pb.GenerateRequest),
    "/desk/check": ("Check", pb.CheckRequest),
    "/desk/read-ahead": ("ReadAhead", pb.ReadAheadRequest),
    "/desk/model": ("GetModel", pb.GetModelRequest),
}
_RECENT_HEADLINES = 8


def add_routes(
    http: HttpPort, evaluator: Service, generator: Generator, database: Database
) -> None:
    additions: dict[str, Any] = {"Generate": _with_recent_headlines, "GetModel": _with_used_brands}
    for path, (name, request_type) in _ROUTES.items():
        if isinstance(generator, Service):
            method = generator.methods[name]
        else:
            forward = partial(_forward, generator, name)
            method = Method(evaluator, name, request_type, forward, ("suggest",))
        if name in additions:
            method = replace(method, run=partial(additions[name], database, method))
        http.expose("POST", path, method)


async def _with_recent_headlines(
    database: Database, generate: Method, request: pb.GenerateRequest, call: Call
) -> Any:
    """Add the headlines that the brand's editors published last in the slot, as a CMS would."""

    def published() -> list[str]:
        with database.reading() as connection:
            return latest_headlines(connection, brand, request.slot, _RECENT_HEADLINES)

    if (brand := call.grant.brand_for(request.article.brand)) and not request.recent_headlines:
        with suppress(HeadsmithError):  # The desk can suggest while the database is down.
            request.recent_headlines.extend(await asyncio.to_thread(published))
    return await generate.run(request, call)


async def _with_used_brands(
    database: Database, get_model: Method, request: pb.GetModelRequest, call: Call
) -> Any:
    """Answer only with what the desk offers, and add the brands that editors have used."""

    def used() -> list[str]:
        with suppress(HeadsmithError), database.reading() as connection:
            return brands_with_picks(connection)
        return []

    model = await get_model.run(request, call)
    brands = call.grant.listed_brands([*await asyncio.to_thread(used), *model.brands])
    return pb.GetModelResponse(
        slots=model.slots,
        sentence_slots=model.sentence_slots,
        takes_instructions=any(each.takes_instructions for each in (model, *model.extra_models)),
        brands=brands,
    )


async def _forward(connection: Connection, name: str, request: Any, call: Call) -> Any:
    if name != "GetModel":  # The generator sees the evaluator's token, and not the editor's.
        request.article.brand = call.grant.brand_for(request.article.brand)
    try:
        async with connection.open_async() as channel:
            with connection.call() as arguments:
                return await getattr(GeneratorServiceStub(channel), name)(request, **arguments)
    except HeadsmithError as error:
        if error.reason not in (Reason.BAD_TOKEN, Reason.NOT_ALLOWED):
            raise
        # Passed on unchanged, this error would tell the editor to sign in again.
        message = "the generator refuses the evaluator's token: see --generator-token"
        raise HeadsmithError(Reason.NOT_SERVING, message) from None
