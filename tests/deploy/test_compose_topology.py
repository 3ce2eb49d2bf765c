"""Compose's services as real processes, from the file's own commands and variables.

Each has a loopback address of its own in place of its container, so that its ports stay as written.
Grafana is left out, since Debian has no package of it.
"""

import json
import os
import re
import subprocess
from contextlib import ExitStack, contextmanager, suppress
from urllib.request import Request, urlopen

import pytest
from kafka import KafkaProducer

from headsmith_shared.client import Article, Client
from tests.support.clusters import ray_command
from tests.support.events import outcome
from tests.support.kafka_broker import broker
from tests.support.monitoring import prometheus
from tests.support.places import ARTICLE, ROOT, program
from tests.support.postgres_server import postgres_server
from tests.support.processes import HEADSMITH, headsmith, until
from tests.support.training import SPECK

SECRETS = ("HEADSMITH_TOKEN", "POSTGRES_PASSWORD", "RAY_AUTH_TOKEN", "GRAFANA_PASSWORD")
HOSTS = {
    name: f"127.0.9.{number}"
    for number, name in enumerate(("generator", "evaluator", "kafka", "postgres", "ray"), 1)
}


def services(outbox):
    """Each one's command and variables, with addresses in place of the containers' names."""
    command = [program("docker-compose"), "--file", ROOT / "deploy/compose.yaml"]
    command += ["--env-file", os.devnull, "config", "--format=json"]
    config = json.loads(subprocess.check_output(command, env=dict.fromkeys(SECRETS, "secret")))

    def placed(text, own):
        if text == "/outbox":
            return str(outbox)
        text = re.sub(r"0\.0\.0\.0|localhost|(?<=://)(?=:)", own, text)
        named = r"\b(generator|kafka)(?=:\d)|(?<=@)postgres\b"
        return re.sub(named, lambda name: HOSTS[name[0]], text)

    return {
        name: (
            [placed(word, host) for word in config["services"][name].get("command") or ()],
            {k: placed(v, host) for k, v in config["services"][name]["environment"].items()},
        )
        for name, host in HOSTS.items()
    }


def fetch(host, path):
    with suppress(OSError):
        request = Request(
            f"http://{HOSTS[host]}:8080{path}", None, {"Authorization": "Bearer secret"}
        )
        with urlopen(request) as response:
            return response.read()


@contextmanager
def running(name, command, variables):
    with subprocess.Popen([*HEADSMITH, *command[1:]], env=os.environ | variables) as process:
        try:
            until(lambda: process.poll() is not None or fetch(name, "/healthz"))
            assert process.poll() is None
            yield
        finally:
            process.kill()


@pytest.mark.system
def test_the_services_work_together(tmp_path, tiny_models, small_corpus):
    config, image = services(tmp_path / "outbox"), {"HEADSMITH_HOME": str(tmp_path / "data")}
    settings = config["kafka"][1] | {"KAFKA_LOG_DIRS": str(tmp_path / "kafka")}
    properties = "\n".join(f"{k[6:].lower().replace('_', '.')}={v}" for k, v in settings.items())
    kafka, owner = f"{HOSTS['kafka']}:29092", config["postgres"][1]

    def in_ray(*words):
        done = headsmith(*words, env=os.environ | image | config["ray"][1])
        assert done.returncode == 0, done.stderr
        return done.stdout

    with ExitStack() as stack:
        stack.enter_context(broker(tmp_path, properties, kafka))
        postgres = stack.enter_context(postgres_server(host=HOSTS["postgres"], port=5432))
        postgres.add_owner(owner["POSTGRES_USER"], owner["POSTGRES_PASSWORD"])
        stack.enter_context(ray_command(config["ray"][0][1:], config["ray"][1]))
        in_ray("models", "add", tiny_models["t5-1.1"], "--promote")
        for name, quick in (("generator", {"HEADSMITH_VERIFIER": "none"}), ("evaluator", {})):
            stack.enter_context(running(name, config[name][0], image | config[name][1] | quick))
        scraped = {name: f"{HOSTS[name]}:8080" for name in ("generator", "evaluator")}
        query = stack.enter_context(prometheus(tmp_path, **scraped))

        addresses = f"{HOSTS['generator']}:50051", f"{HOSTS['evaluator']}:50052"
        with Client(addresses[0], evaluator=addresses[1], token="secret") as client:
            answer = client.generate(Article(id="a1", body=ARTICLE))
            client.record_pick(answer.generation_id, published_headline="Bridge to close")
        # A transaction needs the transaction log's replication to suit a single broker.
        with KafkaProducer(bootstrap_servers=kafka, transactional_id="ab") as producer:
            producer.init_transactions()
            producer.begin_transaction()
            producer.send("headsmith.events", outcome("a", 7, 1).SerializeToString())
            producer.commit_transaction()

        until(lambda: json.loads(fetch("evaluator", "/v1/tests/summary"))["impressions"] == 7)
        until(lambda: ARTICLE[:30] in in_ray("events", "export"))
        assert answer.model_version.encode() in fetch("evaluator", "/models")
        until(lambda: query("headsmith_kafka_connected == 1") and len(query("up == 1")) == 2)
        in_ray("train", *SPECK, "max_steps=2", f"corpus={small_corpus}", f"out={tmp_path}/model")
