"""Generators for tests: in this process, bare or behind ports."""

import asyncio
import time
from contextlib import ExitStack, asynccontextmanager, contextmanager

from prometheus_client import CollectorRegistry

from headsmith.v1 import generator_pb2 as pb
from headsmith_generator.engine.metrics import EngineMetrics
from headsmith_generator.engine.running_model import RunningModel
from headsmith_generator.options import GeneratorOptions, Limits
from headsmith_generator.pipeline import Pipeline
from headsmith_generator.service import GeneratorService
from headsmith_generator.style.house import read_house_style
from headsmith_generator.verifiers.entailment import EntailmentVerifier
from headsmith_generator.verifiers.questions import QuestionNli
from headsmith_generator.writers.local.writer import LocalWriter
from headsmith_shared.models.loader import load_model
from headsmith_shared.rpc.options import ServerOptions
from headsmith_shared.rpc.server import Server


def request(body, count=None, **decoding):
    return pb.GenerateRequest(
        article=pb.Article(body=body), count=count, decoding=pb.Decoding(**decoding)
    )


def texts(response):
    return [suggestion.text for suggestion in response.suggestions]


class Generator:
    """A pipeline with one writer, and no server around it."""

    def __init__(self, pipeline, writer):
        self.pipeline, self.writer = pipeline, writer

    async def generate(self, request):
        return (await self.pipeline.generate(request, self.writer)).response

    async def check(self, request):
        return await self.pipeline.check(request, self.writer)

    def describe(self):
        return self.pipeline.describe(self.writer)


@contextmanager
def generator_of(model, verifier=None, **options):
    options = GeneratorOptions(device="cpu", **options)
    pipeline = Pipeline(read_house_style(options.style), options.limits)
    with ExitStack() as engines:

        def start(model):
            running = RunningModel(model, options, EngineMetrics(CollectorRegistry()))
            engines.callback(running.engine.stop)
            return running

        if verifier:
            pipeline.verifiers.named = EntailmentVerifier(QuestionNli(start(load_model(verifier))))
        yield Generator(pipeline, LocalWriter(start(model), options.limits))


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
