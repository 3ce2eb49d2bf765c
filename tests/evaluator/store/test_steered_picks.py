"""Picks of sentences, which are no headlines, and of versions of an editor's own headline."""

import pytest

from headsmith.v1 import evaluator_pb2 as pb
from headsmith.v1.events_pb2 import Trial
from headsmith_evaluator.picks.document import picks_document
from headsmith_evaluator.picks.outcomes import summarise_picks
from headsmith_generator.style.house import HouseStyle
from headsmith_workflows.evaluator_calls import all_feedback
from tests.support.events import HEADLINES, generation, outcome, pick, record

A, B, C, D = HEADLINES
BUILT_IN = HouseStyle().sentence_slots("")


def exported(evaluator, **wanted):
    feedback = all_feedback(evaluator.call, pb.Filter(**wanted))
    return [(e.article_id, e.slot, e.headline, list(e.passed_over)) for e in feedback]


def test_a_sentence_is_exported_only_when_its_slot_is_asked_for(evaluator):
    house = {"sentence_slots": ["standfirst", "Teaser"]}  # Its social slot holds a headline.
    record(
        evaluator,
        generation("g", slots=["web", "teaser"], **house),
        pick("g", "g.1", shown=["g.1", "g.2", "g.3", "g.4"]),
        pick("g", "g.2"),
        generation("h", "a2", slots=["social"], **house),
        pick("h", "h.1", article="a2"),
        pick("", headline="An editor typed this teaser.", article="a2", slot="TEASER"),
        *(pick("", headline="No generation came.", article="a3", slot=e) for e in BUILT_IN),
    )
    assert exported(evaluator) == [("a1", "web", A, [C]), ("a2", "social", A, [B, C, D])]
    assert exported(evaluator, slot="teaser")[0] == ("a1", "teaser", B, [D])
    by_slot = evaluator.call(pb.GetPickReportRequest()).by_slot
    assert {each.group: each.as_offered.count for each in by_slot}["teaser"] == 1


def test_the_winner_of_a_test_of_sentences_is_no_headline(evaluator):
    for article, winner, loser in (("titles", A, C), ("posts", B, "A person's own post.")):
        record(
            evaluator,
            generation(article, article, slots=["web", "social"], sentence_slots=BUILT_IN),
            outcome("a", 9000, 400, test=article, article=article, headline=winner),
            outcome("b", 9000, 90, test=article, article=article, headline=loser),
        )
    assert exported(evaluator) == [("titles", "", A, [C])]


PLAIN = generation("g")
VERSIONS = generation("v", time=5, headlines=["Shorter", "Sharper"], has_headline=True)


@pytest.mark.parametrize(
    ("events", "expected"),
    [
        ([VERSIONS], "version_not_taken"),
        ([VERSIONS, pick("v", headline="Own")], "version_not_taken"),
        ([VERSIONS, pick("v", "v.1")], "version_taken"),
        ([VERSIONS, pick("", headline="shorter")], "version_taken"),
        ([PLAIN, VERSIONS], "unreported"),
        ([PLAIN, VERSIONS, pick("v", "v.2", "Sharper still")], "version_taken"),
        ([PLAIN, VERSIONS, pick("v", headline="Own", slot="web")], "rejected"),
        ([PLAIN, VERSIONS, pick("v", headline=A)], "as_offered"),
        ([generation("i", has_instructions=True), pick("i", "i.1")], "as_offered"),
    ],
)
def test_only_the_models_own_suggestions_are_used_or_rejected(events, expected):
    assert [each.outcome for each in summarise_picks(events)] == [expected]


def test_versions_are_counted_apart_and_their_pick_is_still_learnt_from(evaluator):
    trial = {"trial": Trial(current="m1", candidate="m2")}
    record(evaluator, generation("g", **trial), pick("g", headline="Own"))
    for name in ("taken", "kept", "silent"):
        record(evaluator, generation(name, name, has_headline=True, **trial))
    record(evaluator, pick("taken", "taken.2", article="taken"), pick("kept", "", "Own", "kept"))
    report = evaluator.call(pb.GetPickReportRequest())
    assert (report.overall.articles, report.overall.rejected.count) == (1, 1)
    assert (report.trials[0].current.articles, report.by_position[0].shown) == (1, 1)
    assert (report.articles_with_versions, report.versions_taken) == (3, 1)
    assert "counted apart: 3. A version was taken for 1." in picks_document(report).summary[-1]
    assert ("taken", "", B, [A, C, D]) in exported(evaluator)
    evaluator.call(pb.DeleteArticleRequest(article_id="taken"))
    assert evaluator.call(pb.GetPickReportRequest()).versions_taken == 0
