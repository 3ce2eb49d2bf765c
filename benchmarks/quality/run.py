"""Suggests for a labelled set with the default models, and records each verdict on the way.

A line is `suggest --json`'s, with `drafts` for all that the verifier was asked about, and `given`
for the published headline, or for a story's sound and unsound ones. A rerun resumes.
"""

import argparse
import asyncio
import json
import math
import threading
from collections.abc import Sequence
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from google.protobuf.json_format import MessageToDict

from benchmarks.quality.labels import SETS, STORIES, Labelled, read_lines, read_set
from headsmith.v1 import generator_pb2 as pb
from headsmith_generator.analysis.article_index import ArticleIndex
from headsmith_generator.pipeline import Pipeline
from headsmith_generator.preparation import prepare
from headsmith_generator.verifiers.base import Findings, Verifier
from headsmith_generator.writers.base import Writer
from headsmith_shared.model_store.locate import DEFAULT_MODEL, DEFAULT_VERIFIER
from headsmith_workflows.serving import serving

_VERDICTS = ContextVar[list[dict[str, Any]]]("verdicts")  # Those of the article in hand.


class RecordingVerifier:
    """A `Verifier` that notes what another finds."""

    def __init__(self, verifier: Verifier) -> None:
        self._verifier, self.version, self.spares = verifier, verifier.version, verifier.spares
        self.grading = verifier.grading

    def require_capacity(self, deadline: float) -> float:
        return self._verifier.require_capacity(deadline)

    async def read_ahead(self, article: ArticleIndex, idle: threading.Event) -> None:
        await self._verifier.read_ahead(article, idle)

    async def verify(
        self, article: ArticleIndex, headlines: Sequence[str], deadline: float
    ) -> list[Findings]:
        found = await self._verifier.verify(article, headlines, deadline)
        for text, each in zip(headlines, found, strict=True):
            kinds = [pb.WarningKind.Name(warning.kind) for warning in each.warnings]
            _VERDICTS.get().append({"text": text, "support": each.support, "warnings": kinds})
        return found


async def line_for(
    pipeline: Pipeline, writer: Writer, article: Labelled, given: list[str]
) -> dict[str, Any]:
    request = pb.GenerateRequest(article=pb.Article(id=article.id, body=article.body))
    drafts, of_given = list[dict[str, Any]](), list[dict[str, Any]]()
    _VERDICTS.set(drafts)
    response = (await pipeline.generate(request, writer)).response
    _VERDICTS.set(of_given)
    assert pipeline.verifiers.named
    index, _ = prepare(request, pipeline.house, writer.languages)
    await pipeline.verifiers.named.verify(index, given, math.inf)
    line = MessageToDict(
        response, always_print_fields_with_no_presence=True, preserving_proto_field_name=True
    )
    return line | {"drafts": drafts, "given": of_given}


async def run(flags: argparse.Namespace) -> None:
    done = {each["article_id"] for each in read_lines(flags.out)} if flags.out.exists() else set()
    articles = [e for e in read_set(flags.set, flags.data)[: flags.articles] if e.id not in done]
    given = {
        each["id"]: each["sound"] + [unsound["text"] for unsound in each["unsound"]]
        for each in read_lines(STORIES)
    }
    at_once = asyncio.Semaphore(flags.at_once)

    async def write(article: Labelled) -> None:
        async with at_once:
            line = await line_for(pipeline, writer, article, given.get(article.id, [article.title]))
        with flags.out.open("a", encoding="utf-8") as file:
            print(json.dumps(line, ensure_ascii=False), file=file)

    async with serving([flags.model], flags.verifier) as (pipeline, [writer]):
        assert pipeline.verifiers.named
        pipeline.verifiers.named = RecordingVerifier(pipeline.verifiers.named)
        await asyncio.gather(*map(write, articles))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="The folder that has whole/ and news/.")
    parser.add_argument("set", choices=SETS)
    parser.add_argument("out", type=Path)
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--verifier", default=DEFAULT_VERIFIER)
    parser.add_argument("--articles", type=int, help="Only the first so many.")
    parser.add_argument("--at-once", type=int, default=1)
    asyncio.run(run(parser.parse_args()))


if __name__ == "__main__":
    main()
