"""Events in, reports out, on SQLite and on PostgreSQL."""

import random

import lxml.html
import numpy as np
import pytest
from statsmodels.stats.proportion import proportion_confint

from headsmith.v1 import evaluator_pb2 as pb
from headsmith.v1.events_pb2 import METRIC_CLICKS, METRIC_ENGAGED_CLICKS
from headsmith.v1.generator_pb2 import PURPOSE_EVALUATION
from headsmith_evaluator.ab import analysis
from headsmith_evaluator.ab.document import summary_document
from headsmith_evaluator.evaluator import Evaluator
from headsmith_evaluator.options import EvaluatorOptions
from headsmith_evaluator.reports.phrases import OUTCOMES
from headsmith_evaluator.store import ab_queue, summaries
from headsmith_evaluator.web import views
from headsmith_evaluator.web.renderer import render
from headsmith_evaluator.web.tables import as_csv
from headsmith_shared.errors import HeadsmithError
from headsmith_shared.rpc.grants import Grant
from tests.support.ab_streams import reported
from tests.support.events import DAY, Newsroom, generation, outcome, pick, record, registration


def picks(evaluator, **wanted):
    return evaluator.call(pb.GetPickReportRequest(filter=pb.Filter(**wanted)))


def counts(shares):
    return {name: count for name in OUTCOMES if (count := getattr(shares, name).count)}


def one_by_one(evaluator, *events):
    for event in events:
        record(evaluator, event)
        evaluator.catch_up()


def test_each_article_counts_once_by_what_its_editor_last_did(evaluator):
    one_by_one(
        evaluator,
        generation("g1", "kept", brand="Metro"),
        pick("g1", "g1.2", "Cars  banned from bridge ", "kept"),
        generation("g2", "edited", brand="METRO", model="m2"),
        pick("g2", "g2.1", "Bridge to close!", "edited", shown=["g2.3", "g2.2", "g2.1"]),
        generation("g3", "changed mind", time=DAY),
        pick("g3", "", "Our own", "changed mind", time=DAY + 9),
        pick("g3", "g3.1", "", "changed mind", time=DAY + 1),
        generation("g4", "silent", time=DAY),
        generation("g5", "silent", time=DAY + 5),
        generation("g6", "pasted", time=DAY),
        pick("", "", "Rust found", "pasted", time=DAY),
        generation("g7", "measured", purpose=PURPOSE_EVALUATION),
        pick("g7", "g7.1", "", "measured"),
        pick("lost", "lost.1", "", "orphan"),
    )
    report = picks(evaluator)
    assert counts(report.overall) == {"as_offered": 2, "edited": 1, "rejected": 1, "unreported": 1}
    assert report.picks_without_generation == 1
    rate = report.overall.as_offered.rate
    assert (rate.low, rate.high) == pytest.approx(proportion_confint(2, 5, method="wilson"))
    assert [(each.group, each.articles) for each in report.by_brand] == [("", 3), ("metro", 2)]
    assert [(each.group, each.articles) for each in report.by_model_version] == [
        ("m1", 4),
        ("m2", 1),
    ]
    assert [(each.group, each.articles) for each in report.by_day] == [
        ("2026-01-01", 2),
        ("2026-01-02", 3),
    ]
    assert [(each.shown, each.used.count) for each in report.by_position] == [
        (4, 0),
        (4, 1),
        (4, 1),
        (3, 1),
    ]
    assert report.overall.mean_change.value == pytest.approx(1 / 16)
    assert [band.count for band in report.overall.change_bands] == [1, 0, 0, 0]
    assert picks(evaluator, brand="mEtRo").overall.articles == 2
    assert picks(evaluator, since="2026-01-02").overall.articles == 3
    assert picks(evaluator, until="2026-01-01").overall.articles == 2


@pytest.mark.parametrize("order", [1, -1])
def test_a_pick_finds_its_generation_whichever_lacks_the_articles_id(evaluator, order):
    for n, (ours, theirs) in enumerate(
        [("a", "a"), ("b", ""), ("", "c"), ("", ""), ("draft", "e")]
    ):
        one_by_one(
            evaluator, *[generation(f"g{n}", ours), pick(f"g{n}", f"g{n}.1", "", theirs)][::order]
        )
    report = picks(evaluator)
    assert (counts(report.overall), report.picks_without_generation) == ({"as_offered": 5}, 0)


def test_reports_are_the_same_when_events_come_twice_and_shuffled(evaluator, tmp_path):
    events = list(Newsroom(articles_a_day=40).events(600))
    in_order = Evaluator(EvaluatorOptions(str(tmp_path / "in-order.db")))
    record(in_order, *events)
    shuffled = random.Random(0).sample(events * 2, 1200)
    for start in range(0, 1200, 40):
        record(evaluator, *shuffled[start : start + 40])
        evaluator.catch_up()
    assert picks(evaluator) == picks(in_order)
    ours, theirs = (each.call(pb.ListTestsRequest()).tests for each in (evaluator, in_order))
    for arm in [arm for test in [*ours, *theirs] for arm in test.arms]:
        arm.ClearField("shrunk_lift")  # Its sums over tests differ in their last digits.
    assert list(ours) == list(theirs)
    assert any(arm.suggested for arm in ours[0].arms)


def test_a_late_generation_turns_arms_into_suggestions(evaluator):
    for n, known_by in enumerate(
        [{"suggestion_id": "g0.1"}, {"headline": "Rust found", "article": "a1"}]
    ):
        record(
            evaluator,
            outcome("a", 5000, 50, test=f"t{n}"),
            outcome("b", 5000, 75, test=f"t{n}", **known_by),
        )
    assert [each.model_version for each in evaluator.call(pb.GetTestSummaryRequest()).lifts] == [""]
    record(evaluator, generation("g0", "a0"), generation("g1", "a1"))
    [pooled] = evaluator.call(pb.GetTestSummaryRequest()).lifts
    assert (pooled.model_version, pooled.tests) == ("m1", 2)
    assert pooled.lift.value == pytest.approx(0.5, abs=0.01)


def test_each_metric_is_pooled_and_labelled_apart(evaluator):
    """The model doubles clicks in every test, and quarters engaged clicks."""
    for number, metric in enumerate([METRIC_CLICKS, METRIC_ENGAGED_CLICKS] * 3):
        about = {"test": f"t{number}", "article": f"a{number}", "metric": metric}
        record(
            evaluator,
            generation(f"g{number}", f"a{number}"),
            outcome("a", 90_000, 2000, engaged_clicks=1600, **about),
            outcome("b", 90_000, 4000, engaged_clicks=400, headline="Rust found", **about),
        )
    summary = evaluator.call(pb.GetTestSummaryRequest())
    assert [(e.metric, e.tests, round(e.lift.value, 2)) for e in summary.lifts] == [
        (METRIC_CLICKS, 3, 1.0),
        (METRIC_ENGAGED_CLICKS, 3, -0.75),
    ]
    labels = ["Change in clicks", "Change in engaged clicks"]
    assert [e.columns[-1] for e in summary_document(summary).blocks] == [f"{e}, %" for e in labels]
    content = views.dashboard(evaluator, {}, Grant())
    page = lxml.html.fromstring(render("dashboard", **content))
    assert page.xpath("//section[@aria-labelledby='lifts']//thead//th[3]/text()") == labels
    assert b'"engaged clicks"' in as_csv("dashboard", "lifts", content)


def test_tests_come_in_pages(evaluator):
    record(evaluator, *(outcome("a", 1, 0, test=name) for name in "edcba"))
    first = evaluator.call(pb.ListTestsRequest(page_size=3))
    second = evaluator.call(pb.ListTestsRequest(page_size=2, page_token=first.next_page_token))
    assert [each.test_id for each in [*first.tests, *second.tests]] == list("abcde")
    assert not second.next_page_token


def test_weights_favour_the_leader_and_starve_no_arm(evaluator):
    record(evaluator, outcome("a", 9000, 50), outcome("b", 9000, 190))
    weights = evaluator.call(pb.GetWeightsRequest(test_id="t1")).weights
    assert dict(weights) == pytest.approx({"a": 0.025, "b": 0.975})
    with pytest.raises(HeadsmithError, match="no outcome names the test 't2'") as caught:
        evaluator.call(pb.GetWeightsRequest(test_id="t2"))
    assert caught.value.code == "NOT_FOUND"


def test_a_registered_test_has_weights_and_is_listed_by_article(evaluator):
    def weights(test):
        return dict(evaluator.call(pb.GetWeightsRequest(test_id=test)).weights)

    record(
        evaluator,
        registration({"a": None, "b": None}, article="a1"),
        registration({"a": 0.8, "b": None}, test="t2", article="a2"),
        registration(test="t3", adaptive=True),
    )
    assert (weights("t1"), weights("t3")) == ({"a": 0.5, "b": 0.5}, {})
    assert weights("t2") == pytest.approx({"a": 0.8, "b": 0.2})
    record(evaluator, outcome("a", 9000, 50), outcome("b", 9000, 190))
    assert weights("t1")["b"] > 0.9
    [listed] = evaluator.call(pb.ListTestsRequest(article_id="a1")).tests
    assert (listed.test_id, listed.winner_arm_id) == ("t1", "b")


def test_a_stored_test_carries_on_from_its_checkpoint(evaluator, monkeypatch):
    events = reported(np.tile([[3000, 60], [3000, 66]], (120, 1, 1)), "totals", article="a1")
    late, read = events.pop(9), []
    record(evaluator, *events[:150])
    evaluator.catch_up()
    prepare = analysis.PreparedTest
    monkeypatch.setattr(analysis, "PreparedTest", lambda e, g: read.append(len(e)) or prepare(e, g))
    one_by_one(evaluator, *events[150:])
    assert max(read) < 60
    one_by_one(evaluator, late, generation("g1", headlines=["Headline b"]))
    stored = evaluator.call(pb.GetTestRequest(test_id="t1")).test
    whole = analysis.analyse([*events, late]).report
    assert (stored.winner_arm_id, stored.decide_time) == ("b", whole.decide_time)
    assert (stored.arms[1].clicks, stored.arms[1].model_version) == (66 * 120, "m1")


@pytest.mark.parametrize("meanwhile", ["outcome", "generation", "deletion"])
def test_writers_carry_on_during_an_analysis(evaluator, location, monkeypatch, meanwhile):
    other, analyse_tests = Evaluator(EvaluatorOptions(location)), ab_queue.analyse_tests

    def interrupted(connection, test_ids):
        monkeypatch.undo()
        found = list(analyse_tests(connection, test_ids))
        if meanwhile == "deletion":
            other.call(pb.DeleteArticleRequest(article_id="a1"))
            return found
        record(other, outcome("a", 5, 0) if meanwhile == "outcome" else generation("g1"))
        with other.database.writing() as writing:
            summaries.summarise_next(writing)
        return found

    record(evaluator, outcome("a", 10, 1, article="a1", headline="Rust found"))
    monkeypatch.setattr(ab_queue, "analyse_tests", interrupted)
    evaluator.catch_up()
    tests = evaluator.call(pb.ListTestsRequest()).tests
    expected = {"outcome": [(15, "")], "generation": [(10, "m1")], "deletion": []}[meanwhile]
    assert [(e.arms[0].impressions, e.arms[0].model_version) for e in tests] == expected


def test_deleting_an_unknown_article_says_so_and_blocks_its_events(evaluator):
    record(evaluator, generation("g1", "a1"))
    known, unknown = (evaluator.call(pb.DeleteArticleRequest(article_id=e)) for e in ("a1", "a2"))
    assert (known.note, unknown.note[:18]) == ("", "Nothing was stored")
    assert record(evaluator, generation("g2", "a2")).dropped == 1
