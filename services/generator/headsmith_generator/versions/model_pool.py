"""Loading and unloading the models that a server holds."""

import asyncio
from collections.abc import Callable
from functools import partial
from weakref import WeakSet

import structlog
from prometheus_client import CollectorRegistry

from headsmith.v1 import generator_pb2 as pb
from headsmith_generator.engine import devices
from headsmith_generator.engine.metrics import EngineMetrics
from headsmith_generator.engine.running_classifier import RunningClassifier
from headsmith_generator.engine.running_model import RunningModel
from headsmith_generator.options import NO_VERIFIER, GeneratorOptions
from headsmith_generator.pipeline import Pipeline
from headsmith_generator.verifiers.base import Verifier
from headsmith_generator.verifiers.choice import DefaultVerifier, OptionalVerifier
from headsmith_generator.verifiers.classifier import ClassifierNli
from headsmith_generator.verifiers.entailment import EntailmentVerifier
from headsmith_generator.verifiers.grader import Grader
from headsmith_generator.verifiers.grader_files import read_grader
from headsmith_generator.verifiers.questions import QuestionNli
from headsmith_generator.writers.base import Writer
from headsmith_generator.writers.local.writer import LocalWriter
from headsmith_generator.writers.pair import WriterPair
from headsmith_shared.errors import HeadsmithError, invalid_setting
from headsmith_shared.freed_memory import return_freed_memory
from headsmith_shared.model_store.locate import LIGHT_VERIFIER
from headsmith_shared.model_store.manifest import manifest_without_download
from headsmith_shared.models.classifier import open_verifier
from headsmith_shared.models.loader import LoadedModel, open_model
from headsmith_shared.precision import check_precision
from headsmith_shared.text.lexicon import language_of
from headsmith_shared.threads import in_daemon_thread

log = structlog.get_logger()

_WARM_UP_ARTICLE = "The city council voted on Monday to reopen the harbour bridge in May. " * 8


class ModelPool:
    """Owns the loaded models: a writer for each version in use, and the pipeline's verifiers.

    Adapters run on their base's engine, which stays loaded for as long as any of them does.
    A verifier shares its engine with a writer of the same model, and outlives that writer.
    """

    def __init__(
        self, options: GeneratorOptions, pipeline: Pipeline, registry: CollectorRegistry
    ) -> None:
        # A mistake in these should not wait for a download.
        check_precision(options.precision, devices.choose_device(options.device))
        devices.limit_threads(options.threads)
        self._options, self._pipeline, self._metrics = options, pipeline, EngineMetrics(registry)
        self._verifiers = pipeline.verifiers
        if not options.verifier and (name := options.default_verifier):
            languages = manifest_without_download(name).languages or ("en",)
            self._verifiers.default = DefaultVerifier(name, self._default_verifier, languages)
        if not options.verifier and (name := options.multilingual_verifier):
            self._verifiers.multilingual = OptionalVerifier(name, self._named_verifier)
        self._verifying: set[str] = set()  # The versions whose engines a verifier runs on.
        self._running: dict[str, RunningModel] = {}  # By version, as are the writers.
        self.writers: dict[str, Writer] = {}
        self._needs: dict[str, set[str]] = {}  # The running models that each writer uses.
        self._watched = WeakSet[RunningModel]()
        self.failed = asyncio.get_running_loop().create_future()  # Gets a dead engine's error.

    async def load_writer(self, load: Callable[[], LoadedModel]) -> Writer:
        """Load a model and warm it up. It gets no calls until the router is given it."""
        models = [await in_daemon_thread(load)]
        if second := models[0].manifest.second_writer:
            models.append(await in_daemon_thread(partial(_open_second_writer, second)))
        try:
            parts = [await self._local_writer(each) for each in models]
            writer = WriterPair(*parts) if second else parts[0]
            await self._warm_up(writer)
        except Exception:
            await self._stop_unused()
            raise
        for each in parts:
            self._watch(each.running)
        self.writers[writer.version] = writer
        self._needs[writer.version] = {each.running.model.version for each in parts}
        return writer

    def loaded(self, version: str) -> LoadedModel | None:
        """A model that is running, to be a writer or the base of another adapter."""
        return self._running[version].model if version in self._running else None

    async def load_verifiers(self, languages: tuple[str, ...]) -> None:
        """Load the verifier that the options name, or else the defaults for these languages."""
        if (named := self._options.verifier) and named != NO_VERIFIER:
            self._verifiers.named = await self._named_verifier(named)
        for code in languages:
            await self._verifiers.for_language(code)

    async def unload_unused(self, is_used: Callable[[Writer], bool]) -> None:
        unused = [version for version, writer in self.writers.items() if not is_used(writer)]
        for version in unused:
            del self.writers[version], self._needs[version]
        if unused:
            await self._stop_unused()
            await asyncio.to_thread(return_freed_memory)

    def close(self) -> None:
        for running in self._running.values():
            running.engine.stop()

    async def _default_verifier(self, name: str) -> Verifier:
        """A stored copy of the grader's model that is running already serves as well."""
        grader = manifest_without_download(name).grader
        for running in self._running.values():
            if grader and running.model.manifest.grader == grader:
                return self._verifier_on(running)
        try:
            return await self._named_verifier(name)
        except HeadsmithError as error:
            if name == LIGHT_VERIFIER or LIGHT_VERIFIER in error.message:
                raise
            advice = f"--verifier {LIGHT_VERIFIER} is lighter, but makes no legal check"
            message = f"cannot load the default verifier: {error.message}. {advice}"
            raise HeadsmithError(error.reason, message) from None

    async def _named_verifier(self, name: str) -> Verifier:
        if isinstance(model := await in_daemon_thread(partial(open_verifier, name)), LoadedModel):
            self._watch(running := await self._start(model))
            return self._verifier_on(running)
        classifier = await in_daemon_thread(lambda: RunningClassifier(model, self._options))
        log.info("verifying", verifier_version=model.version, precision=classifier.precision)
        return EntailmentVerifier(ClassifierNli(classifier))

    def _verifier_on(self, running: RunningModel) -> Verifier:
        self._verifying.add(running.model.version)
        log.info("verifying", verifier_version=running.model.version)
        if grader := running.model.manifest.grader:
            return EntailmentVerifier(Grader(running, read_grader(grader)))
        return EntailmentVerifier(QuestionNli(running))

    async def _local_writer(self, model: LoadedModel) -> LocalWriter:
        running, adapted = await self._start(model.base or model), model if model.base else None
        return await in_daemon_thread(lambda: LocalWriter(running, self._options.limits, adapted))

    async def _start(self, model: LoadedModel) -> RunningModel:
        """A model that is already running, as a verifier or a base, is shared."""
        if model.version not in self._running:
            running = await in_daemon_thread(
                lambda: RunningModel(model, self._options, self._metrics)
            )
            self._running[model.version] = running
        return self._running[model.version]

    async def _stop_unused(self) -> None:
        used = self._verifying.union(*self._needs.values())
        for version in self._running.keys() - used:
            await asyncio.to_thread(self._running.pop(version).engine.stop)

    async def _warm_up(self, writer: Writer) -> None:
        """Pay every first-call cost now, and give the scheduler its first measure of speed."""
        for code in writer.languages[:2]:
            await asyncio.to_thread(language_of, code)
        article = pb.Article(body=_WARM_UP_ARTICLE)
        request = pb.GenerateRequest(article=article, count=1, allow_any_language=True)
        # A pipeline of its own has no verifiers, so this English article loads none.
        await Pipeline(self._pipeline.house, self._pipeline.limits).generate(request, writer)

    def _watch(self, running: RunningModel) -> None:
        """From now on, the server ends if this model's engine dies."""

        def note(ended: asyncio.Future[None]) -> None:
            if (error := ended.exception()) and not self.failed.done():
                self.failed.set_exception(error)

        if running not in self._watched:
            self._watched.add(running)
            asyncio.wrap_future(running.engine.ended).add_done_callback(note)


def _open_second_writer(name: str) -> LoadedModel:
    try:
        model = open_model(name)
    except HeadsmithError as error:
        raise HeadsmithError(error.reason, f"second_writer: {error.message}") from None
    if model.manifest.second_writer:
        raise invalid_setting(f"second_writer: {name} names a second writer too")
    return model
