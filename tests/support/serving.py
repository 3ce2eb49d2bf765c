"""Generators for tests: in this process, behind ports, or as the real command."""

import asyncio
import json
import subprocess
import sys
import threading
import time
from contextlib import asynccontextmanager, contextmanager
from types import SimpleNamespace

from prometheus_client import CollectorRegistry

from headsmith.v1 import generator_pb2 as pb
from headsmith_generator.engine.metrics import EngineMetrics
from headsmith_generator.generator import Generator
from headsmith_generator.options import GeneratorOptions, Limits, ServerOptions
from headsmith_generator.server.lifecycle import GeneratorServer

HEADSMITH = [sys.executable, "-m", "headsmith_cli"]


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
async def server_of(model, limits=None, **server_options):
    options = GeneratorOptions(device="cpu", limits=limits or Limits())
    async with GeneratorServer(
        options, ServerOptions(port=0, http_port=0, **server_options)
    ) as server:
        await server.load(model)
        yield server


async def eventually(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline, "it never came true"
        await asyncio.sleep(0.005)


@contextmanager
def server_process(*flags, command=HEADSMITH, drain_log=False):
    arguments = [*command, "serve", "generator", "--port=0", "--http-port=0", *map(str, flags)]
    with subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True) as process:
        try:
            events = {}
            while "serving" not in events:
                line = json.loads(process.stderr.readline())
                events[line["event"]] = line
            listening = events["listening"]
            if drain_log:  # A full pipe would stop the server.
                threading.Thread(target=process.stderr.read, daemon=True).start()
            yield SimpleNamespace(process=process, grpc=listening["grpc"], http=listening["http"])
        finally:
            process.kill()


def headsmith(*arguments, **options):
    command = [*HEADSMITH, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=300, **options)
