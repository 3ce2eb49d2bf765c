"""A round's corpus and preferences, on which weights are trained and tested."""

from pathlib import Path

from headsmith.v1 import evaluator_pb2 as pb
from headsmith_evaluator.retraining.gate import MIN_ARTICLES
from headsmith_shared.errors import HeadsmithError, Reason
from headsmith_shared.model_store.deletions import ArticleName
from headsmith_shared.model_store.pointers import brand_key
from headsmith_shared.readers.entries import ArticleEntry
from headsmith_shared.storage.atomic import write_atomically
from headsmith_shared.text.article import Article
from headsmith_shared.text.cleaner import clean_line
from headsmith_trainer.child_process import Caller
from headsmith_trainer.corpus.mix import Mix
from headsmith_trainer.corpus.options import CorpusOptions
from headsmith_trainer.corpus.prepare import prepare_corpus
from headsmith_trainer.corpus.reader import Corpus
from headsmith_trainer.corpus.splits import split_for_retrain
from headsmith_trainer.corpus.stories import Story
from headsmith_trainer.data.preferences import Preferences, line_of
from headsmith_workflows.options import RetrainOptions
from headsmith_workflows.workspace import TooLittleData

CORPUS, PREFERENCES = "corpus", "preferences.jsonl"
_TEST_SHARE = 0.25


def stories_for(mix: Mix, options: RetrainOptions) -> tuple[list[Story], list[Story]]:
    """A round's new stories and its older ones."""
    new, older = mix.stories()
    return new, [] if options.challenger else older


def write_round_data(
    folder: Path, mix: Mix, options: RetrainOptions, caller: Caller
) -> dict[str, int]:
    """Write the round's files, and return the count of each kind of example."""
    new, older = stories_for(mix, options)
    test_share = 1 if options.challenger else _TEST_SHARE
    try:
        sizes: dict[str, int] = prepare_corpus(
            (ArticleEntry(f"article {each.name.id}", each.article) for each in (*new, *older)),
            folder / CORPUS,
            CorpusOptions(max_test=options.test_articles),
            split=split_for_retrain([each.article for each in new], test_share),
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
    _write_preferences(folder, [*new, *older])
    pairs_for = preferences_of(folder).pairs_for
    pairs = sum(len(pairs_for(each)) for each in articles_of(folder, "train"))
    counts = {"new": len(new), "older": len(older), "without_text": mix.without_text}
    return counts | sizes | {"pairs": pairs, "left_for_later": len(mix.new) - len(new)}


def preferences_of(folder: Path) -> Preferences:
    return Preferences(folder / PREFERENCES, _corpus(folder).ids_and_brands())


def articles_of(folder: Path, split: str) -> list[Article]:
    return [each for batch in _corpus(folder).batches(split) for each in batch]


def in_corpus(name: ArticleName) -> tuple[str, str]:
    """An article's id and `brand_key` once a corpus has cleaned it."""
    return name.id, brand_key(clean_line(name.brand))


def _corpus(folder: Path) -> Corpus:
    return Corpus(str(folder / CORPUS), for_training=False)


def _write_preferences(folder: Path, stories: list[Story]) -> None:
    """Each line gets its story's brand, so that it matches that article and no other."""
    kept = {(each, brand_key(brand)) for each, brand in _corpus(folder).ids_and_brands()}
    lines = []
    for story in stories:
        if in_corpus(story.name) in kept:
            for each in story.feedback:
                line = pb.Feedback()
                line.CopyFrom(each)
                line.brand = clean_line(story.article.brand)
                lines.append(line_of(line) + "\n")
    write_atomically(folder / PREFERENCES, "".join(lines))
