"""Connects to a generator, which is either a running server or one started in this process."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace

from headsmith_cli.flags import Remote, Target
from headsmith_shared.client import AsyncClient
from headsmith_shared.errors import invalid_setting
from headsmith_workflows.local_generator import local_generator


@asynccontextmanager
async def connect(target: Target, prompt: str | None = None) -> AsyncIterator[AsyncClient]:
    """Yield a client of the generator. `prompt` replaces the template of a local model."""
    target = with_prompt(target, prompt)
    # The client is made only now, because a gRPC channel belongs to the loop that is running.
    async with (
        AsyncClient(target.address, token=target.token, tls=target.tls, tls_ca=target.tls_ca)
        if isinstance(target, Remote)
        else local_generator(target)
    ) as client:
        yield client


def with_prompt(target: Target, template: str | None) -> Target:
    if template is None:
        return target
    if isinstance(target, Remote):
        raise invalid_setting("a server's prompt is its model's: to try another, use --model")
    if target.writer_url:
        raise invalid_setting("a remote writer's prompt cannot be replaced")
    return replace(target, prompt=template)
