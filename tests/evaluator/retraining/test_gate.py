import random
from dataclasses import replace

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
    checks = gate(current or system(), challenger, articles, suggested, Margins())
    return {(each.measure, each.brand) for each in checks if each.passed is False}


def decision(challenger, current=None, articles=ARTICLES):
    return decide(gate(current or system(), challenger, articles, (), Margins()))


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
    assert decision(knowing, guessing).finding == "better"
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
