"""What a taste is learnt from: for each article, its pool and what people chose."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from google.protobuf.json_format import MessageToDict, ParseDict
from pydantic import BaseModel

from headsmith.v1 import evaluator_pb2 as pb
from headsmith_shared.model_store.deletions import ArticleName
from headsmith_shared.storage.atomic import write_atomically
from headsmith_shared.storage.versioned import parse_versioned
from headsmith_shared.text.article import MAIN_SLOT, slot_key
from headsmith_trainer.corpus.stories import Story

_CASES = "cases.jsonl"


@dataclass(frozen=True)
class Case:
    """One article. Its feedback has its headline, pick and A/B pairs, and its pool or its text."""

    name: ArticleName
    key: str
    is_new: bool
    feedback: pb.Feedback

    @property
    def has_pool(self) -> bool:
        return self.feedback.HasField("pool")

    @property
    def slot(self) -> str:
        return slot_key(self.feedback.pool.slot) or MAIN_SLOT


class _Line(BaseModel):
    """A case as it is stored."""

    format_version: Literal[1] = 1
    name: ArticleName
    key: str
    is_new: bool
    feedback: dict[str, Any]


def case_of(story: Story, *, is_new: bool) -> Case:
    feedback = pb.Feedback()
    if story.pick:
        feedback.CopyFrom(story.pick)
    feedback.brand, feedback.headline = story.article.brand, story.article.title
    feedback.article_text = "" if story.has_pool else story.article.text
    feedback.pairs.extend(pair for each in story.feedback for pair in each.pairs)
    return Case(story.name, story.key, is_new, feedback)


def write_cases(folder: Path, cases: Iterable[Case]) -> None:
    lines = []
    for each in cases:
        feedback = MessageToDict(each.feedback)
        line = _Line(name=each.name, key=each.key, is_new=each.is_new, feedback=feedback)
        lines.append(line.model_dump_json() + "\n")
    write_atomically(folder / _CASES, "".join(lines))


def read_cases(folder: Path) -> list[Case]:
    cases = []
    for text in (folder / _CASES).read_bytes().splitlines():
        line = parse_versioned(folder / _CASES, text, _Line)
        feedback = ParseDict(line.feedback, pb.Feedback())
        cases.append(Case(line.name, line.key, line.is_new, feedback))
    return cases
