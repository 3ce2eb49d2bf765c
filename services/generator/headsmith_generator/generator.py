"""The generator for one model, free of any transport: a request in, a response out."""

import asyncio
import math
import uuid
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import TypeVar

from prometheus_client import CollectorRegistry

from headsmith.v1 import generator_pb2 as pb
from headsmith_generator import jobs, ranking, requests, suggestions
from headsmith_generator.checking import Findings, examine
from headsmith_generator.engine import devices
from headsmith_generator.engine.job import Job
from headsmith_generator.engine.metrics import EngineMetrics
from headsmith_generator.engine.precision import check_precision
from headsmith_generator.facts.judge import Judge, can_judge
from headsmith_generator.facts.language import language_of
from headsmith_generator.facts.support import premise
from headsmith_generator.options import GeneratorOptions
from headsmith_generator.rules.brief import brief_for
from headsmith_generator.running_model import RunningModel
from headsmith_generator.style.house import read_house_style
from headsmith_shared.decoding.outcome import Outcome
from headsmith_shared.errors import HeadsmithError, Reason, invalid_setting
from headsmith_shared.models.loader import LoadedModel, load_model
from headsmith_shared.text.language import foreign_language

_WARM_UP_ARTICLE = "The city council voted on Monday to reopen the harbour bridge in May. " * 8
_JUDGED_SPARES = 2  # Beyond those wanted, so that the judge can turn some down.

T = TypeVar("T")


class Generator:
    def __init__(
        self, options: GeneratorOptions, metrics: EngineMetrics, model: LoadedModel | None = None
    ) -> None:
        """Load the model, unless it is given, and start the engine. This blocks for seconds."""
        # A mistake in these should not wait for a download.
        check_precision(options.precision, devices.choose_device(options.device))
        devices.limit_threads(options.threads)
        self._house, self._limits = read_house_style(options.style), options.limits
        self.writer = RunningModel(
            model or load_model(options.model, options.prompt), options, metrics
        )
        self.engines = [self.writer.engine]
        self.judge: Judge | None = None
        if options.judge not in (None, options.model):
            with ExitStack() as on_failure:
                on_failure.callback(self.writer.engine.stop)
                model, own_metrics = (
                    load_model(str(options.judge)),
                    EngineMetrics(CollectorRegistry()),
                )
                self.judge = Judge(RunningModel(model, options, own_metrics))
                on_failure.pop_all()
            self.engines.append(self.judge.running.engine)
        elif options.judge or can_judge(self.writer.model):
            self.judge = Judge(self.writer)
        self._preparers = ThreadPoolExecutor(max_workers=2, thread_name_prefix="prepare")
        self._preparing = 0

    async def warm_up(self) -> None:
        """Pay every first-call cost now, and give the scheduler its first idea of our speed."""
        article, languages = pb.Article(body=_WARM_UP_ARTICLE), self.writer.model.languages
        await asyncio.to_thread(foreign_language, article.body, languages)
        for code in languages[:2]:
            await asyncio.to_thread(language_of, code)
        await self.generate(pb.GenerateRequest(article=article, count=1, allow_any_language=True))

    async def generate(
        self,
        request: pb.GenerateRequest,
        deadline: float = math.inf,
        on_answer: Callable[[pb.GenerateResponse, str], None] = lambda *_: None,
    ) -> pb.GenerateResponse:
        """`deadline` is on the clock of `time.monotonic`. `on_answer` gets the cleaned text too."""
        writer, limits = self.writer, self._limits
        count = requests.wanted_count(request, limits)
        settings = requests.search_settings(request.decoding, count, writer.defaults, limits)
        requests.check_size(request.article, limits)
        requests.check_raw(request)
        self._require_judge(request.deep_check)

        def prepare() -> jobs.Writing:
            brief = brief_for(self._house, request.article.brand, request.slot, request.rules)
            return jobs.writing(writer, request, brief, settings, deadline)

        writing = await self._in_turn(prepare, deadline)
        outcome = await self._run(writing.job)
        response = pb.GenerateResponse(
            generation_id=str(uuid.uuid4()),
            model_version=writer.model.version,
            article_id=request.article.id,
            truncated=writing.prompt.truncated,
        )
        if (shortlist := writing.shortlist) is None:
            response.prompt_ids.extend(writing.prompt.tokens)
            response.suggestions.extend(
                suggestions.raw_suggestions(outcome, writer.model.vocabulary)
            )
        else:
            await asyncio.to_thread(shortlist.add, outcome)
            refusal = ""
            if len(shortlist.candidates) < count and not requests.sets_the_width(request.decoding):
                try:
                    job = await asyncio.to_thread(jobs.second_search, writer, writing, limits)
                    await asyncio.to_thread(shortlist.add, await self._run(job))
                except HeadsmithError as error:  # Too few headlines are better than none.
                    refusal = f". A second search was not possible: {error}"
            candidates, avoided = shortlist.candidates, shortlist.brief.avoided
            if request.deep_check:
                candidates = ranking.choose(candidates, count + _JUDGED_SPARES, avoided)
                await asyncio.gather(*(self._judge(each.findings, deadline) for each in candidates))
            chosen = ranking.choose(candidates, count, avoided)
            response.suggestions.extend(map(suggestions.suggestion_of, chosen))
            response.shortfall = shortlist.shortfall(count, settings) + refusal
        on_answer(response, writing.text)
        return response

    async def check(self, request: pb.CheckRequest, deadline: float = math.inf) -> pb.CheckResponse:
        headline = requests.given_headline(request)
        requests.check_size(request.article, self._limits)
        self._require_judge(request.deep_check)

        def prepare() -> tuple[Findings, jobs.Scoring | str]:
            text = requests.article_text(request.article)
            findings = examine(request, text, self._house, self.writer.model.languages)
            if request.skip_scores:
                return findings, requests.SCORES_SKIPPED
            return findings, jobs.scoring(
                self.writer, request, text, headline, self._limits, deadline
            )

        findings, scoring = await self._in_turn(prepare, deadline)
        response = pb.CheckResponse(
            model_version=self.writer.model.version,
            article_id=request.article.id,
            headline=request.headline,
        )
        if isinstance(scoring, str):
            response.unscored = scoring
        else:
            [written] = (await self._run(scoring.job)).results
            response.truncated = scoring.prompt.truncated
            response.log_probability = written.log_probability
            response.mean_log_probability = written.mean_log_probability
            response.entropy = written.mean_entropy
        if request.deep_check:
            await self._judge(findings, deadline)
        findings.write_into(response)
        return response

    @property
    def version(self) -> str:
        return self.writer.model.version

    def describe(self) -> pb.GetModelResponse:
        model, limits = self.writer.model, self._limits
        return pb.GetModelResponse(
            model_version=model.version,
            family=model.family,
            parameters=model.parameters,
            languages=model.languages,
            window_tokens=model.network.window,
            device=str(model.network.device),
            precision=self.writer.precision,
            default_decoding=pb.Decoding(**self.writer.defaults.model_dump()),
            limits=pb.Limits(
                max_article_bytes=limits.max_article_bytes,
                max_count=limits.max_count,
                max_beams=limits.max_beams,
                max_headline_tokens=limits.max_headline_tokens,
            ),
            judge_version=self.judge.running.model.version if self.judge else "",
            slots=self._house.slots,
            style_version=self._house.version,
        )

    def close(self) -> None:
        self._preparers.shutdown(cancel_futures=True)
        for engine in self.engines:
            engine.stop()

    async def _in_turn(self, prepare: Callable[[], T], deadline: float) -> T:
        # Requests that are still being cleaned count as waiting, which bounds their number too.
        self.writer.engine.require_room(deadline, also_waiting=self._preparing)
        self._preparing += 1
        try:
            return await asyncio.get_running_loop().run_in_executor(self._preparers, prepare)
        finally:
            self._preparing -= 1

    async def _run(self, job: Job) -> Outcome:
        return await asyncio.wrap_future(self.writer.engine.submit(job))

    def _require_judge(self, is_wanted: bool) -> None:
        if is_wanted and self.judge is None:
            raise invalid_setting(
                "a deep check needs a judge: start the generator with --judge google/flan-t5-base"
            )

    async def _judge(self, findings: Findings, deadline: float) -> None:
        assert self.judge
        match, languages = findings.match, self.judge.running.model.languages
        if languages and match.language.code not in languages:
            raise HeadsmithError(
                Reason.UNSUPPORTED_LANGUAGE,
                f"the article seems to be in the language '{match.language.code}', and the judge "
                f"of deep checks reads only {', '.join(languages)}",
            )
        text = premise(match, findings.backing)
        findings.entailment = await self.judge.entailment(text, match.text, deadline)
