"""Sorts the feedback and the archive by brand, and writes a round's corpus and preferences."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from headsmith.v1 import evaluator_pb2 as pb
from headsmith_evaluator.retraining.gate import MIN_ARTICLES
from headsmith_shared.errors import HeadsmithError, Reason
from headsmith_shared.readers.entries import ArticleEntry, Rejected
from headsmith_shared.readers.files import CORPUS_REPORT
from headsmith_shared.storage.atomic import write_atomically
from headsmith_shared.text.article import Article
from headsmith_trainer.child_process import Caller
from headsmith_trainer.corpus.mix import Mix, mixes_by_brand, of_one_slot
from headsmith_trainer.corpus.options import CorpusOptions
from headsmith_trainer.corpus.prepare import prepare_corpus
from headsmith_trainer.corpus.reader import Corpus
from headsmith_trainer.corpus.sources import FaultLog, Sources
from headsmith_trainer.corpus.splits import split_for_retrain
from headsmith_trainer.data.preferences import Preferences, line_of
from headsmith_workflows.evaluator_calls import all_feedback, open_evaluator
from headsmith_workflows.options import RetrainOptions, database_or_default

CORPUS, PREFERENCES, SUGGESTED = "corpus", "preferences.jsonl", "suggested.json"
_TEST_SHARE = 0.25


class TooLittleData(Exception):
    """Ends a round that has too few new articles. It is a normal outcome, not a failure."""


@dataclass(frozen=True)
class Gathered:
    """All the data of a retrain."""

    mixes: dict[str, Mix]  # By `brand_key`.
    feedback: list[pb.Feedback]  # Without the articles' text.


def gather(
    archive: Sources, options: RetrainOptions, new_mix: Callable[[str], Mix], caller: Caller
) -> Gathered:
    feedback = []
    is_named = options.database or options.evaluator
    if is_named or not archive.files or Path(database_or_default(None)).exists():
        caller.status("Exporting feedback")
        with open_evaluator(options, caller.status) as call:
            exported = list(all_feedback(call, pb.Filter()))
        feedback = of_one_slot(exported, options.learn_slot)
        if count := len(exported) - len(feedback):
            caller.note(f"left out {count:,} picks for other slots: see --learn-slot")
    mixes = mixes_by_brand(feedback, _archived(archive, caller), new_mix, datetime.now(UTC))
    for each in feedback:
        each.article_text = ""
    if count := sum(each.without_text for each in mixes.values()):
        caller.note(
            f"left out {count:,} articles whose text is neither stored nor in the "
            "archive. Name an export that has their ids, or serve with --publish-text"
        )
    if count := sum(each.dated_out for each in mixes.values()):
        caller.note(
            f"{count:,} articles count as seen, since the model records only the date of its "
            "latest. If it was not trained on them, add --back-catalogue"
        )
    return Gathered(mixes, feedback)


def write_round_data(
    folder: Path, mix: Mix, feedback: list[pb.Feedback], options: RetrainOptions, caller: Caller
) -> dict[str, int]:
    """Write the round's files, and return the count of each kind of example."""
    new, older = mix.articles()
    older = [] if options.challenger else older
    try:
        sizes: dict[str, int] = prepare_corpus(
            (ArticleEntry(f"article {each.id}", each) for each in (*new, *older)),
            folder / CORPUS,
            CorpusOptions(max_test=options.test_articles),
            split=split_for_retrain(new, 1 if options.challenger else _TEST_SHARE),
            progress=caller.status,
        )["splits"]
    except HeadsmithError as error:
        if error.reason == Reason.UNREADABLE_FILE:  # All were stubs.
            raise TooLittleData(error.message) from None
        raise
    if sizes["test"] < MIN_ARTICLES:
        raise TooLittleData(
            f"without stubs and duplicates, {sizes['test']} articles are left to test on, "
            f"and the gate needs {MIN_ARTICLES}"
        )
    ids = {each.id for each in (*new, *older)}
    feedback = [each for each in feedback if each.article_id in ids]
    write_atomically(folder / PREFERENCES, "".join(line_of(each) + "\n" for each in feedback))
    suggested = sorted({each.article_id for each in feedback if each.suggested})
    write_atomically(folder / SUGGESTED, json.dumps(suggested))

    pairs_for = Preferences(folder / PREFERENCES).pairs_for
    pairs = sum(len(pairs_for(each)) for each in articles_of(folder, "train"))
    counts = {"new": len(new), "older": len(older), "without_text": mix.without_text}
    return counts | sizes | {"pairs": pairs, "left_for_later": len(mix.new) - len(new)}


def articles_of(folder: Path, split: str) -> list[Article]:
    corpus = Corpus(str(folder / CORPUS), for_training=False)
    return [each for batch in corpus.batches(split) for each in batch]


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
