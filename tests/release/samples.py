"""Invented articles and events, from which a release makes its files."""

import random
from datetime import UTC, datetime, timedelta

from headsmith.v1.events_pb2 import AbArm, AbOutcome, AbTest, EditorPick, Event, Generation, Trial
from headsmith.v1.generator_pb2 import Suggestion

START = datetime(2024, 1, 1, tzinfo=UTC)
DELETED = ("a-5", "a-18", "never-stored")
_DECLARED = {"assignment": "ASSIGNMENT_IMPRESSION"}
_LONG_HOURS = 22  # Enough reports for a test to get a checkpoint.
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
    for each in (_slots, _drafts, _registered_tests, _long_tests, _without_brands, _picks):
        yield from each()


def _picks():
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


def _slots():
    """An article with a pick for each of two slots. The second takes its suggestion's slot."""
    suggestions = [
        Suggestion(id="g-10.0", text="The ferry will close in May", slot="web"),
        Suggestion(id="g-10.1", text="Ferry to close", slot="push"),
    ]
    yield _generation(10, suggestions=suggestions, slots=["web", "push"])
    pick = EditorPick(suggestion_id="g-10.0", published_headline="No ferry from May", slot="web")
    yield _event("p-10-web", 10, 1, editor_pick=pick)
    yield _event("p-10-push", 10, 1, editor_pick=EditorPick(suggestion_id="g-10.1"))


def _drafts():
    """A draft that is asked about twice and never gets an id, and one that gets an id."""
    yield _without(_generation(11, "g-11-first", -1, draft_id="draft-11"), "article_id")
    yield _without(_generation(11, draft_id="draft-11"), "article_id")
    pick = EditorPick(generation_id="g-11", suggestion_id="g-11.0")
    yield _without(_event("p-11", 11, 1, editor_pick=pick), "article_id")
    yield _without(_generation(12, "g-12-first", -1, draft_id="draft-12"), "article_id")
    yield _generation(12, draft_id="draft-12")
    yield _event("p-12", 12, 1, editor_pick=EditorPick(suggestion_id="g-12-first.0"))


def _registered_tests():
    """One is decided on engaged clicks, one counts readers, and one has no outcome yet."""
    yield _generation(13)
    arms = [
        AbArm(arm_id="a", headline="You won’t believe this", planned_share=0.75),
        AbArm(arm_id="b", headline="Market to close", suggestion_id="g-13.0", planned_share=0.25),
    ]
    plan = AbTest(test_id="engaged", arms=arms, metric="METRIC_ENGAGED_CLICKS", **_DECLARED)
    yield _event("engaged", 13, 1, ab_test=plan)
    yield _outcome("engaged", 13, 2, "a", 15000, 900, engaged_clicks=150)
    yield _outcome("engaged", 13, 2, "b", 5000, 200, engaged_clicks=140)
    yield _outcome("readers", 14, 2, "a", 9000, 180, readers=6000, headline="Café to close")
    yield _outcome("readers", 14, 2, "b", 9000, 400, readers=6000, headline="Last orders")
    arms = [AbArm(arm_id="a", headline="Café shuts"), AbArm(arm_id="b", headline="No more tea")]
    yield _event("unstarted", 15, 1, ab_test=AbTest(test_id="unstarted", arms=arms, **_DECLARED))


def _long_tests(hours=range(1, _LONG_HOURS + 1)):
    """Two tests with the same counts, of which only one says how it assigns arms."""
    for hour in hours:
        for arm, clicks in (("a", 20 + hour % 3), ("b", 29 + hour % 4)):
            declared = _DECLARED | {"headline": f"Bridge {arm}"} if hour == 1 else {}
            yield _outcome("long-declared", 16, hour, arm, 1000, clicks, **declared)
            named = {"headline": f"Bridge {arm}"} if hour == 1 else {}
            yield _outcome("long-undeclared", 17, hour, arm, 1000, clicks, **named)


def _without_brands():
    """Events that name no brand, though their generation, article or test may have one."""
    yield _generation(18)  # This article is deleted.
    yield _outcome("erased", 18, 2, "a", 100, 1, headline="Ferry gone")

    yield _generation(19)
    pick = EditorPick(generation_id="g-19", suggestion_id="g-19.0")
    yield _without(_event("p-19", 19, 1, editor_pick=pick), "brand", "article_id")
    yield _generation(20)
    pick = EditorPick(published_headline="Market’s last day")
    yield _without(_event("p-20", 20, 1, editor_pick=pick), "brand")
    for each in _declared_test("of-its-article", 20):
        yield _without(each, "brand")

    yield _event("of-its-plan", 21, 1, ab_test=AbTest(test_id="of-its-plan", **_DECLARED))
    for each in _declared_test("of-its-plan", 21):
        yield _without(each, "brand", "article_id")
    plan = AbTest(test_id="of-its-outcomes", **_DECLARED)
    yield _without(_event("of-its-outcomes", 22, 1, ab_test=plan), "brand")
    yield from _declared_test("of-its-outcomes", 22)

    yield _without(_generation(23), "brand")  # Nothing gives this article a brand.
    yield _without(_event("p-23", 23, 1, editor_pick=EditorPick(suggestion_id="g-23.0")), "brand")
    for each in _declared_test("of-no-brand", 23):
        yield _without(each, "brand")


def late_events():
    """A pick that was still missing, and one of the deleted article."""
    yield _event("late-9", 9, 5, editor_pick=EditorPick(suggestion_id="g-9.2"))
    yield _event("late-5", 5, 5, editor_pick=EditorPick(suggestion_id="g-5.2"))


def later_events():
    """Events that carry on stored tests and picks, and some for deleted articles."""
    yield from _long_tests(hours=[_LONG_HOURS + 1])
    for each in _declared_test("unstarted", 15):
        yield _without(each, "brand", "article_id")
    pick = EditorPick(generation_id="g-11", published_headline="Ferry’s last crossing")
    yield _without(_event("p-11-again", 11, 5, editor_pick=pick), "brand", "article_id")
    yield _without(_outcome("erased", 18, 3, "a", 100, 1), "brand")
    yield _event("late-18", 18, 5, editor_pick=EditorPick(suggestion_id="g-18.0"))
    never_stored = _generation(24)
    never_stored.article_id = "never-stored"
    yield never_stored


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
                **({} if number == 4 else _DECLARED),
            )
            yield _event(f"t{number}-{arm}-{hour}", number, hour, ab_outcome=outcome)


def _declared_test(name, number):
    yield _outcome(name, number, 2, "a", 4000, 80, headline="Closing in May", **_DECLARED)
    yield _outcome(name, number, 2, "b", 4000, 170, headline="Shut by summer", **_DECLARED)


def _outcome(test, number, hour, arm, impressions, clicks, **fields):
    outcome = AbOutcome(test_id=test, arm_id=arm, impressions=impressions, clicks=clicks, **fields)
    return _event(f"{test}-{arm}-{hour}", number, hour, ab_outcome=outcome)


def _generation(number, name=None, hour=0, **fields):
    [article], name = articles([number]), name or f"g-{number}"
    fields.setdefault("suggestions", [Suggestion(id=f"{name}.0", text=article["title"])])
    text = f"{article['lead']} This is {name}."
    generation = Generation(generation_id=name, model_version="desk@0", article_text=text, **fields)
    return _event(name, number, hour, generation=generation)


def _without(event, *fields):
    for each in fields:
        event.ClearField(each)
    return event


def _event(name, number, hour, **kind):
    time, brand = START + timedelta(number, hours=hour), ("Post", "Courier")[number % 2]
    return Event(id=name, time=time, article_id=f"a-{number}", brand=brand, **kind)
