"""Loading and unloading the models that a server holds."""

import asyncio
from collections.abc import Callable
from functools import partial

import structlog
from prometheus_client import CollectorRegistry

from headsmith.v1 import generator_pb2 as pb
from headsmith_generator.analysis.language import language_of
from headsmith_generator.engine import devices, memory
from headsmith_generator.engine.metrics import EngineMetrics
from headsmith_generator.engine.precision import check_precision
from headsmith_generator.engine.running_model import RunningModel
from headsmith_generator.options import NO_VERIFIER, NOT_ENGLISH, GeneratorOptions
from headsmith_generator.pipeline import Pipeline
from headsmith_generator.verifiers.entailment import EntailmentVerifier
from headsmith_generator.writers.base import Writer
from headsmith_generator.writers.local.writer import LocalWriter
from headsmith_shared.errors import HeadsmithError
from headsmith_shared.models.loader import LoadedModel, open_model
from headsmith_shared.threads import in_daemon_thread

log = structlog.get_logger()

_WARM_UP_ARTICLE = "The city council voted on Monday to reopen the harbour bridge in May. " * 8


class ModelPool:
    """Owns the loaded models: a writer for each version in use, and the pipeline's verifier.

    Unless the options name a verifier, the first model that can verify becomes it. That model
    then stays loaded, so that it goes on verifying after a retrain has replaced it as writer.
    """

    def __init__(
        self, options: GeneratorOptions, pipeline: Pipeline, registry: CollectorRegistry
    ) -> None:
        # A mistake in these should not wait for a download.
        check_precision(options.precision, devices.choose_device(options.device))
        devices.limit_threads(options.threads)
        self._options, self._pipeline, self._metrics = options, pipeline, EngineMetrics(registry)
        self._running: dict[str, RunningModel] = {}  # By version, as are the writers.
        self.writers: dict[str, Writer] = {}
        self.failed = asyncio.get_running_loop().create_future()  # Gets a dead engine's error.

    async def load_writer(self, load: Callable[[], LoadedModel]) -> Writer:
        """Load a model and warm it up. It gets no calls until the router is given it."""
        running = await self._start(load)
        try:
            writer = await in_daemon_thread(lambda: LocalWriter(running, self._options.limits))
            await self._warm_up(writer)
        except Exception:
            await self._stop(running.model.version)
            raise
        self._watch(running)
        self.writers[writer.version] = writer
        needs_verifier = not (self._pipeline.entailment or self._options.verifier)
        if needs_verifier and running.model.manifest.is_verifier:
            self.verify_with(writer.version)
        return writer

    async def ensure_verifier(self, languages: tuple[str, ...]) -> None:
        """Load the verifier that the options name, or else try the fallback for these languages."""
        named, fallback = self._options.verifier, self._options.fallback_verifier
        if self._pipeline.entailment or named == NO_VERIFIER:
            return
        if named:
            await self.load_verifier(partial(open_model, named))
        elif fallback and languages and "en" not in languages:
            self._pipeline.no_verifier = NOT_ENGLISH
        elif fallback:
            try:
                await self.load_verifier(partial(open_model, fallback))
            except HeadsmithError as error:  # An offline server with its own model must still work.
                log.warning("serving without a verifier", cause=error.message)
                self._pipeline.no_verifier = f"the verifier {fallback} could not be loaded"

    async def load_verifier(self, load: Callable[[], LoadedModel]) -> None:
        self._watch(running := await self._start(load))
        self.verify_with(running.model.version)

    def verify_with(self, version: str) -> None:
        self._pipeline.entailment = EntailmentVerifier(self._running[version])
        log.info("verifying", verifier_version=version)

    async def unload_unused(self, is_used: Callable[[Writer], bool]) -> None:
        unused = [version for version, writer in self.writers.items() if not is_used(writer)]
        for version in unused:
            del self.writers[version]
            await self._stop(version)
        if unused:
            memory.return_freed_memory()

    def close(self) -> None:
        for running in self._running.values():
            running.engine.stop()

    async def _start(self, load: Callable[[], LoadedModel]) -> RunningModel:
        """The verifier's model is shared, and not run twice, if it is wanted as a writer too."""
        model = await in_daemon_thread(load)
        if model.version not in self._running:
            running = await in_daemon_thread(
                lambda: RunningModel(model, self._options, self._metrics)
            )
            self._running[model.version] = running
        return self._running[model.version]

    async def _stop(self, version: str) -> None:
        """Stop a model's engine, unless the verifier runs on it."""
        if not ((verifier := self._pipeline.entailment) and verifier.version == version):
            await asyncio.to_thread(self._running.pop(version).engine.stop)

    async def _warm_up(self, writer: Writer) -> None:
        """Pay every first-call cost now, and give the scheduler its first measure of speed."""
        for code in writer.languages[:2]:
            await asyncio.to_thread(language_of, code)
        article = pb.Article(body=_WARM_UP_ARTICLE)
        request = pb.GenerateRequest(article=article, count=1, allow_any_language=True)
        await self._pipeline.generate(request, writer)

    def _watch(self, running: RunningModel) -> None:
        """From now on, the server ends if this model's engine dies."""

        def note(ended: asyncio.Future[None]) -> None:
            if (error := ended.exception()) and not self.failed.done():
                self.failed.set_exception(error)

        asyncio.wrap_future(running.engine.ended).add_done_callback(note)
