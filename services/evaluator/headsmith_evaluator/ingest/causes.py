"""Grouping dead letters by the kind of their cause, with what to do about each kind."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

_NUMBER = re.compile(r"-?\d[\d,.:TZ-]*")
_ADVICE = {
    "bytes; the limit is": "Send less article text, or raise the evaluator’s --max-event-bytes and "
    "replay.",
    "is over a day ahead": "Correct the sender’s clock or time zone, and resend. If the time is "
    "right, replay once it has come.",
    "is not known to this evaluator": "The sender is newer. Upgrade the evaluator and replay.",
    "the database rejects it": "Remove the database’s objection, and replay.",
    "it names no brand": "Have the sender name its brand, or give it a token of one brand. Resend "
    "the events with the same ids and their brand, and replay.",
    "has no field": "Correct the field’s name in the sender, and resend. If the sender is newer, "
    "upgrade the evaluator and replay.",
    "more clicks": "Count at most one click for each impression, and resend. Send a late click "
    "in an increment that has no impressions.",
    "^id (is missing|has )": "Give each event an id of its own, and resend. Then clear these with "
    "`events replay --discard`.",
    "neither an Event|it is empty": "Something else may be writing to the topic or the route. Stop "
    "it, and discard these.",
    "": "Correct the events in the sender, and resend them with the same ids.",
}


@dataclass
class Cause:
    """The dead letters whose causes differ only in their numbers."""

    example: str  # The latest one's cause.
    events: int
    latest_number: int
    latest_time: int

    @property
    def advice(self) -> str:
        return next(text for kind, text in _ADVICE.items() if re.search(kind, self.example))


def grouped(causes: Iterable[Sequence[Any]]) -> list[Cause]:
    """Merge rows with the fields of `Cause`, and put the most frequent first."""
    kinds: dict[str, Cause] = {}
    for cause in sorted((Cause(*each) for each in causes), key=lambda each: -each.latest_number):
        if (latest := kinds.setdefault(_NUMBER.sub("", cause.example), cause)) is not cause:
            latest.events += cause.events
    return sorted(kinds.values(), key=lambda each: -each.events)
