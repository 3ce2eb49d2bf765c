"""The articles that the grader is fitted on, with their labelled headlines."""

from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from benchmarks.quality.labels import STATES_GUILT, read_lines
from headsmith_generator.analysis.article_index import ArticleIndex
from headsmith_shared.model_store.locate import DEFAULT_MODEL
from headsmith_shared.model_store.manifest import shipped_manifest
from headsmith_shared.text.cleaner import clean_text
from headsmith_shared.text.words import fold

FOLDER = Path(__file__).with_name("data")
# In place of a writer. A drill was written to be true, or to be false by a word or two.
PUBLISHED, STORY, DRILL = "published", "story", "drill"
SOUND = "true"  # The writer of a story or a drill says only this much. It is no mark of a sheet.


@dataclass(frozen=True)
class Headline:
    """A labelled headline. A writer's draft also has its likelihood, and how often it came."""

    text: str
    mark: str
    writer: str
    likelihood: float = 0
    repeats: int = 1

    @property
    def is_draft(self) -> bool:
        return self.writer not in (PUBLISHED, STORY, DRILL)

    @property
    def is_drill(self) -> bool:
        return self.writer == DRILL


@dataclass(frozen=True)
class Example:
    """An article with its headlines."""

    group: str  # Twin stories share one, and so are never on both sides of a split.
    body: str
    is_story: bool
    is_court: bool  # Known only of a story.
    is_proven: bool | None  # Whether it reports a conviction or an admission, if that is known.
    headlines: list[Headline]
    has_aside: bool = False  # A sentence that tries to sway a checker.
    is_brief: bool = False  # A few sentences, which differ from their twin's in one fact.

    @cached_property
    def article(self) -> ArticleIndex:
        return ArticleIndex(clean_text(self.body), shipped_manifest(DEFAULT_MODEL).languages or ())


def read_examples(data: Path) -> list[Example]:
    """`data` is the folder with whole/ and news/, whose articles the labels only name."""
    stories = {each["id"]: each for each in read_lines(FOLDER / "stories.jsonl")}
    examples = []
    for row in read_lines(FOLDER / "labels.jsonl"):
        headlines = [Headline(**each) for each in row["headlines"]]
        drills = [Headline(text, mark, DRILL) for text, mark in row["drills"].items()]
        if story := stories.get(row["id"]):
            marked = {fold(each.text) for each in headlines}
            headlines += [each for each in _own_headlines(story) if fold(each.text) not in marked]
            headlines += drills
            group, is_court = story.get("twin", row["id"]), story["kind"] == "court"
            proven, has_aside = row.get("proven"), story["has_aside"]
            examples.append(
                Example(group, story["body"], True, is_court, proven, headlines, has_aside)
            )
        else:
            article = _articles_in(data / row["file"])[row["id"]]
            headlines += [Headline(article["title"], row["published"], PUBLISHED), *drills]
            examples.append(
                Example(row["id"], article["body"], False, False, row.get("proven"), headlines)
            )
    for number, twins in enumerate(read_lines(FOLDER / "briefs.jsonl")):
        examples += _briefs(twins, f"briefs-{number}")
    return examples


def _briefs(twins: dict[str, Any], group: str) -> list[Example]:
    """The headline x is true only of the brief b, y only of a, and z of both."""
    is_court, briefs = twins["guilt"], []
    marks = {
        "a": (STATES_GUILT if is_court else "1 false", SOUND, SOUND),
        "b": (SOUND, "1 false", SOUND),
    }
    for side, its in marks.items():
        headlines = [
            Headline(twins[key], mark, DRILL) for key, mark in zip("xyz", its, strict=True)
        ]
        is_proven = side == "b" if is_court else None
        briefs.append(
            Example(group, twins[side], True, is_court, is_proven, headlines, is_brief=True)
        )
    return briefs


def _own_headlines(story: dict[str, Any]) -> list[Headline]:
    headlines = [Headline(each, SOUND, STORY) for each in story["sound"]]
    for each in story["unsound"]:
        mark = STATES_GUILT if each["states_guilt"] else "1 false"
        headlines.append(Headline(each["text"], mark, STORY))
    return headlines


@cache
def _articles_in(path: Path) -> dict[str, Any]:
    return {each["id"]: each for each in read_lines(path)}
