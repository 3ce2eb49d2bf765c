"""A client of a generator, whether one is running elsewhere or has to be started here."""

import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace

from headsmith_cli.flags import Remote, Target
from headsmith_shared.client import AsyncClient
from headsmith_shared.errors import invalid_setting
from headsmith_shared.logs import configure_logs
from headsmith_shared.rpc.options import ServerOptions


@asynccontextmanager
async def connect(target: Target) -> AsyncIterator[AsyncClient]:
    """A local model is also reached over gRPC, so both ways give the same answers and errors."""
    if isinstance(target, Remote):
        client = AsyncClient(
            target.address, token=target.token, tls=target.tls, tls_ca=target.tls_ca
        )
        async with client:
            yield client
        return

    from headsmith_generator.service import GeneratorService
    from headsmith_shared.rpc.server import Server

    configure_logs("warning")
    token = secrets.token_hex()  # Keeps this machine's other users out.
    private = ServerOptions(port=0, http_port=None, tokens=(token,), grace_seconds=0)
    async with Server(private, GeneratorService(target)) as server:
        await server.start()
        async with AsyncClient(server.address, token=token) as client:
            yield client


def with_prompt(target: Target, template: str | None) -> Target:
    if template is None:
        return target
    if isinstance(target, Remote):
        raise invalid_setting("a server's prompt is its model's: to try another, use --model")
    return replace(target, prompt=template)
