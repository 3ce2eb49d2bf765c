"""What goes wrong with a production Kafka, on a real broker."""

import asyncio
import gc
import logging
import threading
from contextlib import closing, contextmanager
from types import SimpleNamespace

import psutil
import pytest
from kafka import KafkaAdminClient, KafkaProducer
from kafka.admin import ACL, ACLOperation, ACLPermissionType, ResourcePattern, ResourceType
from prometheus_client import CollectorRegistry

from headsmith.v1 import evaluator_pb2 as pb
from headsmith.v1 import generator_pb2
from headsmith_evaluator.evaluator import Evaluator
from headsmith_evaluator.ingest import consumer
from headsmith_evaluator.options import EvaluatorOptions
from headsmith_generator.delivery.destination import Destination
from headsmith_generator.options import PublishOptions
from headsmith_generator.pipeline import Generation
from headsmith_generator.publisher import Publisher
from headsmith_shared.errors import HeadsmithError
from headsmith_shared.events.kafka import KafkaOptions
from headsmith_shared.events.sinks import KafkaSink
from headsmith_shared.rpc.wire import to_json
from tests.support.events import outcome, serialised
from tests.support.processes import free_port, until

pytestmark = pytest.mark.system


@pytest.fixture
def consuming(tmp_path, monkeypatch):
    """Runs an evaluator's consumer, and notes every value that its gauge takes."""
    monkeypatch.setattr(consumer, "_LAG_SECONDS", 0.2)

    @contextmanager
    def running(options):
        with closing(Evaluator(EvaluatorOptions(str(tmp_path / "events.db")))) as evaluator:
            stop, connected = threading.Event(), []
            reader = consumer.Consumer(options, options.topic, evaluator.store, CollectorRegistry())
            reader._connected.set = connected.append
            (thread := threading.Thread(target=reader.run, args=[stop])).start()
            try:
                yield SimpleNamespace(call=evaluator.call, connected=connected)
            finally:
                stop.set()
                thread.join()

    return running


def impressions(evaluator):
    return evaluator.call(pb.GetTestSummaryRequest()).impressions


def test_failed_connections_leave_no_thread_or_descriptor(consuming, monkeypatch):
    # pytest would keep each logged error, and through its traceback the socket.
    monkeypatch.setattr(logging.getLogger("kafka.net"), "handlers", [])
    settings = KafkaOptions.client_settings
    monkeypatch.setattr(
        KafkaOptions, "client_settings", lambda it: settings(it) | {"bootstrap_timeout_ms": 200}
    )
    options, process = KafkaOptions(f"127.0.0.1:{free_port()}"), psutil.Process()
    threads, descriptors = threading.active_count(), process.num_fds()
    with consuming(options) as evaluator:
        for _ in range(4):
            with pytest.raises(HeadsmithError, match="cannot send"):
                KafkaSink(options).send(list(serialised([outcome("a", 1, 0)])))
        until(lambda: len(evaluator.connected) > 3)
    assert not any(evaluator.connected)
    assert threading.active_count() <= threads
    gc.collect()  # kafka-python leaves the socket of a refused connection to the collector.
    assert process.num_fds() <= descriptors


def test_the_gauge_is_0_while_the_broker_is_gone(kafka, consuming):
    options = KafkaOptions(kafka.address, kafka.new_topic())
    with consuming(options) as evaluator, closing(KafkaSink(options)) as sink:
        sink.send(list(serialised([outcome("a", 3, 0)])))
        until(lambda: any(evaluator.connected))
        kafka.stop(kill=True)
        try:
            with pytest.raises(HeadsmithError, match="cannot send"):
                sink.send(later := list(serialised([outcome("a", 4, 0)])))
            until(lambda: not any("network-thread" in e.name for e in threading.enumerate()), 10)
            until(lambda: not evaluator.connected[-1], 60)
            seen = len(evaluator.connected)
            until(lambda: len(evaluator.connected) > seen + 3)  # By now it has lost its partitions.
            assert not any(evaluator.connected[seen:])
        finally:
            kafka.start()
        sink.send(later)
        until(lambda: evaluator.connected[-1] and impressions(evaluator) == 7, 60)


@pytest.mark.parametrize("allowed", [ACLOperation.DESCRIBE, ACLOperation.DESCRIBE_CONFIGS])
def test_the_gauge_is_0_while_the_topic_may_not_be_read(kafka, consuming, allowed):
    options = KafkaOptions(kafka.address, kafka.new_topic())
    with closing(KafkaSink(options)) as sink:
        sink.send(list(serialised([outcome("a", 7, 0)])))

    def allow(operation):
        topic = ResourcePattern(ResourceType.TOPIC, options.topic)
        with KafkaAdminClient(bootstrap_servers=kafka.address) as admin:
            admin.create_acls([ACL("User:*", "*", operation, ACLPermissionType.ALLOW, topic)])

    allow(allowed)
    with consuming(options) as evaluator:
        until(lambda: len(evaluator.connected) > 4)
        assert not any(evaluator.connected)
        allow(ACLOperation.READ)
        until(lambda: evaluator.connected[-1] and impressions(evaluator) == 7, 60)


def test_an_event_that_the_broker_refuses_holds_up_no_other(kafka, consuming, tmp_path):
    # A compacted topic refuses an event without a key.
    topic = kafka.new_topic({"max.message.bytes": "2000", "cleanup.policy": "compact"})
    options, registry = KafkaOptions(kafka.address, topic), CollectorRegistry()
    publish = PublishOptions(text=True, folder=tmp_path / "outbox")
    publisher = Publisher(Destination(KafkaSink(options), publish), registry)
    articles = [
        ("a1", "Short"),
        ("a2", "Long " * 999),
        ("", "No key"),
        *((f"b{n}", "") for n in range(20)),
    ]
    for number, (article, text) in enumerate(articles):
        request = generator_pb2.GenerateRequest(article=generator_pb2.Article(id=article))
        response = generator_pb2.GenerateResponse(generation_id=f"g{number}")
        asyncio.run(publisher.publish(request, Generation(response, text), None, ()))
    with closing(publisher), consuming(options) as evaluator:
        until(lambda: evaluator.call(pb.GetPickReportRequest()).overall.articles == 22, 60)
        until(lambda: registry.get_sample_value("headsmith_events_buffered") == 1, 60)
    assert registry.get_sample_value("headsmith_events_dropped_total") == 0


def test_events_from_schema_registry_serializers_are_stored(kafka, consuming):
    options, header = KafkaOptions(kafka.address, kafka.new_topic()), b"\0" + (42).to_bytes(4)
    values = [
        header + b"\0" + outcome("a", 1, 0).SerializeToString(),  # The schema's first message.
        header + b"\2\4" + outcome("a", 2, 0).SerializeToString(),  # Its third.
        header + to_json(outcome("a", 4, 0)).encode(),
    ]
    with KafkaProducer(bootstrap_servers=kafka.address) as producer:
        for value in values:
            producer.send(options.topic, value)
    with consuming(options) as evaluator:
        until(lambda: impressions(evaluator) == 7, 30)
