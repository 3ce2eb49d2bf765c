"""One round of retraining, for a brand or the default model: learn, run the gate, and promote."""

import shutil
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from headsmith_evaluator.retraining.gate import Decision, decide
from headsmith_evaluator.retraining.verdicts import ID_FORMAT, Round, Verdict, VerdictLog
from headsmith_evaluator.retraining.work_folders import NAMES, RoundArticles
from headsmith_shared.model_store.locate import DEFAULT_MODEL, ModelFolder, locate_model
from headsmith_shared.model_store.seen import Seen
from headsmith_shared.model_store.store import ModelStore
from headsmith_shared.model_store.version import safe_name
from headsmith_shared.storage.atomic import write_atomically
from headsmith_shared.storage.versioned import read_versioned
from headsmith_trainer.corpus.mix import Mix
from headsmith_workflows.gathering import deletions_so_far
from headsmith_workflows.options import Plan, RoundResult
from headsmith_workflows.tried import record_round
from headsmith_workflows.workspace import ArticleDeleted, Challenge, Method, Workspace

_ROUND, _NEW = "round.json", "new.json"


@dataclass(frozen=True)
class RoundJob:
    """Runs or resumes one round. `store` has the pointers that it may move."""

    store: ModelStore
    space: Workspace
    method: Method
    settings: dict[str, Any]

    def unfinished(self) -> Round | None:
        """The round in the folder, if it is still the one that these settings would begin."""
        if self.space.is_erased or not (self.space.folder / _ROUND).exists():
            return None
        this = read_versioned(self.space.folder / _ROUND, Round)
        is_finished = any(each.id == this.id for each in VerdictLog(self.store).verdicts())
        is_same = (this.current, this.settings) == (self.store.current(), self.settings)
        return this if is_same and not is_finished else None

    def start(self, mix: Mix, brands: list[str]) -> Round:
        """Write the round's data. `brands` are those that the default model would serve."""
        folder = self.space.folder
        shutil.rmtree(folder, ignore_errors=True)
        listed = RoundArticles(names=[each.name for each in self.method.stories(mix)])
        write_atomically(folder / NAMES, listed.model_dump_json())
        try:
            with self.space.minding_deletions():
                self.space.require_none_deleted()
                counts = self.method.write_data(self.space, mix)
                this = Round(
                    id=datetime.now(UTC).strftime(ID_FORMAT),
                    brand=self.store.brand,
                    serves=brands,
                    current=self.store.current() or self._default_model(),
                    settings=self.settings,
                    through=mix.through,
                    counts=counts,
                )
                write_atomically(folder / _NEW, Seen(keys=set(mix.new)).model_dump_json())
                write_atomically(folder / _ROUND, this.model_dump_json(indent=2))
                self.space.require_files()
        except BaseException:
            shutil.rmtree(folder, ignore_errors=True)
            raise
        return this

    def plan(self, this: Round) -> Plan:
        current = (
            self._fetched(this.current) if self.store.current() else locate_model(this.current)
        )
        return self.method.plan(self.space, this, current)

    def finish(self, this: Round) -> RoundResult:
        space = self.space
        with space.minding_deletions():
            space.require_none_deleted()
            new = read_versioned(space.folder / _NEW, Seen)
            challenge = self.method.challenge(space, this, self._fetched(this.current))
            # It has learnt from the round's articles, so it is stored as late as can be.
            challenger = self._stored(this, challenge.model)
        verdict, log = self._verdict(this, challenger, challenge), VerdictLog(self.store)
        record_round(self.store, verdict, new)
        log.write(verdict)
        # A deletion of this very moment may have looked for the verdict before it was written.
        if deletions := deletions_so_far(space.options, space.caller):
            log.erase_examples(deletions, space.caller.note)
        return self.apply(verdict.without(deletions))

    def apply(self, verdict: Verdict) -> RoundResult:
        log = VerdictLog(self.store)
        outcome = verdict.outcome(promoted=log.promote(verdict))
        shutil.rmtree(self.space.folder, ignore_errors=True)  # It holds the text of articles.
        if not verdict.passed and self.store.pointers().candidate == verdict.challenger:
            advice = "`models rollback` withdraws it"
            self.space.caller.note(f"{verdict.challenger} is still the candidate: {advice}")
        return RoundResult(
            outcome, verdict.reasons, verdict, log.path_of(verdict.id), verdict.brand
        )

    def _default_model(self) -> str:
        """It answers while the store is empty. It is stored so that a rollback can return to it."""
        if self.space.options.dry_run:
            return DEFAULT_MODEL
        self.space.caller.status("Copying the default model to the store")
        default, version = self.store.for_brand(""), self.store.add(locate_model(DEFAULT_MODEL)).id
        pointers = default.promote(
            version, lambda now: now if now.current else now.promoted(version), "the default model"
        )
        return str(pointers.current)

    def _fetched(self, version: str) -> ModelFolder:
        return locate_model(str(self.store.fetch(version, self.space.folder)))

    def _stored(self, this: Round, model: ModelFolder) -> str:
        """Add the model to the store, unless an article is deleted before the copy is done."""
        self.space.require_none_deleted()
        name = f"{safe_name(this.brand.casefold()) or 'retrained'}-{this.id[:8]}"
        before = self.store.ids()
        version = self.store.add(model, None if self.space.options.challenger else name).id
        try:
            self.space.require_none_deleted()
        except ArticleDeleted:
            if version not in before:
                self.store.remove(version)
            raise
        return version

    def _verdict(self, this: Round, challenger: str, challenge: Challenge) -> Verdict:
        decision = decide(challenge.checks)
        if challenger == this.current:
            decision = Decision("too few to tell", ["it is the current model"])
        return Verdict(
            **this.model_dump(),
            challenger=challenger,
            passed=decision.finding == "better",
            finding=decision.finding,
            articles_needed=decision.articles_needed,
            share=self.space.options.share,
            last_change=self.store.pointers().time,
            reasons=decision.reasons,
            checks=challenge.checks,
            examples=challenge.examples,
            likes=list(challenge.likes),
        )
