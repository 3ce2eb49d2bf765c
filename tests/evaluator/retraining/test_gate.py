import random
from dataclasses import replace

import pytest

from headsmith_evaluator.options import Margins
from headsmith_evaluator.retraining.gate import decide, gate
from headsmith_evaluator.scoring.articles import key_of
from headsmith_evaluator.scoring.predictions import Headline, Prediction, System
from headsmith_shared.text.article import Article

ARTICLES = [
    Article(
        f"Text {n}", title=f"a{n} b{n} c{n} d{n}", id=str(n), brand="Small" if n < 6 else "Large"
    )
    for n in range(400)
]


def system(write=lambda article: article.title[:-1], warn=lambda _: False, count=4):
    made = System("any")
    for each in ARTICLES:
        headline = Headline(text=write(each), warnings=["Not in the article"] * warn(each))
        made.predictions[key_of(each)] = Prediction(suggestions=[headline] * count)
    return made


def failed(challenger, current=None, articles=ARTICLES, suggested=()):
    keys = {key_of(each) for each in articles if each.id in suggested}
    checks = gate(current or system(), challenger, articles, keys, Margins())
    return {(each.measure, each.brand) for each in checks if each.passed is False}


def decision(challenger, current=None, articles=ARTICLES, **margins):
    return decide(gate(current or system(), challenger, articles, (), Margins(**margins)))


def changed(change, **options):
    made = system(**options)
    for number, each in enumerate(made.predictions.values()):
        change(number, each)
    return made


def test_only_a_model_that_gains_something_is_better():
    assert decision(system(lambda each: each.title)).finding == "better"
    assert (decision(system()).finding, decision(system()).articles_needed) == (
        "too few to tell",
        None,
    )
    guessing, knowing = (
        changed(
            lambda n, each, every=every: setattr(each, "picks_predicted", 100 * bool(n % every))
        )
        for every in (2, 4)
    )
    assert decision(knowing, guessing).finding == "too few to tell"
    assert decision(guessing, knowing).reasons[0].startswith("Picks predicted, %: -25.0")


def test_a_gain_in_rouge_does_not_buy_more_unsupported_headlines():
    true, false = (
        changed(
            lambda n, each, k=k: setattr(each.suggestions[0], "unsupported", n % 10 < k), **more
        )
        for k, more in ((1, {}), (2, {"write": lambda each: each.title}))
    )
    assert decision(false, true).finding == "worse"
    assert decision(false, true).reasons[0].startswith("Unsupported suggestions, %: +10.0")


def test_a_likelier_published_headline_is_not_better():
    def scoring(log_probability):
        made = system()
        for key, each in made.predictions.items():
            saved = each.model_dump() | {"published_log_probability": log_probability}
            made.predictions[key] = Prediction(**saved)
        return made

    assert decision(scoring(-2.0), scoring(-3.0)).finding == "too few to tell"


def test_a_model_that_learns_the_brands_capitals_is_better():
    shouting = system(lambda each: each.title[:-1].upper())
    assert decision(system(), shouting).finding == "better"
    assert decision(shouting, system()).finding == "worse"


def untrue(numbers, kind, **options):
    """A system with faults in these articles: in all their suggestions, or all but the first."""
    made = system(**options)
    for number, each in enumerate(made.predictions.values()):
        sound = each.suggestions[0]
        faulty = sound.model_copy()
        if kind == "unsupported":
            sound.unsupported, faulty.unsupported = False, True
        else:
            faulty.warnings = ["Not in the article"]
        if number in numbers:
            each.suggestions = [sound if kind == "later warnings" else faulty, *[faulty] * 3]
    return made


KINDS = ("unsupported", "warnings", "later warnings")


def perfect(article):
    return article.title


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("margin", [5, 100])
def test_any_significant_rise_in_untrue_suggestions_is_worse(kind, margin):
    current = untrue(range(10, 54), kind)  # 11%, and then 13%.
    challenger = untrue(range(10, 62), kind, write=perfect)
    assert decision(challenger, current, warning_margin=margin).finding == "worse"


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("margin", [5, 100])
def test_a_rise_of_a_few_points_does_not_pass_for_being_uncertain(kind, margin):
    articles, current = ARTICLES[10:180], untrue(range(10, 29), kind)  # 11.2%
    rising = untrue(range(20, 45), kind, write=perfect)  # 14.7%
    found = decision(rising, current, articles, warning_margin=margin)
    assert (found.finding, found.articles_needed > 170) == ("too few to tell", True)
    level = untrue(range(14, 33), kind, write=perfect)
    assert decision(level, current, articles, warning_margin=margin).finding == "better"


def test_one_brands_rise_in_untrue_suggestions_is_not_hidden_by_anothers_fall():
    articles = [replace(each, brand="AB"[int(each.id) % 2]) for each in ARTICLES]

    def on(made):
        written = made.predictions.values()
        return System("any", predictions=dict(zip(map(key_of, articles), written, strict=True)))

    current = on(untrue(range(0, 80, 2), "unsupported"))
    challenger = on(untrue(range(1, 17, 2), "unsupported", write=perfect))
    assert failed(challenger, current, articles) == {("unsupported", "B")}


def test_the_articles_that_it_asks_for_do_settle_it():
    def noisy(each):  # Of ten, four gain 25 points and three lose as much.
        return each.title[: (None, -1, -1, None, -6, None, -6, -1, None, -6)[int(each.id) % 10]]

    articles = [
        replace(each, title=f"a{n:03} b{n:03} c{n:03} d{n:03}") for n, each in enumerate(ARTICLES)
    ]
    current, challenger = system(), system()
    for each in articles:
        for made, text in ((current, each.title[:-1]), (challenger, noisy(each))):
            offered = [Headline(text=text, warnings=[])]
            made.predictions[key_of(each)] = Prediction(suggestions=offered)
    early = decision(challenger, current, articles[10:50])
    assert (early.finding, 40 < early.articles_needed < 150) == ("too few to tell", True)
    later = gate(current, challenger, articles[10 : 20 + early.articles_needed], (), Margins())
    assert later[0].passed


def test_a_brand_without_test_articles_is_named():
    checks = gate(system(), system(), ARTICLES[6:], (), Margins(), ["large", "Absent"])
    assert [(each.brand, each.articles) for each in checks if each.brand] == [("Absent", 0)]


def test_each_way_of_being_worse_is_refused():
    titles = [each.title for each in ARTICLES]
    assert ("rougeL", None) in failed(system(lambda _: random.Random(0).choice(titles)))
    assert failed(system(warn=lambda each: each.id.endswith("7"))) == {
        ("flagged", None),
        ("flagged", "Large"),
        ("warned", None),
        ("warned", "Large"),
    }
    assert {name for name, _ in failed(system(count=3))} == {"suggestions"}


def test_a_small_brands_loss_is_not_hidden_by_a_large_ones_gain():
    lopsided = system(lambda each: each.title if each.brand == "Large" else "Nothing")
    assert failed(lopsided) == {("rougeL", "Small")}


def test_an_article_that_only_the_challenger_refuses_counts_against_it():
    refusing = system()
    for each in ARTICLES[6::10]:
        refusing.failures[key_of(each)] = "It is in another language"
        del refusing.predictions[key_of(each)]
    assert ("rougeL", None) in failed(refusing)
    assert failed(system(), current=refusing) == set()


def test_too_few_articles_pass_nothing():
    for articles in (ARTICLES[10:29], []):
        assert (
            decision(system(lambda each: each.title), articles=articles).finding
            == "too few to tell"
        )


def test_a_model_gains_nothing_from_headlines_that_were_its_own():
    taken = {each.id for each in ARTICLES[::2]}
    current = system(lambda each: each.title if each.id in taken else each.title[:-1])
    assert failed(system(), current, suggested=taken) == set()
    assert ("rougeL", None) in failed(system(), current)
    # If every headline was a suggestion, they are all used, to the challenger's disadvantage.
    assert ("rougeL", None) in failed(system(), current, suggested={each.id for each in ARTICLES})


def test_a_small_but_clear_loss_is_refused():
    slipping = system(lambda each: each.title[: -1 if int(each.id) % 40 != 9 else -6])
    assert failed(slipping) == {("rougeL", None)}


def test_a_brand_whose_editors_always_take_a_suggestion_is_still_guarded():
    taken = {each.id for each in ARTICLES[:6]}
    articles = [replace(each, body=f"Of a{each.id} much was said.") for each in ARTICLES]

    def on(made):
        written = made.predictions.values()
        return System("any", predictions=dict(zip(map(key_of, articles), written, strict=True)))

    ruined = system(lambda each: "The the" if each.id in taken else each.title[:-1])
    assert failed(on(ruined), on(system()), articles, taken) == {("rougeL", "Small")}
    assert failed(on(system()), on(system()), articles, taken) == set()
