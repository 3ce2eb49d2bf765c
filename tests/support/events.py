"""Events for tests, and a made-up newsroom's stream of them."""

import random
import uuid
from collections import Counter
from dataclasses import dataclass, field
from itertools import cycle

from google.protobuf.timestamp_pb2 import Timestamp

from headsmith.v1 import evaluator_pb2 as pb
from headsmith.v1.events_pb2 import (
    ASSIGNMENT_IMPRESSION,
    COUNTING_TOTAL,
    AbArm,
    AbOutcome,
    AbTest,
    EditorPick,
    Event,
    Generation,
)
from headsmith.v1.generator_pb2 import Suggestion
from headsmith_shared.events.sinks import SerialisedEvent

START = 1_767_225_600  # 2026-01-01.
HOUR, DAY = 3600, 86_400
HEADLINES = ("Bridge to close", "Cars banned from bridge", "Free ferry for two years", "Rust found")


def at(seconds):
    return (
        None
        if seconds is None
        else Timestamp(seconds=START + int(seconds), nanos=round(seconds % 1 * 1e9))
    )


def generation(name, article="a1", time=0, brand="", headlines=HEADLINES, model="m1", **fields):
    suggestions = [Suggestion(id=f"{name}.{n}", text=text) for n, text in enumerate(headlines, 1)]
    if slots := fields.get("slots"):  # The headlines are dealt out among them.
        for suggestion, slot in zip(suggestions, cycle(slots)):
            suggestion.slot = slot
    made = Generation(generation_id=name, model_version=model, suggestions=suggestions, **fields)
    return Event(id=name, time=at(time), article_id=article, brand=brand, generation=made)


def pick(name, suggestion="", headline="", article="a1", time=60, shown=(), slot=""):
    picked = EditorPick(
        generation_id=name,
        suggestion_id=suggestion,
        published_headline=headline,
        shown_suggestion_ids=shown,
        slot=slot,
    )
    return Event(id=uuid.uuid4().hex, time=at(time), article_id=article, editor_pick=picked)


def outcome(
    arm, impressions, clicks, start=None, end=None, time=0, test="t1", article="", **fields
):
    """It declares assignment by impression, unless it counts readers or `assignment` is None."""
    if not fields.keys() & {"readers", "distinct_readers"}:
        fields.setdefault("assignment", ASSIGNMENT_IMPRESSION)
    if fields.pop("total", False):
        fields["counting"] = COUNTING_TOTAL
    counts = AbOutcome(
        test_id=test,
        arm_id=arm,
        impressions=int(impressions),
        clicks=int(clicks),
        period_start=at(start),
        period_end=at(end),
        **{"headline": f"Headline {arm}"} | fields,
    )
    return Event(id=uuid.uuid4().hex, time=at(time), article_id=article, ab_outcome=counts)


def registration(shares=None, time=0, test="t1", article="", **fields):
    """`shares` maps each arm's id to its planned share, or to None."""
    arms = [AbArm(arm_id=arm, planned_share=share) for arm, share in (shares or {}).items()]
    registered = AbTest(test_id=test, arms=arms, **fields)
    return Event(id=uuid.uuid4().hex, time=at(time), article_id=article, ab_test=registered)


def record(evaluator, *events):
    return evaluator.call(pb.RecordRequest(events=events))


def serialised(events):
    return (SerialisedEvent(event.article_id, event.SerializeToString()) for event in events)


@dataclass
class Newsroom:
    """Generates a realistic stream of events, and keeps their true totals in `truth`.

    Each article has a generation, most have a pick, and one in ten has a test of 24 outcomes.
    """

    articles_a_day: int = 600
    seed: int = 0
    truth: Counter = field(default_factory=Counter)

    def events(self, count):
        rng, article = random.Random(self.seed), 0
        while self.truth["events"] < count:
            for event in self._article(rng, article := article + 1):
                if self.truth["events"] < count:
                    self.truth.update(events=1, impressions=event.ab_outcome.impressions)
                    self.truth.update([event.WhichOneof("kind")], clicks=event.ab_outcome.clicks)
                    event.id = _random_id(rng)
                    yield event

    def _article(self, rng, number):
        name, article = _random_id(rng), f"story-{number}"
        time, is_new = number * DAY // self.articles_a_day, rng.random() < 0.4
        headlines = [f"{text} as council votes on plan {number}" for text in HEADLINES]
        brand = rng.choice(["Metro", "Courier", "Sport", "Business", "Weekend"])
        made = generation(name, article, time, brand, headlines, "desk@2" if is_new else "desk@1")
        for suggestion in made.generation.suggestions:
            suggestion.id = _random_id(rng)
        yield made

        [taken] = rng.choices(made.generation.suggestions, [5, 3, 2, 1])
        [fate] = rng.choices(["kept", "edited", "own", "silent"], [3 + 2 * is_new, 3, 3, 1])
        if fate == "own":
            yield pick(name, "", "The desk's own headline", article, time + 60)
        elif fate != "silent":
            text = taken.text[: -int(rng.expovariate(0.12)) - 1] if fate == "edited" else taken.text
            yield pick(name, taken.id, text, article, time + 60)
        if number % 10 == 0:
            arms = {"a": "The desk's own headline", "b": headlines[0], "c": headlines[1]}
            rates = {arm: rng.lognormvariate(-4 + 0.1 * is_new * (arm > "a"), 0.25) for arm in arms}
            for hour in range(8):
                start = time + hour * HOUR
                for arm, headline in arms.items():
                    shown = round(rng.gauss(1000, 1000**0.5))
                    clicks = max(
                        0, round(rng.gauss(shown * rates[arm], (shown * rates[arm]) ** 0.5))
                    )
                    yield outcome(
                        arm,
                        shown,
                        clicks,
                        start,
                        start + HOUR,
                        start + HOUR,
                        f"test-{number}",
                        article,
                        headline=headline,
                    )


def _random_id(rng):
    return str(uuid.UUID(int=rng.getrandbits(128)))
