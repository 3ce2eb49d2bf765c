"""The generator as a service of a server."""

import asyncio
from contextlib import AsyncExitStack

import structlog
from prometheus_client import CollectorRegistry

from headsmith.v1 import generator_pb2 as pb
from headsmith.v1.events_pb2 import Trial
from headsmith_generator.engine.metrics import EngineMetrics
from headsmith_generator.following import Follower, bring_up
from headsmith_generator.generator import Generator
from headsmith_generator.lineup import Lineup
from headsmith_generator.options import GeneratorOptions
from headsmith_generator.publishing import Destination, Publisher
from headsmith_shared.models.loader import LoadedModel
from headsmith_shared.rpc.calls import Call, Method
from headsmith_shared.rpc.http_port import HttpPort
from headsmith_shared.rpc.service import Service
from headsmith_shared.text.article import MAX_LABEL_CHARACTERS

log = structlog.get_logger()


class GeneratorService(Service):
    name = "generator"
    descriptor = pb.DESCRIPTOR.services_by_name["GeneratorService"]
    lineup: Lineup

    def __init__(
        self,
        options: GeneratorOptions,
        events: Destination | None = None,
        model: LoadedModel | None = None,
    ) -> None:
        self._options, self._events, self._model = options, events, model
        self._publisher: Publisher | None = None
        self._following: list[asyncio.Task[None]] = []
        self.max_message_bytes = options.limits.max_message_bytes
        self.methods = {
            "Generate": Method(self, "Generate", pb.GenerateRequest, self._generate),
            "Check": Method(self, "Check", pb.CheckRequest, self._check),
            "GetModel": Method(self, "GetModel", pb.GetModelRequest, self._get_model),
        }

    def add_routes(self, http: HttpPort) -> None:
        http.expose("POST", "/v1/generate", self.methods["Generate"])
        http.expose("POST", "/v1/check", self.methods["Check"])

    async def start(self, registry: CollectorRegistry, on_close: AsyncExitStack) -> None:
        options, metrics, follower = self._options, EngineMetrics(registry), None
        self.lineup = lineup = Lineup(registry)
        on_close.callback(lineup.close)
        if options.store:
            follower = Follower(options, lineup, metrics, registry)
        if not (first := await follower.first_model() if follower else None):
            log.info("loading", model=options.model)
            first = await bring_up(lineup, lambda: Generator(options, metrics, self._model))
        lineup.switch(first)
        if follower:
            await follower.catch_up()
            self._following = [asyncio.create_task(follower.follow())]
            on_close.callback(self._following[0].cancel)
        if self._events:
            self._publisher = Publisher(self._events, registry)
            on_close.push_async_callback(asyncio.to_thread, self._publisher.close)
        writer = lineup.current.writer
        log.info(
            "serving",
            model_version=writer.model.version,
            device=str(writer.model.network.device),
            precision=writer.precision,
            token_budget=writer.capacity.token_budget,
            batch_size=writer.capacity.slots,
        )

    async def failure(self) -> None:
        ends = [self.lineup.failed, *self._following]
        done, _ = await asyncio.wait(ends, return_when=asyncio.FIRST_COMPLETED)
        done.pop().result()

    async def _generate(self, request: pb.GenerateRequest, call: Call) -> pb.GenerateResponse:
        _note(request.article, call)
        # Measurements need one model throughout.
        lineup, may_try, trial = self.lineup, request.purpose != pb.PURPOSE_EVALUATION, None
        if may_try and lineup.candidate:
            trial = Trial(current=lineup.current.version, candidate=lineup.candidate.version)

        def publish(response: pb.GenerateResponse, text: str) -> None:
            if self._publisher:
                self._publisher.publish(request, response, text, trial)

        with lineup.answering(request.article, may_try=may_try) as generator:
            response = await generator.generate(request, call.deadline, publish)
        call.logged["generation_id"] = response.generation_id
        call.logged["suggestions"] = len(response.suggestions)
        return response

    async def _check(self, request: pb.CheckRequest, call: Call) -> pb.CheckResponse:
        _note(request.article, call)
        with self.lineup.answering(request.article) as generator:
            return await generator.check(request, call.deadline)

    async def _get_model(self, _request: pb.GetModelRequest, _call: Call) -> pb.GetModelResponse:
        about = self.lineup.current.describe()
        if candidate := self.lineup.candidate:
            about.candidate_version, about.candidate_share = candidate.version, self.lineup.share
        return about


def _note(article: pb.Article, call: Call) -> None:
    call.logged["article_id"] = article.id[:MAX_LABEL_CHARACTERS]
    call.logged["brand"] = article.brand[:MAX_LABEL_CHARACTERS]
