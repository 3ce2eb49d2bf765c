"""Builds a round's corpus and its file of preferences from the feedback and the archive."""

import json
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

from headsmith.v1 import evaluator_pb2 as pb
from headsmith_evaluator.scoring.gate import MIN_ARTICLES
from headsmith_shared.readers.entries import ArticleEntry, Rejected
from headsmith_shared.readers.files import CORPUS_REPORT
from headsmith_shared.storage.atomic import write_atomically
from headsmith_shared.text.article import Article
from headsmith_trainer.child_process import Caller
from headsmith_trainer.corpus.mix import Mix
from headsmith_trainer.corpus.options import CorpusOptions
from headsmith_trainer.corpus.prepare import prepare_corpus
from headsmith_trainer.corpus.reader import Corpus
from headsmith_trainer.corpus.sources import FaultLog, Sources
from headsmith_trainer.corpus.splits import split_after
from headsmith_trainer.data.preferences import Preferences, line_of
from headsmith_workflows.evaluator_calls import all_feedback, open_evaluator
from headsmith_workflows.options import RetrainOptions

CORPUS, PREFERENCES, SUGGESTED = "corpus", "preferences.jsonl", "suggested.json"
_TEST_SHARE = 0.25


class TooLittleData(Exception):
    """Ends a round that has too few new articles. It is a normal outcome, not a failure."""


def write_round_data(
    folder: Path,
    mix: Mix,
    tried: datetime,
    archive: Sources,
    options: RetrainOptions,
    caller: Caller,
) -> dict[str, int]:
    """Fill `mix`, write the round's files, and return the count of each kind of example.

    Data up to the time `tried` has been used by an earlier round, and does not count as new.
    """
    caller.status("Exporting feedback")
    with open_evaluator(options, caller.status) as call:
        feedback = list(all_feedback(call, pb.Filter()))
    mix.add_feedback(feedback)
    mix.add_archive(_archived(archive, caller))
    if mix.without_text:
        caller.note(
            f"left out {mix.without_text:,} articles whose text is neither stored nor in the "
            "archive. Name an export that has their ids, or serve with --publish-text"
        )
    if (count := mix.count_after(moment := max(mix.since, tried))) < options.min_new:
        since = f" since {moment:%Y-%m-%d %H:%M} UTC" if moment.timestamp() else ""
        raise TooLittleData(f"{count:,} new articles{since}, and --min-new is {options.min_new:,}")

    new, older = mix.articles(options.archive_ratio)
    sizes: dict[str, int] = prepare_corpus(
        (ArticleEntry(f"article {each.id}", each) for each in (*new, *older)),
        folder / CORPUS,
        CorpusOptions(test_share=_TEST_SHARE, max_test=options.test_articles),
        split=split_after(mix.since),
        progress=caller.status,
    )["splits"]
    if sizes["test"] < MIN_ARTICLES:
        raise TooLittleData(
            f"without stubs and duplicates, {sizes['test']} articles are left to test on, "
            f"and the gate needs {MIN_ARTICLES}"
        )
    for each in feedback:
        each.article_text = ""
    write_atomically(folder / PREFERENCES, "".join(line_of(each) + "\n" for each in feedback))
    suggested = [name for name, story in mix.stories.items() if story.suggested]
    write_atomically(folder / SUGGESTED, json.dumps(suggested))

    preferences, corpus = Preferences(folder / PREFERENCES), Corpus(str(folder / CORPUS))
    pairs = sum(len(preferences.pairs_for(a)) for batch in corpus.batches("train") for a in batch)
    counts = {"new": len(new), "older": len(older), "without_text": mix.without_text}
    return counts | sizes | {"pairs": pairs}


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
