"""A round's data: feedback and the archive in, a corpus and a file of preferences out."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from headsmith.v1 import evaluator_pb2 as pb
from headsmith_cli.flags import Remote
from headsmith_cli.reading_flags import Sources
from headsmith_cli.terminal import report
from headsmith_cli.views.progress import Bar
from headsmith_cli.workflows.events import all_feedback, open_evaluator
from headsmith_evaluator.scoring.gate import FEWEST_ARTICLES
from headsmith_shared.cpus import usable_cpus
from headsmith_shared.readers.entries import Found, Rejected
from headsmith_shared.readers.files import CORPUS_REPORT
from headsmith_shared.storage.atomic import write_atomically
from headsmith_shared.text.article import Article
from headsmith_trainer.corpus.mix import Mix
from headsmith_trainer.corpus.options import CorpusOptions
from headsmith_trainer.corpus.prepare import prepare_corpus
from headsmith_trainer.corpus.reader import Corpus
from headsmith_trainer.corpus.splits import split_after
from headsmith_trainer.corpus.workers import screen_here
from headsmith_trainer.data.preferences import Preferences, line_of

CORPUS, PREFERENCES, SUGGESTED = "corpus", "preferences.jsonl", "suggested.json"
_TEST_SHARE = 0.25
_FAULTS_SHOWN = 10


class TooLittleData(Exception):
    """The message says how little. It is an outcome, and no fault."""


@dataclass(frozen=True)
class Gathering:
    evaluator: Remote | str
    archive: Sources
    min_new: int
    archive_ratio: float
    test_articles: int

    def gather(
        self, folder: Path, trained_through: datetime, tried_through: datetime
    ) -> tuple[datetime, dict[str, int]]:
        """Returns when the newest data is from, and what there is of each kind."""
        mix = Mix(trained_through, datetime.now(UTC))
        with Bar("Exporting feedback") as bar:
            with open_evaluator(self.evaluator, bar) as request:
                feedback = list(all_feedback(request, pb.Filter()))
            mix.add_feedback(feedback)
            mix.add_archive(self._archived(bar))
            self._require_enough(mix, max(trained_through, tried_through))

            new, older = mix.articles(self.archive_ratio)
            sizes = prepare_corpus(
                (Found(f"article {each.id}", each) for each in (*new, *older)),
                folder / CORPUS,
                CorpusOptions(test_share=_TEST_SHARE, max_test=self.test_articles),
                partial(screen_here, workers=usable_cpus()),
                split=split_after(trained_through),
                progress=bar.show,
            )["splits"]
        if sizes["test"] < FEWEST_ARTICLES:
            raise TooLittleData(
                f"without stubs and duplicates, {sizes['test']} articles are left to test on, "
                f"and the gate needs {FEWEST_ARTICLES}"
            )
        for each in feedback:
            each.article_text = ""
        write_atomically(folder / PREFERENCES, "".join(line_of(each) + "\n" for each in feedback))
        suggested = [name for name, story in mix.stories.items() if story.suggested]
        write_atomically(folder / SUGGESTED, json.dumps(suggested))

        preferences, corpus = Preferences(folder / PREFERENCES), Corpus(str(folder / CORPUS))
        pairs = sum(
            len(preferences.pairs_for(a)) for batch in corpus.batches("train") for a in batch
        )
        counts = {"new": len(new), "older": len(older), "without_text": mix.without_text}
        return mix.through, counts | sizes | {"pairs": pairs}

    def _archived(self, bar: Bar) -> Iterator[tuple[Article, bool]]:
        """A prepared corpus's test split stays unseen, so that `eval` on it stays fair."""
        corpora = (each for each in self.archive.files if Path(each, CORPUS_REPORT).is_file())
        held_out, faults = tuple(str(Path(each, "test")) for each in corpora), 0
        for read, entry in enumerate(self.archive.entries(None)):
            if not isinstance(entry, Rejected):
                yield entry.article, not entry.place.startswith(held_out)
            elif (faults := faults + 1) <= _FAULTS_SHOWN:
                report(f"{entry.place}: {entry.cause}")
            if not read % 100:
                bar.show("Reading the archive", read)
        if faults > _FAULTS_SHOWN:
            report(f"{faults - _FAULTS_SHOWN:,} more records could not be read")

    def _require_enough(self, mix: Mix, moment: datetime) -> None:
        if mix.without_text:
            report(
                f"left out {mix.without_text:,} articles whose text is neither stored nor in the "
                "archive. Name an export that has their ids, or serve with --publish-text"
            )
        if (count := mix.count_after(moment)) < self.min_new:
            since = f" since {moment:%Y-%m-%d %H:%M} UTC" if moment.timestamp() else ""
            raise TooLittleData(f"{count:,} new articles{since}, and --min-new is {self.min_new:,}")
