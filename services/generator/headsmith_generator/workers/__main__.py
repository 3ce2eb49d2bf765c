"""A worker process. Its stdin is its socket to the server, and it ends when that closes."""

import asyncio
import gc
import os
import signal
import socket
import sys
from copy import copy
from functools import partial
from typing import Any

from headsmith.v1 import generator_pb2 as pb
from headsmith_generator.options import Limits
from headsmith_generator.pipeline import Generation, Pipeline
from headsmith_generator.style.house import HouseStyle
from headsmith_generator.workers.channel import Channel
from headsmith_generator.workers.proxies import VerifiersProxy
from headsmith_shared.text.language import likeliest_language
from headsmith_shared.text.lexicon import language_of


class Worker:
    """Runs the pipeline, and asks the server for whatever needs a model."""

    _pipeline: Pipeline

    def __init__(self, server: Channel) -> None:
        self._server = server

    async def start(self, limits: Limits, languages: tuple[str, ...]) -> None:
        self._pipeline = Pipeline(HouseStyle(), limits)
        for code in languages:
            language_of(code)
        likeliest_language("")  # Loads the identifier.
        gc.freeze()

    async def ping(self) -> None:
        """The answer shows the server that this process runs."""

    async def generate(
        self,
        number: int,
        request: pb.GenerateRequest,
        style_version: str,
        writer: Any,
        deadline: float,
        verifies: bool,
    ) -> Generation:
        writer.ask = partial(self._server.call, "for_request", number)
        if style_version != self._pipeline.house.version:  # A style may be too large to send often.
            self._pipeline.house = await writer.ask("house_style")
        pipeline: Any = copy(self._pipeline)
        pipeline.verifiers = VerifiersProxy(writer.ask, is_empty=not verifies)
        generation: Generation = await pipeline.generate(request, writer, deadline)
        return generation


async def main() -> None:
    server = Channel(*await asyncio.open_connection(sock=socket.socket(fileno=sys.stdin.fileno())))
    worker = Worker(server)
    await server.serve({"start": worker.start, "ping": worker.ping, "generate": worker.generate})
    os._exit(0)  # Without waiting for its threads, whose work nobody wants now.


if __name__ == "__main__":
    # A supervisor may signal all of a server's processes, while calls still need their workers.
    for each in (signal.SIGINT, signal.SIGTERM):
        signal.signal(each, signal.SIG_IGN)
    asyncio.run(main())
