"""Real generators, evaluators and Kafka, through kills, outages and a wrong token."""

import random
import threading
import time
from contextlib import ExitStack, contextmanager

import pytest
from sqlalchemy import create_engine, text

from headsmith_evaluator.store.keys import id_in
from headsmith_shared.client import Article, Client, HeadsmithError
from tests.support.kafka_broker import broker
from tests.support.places import ARTICLE
from tests.support.processes import evaluator_process, free_port, metric, server_process, until

pytestmark = pytest.mark.system

STORY = ARTICLE[:400]


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("HEADSMITH_HOME", str(tmp_path / "home"))
    (tmp_path / "home").mkdir()
    return tmp_path / "home"


@pytest.fixture
def generator(tiny_models):
    def start(*flags, **options):
        flags = "--model", tiny_models["writer"], "--publish-text", *flags
        return server_process(*flags, drain_log=True, **options)

    return start


def waiting(home):
    return list(home.glob("outbox/*/*.v1"))


def stored(home):
    """The id of each generation that the evaluator has with its text."""
    engine = create_engine(f"sqlite:///{home}/evaluator.db")
    with engine.connect() as connection:
        query = text("SELECT subject FROM events JOIN article_texts USING (number)")
        ids = connection.scalars(query).all()
    engine.dispose()
    return list(map(id_in, ids))


class EvaluatorAsSink:
    def __init__(self, stack):
        self._port, self._running = free_port(), stack.enter_context(ExitStack())
        self.flags = "--evaluator", f"127.0.0.1:{self._port}"
        self.start()

    def start(self):
        self._running.enter_context(evaluator_process(f"--port={self._port}"))

    def kill(self):
        self._running.close()


class KafkaAsSink:
    def __init__(self, stack, folder):
        self._kafka = stack.enter_context(broker(folder))
        self.flags, self.start = self._kafka.flags(self._kafka.new_topic()), self._kafka.start
        stack.enter_context(evaluator_process(*self.flags))

    def kill(self):
        self._kafka.stop(kill=True)


@contextmanager
def callers(address, answered):
    """Three callers, which go on until the server is gone."""

    def call():
        with Client(address, timeout=120) as client:
            while True:
                try:
                    response = client.generate(Article(id=f"a{len(answered)}", body=STORY), count=1)
                except HeadsmithError:
                    return
                answered.append(response.generation_id)

    threads = [threading.Thread(target=call, daemon=True) for _ in range(3)]
    for each in threads:
        each.start()
    yield
    for each in threads:
        each.join()


@pytest.mark.timeout(1500)
@pytest.mark.parametrize("kind", ["evaluator", "kafka"])
def test_each_answered_generation_arrives_once_through_kills_and_an_outage(
    kind, generator, home, tmp_path
):
    dice, answered = random.Random(5), []
    kill_at = [*sorted(dice.sample(range(10, 190), 5)), 200]
    with ExitStack() as stack:
        sink = KafkaAsSink(stack, tmp_path) if kind == "kafka" else EvaluatorAsSink(stack)
        for life, answers in enumerate(kill_at):
            with generator(*sink.flags) as server, callers(server.grpc, answered):
                if life == 1:
                    sink.kill()
                if life == 4:
                    sink.start()
                until(lambda: len(answered) >= answers, 300)  # noqa: B023
                time.sleep(dice.uniform(0, 0.1))
                server.process.kill()
        with generator(*sink.flags) as server:
            until(lambda: metric(server, "headsmith_events_buffered") == 0)
            until(lambda: set(answered) <= set(stored(home)))
            assert metric(server, "headsmith_events_dropped_total") == 0
    arrived = stored(home)
    assert len(arrived) == len(set(arrived))
    assert not waiting(home)


def test_up_keeps_its_events_through_an_outage_of_its_database_and_a_kill(generator, home):
    engine = create_engine(f"sqlite:///{home}/evaluator.db")
    with (
        engine.connect() as locker,
        generator(serve=("up",)) as server,
        Client(server.grpc) as client,
    ):
        locker.execute(text("BEGIN IMMEDIATE"))
        answered = [client.generate(STORY, count=1).generation_id for _ in range(20)]
    engine.dispose()
    assert not stored(home)
    with generator(serve=("up",)) as server:
        until(lambda: metric(server, "headsmith_events_buffered") == 0)
    assert sorted(stored(home)) == sorted(answered)
    assert not waiting(home)


def test_a_token_for_one_brand_holds_up_only_the_others_until_it_is_mended(generator, home):
    (tokens := home / "tokens").write_text("narrow record brands=Courier\nwide record\n")
    with evaluator_process("--token-file", tokens) as evaluator:
        flags = "--evaluator", evaluator.grpc, "--evaluator-token"
        with generator(*flags, "narrow") as server, Client(server.grpc) as client:
            post, courier = (
                client.generate(Article(id=brand, brand=brand, body=STORY)).generation_id
                for brand in ("Post", "Courier")
            )
            until(lambda: stored(home) == [courier], 30)
            server.process.terminate()
            assert server.process.wait(60) == 0
        with generator(*flags, "wide"):
            until(lambda: sorted(stored(home)) == sorted([courier, post]) and not waiting(home))
