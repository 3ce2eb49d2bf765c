"""Learning a taste from stored events, through a real database and store. Editors are simulated."""

import json
import random
from contextlib import closing

import pytest

from headsmith.v1 import evaluator_pb2 as pb
from headsmith.v1.events_pb2 import Pool
from headsmith_evaluator.evaluator import Evaluator
from headsmith_evaluator.options import EvaluatorOptions
from headsmith_evaluator.retraining.document import verdict_document
from headsmith_shared.model_store.locate import locate_model
from headsmith_shared.model_store.store import ModelStore
from headsmith_shared.model_store.taste import Taste
from headsmith_shared.models.loader import open_model
from headsmith_trainer.corpus.sources import existing_sources
from headsmith_workflows import round as round_module
from headsmith_workflows.choosing import trial as trial_module
from headsmith_workflows.choosing.choices import choices_of
from headsmith_workflows.choosing.fit import fit
from headsmith_workflows.evaluator_calls import all_feedback
from headsmith_workflows.options import RetrainOptions
from headsmith_workflows.retrain_job import RetrainJob
from tests.support.adapters import save_adapter
from tests.support.events import HOUR, generation, outcome, pick, record
from tests.support.newsroom import bridge_story
from tests.support.training import quiet_caller

WORDS = "council bridge ferry cables harbour repairs closes rusty plans drivers island".split()


def made_up_pool(dice, grader):
    pool = Pool(grader_version=grader, language="en", set_size=4, feature_names=["person"])
    for at, length in enumerate(dice.sample(range(4, 11), 6)):
        text = " ".join(dice.sample(WORDS, length)).capitalize()
        pool.entries.add(
            text=text, points=100 - 4 * at, support=0.95, good=0.5, features=[dice.random() < 0.4]
        )
    return pool


def shortest(texts, _dice):
    return min(texts, key=len)


def mostly_the_top(texts, dice):
    return texts[0] if dice.random() < 0.6 else shortest(texts, dice)


def by_place_alone(texts, dice):
    return dice.choices(texts, [50, 30, 12, 8])[0]


class Newsroom:
    def __init__(self, folder):
        self.folder, self.store = folder, ModelStore(str(folder / "store"))
        self.dice, self.articles = random.Random(0), 0

    def call(self, work):
        with closing(Evaluator(EvaluatorOptions(str(self.folder / "events.db")))) as evaluator:
            return work(evaluator)

    def edit(self, count, editor, brand="Post", grader="grader@1"):
        events = []
        for number in range(self.articles, self.articles + count):
            pool, name = made_up_pool(self.dice, grader), f"g{number}"
            texts = [each.text for each in pool.entries[:4]]
            about = {"article": f"a{number}", "time": number * 60}
            events.append(generation(name, brand=brand, headlines=texts, pools=[pool], **about))
            taken = texts.index(editor(texts, self.dice))
            events.append(pick(name, f"{name}.{taken + 1}", **about))
        self.articles += count
        self.call(lambda evaluator: record(evaluator, *events))

    def retrain(self, archive=(), **options):
        places = {"store": str(self.store), "work": self.folder / "work"}
        if not archive:
            places["database"] = self.folder / "events.db"
        options = RetrainOptions(**places | options)
        return RetrainJob(existing_sources(archive), options, quiet_caller()).run().rounds

    def taste(self, brand="Post"):
        return self.store.taste(self.store.for_brand(brand).current())


@pytest.fixture
def newsroom(tmp_path, tiny_models, monkeypatch):
    monkeypatch.setattr(round_module, "DEFAULT_MODEL", str(tiny_models["writer"]))
    return Newsroom(tmp_path)


def test_picks_alone_teach_a_taste_and_an_empty_store_starts_from_the_default(newsroom):
    newsroom.edit(99, shortest)
    assert [each.outcome for each in newsroom.retrain()] == ["too little data"]
    newsroom.edit(21, shortest)
    [planned] = newsroom.retrain(dry_run=True)
    assert (planned.plan.training, planned.plan.counts["test"]) == ("taste", 90)
    assert newsroom.store.ids() == []

    [result] = newsroom.retrain()
    assert (result.outcome, result.verdict.likes[0]) == ("promoted", "shorter headlines")
    sentence = verdict_document(result.verdict, result.outcome).summary[0]
    assert sentence.startswith("The new model is better: editors would take its first suggestion")
    assert all(len(each.challenger[0]) < len(each.current[0]) for each in result.verdict.examples)
    version, default = result.verdict.challenger, newsroom.store.current()
    assert newsroom.store.lineage(version) == [version, default]
    assert open_model(str(newsroom.store.fetch(version, newsroom.folder))).taste == newsroom.taste()

    assert [each.outcome for each in newsroom.retrain()] == ["too little data"]
    newsroom.store.for_brand("Post").roll_back("", print)
    assert [each.outcome for each in newsroom.retrain()] == ["too little data"]


def test_a_taste_is_found_behind_a_habit_of_taking_the_top(newsroom):
    newsroom.edit(400, mostly_the_top)
    [result] = newsroom.retrain()
    taken = result.verdict.checks[0]
    # On top, the shortest would be taken every time, and the old first is taken for 70%.
    assert (result.outcome, taken.measure) == ("promoted", "taken")
    assert taken.current == pytest.approx(70, abs=7)
    assert 80 < taken.challenger < 105


def test_picks_that_follow_only_the_place_promote_nothing(newsroom):
    for number in range(8):
        newsroom.edit(120, by_place_alone, brand=f"Brand {number}")
    assert [each.outcome for each in newsroom.retrain()] == ["refused"] * 8


def test_it_is_fitted_again_for_a_new_grader_from_the_same_picks(newsroom):
    newsroom.edit(120, shortest)
    newsroom.retrain()
    newsroom.edit(1, shortest, grader="grader@2")
    [again] = newsroom.retrain()
    assert (again.outcome, again.verdict.counts["new"]) == ("promoted", 121)
    assert newsroom.taste().grader_version == "grader@2"


def test_a_test_with_no_text_does_not_make_later_picks_count_as_seen(newsroom):
    events = [outcome(a, 1000, c, headline=a, end=HOUR) for a, c in (("One", 60), ("Two", 20))]
    for each in events:
        each.brand = "Post"
    newsroom.call(lambda evaluator: record(evaluator, *events))
    for _ in range(2):
        newsroom.edit(120, shortest)
        assert newsroom.retrain()[0].verdict.counts["new"] == 120


def test_each_brand_has_its_own_grader(newsroom):
    newsroom.edit(120, shortest)
    newsroom.edit(120, shortest, brand="Sanomat", grader="")
    assert [each.outcome for each in newsroom.retrain()] == ["promoted"] * 2
    assert [newsroom.taste(each).grader_version for each in ("Post", "Sanomat")] == ["grader@1", ""]


def test_a_learnt_letter_case_stays_while_the_headlines_are_mixed():
    start = Taste(model="m", grader_version="", case="title", weights={})
    assert trial_module.Learner(start).result()[0].case == "title"


def test_a_taste_on_an_adapter_keeps_its_whole_lineage_in_the_store(newsroom, tiny_models):
    store, folder = newsroom.store, newsroom.folder / "adapter"
    save_adapter(tiny_models["gpt2"], folder)
    adapter = store.add(locate_model(str(folder)))
    store.change(lambda now: now.promoted(adapter.id))
    newsroom.edit(120, shortest, brand="")
    [result] = newsroom.retrain()
    taste = result.verdict.challenger
    assert (store.lineage(taste), store.unneeded(0)) == ([taste, adapter.id, adapter.base], [])
    opened = open_model(str(store.fetch(taste, newsroom.folder)))
    assert (bool(opened.adapter), bool(opened.taste), opened.base.version) == (
        True,
        True,
        adapter.base,
    )


def test_an_archive_is_read_once_and_teaches_its_letter_case(newsroom):
    with (archive := newsroom.folder / "archive.jsonl").open("w") as file:
        for number in range(30):
            story = {"title": "Council Will Close Rusty Bridge", "body": bridge_story(number)}
            print(json.dumps(story), file=file)
        for body in ("More to follow.", f"LEEDS - {bridge_story(0)}"):
            print(json.dumps(story | {"body": body}), file=file)
    [result] = newsroom.retrain([archive], min_new=30, verifier="none")
    assert (result.verdict.counts["unread"], result.verdict.checks[0].articles) == (30, 22)
    assert newsroom.store.taste(result.verdict.challenger).grader_version == ""
    assert newsroom.store.taste(result.verdict.challenger).case == "title"


def test_a_doubtful_order_does_not_cost_the_desk_its_letter_case(newsroom, monkeypatch):
    events = []
    for number in range(120):
        pool, name = made_up_pool(newsroom.dice, "grader@1"), f"g{number}"
        for entry in pool.entries:
            entry.in_title_case = entry.text.title()
        about = {"article": f"a{number}", "time": number * 60}
        texts = [each.text for each in pool.entries[:4]]
        events.append(generation(name, brand="Post", headlines=texts, pools=[pool], **about))
        events.append(pick(name, "", headline=f"{texts[0].title()} Today", **about))
    newsroom.call(lambda evaluator: record(evaluator, *events))
    harmful = fit([])._replace(weights={"person": 9})
    monkeypatch.setattr(trial_module, "fit", lambda _: harmful)
    [result] = newsroom.retrain()
    assert (result.outcome, result.verdict.likes) == ("promoted", ["title case"])
    assert newsroom.taste().weights == {}


def weights_from_tests(newsroom, impressions):
    events = []
    for number in range(30):
        about = {"test": f"{impressions}-{number}", "end": HOUR}
        for arm, rate, headline in (
            ("a", 0.04, "Is the bridge safe?"),
            ("b", 0.03, "The bridge is safe"),
        ):
            events.append(outcome(arm, impressions, rate * impressions, headline=headline, **about))
            events[-1].brand = str(impressions)
    newsroom.call(lambda evaluator: record(evaluator, *events))
    wanted = pb.Filter(brand=str(impressions))
    assert not newsroom.call(lambda evaluator: list(all_feedback(evaluator.call, wanted)))
    feedback = newsroom.call(lambda evaluator: list(all_feedback(evaluator.call, wanted, True)))
    assert [each.headline for each in feedback] == [""] * 30
    return fit([choice for each in feedback for choice in choices_of(each)]).weights


def test_undecided_tests_teach_by_how_sure_they_are(newsroom):
    slight, clear = (weights_from_tests(newsroom, each)["question"] for each in (100, 1500))
    assert 0 < slight < 0.7 * clear


def test_no_desk_teaches_it_to_drop_an_attribution():
    edited = pb.Feedback(taken="Clerk accused of theft", headline="Clerk is a gold thief")
    edited.pool.language = "en"
    assert fit(list(choices_of(edited)) * 50).weights["attributes"] == 0
    edited.taken = "Clerk stole gold, rival insists"
    assert fit(list(choices_of(edited)) * 50).weights["says"] == 0


def test_a_pool_that_could_break_a_retrain_is_set_aside(newsroom):
    pool = made_up_pool(newsroom.dice, "")
    pool.entries[0].points = float("nan")
    answer = newsroom.call(lambda evaluator: record(evaluator, generation("g", pools=[pool])))
    assert "not finite" in answer.set_aside[0].cause
