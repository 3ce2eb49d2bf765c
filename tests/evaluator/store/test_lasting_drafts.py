"""A draft whose id is "story:" and a UUID stays one article, whatever ids it is given."""

import random

import pytest

from headsmith.v1 import evaluator_pb2 as pb
from headsmith_workflows.evaluator_calls import all_feedback
from tests.support.events import generation, pick, record
from tests.support.two_sites import named

DRAFT = f"story:{'0f' * 16}"


def articles(evaluator):
    return evaluator.call(pb.GetPickReportRequest()).overall.articles


@pytest.mark.parametrize("seed", range(4))
def test_it_takes_its_latest_id_and_a_later_brand_in_any_order(evaluator, seed):
    events = [
        generation("g1", "", 0, draft_id=DRAFT, slots=["web"]),
        generation("g2", "typo", 10, draft_id=DRAFT, slots=["web"]),
        pick("g2", "g2.1", article="typo", time=20, slot="web"),
        generation("g3", "typo-2", 30, "Post", draft_id=DRAFT, slots=["push"]),
        *named("Post", [pick("g3", "g3.2", article="right", time=40, slot="push")]),
    ]
    for each in random.Random(seed).sample(events, len(events)):
        record(evaluator, each)
        evaluator.catch_up()
    found = [(e.brand, e.article_id, e.slot) for e in all_feedback(evaluator.call, pb.Filter())]
    assert found == [("post", "right", "push"), ("post", "right", "web")]
    assert articles(evaluator) == 2  # One for each slot.
    assert evaluator.call(pb.DeleteArticleRequest(article_id="right")).events == len(events)


def test_the_article_whose_id_was_typed_by_mistake_gets_its_own_pick_back(evaluator):
    record(evaluator, generation("g1", "17"), pick("g1", headline="Its own", article="17"))
    record(evaluator, generation("g2", "17", 70, draft_id=DRAFT))
    record(evaluator, pick("g2", headline="Ours", article="17", time=80))
    evaluator.catch_up()
    record(evaluator, generation("g3", "71", 90, draft_id=DRAFT))
    found = {each.article_id: each.headline for each in all_feedback(evaluator.call, pb.Filter())}
    assert found == {"17": "Its own", "71": "Ours"}


@pytest.mark.parametrize(("draft_id", "brand"), [("story:7", "Post"), (DRAFT, "Mail")])
def test_it_needs_a_uuid_and_never_joins_two_brands(evaluator, draft_id, brand):
    record(evaluator, generation("g1", "1", 0, "Post", draft_id=draft_id))
    record(evaluator, generation("g2", "2", 9, brand, draft_id=draft_id))
    assert articles(evaluator) == 2


def picked(evaluator):
    return {each.article_id: each.headline for each in all_feedback(evaluator.call, pb.Filter())}


def test_a_deleted_articles_id_that_is_typed_by_mistake_erases_nothing(evaluator):
    record(evaluator, generation("g0", "17"), generation("g1", "71", 10, draft_id=DRAFT))
    record(evaluator, pick("g1", headline="Ours", article="71", time=20))
    evaluator.call(pb.DeleteArticleRequest(article_id="17"))
    record(evaluator, generation("g2", "17", 30, draft_id=DRAFT))
    record(evaluator, pick("g1", headline="Astray", article="17", time=40))
    assert picked(evaluator) == {"71": "Ours"}


def test_a_draft_that_was_deleted_does_not_come_back_under_an_earlier_id(evaluator):
    record(evaluator, generation("g1", "typo", 10, draft_id=DRAFT))
    record(evaluator, generation("g2", "17", 20, draft_id=DRAFT))
    evaluator.catch_up()
    evaluator.call(pb.DeleteArticleRequest(article_id="17"))
    record(evaluator, generation("g3", "", 30, draft_id=DRAFT))
    record(evaluator, pick("g3", headline="Late", article="", time=40))
    assert picked(evaluator) == {}
