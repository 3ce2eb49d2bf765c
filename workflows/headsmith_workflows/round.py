"""One round of retraining, for a brand or for the default model: train, run the gate, and promote.

Every step leaves files from which a rerun resumes.
"""

import asyncio
import json
import shlex
import shutil
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from threading import Event
from typing import Any

from headsmith.v1 import evaluator_pb2 as pb
from headsmith_evaluator.retraining.gate import Decision, decide, gate
from headsmith_evaluator.retraining.verdicts import Example, Round, Verdict, VerdictLog
from headsmith_evaluator.scoring.articles import key_of
from headsmith_evaluator.scoring.predictions import System
from headsmith_shared.model_store.locate import ModelFolder, locate_model
from headsmith_shared.model_store.seen import Seen
from headsmith_shared.model_store.store import ModelStore
from headsmith_shared.model_store.version import safe_name
from headsmith_shared.storage.atomic import write_atomically
from headsmith_shared.storage.filesystem import without_secrets
from headsmith_shared.storage.versioned import read_versioned
from headsmith_shared.text.article import Article
from headsmith_trainer import Stopped, train
from headsmith_trainer.child_process import Caller
from headsmith_trainer.corpus.mix import Mix
from headsmith_trainer.data.preferences import Preferences
from headsmith_workflows import round_data
from headsmith_workflows.gate_predictions import contest_of
from headsmith_workflows.options import RetrainOptions, RoundResult
from headsmith_workflows.stages import MIN_PAIRS, STAGES, stage_words

_ROUND = "round.json"
_EXAMPLES = 10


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
        if not (self.folder / _ROUND).exists():
            return None
        this = read_versioned(self.folder / _ROUND, Round)
        is_finished = any(each.id == this.id for each in VerdictLog(self.store).verdicts())
        is_same = (this.current, this.settings) == (self.store.current(), self.settings)
        return this if is_same and not is_finished else None

    def start(self, mix: Mix, feedback: list[pb.Feedback], brands: list[str]) -> Round:
        """Write the round's data. `brands` are those that the default model would serve."""
        shutil.rmtree(self.folder, ignore_errors=True)
        try:
            counts = round_data.write_round_data(
                self.folder, mix, feedback, self.options, self.caller
            )
        except BaseException:
            shutil.rmtree(self.folder, ignore_errors=True)
            raise
        this = Round(
            id=f"{datetime.now(UTC):%Y%m%dT%H%M%S%f}",
            brand=self.store.brand,
            serves=brands,
            current=str(self.store.current()),
            settings=self.settings,
            through=mix.through,
            counts=counts,
        )
        write_atomically(self.folder / "new.json", Seen(keys=set(mix.new)).model_dump_json())
        write_atomically(self.folder / _ROUND, this.model_dump_json(indent=2))
        return this

    def finish(self, this: Round) -> RoundResult:
        current = self.store.fetch(this.current, self.folder)
        if given := self.options.challenger:
            challenger = self.store.add(locate_model(str(given)))
        else:
            name = f"{safe_name(this.brand.casefold()) or 'retrained'}-{this.id[:8]}"
            challenger = self.store.add(self._train(this, current), name)
        verdict = self._run_gate(this, current, challenger.id)
        VerdictLog(self.store).write(verdict, read_versioned(self.folder / "new.json", Seen))
        return self.apply(verdict)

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
            with caller.deferring_stop() as stop:
                result = train(*words, progress=caller.send, stop=stop)
            if stop.is_set():  # The request came too late to interrupt this stage.
                raise Stopped(result.step)
            model = result.out
        return locate_model(str(model))

    def _run_gate(self, this: Round, current: Path, challenger: str) -> Verdict:
        """Compare the two models. The store's copy is tested, since it is what would be served."""
        articles = round_data.articles_of(self.folder, "test")
        models = [current, self.store.fetch(challenger, self.folder)]
        # A KeyboardInterrupt inside an event loop can leave a task that never ends.
        with self.caller.deferring_stop() as stop:
            old, new = asyncio.run(self._predict(models, articles, stop))
        if stop.is_set():
            raise Stopped
        ids = set(json.loads((self.folder / round_data.SUGGESTED).read_bytes()))
        suggested = {key_of(each) for each in articles if each.id in ids}
        checks = gate(old, new, articles, suggested, self.options.margins, this.serves)
        decision = decide(checks)
        if challenger == this.current:
            decision = Decision("too few to tell", ["it is the current model"])
        examples = [
            Example(
                published=each.title,
                current=old.predictions[key].texts,
                challenger=[] if key in new.failures else new.predictions[key].texts,
            )
            for each in articles[-_EXAMPLES:]
            if (key := key_of(each)) in old.predictions
        ]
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

    async def _predict(self, models: list[Path], tests: list[Article], stop: Event) -> list[System]:
        def status(message: str, done: int = 0, total: int | None = None) -> None:
            if stop.is_set():
                raise Stopped
            self.caller.status(message, done, total)

        status("Loading both models")
        pairs_for = Preferences(self.folder / round_data.PREFERENCES).pairs_for
        async with contest_of(models, self.options, pairs_for) as contest:
            return await contest.collect(tests, self.folder / "predictions", status)
