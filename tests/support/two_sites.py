"""Two sites that number everything alike, and all that the evaluator says of one of them."""

import random

from headsmith.v1 import evaluator_pb2 as pb
from headsmith.v1.events_pb2 import ASSIGNMENT_IMPRESSION
from headsmith_workflows.evaluator_calls import all_feedback
from tests.support.events import HOUR, generation, outcome, pick, registration

BRANDS = ("Courier", "Post")


def events_of(brand, seed):
    """Events without a brand, whose every text has the brand's name and whose ids do not."""
    rng, events = random.Random(f"{brand} {seed}"), []
    for number in rng.sample(range(6), 5):
        name, article, time = f"g{number}", str(rng.randrange(5)), number * HOUR
        headlines = [f"{brand} headline {number}.{n}" for n in range(3)]
        is_draft = rng.random() < 0.3
        if rng.random() < 0.9:
            fields = {"article_text": f"{brand} text {number}", "draft_id": str(number % 2)}
            own_id = "" if is_draft else article
            events.append(generation(name, own_id, time, "", headlines, f"{brand}@1", **fields))
        for later in range(rng.randrange(3)):
            taken = rng.choice([f"{name}.1", f"{name}.2", ""])
            published = rng.choice(["", f"{brand} edit {later}"])
            events.append(pick(name, taken, published, rng.choice([article, ""]), time + 9 + later))
        if rng.random() < 0.7:
            about = {"test": str(number), "article": rng.choice([article, ""]), "time": time + 99}
            events.append(registration({"a": None}, assignment=ASSIGNMENT_IMPRESSION, **about))
            arms = {"a": {}, "b": {"suggestion_id": f"g{rng.randrange(6)}.1"}}
            for arm, fields in arms.items():
                clicks, headline = rng.choice([100, 300, 600]), f"{brand} arm {arm}"
                events.append(outcome(arm, 9000, clicks, headline=headline, **about, **fields))
    for number, event in enumerate(events):
        event.id = str(number)
    return events


def named(brand, events):
    for event in events:
        event.brand = brand
    return events


def all_about(call, brand):
    """Every report and export of a brand. Sums over tests are rounded, as their order varies."""
    wanted = pb.Filter(brand=brand)
    tests = list(call(pb.ListTestsRequest(filter=wanted)).tests)
    for test in tests:
        test.expected_loss = round(test.expected_loss, 9)
    for arm in (arm for test in tests for arm in test.arms):
        for name in ("value", "low", "high"):
            setattr(arm.shrunk_lift, name, round(getattr(arm.shrunk_lift, name), 9))
    weights = [pb.GetWeightsRequest(test_id=each.test_id, brand=each.brand) for each in tests]
    return {
        "picks": call(pb.GetPickReportRequest(filter=wanted)),
        "summary": call(pb.GetTestSummaryRequest(filter=wanted)),
        "tests": tests,
        "weights": [dict(call(each).weights) for each in weights],
        "feedback": list(all_feedback(call, wanted)),
    }
