"""Large pages and dead peers, over real gRPC."""

import signal

import grpc
import pytest

from headsmith.v1 import evaluator_pb2 as pb
from headsmith.v1.evaluator_pb2_grpc import EvaluatorServiceStub
from headsmith_shared.client import Client, HeadsmithError
from headsmith_workflows.evaluator_calls import pages
from tests.support.events import outcome
from tests.support.processes import evaluator_process


@pytest.fixture
def server(tmp_path):
    with evaluator_process("--database", tmp_path / "events.db") as running:
        yield running


def test_lists_come_in_pages_that_a_default_client_takes(server):
    with grpc.insecure_channel(server.grpc, [("grpc.enable_http_proxy", 0)]) as channel:
        stub, long = EvaluatorServiceStub(channel), "🗞" * 1000
        arms = [outcome(str(n), 1, 0, test=f"t{n % 60}", headline=long) for n in range(1200)]
        bad = [b"x" * size for size in (2_000_000, 2_900_000, 5_000_000)]
        stub.Record(pb.RecordRequest(events=arms, payloads=bad))
        assert sum(len(each.tests) for each in pages(stub.ListTests, pb.ListTestsRequest())) == 60
        found = pages(stub.ListSetAside, pb.ListSetAsideRequest())
        assert [each.payload_cut for page in found for each in page.events] == [False, False, True]


@pytest.mark.system
def test_a_call_to_a_frozen_server_fails_long_before_its_deadline(server):
    with Client(server.grpc, timeout=500) as client:
        client.record_outcome("t", "a", impressions=1, clicks=0)
        server.process.send_signal(signal.SIGSTOP)
        with pytest.raises(HeadsmithError) as caught:
            client.get_weights("t", timeout=120)
    assert caught.value.code == "UNAVAILABLE"
