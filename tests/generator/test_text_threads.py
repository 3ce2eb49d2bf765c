"""Large requests hold up no small one, and stop when their callers leave."""

import asyncio
import threading

import pytest

from headsmith.v1 import generator_pb2 as pb
from headsmith_generator.options import Limits
from headsmith_generator.pipeline import Pipeline
from headsmith_generator.style.house import HouseStyle
from headsmith_shared.text import split_article
from tests.support.places import ARTICLE
from tests.support.serving import eventually

TABLE = "Row 1 has 2 figures.\n" * 30_000


def check(pipeline, body):
    request = pb.CheckRequest(article=pb.Article(body=body), headline="Bridge", skip_scores=True)
    return asyncio.create_task(pipeline.check(request, None))


@pytest.fixture
def held(monkeypatch):
    """Holds each table at its first row, and lists the rows that have been read."""
    release, rows, words_in = threading.Event(), [], split_article.words_in

    def slowly(sentence):
        if sentence.startswith("Row"):
            rows.append(sentence)
            release.wait(60)
        return words_in(sentence)

    monkeypatch.setattr(split_article, "words_in", slowly)
    yield release, rows
    release.set()


async def test_a_small_check_passes_large_ones_which_stop_when_abandoned(held):
    (release, rows), pipeline = held, Pipeline(HouseStyle(), Limits())
    large = [check(pipeline, TABLE) for _ in range(8)]
    await eventually(lambda: rows)
    assert (await asyncio.wait_for(check(pipeline, ARTICLE), 30)).evidence
    for each in large:
        each.cancel()
    await asyncio.wait(large)
    release.set()
    await check(
        pipeline, ARTICLE * (len(TABLE) // len(ARTICLE))
    )  # It is as large, so it comes after them.
    assert len(rows) == 1
