"""A brand is a namespace, on SQLite and on PostgreSQL."""

import random
from contextlib import closing
from functools import partial

import pytest

from headsmith.v1 import evaluator_pb2 as pb
from headsmith_evaluator.access import call_as
from headsmith_evaluator.evaluator import Evaluator
from headsmith_evaluator.options import EvaluatorOptions
from headsmith_shared.errors import HeadsmithError
from headsmith_shared.rpc.grants import Grant
from headsmith_shared.rpc.wire import to_json
from headsmith_workflows.evaluator_calls import all_feedback, pages
from tests.support.events import HEADLINES, generation, outcome, pick, record, registration
from tests.support.two_sites import BRANDS, all_about, events_of, named


@pytest.fixture
def alone(tmp_path):
    """Gives what an evaluator says of a brand when it has only these events, in this order."""

    def answer(brand, events):
        path = tmp_path / f"alone-{len(list(tmp_path.glob('alone-*.db')))}.db"
        with closing(Evaluator(EvaluatorOptions(str(path)))) as evaluator:
            record(evaluator, *events)
            return all_about(evaluator.call, brand) | {"set aside": set_aside(evaluator)}

    return answer


def with_token(evaluator, *brands):
    return partial(call_as, Grant(brands=brands), evaluator)


def of(brand, event, event_id=None):
    event.brand, event.id = brand, event_id or event.id
    return event


def feedback(evaluator):
    found = all_feedback(evaluator.call, pb.Filter())
    return sorted((e.brand, e.article_id, e.headline, e.article_text) for e in found)


def set_aside(evaluator):
    listed = evaluator.call(pb.ListSetAsideRequest()).events
    return sorted((each.cause, each.payload) for each in listed)


def impressions(evaluator):
    tests = evaluator.call(pb.ListTestsRequest()).tests
    return {(e.brand, e.test_id): sum(arm.impressions for arm in e.arms) for e in tests}


def in_small_batches(evaluator, rng, events):
    while events:
        size = rng.randint(1, 5)
        record(evaluator, *events[:size])
        events = events[size:]
        if rng.random() < 0.4:
            evaluator.catch_up()


@pytest.mark.parametrize("seed", range(8))
def test_each_brand_gets_what_it_gets_alone_in_any_interleaving(evaluator, alone, seed):
    rng = random.Random(seed)
    sent = [(brand, event) for brand in BRANDS for event in events_of(brand, seed)]
    sent += rng.sample(sent, 10)
    rng.shuffle(sent)
    for brand, event in sent:
        by_token = rng.random() < 0.5
        event.brand = "" if by_token else rng.choice([brand, brand.upper()])
        call = with_token(evaluator, brand) if by_token else evaluator.call
        assert not call(pb.RecordRequest(events=[event])).set_aside
        if rng.random() < 0.2:
            evaluator.catch_up()
    for brand, other in (BRANDS, BRANDS[::-1]):
        found = all_about(with_token(evaluator, brand), brand)
        assert found | {"set aside": []} == alone(brand, named(brand, events_of(brand, seed)))
        assert brand in str(found["feedback"])
        assert other.casefold() not in str(found).casefold()


@pytest.mark.parametrize("seed", range(12))
def test_order_never_matters_when_some_events_name_no_brand(evaluator, alone, seed):
    rng, events = random.Random(seed), []
    for brand in BRANDS:
        for event in events_of(brand, seed):
            event.id = f"{brand} {event.id}"
            events.append(of(brand if rng.random() < 0.55 else "", event))
    expected = alone("", events)
    in_small_batches(evaluator, rng, rng.sample(events * 2, 2 * len(events)))
    assert all_about(evaluator.call, "") | {"set aside": set_aside(evaluator)} == expected


@pytest.mark.parametrize("seed", range(3))
def test_one_site_need_name_its_brand_only_when_it_asks_for_headlines(evaluator, alone, seed):
    def events():
        made = [generation(f"g{n}", f"a{n}", brand="Post", article_text="Text") for n in range(2)]
        others = [pick("g0", "g0.1", article=""), pick("", headline="Own", article="a1")]
        others += [registration({"a": None}, article="a0"), outcome("a", 9000, 50)]
        others += [outcome("b", 9000, 900), outcome("a", 9, 1, test="t2", suggestion_id="g1.2")]
        return made + [of("", event, str(at)) for at, event in enumerate(others)]

    rng = random.Random(seed)
    in_small_batches(evaluator, rng, rng.sample(events(), 8))
    found = all_about(evaluator.call, "Post")
    assert found | {"set aside": set_aside(evaluator)} == alone("Post", named("Post", events()))
    assert (len(found["tests"]), len(found["feedback"])) == (2, 3)


def test_a_site_with_no_brand_is_apart_from_one_that_has_a_brand(evaluator):
    record(
        evaluator,
        generation("ours", "17", article_text="Our text"),
        pick("ours", "ours.1", article="17"),
        outcome("a", 5, 0, test="1", article="16"),
        generation("theirs", "17", 5, "Post", article_text="Their text"),
        pick("theirs", "theirs.2", article="17"),
        of("Post", outcome("a", 70, 0, test="1", article="17")),
    )
    assert feedback(evaluator) == [
        ("", "17", HEADLINES[0], "Our text"),
        ("post", "17", HEADLINES[1], "Their text"),
    ]
    assert impressions(evaluator) == {("", "1"): 5, ("post", "1"): 70}


def test_a_pick_gives_its_brand_to_a_draft_unless_its_token_is_limited(evaluator):
    drafts = [generation(f"g{n}", "", n, draft_id="d", article_text="Draft") for n in range(2)]
    record(evaluator, *drafts)
    with_token(evaluator, "Post")(pb.RecordRequest(events=[pick("g1", "g1.1", "Taken", "1")]))
    assert feedback(evaluator) == [("post", "1", "Taken", "")]
    record(evaluator, of("Courier", pick("g1", "g1.1", article="2")))
    assert feedback(evaluator)[0] == ("courier", "2", HEADLINES[0], "Draft")
    by_brand = evaluator.call(pb.GetPickReportRequest()).by_brand
    assert [(each.group, each.articles) for each in by_brand] == [("courier", 1)]


@pytest.mark.parametrize("owner", ["Courier", ""])
def test_naming_anothers_suggestion_in_a_winning_arm_reads_nothing(evaluator, owner):
    record(evaluator, generation("g", "17", brand=owner, article_text="Embargoed"))
    arms = [outcome("a", 9000, 900, suggestion_id="g.1", headline=""), outcome("b", 9000, 9)]
    post = with_token(evaluator, "Post")
    post(pb.RecordRequest(events=arms))
    found = all_about(post, "Post")
    [test] = found["tests"]
    assert (test.winner_arm_id, test.winner, test.article_id) == ("a", "", "")
    assert not found["feedback"]


def test_a_first_event_with_no_brand_locks_no_brand_out(evaluator):
    record(evaluator, registration({"a": None}, article="a1"))
    courier = with_token(evaluator, "Courier")
    events = [generation("g"), pick("g", "g.1"), outcome("b", 9, 1)]
    assert courier(pb.RecordRequest(events=events)).stored == 3
    assert [arm.arm_id for arm in courier(pb.GetTestRequest(test_id="t1")).test.arms] == ["a", "b"]


def test_an_event_id_is_a_brands_own_and_counts_once_there(evaluator):
    record(evaluator, *(generation(brand, "17", brand=brand) for brand in BRANDS))
    picks = [of("", pick(brand, f"{brand}.1", article="17"), "pick-17") for brand in BRANDS]
    assert record(evaluator, *picks).stored == 2
    assert [each[0] for each in feedback(evaluator)] == ["courier", "post"]

    record(evaluator, of("", outcome("a", 7, 0), "count"))
    record(evaluator, of("Post", outcome("a", 7, 0), "count"))
    assert impressions(evaluator) == {("post", "t1"): 7}
    assert record(evaluator, of("", outcome("a", 7, 0, article="x"), "count")).duplicates == 1


def test_an_event_is_set_aside_only_while_several_brands_fit(evaluator):
    early = pick("", "late.1", "Early", "17")
    record(evaluator, generation("g", "17", brand="Courier"), early)
    assert feedback(evaluator) == [("courier", "17", "Early", "")]
    record(evaluator, generation("h", "17", brand="Post"))
    [(cause, payload)] = set_aside(evaluator)
    assert "two or more brands" in cause
    assert (payload, feedback(evaluator)) == (early.SerializeToString(), [])
    assert evaluator.call(pb.ReplaySetAsideRequest()).failed == 1

    record(evaluator, generation("late", "17", brand="Post"))
    assert (set_aside(evaluator), feedback(evaluator)) == ([], [("post", "17", "Early", "")])

    unnamed = pick("", headline="Whose?", article="17", time=90)
    assert record(evaluator, unnamed).set_aside[0].cause == cause
    assert record(evaluator, of("Courier", unnamed)).stored == 1
    assert evaluator.call(pb.ReplaySetAsideRequest()).cleared == 1
    assert feedback(evaluator)[0] == ("courier", "17", "Whose?", "")


def test_a_site_that_names_its_brand_only_on_picks_has_one_article(evaluator):
    made = [generation(f"g{n}", "17", n, article_text="Text") for n in range(2)]
    arms = [outcome("a", 9, 1, article="17"), outcome("b", 9, 2, article="17")]
    sent = record(evaluator, *made, of("Courier", pick("g1", "g1.1", article="17")), *arms)
    assert (sent.stored, impressions(evaluator)) == (5, {("courier", "t1"): 18})
    assert evaluator.call(pb.DeleteArticleRequest(article_id="17")).events == 5


@pytest.mark.parametrize(("draft_id", "erased"), [("0f" * 16, 2), ("1", 1)])
def test_only_a_draft_that_cannot_be_anothers_follows_a_later_brand(evaluator, draft_id, erased):
    record(evaluator, generation("g1", "", 0, draft_id=draft_id, article_text="Text"))
    record(evaluator, generation("g2", "44", 1, "Post", draft_id=draft_id))
    assert evaluator.call(pb.DeleteArticleRequest(article_id="44")).events == erased


def test_a_drafts_id_carries_no_brand_to_another_article(evaluator):
    record(evaluator, generation("g1", "", 0, draft_id="1", article_text="Ours"))
    record(evaluator, of("Courier", pick("g1", "g1.1", article="17")))
    record(evaluator, generation("g2", "99", 900, draft_id="1", article_text="Theirs"))
    record(evaluator, pick("g2", "g2.1", article="99", time=999))
    assert [(each[0], each[3]) for each in feedback(evaluator)] == [
        ("", "Theirs"),
        ("courier", "Ours"),
    ]


def test_a_pick_that_comes_before_its_generation_is_no_other_brands(evaluator):
    record(evaluator, generation("g", "17", brand="Courier"), pick("late", "", "Post's", "17"))
    courier = with_token(evaluator, "Courier")
    assert not all_about(courier, "Courier")["feedback"]
    courier(pb.DeleteArticleRequest(article_id="17"))
    record(evaluator, generation("late", "17", brand="Post"))
    assert feedback(evaluator) == [("post", "17", "Post's", "")]


def test_a_third_brand_cannot_clear_an_event_that_two_others_fit(evaluator):
    record(evaluator, *(generation(brand, "17", brand=brand) for brand in BRANDS))
    record(evaluator, of("", outcome("a", 7, 0, article="17"), "count"))
    record(evaluator, of("Metro", outcome("a", 1, 0, test="t9", article="99"), "count"))
    assert evaluator.call(pb.ReplaySetAsideRequest()).failed == 1
    assert not with_token(evaluator, "Metro")(pb.DeleteArticleRequest(article_id="17")).set_aside
    record(evaluator, of("Post", outcome("b", 2, 0, article="17")))
    assert impressions(evaluator)["post", "t1"] == 9


def test_a_deleted_article_does_not_come_back_with_no_brand(evaluator):
    record(evaluator, generation("g", "1", brand="Courier"))
    evaluator.call(pb.DeleteArticleRequest(article_id="1"))
    assert record(evaluator, generation("h", "1"), pick("h", "h.1", article="1")).dropped == 2

    for brand in BRANDS:
        record(evaluator, generation(brand, "2", brand=brand))
        evaluator.call(pb.DeleteArticleRequest(article_id="2", brand=brand))
    assert record(evaluator, outcome("a", 9, 1, article="2")).dropped == 1
    assert not set_aside(evaluator)


def test_a_call_needs_no_brand_while_only_one_has_the_id(evaluator):
    record(evaluator, of("Courier", outcome("a", 1, 0, article="17")))
    assert evaluator.call(pb.GetTestRequest(test_id="t1")).test.brand == "courier"
    record(evaluator, of("Post", outcome("b", 1, 0, article="17")))
    for kind in (pb.GetTestRequest, pb.GetWeightsRequest, pb.DeleteArticleRequest):
        named_id = {"article_id": "17"} if kind is pb.DeleteArticleRequest else {"test_id": "t1"}
        with pytest.raises(HeadsmithError, match="name one: 'courier', 'post'") as caught:
            evaluator.call(kind(**named_id))
        assert caught.value.reason == "AMBIGUOUS_ID"
    weights = pb.GetWeightsRequest(test_id="t1")
    assert with_token(evaluator, "Post", "Mail")(weights).weights == {"b": 1}
    assert evaluator.call(pb.GetWeightsRequest(test_id="t1", brand="COURIER")).weights == {"a": 1}
    listed = pages(evaluator.call, pb.ListTestsRequest(page_size=1))
    assert sorted(each.brand for page in listed for each in page.tests) == ["courier", "post"]


@pytest.mark.parametrize("by_token", [False, True])
def test_a_deletion_erases_one_brands_article(evaluator, tmp_path, by_token):
    def send(suffix):
        for brand in BRANDS:
            events = [
                generation(f"g{suffix}", "17", headlines=[brand], article_text=f"{brand} text"),
                pick("g", "g.1", f"{brand} edit", ""),
                outcome("a", 9, 1, article="17", headline=f"{brand} arm"),
                outcome("a", 1, 9, article="17", headline=f"{brand} bad"),
            ]
            with_token(evaluator, brand)(pb.RecordRequest(events=events))

    send("")
    record(evaluator, pick("", headline="Either's edit", article="17"))
    if by_token:
        with_token(evaluator, "Courier")(pb.DeleteArticleRequest(article_id="17"))
    else:
        evaluator.call(pb.DeleteArticleRequest(article_id="17", brand="courier"))
    send("2")
    assert feedback(evaluator) == [("post", "17", "Post edit", "Post text")]
    assert impressions(evaluator) == {("post", "t1"): 18}
    assert [b"Post bad" in payload for _, payload in set_aside(evaluator)] == [True, True]
    [deleted] = evaluator.call(pb.ListDeletedArticlesRequest()).articles
    assert deleted == pb.DeletedArticle(article_id="17", brand="courier")
    assert not with_token(evaluator, "Post")(pb.ListDeletedArticlesRequest()).articles
    evaluator.database.truncate_wal()
    for path in tmp_path.glob("events.db*"):
        for words in (b"Courier text", b"Courier edit", b"Courier arm", b"Courier bad", b"Either"):
            assert words not in path.read_bytes()


def test_a_deletion_holds_though_the_articles_brand_comes_later(evaluator):
    record(evaluator, registration({"a": None}, article="tested"), generation("g", "drafted"))
    for article in ("unknown", "tested", "drafted"):
        evaluator.call(pb.DeleteArticleRequest(article_id=article))
    for article in ("unknown", "tested"):
        assert record(evaluator, generation(article, article, brand="Post")).dropped == 1
    record(evaluator, of("Post", pick("g", "g.1", "Secret", "drafted")))
    assert feedback(evaluator) == []


def test_a_replay_keeps_an_event_to_its_senders_brand(evaluator, location):
    large = to_json(generation("g", article_text="x" * 10**6)).encode()
    assert with_token(evaluator, "Post")(pb.RecordRequest(payloads=[large])).set_aside
    with closing(Evaluator(EvaluatorOptions(location, max_event_bytes=10**7))) as roomy:
        assert roomy.call(pb.ReplaySetAsideRequest()).cleared == 1
    assert [each.group for each in evaluator.call(pb.GetPickReportRequest()).by_brand] == ["post"]


def test_the_longest_labels_fit_every_key(evaluator):
    rng = random.Random(0)

    def label(alphabet):  # Random, so that PostgreSQL cannot compress it.
        return "".join(rng.choices(alphabet, k=256))

    wide = [chr(each) for each in range(0x20000, 0x2A000)]
    for alphabet in (wide, "ΐΰῒῗῢῧᾷῇῷὒὔὖ"):  # The second triples in length when its case is folded.
        brand, slot = label(alphabet), label(alphabet)
        name, article, model, test, suggestion = (label(wide) for _ in range(5))
        made = generation(name, article, 0, brand, ["Ours"], model, slots=[slot])
        made.generation.suggestions[0].id = suggestion
        arms = [
            outcome("a", 90, 9, test=test, suggestion_id=suggestion),
            outcome("b", 90, 5, test=test),
        ]
        assert record(evaluator, made, pick(name, suggestion, article=""), *arms).stored == 4
        found = all_about(evaluator.call, brand)
        assert (found["picks"].overall.as_offered.count, len(found["summary"].lifts)) == (1, 1)
