"""One round of retraining, for a brand or for the default model: train, run the gate, and promote.

Every step leaves files from which a rerun resumes. Deleting one of the round's articles erases
them. A deletion may be made where those files are out of reach, so the round also asks the
evaluator before each step that keeps anything.
"""

import asyncio
import shlex
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from threading import Event
from typing import Any

from headsmith_evaluator.retraining.erasure import erase_round, may_hold
from headsmith_evaluator.retraining.gate import Check, Decision, decide, gate
from headsmith_evaluator.retraining.verdicts import Example, Round, Verdict, VerdictLog
from headsmith_evaluator.retraining.work_folders import NAMES, RoundArticles
from headsmith_evaluator.scoring.articles import key_of
from headsmith_evaluator.scoring.predictions import System
from headsmith_shared.model_store.locate import ModelFolder, locate_model
from headsmith_shared.model_store.pointers import brand_key
from headsmith_shared.model_store.seen import Seen
from headsmith_shared.model_store.store import ModelStore
from headsmith_shared.model_store.version import safe_name
from headsmith_shared.storage.atomic import write_atomically
from headsmith_shared.storage.filesystem import without_secrets
from headsmith_shared.storage.versioned import read_versioned
from headsmith_shared.text.article import Article
from headsmith_trainer import Stopped, train
from headsmith_trainer.child_process import Caller, Progress, figures_of
from headsmith_trainer.corpus.mix import Mix
from headsmith_trainer.data.preferences import Preferences
from headsmith_workflows import round_data
from headsmith_workflows.gate_predictions import contest_of
from headsmith_workflows.options import RetrainOptions, RoundResult
from headsmith_workflows.stages import MIN_PAIRS, STAGES, stage_words

_ROUND, _NEW = "round.json", "new.json"
_EXAMPLES = 10


class ArticleDeleted(Exception):
    """Ends a round whose files have been erased, so that it starts again without that article."""


@dataclass(frozen=True)
class RoundJob:
    """Runs or resumes one round. `store` has the pointers that it may move."""

    store: ModelStore
    folder: Path
    options: RetrainOptions
    settings: dict[str, Any]
    caller: Caller

    def unfinished(self) -> Round | None:
        """The round in the folder, if it is still the one that these settings would begin."""
        if not ((self.folder / _ROUND).exists() and (self.folder / NAMES).exists()):
            return None
        this = read_versioned(self.folder / _ROUND, Round)
        is_finished = any(each.id == this.id for each in VerdictLog(self.store).verdicts())
        is_same = (this.current, this.settings) == (self.store.current(), self.settings)
        return this if is_same and not is_finished else None

    def start(self, mix: Mix, brands: list[str]) -> Round:
        """Write the round's data. `brands` are those that the default model would serve."""
        shutil.rmtree(self.folder, ignore_errors=True)
        new, older = round_data.stories_for(mix, self.options)
        listed = RoundArticles(names=[each.name for each in (*new, *older)])
        write_atomically(self.folder / NAMES, listed.model_dump_json())
        try:
            with self._minding_deletions():
                self._require_none_deleted()
                this = Round(
                    id=f"{datetime.now(UTC):%Y%m%dT%H%M%S%f}",
                    brand=self.store.brand,
                    serves=brands,
                    current=str(self.store.current()),
                    settings=self.settings,
                    through=mix.through,
                    counts=round_data.write_round_data(self.folder, mix, self.options, self.caller),
                )
                write_atomically(self.folder / _NEW, Seen(keys=set(mix.new)).model_dump_json())
                write_atomically(self.folder / _ROUND, this.model_dump_json(indent=2))
                self._require_files()
        except BaseException:
            shutil.rmtree(self.folder, ignore_errors=True)
            raise
        return this

    def finish(self, this: Round) -> RoundResult:
        with self._minding_deletions():
            self._require_none_deleted()
            new = read_versioned(self.folder / _NEW, Seen)
            current = self.store.fetch(this.current, self.folder)
            if given := self.options.challenger:
                challenger = self.store.add(locate_model(str(given))).id
                tested = self.store.fetch(challenger, self.folder)
                checks, examples = self._run_gate(this, current, tested)
                self._require_none_deleted()
            else:
                # It has learnt from the round's articles, so it is stored as late as can be.
                model = self._train(this, current)
                self._require_none_deleted()
                checks, examples = self._run_gate(this, current, model.path)
                challenger = self._stored(this, model)
        verdict = self._verdict(this, challenger, checks, examples)
        log = VerdictLog(self.store)
        log.write(verdict, new)
        # A deletion of this very moment may have looked for the verdict before it was written.
        if deletions := round_data.deletions_so_far(self.options, self.caller):
            log.erase_examples(deletions, self.caller.note)
        return self.apply(verdict.without(deletions))

    def apply(self, verdict: Verdict) -> RoundResult:
        log = VerdictLog(self.store)
        outcome = verdict.outcome(promoted=log.promote(verdict))
        shutil.rmtree(self.folder, ignore_errors=True)  # It holds the text of articles.
        if not verdict.passed and self.store.pointers().candidate == verdict.challenger:
            advice = "`models rollback` withdraws it"
            self.caller.note(f"{verdict.challenger} is still the candidate: {advice}")
        return RoundResult(outcome, verdict.reasons, verdict, log.path_of(verdict), verdict.brand)

    def _train(self, this: Round, model: Path) -> ModelFolder:
        """Train on the headlines, and then on preferences. Each stage has a process of its own."""
        caller = self.caller
        for stage in STAGES:
            if stage == "preferences" and (pairs := this.counts["pairs"]) < MIN_PAIRS:
                caller.note(f"not training on preferences: there are {pairs} pairs")
                break
            words = stage_words(stage, model, self.folder, self.options)
            caller.note(without_secrets(shlex.join(["train", *words])))
            with self._deferring_stop() as stop:
                result = train(*words, progress=self._relay, stop=stop)
            if stop.is_set():  # The request came too late to interrupt this stage.
                raise Stopped(result.step)
            model = result.out
        return locate_model(str(model))

    def _relay(self, progress: Progress) -> None:
        """Samples are left out, since they would stay in the log of a scheduler or a Ray job."""
        self._require_files()
        self.caller.send(replace(progress, metrics=figures_of(progress.metrics)))

    def _run_gate(
        self, this: Round, current: Path, challenger: Path
    ) -> tuple[list[Check], list[Example]]:
        articles = round_data.articles_of(self.folder, "test")
        preferences = round_data.preferences_of(self.folder)
        models = [str(current), str(challenger)]
        # A KeyboardInterrupt inside an event loop can leave a task that never ends.
        with self._deferring_stop() as stop:
            old, new = asyncio.run(self._predict(models, articles, preferences, stop))
        if stop.is_set():
            raise Stopped
        suggested = {key_of(each) for each in articles if preferences.was_suggested(each)}
        checks = gate(old, new, articles, suggested, self.options.margins, this.serves)
        return checks, self._examples(articles[-_EXAMPLES:], old, new)

    def _examples(self, articles: list[Article], old: System, new: System) -> list[Example]:
        listed = read_versioned(self.folder / NAMES, RoundArticles)
        names = {round_data.in_corpus(each): each for each in listed.names}
        examples = []
        for article in articles:
            key, brand = key_of(article), brand_key(article.brand)
            if key in old.predictions:
                example = Example(
                    published=article.title,
                    current=old.predictions[key].texts,
                    challenger=[] if key in new.failures else new.predictions[key].texts,
                    # One that had no id has been given the hash of its text.
                    article=names.get((article.id, brand)) or names.get(("", brand)),
                )
                examples.append(example)
        return examples

    def _stored(self, this: Round, model: ModelFolder) -> str:
        """Add the model to the store, unless an article is deleted before the copy is done."""
        self._require_none_deleted()
        name = f"{safe_name(this.brand.casefold()) or 'retrained'}-{this.id[:8]}"
        before = self.store.ids()
        version = self.store.add(model, name).id
        try:
            self._require_none_deleted()
        except ArticleDeleted:
            if version not in before:
                self.store.remove(version)
            raise
        return version

    def _verdict(
        self, this: Round, challenger: str, checks: list[Check], examples: list[Example]
    ) -> Verdict:
        decision = decide(checks)
        if challenger == this.current:
            decision = Decision("too few to tell", ["it is the current model"])
        return Verdict(
            **this.model_dump(),
            challenger=challenger,
            passed=decision.finding == "better",
            finding=decision.finding,
            articles_needed=decision.articles_needed,
            share=self.options.share,
            last_change=self.store.pointers().time,
            reasons=decision.reasons,
            checks=checks,
            examples=examples,
        )

    async def _predict(
        self, models: list[str], tests: list[Article], preferences: Preferences, stop: Event
    ) -> list[System]:
        def status(message: str, done: int = 0, total: int | None = None) -> None:
            if stop.is_set():
                raise Stopped
            self._require_files()
            self.caller.status(message, done, total)

        status("Loading both models")
        async with contest_of(models, self.options, preferences.pairs_for) as contest:
            return await contest.collect(tests, self.folder / "predictions", status)

    def _require_files(self) -> None:
        if not (self.folder / NAMES).exists():
            raise ArticleDeleted

    def _require_none_deleted(self) -> None:
        if may_hold(self.folder, round_data.deletions_so_far(self.options, self.caller)):
            erase_round(self.folder)
            raise ArticleDeleted

    @contextmanager
    def _deferring_stop(self) -> Iterator[Event]:
        """A request to stop must not be lost in a failure that a deletion causes."""
        with self.caller.deferring_stop() as stop:
            try:
                yield stop
            except Exception:
                if stop.is_set() and not (self.folder / NAMES).exists():
                    raise Stopped from None
                raise

    @contextmanager
    def _minding_deletions(self) -> Iterator[None]:
        """A step whose files are erased under it may fail in any way, or write some again."""
        try:
            yield
        except BaseException as error:
            if (self.folder / NAMES).exists():
                raise
            erase_round(self.folder)
            if isinstance(error, Stopped | KeyboardInterrupt):
                raise
            raise ArticleDeleted from None
