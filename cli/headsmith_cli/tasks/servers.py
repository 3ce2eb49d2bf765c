"""Builds the services for `serve` and `up`, and runs them in a server."""

import asyncio
import gc
import os
import socket
import sys
import uuid
from pathlib import Path

from headsmith_generator.delivery.destination import Destination
from headsmith_generator.options import GeneratorOptions, PublishOptions
from headsmith_shared.events.kafka import KafkaOptions
from headsmith_shared.events.outbox import SinkIdentity
from headsmith_shared.events.sinks import EvaluatorSink, KafkaSink, Sink
from headsmith_shared.logs import configure_logs
from headsmith_shared.rpc.channel import Connection
from headsmith_shared.rpc.evaluator_client import EvaluatorClient
from headsmith_shared.rpc.grants import Grant, parse_token_line
from headsmith_shared.rpc.options import ServerOptions
from headsmith_shared.rpc.server import Server
from headsmith_shared.rpc.service import Service
from headsmith_shared.storage.home import home

# A short call gives up the interpreter lock hundreds of times. By default, a busy thread would keep
# it for 5 ms each time.
SWITCH_SECONDS = 0.0002


def peer(
    name: str, address: str | None, token: str | None, tls_ca: Path | None, server: ServerOptions
) -> Connection | None:
    """Describe the way to the other service.

    By default it is sent the first of this server's tokens that has no limits, or else the first.
    """
    own = sorted(map(parse_token_line, server.tokens), key=lambda each: each[1] != Grant())
    token = token or (own[0][0] if own else None)
    return Connection(name, address, token, False, tls_ca, timeout=60) if address else None


def to_kafka(kafka: KafkaOptions, publish: PublishOptions) -> Destination:
    brokers = ",".join(sorted(each.strip() for each in kafka.brokers.split(",")))
    return Destination(KafkaSink(kafka), publish, SinkIdentity(f"kafka {kafka.topic} {brokers}"))


def to_evaluator(evaluator: Connection, publish: PublishOptions, own_port: int) -> Destination:
    # Port 0 is any free one, so it tells no generator from another.
    place = f"{socket.gethostname()}:{own_port or uuid.uuid4()}"
    identity = SinkIdentity(f"evaluator {evaluator.address}", evaluator.token or "", place)
    return Destination(EvaluatorSink(EvaluatorClient(evaluator).call), publish, identity)


def to_own_evaluator(sink: Sink, database: str, publish: PublishOptions) -> Destination:
    """`database` is a URL without its password, or a file, which may move with HEADSMITH_HOME."""
    if "://" not in database:
        path = Path(database).resolve()
        if path.is_relative_to(home().resolve()):
            path = path.relative_to(home().resolve())
        database = str(path)
    return Destination(sink, publish, SinkIdentity(f"database {database}"))


def generator(options: GeneratorOptions, events: Destination | None) -> Service:
    if not sys.stderr.isatty():  # A progress bar would break up the log's lines.
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")

    # This imports torch, which an evaluator-only install lacks.
    from headsmith_generator.service import GeneratorService

    return GeneratorService(options, events, reloads_style=True)


def run(options: ServerOptions, log_level: str, *services: Service) -> None:
    sys.setswitchinterval(SWITCH_SECONDS)
    gc.freeze()  # Otherwise each full collection pauses all calls to go through torch's objects.

    async def serve() -> None:
        async with Server(options, *services) as server:
            await server.run_until_signalled(lambda: announce(server))

    def announce(server: Server) -> None:
        if services[0].name == "evaluator":  # On stdout, since stderr is the log.
            site = f"{'https' if options.tls_cert else 'http'}://{server.http_address}"
            print(f"Desk: {site}/desk\nDashboard: {site}/\ngRPC: {server.address}", flush=True)

    configure_logs(log_level)
    asyncio.run(serve())
