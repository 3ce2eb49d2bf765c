"""One round of retraining: gather the data, train, run the gate, and promote.

Every step leaves files from which a rerun resumes.
"""

import asyncio
import json
import os
import shlex
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path
from threading import Event
from typing import Any

from filelock import FileLock, Timeout

from headsmith.v1.generator_pb2 import Decoding
from headsmith_evaluator.options import Margins
from headsmith_evaluator.scoring.articles import digest, key_of
from headsmith_evaluator.scoring.collector import Collector
from headsmith_evaluator.scoring.gate import gate
from headsmith_evaluator.scoring.predictions import System
from headsmith_generator.options import NO_VERIFIER, GeneratorOptions
from headsmith_generator.style.house import read_house_style
from headsmith_shared.bulk_client import BATCHABLE, BulkRequest
from headsmith_shared.errors import invalid_setting
from headsmith_shared.model_store.locate import ModelFolder, locate_model
from headsmith_shared.model_store.manifest import manifest_of, read_manifest
from headsmith_shared.model_store.store import ModelStore
from headsmith_shared.models.loader import load_model
from headsmith_shared.storage.atomic import write_atomically
from headsmith_shared.storage.filesystem import without_secrets
from headsmith_shared.storage.home import home
from headsmith_shared.storage.versioned import read_versioned
from headsmith_shared.text.article import Article
from headsmith_trainer import Stopped, train
from headsmith_trainer.child_process import Caller
from headsmith_trainer.corpus.mix import NEVER, Mix
from headsmith_trainer.corpus.reader import Corpus
from headsmith_trainer.corpus.sources import Sources
from headsmith_trainer.ray_session import LOCAL, reachable_host
from headsmith_trainer.recipes.loader import load_recipe
from headsmith_trainer.recipes.recipe import LearningKeys
from headsmith_workflows import round_data
from headsmith_workflows.local_generator import local_generator
from headsmith_workflows.options import RetrainOptions, RetrainResult, store_or_default
from headsmith_workflows.verdicts import Example, Round, Verdict, VerdictLog

_STAGES = ("finetune", "preferences")
_RESERVED_KEYS = ("model", "corpus", "preferences", "out", "storage", "stage")
_ROUND = "round.json"
_MIN_PAIRS = 16
_EXAMPLES = 10


class RetrainJob:
    """Runs or resumes one round, in the child process that `api.retrain` starts."""

    def __init__(self, archive: Sources, options: RetrainOptions, caller: Caller) -> None:
        self._archive, self._options, self._caller = archive, options, caller
        self._margins = Margins(options.rouge_margin, options.warning_margin)
        self._store = ModelStore(store_or_default(options.store))
        self._work = (options.work or home() / "retrain").expanduser()
        # The folder is named after the store, so that nothing else in `work` is ever deleted.
        self._folder = self._work.resolve() / f"round-{digest(str(self._store))}"
        self._challenger = locate_model(str(options.challenger)) if options.challenger else None
        self._settings = self._checked_settings()

    def run(self) -> RetrainResult:
        log, note = VerdictLog(self._store), self._caller.note
        with self._locked():
            past = log.verdicts()
            if past and log.is_pending(past[-1]):
                note("finishing an earlier retrain, which was stopped just before promoting")
                verdict = past[-1]
            else:
                try:
                    this, current = self._resume_or_start(past)
                except round_data.TooLittleData as cause:
                    return RetrainResult("too little data", [str(cause)])
                name = None if self._challenger else f"retrained-{this.id[:8]}"
                challenger = self._store.add(self._challenger or self._train(this, current), name)
                log.write(verdict := self._run_gate(this, current, challenger.id))
            outcome = verdict.outcome(promoted=log.promote(verdict))
            shutil.rmtree(self._folder, ignore_errors=True)  # It holds the text of articles.
        if not verdict.passed and self._store.pointers().candidate == verdict.challenger:
            note(f"{verdict.challenger} is still the candidate: `models rollback` withdraws it")
        return RetrainResult(outcome, verdict.reasons, verdict, log.path_of(verdict))

    def _resume_or_start(self, past: list[Verdict]) -> tuple[Round, Path]:
        """Return a round whose data is on disk, and the folder of the current model."""
        store, folder = self._store, self._folder
        if not (version := store.pointers().current):
            advice = "headsmith models add MODEL --promote"
            raise invalid_setting(f"{store} has no current model to improve on. Run: {advice}")
        if (folder / _ROUND).exists():
            this = read_versioned(folder / _ROUND, Round)
            is_finished = any(each.id == this.id for each in past)
            if (this.current, this.settings) == (version, self._settings) and not is_finished:
                self._caller.note(f"resuming retrain {this.id}")
                return this, store.fetch(version, folder)

        shutil.rmtree(folder, ignore_errors=True)
        current, given = store.fetch(version, folder), self._challenger
        manifests = [read_manifest(current), *([manifest_of(given)] if given else [])]
        mix = Mix(max(each.trained_through or NEVER for each in manifests), datetime.now(UTC))
        tried = max((each.through for each in past if self._used_up(each, version)), default=NEVER)
        try:
            counts = round_data.write_round_data(
                folder, mix, tried, self._archive, self._options, self._caller
            )
        except BaseException:
            shutil.rmtree(folder, ignore_errors=True)
            raise
        round_id = f"{datetime.now(UTC):%Y%m%dT%H%M%S%f}"
        this = Round(
            id=round_id,
            current=version,
            settings=self._settings,
            through=mix.through,
            counts=counts,
        )
        write_atomically(folder / _ROUND, this.model_dump_json(indent=2))
        return this, current

    def _used_up(self, earlier: Verdict, version: str) -> bool:
        """Whether an earlier round's data no longer counts as new to the model `version`.

        Data that failed the gate may be tried again with other settings. Data that passed may not.
        """
        if version not in (earlier.current, earlier.challenger):
            return False
        both_train = not (self._challenger or earlier.settings["challenger"])
        return earlier.settings == self._settings or (earlier.passed and both_train)

    def _train(self, this: Round, model: Path) -> ModelFolder:
        """Fine-tune, and then train on preferences. Each stage has a process of its own."""
        folder, caller = self._folder, self._caller
        # The new model keeps the current one's languages, even any that are rare in this data.
        languages = json.dumps(load_model(str(model)).languages)
        for stage in _STAGES:
            keys = [f"languages={languages}", *self._overrides_for(stage), f"model={model}"]
            keys += [f"corpus={folder / round_data.CORPUS}", f"out={folder / stage}"]
            if stage == "preferences":
                if (pairs := this.counts["pairs"]) < _MIN_PAIRS:
                    caller.note(f"not training on preferences: there are {pairs} pairs")
                    break
                keys.append(f"preferences={folder / round_data.PREFERENCES}")
            caller.note(without_secrets(shlex.join(["train", stage, *keys])))
            with caller.deferring_stop() as stop:
                result = train(stage, *keys, progress=caller.send, stop=stop)
            if stop.is_set():  # The request came too late to interrupt this stage.
                raise Stopped(result.step)
            model = folder / stage
        return locate_model(str(model))

    def _run_gate(self, this: Round, current: Path, challenger: str) -> Verdict:
        """Compare the two models. The store's copy is tested, since it is what would be served."""
        corpus = Corpus(str(self._folder / round_data.CORPUS))
        articles = [each for batch in corpus.batches("test") for each in batch]
        models = (current, self._store.fetch(challenger, self._folder))
        # A KeyboardInterrupt inside an event loop can leave a task that never ends.
        with self._caller.deferring_stop() as stop:
            old, new = (asyncio.run(self._predict(str(each), articles, stop)) for each in models)
        if stop.is_set():
            raise Stopped
        suggested = set(json.loads((self._folder / round_data.SUGGESTED).read_bytes()))
        checks = gate(old, new, articles, suggested, self._margins)
        failed = [str(each) for each in checks if each.passed is False]
        if challenger == this.current:
            failed = ["it is the current model"]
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
            passed=not failed,
            share=self._options.share,
            last_change=self._store.pointers().time,
            reasons=failed or [str(each) for each in checks if not each.brand],
            checks=checks,
            examples=examples,
        )

    async def _predict(self, model: str, articles: list[Article], stop: Event) -> System:
        def status(message: str, done: int = 0, total: int | None = None) -> None:
            if stop.is_set():
                raise Stopped
            self._caller.status(message, done, total)

        status("Loading")
        request = BulkRequest(None, Decoding(), allow_any_language=False, timeout=3600)
        collector = Collector(self._folder, BATCHABLE, status)
        # Otherwise a model that can verify would be held to its own warnings, and the other not.
        options = GeneratorOptions(model, style=self._options.style, verifier=NO_VERIFIER)
        async with local_generator(options) as client:
            return await collector.collect(client, request, None, articles, model)

    def _overrides_for(self, stage: str) -> list[str]:
        address = self._options.ray_address
        if "RAY_JOB_CONFIG_JSON_ENV_VAR" in os.environ:  # A Ray job trains on its own cluster.
            address = address or os.environ.get("RAY_ADDRESS")
        overrides = [*([f"ray_address={address}"] if address else []), *self._options.overrides]
        others = tuple(f"{each}." for each in _STAGES if each != stage)
        return [each.removeprefix(f"{stage}.") for each in overrides if not each.startswith(others)]

    def _checked_settings(self) -> dict[str, Any]:
        """Return the settings that identify a round. A mistake in them is refused at once."""
        settings: dict[str, Any] = {
            "challenger": self._challenger and self._challenger.version(),
            **asdict(self._margins),
            "archive_ratio": self._options.archive_ratio,
            "test_articles": self._options.test_articles,
            "archive": sorted(str(Path(each).resolve()) for each in self._archive.files),
            "style": read_house_style(self._options.style).version,
        }
        learning_keys = {*LearningKeys.model_fields, "epochs", "max_steps"}
        for stage in _STAGES:
            overrides = self._overrides_for(stage)
            for key in {each.partition("=")[0] for each in overrides}.intersection(_RESERVED_KEYS):
                raise invalid_setting(f"--set {key}=…: a retrain sets that itself")
            recipe = load_recipe(stage, [*overrides, "model=any"])
            if recipe.ray_address != LOCAL and not self._challenger:
                reachable_host(recipe.ray_address)
            settings[stage] = recipe.model_dump(
                mode="json", include=learning_keys, exclude_defaults=True
            )
        return settings

    @contextmanager
    def _locked(self) -> Iterator[None]:
        try:
            lock = FileLock(f"{self._folder}.lock", blocking=False).acquire()
        except Timeout:
            raise invalid_setting(f"another retrain is still running in {self._work}") from None
        except OSError as error:
            raise invalid_setting(f"--work {self._work}: {error.strerror}") from None
        with lock:
            yield
