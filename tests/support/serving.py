"""Generators for tests: in this process, bare or behind ports."""

import asyncio
import time
from contextlib import asynccontextmanager, contextmanager

from prometheus_client import CollectorRegistry

from headsmith.v1 import generator_pb2 as pb
from headsmith_generator.engine.metrics import EngineMetrics
from headsmith_generator.generator import Generator
from headsmith_generator.options import GeneratorOptions, Limits
from headsmith_generator.service import GeneratorService
from headsmith_shared.rpc.options import ServerOptions
from headsmith_shared.rpc.server import Server


def request(body, count=None, **decoding):
    return pb.GenerateRequest(
        article=pb.Article(body=body), count=count, decoding=pb.Decoding(**decoding)
    )


def texts(response):
    return [suggestion.text for suggestion in response.suggestions]


@contextmanager
def generator_of(model, **options):
    metrics = EngineMetrics(CollectorRegistry())
    generator = Generator(GeneratorOptions(device="cpu", **options), metrics, model)
    try:
        yield generator
    finally:
        generator.close()


@asynccontextmanager
async def server_of(model, limits=None, events=None, **server_options):
    options = GeneratorOptions(device="cpu", limits=limits or Limits())
    async with Server(
        ServerOptions(port=0, http_port=0, **server_options),
        GeneratorService(options, events, model),
    ) as server:
        await server.start()
        yield server


async def eventually(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline, "it never came true"
        await asyncio.sleep(0.005)
