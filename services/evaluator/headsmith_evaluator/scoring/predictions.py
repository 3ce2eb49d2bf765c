"""What a system wrote for each article, and the file in which that is kept as it arrives."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any, Literal

from filelock import FileLock, Timeout
from pydantic import BaseModel, ValidationError

from headsmith_evaluator.scoring.articles import key_of
from headsmith_shared.errors import first_problem, invalid_setting, unreadable
from headsmith_shared.text.article import Article
from headsmith_shared.text.sentences import first_sentence

FIRST_SENTENCE = "first sentence"


class Headline(BaseModel):
    """One headline, with the model's scores and warnings for it where those are known."""

    text: str
    score: float | None = None
    log_probability: float | None = None
    mean_log_probability: float | None = None
    entropy: float | None = None
    support: float | None = None
    warnings: list[str] | None = None
    unsupported: bool | None = None  # Only a retrain's gate sets it, where a verifier answered.
    good: float | None = None  # And this, where the grader did: its chance of being publishable.


class Prediction(BaseModel):
    """A system's suggestions for one article, as one line of a predictions file."""

    format_version: Literal[1] = 1
    article_key: str = ""
    id: str = ""
    title: str = ""  # Only for people who read the file. Scoring uses the article's title.
    suggestions: list[Headline]
    seconds: float | None = None
    in_flight: int | None = None  # The number of concurrent calls when `seconds` was measured.
    # Only a retrain's gate sets it: the percentage of the article's preference pairs that the model
    # ranks rightly.
    picks_predicted: float | None = None
    # Only the gate of a taste sets it: 100 if the editor took its first suggestion and else 0,
    # corrected for where that stood on their screen.
    first_taken: float | None = None

    @classmethod
    def of_texts(cls, texts: list[str]) -> "Prediction":
        return cls(suggestions=[Headline(text=text) for text in texts])

    @property
    def texts(self) -> list[str]:
        return [suggestion.text for suggestion in self.suggestions]


@dataclass
class System:
    """A source of headlines to be scored, with its predictions.

    It may be a model with its settings, a baseline, or a file that another tool wrote.
    """

    name: str
    about: dict[str, Any] = field(default_factory=dict)
    predictions: dict[str, Prediction] = field(default_factory=dict)  # By article key.
    failures: dict[str, str] = field(default_factory=dict)  # Why an article has no prediction.
    # Remarks for the user on how a file of predictions was read.
    notes: list[str] = field(default_factory=list)

    def first_suggestion(self, article: Article) -> str:
        return next(iter(self.predictions[key_of(article)].texts), "")


def first_sentences(articles: list[Article]) -> System:
    written = {key_of(each): Prediction.of_texts([first_sentence(each.text)]) for each in articles}
    return System(FIRST_SENTENCE, predictions=written)


@contextmanager
def prediction_log(path: Path) -> Iterator[tuple[dict[str, Prediction], IO[bytes]]]:
    """Lock a predictions file, and yield its predictions and the file, open for appending.

    An incomplete last line, which a killed run leaves behind, is removed.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(path.with_name(f".{path.name}.lock"), blocking=False)
    with suppress(Timeout), lock, path.open("a+b", buffering=0) as file:
        file.seek(0)
        whole, newline, _torn = file.readall().rpartition(b"\n")
        saved = [_parse(f"{path}:{n}", line) for n, line in enumerate(whole.splitlines(), 1)]
        file.truncate(len(whole + newline))
        yield {prediction.article_key: prediction for prediction in saved}, file
        return
    raise invalid_setting(f"{path}: another run is writing to it")


def _parse(location: str, line: bytes) -> Prediction:
    try:
        return Prediction.model_validate_json(line)
    except ValidationError as error:
        cause = f"{first_problem(error)}. Delete the line, or choose another --out"
        raise unreadable(location, cause) from None
