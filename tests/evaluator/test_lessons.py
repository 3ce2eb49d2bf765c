"""What all the tests together say, on simulated tests whose truth is known."""

import numpy as np
import pytest

from headsmith.v1 import evaluator_pb2 as pb
from headsmith_evaluator.ab.analysis import analyse
from headsmith_evaluator.lessons.estimate import lessons_of
from headsmith_evaluator.lessons.traits import TRAITS, arms_of, traits_of
from tests.support.events import generation, outcome, record

HEADLINES = ("The bridge will shut", "Will the bridge shut?", "The bridge shuts 2 ways")


def simulated(dice, effects, name="t", headlines=HEADLINES, **fields):
    rates = dice.lognormal(-4, 0.5) * np.exp(dice.normal(effects, 0.15))
    return [
        outcome(str(at), 3000, dice.binomial(3000, rate), test=name, headline=text, **fields)
        for at, (rate, text) in enumerate(zip(rates, headlines, strict=True))
    ]


def by_trait(report):
    return {each.trait: each for each in report.lessons}


@pytest.mark.parametrize(
    ("headline", "traits"),
    [
        ("Why Is The Old Bridge Closing?", {"question"}),
        ("Obama Visits 3 Schools", {"name", "number"}),
        ("Mayor says ‘never again’ to Rose Lane plan", {"quote", "name"}),
        ("Silta suljetaan kahdeksi vuodeksi", set()),
        ("Silta suljetaan Turussa", {"name"}),
    ],
)
def test_a_headlines_traits(headline, traits):
    found = dict(zip(TRAITS, traits_of(headline), strict=True))
    assert {name for name in TRAITS[:-1] if found[name]} == traits


def test_a_true_effect_is_found_and_chance_seldom_makes_a_lesson():
    dice = np.random.default_rng(0)
    true = [arms_of(analyse(simulated(dice, [0, -0.2, 0])).report) for _ in range(100)]
    found = by_trait(lessons_of(true))
    assert found["question"].lift.low < np.expm1(-0.2) < found["question"].lift.high < 0
    assert [name for name, each in found.items() if each.clear] == ["question"]
    assert (found["quote"].tests, found["quote"].HasField("lift")) == (0, False)

    null = [arms_of(analyse(simulated(dice, [0, 0, 0])).report) for _ in range(1200)]
    reports = (lessons_of(null[at : at + 20]) for at in range(0, 1200, 20))
    assert sum(any(each.clear for each in report.lessons) for report in reports) <= 3


def test_arms_with_other_images_or_an_alarm_teach_nothing():
    pictured = simulated(np.random.default_rng(0), [0, 0, 0])
    for each in pictured:
        each.ab_outcome.image = each.ab_outcome.arm_id
    assert not arms_of(analyse(pictured).report)
    assert not arms_of(analyse([outcome("a", 9000, 90), outcome("b", 1000, 30)]).report)


def test_angles_and_slots_are_known_from_the_suggestions_and_brands_stay_apart(evaluator):
    dice, texts = np.random.default_rng(0), ("Bridge to shut", "Ferry runs now", "Cars are barred")
    for number in range(40):
        name = f"a{number}"
        made = generation(name, name, 0, "Post", texts, slots=["web", "web", "push"])
        made.generation.suggestions[1].angle = "consequence"
        record(evaluator, made, *simulated(dice, [0, 0.4, 0], name, texts, article=name))
    found = by_trait(evaluator.call(pb.GetLessonsRequest(filter=pb.Filter(brand="post"))))
    assert [name for name, each in found.items() if each.clear] == ["angle:consequence"]
    assert found["slot:push"].tests == 40
    assert not evaluator.call(pb.GetLessonsRequest(filter=pb.Filter(brand="Mail"))).tests
    evaluator.call(pb.DeleteArticleRequest(article_id="a0"))
    assert evaluator.call(pb.GetLessonsRequest()).tests == 39
