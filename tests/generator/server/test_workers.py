"""Real worker processes, behind real gRPC."""

import asyncio
import pickle
import socket
import sys
import time
from contextlib import asynccontextmanager, suppress

import psutil
import pytest

from headsmith_generator.analysis.phrases import Phrases
from headsmith_generator.options import GeneratorOptions, Limits
from headsmith_generator.service import GeneratorService
from headsmith_generator.workers.channel import Channel
from headsmith_generator.workers.process import WorkerProcess
from headsmith_generator.workers.pulse import CHECK_SECONDS, Pulse
from headsmith_shared.client import AsyncClient, HeadsmithError, Rules
from headsmith_shared.models.loader import load_model
from headsmith_shared.rpc.options import ServerOptions
from headsmith_shared.rpc.server import Server
from tests.support.places import ARTICLE
from tests.support.scripted import reciting
from tests.support.serving import eventually

HEADLINES = {"Harbour bridge to close": 0, "Council shuts the bridge": -1, "Ferry costs 77": -2}


def children():
    workers = []
    for child in psutil.Process().children():
        with suppress(psutil.NoSuchProcess):  # It has just ended.
            if "headsmith_generator.workers" in child.cmdline():
                workers.append(child)
    return workers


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
    service = GeneratorService(options, model=model)
    async with (
        Server(ServerOptions(port=0, http_port=None), service) as server,
        AsyncClient(server.address) as client,
    ):
        await server.start()
        first = psutil.Process(service._workers._workers[0]._process.pid)  # The next in turn.
        first.suspend()
        large = asyncio.create_task(client.generate(ARTICLE * 40))
        await asyncio.sleep(0.5)
        assert (await client.generate(ARTICLE)).suggestions
        assert not large.done()
        first.resume()
        assert (await large).suggestions


@asynccontextmanager
async def with_workers(model, workers):
    service = GeneratorService(GeneratorOptions(device="cpu", workers=workers), model=model)
    async with (
        Server(ServerOptions(port=0, http_port=None, grace_seconds=60), service) as server,
        AsyncClient(server.address, timeout=60) as client,
    ):
        await server.start()
        yield server, service, client


def replaced(server):
    return server.registry.get_sample_value("headsmith_workers_replaced_total")


async def test_a_stopped_worker_hangs_no_request_and_is_replaced(model):
    async with with_workers(model, 2) as (server, _, client):
        stopped, other = children()
        stopped.suspend()
        answers = await asyncio.gather(*(client.generate(ARTICLE) for _ in range(4)))
        assert all(each.suggestions for each in answers)
        await eventually(lambda: replaced(server) == 1 and len(children()) == 2)
        assert not stopped.is_running()
        assert other.is_running()


async def test_an_idle_worker_that_stops_gets_no_request_and_its_successor_must_start(model):
    async with with_workers(model, 1) as (server, service, client):
        [stopped] = children()
        stopped.suspend()
        await asyncio.sleep(2)
        assert (await client.generate(ARTICLE)).suggestions
        assert replaced(server) == 0  # The request did not wait for that.
        await eventually(lambda: replaced(server) == 1 and children())
        children()[0].suspend()
        with pytest.raises(HeadsmithError, match="stopped answering while it was starting"):
            await asyncio.wait_for(service.failure(), 60)
    assert not children()


async def test_a_worker_that_stops_in_a_request_at_shutdown_loses_no_answer(model):
    network = model.network
    async with with_workers(model, 1) as (server, _, client):
        network.gate.clear()
        steps, call = len(network.steps), asyncio.create_task(client.generate(ARTICLE))
        await eventually(lambda: len(network.steps) > steps)
        children()[0].suspend()
        network.gate.set()
        await server.__aexit__()
        assert (await call).suggestions
        assert not children()


@pytest.mark.system
async def test_a_starved_worker_with_the_largest_article_is_not_taken_for_frozen(model):
    article = (ARTICLE + "\n\n") * (1_040_000 // len(ARTICLE.encode() + b"\n\n"))
    async with with_workers(model, 1) as (server, _, client):
        [worker] = children()
        call = asyncio.create_task(client.generate(article, timeout=300))
        until = time.monotonic() + 15
        while time.monotonic() < until:  # It gets a fiftieth of the time.
            worker.suspend()
            await asyncio.sleep(1)
            worker.resume()
            await asyncio.sleep(0.02)
        assert not call.done()
        assert (await call).suggestions
        assert replaced(server) == 0


@pytest.mark.system
async def test_a_process_that_computes_without_answering_is_frozen_only_once_it_stops():
    ours, theirs = socket.socketpair()
    process = await asyncio.create_subprocess_exec(sys.executable, "-c", "while True: pass")
    worker = WorkerProcess(process, Channel(*await asyncio.open_connection(sock=ours)), {})
    try:
        await asyncio.sleep(8)
        assert not worker.pulse.is_answering
        assert not worker.pulse.has_failed
        psutil.Process(process.pid).suspend()
        assert await asyncio.wait_for(worker.ending(), 30) == "stopped answering"
    finally:
        await worker.close()
        theirs.close()


def test_a_silent_worker_has_two_minutes_if_it_computes_and_five_seconds_if_not():
    def checks_until_failure(cpu_seconds_in_each):
        pulse, checks = Pulse(), 0
        while not pulse.has_failed:
            checks += 1
            pulse.record(has_answered=False, cpu_seconds=checks * cpu_seconds_in_each)
        return checks * CHECK_SECONDS, pulse.is_frozen

    assert checks_until_failure(0) == (5, True)
    assert checks_until_failure(0.01) == (120, False)


def test_banned_phrases_cross_to_the_server_without_their_automaton():
    sent = pickle.dumps(Phrases(("slams", "shock horror")))
    assert b"ahocorasick" not in sent
    assert pickle.loads(sent).find("Mayor slams plan").text == "slams"
