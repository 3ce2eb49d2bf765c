"""The evaluator as a gRPC and HTTP service."""

import asyncio
import threading
from collections.abc import Callable
from contextlib import AsyncExitStack
from typing import Any

import structlog
from google.protobuf.message import Message
from prometheus_client import CollectorRegistry

from headsmith.v1 import evaluator_pb2 as pb
from headsmith_evaluator.access import SCOPES, call_as
from headsmith_evaluator.evaluator import Evaluator
from headsmith_evaluator.health import DatabaseHealth
from headsmith_evaluator.ingest.consumer import Consumer
from headsmith_evaluator.options import EvaluatorOptions
from headsmith_evaluator.retraining.runs import RunMetrics
from headsmith_evaluator.store.sign_outs import SignOuts
from headsmith_evaluator.summariser import Summariser
from headsmith_evaluator.web import api, desk
from headsmith_evaluator.web.pages import Pages
from headsmith_evaluator.web.sessions import Sessions
from headsmith_shared.model_store.store import ModelStore
from headsmith_shared.rpc.calls import Call, Method
from headsmith_shared.rpc.http_port import HttpPort
from headsmith_shared.rpc.service import Service
from headsmith_shared.storage.home import home
from headsmith_shared.threads import in_daemon_thread

log = structlog.get_logger()

_STOP_SECONDS = 15


class EvaluatorService(Service):
    """Serves the evaluator's RPCs and pages, and runs its Kafka consumer and its summariser."""

    name = "evaluator"
    descriptor = pb.DESCRIPTOR.services_by_name["EvaluatorService"]
    max_message_bytes = 16 * 1024 * 1024

    def __init__(self, options: EvaluatorOptions, generator: desk.Generator | None = None) -> None:
        """Open the database. Without a `generator`, the desk page explains how to add one."""
        self.evaluator = Evaluator(options)
        self._options, self.generator = options, generator
        self._store = ModelStore(options.store or str(home() / "store"))
        self._sign_outs = SignOuts(self.evaluator.database)
        self._stop = threading.Event()
        self._workers: list[asyncio.Task[None]] = []
        self.methods = {
            name: Method(self, name, getattr(pb, each.input_type.name), self._call, SCOPES[name])
            for name, each in self.descriptor.methods_by_name.items()
        }

    @property
    def healthy(self) -> bool:
        return self.started and self._health.is_up

    def add_routes(self, http: HttpPort) -> None:
        api.add_routes(http, self.methods)
        sessions = Sessions(http.calls.tokens, self._sign_outs)
        http.token_of_session = sessions.token_of
        Pages(http, sessions, self.evaluator, self._store, self.generator is not None).add_routes()
        if self.generator:
            desk.add_routes(http, self, self.generator, self.evaluator.database)

    async def start(self, registry: CollectorRegistry, on_close: AsyncExitStack) -> None:
        options, evaluator = self._options, self.evaluator
        on_close.push_async_callback(self._close)
        summariser = Summariser(evaluator, options.text_retention_days, registry)
        evaluator.on_recorded = summariser.count_batch
        self._in_background(summariser.run)
        self._health = DatabaseHealth(evaluator.database, registry)
        self._in_background(self._health.run)
        self._in_background(self._sign_outs.run)
        self._in_background(RunMetrics(self._store, registry).run)
        if options.kafka:
            self._in_background(
                Consumer(options.kafka, options.group, evaluator.store, registry).run
            )
        brokers = options.kafka and options.kafka.brokers
        log.info("evaluating", database=evaluator.database.name, kafka=brokers)

    async def failure(self) -> None:
        await asyncio.shield(asyncio.gather(*self._workers))

    def _in_background(self, run: Callable[[threading.Event], None]) -> None:
        self._workers.append(asyncio.create_task(in_daemon_thread(lambda: run(self._stop))))

    async def _call(self, request: Message, call: Call) -> Any:
        return await asyncio.to_thread(call_as, call.grant, self.evaluator, request)

    async def _close(self) -> None:
        self._stop.set()
        if self._workers:
            await asyncio.wait(self._workers, timeout=_STOP_SECONDS)
        self.evaluator.close()
