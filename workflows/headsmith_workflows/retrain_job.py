"""A whole retrain: which brands get a round of their own, and which share the default model's."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from filelock import Timeout

from headsmith_evaluator.retraining import work_folders
from headsmith_evaluator.retraining.erasure import erase_from_stores, erase_rounds
from headsmith_evaluator.retraining.verdicts import Verdict, VerdictLog
from headsmith_shared.errors import HeadsmithError, Reason, invalid_setting, shorten
from headsmith_shared.model_store.folder import is_adapter
from headsmith_shared.model_store.locate import locate_model
from headsmith_shared.model_store.pointers import brand_key
from headsmith_shared.model_store.seen import Seen, seen_by
from headsmith_shared.model_store.store import ModelStore, brand_folder
from headsmith_trainer import Stopped
from headsmith_trainer.child_process import Caller
from headsmith_trainer.corpus.mix import Mix
from headsmith_trainer.corpus.sources import Sources
from headsmith_workflows.dry_run import plan_of
from headsmith_workflows.options import RetrainOptions, RetrainResult, RoundResult, store_or_default
from headsmith_workflows.round import ArticleDeleted, RoundJob
from headsmith_workflows.round_data import TooLittleData, deletions_so_far, gather
from headsmith_workflows.stages import checked_settings

_LOCK_SECONDS = 1  # A deletion takes the lock for a moment, to learn whether a retrain is running.


class RetrainJob:
    """Runs a retrain's rounds one after another, in the child process that `api.retrain` starts."""

    def __init__(self, archive: Sources, options: RetrainOptions, caller: Caller) -> None:
        self._archive, self._options, self._caller = archive, options, caller
        self._store = ModelStore(store_or_default(options.store))
        self._settings = checked_settings(archive, options)
        self._challenger = locate_model(str(options.challenger)) if options.challenger else None
        is_whole_model = self._challenger and not is_adapter(self._challenger.path)
        self._is_together = options.together or bool(is_whole_model and not options.only)
        self._seen = cache(self._seen_by)
        self._faults: dict[str, Exception] = {}  # By brand.

    def run(self) -> RetrainResult:
        if not self._store.current():
            advice = "Run: headsmith models add MODEL --promote"
            raise invalid_setting(f"{self._store} has no current model to improve on. {advice}")
        with self._work_folder() as folder:
            results = self._finish_pending(folder)
            results += self._run_rounds(folder, {brand_key(each.brand) for each in results})
            if self._faults:
                raise self._failure(results)
            if not (self._options.only or self._challenger):  # Else others' rounds may resume.
                shutil.rmtree(folder, ignore_errors=True)
        return RetrainResult(results)

    def _finish_pending(self, folder: Path) -> list[RoundResult]:
        verdicts = VerdictLog(self._store).verdicts(self._caller.note)
        latest = {brand_key(each.brand): each for each in verdicts}
        results = []
        for verdict in () if self._options.dry_run else latest.values():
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
        mixes = gather(self._archive, self._options, deletions, self._new_mix, self._caller)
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

    def _divided(self, mixes: dict[str, Mix]) -> tuple[list[Mix], list[Mix]]:
        """The brands that get a round each, and those that share the default model's."""
        if only := self._options.only:
            if absent := [each for each in only if brand_key(each) not in mixes]:
                found = shorten(", ".join(each.brand for each in mixes.values()), 400)
                self._caller.note(f"no article is of {' or '.join(absent)}. The brands: {found}")
            return [mixes.get(brand_key(each)) or self._new_mix(each) for each in only], []
        with_own, own, shared = self._brands_with_a_version(), list[Mix](), list[Mix]()
        for key, mix in sorted(mixes.items()):
            is_large = len(mix.new) >= self._options.min_new or mix.brand in self._faults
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
        known = self._store.manifest(str(job.store.current())).prompt.brands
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
            return RoundResult("dry run", [], brand=brand, plan=plan_of(job, this))
        self._caller.note(f"{brand or 'the default model'}: {this.counts['new']:,} new articles")
        return job.finish(this)

    def _waiting(self, job: RoundJob, mix: Mix, parts: list[Mix]) -> RoundResult | None:
        """The result of a round that must wait for more articles."""
        log, least = VerdictLog(job.store), self._options.min_new
        past = [each for each in log.verdicts() if self._used_up(each, job.store)]
        tried = Seen()
        for each in past:
            tried |= log.articles_of(each)
        tried = Seen(keys=tried.keys) if self._options.back_catalogue else tried
        count, path = mix.count_not_in(tried), None
        if past and past[-1].passed and past[-1].challenger == job.store.current():
            count = min(len(mix.new), count + past[-1].counts.get("left_for_later", 0))
        if past and not past[-1].passed and count < len(mix.new):
            last, path = past[-1], log.path_of(past[-1])
            least = min(least, max(1, (last.new_articles_needed or 2**62) - last.counts["new"]))
            reason = (
                f"retrain {last.id} refused a model on these articles ({last.result}): see "
                f"`headsmith models show {last.challenger}`. {count:,} have come since, "
                f"and another try needs {least:,} or other settings"
            )
        else:
            each_brand = (f"{e.brand or 'no brand'} has {e.count_not_in(tried):,}" for e in parts)
            named = any(each.brand for each in parts) and not job.store.brand
            detail = f" ({shorten(', '.join(each_brand), 1000)})" * named
            reason = f"{count:,} new articles{detail}, and --min-new is {least:,}"
        if count >= least:
            return None
        return RoundResult("too little data", [reason], None, path, job.store.brand)

    def _used_up(self, earlier: Verdict, store: ModelStore) -> bool:
        """Whether an earlier round's data no longer counts as new to the brand's current model.

        Data that failed the gate may be tried again with other settings. Data that passed may not.
        """
        # What a brand rolled back must not return just because the default got a new adapter.
        is_own = (
            earlier.passed and store.brand and brand_key(earlier.brand) == brand_key(store.brand)
        )
        is_same_base = is_own and self._base_of(store.current()) == self._base_of(earlier.current)
        if not (is_same_base or store.current() in (earlier.current, earlier.challenger)):
            return False
        if not earlier.passed:
            is_same_round = brand_key(earlier.brand) == brand_key(store.brand)
            return is_same_round and earlier.settings == self._settings
        both_train = not (self._challenger or earlier.settings["challenger"])
        return both_train or earlier.settings == self._settings

    def _base_of(self, version: str | None) -> str | None:
        with suppress(HeadsmithError):  # It may have been removed.
            return self._store.version(str(version)).base or version
        return version

    def _new_mix(self, brand: str) -> Mix:
        store, seen = self._store.for_brand("" if self._is_together else brand), Seen()
        only = set(map(brand_key, self._options.only))
        if not only or brand_key(brand) in only:
            with self._noting_faults(brand):
                seen = self._seen(str(store.current()))
        most = self._options.test_articles if self._challenger else self._options.max_new
        return Mix(seen, most, self._options.archive_ratio, brand)

    def _seen_by(self, version: str) -> Seen:
        seen = self._store.seen_by(version)
        seen |= seen_by(self._challenger) if self._challenger else Seen()
        return Seen(keys=seen.keys) if self._options.back_catalogue else seen

    def _job(self, folder: Path, brand: str) -> RoundJob:
        store, own = self._store.for_brand(brand), folder / brand_folder(brand)
        return RoundJob(store, own, self._options, self._settings, self._caller)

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
