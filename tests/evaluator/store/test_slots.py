"""Picks for each slot of an article, and drafts that have no article id yet."""

import random
from contextlib import closing

import pytest

from headsmith.v1 import evaluator_pb2 as pb
from headsmith_evaluator.evaluator import Evaluator
from headsmith_evaluator.options import EvaluatorOptions
from headsmith_evaluator.picks.outcomes import summarise_picks
from headsmith_workflows.evaluator_calls import all_feedback
from tests.support.events import HEADLINES, generation, pick, record

A, B, C, D = HEADLINES
PUSH = "BREAKING: bridge shut"


def exported(evaluator, **wanted):
    return {
        (each.article_id, each.slot): (each.headline, list(each.passed_over))
        for each in all_feedback(evaluator.call, pb.Filter(**wanted))
    }


def report(evaluator, **wanted):
    return evaluator.call(pb.GetPickReportRequest(filter=pb.Filter(**wanted)))


def test_a_push_alert_leaves_the_web_pick_alone(evaluator):
    record(
        evaluator,
        generation("g", slots=["web", "Push"]),
        pick("g", "g.1", slot="web"),
        pick("g", headline=PUSH, slot="PUSH", time=90),
        generation("plain", "a2"),
        pick("plain", "plain.1", article="a2"),
        pick("plain", headline=PUSH, article="a2", slot="push", time=90),
    )
    assert exported(evaluator) == {
        ("a1", "web"): (A, [C]),
        ("a1", "push"): (PUSH, [B, D]),
        ("a2", ""): (A, [B, C, D]),
        ("a2", "push"): (PUSH, [B, C, D]),
    }
    assert exported(evaluator, slot="Web").keys() == {("a1", "web"), ("a2", "")}
    by_slot = {e.group: (e.as_offered.count, e.rejected.count) for e in report(evaluator).by_slot}
    assert by_slot == {"web": (2, 0), "push": (0, 2)}
    assert report(evaluator, slot="push").overall.articles == 2


WEB_THEN_PUSH = [generation("w", slots=["web"]), generation("p", slots=["push"], time=5)]


@pytest.mark.parametrize(
    ("events", "outcomes"),
    [
        ([generation("g", slots=["web", "seo"])], {"web": "unreported", "seo": "unreported"}),
        ([generation("g"), generation("h"), pick("h", "h.1", slot="web")], {"web": "as_offered"}),
        ([generation("g", slots=["seo"]), pick("g", headline="Own")], {"seo": "rejected"}),
        ([*WEB_THEN_PUSH, pick("p", "p.1")], {"web": "unreported", "push": "as_offered"}),
        ([*WEB_THEN_PUSH, pick("", headline="Own")], {"web": "rejected", "push": "unreported"}),
        (
            [generation("w", slots=["web"]), pick("w", headline=PUSH, slot="push")],
            {"web": "unreported", "push": "not_asked"},
        ),
        (
            [generation("g"), pick("g"), pick("g", "g.1", slot="web", time=90)],
            {"web": "as_offered"},
        ),
        ([generation("g"), pick("", headline=PUSH, slot="push")], {"push": "not_asked"}),
        ([generation("g"), pick("g", "g.1"), pick("g", headline=PUSH, time=90)], {"": "rejected"}),
    ],
)
def test_a_pick_finds_its_slot(events, outcomes):
    assert {each.slot: each.outcome for each in summarise_picks(events)} == outcomes


def test_feedback_pages_split_an_articles_slots_without_losing_one(evaluator):
    slots = ["a", "b", "c", "d", "e"]
    record(evaluator, generation("g", slots=slots, article_text="x" * 800_000))
    record(evaluator, *(pick("g", headline=each, slot=each) for each in slots))
    assert len(evaluator.call(pb.ExportFeedbackRequest()).feedback) == 3
    assert [slot for _, slot in exported(evaluator)] == slots


def test_a_draft_counts_once_and_takes_its_id_when_it_gets_one(evaluator):
    for number in range(3):
        record(evaluator, generation(f"g{number}", "", time=number, draft_id="d"))
        assert report(evaluator).overall.articles == 1
    record(evaluator, pick("g0", "g0.2", article="saved"))
    overall = report(evaluator).overall
    assert (overall.articles, overall.as_offered.count) == (1, 1)
    assert evaluator.call(pb.DeleteArticleRequest(article_id="saved")).events == 4


@pytest.mark.parametrize("seed", range(6))
def test_two_articles_with_one_text_keep_their_own_picks_in_any_order(tmp_path, seed):
    events = [generation(name, "", draft_id="same") for name in ("g", "h", "unused")]
    events += [pick("g", "g.1", article="one"), pick("h", "h.2", article="two")]
    with closing(Evaluator(EvaluatorOptions(str(tmp_path / "db")))) as evaluator:
        for each in random.Random(seed).sample(events, len(events)):
            record(evaluator, each)
            evaluator.catch_up()
        assert [(key[0], got[0]) for key, got in exported(evaluator).items()] == [
            ("one", A),
            ("two", B),
        ]
        assert report(evaluator).overall.articles == 2


@pytest.mark.parametrize("order", [1, -1])
def test_a_drafts_latest_id_holds_and_another_brands_draft_is_apart(evaluator, order):
    events = [
        generation("ours", "", brand="Post", draft_id="7", slots=["web"]),
        generation("theirs", "", 5, "Mail", draft_id="7", article_text="Their copy"),
        pick("ours", "ours.1", article="typo"),
        pick("ours", headline=PUSH, article="right", slot="push", time=90),
    ]
    for each in events[::order]:
        record(evaluator, each)
        evaluator.catch_up()
    feedback = all_feedback(evaluator.call, pb.Filter())
    assert [(e.article_id, e.brand, e.article_text) for e in feedback] == [
        ("right", "post", "")
    ] * 2


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("first_id", ["old", ""])
def test_a_reused_draft_id_never_puts_new_text_under_an_old_headline(evaluator, order, first_id):
    events = [
        generation("g", "", draft_id="d", article_text="Old story"),
        pick("g", "g.1", article=first_id),
        generation("h", "", 900, draft_id="d", article_text="New story"),
    ]
    for each in events[::order]:
        record(evaluator, each)
        evaluator.catch_up()
    [old] = all_feedback(evaluator.call, pb.Filter())
    assert (old.headline, old.article_text) == (A, "Old story")


def test_a_draft_ends_when_it_gets_an_id(evaluator):
    record(evaluator, generation("g", "", draft_id="d"), pick("g", "g.1", article="old"))
    record(evaluator, generation("h", "", 900, draft_id="d"), pick("h", "h.2", "", "", 990))
    assert sorted(headline for headline, _ in exported(evaluator).values()) == [A, B]
    evaluator.call(pb.DeleteArticleRequest(article_id="old"))
    assert [headline for headline, _ in exported(evaluator).values()] == [B]
