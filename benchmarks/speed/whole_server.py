"""A generator in this process, under the load of callers in another."""

import asyncio
import gc
import multiprocessing
import time
from collections.abc import AsyncIterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import asynccontextmanager
from itertools import count, cycle, islice

from benchmarks.speed.callers import Load, over_grpc
from headsmith_generator.options import GeneratorOptions
from headsmith_generator.service import GeneratorService
from headsmith_shared.models.loader import LoadedModel
from headsmith_shared.rpc.options import ServerOptions
from headsmith_shared.rpc.server import Server


class Callers:
    """They send these texts in turn, each time with a new opening, so that none has been read."""

    def __init__(self, address: str, process: ProcessPoolExecutor, texts: Sequence[str]) -> None:
        self._address, self._process = address, process
        self._texts = (f"It is report {n}. {text}" for n, text in zip(count(), cycle(texts)))

    async def load(
        self, callers: int, calls: int, max_chars: int | None = None
    ) -> tuple[Load, float]:
        """With the processor's time that the server's own process took for each call."""
        texts, began = list(islice(self._texts, calls)), time.process_time()
        calling = self._process.submit(over_grpc, self._address, texts, callers, max_chars)
        load = await asyncio.wrap_future(calling)
        return load, (time.process_time() - began) / calls


@asynccontextmanager
async def callers_of(
    options: GeneratorOptions, texts: Sequence[str], model: LoadedModel | None = None
) -> AsyncIterator[Callers]:
    service = GeneratorService(options, model=model)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        async with Server(ServerOptions(port=0, http_port=None), service) as server:
            await server.start()
            gc.freeze()  # As `headsmith serve` does.
            try:
                yield Callers(server.address, process, texts)
            finally:
                gc.unfreeze()
