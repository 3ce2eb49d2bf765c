"""A generator that runs in this process for as long as one job needs it."""

import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from headsmith_generator.options import GeneratorOptions
from headsmith_shared.client import AsyncClient
from headsmith_shared.logs import configure_logs
from headsmith_shared.rpc.options import ServerOptions


@asynccontextmanager
async def local_generator(options: GeneratorOptions) -> AsyncIterator[AsyncClient]:
    """Serve a model on a private gRPC port, so that it answers exactly as a real server would."""
    from headsmith_generator.service import GeneratorService
    from headsmith_shared.rpc.server import Server

    configure_logs("warning")
    token = secrets.token_hex()  # Keeps this machine's other users out.
    private = ServerOptions(port=0, http_port=None, tokens=(token,), grace_seconds=0)
    async with Server(private, GeneratorService(options)) as server:
        await server.start()
        async with AsyncClient(server.address, token=token) as client:
            yield client
