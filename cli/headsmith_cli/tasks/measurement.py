"""What eval, tune and study share: their articles, and where their results go."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from headsmith_cli.reading_flags import ReadingFlags
from headsmith_cli.terminal import report
from headsmith_evaluator.scoring.articles import digest, key_of
from headsmith_shared.errors import invalid_setting
from headsmith_shared.readers.entries import Rejected
from headsmith_shared.readers.files import CORPUS_REPORT
from headsmith_shared.storage.home import home
from headsmith_shared.text.article import Article
from headsmith_trainer.corpus.sources import FaultLog, require_existing


class PublishedArticles:
    """Iterates over the articles that have a published headline, and reports faults as it goes."""

    def __init__(
        self, files: list[str], reading: ReadingFlags, limit: int | None, split: str
    ) -> None:
        """Only `split` of a prepared corpus is read, since a model may have trained on the rest."""
        self._entries = reading.sources([_held_out(each, split) for each in files]).entries(limit)
        self.faults = FaultLog(report)

    def __iter__(self) -> Iterator[Article]:
        counts = Counter[bool]()
        for entry in self._entries:
            if isinstance(entry, Rejected):
                self.faults.add(f"{entry.place}: {entry.cause}")
                continue
            counts[entry.article.has_headline] += 1
            if entry.article.has_headline:
                yield entry.article
        self.faults.summarise()
        if not counts[True]:
            advice = ". Name its column with --column title=NAME" if counts[False] else ""
            raise invalid_setting(f"no article has a published headline to compare with{advice}")
        if counts[False]:
            report(f"left out {counts[False]:,} articles that have no published headline")


def _held_out(path: str, split: str) -> str:
    require_existing([path])
    if not Path(path, CORPUS_REPORT).is_file():
        return path
    report(f"{path} is a corpus, so only its {split} split is read")
    return str(Path(path, split))


def results_folder(
    given: Path | None, command: str, articles: list[Article], *others: object
) -> Path:
    """Create the folder for results. The default is named by its inputs, so a rerun resumes."""
    out = given or home() / command / digest(sorted(map(key_of, articles)), repr(others))
    try:
        out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        cause = f"cannot be the folder for results: {error.strerror}"
        raise invalid_setting(f"{out}: {cause}") from None
    return out
