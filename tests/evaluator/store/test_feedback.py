import pytest
from statsmodels.stats.proportion import confint_proportions_2indep

from headsmith.v1 import evaluator_pb2 as pb
from headsmith.v1.events_pb2 import Trial
from headsmith.v1.generator_pb2 import PURPOSE_EVALUATION
from headsmith_evaluator.picks.document import picks_document
from headsmith_evaluator.web import views
from headsmith_evaluator.web.renderer import render
from headsmith_shared.errors import HeadsmithError
from headsmith_shared.rpc.grants import Grant
from headsmith_workflows.evaluator_calls import all_feedback, pages
from tests.support.events import DAY, HEADLINES, at, generation, outcome, pick, record

A, B, C, D = HEADLINES


def exported(evaluator, **wanted):
    return list(all_feedback(evaluator.call, pb.Filter(**wanted)))


def test_picks_become_examples_and_pairs(evaluator):
    names = ["deleted", "edited", "hidden", "own", "silent", "taken", "untold"]
    record(evaluator, *(generation(n, n, brand="Post", article_text=f"Text of {n}") for n in names))
    record(
        evaluator,
        generation("probe", "probe", purpose=PURPOSE_EVALUATION),
        pick("probe", "probe.1", article="probe"),
        pick("deleted", "deleted.1", article="deleted"),
        pick("edited", "edited.1", "Bridge to shut", article="edited"),
        pick("hidden", "hidden.1", article="hidden", shown=["hidden.3", "hidden.1"]),
        pick("own", headline="Our own", article="own"),
        pick("taken", "taken.1", article="taken", time=30),
        pick("taken", "taken.2", article="taken", time=90),
        pick("untold", article="untold"),
        pick("", headline="Never asked", article="unasked"),
    )
    evaluator.call(pb.DeleteArticleRequest(article_id="deleted"))
    feedback = {each.article_id: each for each in exported(evaluator)}
    assert {n: (f.headline, f.suggested, f.passed_over) for n, f in feedback.items()} == {
        "edited": ("Bridge to shut", True, [A, B, C, D]),
        "hidden": (A, True, [C]),
        "own": ("Our own", False, [A, B, C, D]),
        "taken": (B, True, [A, C, D]),
        "unasked": ("Never asked", False, []),
    }
    taken = feedback["taken"]
    assert (taken.article_text, taken.brand) == ("Text of taken", "post")
    assert (taken.article_time, taken.choice_time) == (at(0), at(90))
    assert len(exported(evaluator, brand="POST")) == 4


def test_only_decided_tests_give_pairs(evaluator):
    def test(name, *arms):
        return [
            outcome(str(n), shown, clicks, test=name, article=name, headline=text)
            for n, (text, shown, clicks) in enumerate(arms)
        ]

    record(
        evaluator,
        generation("g", "won", article_text="The text"),
        *test("won", (A, 9000, 400), ("Ours", 9000, 90), (A.upper(), 9000, 90)),
        *test("tied", (A, 9000, 95), (B, 9000, 90)),
        *test("uneven", (A, 20_000, 900), (B, 9000, 90)),
    )
    [won] = exported(evaluator)
    assert (won.headline, won.passed_over, won.suggested) == (A, ["Ours"], True)
    assert (won.chooser, won.article_text) == (pb.CHOOSER_READERS, "The text")


def test_pages_fit_a_default_client_and_lose_nothing(evaluator):
    names = [f"story-{n}" for n in range(450)]
    made = (
        generation(n, n, article_text="x" * 800_000 * n.endswith("7") * (len(n) == 8))
        for n in names
    )
    record(evaluator, *made, *(pick(n, f"{n}.1", article=n) for n in names))
    found = list(pages(evaluator.call, pb.ExportFeedbackRequest()))
    assert 2 * 2**20 < max(each.ByteSize() for each in found) < 4 * 2**20
    assert sorted(each.article_id for page in found for each in page.feedback) == sorted(names)
    with pytest.raises(HeadsmithError, match="page_token"):
        evaluator.call(pb.ExportFeedbackRequest(page_token="7"))


def test_a_trial_compares_only_the_articles_that_were_divided(evaluator):
    def articles(model, count, used, **fields):
        for n in range(count):
            name = f"{model}{n}{len(fields)}"
            record(
                evaluator,
                generation(name, name, model=model, **fields),
                pick(name, f"{name}.1" * (n < used), article=name),
            )

    trial = Trial(current="old one@1", candidate="<b>new</b>@2")
    articles(trial.current, 30, 30)
    articles(trial.current, 40, 10, trial=trial, time=DAY)
    assert (
        "has had no article yet"
        in picks_document(evaluator.call(pb.GetPickReportRequest())).blocks[1].note
    )
    assert "has had no article yet" in render(
        "dashboard", **views.dashboard(evaluator, {}, Grant())
    )
    articles(trial.candidate, 21, 15, trial=trial, time=DAY)
    evaluator.call(pb.DeleteArticleRequest(article_id=f"{trial.candidate}202"))

    [report] = evaluator.call(pb.GetPickReportRequest()).trials
    assert (report.current.articles, report.candidate.articles, report.last_day) == (
        40,
        20,
        "2026-01-02",
    )
    gap = report.used_difference
    one_look = confint_proportions_2indep(15, 20, 10, 40, "newcomb")
    assert 0 < gap.low < one_look[0] < one_look[1] < gap.high
    page = render("dashboard", **views.dashboard(evaluator, {}, Grant()))
    assert "of &lt;b&gt;new&lt;/b&gt;@2 more often: +50 points" in page
