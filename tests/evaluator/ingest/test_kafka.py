"""The consumer, against a real broker."""

import csv
import gzip
import json
import random
import signal
import threading
from collections import Counter
from contextlib import ExitStack, closing, contextmanager

import pytest
from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer
from kafka.errors import CommitFailedError
from prometheus_client import CollectorRegistry

from headsmith.v1 import evaluator_pb2 as pb
from headsmith_evaluator.evaluator import Evaluator
from headsmith_evaluator.ingest.consumer import Consumer
from headsmith_evaluator.options import EvaluatorOptions
from headsmith_evaluator.store import schema
from headsmith_evaluator.store.database import last_number
from headsmith_shared.client import Article, Client, HeadsmithError
from headsmith_shared.events.kafka import KafkaOptions
from headsmith_shared.events.sinks import KafkaSink, batches
from headsmith_shared.rpc.wire import to_json
from tests.support.events import Newsroom, outcome, record, serialised
from tests.support.kafka_broker import PASSWORD, USER
from tests.support.places import ARTICLE, real_data
from tests.support.processes import evaluator_process, headsmith, metric, server_process, until
from tests.support.two_sites import BRANDS, all_about, events_of, named


@pytest.fixture
def topic(kafka):
    return kafka.new_topic()


@pytest.fixture
def evaluator(tmp_path):
    with closing(Evaluator(EvaluatorOptions(str(tmp_path / "events.db")))) as opened:
        yield opened


@contextmanager
def consuming(options, store):
    stop = threading.Event()
    consumer = Consumer(options, options.topic, store, CollectorRegistry())
    (thread := threading.Thread(target=consumer.run, args=[stop])).start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def produce(options, events):
    with closing(KafkaSink(options)) as sink:
        for batch in batches(serialised(events)):
            sink.send(batch)


def stored(evaluator):
    with evaluator.database.reading() as connection:
        return last_number(connection, schema.events)


def committed(kafka, group):
    with KafkaAdminClient(bootstrap_servers=kafka.address) as admin:
        return sum(each.offset for each in admin.list_group_offsets(group)[group].values())


def test_unreadable_events_become_dead_letters_and_the_offset_moves_on(kafka, topic, evaluator):
    values = [
        outcome("a", 5, 1).SerializeToString(),
        b"\xff",
        None,
        b"[]",
        to_json(outcome("a", 7, 1)).encode(),
    ]
    with KafkaProducer(bootstrap_servers=kafka.address, compression_type="zstd") as producer:
        for value in values:
            producer.send(topic, value, b"a1", partition=0)
    with consuming(KafkaOptions(kafka.address, topic), evaluator.store):
        until(lambda: stored(evaluator) == 2)
    kept = evaluator.call(pb.ListSetAsideRequest()).events
    assert [(each.source, each.article_id) for each in kept] == [
        (f"{topic}/0@{n}", "a1") for n in (1, 2, 3)
    ]
    assert committed(kafka, topic) == 5


def test_a_bad_event_with_an_absurd_timestamp_becomes_a_dead_letter(kafka, evaluator):
    topic = kafka.new_topic({"message.timestamp.after.max.ms": str(2**63 - 1)})
    with KafkaProducer(bootstrap_servers=kafka.address) as producer:
        producer.send(topic, b"[]", timestamp_ms=2**62)
    with consuming(KafkaOptions(kafka.address, topic), evaluator.store):
        [kept] = until(lambda: evaluator.call(pb.ListSetAsideRequest()).events)
    assert kept.time.ToDatetime().year < 3000


def test_a_failed_commit_is_replayed_and_changes_no_count(kafka, topic, evaluator, monkeypatch):
    def refuse(*_, **__):
        raise CommitFailedError

    options, results = KafkaOptions(kafka.address, topic), Counter()
    evaluator.on_recorded = lambda batch: results.update(new=batch.stored, again=batch.duplicates)
    produce(options, [outcome("a", 10, 1) for _ in range(50)])
    with monkeypatch.context() as patch:
        patch.setattr(KafkaConsumer, "commit", refuse)
        with consuming(options, evaluator.store):
            until(lambda: results["new"] == 50)
    with consuming(options, evaluator.store):
        until(lambda: results["again"] == 50)
    assert evaluator.call(pb.GetTestSummaryRequest()).impressions == 500


@pytest.mark.parametrize("seed", range(2))
def test_two_brands_with_clashing_ids_stay_apart(kafka, topic, postgres, tmp_path, seed):
    events = [each for brand in BRANDS for each in named(brand, events_of(brand, seed))]
    options = KafkaOptions(kafka.address, topic)
    produce(options, random.Random(seed).sample(events * 2, 2 * len(events)))
    with closing(Evaluator(EvaluatorOptions(postgres.new_database()))) as together:
        with consuming(options, together.store):
            until(lambda: stored(together) == len(events))
        for brand in BRANDS:
            with closing(Evaluator(EvaluatorOptions(str(tmp_path / brand)))) as alone:
                record(alone, *(each for each in events if each.brand == brand))
                assert all_about(together.call, brand) == all_about(alone.call, brand)


def test_tls_and_sasl(kafka, topic, evaluator):
    def secured(password):
        return KafkaOptions(
            kafka.secure_address,
            topic,
            tls_ca=kafka.authority,
            sasl="PLAIN",
            username=USER,
            password=password,
        )

    produce(secured(PASSWORD), [outcome("a", 1, 0)])
    with consuming(secured(PASSWORD), evaluator.store):
        until(lambda: stored(evaluator) == 1)
    with pytest.raises(HeadsmithError, match=r"cannot send to Kafka.*username (or|and) password"):
        produce(secured("wrong"), [outcome("a", 1, 0)])


def test_a_generator_publishes_through_kafka(kafka, topic, evaluator, tiny_models):
    with server_process("--model", tiny_models["t5-1.1"], *kafka.flags(topic)) as server:
        with Client(server.grpc) as client:
            client.generate(Article(id="a1", brand="Metro", body=ARTICLE))
        server.process.send_signal(signal.SIGTERM)  # It sends what it has before it exits.
        assert server.process.wait(30) == 0
    with consuming(KafkaOptions(kafka.address, topic), evaluator.store):
        until(lambda: stored(evaluator))
    [brand] = evaluator.call(pb.GetPickReportRequest()).by_brand
    assert (brand.group, brand.unreported.count) == ("metro", 1)


@pytest.mark.system
def test_upworthys_tests_go_through_kafka_and_are_read_directly(kafka, topic, evaluator):
    path = real_data("ab/upworthy-exploratory.csv.gz")
    with gzip.open(path, "rt", newline="") as file:
        rows = list(csv.DictReader(file))
    declared = "--assignment=impression"  # Upworthy drew an arm for each page view.
    with consuming(KafkaOptions(kafka.address, topic), evaluator.store):
        assert headsmith("events", "send", path, declared, *kafka.flags(topic)).returncode == 0
        until(lambda: stored(evaluator) == len(rows))
    summary = evaluator.call(pb.GetTestSummaryRequest())
    assert summary.tests == 4873
    assert summary.impressions == sum(int(row["impressions"]) for row in rows)
    assert summary.clicks == sum(int(row["clicks"]) for row in rows)

    report = headsmith("report", "tests", path, declared, "--json").stdout
    tests = list(map(json.loads, report.splitlines()))
    assert sum(test["winner"] is not None for test in tests) == summary.winners
    weeks = {row["clickability_test_id"]: int(row["test_week"]) for row in rows}
    alarms = {True: [], False: []}
    for test in tests:
        alarms[201325 <= weeks[test["test_id"]] <= 201402].append(test["sample_ratio_alarm"])
    assert sum(alarms[True]) / len(alarms[True]) > 0.5
    assert sum(alarms[False]) / len(alarms[False]) < 0.02


@pytest.mark.system
def test_each_of_100000_events_counts_once_through_every_failure(kafka, topic, postgres):
    newsroom, url = Newsroom(), postgres.new_database()
    events, options = list(newsroom.events(100_000)), KafkaOptions(kafka.address, topic)
    evaluator = Evaluator(EvaluatorOptions(url))
    flags = ("--database", url, "--kafka-group", topic, *kafka.flags(topic))

    @contextmanager
    def midway_through(part):
        """The failure strikes once some of this fifth of the events is stored."""
        first = part * 20_000
        sender = threading.Thread(target=produce, args=[options, events[first : first + 20_000]])
        sender.start()
        until(lambda: stored(evaluator) > first)
        assert stored(evaluator) < first + 20_000
        yield sender
        sender.join()

    with ExitStack() as running:
        server = running.enter_context(evaluator_process(*flags))
        with midway_through(0):
            server.process.kill()
        server = running.enter_context(evaluator_process(*flags))

        with midway_through(1):
            kafka.stop()
            kafka.start()

        with midway_through(2) as sender:
            postgres.crash()
            sender.join()
            until(lambda: metric(server, "headsmith_database_up") == 0)
            until(lambda: metric(server, "headsmith_consumer_lag"))
            postgres.start()

        second = running.enter_context(evaluator_process(*flags))
        until(lambda: metric(second, "headsmith_consumer_lag") is not None)  # It has partitions.
        with midway_through(3):
            until(lambda: metric(second, "headsmith_events_total"))
        with midway_through(4):
            second.process.terminate()
        assert second.process.wait(30) == 0

        until(lambda: stored(evaluator) == 100_000)
        until(lambda: metric(server, "headsmith_consumer_lag") == 0)
        assert server.process.poll() is None

    truth, summary = newsroom.truth, evaluator.call(pb.GetTestSummaryRequest())
    assert (summary.impressions, summary.clicks) == (truth["impressions"], truth["clicks"])
    overall = evaluator.call(pb.GetPickReportRequest()).overall
    assert overall.articles == truth["generation"]
    assert overall.articles - overall.unreported.count == truth["editor_pick"]
    assert stored(evaluator) == 100_000
    assert not evaluator.call(pb.ListSetAsideRequest()).events
