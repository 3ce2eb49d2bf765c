"""The server as a real process."""

import asyncio
import json
import signal
import subprocess
import sys
from urllib.request import urlopen

import pytest

from headsmith_shared.client import Article, AsyncClient, Client, HeadsmithError
from tests.support.places import ARTICLE
from tests.support.processes import headsmith, server_process
from tests.support.serving import eventually


def patched(body):
    """The command, with this code run before each decode step that follows the warm-up."""
    program = f"""
import pathlib, time
from headsmith_cli.main import main
from headsmith_generator.engine.runner import ModelRunner
from headsmith_generator.versions.model_pool import ModelPool
decode, warm_up = ModelRunner.decode, ModelPool._warm_up
def patched_decode(runner):
    {body}
    return decode(runner)
async def patched_warm_up(pool, writer):
    await warm_up(pool, writer)
    ModelRunner.decode = patched_decode
ModelPool._warm_up = patched_warm_up
main()
"""
    return [sys.executable, "-c", program]


def in_engine(server):
    lines = urlopen(f"http://{server.http}/metrics").read().decode().splitlines()
    gauges = ("headsmith_running_requests", "headsmith_waiting_requests")
    return sum(float(line.split()[1]) for line in lines if line.startswith(gauges))


async def test_sigterm_answers_the_calls_in_flight_and_logs_no_article(tiny_models, tmp_path):
    go = tmp_path / "go"
    command = patched(f"while not pathlib.Path({str(go)!r}).exists(): time.sleep(0.01)")
    with server_process("--model", tiny_models["writer"], command=command) as server:
        async with AsyncClient(server.grpc) as client:
            article = Article(id="a-7", brand="Metro", body=ARTICLE)
            calls = [asyncio.create_task(client.generate(article)) for _ in range(3)]
            await eventually(lambda: in_engine(server) == 3)
            server.process.send_signal(signal.SIGTERM)
            assert json.loads(server.process.stderr.readline())["event"] == "stopping"
            with pytest.raises(HeadsmithError, match="stopping"):
                await client.generate(ARTICLE)
            go.touch()
            assert all(response.suggestions for response in await asyncio.gather(*calls))
        assert server.process.wait(30) == 0
        log = server.process.stderr.read()
    answered = [line for line in map(json.loads, log.splitlines()) if line["code"] == "OK"]
    assert [(line["article_id"], line["brand"]) for line in answered] == [("a-7", "Metro")] * 3
    assert "council" not in log


def test_sigterm_while_the_model_loads_exits_cleanly():
    program = """
import os, signal, torch
from headsmith_cli.main import main
from headsmith_generator import service
def endless_load(*_):
    os.kill(os.getpid(), signal.SIGTERM)
    while True:
        torch.ones(300, 300) @ torch.ones(300, 300)
service.open_model = endless_load
main()
"""
    command = [sys.executable, "-c", program, "serve", "generator", "--port=0", "--http-port=0"]
    assert subprocess.run(command, timeout=120).returncode == 0


def test_a_dead_engine_fails_its_call_and_exits_non_zero(tiny_models):
    command = patched("raise RuntimeError('device lost')")
    with server_process("--model", tiny_models["gpt2"], command=command) as server:
        with Client(server.grpc) as client, pytest.raises(HeadsmithError) as caught:
            client.generate(ARTICLE)
        assert (caught.value.code, caught.value.reason) == ("UNAVAILABLE", "ENGINE_FAILED")
        assert server.process.wait(30) == 1
        *log, last = server.process.stderr.read().splitlines()
        assert ("device lost" in "".join(log), "the engine died" in last) == (True, True)


def test_a_second_server_on_either_port_fails(tiny_models):
    with server_process("--model", tiny_models["gpt2"]) as first:
        for address, flag, other in (
            (first.grpc, "--port", "--http-port"),
            (first.http, "--http-port", "--port"),
        ):
            ports = (flag, address.split(":")[1], other, 0)
            second = headsmith("serve", "generator", "--model", tiny_models["gpt2"], *ports)
            assert second.returncode == 2
            [line] = second.stderr.splitlines()
            assert f"cannot listen on {address}: Address already in use" in line


def test_an_empty_token_file_does_not_turn_authentication_off(tmp_path):
    (tmp_path / "tokens").write_text("# none yet\n")
    done = headsmith("serve", "generator", "--token-file", tmp_path / "tokens")
    assert (done.returncode, done.stderr) == (2, f"headsmith: {tmp_path}/tokens: has no token\n")
