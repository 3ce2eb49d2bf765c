"""The path of a request, free of torch and of any transport.

validate -> prepare -> write -> filter -> verify -> rank -> respond
"""

import asyncio
import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple, TypeVar

from headsmith.v1 import generator_pb2 as pb
from headsmith_generator.filters import Filtered, filter_drafts
from headsmith_generator.options import Limits
from headsmith_generator.preparation import article_text, language_fault, prepare
from headsmith_generator.ranking import Candidate, Reranker
from headsmith_generator.responses import check_response, generate_response, suggestion
from headsmith_generator.style.house import HouseStyle
from headsmith_generator.validation import sets_the_width, validate_check, validate_generate
from headsmith_generator.verifiers.base import Verifier
from headsmith_generator.verifiers.lexical import LexicalVerifier
from headsmith_generator.worker_pool import WorkerPool
from headsmith_generator.writers.base import Draft, Writer, WritingTask, Written
from headsmith_shared.decoding.settings import SearchSettings
from headsmith_shared.errors import HeadsmithError, invalid_setting

_SPARES = 2  # A deep check verifies this many more than are wanted, so that it can drop some.

T = TypeVar("T")


class Generation(NamedTuple):
    """A response, with the cleaned text of its article, which its event may carry."""

    response: pb.GenerateResponse
    text: str


class Pipeline:
    """Answers requests. A server has one, with its verifiers, and names the writer for each call.

    Every `deadline` is on the clock of `time.monotonic`.
    """

    def __init__(self, house: HouseStyle, limits: Limits) -> None:
        self.house, self.limits = house, limits
        self.lexical: Verifier = LexicalVerifier()
        self.entailment: Verifier | None = None
        self._preparers = WorkerPool("prepare")

    async def generate(
        self, request: pb.GenerateRequest, writer: Writer, deadline: float = math.inf
    ) -> Generation:
        # Validate.
        count, settings = validate_generate(request, writer.defaults, self.limits)
        verifier = self._verifier_for(request)
        if request.decoding.raw:
            return await self._generate_raw(request, writer, settings, deadline)
        # Prepare.
        article, rules = await self._admit(
            writer, deadline, lambda: prepare(request, self.house, writer.languages)
        )
        task = WritingTask(article, request.article.brand, rules, count, settings, deadline)
        # Write.
        written = await writer.write(task)
        # Filter.
        filtered = await asyncio.to_thread(filter_drafts, written.drafts, task, writer)
        refusal = ""
        if len(filtered.distinct) < count and not sets_the_width(request.decoding):
            filtered, refusal = await _retry(task, writer, written, filtered)
        # Verify. A deep check is slow, so it takes only the best after the lexical one.
        reranker = Reranker(writer.ranking, rules, filtered.passed)
        candidates = await _verify(self.lexical, task, filtered.distinct)
        if request.deep_check:
            best = await asyncio.to_thread(reranker.rerank, candidates, count + _SPARES)
            candidates = await _verify(verifier, task, [each.draft for each in best])
        # Rank.
        chosen = await asyncio.to_thread(reranker.rerank, candidates, count)
        # Respond.
        suggestions = [suggestion(each.draft, each.findings) for each in chosen]
        response = generate_response(request, writer, written, suggestions)
        response.shortfall = filtered.shortfall(task) + refusal
        response.verifier_version = verifier.version
        return Generation(response, article.text)

    async def check(
        self, request: pb.CheckRequest, writer: Writer | None, deadline: float = math.inf
    ) -> pb.CheckResponse:
        """Verify a given headline. With no writer, it gets no scores and needs no model."""
        headline = validate_check(request, self.limits)
        verifier, languages = self._verifier_for(request), writer.languages if writer else ("en",)
        article, rules = await self._admit(
            writer, deadline, lambda: prepare(request, self.house, languages)
        )
        scored: Written | str = "the request asked for no scores"
        if writer and not request.skip_scores:
            allow_any, brand = request.allow_any_language, request.article.brand
            fault = await asyncio.to_thread(language_fault, article.text, languages, allow_any)
            scored = fault or await writer.score(article.text, brand, headline, deadline)
        [findings] = await verifier.verify(article, [request.headline], deadline)
        style = await asyncio.to_thread(rules.warnings_for, request.headline, article)
        response = check_response(request, findings, style, scored)
        response.model_version = writer.version if writer else ""
        response.verifier_version = verifier.version
        return response

    def describe(self, writer: Writer) -> pb.GetModelResponse:
        limits = {name: getattr(self.limits, name) for name in pb.Limits.DESCRIPTOR.fields_by_name}
        return pb.GetModelResponse(
            model_version=writer.version,
            languages=writer.languages,
            default_decoding=pb.Decoding(**writer.defaults.model_dump()),
            limits=pb.Limits(**limits),
            judge_version=self.entailment.version if self.entailment else "",
            slots=self.house.slots,
            style_version=self.house.version,
            **writer.details,
        )

    async def _generate_raw(
        self, request: pb.GenerateRequest, writer: Writer, settings: SearchSettings, deadline: float
    ) -> Generation:
        """The bare search, which nothing filters, verifies or ranks."""
        text = await self._admit(writer, deadline, lambda: article_text(request, writer.languages))
        written = await writer.write_raw(text, request.article.brand, settings, deadline)
        suggestions = map(suggestion, written.drafts)
        return Generation(generate_response(request, writer, written, suggestions), text)

    async def _admit(self, writer: Writer | None, deadline: float, work: Callable[[], T]) -> T:
        """Refuse a request at once if its writer is overloaded, and otherwise prepare it."""
        if writer:
            writer.require_capacity(deadline, also_waiting=self._preparers.pending)
        return await self._preparers.run(work)

    def _verifier_for(self, request: pb.GenerateRequest | pb.CheckRequest) -> Verifier:
        if not (verifier := self.entailment if request.deep_check else self.lexical):
            raise invalid_setting(
                "a deep check needs a judge: start the generator with --judge google/flan-t5-base"
            )
        return verifier


async def _retry(
    task: WritingTask, writer: Writer, first: Written, filtered: Filtered
) -> tuple[Filtered, str]:
    """Write once more, and filter both attempts. Also returns why not, if the writer refuses."""
    try:
        second = await writer.write(replace(task, is_retry=True))
    except HeadsmithError as error:  # Too few headlines are better than none.
        return filtered, f". A second search was not possible: {error}"
    return await asyncio.to_thread(filter_drafts, first.drafts + second.drafts, task, writer), ""


async def _verify(verifier: Verifier, task: WritingTask, drafts: list[Draft]) -> list[Candidate]:
    findings = await verifier.verify(task.article, [each.text for each in drafts], task.deadline)
    return list(map(Candidate, drafts, findings))
