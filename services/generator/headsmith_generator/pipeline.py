"""The path of a request, free of torch and of any transport.

validate -> prepare -> write -> filter -> verify -> rank -> respond
"""

import asyncio
import math
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Generic, NamedTuple, TypeVar

from headsmith.v1 import generator_pb2 as pb
from headsmith_generator.analysis.article_index import ArticleIndex
from headsmith_generator.filters import Filtered, filter_drafts
from headsmith_generator.options import Limits
from headsmith_generator.preparation import article_text, prepare, writer_for
from headsmith_generator.ranking import Reranker
from headsmith_generator.responses import check_response, generate_response, suggestion
from headsmith_generator.style.house import HouseStyle
from headsmith_generator.text_threads import Stage, in_thread, set_request_size
from headsmith_generator.validation import (
    DEFAULT_COUNT,
    check_size,
    refuse_search_settings,
    sets_the_width,
    validate_check,
    validate_generate,
)
from headsmith_generator.verification import SlotDrafts, verify_all, verify_best
from headsmith_generator.verifiers.base import Findings, Verifier
from headsmith_generator.verifiers.choice import VerifierChoice
from headsmith_generator.verifiers.lexical import LexicalVerifier
from headsmith_generator.writers.base import Writer, WritingTask, Written
from headsmith_shared.decoding.settings import SearchSettings
from headsmith_shared.errors import HeadsmithError, Reason, invalid_setting
from headsmith_shared.model_store.locate import ENGLISH_VERIFIER
from headsmith_shared.text.excerpt import excerpt_of
from headsmith_shared.text.language import foreign_language

T = TypeVar("T")


class Generation(NamedTuple):
    """A response, with the cleaned text of its article, which its event may carry."""

    response: pb.GenerateResponse
    text: str


@dataclass(frozen=True)
class _Verified(Generic[T]):
    """What the verifier's model found and that model's version, or else why it was not asked."""

    result: T | None = None
    version: str = ""
    why_not: str = ""


class Pipeline:
    """Answers requests. A server has one, with its verifiers, and names the writer for each call.

    Every `deadline` is on the clock of `time.monotonic`.
    """

    def __init__(self, house: HouseStyle, limits: Limits) -> None:
        self.house, self.limits = house, limits
        self.lexical: Verifier = LexicalVerifier()
        self.verifiers = VerifierChoice()
        self._preparers = Stage()

    async def generate(
        self, request: pb.GenerateRequest, writer: Writer, deadline: float = math.inf
    ) -> Generation:
        set_request_size(request.ByteSize())
        count, settings = self.validate(request, writer)
        if request.decoding.raw:
            return await self._generate_raw(request, writer, settings, deadline)
        # Prepare.
        article, by_slot = await self._admit(
            writer, deadline, lambda: prepare(request, self.house, writer.languages)
        )
        excerpts = await self._preparers.run(
            lambda: tuple(excerpt_of(article, each) for each in writer.excerpt_specs)
        )
        language = article.language.code
        brand, recent = request.article.brand, tuple(request.recent_headlines)
        several, may_retry = len(by_slot) > 1, not sets_the_width(request.decoding)
        tasks = [
            WritingTask(
                excerpts, language, brand, rules, count, settings, deadline, recent, slot, several
            )
            for slot, rules in by_slot.items()
        ]
        # Write and filter. The slots share the engine's batch, and the article's prefill.
        slots = await _all_or_none(self._write(article, each, writer, may_retry) for each in tasks)
        # Verify the best by the verifier's model.
        verified = await self._with_verifier(
            request, article, deadline, lambda verifier: verify_best(verifier, article, slots)
        )
        # Rank and respond.
        response, shortfalls = generate_response(request, writer, slots[0].written, ()), []
        for at, slot in enumerate(slots):
            among = verified.result[at] if verified.result else None
            chosen, name = await in_thread(slot.best, count, among), slot.task.slot
            response.suggestions.extend(suggestion(e.draft, e.findings, name) for e in chosen)
            if len(chosen) < count:
                cause = slot.filtered.shortfall(slot.task, writer, len(chosen)) + slot.refusal
                shortfalls.append(f"{name}: {cause}" if several else cause)
        response.shortfall = ". ".join(shortfalls)
        response.verifier_version, response.unverified = verified.version, verified.why_not
        return Generation(response, article.text)

    def validate(self, request: pb.GenerateRequest, writer: Writer) -> tuple[int, SearchSettings]:
        """Returns how many headlines are wanted, and the settings of their search."""
        if not writer.has_search:
            refuse_search_settings(request.decoding)
        wanted = validate_generate(request, writer.defaults, self.limits)
        self._require_verifier(request)
        return wanted

    async def check(
        self, request: pb.CheckRequest, writer: Writer | None, deadline: float = math.inf
    ) -> pb.CheckResponse:
        """Verify a given headline. With no writer, it gets no scores and needs no model."""
        set_request_size(request.ByteSize())
        headline = validate_check(request, self.limits)
        self._require_verifier(request)
        languages = writer.languages if writer else ("en",)
        work = partial(prepare, request, self.house, languages)
        article, by_slot = await (  # A check that needs no model is no load on the writer.
            in_thread(work) if request.skip_scores else self._admit(writer, deadline, work)
        )
        rules = by_slot[request.slot]
        scored: Written | str = "the request asked for no scores"
        if writer and not request.skip_scores:
            allow_any, brand = request.allow_any_language, request.article.brand
            foreign = await in_thread(foreign_language, article.text, languages)
            if foreign and not allow_any:
                scored = f"no model here declares the language '{foreign}': see allow_any_language"
            else:
                scored = await writer.score(article, brand, headline, deadline)
        verified = _Verified[list[Findings]]()
        if request.verify or request.deep_check or not request.skip_scores:
            verified = await self._with_verifier(
                request,
                article,
                deadline,
                lambda each: each.verify(article, [request.headline], deadline),
            )
        [findings] = verified.result or await self.lexical.verify(article, [request.headline], 0)
        style = await in_thread(rules.warnings_for, request.headline, article)
        response = check_response(request, findings, style, scored)
        response.model_version = writer.version if writer else ""
        response.verifier_version, response.unverified = verified.version, verified.why_not
        return response

    async def choose_writer(
        self, request: pb.GenerateRequest | pb.CheckRequest, writers: Sequence[Writer]
    ) -> Writer:
        """The one for the article's language."""
        if len(writers) == 1:
            return writers[0]
        check_size(request.article, self.limits)
        set_request_size(request.ByteSize())
        return await self._preparers.run(lambda: writer_for(request, writers))

    def require_capacity(self, writer: Writer, deadline: float, also_waiting: int) -> None:
        """Admit a request only if there is time to verify what it writes."""
        verifying = self.verifiers.require_capacity(deadline)
        writer.require_capacity(deadline - verifying, also_waiting)

    def describe(self, writer: Writer) -> pb.GetModelResponse:
        limits = {name: getattr(self.limits, name) for name in pb.Limits.DESCRIPTOR.fields_by_name}
        return pb.GetModelResponse(
            model_version=writer.version,
            languages=writer.languages,
            default_decoding=pb.Decoding(**writer.defaults.model_dump()),
            limits=pb.Limits(**limits),
            judge_version=self.verifiers.version_for((*writer.languages, "en")[0]),
            slots=self.house.slots,
            style_version=self.house.version,
            **writer.details,
        )

    async def _write(
        self, article: ArticleIndex, task: WritingTask, writer: Writer, may_retry: bool
    ) -> SlotDrafts:
        """Write once more if too few of the filtered headlines have only the article's names."""
        written = await writer.write(task)
        filtered = await in_thread(filter_drafts, written.drafts, article, task, writer)
        candidates, refusal = await verify_all(self.lexical, article, task, filtered.distinct), ""
        inventions = sum(each.invents_a_name for each in candidates)
        mostly_invents = 2 * inventions > len(candidates)
        # The few that remain of such a search are poor, so a small count needs a choice too.
        enough = max(task.count, DEFAULT_COUNT) if mostly_invents else task.count
        if len(candidates) - inventions < enough and may_retry:
            again = replace(task, is_retry=True, only_own_names=mostly_invents)
            filtered, refusal = await _retry(article, again, writer, written, filtered)
            candidates = await verify_all(self.lexical, article, task, filtered.distinct)
        reranker = Reranker(writer.ranking, task.rules, filtered.passed)
        return SlotDrafts(task, written, filtered, candidates, reranker, refusal)

    async def _generate_raw(
        self, request: pb.GenerateRequest, writer: Writer, settings: SearchSettings, deadline: float
    ) -> Generation:
        """The bare search, which nothing filters, verifies or ranks."""
        text = await self._admit(writer, deadline, lambda: article_text(request, writer.languages))
        written = await writer.write_raw(text, request.article.brand, settings, deadline)
        suggestions = map(suggestion, written.drafts)
        return Generation(generate_response(request, writer, written, suggestions), text)

    async def _admit(self, writer: Writer | None, deadline: float, work: Callable[[], T]) -> T:
        """Refuse a request at once if the server is overloaded, and otherwise prepare it."""
        if writer:
            self.require_capacity(writer, deadline, self._preparers.pending)
        return await self._preparers.run(work)

    def _require_verifier(self, request: pb.GenerateRequest | pb.CheckRequest) -> None:
        if request.deep_check and self.verifiers.is_empty:
            raise _needs_a_verifier("")

    async def _with_verifier(
        self,
        request: pb.GenerateRequest | pb.CheckRequest,
        article: ArticleIndex,
        deadline: float,
        work: Callable[[Verifier], Awaitable[T]],
    ) -> "_Verified[T]":
        """Where no verifier can help, only a deep check fails. Other requests do without."""
        verifier = await self.verifiers.for_language(article.language.code, deadline)
        if isinstance(verifier, str):
            if request.deep_check:
                raise _needs_a_verifier(verifier)
            return _Verified(why_not=verifier)
        try:
            return _Verified(await work(verifier), verifier.version)
        except HeadsmithError as error:
            if request.deep_check or error.reason != Reason.UNSUPPORTED_LANGUAGE:
                raise
            return _Verified(why_not=error.message)


async def _all_or_none(work: Iterable[Coroutine[Any, Any, T]]) -> list[T]:
    """Like `asyncio.gather`, but the first failure cancels the rest."""
    tasks = list(map(asyncio.create_task, work))
    try:
        return await asyncio.gather(*tasks)
    finally:
        for each in tasks:
            each.cancel()


def _needs_a_verifier(why_none: str) -> HeadsmithError:
    advice = f"start the generator with --verifier {ENGLISH_VERIFIER}"
    return invalid_setting(f"a deep check needs a verifier: {why_none or advice}")


async def _retry(
    article: ArticleIndex, task: WritingTask, writer: Writer, first: Written, filtered: Filtered
) -> tuple[Filtered, str]:
    """Write once more, and filter both attempts. Also returns why not, if the writer refuses."""
    try:
        second = await writer.write(task)
    except HeadsmithError as error:  # Too few headlines are better than none.
        return filtered, f". A second search was not possible: {error}"
    return await in_thread(filter_drafts, first.drafts + second.drafts, article, task, writer), ""
