"""The generator's RPCs, each of which routes its request to a writer and runs the pipeline."""

import asyncio
import threading
from collections.abc import Coroutine
from contextlib import AsyncExitStack
from functools import partial
from typing import TYPE_CHECKING

import structlog
from joblib import cpu_count
from prometheus_client import CollectorRegistry

from headsmith.v1 import generator_pb2 as pb
from headsmith.v1.events_pb2 import Trial
from headsmith_generator.delivery.destination import Destination
from headsmith_generator.engine.memory import share_one_heap
from headsmith_generator.options import GeneratorOptions
from headsmith_generator.pipeline import Pipeline
from headsmith_generator.preparation import require_text
from headsmith_generator.publisher import Publisher
from headsmith_generator.read_ahead import ReadAheadQueue
from headsmith_generator.style.house import read_house_style
from headsmith_generator.style_watcher import StyleWatcher
from headsmith_generator.text_threads import set_request_size
from headsmith_generator.validation import check_size, validate_check
from headsmith_generator.versions.model_pool import ModelPool
from headsmith_generator.versions.router import Route, VersionRouter
from headsmith_generator.workers.pool import WorkerPool
from headsmith_generator.writers.base import Writer
from headsmith_shared.errors import invalid_setting
from headsmith_shared.model_store.folder import MANIFEST
from headsmith_shared.models.loader import LoadedModel, open_model
from headsmith_shared.rpc.calls import Call, Method
from headsmith_shared.rpc.http_port import HttpPort
from headsmith_shared.rpc.service import Service
from headsmith_shared.text.article import MAX_LABEL_CHARACTERS

if TYPE_CHECKING:
    from headsmith_generator.versions.store_watcher import StoreWatcher

log = structlog.get_logger()

_SUGGEST = ("suggest",)
_MOST_WORKERS = 4  # By default. More would wait for the server's own process.


class GeneratorService(Service):
    """Serves Generate, Check, ReadAhead and GetModel, over gRPC and HTTP."""

    name = "generator"
    descriptor = pb.DESCRIPTOR.services_by_name["GeneratorService"]
    router: VersionRouter
    _workers: WorkerPool
    _ahead: ReadAheadQueue

    def __init__(
        self,
        options: GeneratorOptions,
        events: Destination | None = None,
        model: LoadedModel | None = None,
        *,
        reloads_style: bool = False,
    ) -> None:
        """`model` is served in place of the one that the options name.

        `reloads_style` is for a server. A job, such as an evaluation, keeps one style throughout.
        """
        share_one_heap()  # Before the server starts any threads.
        self._options, self._events, self._model = options, events, model
        self._pipeline = Pipeline(read_house_style(options.style), options.limits)
        # A pipe, as from the shell's <(…), can be read only once.
        self._reloads_style = reloads_style and bool(options.style and options.style.is_file())
        self._style_watcher: StyleWatcher | None = None
        self._publisher: Publisher | None = None
        self._failures: list[asyncio.Future[None]] = []
        self.max_message_bytes = options.limits.max_message_bytes
        self.methods = {
            "Generate": Method(self, "Generate", pb.GenerateRequest, self._generate, _SUGGEST),
            "Check": Method(self, "Check", pb.CheckRequest, self._check, _SUGGEST),
            "ReadAhead": Method(self, "ReadAhead", pb.ReadAheadRequest, self._read_ahead, _SUGGEST),
            "GetModel": Method(self, "GetModel", pb.GetModelRequest, self._get_model, _SUGGEST),
        }

    def add_routes(self, http: HttpPort) -> None:
        http.expose("POST", "/v1/generate", self.methods["Generate"])
        http.expose("POST", "/v1/check", self.methods["Check"])
        http.expose("POST", "/v1/read-ahead", self.methods["ReadAhead"])
        http.expose("GET", "/v1/model", self.methods["GetModel"])

    async def start(self, registry: CollectorRegistry, on_close: AsyncExitStack) -> None:
        self.router = VersionRouter(registry)
        pool = ModelPool(self._options, self._pipeline, registry)
        on_close.callback(pool.close)
        self._failures.append(pool.failed)
        watcher = None
        if self._options.store and not self._options.writer_url:
            from headsmith_generator.versions.store_watcher import StoreWatcher  # It needs pyarrow.

            watcher = StoreWatcher(self._options, pool, self.router, registry)
        await self._load_models(pool, watcher, on_close)
        self._workers = WorkerPool(self._pipeline, self.router.current.languages, registry)
        on_close.push_async_callback(self._workers.close)
        await self._workers.start(self._worker_count())
        self._failures += self._workers.failures
        self._ahead = ReadAheadQueue(self._read, registry)
        self._keep_running(self._ahead.run(), on_close)
        if watcher:
            await watcher.catch_up()
            self._keep_running(watcher.watch(), on_close)
        if self._reloads_style and self._options.style:
            self._style_watcher = StyleWatcher(self._options.style, self._pipeline, registry)
            self._keep_running(self._style_watcher.watch(self._options.follow_seconds), on_close)
        if self._events:
            self._publisher = await asyncio.to_thread(Publisher, self._events, registry)
            on_close.push_async_callback(asyncio.to_thread, self._publisher.close)
        log.info(
            "serving", model_version=self.router.current.version, **self.router.current.details
        )

    def _keep_running(self, work: Coroutine[None, None, None], on_close: AsyncExitStack) -> None:
        task = asyncio.create_task(work)
        self._failures.append(task)
        on_close.callback(task.cancel)

    async def _load_models(
        self, pool: ModelPool, watcher: "StoreWatcher | None", on_close: AsyncExitStack
    ) -> None:
        options = self._options
        writer: Writer | None
        if options.writer_url:
            from headsmith_generator.writers.remote.writer import RemoteWriter

            writer = remote = RemoteWriter(options)
            on_close.push_async_callback(remote.close)
        elif not (writer := await watcher.first_writer() if watcher else None):
            log.info("loading", model=options.model)
            writer = await pool.load_writer(
                lambda: self._model or open_model(options.model, options.prompt)
            )
        self.router.switch({"": Route(writer)})
        languages = writer.languages or ("en",)
        for name in options.extra_models:
            log.info("loading", model=name)
            extra = await pool.load_writer(partial(_open_extra, name))
            self.router.extras += (extra,)
            languages += extra.languages
        await pool.load_verifiers(languages)

    def _worker_count(self) -> int:
        if self._options.workers is not None:
            return self._options.workers
        # On a CPU, the models take nearly all of a request's time.
        is_on_gpu = self.router.current.details.get("device", "").startswith("cuda")
        return min(cpu_count() - 1, _MOST_WORKERS) if is_on_gpu else 0

    async def failure(self) -> None:
        done, _ = await asyncio.wait(self._failures, return_when=asyncio.FIRST_COMPLETED)
        done.pop().result()

    async def _generate(self, request: pb.GenerateRequest, call: Call) -> pb.GenerateResponse:
        _log_article(request.article, call)
        request.article.brand = call.grant.brand_for(request.article.brand)
        house = self._pipeline.house  # The whole call has this one, even if another is loaded.
        # An evaluation needs the same model for all of its articles.
        router, allow_canary, trial = self.router, request.purpose != pb.PURPOSE_EVALUATION, None
        current, canary, _ = router.route_of(request.article.brand)
        if allow_canary and canary:
            trial = Trial(current=current.version, candidate=canary.version)
        with self._ahead.paused(), router.route(request.article, allow_canary=allow_canary) as main:
            writer = await self._pipeline.choose_writer(request, (main, *router.extras))
            self._pipeline.validate(request, writer)
            self._admit(request.ByteSize(), writer, call.deadline)
            generation = await self._workers.generate(request, house, writer, call.deadline)
        if self._publisher:
            sentence_slots = house.sentence_slots(request.article.brand)
            await self._publisher.publish(
                request, generation, trial if writer is main else None, sentence_slots
            )
        response = generation.response
        call.logged["generation_id"] = response.generation_id
        call.logged["suggestions"] = len(response.suggestions)
        return response

    async def _check(self, request: pb.CheckRequest, call: Call) -> pb.CheckResponse:
        _log_article(request.article, call)
        request.article.brand = call.grant.brand_for(request.article.brand)
        with self._ahead.paused(), self.router.route(request.article) as main:
            writer = await self._pipeline.choose_writer(request, (main, *self.router.extras))
            if not request.skip_scores:
                validate_check(request, self._options.limits)
                self._admit(request.ByteSize(), writer, call.deadline)
            return await self._pipeline.check(request, writer, call.deadline)

    def _admit(self, size: int, writer: Writer, deadline: float) -> None:
        """Refuse a request at once, unless there is time to write for it and to verify that."""
        set_request_size(size)
        on_their_way = self._pipeline.preparing + self._workers.preparing(size)
        verifying = self._pipeline.verifiers.require_capacity(deadline)
        writer.require_capacity(deadline - verifying, on_their_way)

    async def _read_ahead(self, request: pb.ReadAheadRequest, call: Call) -> pb.ReadAheadResponse:
        request.article.brand = call.grant.brand_for(request.article.brand)
        check_size(request.article, self._options.limits)
        require_text(request.article.lead, request.article.body)
        self._ahead.add(request.article)
        return pb.ReadAheadResponse()

    async def _read(self, article: pb.Article, idle: threading.Event) -> None:
        with self.router.route(article) as main:
            request = pb.GenerateRequest(article=article)
            writer = await self._pipeline.choose_writer(request, (main, *self.router.extras))
            await self._pipeline.read_ahead(article, writer, idle)

    async def _get_model(self, _request: pb.GetModelRequest, call: Call) -> pb.GetModelResponse:
        current, canary, share = self.router.route_of("")
        about = self._pipeline.describe(current)
        if canary:
            about.candidate_version, about.candidate_share = canary.version, share
        for key, route in self.router.routes.items():
            if key and call.grant.covers(key):
                about.brand_versions[key] = route.current.version
        about.extra_models.extend(map(self._pipeline.describe, self.router.extras))
        for each in (about, *about.extra_models):
            known = (*about.brand_versions, *each.brands, *self._pipeline.house.brands)
            each.brands[:] = call.grant.listed_brands(known)
        if self._style_watcher and self._style_watcher.fault:
            about.style_error = self._style_watcher.fault
            if call.grant.brands:  # The cause may name another brand.
                about.style_error = "the style file cannot be used: the server's log says why"
        return about


def _open_extra(name: str) -> LoadedModel:
    if not (model := open_model(name)).languages:
        advice = f'List them in its {MANIFEST}, as in "languages": ["fi"]'
        raise invalid_setting(f"--extra-model {name} declares no languages. {advice}")
    return model


def _log_article(article: pb.Article, call: Call) -> None:
    call.logged["article_id"] = article.id[:MAX_LABEL_CHARACTERS]
    call.logged["brand"] = article.brand[:MAX_LABEL_CHARACTERS]
