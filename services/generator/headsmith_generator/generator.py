"""The generator for one model, free of any transport: a request in, a response out."""

import asyncio
import math
import uuid
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from pydantic import ValidationError

from headsmith.v1 import generator_pb2 as pb
from headsmith_generator import requests, suggestions
from headsmith_generator.engine import devices
from headsmith_generator.engine.job import Job
from headsmith_generator.engine.loop import Engine
from headsmith_generator.engine.metrics import EngineMetrics
from headsmith_generator.engine.scheduler import Capacity
from headsmith_generator.options import GeneratorOptions
from headsmith_generator.rules.copying import Copyable
from headsmith_generator.rules.dictation import Dictation
from headsmith_generator.rules.headline import HeadlineRules
from headsmith_generator.rules.legibility import Legibility
from headsmith_shared.decoding.settings import PAPER, SearchSettings
from headsmith_shared.errors import HeadsmithError, Reason, first_problem, invalid_setting
from headsmith_shared.model_store.folder import MANIFEST, unusable
from headsmith_shared.models.loading import LoadedModel, load_model
from headsmith_shared.models.prompt import Prompt
from headsmith_shared.text.language import foreign_language

_WARM_UP_ARTICLE = "The city council voted on Monday to reopen the harbour bridge in May. " * 8

T = TypeVar("T")


class Generator:
    def __init__(
        self, options: GeneratorOptions, metrics: EngineMetrics, model: LoadedModel | None = None
    ) -> None:
        """Load the model, unless it is given, and start the engine. This blocks for seconds."""
        device = devices.choose_device(options.device)
        precision = devices.parse_precision(options.precision)
        devices.limit_threads(options.threads)
        self._model = model or load_model(options.model, options.prompt)
        self._limits = limits = options.limits
        self._defaults = self._default_settings()

        network = self._model.network
        self._precision = devices.place(network, device, precision)
        self._legibility = Legibility(self._model.vocabulary, network)
        self.token_budget = options.token_budget or devices.default_token_budget(network)
        usual = network.prompt_room(self._defaults.max_tokens) + self._defaults.max_rows
        if self.token_budget < usual:
            message = (
                f"a token budget of {self.token_budget} is too small: a long article needs {usual}"
            )
            raise invalid_setting(message)
        capacity = Capacity(self.token_budget, limits.max_queue, limits.max_wait_seconds)
        self.engine = Engine(network, capacity, metrics)
        self._preparers = ThreadPoolExecutor(max_workers=2, thread_name_prefix="prepare")
        self._preparing = 0
        # It is also given the article's cleaned text.
        self.on_generation: Callable[[pb.GenerateRequest, pb.GenerateResponse, str], None]
        self.on_generation = lambda *_: None

    async def warm_up(self) -> None:
        """Pay every first-call cost now, and give the scheduler its first idea of our speed."""
        article = pb.Article(body=_WARM_UP_ARTICLE)
        await asyncio.to_thread(foreign_language, article.body, self._model.languages)
        await self.generate(pb.GenerateRequest(article=article, count=1, allow_any_language=True))

    async def generate(
        self, request: pb.GenerateRequest, deadline: float = math.inf
    ) -> pb.GenerateResponse:
        """`deadline` is on the clock of `time.monotonic`."""
        count = requests.wanted_count(request, self._limits)
        settings = requests.search_settings(request.decoding, count, self._defaults, self._limits)
        requests.check_size(request.article, self._limits)
        text, prompt, job = await self._in_turn(
            lambda: self._prepare_search(request, settings, deadline), deadline
        )
        outcome = await asyncio.wrap_future(self.engine.submit(job))

        response = pb.GenerateResponse(
            generation_id=str(uuid.uuid4()),
            model_version=self._model.version,
            article_id=request.article.id,
            truncated=prompt.truncated,
        )
        vocabulary = self._model.vocabulary
        if request.decoding.raw:
            response.prompt_ids.extend(prompt.tokens)
            response.suggestions.extend(suggestions.raw_suggestions(outcome, vocabulary))
        else:
            chosen = suggestions.distinct_suggestions(outcome, count, vocabulary, prompt.article)
            response.suggestions.extend(chosen)
            response.shortfall = suggestions.explain_shortfall(
                outcome, len(chosen), count, settings
            )
        self.on_generation(request, response, text)
        return response

    async def check(self, request: pb.CheckRequest, deadline: float = math.inf) -> pb.CheckResponse:
        headline = requests.given_headline(request)
        requests.check_size(request.article, self._limits)
        response = pb.CheckResponse(
            model_version=self._model.version, article_id=request.article.id
        )
        prepared = await self._in_turn(
            lambda: self._prepare_dictation(request, headline, deadline), deadline
        )
        if isinstance(prepared, str):
            response.unscored = prepared
            return response
        prompt, job = prepared
        [written] = (await asyncio.wrap_future(self.engine.submit(job))).results
        response.truncated = prompt.truncated
        response.log_probability = written.log_probability
        response.mean_log_probability = written.mean_log_probability
        response.entropy = written.mean_entropy
        return response

    def describe(self) -> pb.GetModelResponse:
        model, limits = self._model, self._limits
        return pb.GetModelResponse(
            model_version=model.version,
            family=model.family,
            parameters=model.parameters,
            languages=model.languages,
            window_tokens=model.network.window,
            device=str(model.network.device),
            precision=str(self._precision).removeprefix("torch."),
            default_decoding=pb.Decoding(**self._defaults.model_dump()),
            limits=pb.Limits(
                max_article_bytes=limits.max_article_bytes,
                max_count=limits.max_count,
                max_beams=limits.max_beams,
                max_headline_tokens=limits.max_headline_tokens,
            ),
        )

    def close(self) -> None:
        self._preparers.shutdown(cancel_futures=True)
        self.engine.stop()

    async def _in_turn(self, prepare: Callable[[], T], deadline: float) -> T:
        # Requests that are still being cleaned count as waiting, which bounds their number too.
        self.engine.require_room(deadline, also_waiting=self._preparing)
        self._preparing += 1
        try:
            return await asyncio.get_running_loop().run_in_executor(self._preparers, prepare)
        finally:
            self._preparing -= 1

    def _prepare_search(
        self, request: pb.GenerateRequest, settings: SearchSettings, deadline: float
    ) -> tuple[str, Prompt, Job]:
        model = self._model
        text = requests.article_text(request.article)
        if fault := requests.language_fault(text, model.languages, request.allow_any_language):
            raise HeadsmithError(Reason.UNSUPPORTED_LANGUAGE, fault)
        room = model.network.prompt_room(settings.max_tokens)
        prompt = model.prompts.build(text, room, request.article.brand)
        if request.decoding.raw:
            ends = (model.network.end_token,)
            return text, prompt, Job(prompt.tokens, settings, ends, None, deadline)
        copyable = Copyable(prompt.article.text)
        rules = HeadlineRules(self._legibility, copyable, settings.repeat_penalty)
        job = Job(prompt.tokens, settings, self._legibility.end_tokens, rules, deadline)
        return text, prompt, job

    def _prepare_dictation(
        self, request: pb.CheckRequest, headline: str, deadline: float
    ) -> tuple[Prompt, Job] | str:
        """A search that can only write this headline, or why the model cannot write it."""
        model = self._model
        text = requests.article_text(request.article)
        if fault := requests.language_fault(text, model.languages, request.allow_any_language):
            return fault
        tokens = model.prompts.headline(headline)
        length = len(tokens) + 1
        limit = min(self._limits.max_headline_tokens, model.network.window // 2)
        if length > limit:
            return f"the headline has {length} tokens, and the model writes at most {limit}"
        # The same prompt as a suggestion has, so that their scores can be compared.
        room = model.network.prompt_room(max(length, self._defaults.max_tokens))
        prompt = model.prompts.build(text, room, request.article.brand)
        if not model.prompts.can_write(headline, prompt):
            return "the headline has characters that the model's vocabulary lacks"
        ends = self._legibility.end_tokens
        dictation = Dictation(self._legibility, tuple(tokens))
        return prompt, Job(
            prompt.tokens, SearchSettings(max_tokens=length), ends, dictation, deadline
        )

    def _default_settings(self) -> SearchSettings:
        model, limits = self._model, self._limits
        fitted = {"max_tokens": min(PAPER.max_tokens, limits.max_headline_tokens)}
        try:
            values = PAPER.model_dump() | fitted | model.manifest.decoding
            defaults = SearchSettings.model_validate(values)
            # Otherwise every request that sets nothing would be refused.
            requests.search_settings(pb.Decoding(), 1, defaults, limits)
        except ValidationError as error:
            raise unusable(model.folder / MANIFEST, f"decoding.{first_problem(error)}") from None
        except HeadsmithError as error:
            message = f"the model's default settings are over this server's limits: {error}"
            raise HeadsmithError(error.reason, message) from None
        return defaults
