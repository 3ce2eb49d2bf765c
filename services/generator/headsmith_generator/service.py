"""The generator as a service of a server."""

import asyncio
from contextlib import AsyncExitStack

import structlog
from prometheus_client import CollectorRegistry

from headsmith.v1 import generator_pb2 as pb
from headsmith_generator.engine.metrics import EngineMetrics
from headsmith_generator.generator import Generator
from headsmith_generator.options import GeneratorOptions
from headsmith_generator.publishing import Destination, Publisher
from headsmith_shared.blocking import in_abandonable_thread
from headsmith_shared.models.loading import LoadedModel
from headsmith_shared.serving.http_port import HttpPort
from headsmith_shared.serving.service import Call, Method, Service
from headsmith_shared.text.article import MAX_LABEL_CHARACTERS

log = structlog.get_logger()


class GeneratorService(Service):
    name = "generator"
    descriptor = pb.DESCRIPTOR.services_by_name["GeneratorService"]
    generator: Generator

    def __init__(
        self,
        options: GeneratorOptions,
        events: Destination | None = None,
        model: LoadedModel | None = None,
    ) -> None:
        self._options, self._events, self._model = options, events, model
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
        log.info("loading", model=self._options.model)
        metrics = EngineMetrics(registry)
        self.generator = generator = await in_abandonable_thread(
            lambda: Generator(self._options, metrics, self._model)
        )
        on_close.callback(generator.close)
        await generator.warm_up()
        if self._events:  # Only now, so that the warm-up is no event.
            publisher = Publisher(self._events, registry)
            on_close.push_async_callback(asyncio.to_thread, publisher.close)
            generator.on_generation = publisher.publish
        about = generator.describe()
        log.info(
            "serving",
            model_version=about.model_version,
            device=about.device,
            precision=about.precision,
            token_budget=generator.writer.capacity.token_budget,
            batch_size=generator.writer.capacity.slots,
        )

    async def failure(self) -> None:
        await asyncio.gather(*(asyncio.wrap_future(each.ended) for each in self.generator.engines))

    async def _generate(self, request: pb.GenerateRequest, call: Call) -> pb.GenerateResponse:
        _note(request.article, call)
        response = await self.generator.generate(request, call.deadline)
        call.logged["generation_id"] = response.generation_id
        call.logged["suggestions"] = len(response.suggestions)
        return response

    async def _check(self, request: pb.CheckRequest, call: Call) -> pb.CheckResponse:
        _note(request.article, call)
        return await self.generator.check(request, call.deadline)

    async def _get_model(self, _request: pb.GetModelRequest, _call: Call) -> pb.GetModelResponse:
        return self.generator.describe()


def _note(article: pb.Article, call: Call) -> None:
    call.logged["article_id"] = article.id[:MAX_LABEL_CHARACTERS]
    call.logged["brand"] = article.brand[:MAX_LABEL_CHARACTERS]
