"""The local writer, which turns tasks into jobs for the engine and their results into drafts."""

import threading
from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary

from torch import Tensor

from headsmith_generator.analysis.article_index import ArticleIndex
from headsmith_generator.engine.job import Job
from headsmith_generator.engine.running_model import RunningModel, default_settings
from headsmith_generator.options import Limits
from headsmith_generator.rules.resolved import ResolvedRules
from headsmith_generator.text_threads import Stage, in_thread
from headsmith_generator.writers.base import Draft, WritingTask, Written
from headsmith_generator.writers.local.basic_constraint import BasicConstraint
from headsmith_generator.writers.local.copied_drafts import copied_drafts
from headsmith_generator.writers.local.copyable import Copyable
from headsmith_generator.writers.local.forced_decoding import ForcedDecoding
from headsmith_generator.writers.local.rules_constraint import RulesConstraint
from headsmith_generator.writers.local.steering import Steering
from headsmith_generator.writers.local.token_index import TokenIndex
from headsmith_generator.writers.local.token_masks import TokenMasks
from headsmith_generator.writers.local.tokenised_rules import TokenisedRules
from headsmith_shared.decoding.constraint import Constraint
from headsmith_shared.decoding.result import PLAUSIBLE_ENDING, Hypothesis, SearchResult
from headsmith_shared.decoding.search import Search
from headsmith_shared.decoding.settings import SearchSettings
from headsmith_shared.models.family import Reading
from headsmith_shared.models.loader import LoadedModel
from headsmith_shared.models.prompt import Prompt, PromptTemplate
from headsmith_shared.models.transliteration import transliterate
from headsmith_shared.prompts import build_prompt, excerpt_spec, words_by_token
from headsmith_shared.text.excerpt import Excerpt, ExcerptSpec, excerpt_of
from headsmith_shared.text.lexicon import language_of
from headsmith_shared.text.words import fold

_MOST_DRAFTS = 128
_RETRY_WIDENING = 2  # A retry with the same prompt has this many times as many beam groups.
# What the writers of one base model share, since they have the same vocabulary and engine.
_BY_BASE = WeakKeyDictionary[RunningModel, tuple[TokenMasks, TokenIndex, Stage]]()


class LocalWriter:
    """The `Writer` that runs diverse beam search on a model in this process."""

    has_search = True

    def __init__(
        self, running: RunningModel, limits: Limits, adapted: LoadedModel | None = None
    ) -> None:
        """With `adapted`, it writes as that adapter or taste of the running model."""
        self.running, self._limits = running, limits
        self._model = model = adapted or running.model
        if model.adapter:
            model.adapter.to(running.model.network.device)
        self.version, self.languages = model.version, model.languages
        self.defaults = default_settings(model, limits)
        self.ranking, self.taste = model.manifest.ranking_weights, model.taste
        self.excerpt_specs: tuple[ExcerptSpec, ...] = (excerpt_spec(model.prompts),)
        self.is_lower_case, self.is_chat = model.vocabulary.is_lower_case, bool(model.chat)
        self.details: dict[str, Any] = {
            "family": model.family,
            "parameters": model.parameters,
            "window_tokens": model.network.window,
            "device": str(running.model.network.device),
            "precision": running.precision,
            "brands": model.manifest.prompt.brands,
        }
        self._second_prompts: PromptTemplate | None = None
        if second := model.prompts.spec.second_instructions:
            spec = model.prompts.spec.model_copy(update={"instructions": second})
            self._second_prompts = model.prompted(spec).prompts
        self.takes_instructions = self.is_chat and model.network.takes_branches
        self._steering = Steering(model) if self.takes_instructions else None
        self._only_copies = model.network.only_copies
        if running not in _BY_BASE:
            masks = TokenMasks(model.vocabulary, running.model.network)
            _BY_BASE[running] = masks, TokenIndex(masks.pieces), Stage()
        self._masks, self._tokens, self._tokenisers = _BY_BASE[running]

    def require_capacity(self, deadline: float, also_waiting: int) -> None:
        self.running.engine.require_capacity(deadline, 0, also_waiting + self._tokenisers.pending)

    async def write(self, task: WritingTask) -> Written:
        prompt, job = await self._tokenisers.run(lambda: self._job_for(task))
        result = await self.running.run(replace(job, is_optional=task.is_retry))
        hypotheses = (result.results + result.spares)[:_MOST_DRAFTS]
        drafts = await in_thread(self._drafts, hypotheses, prompt, task.rules)
        if self._only_copies:
            words = words_by_token(prompt.tokens, self._model.vocabulary)
            chances = dict(sorted(zip(words, result.salience, strict=True)))  # Each word's highest.
            read = prompt.article.restore(self._model.vocabulary.decode(prompt.tokens))
            drafts = copied_drafts(drafts, read, chances)
        return Written(drafts, prompt.truncated)

    async def read_ahead(self, task: WritingTask, idle: threading.Event) -> None:
        if not self._only_copies:  # Such a model keeps nothing.
            _, job = await in_thread(self._job_for, task)
            await self.running.read_ahead(job, idle)

    async def write_raw(
        self, text: str, brand: str, settings: SearchSettings, deadline: float
    ) -> Written:
        template, room = self._model.prompts, self._model.network.prompt_room(settings.max_tokens)
        prompt = await self._tokenisers.run(lambda: build_prompt(template, text, room, brand))
        job = self._job(prompt, settings, (self._model.network.end_token,), None, deadline)
        results = (await self.running.run(job)).results
        drafts = [replace(self._draft(each), token_ids=each.tokens) for each in results]
        return Written(drafts, prompt.truncated, tuple(prompt.tokens))

    async def score(
        self, article: ArticleIndex, brand: str, headline: str, deadline: float
    ) -> Written | str:
        model, tokens = self._model, self._model.prompts.headline(headline)
        length = len(tokens) + 1
        if length > (limit := min(self._limits.max_headline_tokens, model.network.window // 2)):
            return f"the headline has {length} tokens, and the model writes at most {limit}"
        # The same prompt as a suggestion has, so that their scores can be compared.
        room = max(length, self.defaults.max_tokens)
        prompt = await self._tokenisers.run(
            lambda: self._prompt(excerpt_of(article, self.excerpt_specs[0]), brand, room)
        )
        written = model.vocabulary.decode(tokens)
        if not written.strip() or fold(prompt.article.restore(written)) != fold(headline):
            return "the headline has characters that the model's vocabulary lacks"
        if self._only_copies and not set(tokens) <= set(prompt.tokens):
            return "the model only copies, and the article's opening lacks some of these words"
        forced = ForcedDecoding(self._masks, tuple(tokens))
        settings = SearchSettings(max_tokens=length)
        job = self._job(prompt, settings, self._masks.end_tokens, forced, deadline)
        if job.branches:
            result = await self._forced_in_one_pass(job, tokens)
        else:
            result = await self.running.run(job)
        return Written([self._draft(result.results[0])], prompt.truncated)

    async def _forced_in_one_pass(self, job: Job, tokens: list[int]) -> SearchResult:
        """Each start of the headline is a branch, so it takes no steps and waits for no search."""
        starts = tuple(job.branches[0] + tokens[:end] for end in range(len(tokens) + 1))
        every_token = Reading(range(self._model.network.vocabulary_size))
        reading = Job.reading(job.prompt, starts, every_token, job.system_tokens, job.deadline)
        logits = (
            await self.running.read(replace(reading, adapter=job.adapter, verifies=False))
        ).logits
        return await in_thread(_searched, job, logits)

    def _job(
        self,
        prompt: Prompt,
        settings: SearchSettings,
        end_tokens: tuple[int, ...],
        constraint: Constraint | None,
        deadline: float,
    ) -> Job:
        return Job(
            prompt.trunk,
            settings,
            end_tokens,
            constraint,
            deadline,
            self._model.adapter,
            branches=prompt.branches[: settings.groups],
            system_tokens=prompt.system_tokens,
        )

    def _prompt(
        self, excerpt: Excerpt, brand: str, headline_tokens: int, prefix: str = ""
    ) -> Prompt:
        room = self._model.network.prompt_room(headline_tokens)
        prompt = build_prompt(self._model.prompts, excerpt, room, brand)
        if self._only_copies and prefix.strip() not in prompt.article.text:
            # It can go on only from words that it finds in its prompt.
            excerpt = replace(excerpt, text=f"{prefix.strip()} {excerpt.text}")
            prompt = build_prompt(self._model.prompts, excerpt, room, brand)
        return prompt

    def _job_for(self, task: WritingTask) -> tuple[Prompt, Job]:
        rules, settings = task.rules, task.settings
        if self._steering and (rules.is_steered or rules.required):
            prompt = self._steering.prompt_for(task)
        elif task.is_retry and self._second_prompts:
            room = self._model.network.prompt_room(settings.max_tokens)
            prompt = build_prompt(self._second_prompts, task.excerpts[0], room, task.brand)
        else:
            prompt = self._prompt(task.excerpts[0], task.brand, settings.max_tokens, rules.prefix)
            if task.is_retry:
                widest = self._limits.max_beams // settings.beams
                groups = max(settings.groups, min(_RETRY_WIDENING * settings.groups, widest))
                settings = settings.model_copy(update={"groups": groups})
        # A model that cannot be told of a required name can still continue from it.
        if task.is_retry and rules.required and not rules.prefix and not self._steering:
            rules = replace(
                rules, prefix=language_of(task.language).with_capital(rules.required[0])
            )
        own = " ".join((prompt.article.text, rules.prefix, *rules.required))
        foreign = self._masks.foreign_capitals(own) if task.only_own_names else None
        copyable = Copyable(prompt.article.text)
        basic = BasicConstraint(self._masks, copyable, settings.repeat_penalty, foreign)
        constraint: Constraint = basic
        if rules.is_restrictive:
            language = language_of(task.language)
            tokenised = TokenisedRules(
                rules, self._model, self._tokens, language, prompt.article, settings.max_tokens
            )
            constraint = RulesConstraint(tokenised, basic, is_told=self.takes_instructions)
        end_tokens = self._masks.end_tokens
        return prompt, self._job(prompt, settings, end_tokens, constraint, task.deadline)

    def _drafts(
        self, hypotheses: list[Hypothesis], prompt: Prompt, rules: ResolvedRules
    ) -> list[Draft]:
        """The drafts, in the spelling of the article and the editor where the model lacks it."""
        vocabulary, prefix, drafts = self._model.vocabulary, rules.prefix.strip(), []
        typed = transliterate(" ".join((rules.prefix, *rules.required)), vocabulary)
        spelling = replace(prompt.article, originals=prompt.article.originals | typed.originals)
        as_written = vocabulary.decode(self._model.prompts.headline(prefix)).strip()
        for hypothesis in hypotheses:
            draft = self._draft(hypothesis)
            text, ending = draft.text.strip(), draft.ending
            if len(as_written) != len(prefix) and text.startswith(as_written):  # "..." for "…".
                text = prefix + text[len(as_written) :]
            is_implausible = hypothesis.last_log_probability < PLAUSIBLE_ENDING
            if hypothesis.finished and rules.is_restrictive and is_implausible:
                ending = "forced"
            drafts.append(replace(draft, text=spelling.restore(text), ending=ending))
        return drafts

    def _draft(self, hypothesis: Hypothesis) -> Draft:
        decode, tokens = self._model.vocabulary.decode, hypothesis.tokens
        # An end token such as "?\n" has the headline's last marks before its line break.
        marks, line_break, _ = decode(tokens[-1:]).partition("\n")
        if not hypothesis.finished:
            text = decode(tokens)
        elif line_break:
            text = decode(tokens[:-1]) + marks
        else:
            text = decode(tokens[:-1])
        return Draft(
            text,
            "natural" if hypothesis.finished else "cut off",
            hypothesis.score,
            hypothesis.log_probability,
            hypothesis.mean_log_probability,
            hypothesis.mean_entropy,
            writer=self.version,
        )


def _searched(job: Job, logits: Tensor) -> SearchResult:
    """The result of a search that has only one way to go, from its logits [steps, vocabulary]."""
    search = Search()
    search.add(0, job.settings, 0, job.end_tokens, job.constraint)
    for row in logits:
        search.frontier()
        if ended := search.advance(row[None]):
            break
    return ended[0]
