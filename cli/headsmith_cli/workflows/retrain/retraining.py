"""One round of retraining. Every step leaves files from which a rerun goes on."""

import asyncio
import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from headsmith.v1.generator_pb2 import Decoding
from headsmith_cli.terminal import report
from headsmith_cli.views.progress import Bar
from headsmith_cli.workflows.retrain.gathering import CORPUS, PREFERENCES, SUGGESTED, Gathering
from headsmith_cli.workflows.retrain.records import Example, Round, Verdict, VerdictLog, new_id
from headsmith_cli.workflows.steps import run_step
from headsmith_cli.workflows.systems import SystemSpec
from headsmith_evaluator.options import Margins
from headsmith_evaluator.scoring.articles import digest, key_of
from headsmith_evaluator.scoring.collector import Collector
from headsmith_evaluator.scoring.gate import gate
from headsmith_generator.options import GeneratorOptions
from headsmith_generator.style.house import read_house_style
from headsmith_shared.errors import invalid_setting
from headsmith_shared.model_store.locate import ModelFolder, locate_model
from headsmith_shared.model_store.manifest import manifest_of, read_manifest
from headsmith_shared.models.loader import load_model
from headsmith_shared.rpc.bulk import BATCHABLE, BulkRequest
from headsmith_shared.storage.atomic import write_atomically
from headsmith_shared.storage.versioned import read_versioned
from headsmith_trainer.corpus.mix import NEVER
from headsmith_trainer.corpus.reader import Corpus
from headsmith_trainer.ray_session import LOCAL, reachable_host
from headsmith_trainer.recipes.loader import load_recipe
from headsmith_trainer.recipes.recipe import LearningKeys

_STAGES = ("finetune", "preferences")
_OURS_TO_SET = ("model", "corpus", "preferences", "out", "storage", "stage")
_ROUND = "round.json"
_FEWEST_PAIRS = 16
_EXAMPLES = 10


@dataclass(frozen=True)
class Retraining:
    log: VerdictLog
    work: Path
    gathering: Gathering
    changes: list[str]  # To the recipes, each perhaps with a stage and a dot before it.
    serving: GeneratorOptions
    margins: Margins
    share: float | None
    challenger: str | None  # A model to judge in place of training one.

    def run(self) -> tuple[Verdict, bool]:
        """The verdict, and whether the challenger was promoted."""
        given = locate_model(self.challenger) if self.challenger else None
        settings = self._settings(given)
        with self._alone() as folder:
            verdicts = self.log.verdicts()
            if verdicts and self.log.is_pending(verdicts[-1]):
                report("finishing an earlier retrain, which was stopped just before promoting")
                verdict = verdicts[-1]
            else:
                verdict = self._round(folder, settings, given, verdicts)
                self.log.write(verdict)
            is_promoted = self.log.promote(verdict)
            shutil.rmtree(folder, ignore_errors=True)  # It holds articles' text.
        if not verdict.passed and self.log.store.pointers().candidate == verdict.challenger:
            report(f"{verdict.challenger} is still the candidate: `models rollback` withdraws it")
        return verdict, is_promoted

    def _round(
        self, folder: Path, settings: dict[str, Any], given: ModelFolder | None, past: list[Verdict]
    ) -> Verdict:
        store = self.log.store
        if not (version := store.pointers().current):
            advice = "headsmith models add MODEL --promote"
            raise invalid_setting(f"{store} has no current model to improve on. Run: {advice}")
        this = read_versioned(folder / _ROUND, Round) if (folder / _ROUND).exists() else None
        if (
            this
            and (this.current, this.settings) == (version, settings)
            and this.id not in (each.id for each in past)
        ):
            report(f"resuming retrain {this.id}")
        else:
            this = None
            shutil.rmtree(folder, ignore_errors=True)
        current = store.fetch(version, folder)

        if not this:
            manifests = [read_manifest(current), *([manifest_of(given)] if given else [])]
            seen = max(each.trained_through or NEVER for each in manifests)
            # Data that failed deserves another try with other settings. Data that passed is used.
            tried = [
                each.through
                for each in past
                if version in (each.current, each.challenger)
                and (
                    each.settings == settings
                    or (each.passed and not given and not each.settings["challenger"])
                )
            ]
            try:
                through, counts = self.gathering.gather(folder, seen, max(tried, default=NEVER))
            except BaseException:
                shutil.rmtree(folder, ignore_errors=True)
                raise
            this = Round(
                id=new_id(), current=version, settings=settings, through=through, counts=counts
            )
            write_atomically(folder / _ROUND, this.model_dump_json(indent=2))

        name = None if given else f"retrained-{this.id[:8]}"
        challenger = store.add(given or self._train(folder, current, this), name).id
        return self._judge(folder, this, current, challenger)

    def _train(self, folder: Path, model: Path, this: Round) -> ModelFolder:
        # Or the model would come to refuse a language that happens to be rare in this week's news.
        languages = json.dumps(load_model(str(model)).languages)
        for stage in _STAGES:
            keys = [f"model={model}", f"corpus={folder / CORPUS}", f"out={folder / stage}"]
            if stage == "preferences":
                if this.counts["pairs"] < _FEWEST_PAIRS:
                    report(f"not training on preferences: there are {this.counts['pairs']} pairs")
                    break
                keys.append(f"preferences={folder / PREFERENCES}")
            run_step("train", stage, f"languages={languages}", *self._changes_for(stage), *keys)
            model = folder / stage
        return locate_model(str(model))

    def _judge(self, folder: Path, this: Round, current: Path, challenger: str) -> Verdict:
        """The stored copy is the one judged, since it is the one that would be served."""
        articles = [
            each for batch in Corpus(str(folder / CORPUS)).batches("test") for each in batch
        ]
        request = BulkRequest(None, Decoding(), allow_any_language=False, timeout=3600)
        with Bar() as bar:
            collector = Collector(folder, BATCHABLE, bar.show)
            old, new = (
                asyncio.run(
                    SystemSpec(replace(self.serving, model=str(model)), request).predict(
                        articles, [], collector
                    )
                )
                for model in (current, self.log.store.fetch(challenger, folder))
            )
        suggested = set(json.loads((folder / SUGGESTED).read_bytes()))
        checks = gate(old, new, articles, suggested, self.margins)
        failed = [str(each) for each in checks if each.passed is False]
        if challenger == this.current:
            failed = ["it is the current model"]
        examples = [
            Example(
                published=each.title,
                current=old.predictions[key].texts,
                challenger=new.predictions[key].texts,
            )
            for each in articles[-_EXAMPLES:]
            if (key := key_of(each)) in old.predictions
        ]
        return Verdict(
            **this.model_dump(),
            challenger=challenger,
            passed=not failed,
            share=self.share,
            last_change=self.log.store.pointers().time,
            reasons=failed or [str(each) for each in checks if not each.brand],
            checks=checks,
            examples=examples,
        )

    def _changes_for(self, stage: str) -> list[str]:
        others = tuple(f"{each}." for each in _STAGES if each != stage)
        return [
            each.removeprefix(f"{stage}.") for each in self.changes if not each.startswith(others)
        ]

    def _settings(self, given: ModelFolder | None) -> dict[str, Any]:
        """All that makes it another round. A mistake in them is refused now."""
        archive = self.gathering.archive.files
        settings: dict[str, Any] = {"challenger": given and given.version(), **asdict(self.margins)}
        settings |= {"archive_ratio": self.gathering.archive_ratio}
        settings |= {"test_articles": self.gathering.test_articles}
        settings |= {"archive": sorted(str(Path(each).resolve()) for each in archive)}
        settings |= {"style": read_house_style(self.serving.style).version}
        for stage in _STAGES:
            changes = self._changes_for(stage)
            for key in {each.partition("=")[0] for each in changes}.intersection(_OURS_TO_SET):
                raise invalid_setting(f"--set {key}=…: a retrain sets that itself")
            recipe = load_recipe(stage, [*changes, "model=any"])
            if recipe.ray_address != LOCAL and not given:
                reachable_host(recipe.ray_address)
            settings[stage] = recipe.model_dump(
                mode="json",
                include={*LearningKeys.model_fields, "epochs", "max_steps"},
                exclude_defaults=True,
            )
        return settings

    @contextmanager
    def _alone(self) -> Iterator[Path]:
        """Yields a folder that is named for the store, so nothing else there is ever deleted."""
        folder = self.work.resolve() / f"round-{digest(str(self.log.store))}"
        try:
            lock = FileLock(f"{folder}.lock", blocking=False).acquire()
        except Timeout:
            raise invalid_setting(f"another retrain is still running in {self.work}") from None
        except OSError as error:
            raise invalid_setting(f"--work {self.work}: {error.strerror}") from None
        with lock:
            yield folder
