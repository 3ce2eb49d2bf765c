import asyncio
import json
import threading

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_status import rpc_status

from headsmith_generator import preparation
from headsmith_generator.options import GeneratorOptions, Limits
from headsmith_generator.service import GeneratorService
from headsmith_shared.client import Article, AsyncClient, Client, HeadsmithError
from headsmith_shared.rpc.options import ServerOptions
from headsmith_shared.rpc.server import Server
from tests.support.places import ARTICLE, program
from tests.support.serving import eventually, server_of, texts


def sample(server, name, **labels):
    return server.registry.get_sample_value(f"headsmith_{name}", labels) or 0


def calls(server, code):
    return sample(server, "requests_total", method="Generate", code=code)


async def test_both_clients_get_the_same_headlines_and_the_model(server, client):
    response = await client.generate(Article(id="a-1", body=ARTICLE), count=3)
    assert (response.article_id, texts(response)[0]) == ("a-1", "Bridge to close")
    with Client(server.address) as blocking:
        again = await asyncio.to_thread(blocking.generate, ARTICLE, count=3)
        about = await asyncio.to_thread(blocking.get_model)
        with pytest.raises(HeadsmithError) as caught:
            await asyncio.to_thread(blocking.generate, "")
    assert texts(again) == texts(response)
    ids = {each.id for r in (response, again) for each in r.suggestions}
    assert len(ids | {response.generation_id, again.generation_id}) == 8
    assert about == await client.get_model()
    assert (about.model_version, about.limits.max_count) == (response.model_version, 16)
    assert (caught.value.code, caught.value.reason) == ("INVALID_ARGUMENT", "EMPTY_ARTICLE")


async def test_health_says_serving_only_once_warm(model):
    async def health(service):
        answer = await stub.Check(health_pb2.HealthCheckRequest(service=service))
        return answer.ServingStatus.Name(answer.status)

    async with (
        Server(
            ServerOptions(port=0, http_port=0),
            GeneratorService(GeneratorOptions(device="cpu"), model=model),
        ) as server,
        grpc.aio.insecure_channel(server.address) as channel,
        AsyncClient(server.address) as client,
    ):
        stub = health_pb2_grpc.HealthStub(channel)
        model.network.gate.clear()
        loading = asyncio.create_task(server.start())
        await eventually(lambda: model.network.steps)
        assert await health("") == "NOT_SERVING"
        with pytest.raises(HeadsmithError, match="starting") as caught:
            await client.generate(ARTICLE)
        assert caught.value.code == "UNAVAILABLE"
        model.network.gate.set()
        await loading
        assert await health("") == await health("headsmith.v1.GeneratorService") == "SERVING"


async def test_a_cancelled_or_invalid_call_among_four_leaves_the_rest_and_the_next(
    model, server, client
):
    expected = texts(await client.generate(ARTICLE))
    model.network.steps.clear()
    model.network.gate.clear()
    cancelled = asyncio.create_task(client.generate("A story that nobody waits for"))
    await eventually(lambda: model.network.steps)
    [[abandoned_prompt]] = model.network.steps
    invalid, *good = (asyncio.create_task(client.generate(body)) for body in ("", ARTICLE, ARTICLE))
    await eventually(lambda: sample(server, "waiting_requests") == 2)
    cancelled.cancel()
    await eventually(lambda: calls(server, "CANCELLED") == 1)
    model.network.gate.set()

    with pytest.raises(HeadsmithError, match="empty"):
        await invalid
    assert [texts(await call) for call in (*good, client.generate(ARTICLE))] == [expected] * 3
    assert not any(abandoned_prompt in step for step in model.network.steps[1:])


async def test_a_call_whose_deadline_passes_is_dropped(model, server, client):
    model.network.gate.clear()
    with pytest.raises(HeadsmithError) as caught:
        await client.generate(ARTICLE, timeout=1)
    assert caught.value.code == "DEADLINE_EXCEEDED"
    await eventually(lambda: calls(server, "DEADLINE_EXCEEDED") + calls(server, "CANCELLED") == 1)
    model.network.gate.set()
    await eventually(lambda: sample(server, "running_requests") == 0)
    assert len(model.network.steps) <= 1


async def test_a_full_queue_refuses_while_the_model_is_busy(model):
    async with (
        server_of(model, Limits(max_queue=1)) as server,
        AsyncClient(server.address) as client,
    ):
        model.network.gate.clear()
        model.network.steps.clear()
        running = asyncio.create_task(client.generate(ARTICLE))
        await eventually(lambda: model.network.steps)
        waiting = asyncio.create_task(client.generate(ARTICLE))
        await eventually(lambda: sample(server, "waiting_requests") == 1)
        with pytest.raises(HeadsmithError) as caught:
            await client.generate(ARTICLE)
        assert (caught.value.code, caught.value.reason) == ("RESOURCE_EXHAUSTED", "OVERLOADED")
        model.network.gate.set()
        assert texts(await running) == texts(await waiting)


@pytest.mark.parametrize(
    ("article", "message"),
    [
        (Article(body=ARTICLE, brand="x" * 20_000), "article.brand has 20,000 characters"),
        (Article(body="word " * 1_000_000), "5,000,000 bytes; the limit is 1,048,576"),
        (Article(body="word " * 4_000_000), "too large for the server"),
    ],
)
async def test_a_huge_field_gets_a_short_clear_error(client, article, message):
    with pytest.raises(HeadsmithError, match=message) as caught:
        await client.generate(article)
    assert len(caught.value.message) < 200


async def test_text_that_is_not_utf8_is_the_callers_fault_in_a_standard_status(server):
    async with grpc.aio.insecure_channel(server.address) as channel:
        call = channel.unary_unary("/headsmith.v1.GeneratorService/Generate")(
            b"\n\x04\x1a\x02\xff\xfe"
        )
        status = await rpc_status.aio.from_call(call)
    assert status.code == grpc.StatusCode.INVALID_ARGUMENT.value[0]
    assert status.details[0].type_url == "type.googleapis.com/google.rpc.ErrorInfo"


async def test_cleaning_a_large_article_holds_up_no_small_one(client, monkeypatch):
    entered, release, clean = threading.Event(), threading.Event(), preparation.clean_article

    def slow_clean(article):
        if article.body.startswith("Slow to clean"):
            entered.set()
            assert release.wait(30)
        return clean(article)

    monkeypatch.setattr(preparation, "clean_article", slow_clean)
    slow = asyncio.create_task(client.generate("Slow to clean. " + ARTICLE * 40))
    await eventually(entered.is_set)
    assert texts(await client.generate(ARTICLE))
    release.set()
    assert texts(await slow)


async def test_a_thousand_brands_add_no_metric_series(server, client):
    def series():
        return sum(len(metric.samples) for metric in server.registry.collect())

    async def call(brand):
        await client.generate(Article(body="Bridge", brand=brand), decoding={"max_tokens": 1})

    await call("first")
    before = series()
    for hundred in range(10):
        await asyncio.gather(*(call(f"brand {hundred} {n}") for n in range(100)))
    assert (series(), calls(server, "OK")) == (before, 1001)


async def test_grpcurl_calls_the_server_by_reflection(server):
    async def grpcurl(body):
        process = await asyncio.create_subprocess_exec(
            *(program("grpcurl"), "-plaintext", "-d", json.dumps({"article": {"body": body}})),
            *(server.address, "headsmith.v1.GeneratorService/Generate"),
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.STDOUT,
        )
        return (await process.communicate())[0].decode()

    assert json.loads(await grpcurl(ARTICLE))["suggestions"][0]["text"] == "Bridge to close"
    assert '"reason": "EMPTY_ARTICLE"' in await grpcurl("")
