"""Storing events, dead letters and deletion, on SQLite and on PostgreSQL."""

import json
import secrets

import pytest
from sqlalchemy import select

from headsmith.v1 import evaluator_pb2 as pb
from headsmith.v1.events_pb2 import Event
from headsmith_evaluator.evaluator import Evaluator
from headsmith_evaluator.ingest.validation import RawEvent
from headsmith_evaluator.options import EvaluatorOptions
from headsmith_evaluator.store import database, engines, retention, schema
from headsmith_evaluator.store.database import Database
from headsmith_shared.errors import HeadsmithError
from headsmith_shared.rpc.wire import to_json
from tests.support.events import DAY, START, generation, outcome, pick, record


def dead_letters(evaluator):
    return evaluator.call(pb.ListSetAsideRequest()).events


def send(evaluator, *payloads):
    return evaluator.call(pb.RecordRequest(payloads=payloads))


def everything_in(evaluator):
    with evaluator.database.reading() as connection:
        return repr(
            [connection.execute(select(table)).all() for table in schema.metadata.sorted_tables]
        )


def changed(event, **fields):
    for name, value in fields.items():
        setattr(event, name, value)
    return event


BAD = {
    "more clicks (11) than impressions (10)": outcome("a", 10, 11),
    "negative count": outcome("a", -1, -1),
    "the limit is 1,000,000,000,000": outcome("a", 2**62, 0),
    "test_id is missing": outcome("a", 1, 0, test=" "),
    "arm_id is missing": outcome("", 1, 0),
    "id is missing": changed(outcome("a", 1, 0), id=""),
    "brand has a NUL": generation("g1", brand="a\0b"),
    "article_id has 3,000 characters": generation("g2", "x" * 3000),
    "planned_share is from 0 to 1, not nan": outcome("a", 1, 0, planned_share=float("nan")),
    "ends before it starts": outcome("a", 1, 0, 5, 4),
    "over a day ahead": pick("g1", time=500 * 365 * DAY),
    "needs an article_id or a generation_id": pick("", article=""),
    "has no generation, editor_pick or ab_outcome": Event(id="e"),
    "the limit is 921,600": generation("g3", article_text="x" * 10**6),
}


def test_bad_events_become_dead_letters_once_with_their_causes(evaluator):
    for _ in range(2):
        response = record(evaluator, generation("good"), *BAD.values())
        assert [each.index for each in response.set_aside] == list(range(1, len(BAD) + 1))
    assert (response.stored, response.duplicates) == (0, 1)
    for kept, (cause, event) in zip(dead_letters(evaluator), BAD.items(), strict=True):
        assert cause in kept.cause
        assert kept.payload == event.SerializeToString()


def test_protobuf_and_json_are_told_apart(evaluator):
    camel = {"id": "e", "abOutcome": {"testId": "t1", "armId": "a", "impressions": "5"}}
    response = send(
        evaluator,
        changed(outcome("a", 1, 0), id="x" * ord("{")).SerializeToString(),
        b"\xef\xbb\xbf\n " + to_json(outcome("a", 2, 0)).encode(),
        json.dumps(camel).encode(),
        b'{"id": "typo", "ab_outcome": {"test_id": "t1", "arm_id": "a", "impresions": 5}}',
        b'{"id": "\\ud800\\u0000", "\\u0000\\ud800": 1}',
        b"{" * 100_000,
    )
    assert (response.stored, len(response.set_aside)) == (3, 3)
    assert "impresions" in response.set_aside[0].cause
    assert evaluator.call(pb.GetTestRequest(test_id="t1")).test.arms[0].impressions == 8


def test_what_the_database_rejects_becomes_a_dead_letter_and_can_be_replayed(postgres):
    evaluator = Evaluator(EvaluatorOptions(postgres.new_database()))

    def alter(change):
        with evaluator.database.writing() as connection:
            connection.exec_driver_sql(f"ALTER TABLE events {change}")

    alter("ADD CONSTRAINT house_rule CHECK (id <> 'g5')")
    events = [generation(f"g{n}", f"a{n}", article_text="Embargoed") for n in range(9)]
    response = record(evaluator, *events)
    assert (response.stored, response.set_aside[0].index) == (8, 5)
    assert "house_rule" in dead_letters(evaluator)[0].cause
    assert evaluator.call(pb.ReplaySetAsideRequest()).failed == 1
    alter("DROP CONSTRAINT house_rule")
    assert evaluator.call(pb.ReplaySetAsideRequest()).cleared == 1
    assert not dead_letters(evaluator)
    assert evaluator.call(pb.GetPickReportRequest()).overall.articles == 9

    alter("ADD CONSTRAINT too_long UNIQUE (payload)")
    long = generation("long", headlines=[secrets.token_hex(500) for _ in range(9)])
    assert "index row" in record(evaluator, long).set_aside[0].cause


def test_a_replay_clears_what_was_corrected_and_can_discard_the_rest(evaluator):
    bad = outcome("a", 1, 2)
    record(evaluator, bad, outcome("b", 1, 2), outcome("c", 1, 2))
    record(evaluator, changed(outcome("a", 2, 1), id=bad.id))
    assert evaluator.call(pb.ReplaySetAsideRequest()) == pb.ReplaySetAsideResponse(
        cleared=1, failed=2
    )
    second, third = dead_letters(evaluator)
    evaluator.call(pb.ReplaySetAsideRequest(numbers=[second.number], discard=True))
    assert list(dead_letters(evaluator)) == [third]


def test_a_deleted_article_is_gone_everywhere_and_stays_gone(evaluator, tmp_path):
    events = [
        generation("g1", "a1", headlines=["Secret deal"], article_text="Secret text"),
        pick("g1", "g1.1", "Secret deal struck", article=""),
        outcome("a", 9, 1, article="a1", headline="Secret A"),
        outcome("b", 9, 1, headline="Secret B"),
        outcome("a", 9, 1, test="t2", suggestion_id="g1.1", headline="Secret C"),
        outcome("a", 1, 9, article="a1", headline="Secret and bad"),
        outcome("c", 1, 9, headline="Secret, bad and unfiled"),
        generation("g2", "a11", article_text="Public text"),
        outcome("a", 1, 9, test="t3", article="a11"),
        outcome("a", 9, 1, test="t3", suggestion_id="a1"),
    ]
    payloads = [event.SerializeToString() for event in events]
    payloads += [b'{"article_id": "a1", "generation": {"article_text": "Secret', payloads[0][:-3]]
    send(evaluator, *payloads)
    response = evaluator.call(pb.DeleteArticleRequest(article_id="a1"))
    assert (response.events, response.set_aside) == (5, 4)
    assert not any(b"Secret" in path.read_bytes() for path in tmp_path.glob("events.db*"))

    send(evaluator, *payloads)
    record(
        evaluator,
        pick("g1", "", "Secret again", article=""),
        outcome("a", 1, 9, article="a1", headline="Secret, new and bad"),
        outcome("a", 9, 1, test="t4", suggestion_id="g1.1", headline="Secret D"),
    )
    evaluator.call(pb.ReplaySetAsideRequest())
    assert evaluator.call(pb.GetPickReportRequest()).overall.articles == 1
    assert [each.test_id for each in evaluator.call(pb.ListTestsRequest()).tests] == ["t3"]
    assert [each.article_id for each in dead_letters(evaluator)] == ["a11"]
    assert "Secret" not in everything_in(evaluator)
    assert "Public text" in everything_in(evaluator)


def test_old_text_expires_and_a_replay_does_not_bring_it_back(evaluator):
    events = [
        generation("g1", "a1", article_text="Old text"),
        generation("g2", "a2", time=9 * DAY, article_text="New text"),
        generation("", "a3", article_text="Old text, set aside"),
        outcome("a", 1, 9),
    ]
    raw_events = [RawEvent(event.SerializeToString(), START * 10**6) for event in events]
    evaluator.store(raw_events)
    with evaluator.database.writing() as connection:
        assert retention.expire_texts(connection, (START + DAY) * 10**6) == 2
    evaluator.store(raw_events)
    assert "Old text" not in everything_in(evaluator)
    assert "New text" in everything_in(evaluator)
    assert len(dead_letters(evaluator)) == 1
    assert evaluator.call(pb.GetPickReportRequest()).overall.articles == 2


def test_a_database_that_cannot_be_used_is_named_without_its_password(postgres, tmp_path):
    (tmp_path / "notes.txt").write_text("Not a database. " * 99)
    for location, cause in {
        str(tmp_path / "notes.txt"): "notes.txt: cannot be used: file is not a database",
        "mysql://desk:hunter2@127.0.0.1/x": "--database is a file, or postgresql://",
        postgres.new_database().replace("desk@", "desk:hunter2@") + "_absent": "does not exist",
        postgres.new_database("ENCODING LATIN1 TEMPLATE template0"): "encoding UTF8",
    }.items():
        with pytest.raises(HeadsmithError, match=cause) as caught:
            Database(location)
        assert "hunter2" not in caught.value.message


def test_deletion_reaches_events_that_name_only_a_generation_a_suggestion_or_a_test(evaluator):
    bad = outcome("a", 1, 9, headline="Secret").SerializeToString()
    evaluator.store([RawEvent(bad, START * 10**6, key=b"t1")])
    record(evaluator, generation("g1", "a1"), outcome("a", 9, 1, article="a1"))
    record(evaluator, outcome("a", 1, 9, test="t2", suggestion_id="g1.1", headline="Secret"))
    for article in ("a1", "a2"):
        evaluator.call(pb.DeleteArticleRequest(article_id=article))
    record(
        evaluator,
        pick("g1", "", "Secret" * 999, article=""),
        outcome("b", 9, 1, headline="Secret"),
        pick("g2", "", "Secret", article=""),
        generation("g2", "a2", headlines=["Secret"]),
    )
    evaluator.catch_up()
    assert "Secret" not in everything_in(evaluator)


def test_a_misspelt_event_is_no_longer_a_dead_letter_once_it_is_corrected(evaluator):
    good = to_json(outcome("a", 5, 1)).encode()
    send(evaluator, good.replace(b"clicks", b"clics"), good)
    assert evaluator.call(pb.ReplaySetAsideRequest()).cleared == 1


def test_a_writer_gives_up_waiting_for_another_process_or_thread(postgres, monkeypatch):
    monkeypatch.setattr(database, "_LOCK_SECONDS", 0.5)
    holder, waiter = (Evaluator(EvaluatorOptions(url)) for url in [postgres.new_database()] * 2)
    for held in (holder.database, waiter.database):
        with held.writing(), pytest.raises(HeadsmithError, match="is unavailable"):
            record(waiter, generation("g1"))
    assert record(waiter, generation("g1")).stored == 1


def test_a_url_may_list_several_hosts():
    url = engines.parse_location("postgres://me:a,b@db1:1,[::1]/news?application_name=a@b")
    assert (url.password, url.database, url.query["application_name"]) == ("a,b", "news", "a@b")
    assert (url.query["host"], url.query["port"]) == ("db1,::1", "1,5432")
