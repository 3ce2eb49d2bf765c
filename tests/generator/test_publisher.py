import threading

import pytest

from headsmith.v1 import generator_pb2 as pb
from headsmith.v1.events_pb2 import Event
from headsmith_generator.delivery.destination import Destination
from headsmith_generator.options import PublishOptions
from headsmith_generator.publisher import generation_event
from headsmith_shared.bulk_client import BulkRequest
from headsmith_shared.client import Article, AsyncClient
from headsmith_shared.events.kafka import MAX_EVENT_BYTES
from headsmith_shared.models.loader import load_model
from headsmith_shared.text.article import Article as ReadArticle
from tests.support.places import ARTICLE
from tests.support.scripted import reciting
from tests.support.serving import eventually, server_of


class Collector:
    """It hangs until it is opened, and then fails once."""

    def __init__(self):
        self.events, self.opened, self._has_failed = [], threading.Event(), False

    def send(self, serialised):
        self.opened.wait()
        if not self._has_failed:
            self._has_failed = True
            raise OSError("unreachable")
        self.events += [Event.FromString(each.payload) for each in serialised]
        return []

    def close(self):
        pass


@pytest.fixture
def model(tiny_models):
    return reciting(load_model(str(tiny_models["gpt2"])), {"Bridge to close": 0, "Cars banned": -1})


@pytest.mark.parametrize("with_text", [False, True])
async def test_each_generation_is_published_with_its_purpose(model, with_text, tmp_path):
    (sink := Collector()).opened.set()
    events = Destination(sink, PublishOptions(text=with_text, folder=tmp_path))
    async with server_of(model, events=events) as server, AsyncClient(server.address) as client:
        response = await client.generate(Article(id="a1", brand="Metro", body=f"<p>{ARTICLE}</p>"))
        await BulkRequest(1, pb.Decoding(), False, 30).generate(client, ReadArticle(body=ARTICLE))
    # The warm-up is none.
    editorial, measured = sorted(sink.events, key=lambda each: each.time.ToNanoseconds())
    assert (editorial.article_id, editorial.brand) == ("a1", "Metro")
    assert editorial.generation.generation_id == response.generation_id
    assert editorial.generation.suggestions == response.suggestions
    assert all(each.angle for each in editorial.generation.suggestions)
    assert editorial.generation.sentence_slots == ["social", "standfirst", "description"]
    assert editorial.generation.article_text[:40] == ARTICLE[:40] * with_text
    assert (measured.generation.purpose, measured.generation.article_text) == (
        pb.PURPOSE_EVALUATION,
        "",
    )


async def test_a_sink_that_hangs_costs_events_and_never_a_request(model, tmp_path):
    sink = Collector()
    events = Destination(sink, PublishOptions(buffer_bytes=5 * 4096, folder=tmp_path))
    async with server_of(model, events=events) as server, AsyncClient(server.address) as client:
        for _ in range(12):
            assert (await client.generate(ARTICLE)).suggestions
        dropped = server.registry.get_sample_value("headsmith_events_dropped_total")
        assert dropped == 7
        assert len(list(tmp_path.glob("*/*"))) == 5
        sink.opened.set()
        await eventually(lambda: len(sink.events) == 12 - dropped)


@pytest.mark.parametrize(("headline", "instructions"), [("Secret", " "), ("", "Secret")])
def test_an_event_says_that_the_editor_steered_and_not_in_what_words(headline, instructions):
    request = pb.GenerateRequest(headline=headline, instructions=instructions)
    response = pb.GenerateResponse(generation_id="g", headline_warnings=[pb.Warning(text="Secret")])
    event = generation_event(request, response, ARTICLE)
    assert event.generation.has_headline == (headline == "Secret")
    assert event.generation.has_instructions == (instructions == "Secret")
    assert b"Secret" not in event.SerializeToString()


def test_long_text_is_cut_between_characters_to_fit():
    event = generation_event(
        pb.GenerateRequest(), pb.GenerateResponse(generation_id="g"), "ä😊" * 200_000
    )
    assert MAX_EVENT_BYTES - 64 < event.ByteSize() <= MAX_EVENT_BYTES
    assert event.generation.article_text_cut
    assert set(event.generation.article_text) == {"ä", "😊"}
