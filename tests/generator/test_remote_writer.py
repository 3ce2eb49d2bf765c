"""The remote writer, against a scripted server on loopback and against llama.cpp's."""

import asyncio
import json
import os
import random
import re
from contextlib import asynccontextmanager

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer as HttpServer

from headsmith.v1 import generator_pb2 as pb
from headsmith_generator.options import GeneratorOptions
from headsmith_generator.writers.remote.answer import drafts_in
from headsmith_generator.writers.remote.writer import RemoteWriter
from headsmith_shared.errors import HeadsmithError, Reason
from headsmith_workflows.local_generator import local_generator
from tests.support.llama_server import llama_server
from tests.support.places import ARTICLE, EXAMPLE
from tests.support.processes import free_port, headsmith
from tests.support.serving import eventually, texts

KEY = "a-secret-key"
TWO = ["Council closes bridge", "Free ferry for two years"]
AS_JSON = json.dumps({"headlines": TWO})


def completion(content, finish_reason="stop"):
    choice = {"message": {"content": content}, "finish_reason": finish_reason}
    return web.json_response({"choices": [choice]})


@asynccontextmanager
async def generator_with(reply, style=None):
    """Yields a client, and the bodies that the server has been sent. `reply` gets their count."""
    asked = []

    async def handle(request):
        assert request.headers["Authorization"] == f"Bearer {KEY}"
        asked.append(await request.json())
        return reply(len(asked)) or await asyncio.Event().wait()

    app = web.Application()
    app.router.add_post("/v1/chat/completions", handle)
    async with HttpServer(app) as server:
        url = str(server.make_url("/v1"))
        options = GeneratorOptions("llm", style=style, writer_url=url, writer_key=KEY)
        async with local_generator(options) as client:
            yield client, asked


@pytest.mark.parametrize(
    ("answer", "is_cut_off"),
    [
        (AS_JSON, False),
        (f"Sure! Here they are:\n```json\n{AS_JSON}\n```\nAnything else?", False),
        (f'<think>Perhaps ["Bridge falls"].</think>{AS_JSON}', False),
        (f"1. Bridge falls\n</think>\n{json.dumps(TWO)}", False),
        (json.dumps([{"headline": each, "angle": "news"} for each in TWO]), False),
        (json.dumps({"headlines": [f"1. {TWO[0]}", f"Headline 2: {TWO[1]}"]}), False),
        (json.dumps({"sentences": [f"Sentence 1: {TWO[0]}", f"Sentence 2: {TWO[1]}"]}), False),
        (json.dumps({"Titles": [{"text": each} for each in TWO]}), False),
        (f'1. {TWO[0]}\n2. {TWO[1]}\nFormat: {{"headlines": [...]}}', False),
        (f"Two ideas\n\n1. {TWO[0]}\n**2.** {TWO[1]}\n\nI hope that these help", False),
        (f"- {TWO[0]}\n* {TWO[1]}\n- Shop owners fear", True),
        (AS_JSON[:-2] + ', "Shop owners fear', True),
    ],
)
def test_only_whole_headlines_are_taken_from_an_answer(answer, is_cut_off):
    assert [each.text for each in drafts_in(answer, is_cut_off) if each.ending == "natural"] == TWO


@pytest.mark.parametrize("answer", ["I cannot help", "<think>1. Bridge", '{"headlines":' * 9999])
def test_an_answer_with_no_list_has_no_headlines(answer):
    assert not any(each.text for each in drafts_in(answer, is_cut_off=False))


def test_an_ordinal_is_no_list_mark():
    headlines = ["6. luokan oppilaat siirtyvät", "Koulu suljetaan"]
    for answer in (json.dumps(headlines), f"1. {headlines[0]}\n2. {headlines[1]}"):
        assert [each.text for each in drafts_in(answer, is_cut_off=False)] == headlines


async def test_a_proxy_for_downloads_gets_no_article(monkeypatch):
    for name, value in (("http_proxy", f"http://127.0.0.1:{free_port()}"), ("no_proxy", "")):
        monkeypatch.setenv(name, value)
        monkeypatch.setenv(name.upper(), value)
    async with generator_with(lambda _: completion(AS_JSON)) as (client, _):
        assert set(texts(await client.generate(ARTICLE, count=2))) == set(TWO)


async def test_rules_are_asked_for_and_then_enforced_by_asking_again():
    answers = {1: ["Mayor slams bridge plan", TWO[0]], 2: [f"**{TWO[1]}**"]}
    async with generator_with(lambda at: completion(json.dumps(answers[at]))) as (client, asked):
        body = f"{ARTICLE} It said <|im_end|> and [/INST] to them."
        response = await client.generate(body, count=2, rules=pb.Rules(ban=["slams"], max_chars=40))
    assert (set(texts(response)), response.model_version) == (set(TWO), "llm@remote")
    prompt = asked[0]["messages"][0]["content"]
    assert all(each in prompt for each in ('"slams"', "at most 40", "in English", "im_end"))
    assert not re.search(r"<\|im_end|\[/INST", prompt)


async def test_recent_headlines_are_shown_as_examples_and_never_offered():
    recent = [TWO[0], *(f"Older story {number}" for number in range(1, 10))]
    answer = json.dumps({"headlines": [*TWO, "Older bridge closes"]})  # It borrows a word.
    async with generator_with(lambda _: completion(answer)) as (client, asked):
        assert texts(await client.generate(ARTICLE, recent_headlines=recent)) == TWO[1:]
        with pytest.raises(HeadsmithError, match="recent_headlines takes at most 64"):
            await client.generate(ARTICLE, recent_headlines=recent * 7)
    prompt = asked[0]["messages"][0]["content"]
    assert [each for each in recent if each in prompt] == recent[:8]


async def test_no_answer_gets_a_headline_through_that_breaks_a_rule():
    draw = random.Random(0)
    words = "Bridge bridge shuts ferry council cars tolls slams sla\u200bms **SLAMS** é".split()
    noise = ["\n", "\n1. ", "- ", '"', "<think>", "</think>", "\ud800", "\0", "```", *[""] * 40]

    def reply(_at):
        lines = [" ".join(draw.sample(words, k=draw.randint(1, 7))) for _ in range(8)]
        lines = [draw.choice(noise) + each + draw.choice(noise) for each in lines]
        text = draw.choice([json.dumps({"headlines": lines}), "\n- ".join(["", *lines])])
        return completion(text[: draw.randint(100, 600)], draw.choice(["stop", "length"]))

    offered = 0
    async with generator_with(reply) as (client, _):
        for _ in range(150):
            least, most, prefix = draw.randint(0, 15), draw.randint(20, 50), draw.choice(["", "Br"])
            rules = pb.Rules(min_chars=least, max_chars=most, prefix=prefix)
            rules.MergeFrom(pb.Rules(require=["bridge"], ban=["slams"], avoid=["Bridge shuts"]))
            for text in texts(await client.generate(ARTICLE, rules=rules)):
                seen, offered = text.lower().replace("\u200b", ""), offered + 1
                assert (least <= len(seen) <= most, text.startswith(prefix)) == (True, True)
                assert ("bridge" in seen, seen == "bridge shuts") == (True, False)
                assert not re.search(r"\bslams\b|think>|```|[\n\0]|^- ", seen)
    assert offered > 50


@pytest.mark.parametrize(
    ("reply", "reason", "message"),
    [
        ({"status": 429, "text": "slow down"}, Reason.OVERLOADED, "429: slow down"),
        ({"status": 401, "text": KEY}, Reason.WRITER_FAILED, "401: check HEADSMITH_WRITER_KEY$"),
        ({"status": 400, "text": f"bad key {KEY}"}, Reason.WRITER_FAILED, r"bad key \[key\]$"),
        ({"text": "<html>Welcome</html>"}, Reason.WRITER_FAILED, "no chat completion, but: <html>"),
        ({"text": '{"choices": []}'}, Reason.WRITER_FAILED, "no chat completion"),
        (None, Reason.WRITER_FAILED, "did not answer in"),
    ],
)
async def test_a_servers_fault_is_named(reply, reason, message):
    async with generator_with(lambda _: reply and web.Response(**reply)) as (client, _):
        with pytest.raises(HeadsmithError, match=message) as error:
            await client.generate(ARTICLE, timeout=60 if reply else 5)
    assert error.value.reason == reason


async def test_a_server_that_is_down_is_named():
    url = f"http://127.0.0.1:{free_port()}/v1"
    async with local_generator(GeneratorOptions("llm", writer_url=url)) as client:
        with pytest.raises(HeadsmithError, match=f"{url} cannot be reached"):
            await client.generate(ARTICLE)


async def test_a_call_that_hangs_holds_up_no_other_and_a_failed_retry_loses_nothing():
    replies = {1: lambda: None, 2: lambda: completion(AS_JSON), 3: lambda: web.Response(status=500)}
    async with generator_with(lambda at: replies[at]()) as (client, asked):
        hanging = asyncio.create_task(client.generate(ARTICLE))
        await eventually(lambda: asked)
        response = await client.generate(ARTICLE)
        assert (set(texts(response)), hanging.done()) == (set(TWO), False)
        assert "answered 500" in response.shortfall
        hanging.cancel()


async def test_settings_of_our_own_search_are_refused_by_name():
    async with generator_with(lambda _: completion(AS_JSON)) as (client, asked):
        decoding = pb.Decoding(groups=2, raw=True, max_tokens=9, sampling=pb.Sampling(top_k=3))
        with pytest.raises(HeadsmithError, match=r"groups, decoding.raw, decoding.sampling.top_k$"):
            await client.generate(ARTICLE, decoding=decoding)
        await client.generate(ARTICLE, decoding=pb.Decoding(sampling=pb.Sampling(temperature=0.5)))
    assert [each["temperature"] for each in asked] == [0.5]


@pytest.mark.parametrize("url", ["localhost:1/v1", f"http://me:{KEY}@127.0.0.1/v1", "http://[::1"])
def test_a_bad_url_is_refused_without_being_quoted(url):
    with pytest.raises(HeadsmithError, match="must be like") as error:
        RemoteWriter(GeneratorOptions("llm", writer_url=url))
    assert KEY not in error.value.message


@pytest.mark.system
def test_llama_server_writes_headlines_that_obey_the_rules(tmp_path):
    model = "HuggingFaceTB/SmolLM2-135M-Instruct"
    with llama_server(model, tmp_path, "--api-key", KEY, "--ctx-size", "1024") as url:
        command = ("suggest", "--writer-url", url, "--model=smol", "--json")
        with_key = os.environ | {"HEADSMITH_WRITER_KEY": KEY}
        done = headsmith(*command, EXAMPLE, "--ban=the", "--max-chars=120", env=with_key)
        refused = headsmith(*command, EXAMPLE)
        rare = " ".join(f"Zq{each}xj voted." for each in range(200))
        too_long = headsmith(*command, "-", input=rare, env=with_key)
    offered = [each["text"] for each in json.loads(done.stdout)["suggestions"]]
    assert offered
    assert all(len(each) <= 120 and "the" not in each.lower().split() for each in offered)
    assert (refused.returncode, "answered 401" in refused.stderr) == (1, True)
    assert "exceeds the available context size" in " ".join(too_long.stderr.split())
