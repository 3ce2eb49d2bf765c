"""Gathers the feedback and the archive, and sorts them by brand."""

from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from pathlib import Path

from headsmith.v1 import evaluator_pb2 as pb
from headsmith_shared.model_store.deletions import Deletions
from headsmith_shared.readers.entries import Rejected
from headsmith_shared.readers.files import CORPUS_REPORT
from headsmith_shared.text.article import Article
from headsmith_trainer.child_process import Caller
from headsmith_trainer.corpus.mix import Mix, mixes_by_brand
from headsmith_trainer.corpus.sources import FaultLog, Sources
from headsmith_trainer.corpus.stories import of_one_slot, stories_of
from headsmith_workflows.evaluator_calls import all_deleted, all_feedback, open_evaluator
from headsmith_workflows.options import RetrainOptions, database_or_default


def deletions_so_far(options: RetrainOptions, caller: Caller) -> Deletions:
    if not _has_evaluator(options):
        return Deletions()
    with open_evaluator(options, caller.status) as call:
        return Deletions(all_deleted(call))


def exported_feedback(
    archive: Sources, options: RetrainOptions, caller: Caller
) -> list[pb.Feedback]:
    if archive.files and not _has_evaluator(options):
        return []
    caller.status("Exporting feedback")
    with open_evaluator(options, caller.status) as call:
        feedback = list(all_feedback(call, pb.Filter(), with_choices=options.method == "choose"))
    if count := len(feedback) - len(of_one_slot(feedback, options.learn_slot)):
        caller.note(f"left out {count:,} picks for other slots: see --learn-slot")
    return feedback


def gather(
    archive: Sources,
    feedback: list[pb.Feedback],
    options: RetrainOptions,
    deletions: Deletions,
    new_mix: Callable[[str], Mix],
    caller: Caller,
) -> dict[str, Mix]:
    """All the data of a retrain, by `brand_key`."""
    archived, now = _archived(archive, caller), datetime.now(UTC)
    stories = stories_of(feedback, options.learn_slot, archived, deletions, now)
    mixes = mixes_by_brand(stories, new_mix)
    for each in feedback:
        each.article_text = ""
    if count := sum(each.without_text for each in mixes.values()):
        caller.note(
            f"left out {count:,} articles whose text is neither stored nor in the "
            "archive. Name an export that has their brands and ids, or serve with --publish-text"
        )
    if count := sum(each.dated_out for each in mixes.values()):
        caller.note(
            f"{count:,} articles count as seen, since the model records only the date of its "
            "latest. If it was not trained on them, add --back-catalogue"
        )
    return mixes


def _has_evaluator(options: RetrainOptions) -> bool:
    return bool(options.database or options.evaluator) or Path(database_or_default(None)).exists()


def _archived(archive: Sources, caller: Caller) -> Iterator[tuple[Article, bool]]:
    """Yield each article, and whether it may be trained on.

    The test split of a prepared corpus may not, so that `eval` on that corpus stays fair.
    """
    corpora = (each for each in archive.files if Path(each, CORPUS_REPORT).is_file())
    held_out, faults = tuple(str(Path(each, "test")) for each in corpora), FaultLog(caller.note)
    for read, entry in enumerate(archive.entries(None)):
        if isinstance(entry, Rejected):
            faults.add(f"{entry.place}: {entry.cause}")
        else:
            yield entry.article, not entry.place.startswith(held_out)
        if not read % 100:
            caller.status("Reading the archive", read)
    faults.summarise()
