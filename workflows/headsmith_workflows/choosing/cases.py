"""What a taste is learnt from: for each article, its pool and what people chose."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
from google.protobuf.json_format import MessageToDict, ParseDict
from pydantic import BaseModel

from headsmith.v1 import evaluator_pb2 as pb
from headsmith_shared.model_store.deletions import ArticleName
from headsmith_shared.storage.atomic import write_atomically
from headsmith_shared.storage.versioned import parse_versioned
from headsmith_shared.text.article import MAIN_SLOT, Article, slot_key
from headsmith_shared.text.words import words_of
from headsmith_trainer.corpus.filters import reason_to_drop
from headsmith_trainer.corpus.options import CorpusOptions
from headsmith_trainer.corpus.signatures import HASHES, signature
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


def without_stubs_or_copies(cases: list[Case]) -> list[Case]:
    """Of those that are known by their text. The first of several copies stays."""
    options, kept, count = CorpusOptions(), [], 0
    signatures = np.empty((len(cases), 2, HASHES), np.uint16)
    for case in cases:
        if text := case.feedback.article_text:
            signatures[count] = signature(words_of(text))
            similarities = (signatures[:count] == signatures[count]).mean(axis=-1)
            is_copy = (similarities >= options.similarity).any()
            if is_copy or reason_to_drop(Article(text, title=case.feedback.headline), options):
                continue
            count += 1
        kept.append(case)
    return kept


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
