import pytest

from headsmith.v1 import generator_pb2 as pb
from headsmith_generator.analysis.article_index import ArticleIndex
from headsmith_generator.verifiers.lexical import compare

STORIES = {
    "en": "The report of the meeting said this: {}, and the council has agreed with it.",
    "de": "Der Bericht über die Sitzung sagt dazu: {}, und die Stadt stimmt dem zu.",
    "fi": "Kokouksen raportissa sanotaan näin: {}, ja kaupunki on samaa mieltä.",
    "fr": "Le rapport de la réunion dit ceci : {}, et la ville est du même avis.",
    "it": "Il rapporto della riunione dice questo: {}, e il comune è dello stesso parere.",
    "ru": "В отчёте о заседании сказано так: {}, и город с этим согласен.",
    "zh": "会议的报告是这样说的：{}，市政府对此表示同意。",
    "ja": "会議の報告にはこう書かれている。{}、市もこれに同意した。",
    "ko": "회의 보고서는 이렇게 밝혔다. {}, 시에서도 동의했다.",
}


def warnings(headline, fact, code="en"):
    article = ArticleIndex(STORIES[code].format(fact), (code,))
    assert article.language.code == code
    return compare(headline, article).warnings


def assert_told_apart(fact, right, wrong, code="en"):
    assert warnings(right, fact, code) == []
    assert {each.kind for each in warnings(wrong, fact, code)} == {pb.WARNING_KIND_NUMBER}


@pytest.mark.parametrize(
    ("code", "fact", "right", "wrong"),
    [
        ("en", "25% of homes", "one in four homes", "one in six homes"),
        ("en", "25% of homes in six towns", "1 in 4 homes", "one in six homes"),
        ("en", "18% of homes", "nearly one in five homes", "nearly one in four homes"),
        ("en", "nine out of ten homes", "90% of homes", "80% of homes"),
        ("en", "one in every eight homes", "one-in-eight homes", "one in nine homes"),
        ("en", "two in five homes", "40% of homes", "20% of homes"),
        ("en", "a quarter of homes", "one in four homes", "one in five homes"),
        ("en", "20% of homes", "a fifth of homes", "a tenth of homes"),
        ("en", "a third of homes", "33% of homes", "3% of homes"),
        ("en", "one dead and three cars", "one in three-car crash", "one in four-car crash"),
        ("en", "two fires in 2019, one in 10 days", "one in 10 days", "10% of days"),
        ("de", "20 Prozent der Kinder", "jedes fünfte Kind", "jedes vierte Kind"),
        ("de", "zwei Drittel der Kinder", "67 Prozent der Kinder", "33 Prozent der Kinder"),
        ("fi", "25 prosenttia lapsista", "joka neljäs lapsi", "joka viides lapsi"),
        ("fr", "75 % des enfants", "trois sur quatre", "trois sur cinq"),
        ("ru", "каждый десятый житель", "10% жителей", "20% жителей"),
    ],
)
def test_a_ratio_is_its_percentage(code, fact, right, wrong):
    assert_told_apart(fact, right, wrong, code)


@pytest.mark.parametrize(
    ("code", "fact", "right", "wrong"),
    [
        ("en", "it opens at 7:45 a.m.", "opens at 7.45am", "opens at 7.45pm"),
        ("en", "it opens at 7.45pm", "opens at 19:45", "opens at 19:15"),
        ("en", "it opens at 18:00 for 8 days", "opens at 6 PM", "opens at 8 PM"),
        ("en", "it opens at 06:00", "opens at 6am", "opens at 6pm"),
        ("en", "it opens at 14.30 GMT", "opens at 2:30pm", "opens at 4:30pm"),
        ("en", "it opens at nine o'clock", "opens at 9pm", "opens at 10pm"),
        ("en", "it opens 9-11pm", "opens at 9pm", "opens at 8pm"),
        ("en", "it opens at 9pm", "opens at 9", "opens at 8"),
        ("en", "it opens at noon", "opens at 12pm", "opens at 12am"),
        ("de", "es beginnt um 20.15 Uhr", "Beginn um 20:15 Uhr", "Beginn um 21:15 Uhr"),
        ("de", "es beginnt um 20:00 Uhr", "Beginn um 20 Uhr", "Beginn um 21 Uhr"),
        ("de", "es gab 2 Unfälle", "2 am Montag", "3 am Montag"),
        ("fr", "il ouvre à 21:30", "il ouvre à 21h30", "il ouvre à 22h30"),
    ],
)
def test_a_time_is_the_same_on_either_clock(code, fact, right, wrong):
    assert_told_apart(fact, right, wrong, code)


@pytest.mark.parametrize(
    ("code", "fact", "right", "wrong"),
    [
        ("de", "7 Milliarden Euro", "7 Mrd. Euro", "7 Mio. Euro"),
        ("de", "1,2 Mio. Euro", "1,2 Millionen Euro", "1,2 Millionen Dollar"),
        ("fr", "3 milliards d'euros", "3 Mds €", "3 M€"),
        ("it", "40 milioni di euro", "40 mln di euro", "40 mld di euro"),
        ("zh", "共有25000人", "2.5万人", "25万人"),
        ("zh", "共有1.2万亿元", "12000亿元", "1.2亿元"),
        ("zh", "共有三千五百万人", "3500万人", "350万人"),
        ("zh", "共有3至5万人", "30000人", "40000人"),
        ("zh", "全长5千米", "全长5公里", "全长6公里"),
        ("ja", "1億2000万円", "1.2億円", "1.2兆円"),
        ("ko", "3만 5000명", "35000명", "3억명"),
    ],
)
def test_scales_in_other_languages(code, fact, right, wrong):
    assert_told_apart(fact, right, wrong, code)


@pytest.mark.parametrize(
    ("fact", "right", "wrong"),
    [
        ("from 2031 to 2032", "plan for 2031-32", "plan for 2031-33"),
        ("from 1999 to 2000", "plan for 1999/00", "plan for 1999/01"),
        ("the 2031–32 plan", "plan ends in 2032", "plan ends in 2033"),
        ("a fare of £0.80", "80p fare", "8p fare"),
        ("a fare of 80 pence", "£0.80 fare", "£80 fare"),
        ("a fare of £80", "£80 fare", "80p fare"),
        ("a fare of $0.75", "75-cent fare", "75p fare"),
    ],
)
def test_short_years_and_small_coins(fact, right, wrong):
    assert_told_apart(fact, right, wrong)


@pytest.mark.parametrize(
    ("code", "fact", "right", "wrong"),
    [
        ("en", "a 70 megawatt farm", "70MW farm", "70GW farm"),
        ("en", "a 70 megawatt-hour battery", "70MWh battery", "70MW battery"),
        ("en", "30 centimetres of snow", "30cm of snow", "30 inches of snow"),
        ("en", "30 centimetres of snow", "12 inches of snow", "30mm of snow"),
        ("en", "30mm of rain and a foot, or 12 inches, of snow", "30mm of rain", "30cm of rain"),
        ("en", "20 to 30 cm of snow", "20cm of snow", "20mm of snow"),
        ("en", "winds of 130 kilometres an hour", "80mph winds", "130mph winds"),
        ("en", "a wall of 8 metres", "8m wall", "8ft wall"),
        ("en", "a walk of 8 miles", "13km walk", "8m walk"),
        ("en", "8 million tonnes of sand", "8m tonnes of sand", "8m litres of sand"),
        ("en", "a fish of 40 pounds", "40lb fish", "40kg fish"),
        ("en", "45 square kilometres", "45 sq km", "45 acres"),
        ("en", "heat of 104 degrees Fahrenheit", "40C heat", "104C heat"),
        ("en", "a wait of 24 months", "two-year wait", "24-year wait"),
        ("de", "120 Kilometer pro Stunde", "120 km/h", "120 Meter"),
        ("ru", "срок 6 месяцев", "срок шесть месяцев", "срок 6 лет"),
    ],
)
def test_a_unit_may_be_shortened_or_converted_but_not_changed(code, fact, right, wrong):
    assert_told_apart(fact, right, wrong, code)


def test_the_warning_shows_the_unit():
    (found,) = warnings("Snow of 30 inches", "30 centimetres of snow")
    assert found.message.startswith("The article does not give the number 30 inches. Read: “The")


@pytest.mark.parametrize(
    ("code", "fact", "right", "wrong"),
    [
        ("en", "tax was raised to 12%", "tax rises to 12%", "tax rises by 12%"),
        ("en", "tax was raised to 12%", "tax of 12%", "tax up 12%"),
        ("en", "rents fell by nearly £40, to £900", "rents fall to £900", "rents fall to £40"),
        ("en", "tax rose to 12%, and 12% is high", "tax rises to 12%", "tax rises by 12%"),
        ("en", "sales rose 7 per cent", "sales up by 7%", "sales rise to 7%"),
        ("en", "staff will be cut to 300", "staff cut to 300", "staff cut by 300"),
        ("en", "fares rise by up to 6%", "fares rise up to 6%", "fares rise to 6%"),
        ("en", "inflation rose to 4%", "prices rise by 4%", "inflation rises by 4%"),
        ("de", "der Zins wurde auf 3 Prozent gesenkt", "Zins sinkt auf 3%", "Zins sinkt um 3%"),
        ("ru", "ставка снизилась на 3%", "ставку снизили на 3%", "ставку снизили до 3%"),
    ],
)
def test_the_size_of_a_change_is_not_its_result(code, fact, right, wrong):
    assert_told_apart(fact, right, wrong, code)


@pytest.mark.parametrize(
    ("fact", "headline"),
    [
        ("the hall is used by 300 families", "hall open to 300 families"),
        ("waste will fall in the years to 2035", "waste to fall by 2035"),
        ("rents will rise by 3 to 5%", "rents to rise by 5%"),
        ("there is a 5% pay rise, while tax fell to 5%", "pay rises by 5%"),
        ("tax rose by 5% to 5%", "tax rises to 5%"),
    ],
)
def test_other_uses_of_by_and_to_pass(fact, headline):
    assert warnings(headline, fact) == []


def test_the_warning_says_what_the_number_is_in_the_article():
    (found,) = warnings("Tax rises by 12%", "tax was raised to 12%")
    sentence = STORIES["en"].format("tax was raised to 12%")
    assert found.message == f"The article gives 12% as the level after a change. Read: “{sentence}”"
