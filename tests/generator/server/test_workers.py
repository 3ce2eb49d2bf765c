"""Real worker processes, behind real gRPC."""

import asyncio
import pickle

import psutil
import pytest

from headsmith_generator.analysis.phrases import Phrases
from headsmith_generator.options import GeneratorOptions, Limits
from headsmith_generator.service import GeneratorService
from headsmith_shared.client import AsyncClient, HeadsmithError, Rules
from headsmith_shared.models.loader import load_model
from headsmith_shared.rpc.options import ServerOptions
from headsmith_shared.rpc.server import Server
from tests.support.places import ARTICLE
from tests.support.scripted import reciting
from tests.support.serving import eventually

HEADLINES = {"Harbour bridge to close": 0, "Council shuts the bridge": -1, "Ferry costs 77": -2}


def children():
    return [e for e in psutil.Process().children() if "headsmith_generator.workers" in e.cmdline()]


def without_ids(response):
    response.generation_id = ""
    for each in response.suggestions:
        each.id = ""
    return response


async def test_workers_change_no_answer_pass_on_errors_and_cancels_and_are_missed(tiny_models):
    model = reciting(load_model(str(tiny_models["gpt2"])), HEADLINES)
    answers = []
    for workers in (0, 2):
        options = GeneratorOptions(device="CPU", verifier=str(tiny_models["nli"]), workers=workers)
        service = GeneratorService(options, model=model)
        async with (
            Server(ServerOptions(port=0, http_port=None), service) as server,
            AsyncClient(server.address) as client,
        ):
            await server.start()
            assert len(children()) == workers
            asked = ({}, {"slots": ["web", "push"]}, {"rules": Rules(ban=["council"])})
            found = await asyncio.gather(*(client.generate(ARTICLE, **each) for each in asked))
            assert all(each.suggestions and each.verifier_version for each in found)
            answers.append(list(map(without_ids, found)))
            with pytest.raises(HeadsmithError, match="is empty"):
                await client.generate("<p></p>")
            if workers:
                await cancel_a_call(client, model.network)
                children()[0].kill()
                with pytest.raises(HeadsmithError, match="worker process ended with status -9"):
                    await asyncio.wait_for(service.failure(), 30)
        assert not children()
    assert answers[0] == answers[1]


async def cancel_a_call(client, network):
    network.gate.clear()
    steps, call = len(network.steps), asyncio.create_task(client.generate(ARTICLE))
    await eventually(lambda: len(network.steps) > steps)
    call.cancel()
    await asyncio.sleep(1)  # For the news to reach the worker, and come back to the engine.
    network.gate.set()
    await eventually(lambda: not network.state.prompts)
    assert len(network.steps) == steps + 1


async def test_a_stuck_worker_with_a_large_article_keeps_out_no_small_one(tiny_models):
    model = reciting(load_model(str(tiny_models["gpt2"])), HEADLINES)
    options = GeneratorOptions(device="cpu", workers=2, limits=Limits(max_queue=1))
    async with (
        Server(
            ServerOptions(port=0, http_port=None), GeneratorService(options, model=model)
        ) as server,
        AsyncClient(server.address) as client,
    ):
        await server.start()
        first = min(children(), key=lambda each: each.pid)
        first.suspend()
        large = asyncio.create_task(client.generate(ARTICLE * 40))
        await asyncio.sleep(0.5)
        assert (await client.generate(ARTICLE)).suggestions
        assert not large.done()
        first.resume()
        assert (await large).suggestions


def test_banned_phrases_cross_to_the_server_without_their_automaton():
    sent = pickle.dumps(Phrases(("slams", "shock horror")))
    assert b"ahocorasick" not in sent
    assert pickle.loads(sent).find("Mayor slams plan").text == "slams"
