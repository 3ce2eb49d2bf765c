"""What goes wrong with a production database, on real servers."""

import secrets
import signal
import sqlite3
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from urllib.error import HTTPError
from urllib.request import urlopen

import psycopg
import pytest

from headsmith.v1 import evaluator_pb2 as pb
from headsmith_evaluator.evaluator import Evaluator
from headsmith_evaluator.options import EvaluatorOptions
from headsmith_shared.client import Client, HeadsmithError
from tests.support.disks import fill, small_disk
from tests.support.events import generation, record
from tests.support.postgres_server import pgbouncer, postgres_server
from tests.support.processes import evaluator_process, headsmith, metric, until

pytestmark = pytest.mark.system

HOLD_THE_LOCK = """
import sys
from headsmith_evaluator.store.database import Database
with Database(sys.argv[1]).writing():
    print(flush=True)
    input()
"""


def report(server, number):
    """Whether one impression was recorded. Repeating it is safe."""
    with Client(server.grpc) as client, suppress(HeadsmithError):
        return client.record_outcome("t", "a", impressions=1, clicks=0, event_id=f"e{number}")


def health(server):
    try:
        status = urlopen(f"http://{server.http}/healthz").status
    except HTTPError as error:
        status = error.code
    return status, metric(server, "headsmith_database_up")


def impressions(url):
    with closing(Evaluator(EvaluatorOptions(url))) as evaluator:
        return evaluator.call(pb.GetTestSummaryRequest()).impressions


def test_a_frozen_writer_loses_the_lock(postgres):
    url = postgres.new_database()
    command = [sys.executable, "-c", HOLD_THE_LOCK, url]
    with (
        evaluator_process("--database", url) as server,
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as frozen,
    ):
        try:
            frozen.stdout.readline()
            frozen.send_signal(signal.SIGSTOP)
            until(lambda: report(server, 1), 50)
        finally:
            frozen.kill()
    assert impressions(url) == 1


def test_a_failover_is_followed_by_a_url_with_both_hosts():
    with postgres_server() as first:
        url = first.new_database()
        with postgres_server(primary=first) as second:
            both = url.replace(f":{first.port}/", f":{first.port},127.0.0.1:{second.port}/")
            with evaluator_process("--database", both) as server:
                assert report(server, 1)
                first.become_standby()
                assert not report(server, 2)
                until(lambda: metric(server, "headsmith_database_up") == 0, 60)
                second.promote()
                until(lambda: report(server, 2), 60)
                until(lambda: metric(server, "headsmith_database_up") == 1, 60)
            assert impressions(both) == 2


def test_connections_that_can_only_read_are_given_up(postgres):
    """As when a name or a proxy moves to the new primary, and the old one keeps its connections."""
    url = postgres.new_database()
    with evaluator_process("--database", url) as server, psycopg.connect(url) as admin:
        admin.autocommit, change = True, f"ALTER DATABASE {admin.info.dbname}"
        assert report(server, 1)
        admin.execute(f"{change} SET default_transaction_read_only = on")
        admin.execute(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity "
            "WHERE datname = current_database() AND pid <> pg_backend_pid()"
        )
        assert not any(report(server, 2) for _ in range(5))
        admin.execute(f"{change} RESET default_transaction_read_only")
        until(lambda: all(report(server, 2) for _ in range(5)), 30)
    assert impressions(url) == 2


def test_behind_pgbouncer_in_transaction_mode(postgres):
    url = postgres.new_database()
    with pgbouncer(postgres) as port:
        pooled = url.replace(f":{postgres.port}/", f":{port}/")
        with evaluator_process("--database", pooled) as server, ThreadPoolExecutor(4) as callers:
            assert all(callers.map(lambda number: report(server, number), range(200)))
            until(lambda: metric(server, "headsmith_unsummarised_events") == 0, 30)
            assert server.process.poll() is None
        assert impressions(pooled) == 200


def test_a_dead_database_behind_pgbouncer_is_reported_before_the_callers_deadline():
    with postgres_server() as postgres, pgbouncer(postgres) as port:
        pooled = postgres.new_database().replace(f":{postgres.port}/", f":{port}/")
        with evaluator_process("--database", pooled) as server, Client(server.grpc) as client:
            assert report(server, 1)
            postgres.crash()
            with pytest.raises(HeadsmithError) as caught:
                client.record_outcome("t", "a", impressions=1, clicks=0, timeout=14)
            assert caught.value.reason == "DATABASE_UNAVAILABLE"
            assert health(server) == (503, 0)
            postgres.start()
            until(lambda: health(server) == (200, 1), 60)
            assert report(server, 2)


@pytest.mark.parametrize("kind", ["sqlite", "postgresql"])
def test_a_full_disk_is_unhealthy_until_it_has_room(kind):
    def pick(number):
        with Client(server.grpc) as client, suppress(HeadsmithError):
            return client.record_pick(article_id=number, published_headline=secrets.token_hex(500))

    with ExitStack() as stack:
        disk = stack.enter_context(small_disk())
        location = disk / "events.db"
        if kind == "postgresql":  # Its own log is elsewhere, or it would stop.
            location = stack.enter_context(postgres_server()).new_database_on(disk)
        server = stack.enter_context(evaluator_process("--database", location))
        assert pick(1)
        filler = fill(disk)
        assert not all(map(pick, range(2, 500)))
        for _ in range(8):  # Reads still work, and must not clear the fault.
            assert health(server) == (503, 0)
            time.sleep(0.3)
        filler.unlink()
        until(lambda: health(server) == (200, 1), 30)
        assert pick(500)


def test_deleted_text_leaves_the_write_ahead_log_when_a_reader_is_done(tmp_path):
    def is_on_disk():
        # Closing a file that SQLite has open would drop this process's locks on it.
        return not subprocess.run(["grep", "-rq", "Embargoed", tmp_path]).returncode

    path = tmp_path / "events.db"
    with evaluator_process("--database", path) as server:
        with closing(Evaluator(EvaluatorOptions(str(path)))) as evaluator:
            record(evaluator, generation("g1", headlines=["Embargoed"]))
        with closing(sqlite3.connect(path)) as reader:
            reader.execute("BEGIN").execute("SELECT * FROM events").fetchall()
            done = headsmith("events", "delete", "a1", "--evaluator", server.grpc)
            assert "write-ahead log" in done.stderr
            assert is_on_disk()
            assert report(server, 1)
        until(lambda: not is_on_disk(), 20)
