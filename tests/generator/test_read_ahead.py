"""ReadAhead, through a real server."""

import asyncio

import pytest
from prometheus_client import CollectorRegistry

from headsmith.v1 import generator_pb2 as pb
from headsmith_generator.read_ahead import ReadAheadQueue
from headsmith_shared.client import Article, Client, HeadsmithError
from tests.support.instructed import save_graded
from tests.support.places import ARTICLE
from tests.support.processes import metric, server_process, until
from tests.support.serving import eventually


@pytest.mark.parametrize("writer", ["the graded model", "another"])
def test_after_it_no_model_reads_the_article_again_and_nothing_is_recorded(
    tiny_models, tmp_path, writer
):
    second = str(tiny_models["writer"])
    graded = save_graded(tiny_models["smollm3"], tmp_path, second_writer=second)
    flags = f"--model={second if writer == 'another' else graded}", f"--verifier={graded}"
    with (
        server_process(*flags, f"--database={tmp_path}/db", serve=["up"], drain_log=True) as server,
        Client(server.grpc) as client,
    ):
        at_first = metric(server, "headsmith_prefill_tokens_total")
        client.read_ahead(Article(id="17", body=ARTICLE))
        until(lambda: metric(server, "headsmith_read_ahead_total"))
        read = metric(server, "headsmith_prefill_tokens_total")
        assert read > at_first
        assert not any(b"Harbour" in each.read_bytes() for each in tmp_path.glob("db*"))
        assert client.check(ARTICLE, "Bridge to close", skip_scores=True, verify=True).legal_checked
        client.generate(ARTICLE)
        assert metric(server, "headsmith_prefill_tokens_total") == read

        with pytest.raises(HeadsmithError, match="the limit is"):
            client.read_ahead("word " * 220_000)
        with pytest.raises(HeadsmithError, match="is empty"):
            client.read_ahead(" ")
        client.read_ahead("1234 567")  # That is found out only later, and harms nothing.
        until(lambda: metric(server, "headsmith_read_ahead_total") == 2)
        assert client.get_model().model_version


async def test_it_waits_for_real_calls_and_keeps_the_latest_text_of_the_latest_stories():
    read = []

    async def note(article, idle):
        read.append((article.id, article.body, idle.is_set()))

    queue = ReadAheadQueue(note, CollectorRegistry())
    running = asyncio.create_task(queue.run())
    with queue.paused():
        with queue.paused():
            for story, body in [*((str(n), "old") for n in range(10)), ("5", "new")]:
                queue.add(pb.Article(id=story, body=body))
        await asyncio.sleep(0.01)
        assert read == []
    await eventually(lambda: len(read) == 8)
    running.cancel()
    assert read == [*((each, "old", True) for each in "2346789"), ("5", "new", True)]
