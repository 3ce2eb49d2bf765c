"""The path of a request, free of torch and of any transport.

validate -> prepare -> write -> filter -> verify -> rank -> respond
"""

import math
import threading
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Generic, NamedTuple, TypeVar

from headsmith.v1 import generator_pb2 as pb
from headsmith.v1.events_pb2 import Pool
from headsmith_generator.analysis.article_index import ArticleIndex
from headsmith_generator.choosing.stage import in_the_desks_case, to_taste
from headsmith_generator.drafting import draft_slot
from headsmith_generator.options import Limits
from headsmith_generator.preparation import article_text, prepare, writer_for
from headsmith_generator.responses import (
    check_response,
    generate_response,
    most_specific_first,
    suggestion,
)
from headsmith_generator.rules.resolved import ResolvedRules
from headsmith_generator.style.house import HouseStyle
from headsmith_generator.text_threads import Stage, all_or_none, in_thread, set_request_size
from headsmith_generator.validation import (
    check_size,
    refuse_search_settings,
    refuse_steering,
    sets_the_width,
    validate_check,
    validate_generate,
)
from headsmith_generator.verification import Verification, unverified_offer
from headsmith_generator.verifiers.base import Findings, Verifier
from headsmith_generator.verifiers.choice import VerifierChoice
from headsmith_generator.verifiers.lexical import LexicalVerifier
from headsmith_generator.writers.base import Writer, WritingTask, Written
from headsmith_shared.decoding.settings import SearchSettings
from headsmith_shared.errors import HeadsmithError, Reason, invalid_setting
from headsmith_shared.model_store.locate import DEFAULT_VERIFIER
from headsmith_shared.text.excerpt import Excerpt, excerpt_of
from headsmith_shared.text.language import foreign_language

T = TypeVar("T")
_SENTENCE_TOKENS = 64


class Generation(NamedTuple):
    """A response, with what its event carries besides."""

    response: pb.GenerateResponse
    text: str  # The cleaned article.
    pools: Sequence[Pool] = ()


@dataclass(frozen=True)
class _Verified(Generic[T]):
    """What the verifier's model found and that model's version, or else why it was not asked."""

    result: T | None = None
    version: str = ""
    why_not: str = ""
    grader_version: str = ""  # Empty unless the verifier is the grader.

    def report_in(self, response: pb.GenerateResponse | pb.CheckResponse) -> None:
        response.verifier_version, response.unverified = self.version, self.why_not
        response.legal_checked = bool(self.grader_version)


class Pipeline:
    """Answers requests. A server has one, with its verifiers, and names the writer for each call.

    Every `deadline` is on the clock of `time.monotonic`.
    """

    def __init__(self, house: HouseStyle, limits: Limits, offers_doubtful: bool = False) -> None:
        """`offers_doubtful` is for judging a writer, whose faults the grader would hide."""
        self.house, self.limits, self.offers_doubtful = house, limits, offers_doubtful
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
        article, by_slot = await self._preparers.run(
            lambda: prepare(request, self.house, writer.languages)
        )
        if not writer.takes_instructions:
            refuse_steering(request, {name: e.slot for name, e in by_slot.items()}, writer.version)
        excerpts = await self._preparers.run(lambda: _excerpts(article, writer))
        language = article.language.code
        brand, recent = request.article.brand, tuple(request.recent_headlines)
        may_retry = not sets_the_width(request.decoding)
        tasks = [
            WritingTask(
                excerpts,
                language,
                brand,
                in_the_desks_case(rules, slot, writer.taste, article.language),
                count,
                self._with_room(settings, rules, request.decoding),
                deadline,
                recent,
                slot,
            )
            for slot, rules in by_slot.items()
        ]
        # Write and filter. The slots share the engine's batch, and the article's prefill.
        slots = await all_or_none(draft_slot(article, each, writer, may_retry) for each in tasks)
        # Verify and rank.
        verified = await self._with_verifier(
            request,
            article,
            deadline,
            lambda each: Verification(each, article, writer, self.offers_doubtful).offers(slots),
        )
        offers = verified.result or await in_thread(
            lambda: [unverified_offer(each, writer) for each in slots]
        )
        ranked = await in_thread(
            lambda: [
                to_taste(each, by_slot[each.slot.task.slot], writer, verified.grader_version)
                for each in offers
            ]
        )
        # Respond.
        response, shortfalls = generate_response(request, writer, slots[0].written, ()), []
        for offer, (chosen, _) in zip(offers, ranked, strict=True):
            slot, name = offer.slot, offer.slot.task.slot
            response.suggestions.extend(suggestion(e.draft, e.findings, name) for e in chosen)
            if len(chosen) < count:
                cause = slot.filtered.shortfall(slot.task, writer, len(chosen)) + slot.refusal
                shortfalls.append(f"{name}: {cause}" if len(by_slot) > 1 else cause)
        response.shortfall = ". ".join(shortfalls)
        response.headline_warnings.extend(most_specific_first(offers[0].own_warnings))
        verified.report_in(response)
        return Generation(response, article.text, [pool for _, pool in ranked if pool])

    async def read_ahead(self, article: pb.Article, writer: Writer, idle: threading.Event) -> None:
        """Have the models read the article as a default request would, while `idle` is set."""
        request = pb.GenerateRequest(article=article)
        set_request_size(request.ByteSize())
        count, settings = self.validate(request, writer)
        index, by_slot = await in_thread(prepare, request, self.house, writer.languages)
        excerpts = await in_thread(_excerpts, index, writer)
        language = index.language.code
        task = WritingTask(
            excerpts, language, article.brand, by_slot[""], count, settings, math.inf
        )
        await writer.read_ahead(task, idle)
        if not isinstance(verifier := await self.verifiers.for_language(language), str):
            await verifier.read_ahead(index, idle)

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
        if request.skip_scores:  # It is no load on the writer.
            article, by_slot = await in_thread(work)
        else:
            article, by_slot = await self._preparers.run(work)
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
        verified.report_in(response)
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

    @property
    def preparing(self) -> int:
        """How many requests of this one's size are on their way to a writer."""
        return self._preparers.pending

    def describe(self, writer: Writer) -> pb.GetModelResponse:
        limits = {name: getattr(self.limits, name) for name in pb.Limits.DESCRIPTOR.fields_by_name}
        slots = self.house.slots
        return pb.GetModelResponse(
            model_version=writer.version,
            languages=writer.languages,
            default_decoding=pb.Decoding(**writer.defaults.model_dump()),
            limits=pb.Limits(**limits),
            judge_version=self.verifiers.version_for((*writer.languages, "en")[0]),
            slots=list(slots),
            sentence_slots=[name for name, slot in slots.items() if slot.sentence],
            takes_instructions=writer.takes_instructions,
            style_version=self.house.version,
            **writer.details,
        )

    def _with_room(
        self, settings: SearchSettings, rules: ResolvedRules, asked: pb.Decoding
    ) -> SearchSettings:
        """A sentence takes more tokens than a model's settings allow for a headline."""
        if not rules.slot.sentence or asked.HasField("max_tokens"):
            return settings
        tokens = min(_SENTENCE_TOKENS, self.limits.max_headline_tokens)
        return settings.model_copy(update={"max_tokens": max(settings.max_tokens, tokens)})

    async def _generate_raw(
        self, request: pb.GenerateRequest, writer: Writer, settings: SearchSettings, deadline: float
    ) -> Generation:
        """The bare search, which nothing filters, verifies or ranks."""
        text = await self._preparers.run(lambda: article_text(request, writer.languages))
        written = await writer.write_raw(text, request.article.brand, settings, deadline)
        suggestions = map(suggestion, written.drafts)
        return Generation(generate_response(request, writer, written, suggestions), text)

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
            grader_version = verifier.grading.version if verifier.grading else ""
            return _Verified(await work(verifier), verifier.version, "", grader_version)
        except HeadsmithError as error:
            if request.deep_check or error.reason != Reason.UNSUPPORTED_LANGUAGE:
                raise
            return _Verified(why_not=error.message)


def _excerpts(article: ArticleIndex, writer: Writer) -> tuple[Excerpt, ...]:
    return tuple(excerpt_of(article, each) for each in writer.excerpt_specs)


def _needs_a_verifier(why_none: str) -> HeadsmithError:
    advice = f"start the generator with --verifier {DEFAULT_VERIFIER}"
    return invalid_setting(f"a deep check needs a verifier: {why_none or advice}")
