import asyncio
import io
import json

import aiohttp
import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support.places import ARTICLE
from tests.support.serving import eventually, texts


@pytest.fixture
async def http(server):
    async with aiohttp.ClientSession(f"http://{server.http_address}") as session:
        yield session


async def test_generate_in_json_equals_grpc_and_is_measured(http, client):
    body = {"article": {"body": ARTICLE}, "count": 2, "decoding": {"maxTokens": 30}}
    answer = await (await http.post("/v1/generate", json=body)).json()
    expected = await client.generate(ARTICLE, count=2, decoding={"max_tokens": 30})
    assert [each["text"] for each in answer["suggestions"]] == texts(expected)
    assert (answer["truncated"], answer["model_version"]) == (False, expected.model_version)
    assert "prompt_ids" not in answer
    assert (await http.get("/healthz")).status == 200

    families = text_string_to_metric_families(await (await http.get("/metrics")).text())
    values = {each.name: each.value for family in families for each in family.samples}
    assert values["headsmith_requests_total"] == 2
    for name in ("queue_seconds", "prefill_seconds", "decode_seconds", "batch_size"):
        assert values[f"headsmith_{name}_sum"] > 0
    assert values["headsmith_prompt_tokens_total"] > values["headsmith_generated_tokens_total"] > 0


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        (b"", "MALFORMED_REQUEST"),
        (b"[]", "EMPTY_ARTICLE"),
        (b"[1]", "MALFORMED_REQUEST"),
        (b"[" * 100_000, "MALFORMED_REQUEST"),
        (b'{"article": "text"}', "MALFORMED_REQUEST"),
        (b'{"article": {"body": "\xff"}}', "MALFORMED_REQUEST"),
        (b'{"article": {"body": "\\ud800"}}', "MALFORMED_REQUEST"),
        (b'{"\\ud800": 1}', "MALFORMED_REQUEST"),
        (b'{"count": 1e999}', "MALFORMED_REQUEST"),
        (json.dumps({"x" * 20_000: 1}).encode(), "MALFORMED_REQUEST"),
        (json.dumps({"count": "x" * 20_000}).encode(), "MALFORMED_REQUEST"),
        (b'{"article": {"body": "Text"}, "count": 99}', "INVALID_SETTING"),
        (json.dumps({"article": {"body": "word " * 1_000_000}}).encode(), "ARTICLE_TOO_LARGE"),
        (json.dumps({"article": {"body": "word " * 4_000_000}}).encode(), "ARTICLE_TOO_LARGE"),
    ],
    ids=lambda value: ascii(value[:24]),
)
async def test_a_bad_request_gets_400_and_a_short_status(http, body, reason):
    response = await http.post("/v1/generate", data=io.BytesIO(body))
    status = await response.json()
    assert (response.status, status["code"], status["details"][0]["reason"]) == (400, 3, reason)
    assert len(status["message"]) < 300


async def test_a_caller_who_hangs_up_stops_costing_compute(model, server, http):
    model.network.gate.clear()
    call = asyncio.ensure_future(http.post("/v1/generate", json={"article": {"body": ARTICLE}}))
    await eventually(lambda: model.network.steps)
    call.cancel()
    labels = {"method": "Generate", "code": "CANCELLED"}
    await eventually(lambda: server.registry.get_sample_value("headsmith_requests_total", labels))
    model.network.gate.set()
    await eventually(lambda: server.registry.get_sample_value("headsmith_running_requests") == 0)
    assert len(model.network.steps) == 1


async def test_what_php_sends_is_understood(http):
    body = {"article": {"id": 17, "body": ARTICLE}, "rules": [], "decoding": [], "slot": None}
    assert (await (await http.post("/v1/generate", json=body)).json())["article_id"] == "17"


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b"{'a': 1}", "its syntax fails at line 1, column 2"),
        (b'{"article": {"body": "\xff"}}', "it is not in UTF-8"),
        (b'{"article": {"body": 5}}', "article.body must be text in valid Unicode"),
        (b'{"article": {"id": 1.5}}', "article.id must be text in valid Unicode"),
        (b'{"article": {"id": true}}', "article.id must be text in valid Unicode"),
        (b'{"article": {"title": ""}}', 'article has no field "title". Its fields: id, lead, body'),
        (b'{"count": "four"}', "count must be a whole number of 32 bits"),
        (b'{"count": {}}', "count must be a whole number of 32 bits"),
        (b'{"rules": {"ban": "slam"}}', "rules.ban must be a list"),
        (b'{"rules": {"ban": [null]}}', "rules.ban must hold only text in valid Unicode"),
        (b'{"purpose": "fun"}', "purpose must be one of PURPOSE_UNSPECIFIED, PURPOSE_EDITORIAL"),
        (b'{"deep_check": 1}', "deep_check must be true or false"),
        (b'{"deep_check": true, "deepCheck": true}', "deep_check is given twice"),
    ],
)
async def test_a_malformed_field_is_named_in_plain_words(http, body, cause):
    message = (await (await http.post("/v1/generate", data=body)).json())["message"]
    assert message.startswith(f"the body is not a GenerateRequest in JSON: {cause}")


async def test_the_model_is_described_and_an_unknown_route_gets_a_status(http):
    slots = (await (await http.get("/v1/model")).json())["slots"]
    assert slots == ["web", "seo", "push", "social", "newsletter", "standfirst", "description"]
    for path, status in (("/v1/generate", 405), ("/v1/nothing", 404)):
        response = await http.get(path)
        reason = (await response.json())["details"][0]["reason"]
        assert (response.status, reason) == (status, "UNKNOWN_ROUTE")
