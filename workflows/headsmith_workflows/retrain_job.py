"""A whole retrain: which brands get a round of their own, and which share the default model's."""

import shutil
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from filelock import Timeout

from headsmith.v1 import evaluator_pb2 as pb
from headsmith_evaluator.retraining import work_folders
from headsmith_evaluator.retraining.erasure import erase_from_stores, erase_rounds
from headsmith_evaluator.retraining.verdicts import VerdictLog
from headsmith_generator.choosing.pools import is_for
from headsmith_shared.errors import HeadsmithError, Reason, invalid_setting, shorten
from headsmith_shared.model_store.folder import is_adapter, is_taste
from headsmith_shared.model_store.locate import locate_model
from headsmith_shared.model_store.pointers import brand_key
from headsmith_shared.model_store.seen import Seen, seen_by
from headsmith_shared.model_store.store import ModelStore, brand_folder
from headsmith_trainer import Stopped
from headsmith_trainer.child_process import Caller
from headsmith_trainer.corpus.mix import Mix
from headsmith_trainer.corpus.sources import Sources
from headsmith_trainer.ray_session import RayOnDemand
from headsmith_workflows.choosing.grader import grader_in_use
from headsmith_workflows.choosing.method import LearningToChoose
from headsmith_workflows.gathering import deletions_so_far, exported_feedback, gather
from headsmith_workflows.options import RetrainOptions, RetrainResult, RoundResult, store_or_default
from headsmith_workflows.round import RoundJob
from headsmith_workflows.settings import checked_settings
from headsmith_workflows.tried import base_of, read_tried
from headsmith_workflows.workspace import ArticleDeleted, Method, TooLittleData, Workspace

_LOCK_SECONDS = 1  # A deletion takes the lock for a moment, to learn whether a retrain is running.


class RetrainJob:
    """Runs a retrain's rounds one after another, in the child process that `api.retrain` starts."""

    def __init__(self, archive: Sources, options: RetrainOptions, caller: Caller) -> None:
        self._archive, self._options, self._caller = archive, options, caller
        self._store = ModelStore(store_or_default(options.store))
        self._settings = checked_settings(archive, options)
        self._challenger = locate_model(str(options.challenger)) if options.challenger else None
        path = self._challenger and self._challenger.path
        is_whole_model = path and not (is_adapter(path) or is_taste(path))
        self._is_together = options.together or bool(is_whole_model and not options.only)
        self._seen = cache(self._seen_by)
        self._faults: dict[str, Exception] = {}  # By brand.
        self._ray = RayOnDemand()
        self._graders: dict[str, str] = {}  # By brand, for learning to choose.

    def run(self) -> RetrainResult:
        with self._work_folder() as folder, self._ray:
            results = self._finish_pending(folder)
            results += self._run_rounds(folder, {brand_key(each.brand) for each in results})
            if self._faults:
                raise self._failure(results)
            if not (self._options.only or self._challenger):  # Else others' rounds may resume.
                shutil.rmtree(folder, ignore_errors=True)
        return RetrainResult(results)

    def _finish_pending(self, folder: Path) -> list[RoundResult]:
        if self._options.dry_run:
            return []
        verdicts = VerdictLog(self._store).verdicts(self._caller.note)
        latest = {brand_key(each.brand): each for each in verdicts}
        results = []
        for verdict in latest.values():
            job = self._job(folder, verdict.brand)
            with suppress(HeadsmithError):  # If it lasts, the brand's own round will report it.
                if VerdictLog(job.store).is_pending(verdict):
                    self._caller.note("finishing an earlier retrain, stopped just before promoting")
                    results.append(job.apply(verdict))
        return results

    def _run_rounds(self, folder: Path, done: set[str]) -> list[RoundResult]:
        deletions = deletions_so_far(self._options, self._caller)
        if deletions and not self._options.dry_run:  # Finish what deletions could not reach.
            erase_rounds(folder, deletions)
            for note in erase_from_stores([self._store], deletions):
                self._caller.note(f"of a deleted article: {note}")
        archive, options, caller = self._archive, self._options, self._caller
        feedback = exported_feedback(archive, options, caller)
        if options.method == "choose":
            self._graders = self._graders_for(feedback)
        mixes = gather(archive, feedback, options, deletions, self._new_mix, caller)
        own, shared = self._divided(mixes)
        rounds = [(each.brand, [each]) for each in own]
        if shared or not own:
            rounds.append(("", shared))
        brands, results = [each.brand for each in mixes.values()], []
        for brand, parts in rounds:
            if brand not in self._faults and brand_key(brand) not in done:
                job = self._job(folder, brand)
                lock = nullcontext() if self._options.dry_run else job.store.retraining()
                with self._noting_faults(brand), lock:
                    results.append(self._round(job, parts, brands))
        return results

    def _graders_for(self, feedback: list[pb.Feedback]) -> dict[str, str]:
        """Brands in different languages may have different graders. "" is for the shared round."""
        by_brand = defaultdict[str, list[pb.Feedback]](list)
        for each in feedback:
            by_brand[brand_key(each.brand)].append(each)
        by_brand[""] = feedback
        return {key: grader_in_use(self._options.verifier, its) for key, its in by_brand.items()}

    def _settings_for(self, brand: str) -> dict[str, Any]:
        if not self._graders:
            return self._settings
        grader = self._graders.get(brand_key(brand), self._graders[""])
        return self._settings | {"grader": grader}

    def _divided(self, mixes: dict[str, Mix]) -> tuple[list[Mix], list[Mix]]:
        """The brands that get a round each, and those that share the default model's."""
        if only := self._options.only:
            if absent := [each for each in only if brand_key(each) not in mixes]:
                found = shorten(", ".join(each.brand for each in mixes.values()), 400)
                self._caller.note(f"no article is of {' or '.join(absent)}. The brands: {found}")
            return [mixes.get(brand_key(each)) or self._new_mix(each) for each in only], []
        with_own, own, shared = self._brands_with_a_version(), list[Mix](), list[Mix]()
        for key, mix in sorted(mixes.items()):
            is_large = len(mix.new) >= self._options.least_new or mix.brand in self._faults
            is_own = key in with_own or is_large or self._challenger
            (own if key and is_own and not self._is_together else shared).append(mix)
        return own, shared

    def _brands_with_a_version(self) -> set[str]:
        pointers = self._store.all_pointers(damaged={})[1:]
        return {brand_key(each.brand) for each in pointers if each.current or each.candidate}

    def _round(self, job: RoundJob, parts: list[Mix], brands: list[str]) -> RoundResult:
        """`parts` are the round's brands' articles, and `brands` all that the data has."""
        while True:
            deletions = deletions_so_far(self._options, self._caller)
            for each in parts:
                each.forget(deletions)
            try:
                return self._try_round(job, parts, brands)
            except ArticleDeleted:
                self._caller.note("one of its articles was deleted, so the round starts again")

    def _try_round(self, job: RoundJob, parts: list[Mix], brands: list[str]) -> RoundResult:
        brand = job.store.brand
        if this := job.unfinished():
            self._caller.note(f"resuming retrain {this.id}")
            return job.finish(this)
        mix = self._new_mix(brand)
        if fault := self._faults.get(brand):
            raise fault
        for each in parts:
            mix.absorb(each)
        if waiting := self._waiting(job, mix, parts):
            return waiting
        current = job.store.current()
        known = self._store.manifest(current).prompt.brands if current else ()
        with_own = self._brands_with_a_version()
        served = []
        if not brand:
            served = [
                each for each in (*brands, *known) if each and brand_key(each) not in with_own
            ]
        try:
            this = job.start(mix, served)
        except TooLittleData as cause:
            return RoundResult("too little data", [str(cause)], brand=brand)
        if self._options.dry_run:
            return RoundResult("dry run", [], brand=brand, plan=job.plan(this))
        self._caller.note(f"{brand or 'the default model'}: {this.counts['new']:,} new articles")
        return job.finish(this)

    def _waiting(self, job: RoundJob, mix: Mix, parts: list[Mix]) -> RoundResult | None:
        """The result of a round that must wait for more articles."""
        store, least, path = job.store, self._options.least_new, None
        attempts, current = read_tried(store).of(job.settings), store.current()
        used = attempts.used_up(current, current and base_of(store, current), job.settings)
        if self._options.back_catalogue:
            used = Seen(keys=used.keys)
        count = mix.count_not_in(used)
        if (last := attempts.refusal_for(current, job.settings)) and count < len(mix.new):
            least, path = (
                min(least, last.more_needed or least),
                VerdictLog(store).path_of(last.round),
            )
            reason = (
                f"retrain {last.round} refused a model on these articles ({last.result}): see "
                f"`headsmith models show {last.challenger}`. {count:,} have come since, "
                f"and another try needs {least:,} or other settings"
            )
        else:
            detail = ""
            if not store.brand and any(each.brand for each in parts):
                counts = (f"{e.brand or 'no brand'} has {e.count_not_in(used):,}" for e in parts)
                detail = f" ({shorten(', '.join(counts), 1000)})"
            reason = f"{count:,} new articles{detail}, and --min-new is {least:,}"
        if count >= least:
            return None
        return RoundResult("too little data", [reason], None, path, store.brand)

    def _new_mix(self, brand: str) -> Mix:
        store, seen = self._store.for_brand("" if self._is_together else brand), Seen()
        only = set(map(brand_key, self._options.only))
        if not only or brand_key(brand) in only:
            with self._noting_faults(brand):
                seen = self._seen(store.current(), self._settings_for(store.brand).get("grader"))
        most = self._options.test_articles if self._challenger else self._options.max_new
        takes_pools = self._options.method == "choose"
        return Mix(seen, most, self._options.archive_ratio, brand, takes_pools)

    def _seen_by(self, version: str | None, grader: str | None) -> Seen:
        """What a taste has seen counts only for the next taste with its grader and slot."""
        seen = Seen()
        if version:
            taste = self._store.taste(version)
            slot = self._options.learn_slot
            if taste and (taste.grader_version != grader or (slot and not is_for(taste, slot))):
                version = self._store.writer_of(version)
            seen = self._store.seen_by(version)
        seen |= seen_by(self._challenger) if self._challenger else Seen()
        return Seen(keys=seen.keys) if self._options.back_catalogue else seen

    def _job(self, folder: Path, brand: str) -> RoundJob:
        store, own = self._store.for_brand(brand), folder / brand_folder(brand)
        space = Workspace(own, self._options, self._caller)
        settings = self._settings_for(brand)
        return RoundJob(store, space, self._method(settings), settings)

    def _method(self, settings: dict[str, Any]) -> Method:
        if self._options.method == "choose":
            return LearningToChoose(settings.get("grader", ""))
        from headsmith_workflows.writing.method import LearningToWrite  # A slow import.

        return LearningToWrite(self._options, self._ray)

    @contextmanager
    def _noting_faults(self, brand: str) -> Iterator[None]:
        """One brand's failure must hold back no other."""
        try:
            yield
        except Stopped:
            raise
        except Exception as error:
            self._faults[brand] = error

    def _failure(self, results: list[RoundResult]) -> Exception:
        first = next(iter(self._faults.values()))
        if not results and len(self._faults) == 1:
            return first
        parts = [f"{brand or 'the default model'} failed: {e}" for brand, e in self._faults.items()]
        parts += [f"{each.brand or 'the default model'}: {each.outcome}" for each in results]
        reason = first.reason if isinstance(first, HeadsmithError) else Reason.INTERNAL
        return HeadsmithError(reason, ". ".join(parts))

    @contextmanager
    def _work_folder(self) -> Iterator[Path]:
        if self._options.dry_run:
            with TemporaryDirectory(prefix="headsmith-") as scratch:
                yield Path(scratch, "rounds")
            return
        work = (self._options.work or work_folders.default_work()).expanduser()
        folder = work_folders.rounds_folder(work, self._store)
        try:
            lock = work_folders.lock_of(folder, _LOCK_SECONDS).acquire()
        except Timeout:
            raise invalid_setting(f"another retrain is still running in {work}") from None
        except OSError as error:
            raise invalid_setting(f"--work {work}: {error.strerror}") from None
        with lock:
            work_folders.register(folder, self._store)
            try:
                yield folder
            finally:
                work_folders.remove_if_empty(folder, self._store)
