"""Object stores: a real S3 API on loopback, and a stand-in for GCS's listing."""

import json
import signal
import socket
import threading
import time
from contextlib import contextmanager
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer
from unittest.mock import Mock
from urllib.parse import parse_qsl, urlsplit

import pytest

from headsmith_shared.errors import HeadsmithError
from headsmith_shared.model_store.store import ModelStore
from headsmith_shared.storage import filesystem, object_lock
from headsmith_shared.storage.filesystem import Storage


def test_a_lock_keeps_others_out_until_it_is_released(object_store, tmp_path, monkeypatch):
    one, other = (Storage(object_store, tmp_path) for _ in range(2))
    monkeypatch.setattr(object_lock, "PATIENCE_SECONDS", 0)
    with one.locked(), pytest.raises(TimeoutError, match="locked by another writer"):
        other.locked().__enter__()
    with other.locked():
        assert len(one.names_in(".locks")) == 1
    assert one.names_in(".locks") == []


def test_a_holder_that_was_paused_keeps_its_lock_unless_another_took_it(
    object_store, tmp_path, monkeypatch
):
    one, other = (Storage(object_store, tmp_path) for _ in range(2))
    monkeypatch.setattr(object_lock, "RENEWAL_SECONDS", 3600)
    monkeypatch.setattr(object_lock, "EXPIRY", timedelta(0))
    with one.claimed(".lock") as require_held:
        require_held()
        with other.claimed(".lock"):
            pass
        with pytest.raises(object_lock.LockLost):
            require_held()


def test_ctrl_c_during_an_upload_leaves_no_truncated_object(object_store, tmp_path, request):
    # A background job ignores SIGINT.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    storage, content = Storage(object_store, tmp_path), bytes(range(256)) * 50_000
    files = storage._files

    @contextmanager
    def interrupted(name):
        with files.open_output_stream(name) as stream:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            time.sleep(0.05)
            yield stream

    storage._files = Mock(open_output_stream=interrupted)
    with pytest.raises(KeyboardInterrupt):
        storage.write("weights", content)
    storage._files = files
    assert not storage.exists("weights") or storage.read("weights") == content
    storage.write("empty", b"")
    assert storage.read("empty") == b""


class GcsListing(BaseHTTPRequestHandler):
    """GCS's objects.list: with a delimiter, deeper objects appear only among the `prefixes`."""

    OBJECTS = ("store/versions/a/version.json", "store/versions/b/config.json", "store/other")

    def do_GET(self):
        query = dict(parse_qsl(urlsplit(self.path).query))
        prefix = query.get("prefix", "")
        names = [each.removeprefix(prefix) for each in self.OBJECTS if each.startswith(prefix)]
        deep = {each for each in names if "/" in each and "delimiter" in query}
        items = [{"bucket": "desk", "name": prefix + n, "size": "2"} for n in {*names} - deep]
        prefixes = [prefix + each.partition("/")[0] + "/" for each in deep]
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"items": items, "prefixes": prefixes}).encode())


def test_folders_in_gcs_are_listed_though_they_have_no_marker_objects(tmp_path):
    with HTTPServer(("127.0.0.1", 0), GcsListing) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        # Anonymous, so that the client never asks a metadata server for credentials.
        endpoint = f"scheme=http&endpoint_override=127.0.0.1:{server.server_port}"
        storage = Storage(f"gs://anonymous@desk/store?{endpoint}&retry_limit_seconds=5", tmp_path)
        names = storage.names_in("versions")
        server.shutdown()
    assert names == ["a", "b"]


@pytest.fixture
def unreachable_gcs():
    """An address that refuses connections. It is anonymous, so no credentials are looked for."""
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        port = bound.getsockname()[1]
        yield f"gs://anonymous@desk/store?scheme=http&endpoint_override=127.0.0.1:{port}"


def test_a_gcs_store_that_cannot_be_reached_fails_soon_with_the_cause(unreachable_gcs, monkeypatch):
    monkeypatch.setattr(filesystem, "GCS_RETRY_SECONDS", 1)
    began = time.monotonic()
    with pytest.raises(HeadsmithError, match=r"model store gs://desk/store.*not connect"):
        ModelStore(unreachable_gcs).ids()
    assert time.monotonic() - began < 20


def test_other_processes_get_the_retry_limit_and_the_users_own_is_kept(unreachable_gcs, tmp_path):
    storage = Storage(unreachable_gcs, tmp_path)
    assert storage.location == f"{unreachable_gcs}&retry_limit_seconds=10"
    assert "retry_limit_seconds" not in str(storage)
    patient = f"{unreachable_gcs}&retry_limit_seconds=600"
    assert Storage(patient, tmp_path).location == patient
