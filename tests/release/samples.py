"""Invented articles and events, from which a release makes its files."""

import random
from datetime import UTC, datetime, timedelta

from headsmith.v1.events_pb2 import AbOutcome, EditorPick, Event, Generation, Trial
from headsmith.v1.generator_pb2 import Suggestion

START = datetime(2024, 1, 1, tzinfo=UTC)
DELETED = "a-5"
_SUBJECTS = ("bridge", "ferry", "market", "café")
_WORDS = "the town and its old harbour will be open for a year while we pay to mend it".split()


def articles(numbers):
    for number in numbers:
        subject = _SUBJECTS[number // 2 % 4]
        filler = " ".join(random.Random(number).choices(_WORDS, k=24))
        yield {
            "id": f"a-{number}",
            "brand": ("Post", "Courier")[number % 2],
            "date": (START + timedelta(number)).isoformat(),
            "url": f"https://news.example/{number}",
            "title": f"The {subject} will close",
            "lead": f"The {subject} will close in May.",
            "body": f"The council voted on Monday to close the {subject}, and said that {filler}.",
        }


def events():
    """Ten articles, whose suggestions are kept, edited, passed over or not reported on."""
    for number, article in enumerate(articles(range(10))):
        name, title = f"g-{number}", article["title"]
        texts = (title, f"{title} in May", "Council votes")
        generation = Generation(
            generation_id=name,
            model_version=f"desk@{number % 3 % 2}",
            suggestions=[Suggestion(id=f"{name}.{n}", text=text) for n, text in enumerate(texts)],
            article_text=f"{article['lead']}\n\n{article['body']}",
            trial=Trial(current="desk@0", candidate="desk@1"),
        )
        yield _event(name, number, 0, generation=generation)
        if number < 9:
            pick = (
                EditorPick(suggestion_id=f"{name}.0", shown_suggestion_ids=[f"{name}.0"]),
                EditorPick(suggestion_id=f"{name}.1", published_headline=f"{title} in June"),
                EditorPick(generation_id=name, published_headline="“No choice”, says mayor"),
            )[number % 3]
            yield _event(f"p-{number}", number, 1, editor_pick=pick)
        if number % 4 == 0:
            yield from _ab_test(number, {"a": "The desk’s own", "b": title})


def late_events():
    """A pick that was still missing, and one of the deleted article."""
    yield _event("late-9", 9, 5, editor_pick=EditorPick(suggestion_id="g-9.2"))
    yield _event("late-5", 5, 5, editor_pick=EditorPick(suggestion_id="g-5.2"))


def bad_event():
    outcome = AbOutcome(test_id="bad", arm_id="a", impressions=1, clicks=2)
    return _event("bad", 1, 2, ab_outcome=outcome)


def _ab_test(number, headlines):
    for hour in (2, 3):
        for arm, headline in headlines.items():
            outcome = AbOutcome(
                test_id=f"t{number}",
                arm_id=arm,
                headline=headline,
                impressions=5000,
                clicks=100 if arm == "a" else 180 - 10 * number,
                period_start=START + timedelta(number, hours=hour - 1),
            )
            yield _event(f"t{number}-{arm}-{hour}", number, hour, ab_outcome=outcome)


def _event(name, number, hour, **kind):
    time, brand = START + timedelta(number, hours=hour), ("Post", "Courier")[number % 2]
    return Event(id=name, time=time, article_id=f"a-{number}", brand=brand, **kind)
