"""Decoding and validating events. An event that fails becomes a dead letter."""

import json
import math
import re
from contextlib import suppress
from typing import Any, NamedTuple

from google.protobuf.json_format import MessageToDict
from google.protobuf.message import DecodeError
from google.protobuf.timestamp_pb2 import Timestamp

from headsmith.v1.events_pb2 import (
    COUNTING_TOTAL,
    AbArm,
    AbOutcome,
    AbTest,
    Assignment,
    Counting,
    EditorPick,
    Event,
    Generation,
    Metric,
    Pool,
)
from headsmith_evaluator.stats.sequential import MAX_ARMS
from headsmith_evaluator.times import DAY, microseconds, now, timestamp
from headsmith_shared.errors import HeadsmithError
from headsmith_shared.events.kafka import MAX_EVENT_BYTES
from headsmith_shared.rpc.grants import Grant
from headsmith_shared.rpc.json_input import BadJson, from_json
from headsmith_shared.text.article import (
    MAX_HEADLINE_CHARACTERS,
    MAX_LABEL_CHARACTERS,
    MAX_POOL_ENTRIES,
    MAX_SLOTS,
)

_MAX_COUNT = 10**12
_MAX_SUGGESTIONS = 1024
_MAX_SHOWN = 64
_YEAR_3000 = 32_503_680_000
_ENUMS: dict[str, Any] = {"counting": Counting, "assignment": Assignment, "metric": Metric}


class RawEvent(NamedTuple):
    """An event's bytes as they arrived, before decoding and validation."""

    payload: bytes
    time: int  # The time of arrival, used if the event has no time of its own.
    key: bytes = b""
    source: str = "direct"
    brands: tuple[str, ...] = ()  # Those that its sender's token is limited to, if any.


class Ids(NamedTuple):
    """The ids that could be recovered from a bad event, each empty if it could not."""

    event: str
    article: str
    subject: str  # The id of the generation or of the test.
    brand: str


class BadEvent(ValueError):
    """Raised for an event that cannot be decoded or is invalid, with the cause as its message."""


def read_event(raw: RawEvent, max_bytes: int = MAX_EVENT_BYTES) -> Event:
    if len(raw.payload) > max_bytes:
        raise BadEvent(f"it is {len(raw.payload):,} bytes; the limit is {max_bytes:,}")
    event = decode(raw.payload)
    if raw.brands:
        try:
            event.brand = Grant(brands=raw.brands).brand_for(event.brand)
        except HeadsmithError as error:
            raise BadEvent(f"its brand is not allowed: {error.message}") from None
    _check_label("id", event.id, required=True)
    _check_label("article_id", event.article_id)
    _check_label("brand", event.brand)
    if not event.HasField("time"):
        event.time.CopyFrom(timestamp(raw.time))
    _check_time("time", event.time)
    # A pick dated in the future would always count as the latest.
    if microseconds(event.time) > now() + DAY:
        raise BadEvent(f"its time, {event.time.ToJsonString()}, is over a day ahead")
    match event.WhichOneof("kind"):
        case "generation":
            _check_generation(event.generation)
        case "editor_pick":
            _check_pick(event.editor_pick, event.article_id)
        case "ab_outcome":
            _check_outcome(event.ab_outcome, event.time)
        case "ab_test":
            _check_registration(event.ab_test)
        case _:
            raise BadEvent("it has no generation, editor_pick or ab_outcome, and no ab_test")
    return event


def decode(payload: bytes) -> Event:
    """Decode an event from protobuf or JSON.

    Protobuf is tried first, because an event whose id has 123 bytes starts with a newline and a
    brace, and so looks like JSON.
    """
    if not (payload := _unframed(payload)):
        raise BadEvent("it is empty")
    if payload[0] != ord("{"):
        with suppress(DecodeError):
            event = Event.FromString(payload)
            if event.HasField("kind") or not _looks_like_json(payload):
                return event
    if not _looks_like_json(payload):
        raise BadEvent("it is neither an Event in protobuf nor a JSON object")
    try:
        return from_json(payload, Event)
    except BadJson as error:
        raise BadEvent(f"it is not an Event in JSON: {error}") from None


def ids_in(payload: bytes) -> Ids:
    """Recover whatever ids can be read from a bad event."""
    content: Any = {}
    try:
        content = MessageToDict(decode(payload), preserving_proto_field_name=True)
    except Exception:  # Decoding can fail, and so can converting a time that is out of range.
        with suppress(ValueError, RecursionError):
            content = json.loads(_unframed(payload))

    def find(holder: Any, name: str) -> Any:
        camel = name[0] + name.title().replace("_", "")[1:]
        return holder.get(name) or holder.get(camel) if isinstance(holder, dict) else None

    kinds = [find(content, each.name) for each in Event.DESCRIPTOR.oneofs_by_name["kind"].fields]
    subjects = (find(kind, name) for kind in kinds for name in ("generation_id", "test_id"))
    subject = next(filter(None, subjects), "")
    found = (find(content, "id"), find(content, "article_id"), subject, find(content, "brand"))
    return Ids(*(as_id(str(each or "")) for each in found))


def as_id(text: str) -> str:
    return text if text.isprintable() and len(text) <= MAX_LABEL_CHARACTERS else ""


def _unframed(payload: bytes) -> bytes:
    """The event without the header that Confluent's Schema Registry serializers put before it.

    That is a zero, which cannot start an event, and a schema's id in four bytes. For protobuf, the
    message's path in its schema follows: its length and then its indexes, as zigzag varints.
    """
    if len(payload) < 6 or payload[0]:
        return payload
    if _looks_like_json(rest := payload[5:]):
        return rest
    return rest[1 + rest[0] // 2 :]  # No schema has so many messages that a varint needs two bytes.


def _looks_like_json(payload: bytes) -> bool:
    return payload.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"{")


def _check_generation(generation: Generation) -> None:
    _check_label("generation_id", generation.generation_id, required=True)
    _check_label("model_version", generation.model_version)
    _check_label("trial.current", generation.trial.current)
    _check_label("trial.candidate", generation.trial.candidate)
    _check_label("draft_id", generation.draft_id)
    if len(generation.slots) > MAX_SLOTS:
        raise BadEvent(f"it has over {MAX_SLOTS} slots")
    for slot in generation.slots:
        _check_label("a slot", slot)
    if len(generation.suggestions) > _MAX_SUGGESTIONS:
        raise BadEvent(f"it has over {_MAX_SUGGESTIONS:,} suggestions")
    for suggestion in generation.suggestions:
        _check_label("a suggestion's id", suggestion.id, required=True)
        _check_headline("a suggestion's text", suggestion.text)
        _check_label("a suggestion's slot", suggestion.slot)
        _check_label("a suggestion's angle", suggestion.angle)
    for pool in generation.pools:
        _check_pool(pool)


def _check_pool(pool: Pool) -> None:
    if not 0 < pool.set_size <= len(pool.entries) <= MAX_POOL_ENTRIES:
        raise BadEvent(f"a pool needs 1 to {MAX_POOL_ENTRIES} entries, and a set_size within them")
    if not re.fullmatch("[a-z]{0,3}", pool.language):
        raise BadEvent('a pool\'s language must be a code such as "en"')
    for entry in pool.entries:
        _check_headline("a pool's headline", entry.text)
        if len(entry.features) != len(pool.feature_names):
            raise BadEvent("a pool's entry needs one feature for each of feature_names")
        numbers = (entry.points, entry.support, entry.guilt, entry.good, *entry.features)
        if not math.isfinite(sum(numbers)):
            raise BadEvent("a pool has a number that is not finite")


def _check_pick(pick: EditorPick, article_id: str) -> None:
    if not (pick.generation_id or article_id):
        raise BadEvent("a pick needs an article_id or a generation_id")
    _check_label("generation_id", pick.generation_id)
    _check_label("suggestion_id", pick.suggestion_id)
    _check_label("slot", pick.slot)
    _check_headline("published_headline", pick.published_headline)
    if len(pick.shown_suggestion_ids) > _MAX_SHOWN:
        raise BadEvent(f"it has over {_MAX_SHOWN} shown_suggestion_ids")


def _check_registration(test: AbTest) -> None:
    _check_test(test)
    _check_label("chosen_arm_id", test.chosen_arm_id)
    if len(test.arms) > MAX_ARMS:
        raise BadEvent(f"it has {len(test.arms):,} arms; the limit is {MAX_ARMS}")
    for arm in test.arms:
        _check_arm(arm)
    if len({arm.arm_id for arm in test.arms}) < len(test.arms):
        raise BadEvent("two of its arms have the same arm_id")
    if test.adaptive and any(arm.HasField("planned_share") for arm in test.arms):
        raise BadEvent("it is adaptive, so no arm can have a planned_share")
    if (total := sum(arm.planned_share for arm in test.arms)) > 1.05:  # Shares get rounded.
        raise BadEvent(f"its values of planned_share add up to {total:g}, which is over 1")


def _check_test(test: AbOutcome | AbTest) -> None:
    _check_label("test_id", test.test_id, required=True)
    for name, enum in _ENUMS.items():
        if (value := getattr(test, name, 0)) and value not in enum.values():
            raise BadEvent(f"{name} {value} is not known to this evaluator")


def _check_arm(arm: AbOutcome | AbArm) -> None:
    _check_label("arm_id", arm.arm_id, required=True)
    _check_label("suggestion_id", arm.suggestion_id)
    _check_headline("headline", arm.headline)
    _check_headline("image", arm.image)
    if not 0 <= arm.planned_share <= 1:
        raise BadEvent(f"planned_share is from 0 to 1, not {arm.planned_share:g}")


def _check_outcome(outcome: AbOutcome, time: Timestamp) -> None:
    _check_test(outcome)
    _check_arm(outcome)
    _check_headline("segment", outcome.segment)
    impressions, clicks = outcome.impressions, outcome.clicks
    if min(impressions, clicks) < 0:
        raise BadEvent(f"it has a negative count: {impressions} impressions, {clicks} clicks")
    # A site with no A/B system reports a click after its impression, in an event of its own.
    comes_later = not impressions and outcome.counting != COUNTING_TOTAL
    if comes_later and max(clicks, outcome.engaged_clicks) > _MAX_COUNT:
        raise BadEvent(f"it has over {_MAX_COUNT:,} clicks")
    if clicks > impressions and not comes_later:
        raise BadEvent(f"it has more clicks ({clicks}) than impressions ({impressions})")
    if impressions > _MAX_COUNT:
        raise BadEvent(f"it has {impressions:,} impressions; the limit is {_MAX_COUNT:,}")
    if (engaged := outcome.engaged_clicks) < 0 or (engaged > clicks and not comes_later):
        raise BadEvent(f"engaged_clicks is from 0 to its clicks ({clicks}), not {engaged}")
    if not 0 <= (readers := outcome.readers) <= impressions:
        raise BadEvent(f"readers is from 0 to its impressions ({impressions}), not {readers}")
    end = outcome.period_end if outcome.HasField("period_end") else time
    _check_time("test_start", outcome.test_start)
    _check_time("period_start", outcome.period_start)
    _check_time("period_end", end)
    if microseconds(outcome.period_start) > microseconds(end):
        raise BadEvent("its period ends before it starts")


def _check_label(name: str, text: str, *, required: bool = False) -> None:
    if required and not text.strip():
        raise BadEvent(f"{name} is missing")
    _check_headline(name, text, MAX_LABEL_CHARACTERS)


def _check_headline(name: str, text: str, limit: int = MAX_HEADLINE_CHARACTERS) -> None:
    if len(text) > limit:
        raise BadEvent(f"{name} has {len(text):,} characters; the limit is {limit:,}")
    if "\0" in text:
        raise BadEvent(f"{name} has a NUL character, which a database cannot store")


def _check_time(name: str, moment: Timestamp) -> None:
    if not (0 <= moment.seconds < _YEAR_3000 and 0 <= moment.nanos < 10**9):
        raise BadEvent(f"{name} is not between the years 1970 and 3000")
